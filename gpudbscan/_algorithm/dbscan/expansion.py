"""Growing clusters from their cores, breadth first.

Each step joins the cores of a *frontier* to their neighbours. The cores that this reaches are the
next frontier. It differs from the textbook's search in three ways, so that it runs in parallel:

- Many searches run at once, and their clusters merge in a union-find where they meet. Each step
  starts more of them, from *seeds*, and the last takes all cores that are left. So the steps are
  few, however long or many the clusters are, and a GPU is never asked whether to go on.
- Each pair is an edge from its later core to its earlier one, so that it is tested only once.
- Cores enter a frontier by whole leaves, since a search finds the neighbours of a leaf together.

In a matrix that is not symmetric, one core can reach another that does not reach it. So there a
core belongs to the lowest core that reaches it, and frontiers pass those on until nothing changes.
"""

from collections.abc import Iterator

from gpudbscan._backends import LIGHT, Array, Backend, any_true
from gpudbscan._backends.language import Constant, fetch_min, record
from gpudbscan._backends.simd import equal, first_bit, load
from gpudbscan._search.contract import MIXED, NeighbourVisitor, References, Search
from gpudbscan._search.grouping import StoredDistances

from ..union_find import find, flatten, unite

#: In each step, one in so many leaves is a seed. A step that would have no seed is left out.
SEED_SPACINGS = (512, 64, 8, 1)


def expand(search: Search, core: Array) -> Array:
    """Return a union-find forest with one tree for the cores of each cluster."""
    if search.directed_edges is not None:
        return lowest_sources(search, core)
    backend = search.backend
    parent = search.join_leaves(core)
    backend.launch(_flatten, len(parent), parent)
    cores = search.select(References(core, parent, earlier_only=True, leaves_joined=True))
    reached = backend.xp.zeros(len(core) // search.leaf_size, bool)
    join = Join(parent, reached, search.leaf_size.bit_length() - 1)
    for frontier in frontiers(backend, core, reached):
        search.scan(join, frontier, cores)
    return parent


def frontiers(backend: Backend, core: Array, reached: Array) -> Iterator[Array]:
    """Yield the marks of each frontier. In between, the caller marks the leaves that it reaches."""
    leaves, leaf_size = len(reached), len(core) // len(reached)
    expanded, frontier = backend.xp.zeros(leaves, bool), backend.xp.empty(len(core), bool)
    spacings = [spacing for spacing in SEED_SPACINGS if spacing <= leaves]
    for step, spacing in enumerate(spacings, 1):
        backend.stage(f"clusters, frontier {step} of {len(spacings)}")
        arguments = spacing, reached, expanded, leaf_size, core, frontier
        backend.launch(_advance, leaves, *arguments, grain=2 * LIGHT)
        yield frontier


def _advance(
    leaf: int,
    spacing: int,
    reached: Array,
    expanded: Array,
    leaf_size: int,
    core: Array,
    frontier: Array,
) -> None:
    """Put a leaf's cores in the frontier if it is reached or a seed, and has not had its turn."""
    is_seed = (leaf + 1) & (spacing - 1) == 0
    # Bit operations, unlike `and` and `or`, let this be vectorised.
    enters = (int(reached[leaf]) | int(is_seed)) & ~int(expanded[leaf])
    expanded[leaf] = int(expanded[leaf]) | enters != 0
    for point in range(leaf * leaf_size, (leaf + 1) * leaf_size):
        frontier[point] = int(core[point]) & enters != 0


@record
class Join(NeighbourVisitor):
    """Merges the clusters of neighbouring cores. A core's tag is any of its ancestors."""

    parent: Array
    #: Marks the leaves in which a core has been joined to one of a frontier.
    reached: Array
    #: A position without so many low bits is its leaf.
    leaf_bits: int

    def meet(self, i: int, j: int, distance: float) -> bool:
        if self.parent[i] != self.parent[j]:
            if not self.reached[j >> self.leaf_bits]:
                self.reached[j >> self.leaf_bits] = True
            root = unite(self.parent, i, j)
            # Neither is a root unless it is this one, so these writes are as harmless as `find`'s.
            if root < i:
                self.parent[i] = root
            if root < j:
                self.parent[j] = root
        return False

    def useful(self, i: int, at: int, width: Constant) -> int:
        return ~equal(load(self.parent, at, width), self.parent[i])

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


def _flatten(point: int, parent: Array) -> None:
    flatten(parent, point)


def lowest_sources(search: Search, core: Array) -> Array:
    """Return for each core the lowest core that reaches it along directed edges."""
    backend, frontier = search.backend, core
    lowest = backend.xp.arange(len(core), dtype="int32")
    while any_true(frontier):
        reached = backend.xp.zeros_like(core)
        arguments = search.directed_edges, search.eps, core, lowest, frontier, reached
        backend.launch(_carry, len(core), *arguments, grain=256)
        frontier = reached
    return lowest


def _carry(
    start: int,
    matrix: StoredDistances,
    eps: float,
    core: Array,
    lowest: Array,
    frontier: Array,
    reached: Array,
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
