"""Finding the dendrogram of a tree without taking its edges one after another.

Edges are numbered by ascending weight. The tree is contracted level by level: each *group* of rows
takes its lowest edge, its *exit*, and the groups that those edges join make one of the next level.

An edge belongs to the first group around it whose exit is higher than the edge itself. The edges
of one group are a *chain*: in the dendrogram each is the parent of the one before, and the parent
of the last is the group's exit. So one sort finds all parents. This is the method of Prokopenko,
Sao and Lebrun-Grandié in ArborX.
"""

import itertools

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import fetch_min, record

from ..union_find import roots_of

_EDGE_BITS = 31
_EDGE_MASK = (1 << _EDGE_BITS) - 1


@record
class Groups:
    """The groups of all levels, numbered from the single rows up to the whole tree."""

    #: For each group, its exit, and the group of the next level that holds it.
    exits: Array
    above: Array
    #: For each end of each edge, the group there that has it as its exit; else the whole tree.
    takers: Array


def _offer_edge(edge: int, ends: Array, lowest: Array) -> None:
    """Note at each group the lowest edge that leaves it. `ends` holds groups of one level."""
    for end in range(2 * edge, 2 * edge + 2):
        if edge < lowest[ends[end]]:
            fetch_min(lowest, ends[end], edge)


def _take_exit(
    group: int,
    groups: Groups,
    first: int,
    ends: Array,
    edges: Array,
    lowest: Array,
    links: Array,
    left: Array,
) -> None:
    """Link a group to the one beyond its exit. `edges` has the numbers of this level's edges."""
    edge = int(lowest[group])
    side = int(ends[2 * edge + 1] == group)
    other = int(ends[2 * edge + 1 - side])
    groups.exits[first + group] = edges[edge]
    groups.takers[2 * int(edges[edge]) + side] = first + group
    links[group] = group if side & int(lowest[other] == edge) else other  # One of a pair stays.
    left[edge] = False


def _find_chain(edge: int, groups: Groups, keys: Array) -> None:
    """Climb to the group whose chain holds an edge, and write `group << 31 | edge` as its key."""
    group = int(groups.above[min(groups.takers[2 * edge], groups.takers[2 * edge + 1])])
    while groups.exits[group] < edge:
        group = int(groups.above[group])
    keys[edge] = (group << _EDGE_BITS) | edge


def _find_parent(at: int, groups: Groups, keys: Array, rows: int, parent: Array) -> None:
    """Give an edge the next one of its chain as its parent, or else the chain's exit."""
    chain = keys[at] >> _EDGE_BITS
    following = keys[min(at + 1, rows - 2)]
    is_last = at == rows - 2 or following >> _EDGE_BITS != chain
    above = min(int(groups.exits[chain]), rows - 2) if is_last else following & _EDGE_MASK
    parent[rows + (keys[at] & _EDGE_MASK)] = rows + above


def _gather_sums(at: int, groups: Groups, keys: Array, totals: Array, added: Array) -> None:
    """Find what an edge adds to its chain: the chains of the groups whose exit it is."""
    edge = keys[at] & _EDGE_MASK
    added[at] = totals[groups.takers[2 * edge]] + totals[groups.takers[2 * edge + 1]]


class Chains:
    """The chains of a tree of two or more rows."""

    def __init__(self, backend: Backend, ends: Array) -> None:
        """Take the ends of the edges as int32, in order of weight."""
        self.backend, self.rows = backend, len(ends) + 1
        self.index = np.int32 if 2 * self.rows < 2**31 else np.int64
        #: The number of the first group of each level, and then of all groups.
        self.groups, self.level_starts = self._contract(ends)
        #: The edges, by chain and then by number.
        self.keys = backend.xp.empty(len(ends), np.int64)
        backend.launch(_find_chain, len(ends), self.groups, self.keys, grain=LIGHT // 4)
        backend.sort(self.keys)

    def _contract(self, ends: Array) -> tuple[Groups, list[int]]:
        """Merge groups until one is left. Also return the `level_starts`."""
        backend, xp, most = self.backend, self.backend.xp, 2 * self.rows - 1
        takers = xp.full(2 * len(ends), most - 1, self.index)
        groups = Groups(xp.full(most, len(ends), np.int32), xp.empty(most, self.index), takers)
        edges, starts = xp.arange(len(ends), dtype=np.int32), [0, self.rows]
        while len(edges):
            first, count = starts[-2], len(edges) + 1
            lowest, links = xp.full(count, count, np.int32), xp.empty(count, np.int32)
            left = xp.ones(len(edges), bool)
            backend.launch(_offer_edge, len(edges), ends, lowest, grain=LIGHT // 4)
            arguments = groups, first, ends, edges, lowest, links, left
            backend.launch(_take_exit, count, *arguments, grain=LIGHT // 4)
            is_root = links == xp.arange(count, dtype=np.int32)
            merged = (xp.cumsum(is_root, dtype=np.int32) - 1).take(roots_of(backend, links))
            groups.above[first : first + count] = merged.astype(self.index, copy=False) + starts[-1]
            left = xp.flatnonzero(left)
            edges, ends = edges.take(left), merged.take(ends.take(left, axis=0))
            starts.append(starts[-1] + len(edges) + 1)
        return groups, starts

    def parents(self) -> Array:
        """Return the parent of each row and then of each edge. The last edge is its own."""
        parent = self.backend.xp.empty(2 * self.rows - 1, self.index)
        parent[: self.rows] = self.groups.exits[: self.rows]
        parent[: self.rows] += self.rows
        self.backend.launch(_find_parent, self.rows - 1, self.groups, self.keys, self.rows, parent)
        return parent

    def sums(self, values: Array) -> Array:
        """Return values by row, followed by their sum under each edge.

        The float64 values must add up without rounding.
        """
        backend, xp, rows = self.backend, self.backend.xp, self.rows
        sums, totals = xp.empty(2 * rows - 1), xp.zeros(2 * rows - 1)
        sums[:rows] = totals[:rows] = values
        firsts = xp.arange(rows, self.level_starts[-1] + 1, dtype=np.int64) << _EDGE_BITS
        starts = xp.searchsorted(self.keys, firsts)
        for low, high in itertools.pairwise(self.level_starts[1:]):
            bounds = starts[low - rows : high - rows + 1]
            keys = self.keys[int(bounds[0]) : int(bounds[-1])]
            running = xp.zeros(len(keys) + 1)
            backend.launch(_gather_sums, len(keys), self.groups, keys, totals, running[1:])
            running = xp.cumsum(running)
            before = running.take(bounds - bounds[0])
            totals[low:high] = before[1:] - before[:-1]
            sums[rows:][keys & _EDGE_MASK] = running[1:] - before.take((keys >> _EDGE_BITS) - low)
        return sums
