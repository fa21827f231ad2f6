"""The index of sparse rows for searches in which most pairs are candidates.

That is so for long rows at a wide radius, and for any rows without one. Each query then adds up,
column by column, what it shares with every reference: one *window* of references at a time, so that
the sums stay in a cache. The mismatch of two rows is their two sizes less that sum. The most
frequent columns would be most of the work, so they are left out, and their part is bounded by the
rows' lengths in them.
"""

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import (
    INFINITY,
    anyone,
    at_most,
    device,
    first_bit,
    load,
    member,
    members,
    record,
    regroup,
    sqrt,
    teamwork,
)
from gpudbscan._metrics.contract import ROUNDOFF
from gpudbscan._metrics.sparse import Csr, SparseForm

from ..contract import Index, Marks, NeighbourVisitor, Order, Search
from ..grouping import bisect, leading_entries, starts_of
from ..neighbour_rule import NOT_NEAR, Rule
from .lists import CHUNK, Lists, invert, lanes_below, report
from .sparse_side import SparseSide

#: Leaving columns out loosens the screen. On average that may use up this share of the gap between
#: eps and the distance of rows with nothing in common.
_BOUND_SHARE = 0.4
#: Only a column that more than this share of the rows have may be left out.
FREQUENT = 1 / 32


@record
class WeighedRows:
    """The queries or the references, with the size of each row."""

    form: SparseForm
    #: The number of each entry's column.
    numbers: Array
    #: By position: the input row, its size, and the root of its mass in the frequent columns.
    rows: Array
    sizes: Array
    rests: Array


def _weigh_row(i: int, side: WeighedRows, frequent: Array) -> None:
    """Find a row's size, and its length in the frequent columns."""
    row = int(side.rows[i])
    size = 0.0
    rest = 0.0
    for entry in range(side.form.starts[row], side.form.starts[row + 1]):
        mass = side.form.mass(side.form.term(row, entry))
        size += mass
        rest += mass if frequent[side.numbers[entry]] else 0.0
    side.sizes[i] = max(size, side.form.least_size)
    side.rests[i] = sqrt(rest)


def _post_row(
    j: int, side: WeighedRows, offsets: Array, places: Array, lists: Lists, terms: Array
) -> None:
    """Write a reference, with its terms, into the lists of its columns."""
    row = int(side.rows[j])
    shift = side.form.starts[row] - offsets[j]
    for entry in range(offsets[j], offsets[j + 1]):
        lists.positions[places[entry]] = j
        terms[places[entry]] = side.form.term(row, entry + shift)


def _weigh_column(
    k: int, numbers: Array, form: SparseForm, lists: Lists, terms: Array, out: Array
) -> None:
    """Add up the masses in the list of column `numbers[k]`."""
    mass = 0.0
    for at in range(lists.starts[numbers[k]], lists.starts[numbers[k] + 1]):
        mass += form.mass(terms[at])
    out[k] = mass


@record
class SumOperands:
    """What a scan reads: both sides, and for each column its references and their terms."""

    queries: WeighedRows
    references: WeighedRows
    lists: Lists
    terms: Array
    #: Marks the columns that are left out.
    frequent: Array
    #: The references in all, and in one window.
    count: int
    window: int
    #: How far a mismatch, or the formula, can be off as a share of the sizes.
    rounding: float
    rule: Rule
    eps: float

    def first_from(self, number: int, low: int) -> int:
        """Return the first posting of a list whose position is at least `low`."""
        start = int(self.lists.starts[number])
        stop = int(self.lists.starts[number + 1]) if low else start
        return bisect(self.lists.positions, start, stop, low)


@device
def _add_up(sums: SumOperands, i: int, low: int, high: int, shared: Array, shift: int) -> None:
    """A meeting: add up what a query shares with a window, outside the frequent columns."""
    side = sums.queries
    row = int(side.rows[i])
    for j in range(low + member(), high, members()):
        shared[shift + j] = 0.0
    regroup()
    for entry in range(side.form.starts[row], side.form.starts[row + 1]):
        number = int(side.numbers[entry])
        if not sums.frequent[number]:
            a = side.form.term(row, entry)
            start = sums.first_from(number, low) + member()
            for at in range(start, sums.lists.starts[number + 1], members()):
                j = int(sums.lists.positions[at])
                if j >= high:
                    break
                b = sums.terms[at]
                shared[shift + j] += (
                    2.0 * a * b if side.form.squared else abs(a) + abs(b) - abs(a - b)
                )
            regroup()


@device
def _report_window(
    visitor: NeighbourVisitor,
    sums: SumOperands,
    marks: Marks,
    i: int,
    low: int,
    high: int,
    shared: Array,
    shift: int,
) -> bool:
    """A meeting: report a query's neighbours in a window. Return True if it needs no more."""
    width = sums.lists.width
    tolerance = sums.queries.form.tolerance
    size = sums.queries.sizes[i]
    rest = 2.0 * sums.queries.rests[i]
    for first in range(low, high, CHUNK):
        at = first + member()
        radius = min(visitor.limit(i), sums.eps)
        fixed = tolerance.fixed(radius)
        sizes = load(sums.references.sizes, at, width) + size
        excess = sizes * (1.0 - tolerance.share(radius)) - load(shared, shift + at, width)
        doubt = load(sums.references.rests, at, width) * rest + sizes * sums.rounding
        near = at_most(excess - doubt, fixed * (1.0 + sums.rounding) + 1e-300)
        if near:
            near &= lanes_below(high - at) & visitor.useful(i, at, width)
        while anyone(near):
            lane = first_bit(near) if near else 0
            distance = NOT_NEAR
            if near and marks.admits(i, at + lane):
                sure = at_most(excess + doubt, fixed * (1.0 - sums.rounding) - 1e-300)
                distance = 0.0
                if visitor.measures() or not (sure >> lane) & 1:
                    row = int(sums.references.rows[at + lane])
                    distance = sums.rule.distance_if_near(int(sums.queries.rows[i]), row)
            near &= ~(1 << lane)
            if report(visitor, i, at + lane, distance):
                return True
    return False


@teamwork
def scan_windows(
    slot: int,
    visitor: NeighbourVisitor,
    sums: SumOperands,
    marks: Marks,
    todo: Array,
    count: int,
    shared: Array,
    slots: int,
) -> None:
    """Each team has one slot of `shared`, and takes the queries in turns."""
    for turn in range(slot, count, slots):
        i = int(todo[turn])
        stop = i if marks.ends_at(i, i) else sums.count
        for low in range(0, stop, sums.window):
            high = min(low + sums.window, stop)
            shift = slot * sums.window - low
            _add_up(sums, i, low, high, shared, shift)
            if _report_window(visitor, sums, marks, i, low, high, shared, shift):
                break


class SumIndex(Index[Csr]):
    """For each column, all rows that have an entry in it."""

    engine = "sparse"

    def __init__(self, side: SparseSide, eps: float) -> None:
        self.side, self.backend, self.order = side, side.backend, side.order
        backend, xp, X, rows = side.backend, side.backend.xp, side.X, side.order.unpadded_rows
        self.frequent = xp.zeros(side.columns, bool)
        self.weighed = self._weighed(side)
        offsets = starts_of(backend, xp.diff(X.starts).take(rows))
        sources = side.numbers, X.starts.take(rows), offsets
        self.lists, places = invert(backend, leading_entries(backend, *sources), side.columns)
        self.terms = xp.empty(len(places))
        arguments = self.weighed, offsets, places, self.lists, self.terms
        backend.launch(_post_row, len(rows), *arguments, grain=X.grain)
        if eps < INFINITY and self._find_frequent(eps):
            self.weighed = self._weighed(side)

    def _weighed(self, side: SparseSide) -> WeighedRows:
        order = side.order
        found = WeighedRows(
            side.form, side.numbers, order.rows, *self.backend.xp.zeros((2, order.size))
        )
        self.backend.launch(_weigh_row, order.count, found, self.frequent, grain=side.X.grain)
        return found

    def _find_frequent(self, eps: float) -> bool:
        """Mark the columns to leave out, if the radius leaves room for any."""
        xp, tolerance, count = self.backend.xp, self.side.form.tolerance, self.order.count
        sizes = xp.sort(self.weighed.sizes[:count])
        # Taken as a share of the typical row, what a small row can spare is safe for all.
        small = float(sizes[count // 8])
        spare = small * (1 - tolerance.share(eps)) - tolerance.fixed(eps) / 2
        if not spare > 0:
            return False
        lengths = xp.diff(self.lists.starts)
        common = xp.flatnonzero(lengths > int(count * FREQUENT))
        masses, lengths = xp.empty(len(common)), lengths[common]
        arguments = common, self.side.form, self.lists, self.terms, masses
        self.backend.launch(_weigh_column, len(common), *arguments, grain=8 * LIGHT // count + 1)
        # Work saved grows with the square of a column's length.
        by_gain = xp.argsort(masses / lengths / lengths)
        allowance = _BOUND_SHARE * spare / small * sizes.sum()
        self.frequent[common[by_gain]] = xp.cumsum(masses[by_gain]) <= allowance
        return True

    def search(self, eps: float, queries: Csr | None = None) -> Search:
        side, rule = self.side.queries(queries, eps)
        # No sum over two rows has more terms than this.
        terms = min(side.X.shape[1], len(side.numbers) + len(self.terms))
        sums = SumOperands(
            queries=self.weighed if queries is None else self._weighed(side),
            references=self.weighed,
            lists=self.lists,
            terms=self.terms,
            frequent=self.frequent,
            count=self.order.count,
            window=min(self.backend.thresholds.sparse_window, self.order.size),
            rounding=8 * (terms + 8) * ROUNDOFF,
            rule=rule,
            eps=eps,
        )
        return SumSearch(self, side.order, sums)


class SumSearch(Search[Marks]):
    """Adds up what each query shares with each reference."""

    def __init__(self, index: Index, queries: Order, sums: SumOperands) -> None:
        super().__init__(index, sums.eps, queries)
        self.sums = sums

    def pairs_worth_storing(self) -> float:
        return self.references.count**2 / 16

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Marks) -> None:
        backend, window, size = self.backend, self.sums.window, self.references.size
        todo, entries = backend.xp.flatnonzero(queries), len(self.sums.terms)
        teams = 4 * backend.workers // backend.team
        slots = max(min(backend.budget // (16 * window), teams, len(todo)), 1)
        # So little work is not worth sharing among threads.
        brief = len(todo) * (size + entries // 64) < 4 * LIGHT
        shared = backend.xp.zeros(slots * window)
        # The queries go in batches, between which an interrupt is noticed.
        batch = slots * ((1 << 23) // (size + entries // 16) + 1)
        for start in backend.tracked(range(0, len(todo), batch)):
            part = todo[start : start + batch]
            arguments = visitor, self.sums, selected, part, len(part), shared, slots
            backend.launch(scan_windows, slots, *arguments, grain=LIGHT if brief else 1)
