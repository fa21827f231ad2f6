"""Growing clusters from cores, breadth first and without recursion."""

from collections.abc import Iterator
from typing import Any

from gpudbscan._backends import Array
from gpudbscan._backends.language import Constant, equal, fetch_min, first_bit, load, record
from gpudbscan._search.contract import MIXED, Engine, NeighbourVisitor, References
from gpudbscan._search.graph import GraphEngine

from ..union_find import find, flatten, unite

#: A step takes at least this many seeds, so that small inputs need few launches.
FEWEST_SEEDS = 2048


@record
class Join(NeighbourVisitor):
    parent: Array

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


def _touch(point: int, parent: Array, expanded: Array, touched: Array) -> None:
    root = flatten(parent, point)
    if expanded[point] and not touched[root]:
        touched[root] = True


def frontiers(engine: Engine, core: Array, parent: Array) -> Iterator[Array]:
    """Expand one frontier after another into the forest, yielding each when it is done.

    A frontier holds the cores that the last one reached, and new seeds. It is tested against the
    cores not yet expanded, itself included. Clusters merge where they meet, so the number of
    steps is bounded by the share of seeds, however many or long the clusters are.
    """
    backend, xp, size = engine.backend, engine.backend.xp, engine.references.size
    backend.launch(_flatten, size, parent)
    # Where all cores are seeds, a GPU need not be waited for to count them.
    left = int(xp.count_nonzero(core)) if engine.seed_share < 1 else 0
    seeds = max(int(left * engine.seed_share), FEWEST_SEEDS)
    waiting, reached = core, None
    while left > seeds:
        unreached = waiting if reached is None else waiting & ~reached
        later = unreached & (xp.cumsum(unreached, dtype="int32") > seeds)
        frontier = waiting & ~later
        engine.scan(Join(parent), frontier, engine.select(References(waiting, later, parent)))
        yield frontier
        touched = xp.zeros(size, bool)
        backend.launch(_touch, size, parent, frontier, touched)
        waiting, reached = later, later & touched.take(parent)
        left = int(xp.count_nonzero(waiting & ~reached))
    engine.scan(Join(parent), waiting, engine.select(References(waiting, False, parent)))
    yield waiting


def _carry(
    start: int, matrix: Any, eps: float, core: Array, lowest: Array, frontier: Array, reached: Array
) -> None:
    """Carry a frontier core's lowest source along its edges, and on down one path of them."""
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


def _lowest_sources(engine: GraphEngine, core: Array) -> Array:
    """Return for each core the lowest core that reaches it along directed edges."""
    xp, lowest, frontier = engine.backend.xp, engine.first_forest(core), core
    while bool(frontier.any()):
        reached = xp.zeros_like(core)
        arguments = engine.matrix, engine.eps, core, lowest, frontier, reached
        engine.backend.launch(_carry, len(core), *arguments, grain=engine.grain)
        frontier = reached
    return lowest


def expand(engine: Engine, core: Array) -> Array:
    """Return a forest with one tree for the cores of each cluster."""
    if isinstance(engine, GraphEngine) and not engine.symmetric:
        return _lowest_sources(engine, core)
    parent = engine.first_forest(core)
    for _ in frontiers(engine, core, parent):
        pass
    return parent
