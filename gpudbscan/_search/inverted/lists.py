"""Inverted lists: building them, and reading one for a query.

A *posting* is one reference in one list. A *probe* is a query's visit to one list.
"""

from typing import Protocol

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import Constant, record
from gpudbscan._backends.simd import Lanes, first_bit, load, low_bits, prefetch
from gpudbscan._backends.teams import anyone, from_member, member, members, pooled, teamwork

from ..contract import Index, Marks, NeighbourVisitor, Order, References, Search, input_order
from ..grouping import group_by
from ..neighbour_rule import NOT_NEAR

#: Postings are read in aligned *chunks* of this many: one operation on the CPU, one warp on CUDA.
CHUNK = 32
#: One in so many queries that read a chunk checks whether all of it is in the query's cluster.
_INSPECTION_PERIOD = 64
#: Picks the tag from the note of a run.
_TAG_MASK = (1 << 31) - 1


@record
class Lists:
    """The positions of the references in each list, ascending. The last chunk is padded."""

    positions: Array
    starts: Array
    #: Each posting carries some float32 values and some int32 words, by which it is screened.
    #: The two arrays are views of one, in which all first items of a chunk lead.
    values: Array
    value_count: Constant
    words: Array
    word_count: int
    #: The widths at which a whole chunk is read, and a single posting.
    width: Constant
    single: Constant

    def value_at(self, at: int, k: int) -> int:
        items = self.value_count + self.word_count
        return (at & -CHUNK) * items + k * CHUNK + (at & (CHUNK - 1))

    def word_at(self, at: int, k: int) -> int:
        return self.value_at(at, self.value_count + k)

    def value_lanes(self, at: int, k: int) -> Lanes:
        return load(self.values, self.value_at(at, k), self.width)

    def word_lanes(self, at: int, k: int) -> Lanes:
        return load(self.words, self.word_at(at, k), self.width)

    def prefetch(self, number: int) -> None:
        """Start fetching the head of a list. Most are short, so getting there is what costs."""
        at = int(self.starts[number])
        prefetch(self.positions, at)
        for k in range(self.value_count + self.word_count):
            prefetch(self.values, self.value_at(at, k))


class Matcher(Protocol):
    """An engine's choice of lists, and its tests of a posting.

    The number of a probe, and a float `note`, come from `probe` and are handed on.
    """

    @property
    def lists(self) -> Lists: ...

    def probe(self, scan: "ListScan", i: int) -> None:
        """A meeting: read the lists in which a query's neighbours are."""

    def screen(self, i: int, probe: int, note: float, at: int, wanted: int, limit: float) -> int:
        """Narrow the mask of the wanted postings from `at` on to those that may be near `i`."""

    def distance_if_first(self, i: int, probe: int, j: int, at: int) -> float:
        """Return `NOT_NEAR` unless these are neighbours, and no earlier list of `i` holds `j`."""


def _padded(count: int) -> int:
    return -(-count // CHUNK) * CHUNK


def padded_order(backend: Backend, count: int, rows: Array | None = None) -> Order:
    """Return the order of some of `count` rows, or of all, padded to whole chunks."""
    count = count if rows is None else len(rows)
    order = input_order(backend, count, _padded(count))
    if rows is not None:
        order.rows[:count] = rows
    return order


def _note_place(posting: int, entries: Array, places: Array) -> None:
    places[entries[posting]] = posting


def invert(
    backend: Backend, numbers: Array, count: int, values: int, words: int
) -> tuple[Lists, Array]:
    """Lay out `count` lists for entries with these list numbers, in order of their positions.

    Return the lists, whose postings are yet to be filled in, and the place of each entry.
    """
    xp, size = backend.xp, _padded(len(numbers))
    entries, starts = group_by(backend, numbers, count)
    del numbers
    places = xp.empty(len(entries), np.int32 if len(entries) < 2**31 else np.int64)
    backend.launch(_note_place, len(entries), entries, places)
    del entries
    items = xp.zeros(size * (values + words), np.float32)
    carried = items, Constant(values), items.view(np.int32), words
    return Lists(xp.zeros(size, np.int32), starts, *carried, Constant(CHUNK), Constant(1)), places


@record
class ListSelection:
    """The references of a scan, and the *runs* of chunks that are known to be in one cluster.

    Queries note the runs as they read, and later ones of that cluster jump over them. That keeps
    a large cluster from costing the square of its size. Clusters only merge, so a note stays
    true, and threads may overwrite each other's.
    """

    marks: Marks
    #: Without tags, these two arrays are not read.
    tagged: bool
    tags: Array
    #: For each chunk, 0, or the end of a run that starts there times 2**32, plus the run's tag.
    runs: Array


@record
class ListScan:
    """Those references with the visitor that is to meet them, and the engine's tests."""

    selection: ListSelection
    visitor: NeighbourVisitor
    matcher: Matcher

    def own_run(self, chunk: int, tag: int) -> int:
        """A meeting: return a chunk's note if its run is in the cluster of this tag, or else 0."""
        run = from_member(int(self.selection.runs[chunk]), 0)
        same = run != 0 and self.visitor.resolve(run & _TAG_MASK) == self.visitor.resolve(tag)
        return run if anyone(same) else 0

    def is_all_own(self, chunk: int, tag: int) -> bool:
        """A meeting: tell whether all selected postings of a chunk are in this tag's cluster."""
        foreign = False
        for at in range(chunk * CHUNK + member(), (chunk + 1) * CHUNK, members()):
            j = int(self.matcher.lists.positions[at])
            if (
                self.selection.marks.selected[j]
                and self.visitor.resolve(int(self.selection.tags[j])) != tag
            ):
                foreign = True
                break
        return not anyone(foreign)

    def next_chunk(self, i: int, chunk: int) -> int:
        """A meeting: skip a run that lies in a query's own cluster. Return the chunk after it.

        If no such run is known to start at this chunk, that is the chunk itself.
        """
        inspects = (i + chunk) & (_INSPECTION_PERIOD - 1) == 0
        if not self.selection.tagged or not (inspects or anyone(self.selection.runs[chunk])):
            return chunk
        tag = from_member(self.visitor.shared_tag(i, 1, self.matcher.lists.single), 0)
        if tag < 0:
            return chunk
        run = self.own_run(chunk, tag)
        if run:  # Join it to the run that follows, as a union-find halves its paths.
            longer = self.own_run(run >> 32, tag)
            if not longer:
                return run >> 32
            run = longer
        elif inspects and self.is_all_own(chunk, tag):
            run = ((chunk + 1) << 32) | tag
        else:
            return chunk
        self.selection.runs[chunk] = run
        return run >> 32

    def read_list(self, i: int, number: int, probe: int, note: float) -> bool:
        """A meeting: report a query's neighbours in one list. Return True if it needs no more."""
        lists = self.matcher.lists
        start = int(lists.starts[number])
        stop = int(lists.starts[number + 1])
        while start < stop and not self.selection.marks.ends_at(i, int(lists.positions[start])):
            chunk = start >> first_bit(CHUNK)
            beyond = self.next_chunk(i, chunk)
            near = 0
            at = chunk * CHUNK + member()
            if beyond == chunk:
                beyond += 1
                listed = lanes_below(stop - at) & ~lanes_below(start - at)
                near = self.matcher.screen(i, probe, note, at, listed, self.visitor.limit(i))
            while anyone(near):
                j = 0
                distance = NOT_NEAR
                if near:
                    lane = first_bit(near)
                    near ^= 1 << lane
                    j = int(lists.positions[at + lane])
                    if (
                        self.selection.marks.admits(i, j)
                        and self.visitor.useful(i, j, lists.single) & 1 != 0
                    ):
                        distance = self.matcher.distance_if_first(i, probe, j, at + lane)
                if report(self.visitor, i, j, distance):
                    return True
            start = beyond * CHUNK
        return False


def report(visitor: NeighbourVisitor, i: int, j: int, distance: float) -> bool:
    """A meeting: pass the members' neighbours to the visitor through the first member.

    A member without one gives `NOT_NEAR`. Returns True if the query needs no more.
    """
    found = pooled(int(distance != NOT_NEAR) << member())
    while found:
        who = first_bit(found)
        found ^= 1 << who
        neighbour = from_member(j, who)
        how_far = from_member(distance, who)
        if anyone(member() == 0 and visitor.meet(i, neighbour, how_far)):
            return True
    return False


def lanes_below(count: int) -> int:
    """Return the mask of a chunk's first `count` lanes, for any count."""
    return low_bits(max(min(count, CHUNK), 0))


@teamwork
def _probe(i: int, scan: ListScan, queries: Array) -> None:
    if queries[i]:
        scan.matcher.probe(scan, i)


class ListSearch(Search[ListSelection]):
    """Each query reads a few lists, with one team. The engine's matcher chooses them."""

    def __init__(
        self, index: Index, eps: float, queries: Order, matcher: Matcher, cost: float, pairs: float
    ) -> None:
        """A query should take `cost` nanoseconds. Storing so many `pairs` beats searching again."""
        super().__init__(index, eps, queries)
        self.matcher, self.pairs, self.grain = matcher, pairs, 8 * LIGHT / cost + 1

    def select(self, references: References) -> ListSelection:
        tagged = references.tags is not None
        chunks = len(self.matcher.lists.positions) // CHUNK if tagged else 0
        tags = self.references.rows if references.tags is None else references.tags
        runs = self.backend.xp.zeros(chunks + 1, np.int64)
        return ListSelection(self.marks(references), tagged, tags, runs)

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: ListSelection) -> None:
        scan, count = ListScan(selected, visitor, self.matcher), self.queries.count
        self.backend.launch(_probe, count, scan, queries, grain=self.grain, tracked=True)

    def pairs_worth_storing(self) -> float:
        return self.references.count * self.pairs
