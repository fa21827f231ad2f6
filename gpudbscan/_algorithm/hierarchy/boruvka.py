"""Borůvka's algorithm: in each round, every component takes the lightest edge that leaves it.

An edge weighs its *mutual reachability*: the largest of its length and its ends' core distances.
Each point proposes an edge from its list of neighbours, and each component elects the lightest
proposal. Only the points that might know a lighter edge still have to search for it.

A proposal is named by the position of its point. Ordering proposals by weight and then by name
keeps ties from closing a cycle, and keeps the result from depending on the timing of threads.

In each round the largest component is *resting*: it has the most to search, so it takes no edge
and waits for the others to join it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import (
    INFINITY,
    Constant,
    compare_and_swap,
    fetch_add,
    fetch_min,
    record,
)
from gpudbscan._backends.simd import at_most, equal, first_bit, load, prefetch
from gpudbscan._metrics import Csr
from gpudbscan._search import Prepared, open_search
from gpudbscan._search.contract import LOOK_AHEAD, MIXED, NearestVisitor, Order, References, Search
from gpudbscan._search.grouping import StoredDistances, stored_distances, transpose

from ..union_find import find
from .core_distances import CoreDistances

#: Multiplying by this undoes the rounding of a division and of a product.
ROUNDED_UP = 1 + 2.0**-50
#: The entries of a round's `news`: the root of the resting component, and the size of the largest
#: that was made by merging. The size is negated, as only minima are atomic.
_RESTING, _LARGEST = range(2)


class SpanningTree(NamedTuple):
    """A minimum spanning tree, where an edge weighs its *mutual reachability*.

    That is the largest of its length and the core distances of its ends.
    """

    #: Pairs of rows, as int32, and their weights, which ascend. Parts of a graph that are not
    #: connected are joined by edges of infinite weight.
    edges: Array
    weights: Array
    #: For each row, the smallest radius at which it is a core point.
    core_distances: Array


@record
class Proposals(NearestVisitor):
    """For each point, the lightest edge that it knows to another component. Searches improve it."""

    #: The component of each point, named by one of its points: its *root*.
    component: Array
    core_distance: Array
    #: No edge from a point to another component is lighter than its floor.
    floor: Array
    #: The weight of each point's proposal, which is infinite if it has none, and the other end.
    weight: Array
    partner: Array
    #: For each root, the best proposal of its component so far.
    elected: Array
    #: Lengths are divided by this.
    alpha: float
    #: That of the searches. What they learn beyond the ceiling spares points a search later on.
    foresight: float

    def ceiling(self, i: int) -> float:
        """Return the weight beyond which no edge is of use to a point's component."""
        return self.weight[self.elected[self.component[i]]]

    def horizon(self, i: int) -> float:
        """Return the weight up to which a point looks for an edge."""
        return min(self.weight[i], self.ceiling(i) * self.foresight)

    def limit(self, i: int) -> float:
        return self.horizon(i) * self.alpha * ROUNDED_UP

    def shared_tag(self, base: int, active: int, width: Constant) -> int:
        root = int(self.component[base + first_bit(active)])
        return MIXED if active & ~equal(load(self.component, base, width), root) else root

    def useful(self, i: int, at: int, width: Constant) -> int:
        foreign = ~equal(load(self.component, at, width), self.component[i])
        return foreign & at_most(load(self.floor, at, width), self.horizon(i)) if foreign else 0

    def may_use(self, i: int, distance: float, tag: int) -> bool:
        least = max(self.floor[i], distance / self.alpha)
        return least < self.weight[i] and least <= self.horizon(i)

    def gains(self, i: int, j: int, distance: float) -> bool:
        # Copies of a row may lie in different components, so only their distance can tell.
        return self.may_use(i, distance, MIXED)

    def meet(self, i: int, j: int, distance: float) -> bool:
        weight = max(max(self.core_distance[i], self.core_distance[j]), distance / self.alpha)
        if weight < self.weight[i] and self.component[i] != self.component[j]:
            ceiling = self.ceiling(i)
            self.weight[i] = weight
            self.partner[i] = j
            # This races harmlessly: any proposal gives a true ceiling, and an election follows.
            if weight < ceiling:
                self.elected[self.component[i]] = i
        return self.weight[i] <= self.floor[i] or self.horizon(i) < self.floor[i]


@record
class Forest:
    """The edges taken so far. Each is stored at the root that it hung under another component."""

    #: A union-find forest over the roots, and the number of points under each root.
    parent: Array
    sizes: Array
    #: For each root, the best proposal that it elected, or that another component elected to it.
    agreed: Array
    #: The two ends of the edge that each root took, side by side, and its weight; else infinity.
    ends: Array
    weights: Array


def _plant(i: int, proposals: Proposals, forest: Forest, count: int, searched: Array) -> None:
    """Make each point a component of its own, which has yet to read its list."""
    proposals.component[i] = i
    proposals.floor[i] = proposals.core_distance[i]
    proposals.weight[i] = INFINITY
    searched[i] = i < count
    if i < count:
        forest.parent[i] = i
        forest.sizes[i] = 1
        forest.weights[i] = INFINITY


def _propose_listed(
    i: int,
    proposals: Proposals,
    forest: Forest,
    lists: Array,
    length: int,
    searched: Array,
    largest: int,
    news: Array,
) -> None:
    """Propose the lightest listed edge. None of those is longer than the point's core distance."""
    own = proposals.component[i]
    if own == i:
        proposals.elected[i] = i
        forest.agreed[i] = i
        if forest.sizes[i] == largest and i < news[_RESTING]:
            fetch_min(news, _RESTING, i)
    # A proposal stands until its ends meet, unless its point is still marked from the last search.
    if not searched[i] and (
        proposals.weight[i] == INFINITY or proposals.component[proposals.partner[i]] != own
    ):
        return
    least = INFINITY
    partner = i
    for entry in range(i * length, (i + 1) * length):
        j = int(lists[entry])
        core = proposals.core_distance[j] + (0.0 if proposals.component[j] != own else INFINITY)
        partner = j if core < least else partner
        least = min(least, core)
    proposals.weight[i] = max(least, proposals.core_distance[i])
    proposals.partner[i] = partner


def _offer(proposals: Proposals, best: Array, root: int, proposal: int) -> None:
    """Store a proposal in `best`, unless an earlier one is there. No weight may change now."""
    weight = proposals.weight[proposal]
    held = int(best[root])
    while weight < proposals.weight[held] or (weight == proposals.weight[held] and proposal < held):
        found = compare_and_swap(best, root, held, proposal)
        if found == held:
            return
        held = found


def _elect(i: int, proposals: Proposals, voters: Array) -> None:
    """Enter the proposal of each marked point in its component's election."""
    if voters[i] and proposals.weight[i] < INFINITY:
        _offer(proposals, proposals.elected, int(proposals.component[i]), i)


def _mark_searchers(i: int, proposals: Proposals, news: Array, searchers: Array) -> None:
    """Mark the points that may have a lighter edge than their component has elected so far."""
    may_improve = proposals.floor[i] < proposals.ceiling(i)
    searchers[i] = int(may_improve) & int(proposals.component[i] != news[_RESTING]) != 0


def _offer_to_both_ends(root: int, proposals: Proposals, forest: Forest) -> None:
    """Let both components see each elected edge, so that they go by the same order."""
    if proposals.component[root] == root and proposals.ceiling(root) < INFINITY:
        proposal = int(proposals.elected[root])
        far_root = int(proposals.component[proposals.partner[proposal]])
        _offer(proposals, forest.agreed, root, proposal)
        _offer(proposals, forest.agreed, far_root, proposal)


def _take_edge(root: int, proposals: Proposals, forest: Forest, news: Array) -> None:
    """Hang a root under the component at the other end of its agreed edge."""
    resting = int(news[_RESTING])
    if proposals.component[root] != root or root == resting:
        return
    i = int(forest.agreed[root])
    if proposals.weight[i] < INFINITY:
        j = int(proposals.partner[i])
        other = int(proposals.component[j if proposals.component[i] == root else i])
        # Where two components agree on the same edge, only one may take it.
        if other == resting or other < root or forest.agreed[other] != i:
            forest.parent[root] = other
            forest.ends[2 * root] = i
            forest.ends[2 * root + 1] = j
            forest.weights[root] = proposals.weight[i]


def _enter_merged(
    i: int, proposals: Proposals, forest: Forest, searched: Array, news: Array
) -> None:
    """Note what a point's search has proved, and move the point into its merged component."""
    before = int(proposals.component[i])
    root = find(forest.parent, before)
    if searched[i]:
        proposals.floor[i] = max(proposals.floor[i], proposals.horizon(i))
        # What it found beyond its last horizon depends on timing, and has to be forgotten.
        searched[i] = proposals.weight[i] > proposals.horizon(i)
    proposals.component[i] = root
    if i == before and i != root:
        size = fetch_add(forest.sizes, root, forest.sizes[i]) + int(forest.sizes[i])
        if -size < news[_LARGEST]:
            fetch_min(news, _LARGEST, -size)


def _write_edge(
    at: int, order: Order, forest: Forest, ascending: Array, edges: Array, weights: Array
) -> None:
    """Write an edge between two rows. Roots that took none hang on the last of them."""
    last = order.count - 1
    upcoming = int(ascending[min(at + LOOK_AHEAD, last)])
    prefetch(forest.ends, 2 * upcoming)
    prefetch(forest.weights, upcoming)
    root = int(ascending[at])
    is_taken = forest.weights[root] < INFINITY
    edges[2 * at] = order.rows[int(forest.ends[2 * root]) if is_taken else root]
    other = int(forest.ends[2 * root + 1]) if is_taken else int(ascending[last])
    edges[2 * at + 1] = order.rows[other]
    weights[at] = forest.weights[root]


def _search_and_elect(searches: Sequence[Search], proposals: Proposals, searchers: Array) -> None:
    for search in searches:
        by_component = References(search.references.present, proposals.component)
        search.scan(proposals, searchers, search.select(by_component))
    search.backend.launch(_elect, search.references.count, proposals, searchers)


def minimum_tree(
    searches: Sequence[Search], found: CoreDistances, alpha: float, rows: int
) -> SpanningTree:
    """Return a minimum spanning tree of the indexed rows, which are some or all of so many.

    The searches have the same positions, and between them report each pair from both ends.
    """
    backend, order = searches[0].backend, searches[0].references
    xp, count, size = backend.xp, order.count, order.size
    component, partner, elected = (xp.empty(size, np.int32) for _ in range(3))
    parent, sizes, agreed = (xp.empty(size, np.int32) for _ in range(3))
    floor, weight, searchers = xp.empty(size), xp.empty(size), xp.empty(size, bool)
    by_point = component, found.distances, floor, weight, partner, elected
    proposals = Proposals(*by_point, alpha, searches[0].foresight)
    forest = Forest(parent, sizes, agreed, xp.empty(2 * count, np.int32), xp.empty(count))
    backend.launch(_plant, size, proposals, forest, count, searchers)
    # Below an alpha of 1, a listed edge may weigh more than the core distances of its ends.
    lists = found.lists, found.lists.shape[1] if alpha >= 1 else 0
    largest = 1
    while largest < count:
        backend.stage(f"joining trees of up to {largest:,} rows")
        news = xp.asarray(np.array([count, 0], np.int32))
        arguments = proposals, forest, *lists, searchers, largest, news
        backend.launch(_propose_listed, count, *arguments, grain=LIGHT // 8)
        if largest > 1:  # A single point has elected itself.
            backend.launch(_elect, count, proposals, order.present, grain=LIGHT // 4)
        backend.launch(_mark_searchers, count, proposals, news, searchers)
        if backend.may_hold_any(searchers):
            _search_and_elect(searches, proposals, searchers)
        backend.launch(_offer_to_both_ends, count, proposals, forest)
        backend.launch(_take_edge, count, proposals, forest, news)
        backend.launch(_enter_merged, count, proposals, forest, searchers, news, grain=LIGHT // 4)
        merged = -int(news[_LARGEST])
        if not merged:  # A round that joins nothing leaves a forest.
            break
        largest = max(largest, merged)
    edges, weights = xp.empty((count - 1, 2), np.int32), xp.empty(count - 1)
    ascending = xp.argsort(forest.weights)
    backend.launch(_write_edge, count - 1, order, forest, ascending, edges, weights)
    return SpanningTree(edges, weights, searches[0].by_row(found.distances, rows))


def lightest_edges(searches: Sequence[Search], roots: Array, core_distance: Array) -> Array:
    """Return for each point the weight of the lightest edge that leaves its group.

    Each group is named by the position of one of its points. All arrays are by position.
    """
    xp, size = searches[0].backend.xp, len(roots)
    weight, partner = xp.full(size, INFINITY), xp.empty(size, np.int32)
    elected = xp.arange(size, dtype=np.int32)
    proposals = Proposals(roots, core_distance, core_distance, weight, partner, elected, 1.0, 1.0)
    _search_and_elect(searches, proposals, searches[0].references.present)
    return weight.take(elected.take(roots))


def _compare_row(row: int, matrix: StoredDistances, differs: Array) -> None:
    for entry in range(matrix.first_entry(row), matrix.last_entry(row)):
        if matrix.lookup(matrix.target(entry), row, INFINITY) != matrix.value(row, entry):
            differs[0] = True


def _is_symmetric(backend: Backend, X: Array | Csr) -> bool:
    """Only a sparse matrix is worth looking at, as a dense one is transposed for free."""
    if not isinstance(X, Csr):
        return False
    differs = backend.xp.zeros(1, bool)
    backend.launch(_compare_row, X.shape[0], stored_distances(X), differs, grain=X.grain)
    return not bool(differs[0])


def searches_from_both_ends(prepared: Prepared, rows: Array | None = None) -> list[Search]:
    """Return searches without a radius, which between them report each pair from both ends."""
    search, dataset = prepared.build(rows).search(INFINITY), prepared.dataset
    if (graph := search.stored_graph()) is not None:
        return [graph.search(INFINITY)]
    if dataset.metric is not None or _is_symmetric(dataset.backend, dataset.X):
        return [search]
    # A matrix may hold a distance in only one of two rows, or two that differ. The lesser counts.
    turned = transpose(dataset.backend, dataset.X) if isinstance(dataset.X, Csr) else dataset.X.T
    return [search, open_search(dataset._replace(X=turned), INFINITY)]
