"""Growing clusters from cores, breadth first and without recursion."""

from collections.abc import Iterator
from typing import Any

from gpudbscan._backends import Array
from gpudbscan._backends.language import Constant, equal, fetch_min, first_bit, load, record
from gpudbscan._search.contract import MIXED, NeighbourVisitor, References, Search

from ..union_find import find, flatten, unite
from .cliques import first_forest


@record
class Join(NeighbourVisitor):
    """Merges the clusters of neighbouring cores. A core's tag is any of its ancestors."""

    parent: Array
    #: Whether all neighbours that share a leaf are in one cluster already.
    leaves_joined: bool

    def known_nodes(self, test: Any, first: int, home: int) -> int:
        lane = home - first
        return int(self.leaves_joined and lane >= 0 and lane < test.references.width) << (
            lane & (test.references.width - 1)
        )

    def shared_tag(self, base: int, active: int, width: Constant) -> int:
        root = find(self.parent, base + first_bit(active))
        while active:
            above = int(self.parent[base + first_bit(active)])
            if find(self.parent, above) != root:
                return MIXED
            # The lowest lane goes in any case: another thread may have changed its parent.
            active &= ~(equal(load(self.parent, base, width), above) | (1 << first_bit(active)))
        return root

    def resolve(self, tag: int) -> int:
        return find(self.parent, tag)

    def useful(self, i: int, at: int, width: Constant) -> int:
        return ~equal(load(self.parent, at, width), self.parent[i])

    def meet(self, i: int, j: int, distance: float) -> bool:
        if self.parent[i] != self.parent[j]:
            root = unite(self.parent, i, j)
            # Neither is a root unless it is this one, so these writes are as harmless as `find`'s.
            if root < i:
                self.parent[i] = root
            if root < j:
                self.parent[j] = root
        return False


def _flatten(point: int, parent: Array) -> None:
    flatten(parent, point)


def _touch(point: int, parent: Array, frontier: Array, touched: Array) -> None:
    """Mark the root of each cluster that holds a core of the frontier."""
    root = flatten(parent, point)
    if frontier[point] and not touched[root]:
        touched[root] = True


def _next_frontier(
    search: Search, waiting: Array, reached: Array | None, seeds: int | None
) -> tuple[Array, Array | None]:
    """Split the waiting cores into a frontier, of those reached and some seeds, and the rest.

    The rest is None if no core is left over.
    """
    if seeds is None:
        return waiting, None
    unreached = waiting if reached is None else waiting & ~reached
    rest = unreached & (search.backend.xp.cumsum(unreached, dtype="int32") > seeds)
    return waiting & ~rest, rest if bool(rest.any()) else None


def frontiers(search: Search, core: Array, parent: Array) -> Iterator[Array]:
    """Expand one frontier after another into the union-find forest, yielding each when done.

    A frontier holds the cores that the last one reached, and a share of all cores as new seeds.
    Clusters merge where they meet, so there are at most `1 / share` steps, rounded up, however
    many or long the clusters are.
    """
    backend, size, share = (
        search.backend,
        search.references.size,
        search.backend.thresholds.seed_share,
    )
    # If all cores are seeds, a GPU need not be waited for to count them.
    seeds = None if share >= 1 else int(int(backend.xp.count_nonzero(core)) * share) + 1
    backend.launch(_flatten, size, parent)
    join, reached = Join(parent, backend.thresholds.fewest_spokes == 0), None
    waiting: Array | None = core
    while waiting is not None:
        frontier, waiting = _next_frontier(search, waiting, reached, seeds)
        among_itself = References(frontier, parent, earlier_only=True)
        search.scan(join, frontier, search.select(among_itself))
        if waiting is not None:
            search.scan(join, frontier, search.select(References(waiting, parent)))
            touched = backend.xp.zeros(size, bool)
            backend.launch(_touch, size, parent, frontier, touched)
            reached = waiting & touched.take(parent)
        yield frontier


def _carry(
    start: int, matrix: Any, eps: float, core: Array, lowest: Array, frontier: Array, reached: Array
) -> None:
    """Pass the lowest core that reaches a frontier core on to the cores that this one reaches.

    One of those is followed at once, so that a long chain does not cost a launch for each link.
    """
    source = int(lowest[start])
    point = start if frontier[start] else -1
    while point >= 0:
        onward = -1
        for entry in range(matrix.first_entry(point), matrix.last_entry(point)):
            j = matrix.target(entry)
            improves = matrix.value(point, entry) <= eps and core[j] and lowest[j] > source
            if improves and fetch_min(lowest, j, source) > source:
                if onward >= 0:
                    reached[onward] = True
                onward = j
        point = onward


def _lowest_sources(search: Search, core: Array) -> Array:
    """Return for each core the lowest core that reaches it along directed edges."""
    backend, frontier = search.backend, core
    lowest = backend.xp.arange(len(core), dtype="int32")
    while bool(frontier.any()):
        reached = backend.xp.zeros_like(core)
        arguments = search.directed_edges, search.eps, core, lowest, frontier, reached
        backend.launch(_carry, len(core), *arguments, grain=256)
        frontier = reached
    return lowest


def expand(search: Search, core: Array) -> Array:
    """Return a union-find forest with one tree for the cores of each cluster."""
    if search.directed_edges is not None:  # Reaching is not mutual, so clusters cannot merge.
        return _lowest_sources(search, core)
    parent = first_forest(search, core)
    for _ in frontiers(search, core, parent):
        pass
    return parent
