"""The index and the search of the brute engine, and the kernel that reads the lists."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import INFINITY, Constant, constant, record
from gpudbscan._metrics import Csr, Metric
from gpudbscan._metrics.contract import Reach

from ..contract import Dataset, Index, NeighbourVisitor, Search, input_order
from ..marks import MarkingSearch, Marks
from ..neighbour_rule import NOT_NEAR, neighbour_rule
from .bounds import Bounds, DenseBounds
from .candidates import CandidateLists, Candidates
from .cost import is_quickest
from .sparse_bounds import SparseBounds, sparse_side


@record
class BoundTest:
    """Says what a lower bound proves about a pair."""

    #: Points at a true distance `d` have a lower bound of at most `reach.at(d)`.
    reach: Reach
    eps: float
    #: Whether that holds for distances below eps too. With a window of time it does not.
    shrinks: bool
    #: A pair is sure to be near if its lower bound, plus the doubt of each end, is within `inner`.
    inner: float
    query_doubts: Array
    reference_doubts: Array
    #: A record from `neighbour_rule`.
    rule: Any
    #: The width at which `useful` asks about one reference.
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
    lists: CandidateLists,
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


def _skips(lists: CandidateLists, queries: np.ndarray, tags: np.ndarray | None) -> np.ndarray:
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
        backend, metric, X, _ = dataset
        assert isinstance(metric, Metric)
        self.backend, self.metric, self.dataset, self.eps = backend, metric, dataset, eps
        self.order = input_order(backend, X.shape[0])
        self.references: Any
        if isinstance(X, Csr):
            self.references = sparse_side(backend, metric, X, eps)
        else:
            self.references = metric.embed(backend, X, dataset.eps_by_row(eps))
        self.among_references = Candidates(dataset, eps, self.order, self._bounds(None))

    def _bounds(self, queries: Any) -> Bounds:
        """Return the bounds between the references and some new rows, or else themselves."""
        backend, metric, eps, own = self.backend, self.metric, self.eps, self.references
        if isinstance(self.dataset.X, Csr):
            side = own if queries is None else sparse_side(backend, metric, queries, eps)
            return SparseBounds(metric, side, own)
        side = own if queries is None else metric.embed(backend, queries, eps, own.basis)
        return DenseBounds(backend, metric, side, own)

    def search(self, eps: float, queries: Any = None) -> Search:
        if queries is None:
            return BruteSearch(self, eps, self.among_references)
        order = input_order(self.backend, queries.shape[0])
        candidates = Candidates(self.dataset, self.eps, order, self._bounds(queries))
        return BruteSearch(self, eps, candidates)

    def suits(self, eps: float) -> bool:
        return self.metric.embeds_alike(eps, self.eps)

    def serves(self, queries: int) -> bool:
        return is_quickest(self.dataset, self.eps, queries)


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

    def _blocks(self, queries: Array) -> Iterator[CandidateLists]:
        block = self.candidates.block
        for start in self.backend.tracked(range(0, self.queries.count, block)):
            if queries[start : start + block].any():
                yield self.candidates.lists(start)

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Marks) -> None:
        for lists in self._blocks(queries):
            skips = _skips(lists, queries, visitor.fixed_tags())
            arguments = visitor, lists, self.test, selected, skips
            self.backend.launch(_read_list, lists.count, *arguments, grain=LIGHT // 64)
