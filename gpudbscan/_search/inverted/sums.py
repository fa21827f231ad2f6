"""The index of sparse rows for searches in which most pairs are candidates.

That is so for long rows at a wide radius, and for any rows without one. Each query then adds up,
column by column, what it shares with every reference: one *window* of references at a time, so that
the sums stay in a cache. The most frequent columns would be most of the work, so a row's prefix is
its entries in the others.
"""

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import double, record, sqrt
from gpudbscan._backends.simd import at_most, first_bit, load
from gpudbscan._backends.teams import anyone, member, members, regroup, teamwork
from gpudbscan._metrics.contract import ROUNDOFF, Tolerance
from gpudbscan._metrics.sparse import Csr

from ..contract import Index, Marks, NeighbourVisitor, Order, Search
from ..grouping import bisect
from ..neighbour_rule import NOT_NEAR, Rule
from .lists import CHUNK, Lists, lanes_below, report
from .ranked_rows import UNDERFLOW, RankedRows, Ranking, invert_prefixes

#: Leaving columns out loosens the screen. On average that may use up this share of the gap between
#: eps and the distance of rows with nothing in common.
_BOUND_SHARE = 0.3
#: Only a column that more than this share of the rows have may be left out.
_FREQUENT = 1 / 32
#: Nanoseconds on one core: for any pair, and for each column that it shares.
_PAIR_COST, _SUM_COST = 0.4, 1.2
#: Rounding the terms to float32 moves a row by 2**-24 of its length. That moves a mismatch by less
#: than this share of itself, plus a share of the sizes: one for squares, and one for magnitudes.
_DRIFT, _SQUARES_DRIFT, _MAGNITUDES_DRIFT = 2.0**-11, 2.0**-34, 2.0**-23


def cost_with_sums(ranking: Ranking, references: int) -> float:
    """Estimate the nanoseconds of one query, if the columns far above `_FREQUENT` are left out."""
    shares = ranking.backend.xp.minimum(ranking.shares, 4 * _FREQUENT)
    return references * (_PAIR_COST + _SUM_COST * float((shares * shares).sum()))


def _first_left_out(ranking: Ranking, sample: RankedRows, eps: float) -> int:
    """Return the rank from which on the radius leaves room to leave columns out."""
    to_host, tolerance = ranking.backend.to_host, ranking.tolerance
    sizes = np.sort(np.maximum(to_host(sample.masses), sample.least_size))
    # Taken as a share of the typical row, what a small row can spare is safe for all.
    small = float(sizes[len(sizes) // 8])
    spare = small * (1 - tolerance.share(eps)) - tolerance.fixed(eps) / 2
    if not spare > 0:
        return sample.last
    ranks, terms = to_host(sample.ranks), np.abs(to_host(sample.terms), dtype=float)
    falling = np.argsort(-ranks)
    masses = np.cumsum(terms[falling] ** (1 + sample.squared))
    kept = ranks[falling][masses > _BOUND_SHARE * spare / small * sizes.sum()]
    return max(int(kept.max(initial=-1)) + 1, int((ranking.shares <= _FREQUENT).sum()))


@record
class Side:
    """The queries or the references, with each row's size and the root of its rest's mass."""

    ranked: RankedRows
    sizes: Array
    rests: Array


def _leave_out(i: int, side: Side, first_left_out: int) -> None:
    """Move a row's entries in the other columns to its front, overwriting those left out."""
    rows = side.ranked
    kept = int(rows.starts[i])
    rest = 0.0
    for entry in range(rows.starts[i], rows.starts[i + 1]):
        stays = int(rows.ranks[entry] < first_left_out)
        rest += rows.mass(entry) * (1 - stays)
        rows.ranks[kept] = rows.ranks[entry]
        rows.terms[kept] = rows.terms[entry]
        kept += stays
    rows.prefixes[i] = kept - rows.starts[i]
    side.sizes[i] = rows.size(i)
    side.rests[i] = sqrt(rest)


def _post_row(j: int, rows: RankedRows, offsets: Array, places: Array, lists: Lists) -> None:
    """Write a reference into the lists of its prefix. A posting's one value is its term."""
    for k in range(rows.prefixes[j]):
        lists.positions[places[offsets[j] + k]] = j
        lists.values[places[offsets[j] + k]] = rows.terms[rows.starts[j] + k]


@record
class SumOperands:
    """What a scan reads."""

    queries: Side
    references: Side
    lists: Lists
    #: The references in all, and in one window.
    count: int
    window: int
    tolerance: Tolerance
    #: How far a mismatch, or the formula, can be off: as a share of the sizes, and of itself.
    rounding: float
    drift: float
    rule: Rule
    eps: float


def _add_up(sums: SumOperands, i: int, low: int, high: int, shared: Array, shift: int) -> None:
    """A meeting: add up what a query's prefix shares with a window."""
    rows = sums.queries.ranked
    lists = sums.lists
    for j in range(low + member(), high, members()):
        shared[shift + j] = 0.0
    regroup()
    for entry in range(rows.starts[i], rows.starts[i] + rows.prefixes[i]):
        a = double(rows.terms[entry])
        start = int(lists.starts[rows.ranks[entry]])
        stop = int(lists.starts[rows.ranks[entry] + 1])
        start = bisect(lists.positions, start, stop, low) if low else start
        for at in range(start + member(), stop, members()):
            j = int(lists.positions[at])
            if j >= high:
                break
            b = double(lists.values[at])
            shared[shift + j] += 2.0 * a * b if rows.squared else abs(a) + abs(b) - abs(a - b)
        regroup()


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
    tolerance = sums.tolerance
    size = sums.queries.sizes[i]
    rest = 2.0 * sums.queries.rests[i]
    for first in range(low, high, CHUNK):
        at = first + member()
        radius = min(visitor.limit(i), sums.eps)
        fixed = tolerance.fixed(radius)
        sizes = load(sums.references.sizes, at, width) + size
        excess = sizes * (1.0 - tolerance.share(radius)) - load(shared, shift + at, width)
        doubt = load(sums.references.rests, at, width) * rest + sizes * sums.rounding
        near = at_most(excess - doubt, fixed * (1.0 + sums.drift) + UNDERFLOW)
        if near:
            near &= lanes_below(high - at) & visitor.useful(i, at, width)
        while anyone(near):
            lane = first_bit(near) if near else 0
            distance = NOT_NEAR
            if near and marks.admits(i, at + lane):
                sure = at_most(excess + doubt, fixed * (1.0 - sums.drift) - UNDERFLOW)
                distance = 0.0
                if visitor.measures() or not (sure >> lane) & 1:
                    row = int(sums.references.ranked.rows[at + lane])
                    distance = sums.rule.distance_if_near(int(sums.queries.ranked.rows[i]), row)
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
    """For each column, the rows that have an entry in it, unless it is left out."""

    engine = "sparse"

    def __init__(
        self, ranking: Ranking, order: Order, ranked: RankedRows, sample: RankedRows, eps: float
    ) -> None:
        self.backend, self.order, self.ranking = ranking.backend, order, ranking
        self.first_left_out = _first_left_out(ranking, sample, eps)
        self.references = self._side(order, ranked)
        self.lists, places, offsets = invert_prefixes(self.backend, ranked, values=1, words=0)
        arguments = ranked, offsets, places, self.lists
        self.backend.launch(_post_row, order.count, *arguments, grain=ranking.grain)

    def _side(self, order: Order, ranked: RankedRows) -> Side:
        side, grain = Side(ranked, *self.backend.xp.zeros((2, order.size))), self.ranking.grain
        self.backend.launch(_leave_out, order.count, side, self.first_left_out, grain=grain)
        return side

    def search(self, eps: float, queries: Csr | None = None) -> Search:
        ranking, order, form, side = self.ranking, self.order, self.ranking.form, self.references
        if queries is not None:
            order, form, ranked = ranking.queries(queries)
            side = self._side(order, ranked)
        # No sum over two rows has more terms than this.
        terms = side.ranked.last + (len(form.columns) if ranking.columns.count else 0)
        drift = _SQUARES_DRIFT if side.ranked.squared else _MAGNITUDES_DRIFT
        sums = SumOperands(
            queries=side,
            references=self.references,
            lists=self.lists,
            count=self.order.count,
            window=min(self.backend.thresholds.sparse_window, self.order.size),
            tolerance=ranking.tolerance,
            rounding=8 * (terms + 8) * ROUNDOFF + drift,
            drift=_DRIFT,
            rule=ranking.rule(form, eps),
            eps=eps,
        )
        return SumSearch(self, order, sums)


class SumSearch(Search[Marks]):
    """Adds up what each query shares with each reference."""

    def __init__(self, index: Index, queries: Order, sums: SumOperands) -> None:
        super().__init__(index, sums.eps, queries)
        self.sums = sums

    def pairs_worth_storing(self) -> float:
        return self.references.count**2 / 16

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Marks) -> None:
        backend, window, size = self.backend, self.sums.window, self.references.size
        todo, entries = backend.xp.flatnonzero(queries), len(self.sums.lists.positions)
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
