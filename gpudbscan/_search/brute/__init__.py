"""The brute engine, for input so small that compiling another engine would take longer.

Array code finds a lower bound on the distance of every pair, and lists the references of each
query in the order of those bounds. One short kernel reads the lists, and asks the metric's formula
about each pair that the bounds leave open. It is seldom worth compiling.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import INFINITY, Constant, constant, record
from gpudbscan._metrics import Csr, Metric
from gpudbscan._metrics.contract import Reach

from ..contract import Dataset, Index, NeighbourVisitor, Search, input_order
from ..graph import MarkingSearch, Marks
from ..neighbour_rule import NOT_NEAR, neighbour_rule
from .bounds import Bounds, DenseBounds
from .cost import MOST_REFERENCES, SET_BLOCK, is_quickest, set_sizes
from .sparse_bounds import SparseBounds, sparse_side

#: Lists are made for as many queries at once as have this many pairs, which then fit a cache.
_BLOCK_PAIRS = 1 << 17
#: The peak bytes of a pair while its list is made, and its bytes in the list.
_SCRATCH_BYTES, _LISTED_BYTES = 48, 12


@record
class Lists:
    """For consecutive queries, the `length` references with the lowest bounds, ascending."""

    first_query: int
    count: int
    length: int
    references: Array
    lower: Array


@record
class BoundTest:
    """Says what a lower bound proves about a pair."""

    #: Points at a true distance `d` have a lower bound of at most `reach.at(d)`.
    reach: Reach
    eps: float
    #: Whether that holds for distances below eps too.
    shrinks: bool
    #: A pair is sure to be near if its lower bound, plus the doubt of each end, is within `inner`.
    inner: float
    query_doubts: Array
    reference_doubts: Array
    #: A record from `neighbour_rule`.
    rule: Any
    single: Constant

    def outer(self, visitor: NeighbourVisitor, i: int) -> float:
        """Return the lower bound beyond which a query can use no reference."""
        return self.reach.at(min(visitor.limit(i), self.eps) if self.shrinks else self.eps)

    def distance_if_near(self, visitor: NeighbourVisitor, i: int, j: int, lower: float) -> float:
        """Return a distance to report, or `NOT_NEAR` for a pair that is far or of no use."""
        upper = lower + self.query_doubts[i] + self.reference_doubts[j]
        if not visitor.measures() and upper <= self.inner:
            return 0.0
        if visitor.useful(i, j, self.single) & 1:
            return self.rule.distance_if_near(i, j)
        return NOT_NEAR


def _read_list(
    item: int,
    visitor: NeighbourVisitor,
    lists: Lists,
    test: BoundTest,
    marks: Marks,
    skips: Array,
) -> None:
    """Read one query's list, but for its first `skips[item]` entries."""
    i = lists.first_query + item
    if skips[item] == lists.length:
        return
    outer = test.outer(visitor, i)
    for entry in range(item * lists.length + skips[item], (item + 1) * lists.length):
        if lists.lower[entry] > outer:
            return
        j = int(lists.references[entry])
        if marks.admits(i, j):
            distance = test.distance_if_near(visitor, i, j, lists.lower[entry])
            if distance != NOT_NEAR:
                if visitor.meet(i, j, distance):
                    return
                outer = test.outer(visitor, i) if visitor.measures() else outer


def _sorted_lists(lower: np.ndarray, outer: float, rows: slice, columns: slice) -> Lists:
    """Sort each row of bounds, none negative, and drop the columns in which all exceed `outer`."""
    length = int(np.count_nonzero(lower <= outer, axis=1).max())
    # Such doubles sort as their bits do, and clearing some bits only lowers a bound.
    keys = lower.view(np.int64)
    keys &= -MOST_REFERENCES
    keys |= np.arange(columns.start, columns.stop)
    if 0 < length < keys.shape[1]:
        keys.partition(length - 1)
    keys = np.sort(keys[:, :length])
    references = (keys & (MOST_REFERENCES - 1)).astype(np.int32)
    keys &= -MOST_REFERENCES
    return Lists(rows.start, len(keys), length, references, keys.view(np.float64))


def _skips(lists: Lists, queries: np.ndarray, tags: np.ndarray | None) -> np.ndarray:
    """Count each list's leading entries that have its query's own tag; all, if it is not marked."""
    marked = np.flatnonzero(queries[lists.first_query :][: lists.count])
    skips = np.full(lists.count, lists.length)
    skips[marked] = 0
    if tags is not None and lists.length:
        own = tags[lists.first_query + marked, None]
        skips[marked] = (tags.take(lists.references[marked]) != own).argmax(axis=1)
    return skips


class BruteIndex(Index):
    """The references in the order of the input."""

    engine = "brute"

    def __init__(self, dataset: Dataset, eps: float) -> None:
        backend, metric, X, sets = dataset
        assert isinstance(metric, Metric)
        self.backend, self.metric, self.dataset, self.eps = backend, metric, dataset, eps
        self.order = input_order(backend, X.shape[0])
        self.references: Any
        if isinstance(X, Csr):
            self.references = sparse_side(backend, metric, X, eps)
        else:
            eps_of_row = eps if sets is None else sets.eps[sets.of_row]
            self.references = metric.embed(backend, X, eps_of_row)
        self.among_references = Candidates(self, None)

    def bounds(self, queries: Any) -> Bounds:
        """Return the bounds between the references and some new rows, or else themselves."""
        backend, metric, eps, own = self.backend, self.metric, self.eps, self.references
        if isinstance(self.dataset.X, Csr):
            side = own if queries is None else sparse_side(backend, metric, queries, eps)
            return SparseBounds(metric, side, own)
        side = own if queries is None else metric.embed(backend, queries, eps, own.basis)
        return DenseBounds(backend, metric, side, own)

    def search(self, eps: float, queries: Any = None) -> Search:
        own = queries is None
        return BruteSearch(self, eps, self.among_references if own else Candidates(self, queries))

    def suits(self, eps: float) -> bool:
        return self.metric.embeds_alike(eps, self.eps)

    def serves(self, queries: int) -> bool:
        return is_quickest(self.dataset, self.eps, queries)


class Candidates:
    """The lists of some queries, out to the radius of an index. They are kept while they fit."""

    def __init__(self, index: BruteIndex, queries: Any) -> None:
        backend, self.sets = index.backend, index.dataset.sets
        self.order = index.order if queries is None else input_order(backend, queries.shape[0])
        self.bounds = index.bounds(queries)
        self.outer, self.references = self.bounds.reach.at(index.eps), index.order.count
        pairs = min(_BLOCK_PAIRS, backend.budget // (2 * _SCRATCH_BYTES))
        self.block, self.room = max(pairs // self.references, 1), backend.budget // 2
        if self.sets is not None:  # A block meets only the sets that it has rows of.
            widest = SET_BLOCK + 2 * int(set_sizes(index.dataset).max())
            self.block = max(min(pairs // widest, SET_BLOCK), self.block)
        self.kept: dict[int, Lists] = {}

    def lists(self, start: int) -> Lists:
        """Return the lists of the block of queries from `start` on."""
        if start in self.kept:
            return self.kept[start]
        rows = slice(start, min(start + self.block, self.order.count))
        if self.sets is None:
            lower = self.bounds.lower(rows, columns := slice(0, self.references))
        else:
            of_row = self.sets.of_row
            columns = slice(*of_row.searchsorted([of_row[start], of_row[rows.stop - 1] + 1]))
            lower = self.bounds.lower(rows, columns)
            lower[of_row[rows, None] != of_row[columns]] = INFINITY
        lists = _sorted_lists(lower, self.outer, rows, columns)
        self.room -= _LISTED_BYTES * lists.lower.size
        if self.room >= 0:
            self.kept[start] = lists
        return lists


class BruteSearch(MarkingSearch):
    """Reads each query's list, until the bounds rule out the rest."""

    def __init__(self, index: BruteIndex, eps: float, candidates: Candidates) -> None:
        super().__init__(index, eps, candidates.order)
        self.candidates, bounds, sets = candidates, candidates.bounds, index.dataset.sets
        radii = [eps] if sets is None else np.unique(sets.eps).tolist()
        inner = min(map(bounds.inner, radii)) if bounds.reach.at(eps) < INFINITY else -INFINITY
        rule = neighbour_rule(self.backend, bounds.formula, eps, sets)
        shrinks = not index.metric.timed
        self.test = BoundTest(bounds.reach, eps, shrinks, inner, *bounds.doubts, rule, constant(1))

    def _blocks(self, queries: Array) -> Iterator[Lists]:
        block = self.candidates.block
        for start in self.backend.tracked(range(0, self.queries.count, block)):
            if queries[start : start + block].any():
                yield self.candidates.lists(start)

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Marks) -> None:
        for lists in self._blocks(queries):
            skips = _skips(lists, queries, visitor.fixed_tags())
            arguments = visitor, lists, self.test, selected, skips
            self.backend.launch(_read_list, lists.count, *arguments, grain=LIGHT // 64)
