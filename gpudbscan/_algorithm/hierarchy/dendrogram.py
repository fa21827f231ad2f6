"""The order in which a spanning tree's edges merge the rows, as a binary tree.

*Nodes* are numbered as in SciPy: first the rows, then one for each merge. A node is one whole
cluster of DBSCAN's cores from its own *height* up to, but not at, its parent's. So a node that
is as high as its parent never is one: edges of equal weight are cut together.

Rather than edge by edge, in order of weight, the tree is contracted in levels: each *group* of rows
takes its lowest edge, its *exit*, and the groups that those edges join make one of the next level.
Just one of those edges is taken from both ends, and names the new group: it is group `rows + edge`.

An edge belongs to the first group around it whose exit is higher than the edge itself. The edges
of one group are a *chain*, which begins with the edge that names it. In the dendrogram each is the
parent of the one before, and the parent of the last is the group's exit. So one sort finds all
parents. This is the method of Prokopenko, Sao and Lebrun-Grandié in ArborX.
"""

import itertools
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend, backend_of
from gpudbscan._backends.language import INFINITY, fetch_min, record

from ..exact_sums import rounded_totals, weight_slices
from ..lowest_rows import number_by_lowest_row
from ..union_find import find, roots_of
from . import SpanningTree

#: From the top, an edge's sort key holds its chain's level, the chain's name, and its own number.
_EDGE_BITS, _MOST_LEVELS = 29, 32
_EDGE_MASK = (1 << _EDGE_BITS) - 1
MOST_ROWS = 1 << _EDGE_BITS
#: A look at whether any edge is left makes the host wait for a GPU, and a spare level is cheap.
_LEVELS_PER_LOOK = 4


def first_ancestors(backend: Backend, parent: Array, stops: Array) -> Array:
    """Return for each node the first that `stops` marks on its way up, or else the root."""
    nodes = backend.xp.arange(len(parent), dtype=parent.dtype)
    return roots_of(backend, backend.xp.where(stops, nodes, parent))


class Dendrogram(NamedTuple):
    """Arrays with an entry for each node. The last node is the root, and is its own parent."""

    backend: Backend
    parent: Array
    #: The core distance of a row, and the weight of a merge.
    heights: Array
    #: The number of rows under each node, or their correctly rounded weight.
    masses: Array

    @classmethod
    def of(
        cls, tree: SpanningTree, weights: Array | None = None, backend: Backend | None = None
    ) -> "Dendrogram":
        """Return the dendrogram of a tree. The weights of its rows must be on the same backend."""
        backend = backend or backend_of(tree.core_distances)
        xp, rows = backend.xp, len(tree.core_distances)
        masses = xp.full(rows, 1.0) if weights is None else weights
        if rows == 1:
            return cls(backend, xp.zeros(1, np.int32), tree.core_distances, masses)
        chains = Chains(backend, tree.edges)
        heights = xp.empty(2 * rows - 1)
        heights[:rows], heights[rows:] = tree.core_distances, tree.weights
        if weights is None:
            masses = chains.sums(masses)
        else:
            masses = rounded_totals([chains.sums(part) for _, part in weight_slices(weights, rows)])
        return cls(backend, chains.parents, heights, masses)

    @property
    def rows(self) -> int:
        return (len(self.parent) + 1) // 2

    @property
    def ends(self) -> Array:
        """The radius at which each node stops being a cluster. The root never does."""
        ends = self.heights.take(self.parent)
        ends[-1] = INFINITY
        return ends

    def cut(self, eps: float, least_mass: float = 0) -> Array:
        """Label the cores at eps as DBSCAN does. Other rows, and lighter clusters, get -1."""
        backend, rows = self.backend, self.rows
        top = first_ancestors(backend, self.parent, self.ends > eps)[:rows]
        kept = (self.heights[:rows] <= eps) & (self.masses.take(top) >= least_mass)
        groups = backend.xp.where(kept, top, -1).astype(np.intp)
        return number_by_lowest_row(backend, groups, len(self.parent))[0]

    def cluster_counts(self, radii: Array, least_mass: float = 0) -> Array:
        """Return the number of clusters that `cut` gives at each of some finite radii."""
        xp, heavy = self.backend.xp, self.masses >= least_mass
        begun = xp.searchsorted(xp.sort(self.heights[heavy]), xp.asarray(radii), side="right")
        return begun - xp.searchsorted(xp.sort(self.ends[heavy]), xp.asarray(radii), side="right")

    def linkage(self) -> Array:
        """Return the merges in the format of `scipy.cluster.hierarchy`, with masses as counts."""
        xp, nodes = self.backend.xp, len(self.parent)
        keys = self.parent[:-1].astype(np.int64) * nodes + xp.arange(nodes - 1)
        self.backend.sort(keys)
        children = (keys % nodes).astype(np.float64)
        columns = children[::2], children[1::2], self.heights[self.rows :], self.masses[self.rows :]
        return xp.stack(columns, axis=1)


@record
class Contraction:
    """The groups of all levels, from the single rows up to the whole tree."""

    rows: int
    #: For each group, its exit, and a union-find link toward the group that now holds it.
    exits: Array
    links: Array
    #: For each edge, the level of the group that it helps to make, or 0 until it is taken.
    levels: Array
    #: Two for each edge: the groups at its ends. Once it is taken, both are the one that it made.
    ends: Array
    #: Two for each edge: the groups whose exit it is. Only an edge that names a group has a second.
    takers: Array


@record
class SortedEdges:
    """The edges by level, chain and number, and where their running sums are.

    The sum up to `keys[at]` is stored at `at + level`, so that each level has a zero before it.
    """

    keys: Array
    #: By the name of a chain, the places of the sum before it and of its last.
    before: Array
    last: Array
    #: Where each level's keys end.
    level_stops: Array

    def edge(self, at: int) -> int:
        return self.keys[at] & _EDGE_MASK

    def name(self, at: int) -> int:
        return (self.keys[at] >> _EDGE_BITS) & _EDGE_MASK

    def level(self, at: int) -> int:
        return self.keys[at] >> (2 * _EDGE_BITS)


def _start_group(group: int, tree: Contraction, edges: Array) -> None:
    tree.exits[group] = tree.rows - 1  # Above all edges.
    tree.links[group] = group
    if group < 2 * (tree.rows - 1):
        tree.ends[group] = edges[group]


def _offer_edge(edge: int, tree: Contraction, level: int, offered: Array) -> None:
    """Move an edge's ends up to the groups of a level. If it is free, offer it to both."""
    if tree.levels[edge] == 0 or tree.levels[edge] == level:
        for end in range(2 * edge, 2 * edge + 2):
            group = find(tree.links, int(tree.ends[end]))
            tree.ends[end] = group
            if tree.levels[edge] == 0 and edge < tree.exits[group]:
                fetch_min(tree.exits, group, edge)
                if offered[0] != level:
                    offered[0] = level


def _take_exit(edge: int, tree: Contraction, level: int) -> None:
    """If an edge is the exit of a group, link that group to the one beyond it."""
    if tree.levels[edge] == 0:
        one = int(tree.ends[2 * edge])
        other = int(tree.ends[2 * edge + 1])
        taker = one if tree.exits[one] == edge else other
        beyond = one + other - taker
        if tree.exits[taker] == edge:
            tree.levels[edge] = level
            tree.takers[2 * edge] = taker
            tree.takers[2 * edge + 1] = beyond
            tree.links[taker] = beyond
            if tree.exits[beyond] == edge:
                tree.links[beyond] = tree.rows + edge


def _find_chain(edge: int, tree: Contraction, keys: Array) -> None:
    """Climb to the group whose chain holds an edge, and write the edge's key."""
    group = int(tree.ends[2 * edge])
    while tree.exits[group] < edge:
        group = int(tree.ends[2 * int(tree.exits[group])])
    name = group - tree.rows
    keys[edge] = (((int(tree.levels[name]) << _EDGE_BITS) | name) << _EDGE_BITS) | edge


def _find_parents(at: int, tree: Contraction, edges: SortedEdges, parent: Array) -> None:
    """Find the parent of row `at`, and that of the edge which is sorted there."""
    rows = tree.rows
    parent[at] = rows + tree.exits[at]
    if at == rows - 1:
        return
    name = edges.name(at)
    level = edges.level(at)
    is_final = at == rows - 2
    if edges.edge(at) == name:
        edges.before[name] = at + level - 1
    if is_final or edges.name(at + 1) != name:
        parent[rows + edges.edge(at)] = rows + min(int(tree.exits[rows + name]), rows - 2)
        edges.last[name] = at + level
        if is_final or edges.level(at + 1) != level:
            edges.level_stops[level] = at + 1
    else:
        parent[rows + edges.edge(at)] = rows + edges.edge(at + 1)


@record
class ChainSums:
    """The value of each row, and the running sums of what the sorted edges add to their chains."""

    rows: int
    edges: SortedEdges
    values: Array
    running: Array

    def of_group(self, group: int) -> float:
        if group < self.rows:
            return self.values[group]
        name = group - self.rows
        return self.running[self.edges.last[name]] - self.running[self.edges.before[name]]


def _gather_sums(item: int, start: int, takers: Array, sums: ChainSums, added: Array) -> None:
    """Find what an edge adds to its chain: the totals of the groups whose exit it is."""
    edge = sums.edges.edge(start + item)
    added[item] = sums.of_group(int(takers[2 * edge]))
    if edge == sums.edges.name(start + item):
        added[item] += sums.of_group(int(takers[2 * edge + 1]))


def _store_sums(at: int, sums: ChainSums, out: Array) -> None:
    out[at] = sums.values[at]
    if at < sums.rows - 1:
        edges = sums.edges
        before = sums.running[edges.before[edges.name(at)]]
        out[sums.rows + edges.edge(at)] = sums.running[at + edges.level(at)] - before


def _contract(backend: Backend, edges: Array) -> Contraction:
    """Merge groups until no edge is left."""
    xp, count = backend.xp, len(edges)
    exits, links, ends, takers = (xp.empty(2 * count + 1, np.int32) for _ in range(4))
    tree = Contraction(count + 1, exits, links, xp.zeros(count, np.int8), ends, takers)
    backend.launch(_start_group, len(exits), tree, edges)
    level, offered = 0, xp.zeros(1, np.int32)  # The last level on which an edge was free.
    while True:
        backend.launch(_offer_edge, count, tree, level, offered, grain=LIGHT // 2)
        if level and level % _LEVELS_PER_LOOK == 0 and int(offered[0]) < level:
            return tree
        level += 1
        backend.launch(_take_exit, count, tree, level, grain=LIGHT // 2)


class Chains:
    """The chains of a tree of two to `MOST_ROWS` rows."""

    def __init__(self, backend: Backend, edges: Array) -> None:
        """Take the pairs of rows as int32, in order of weight."""
        xp, count = backend.xp, len(edges)
        self.backend, self.tree = backend, _contract(backend, edges)
        keys = xp.empty(count, np.int64)
        backend.launch(_find_chain, count, self.tree, keys, grain=LIGHT // 4)
        backend.sort(keys)
        places = xp.empty(count, np.int32), xp.empty(count, np.int32)
        self.edges = SortedEdges(keys, *places, xp.zeros(_MOST_LEVELS, np.int32))
        #: The parent of each row and then of each edge. The last edge is its own.
        self.parents = xp.empty(2 * count + 1, np.int32)
        backend.launch(_find_parents, count + 1, self.tree, self.edges, self.parents)
        self.level_stops = np.trim_zeros(backend.to_host(self.edges.level_stops), "b").tolist()

    def sums(self, values: Array) -> Array:
        """Return values by row, followed by their sum under each edge.

        The float64 values must add up without rounding.
        """
        backend, xp, rows = self.backend, self.backend.xp, self.tree.rows
        out, running = xp.empty(2 * rows - 1), xp.zeros(rows + _MOST_LEVELS)
        sums = ChainSums(rows, self.edges, values, running)
        for level, (start, stop) in enumerate(itertools.pairwise(self.level_stops), 1):
            added = out[: stop - start]  # Scratch, until the sums are stored.
            arguments = start, self.tree.takers, sums, added
            backend.launch(_gather_sums, stop - start, *arguments, grain=LIGHT // 2)
            added.cumsum(out=running[start + level : stop + level])
        backend.launch(_store_sums, rows, sums, out)
        return out
