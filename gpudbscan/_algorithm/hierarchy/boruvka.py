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

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import (
    INFINITY,
    Constant,
    at_most,
    compare_and_swap,
    device,
    equal,
    fetch_add,
    first_bit,
    load,
    record,
)
from gpudbscan._search import Dataset
from gpudbscan._search.contract import MIXED, NearestVisitor, References, Search

from ..union_find import find
from .core_distances import CoreDistances
from .far_groups import find_far_groups

#: Multiplying by this undoes the rounding of a division and of a product.
ROUNDED_UP = 1 + 2.0**-50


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

    def ceiling(self, i: int) -> float:
        """Return the weight beyond which no edge is of use to a point's component."""
        return self.weight[self.elected[self.component[i]]]

    def limit(self, i: int) -> float:
        return self.ceiling(i) * self.alpha * ROUNDED_UP

    def shared_tag(self, base: int, active: int, width: Constant) -> int:
        root = int(self.component[base + first_bit(active)])
        return MIXED if active & ~equal(load(self.component, base, width), root) else root

    def useful(self, i: int, at: int, width: Constant) -> int:
        foreign = ~equal(load(self.component, at, width), self.component[i])
        return foreign & at_most(load(self.floor, at, width), self.ceiling(i)) if foreign else 0

    def gains(self, i: int, j: int, distance: float) -> bool:
        # Copies of a row may lie in different components, so only their distance can tell.
        return max(self.floor[i], distance / self.alpha) < self.weight[i]

    def meet(self, i: int, j: int, distance: float) -> bool:
        weight = max(max(self.core_distance[i], self.core_distance[j]), distance / self.alpha)
        if weight < self.weight[i] and self.component[i] != self.component[j]:
            ceiling = self.ceiling(i)
            self.weight[i] = weight
            self.partner[i] = j
            # This races harmlessly: any proposal gives a true ceiling, and an election follows.
            if weight < ceiling:
                self.elected[self.component[i]] = i
        return self.weight[i] <= self.floor[i] or self.ceiling(i) < self.floor[i]


@record
class Forest:
    """The edges taken so far. Each is stored at the root that it hung under another component."""

    #: A union-find forest over the roots, and the number of points under each root.
    parent: Array
    sizes: Array
    #: The two ends of the last edge that each root elected, side by side, and its weight.
    ends: Array
    weights: Array


def _propose_listed(
    i: int, proposals: Proposals, lists: Array, length: int, searched: Array
) -> None:
    """Propose the lightest listed edge. None of those is longer than the point's core distance."""
    own = proposals.component[i]
    proposals.elected[i] = i
    # A listed proposal stands until its ends meet. What a search found may depend on timing.
    stands = proposals.weight[i] == INFINITY or proposals.component[proposals.partner[i]] != own
    if stands and not searched[i]:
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


@device
def _offer(proposals: Proposals, root: int, proposal: int) -> None:
    """Elect a proposal unless the component has an earlier one. No weight may change meanwhile."""
    weight = proposals.weight[proposal]
    held = int(proposals.elected[root])
    while weight < proposals.weight[held] or (weight == proposals.weight[held] and proposal < held):
        found = compare_and_swap(proposals.elected, root, held, proposal)
        if found == held:
            return
        held = found


def _elect(i: int, proposals: Proposals, voters: Array) -> None:
    """Enter the proposal of each marked point in its component's election."""
    if voters[i] and proposals.weight[i] < INFINITY:
        _offer(proposals, int(proposals.component[i]), i)


def _mark_searchers(i: int, proposals: Proposals, resting: int, searchers: Array) -> None:
    """Mark the points that may have a lighter edge than their component has elected so far."""
    may_improve = proposals.floor[i] < proposals.ceiling(i)
    searchers[i] = int(may_improve) & int(proposals.component[i] != resting) != 0


def _offer_to_far_end(at: int, proposals: Proposals, winners: Array) -> None:
    """Let the other component see each elected edge, so that both go by the same order."""
    proposal = int(winners[at])
    if proposals.weight[proposal] < INFINITY:
        _offer(proposals, int(proposals.component[proposals.partner[proposal]]), proposal)


def _take_edge(at: int, proposals: Proposals, forest: Forest, roots: Array, resting: int) -> None:
    """Hang a root under the component at the other end of its elected edge."""
    root = int(roots[at])
    i = int(proposals.elected[root])
    j = int(proposals.partner[i])
    forest.weights[root] = 0.0 if root == resting else proposals.weight[i]
    if root != resting and proposals.weight[i] < INFINITY:
        other = int(proposals.component[j if proposals.component[i] == root else i])
        # Where two components elect the same edge, only one may take it.
        if other == resting or other < root or proposals.elected[other] != i:
            forest.parent[root] = other
            forest.ends[2 * root] = i
            forest.ends[2 * root + 1] = j


def _enter_merged(i: int, proposals: Proposals, forest: Forest) -> None:
    """Move a point into its merged component, which no lighter edge leaves than its old one."""
    before = int(proposals.component[i])
    root = find(forest.parent, before)
    proposals.floor[i] = max(proposals.floor[i], forest.weights[before])
    proposals.component[i] = root
    if i == before and i != root:
        fetch_add(forest.sizes, root, forest.sizes[i])


def _no_proposals(
    backend: Backend, component: Array, core_distance: Array, alpha: float
) -> Proposals:
    """Return the state in which no point knows an edge yet."""
    xp, size = backend.xp, len(core_distance)
    floor, weight = core_distance.copy(), xp.full(size, INFINITY)
    partner, elected = xp.zeros(size, np.int32), xp.arange(size, dtype=np.int32)
    return Proposals(component, core_distance, floor, weight, partner, elected, alpha)


def _search_and_elect(searches: Sequence[Search], proposals: Proposals, searchers: Array) -> None:
    for search in searches:
        by_component = References(search.references.present, proposals.component)
        search.scan(proposals, searchers, search.select(by_component))
    search.backend.launch(_elect, search.references.count, proposals, searchers)


def minimum_tree(
    dataset: Dataset, searches: Sequence[Search], found: CoreDistances, alpha: float
) -> tuple[Array, Array]:
    """Return the ends, as positions, and the ascending weights of a minimum spanning tree.

    Parts that have no edge between them are joined at infinity.
    The searches have the same positions, and between them report each pair from both ends.
    """
    backend, order = searches[0].backend, searches[0].references
    xp, count = backend.xp, order.count
    roots = xp.arange(count, dtype=np.int32)
    proposals = _no_proposals(
        backend, xp.arange(order.size, dtype=np.int32), found.distances, alpha
    )
    forest = Forest(
        roots.copy(), xp.ones(count, np.int32), xp.empty((count, 2), np.int32), xp.empty(count)
    )
    # Below an alpha of 1, a listed edge may weigh more than the core distances of its ends.
    lists = found.lists, found.lists.shape[1] if alpha >= 1 else 0
    searchers, before, far = order.present.copy(), count + 1, None
    while 1 < len(roots) < before:  # A round that joins nothing leaves a forest.
        backend.stage(f"joining {len(roots):,} trees")
        resting = int(roots[xp.argmax(forest.sizes.take(roots))])
        if far:
            far.raise_floors(backend, proposals.component, proposals.floor)
        backend.launch(_propose_listed, count, proposals, *lists, searchers, grain=LIGHT // 8)
        backend.launch(_elect, count, proposals, order.present, grain=LIGHT // 4)
        backend.launch(_mark_searchers, count, proposals, resting, searchers)
        if backend.may_hold_any(searchers):
            _search_and_elect(searches, proposals, searchers)
        winners = proposals.elected.take(roots)
        backend.launch(_offer_to_far_end, len(roots), proposals, winners, grain=LIGHT // 4)
        backend.launch(_take_edge, len(roots), proposals, forest, roots, resting, grain=LIGHT // 4)
        backend.launch(_enter_merged, count, proposals, forest, grain=LIGHT // 4)
        if len(roots) == count:  # The first round has shown how long a usual edge is.
            far = find_far_groups(dataset, order, forest.weights, alpha)
        before, roots = len(roots), roots[forest.parent.take(roots) == roots]
    # The roots that are left hang on the first of them, which alone holds no edge.
    forest.weights[roots] = INFINITY
    forest.ends[roots, 0], forest.ends[roots, 1] = roots, roots[0]
    ascending = xp.argsort(forest.weights)[:-1]
    ascending[count - len(roots) :] = roots[1:]
    return backend.take_rows(forest.ends, ascending), forest.weights.take(ascending)


def lightest_edges(searches: Sequence[Search], roots: Array, core_distance: Array) -> Array:
    """Return for each point the weight of the lightest edge that leaves its group.

    Each group is named by the position of one of its points. All arrays are by position.
    """
    proposals = _no_proposals(searches[0].backend, roots, core_distance, 1.0)
    _search_and_elect(searches, proposals, searches[0].references.present)
    return proposals.weight.take(proposals.elected.take(roots))
