"""The block engine, for Hamming and Jaccard distances between packed rows.

The columns are cut into *blocks*, and each row is listed under its content in each of them. Rows
that differ in at most `t` columns agree in one of any `t + 1` blocks, so a query reads only its
`t + 1` shortest lists. That steers it around common values. Where those lists would be too long or
too few, it reads instead one that holds all rows of its set. Where single blocks say too little,
rows are listed under pairs of blocks: of `t + 2` blocks, two agree.

Each posting carries a *sketch* of its row: a few words whose differing bits bound the mismatch
from below. They screen a whole chunk in a few operations.
"""

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import (
    INFINITY,
    at_most,
    differing_bits,
    load,
    prefetch,
    record,
    teamwork,
    zero_lanes,
)
from gpudbscan._metrics import Csr
from gpudbscan._metrics.contract import PackedForm, Tolerance
from gpudbscan._metrics.discrete import Discrete

from ..contract import Index, NeighbourVisitor, Order, Search, Sets
from ..neighbour_rule import NOT_NEAR, Rule, neighbour_rule
from .block_layout import MARGIN, HashedRows, hash_rows, row_grain
from .block_plan import plan_layout
from .lists import (
    Costs,
    Lists,
    ListSearch,
    ListSelection,
    invert,
    padded_order,
    prefetch_list,
    read_list,
    word_offset,
)

#: In rows of up to this many bits, a tree finds nearest neighbours without looking at all pairs.
_MOST_BITS_FOR_TREES = 32
#: Sparse sets are packed if that takes no more room than a float64 copy of their entries.
_MOST_BITS_PER_ENTRY = 64
#: Nanoseconds to confirm and store a pair.
_PAIR_COST = 150


def pack_for_blocks(
    backend: Backend, metric: Discrete, X: Array | Csr, eps: float
) -> PackedForm | None:
    """Return the rows packed for this engine, or None where another does better."""
    rows, columns = X.shape
    if isinstance(X, Csr):
        compact = rows * columns <= _MOST_BITS_PER_ENTRY * len(X.columns)
        return metric.packed_form(backend, X) if compact else None
    form = metric.packed_form(backend, X)
    return None if eps == INFINITY and form.binary and columns <= _MOST_BITS_FOR_TREES else form


@record
class Sketches:
    """For each posting, its row's size, and the words of its sketch."""

    sizes: Array
    bits: Array
    words: int


def _post_row(j: int, rows: HashedRows, places: Array, lists: Lists, sketches: Sketches) -> None:
    """Write a reference, with its size and its sketch, into each of its lists."""
    for entry in range(j * rows.lists_per_row, (j + 1) * rows.lists_per_row):
        at = int(places[entry])
        lists.positions[at] = j
        sketches.sizes[at] = rows.sizes[j]
        for k in range(sketches.words):
            word = rows.sketches[j * sketches.words + k]
            sketches.bits[word_offset(at, k, sketches.words)] = word


def _choose_lists(i: int, rows: HashedRows, lists: Lists, lengths: Array, chosen: Array) -> None:
    """Mark a query's shortest lists, as many as it needs, or else only the last one."""
    first = i * rows.lists_per_row
    last = first + rows.lists_per_row - 1
    for probe in range(first, last + 1):
        lengths[probe] = lists.length(int(rows.numbers[probe]))
    needed = int(rows.needed[i])
    total = 0
    if needed <= last - first:
        for probe in range(first, last):
            shorter = 0
            for other in range(first, last):
                # Of equally long lists, the earlier counts as the shorter.
                shorter += int(lengths[other] - int(other < probe) < lengths[probe])
            chosen[probe] = shorter < needed
            total += int(lengths[probe]) if shorter < needed else 0
    chosen[last] = needed > last - first or total > lengths[last]


@record
class BlockMatcher:
    """A `Matcher`. A probe indexes `queries.numbers`; its note is eps."""

    lists: Lists
    sketches: Sketches
    queries: HashedRows
    references: HashedRows
    #: Which probes to make. If a query's last is marked, its other marks do not count.
    chosen: Array
    tolerance: Tolerance
    #: The most bits of a sketch that one column can change.
    flips: float
    rule: Rule

    def prefetch(self, at: int) -> None:
        prefetch(self.sketches.sizes, at)
        for k in range(self.sketches.words):
            prefetch(self.sketches.bits, word_offset(at, k, self.sketches.words))

    def screen(self, i: int, probe: int, radius: float, at: int, wanted: int, limit: float) -> int:
        sketches = self.sketches
        width = self.lists.width
        differing = zero_lanes(sketches.sizes, width)
        for k in range(sketches.words):
            words = load(sketches.bits, word_offset(at, k, sketches.words), width)
            own = self.queries.sketches[i * sketches.words + k]
            differing = differing + differing_bits(words, own)
        share = self.tolerance.share(min(radius, limit)) * MARGIN
        fixed = self.tolerance.fixed(min(radius, limit)) * MARGIN * self.flips
        excess = differing - load(sketches.sizes, at, width) * share
        return wanted & at_most(excess, fixed + share * self.queries.sizes[i])

    def distance_if_first(self, i: int, probe: int, j: int, at: int) -> float:
        count = self.queries.lists_per_row
        if probe + 1 < (i + 1) * count:  # The list of the whole set is only ever read alone.
            for earlier in range(i * count, probe):
                number = self.references.numbers[earlier + (j - i) * count]
                if int(self.chosen[earlier]) & int(self.queries.numbers[earlier] == number):
                    return NOT_NEAR
        return self.rule.distance_if_near(int(self.queries.rows[i]), int(self.references.rows[j]))


@teamwork
def probe_blocks(
    i: int,
    visitor: NeighbourVisitor,
    matcher: BlockMatcher,
    selection: ListSelection,
    queries: Array,
) -> None:
    """Report a query's neighbours in its chosen lists."""
    if not queries[i]:
        return
    rows = matcher.queries
    last = (i + 1) * rows.lists_per_row - 1
    first = last if matcher.chosen[last] else i * rows.lists_per_row
    for probe in range(first, last):
        if matcher.chosen[probe]:
            prefetch_list(matcher, int(rows.numbers[probe]))
    for probe in range(first, last + 1):
        number = int(rows.numbers[probe])
        if matcher.chosen[probe] and read_list(
            visitor, matcher, selection, i, number, probe, rows.radii[i]
        ):
            return


class BlockIndex(Index[Array | Csr]):
    """For each block, and each content that it can have, a list of the rows that have it."""

    engine = "block"

    def __init__(
        self,
        backend: Backend,
        metric: Discrete,
        form: PackedForm,
        eps: float,
        sets: Sets | None,
        rows: Array | None,
    ) -> None:
        self.backend, self.metric, self.form, self.sets = backend, metric, form, sets
        self.order = padded_order(backend, len(form.words), rows)
        self.layout, self.cost = plan_layout(backend, metric, form, eps, sets, self.order)
        self.hashed = self._hashed(form, self.order, eps)
        count = self.layout.keys * self.layout.buckets + (1 if sets is None else len(sets.eps))
        self.lists, places = invert(backend, self.hashed.numbers, count)
        size, words = len(self.lists.positions), self.layout.sketch_words
        self.sketches = Sketches(
            backend.xp.zeros(size, np.float32), backend.xp.zeros(size * words, np.int32), words
        )
        arguments = self.hashed, places, self.lists, self.sketches
        backend.launch(_post_row, self.order.count, *arguments, grain=row_grain(self.layout))

    def _hashed(self, form: PackedForm, order: Order, eps: float) -> HashedRows:
        rows = order.unpadded_rows
        return hash_rows(self.backend, self.layout, form.words, rows, eps, self.sets)

    def search(self, eps: float, queries: Array | Csr | None = None) -> Search:
        backend, order, form, rows = self.backend, self.order, self.form, self.hashed
        if queries is not None:
            order = padded_order(backend, queries.shape[0])
            form = self.metric.packed_form(backend, queries, self.form)
            rows = self._hashed(form, order, eps)
        chosen = backend.xp.zeros(len(rows.numbers), bool)
        arguments = rows, self.lists, backend.xp.empty_like(rows.numbers), chosen
        backend.launch(_choose_lists, order.count, *arguments, grain=row_grain(self.layout))
        formula = self.metric.packed_formula(backend, form, self.form)
        matcher = BlockMatcher(
            lists=self.lists,
            sketches=self.sketches,
            queries=rows,
            references=self.hashed,
            chosen=chosen,
            tolerance=self.metric.tolerance,
            flips=1.0 if form.binary else 2.0,
            rule=neighbour_rule(backend, formula, eps, self.sets),
        )
        costs = Costs(self.cost, self.cost / _PAIR_COST)
        return ListSearch(self, eps, order, probe_blocks, matcher, costs)
