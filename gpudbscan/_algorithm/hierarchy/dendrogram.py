"""The order in which a spanning tree's edges merge the rows, as a binary tree on the host.

*Nodes* are numbered as in SciPy: first the rows, then one for each merge. A node is one whole
cluster of DBSCAN's cores from its own *height* up to, but not at, its parent's. So a node that
is as high as its parent never is one: edges of equal weight are cut together.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array
from gpudbscan._backends.language import INFINITY, device, prefetch

from ..union_find import find
from . import SpanningTree

#: Merging asks for the ends of each edge this many edges before it needs them.
_LOOK_AHEAD = 16


def in_sequence(kernel: Any, values: np.ndarray, *arguments: Any) -> None:
    """Run a kernel whose steps depend on each other, as one item on the host."""
    _backends.choose("numpy", values, 1, None).launch(kernel, 1, values, *arguments)


@device
def _merge(
    node: int, a: int, b: int, sets: Array, tops: Array, parent: Array, sizes: Array
) -> None:
    """Make a node of two sets of rows, given by their roots."""
    first = int(tops[a])
    second = int(tops[b])
    parent[first] = node
    parent[second] = node
    sizes[node] = sizes[first] + sizes[second]
    root = a if sizes[first] >= sizes[second] else b
    sets[a + b - root] = root
    tops[root] = node


def _merge_all(
    item: int,
    ends: Array,
    edges: int,
    rows: int,
    sets: Array,
    tops: Array,
    parent: Array,
    sizes: Array,
) -> None:
    """`sets` is a union-find forest of the rows, and `tops` has the node of each of its roots."""
    for edge in range(edges):
        soon = 2 * min(edge + _LOOK_AHEAD, edges - 1)
        prefetch(sets, ends[soon])
        prefetch(sets, ends[soon + 1])
        a = find(sets, int(ends[2 * edge]))
        b = find(sets, int(ends[2 * edge + 1]))
        _merge(rows + edge, a, b, sets, tops, parent, sizes)
    node = rows + edges
    for row in range(1, rows if edges < rows - 1 else 0):  # The trees of a forest merge last.
        a = find(sets, 0)
        b = find(sets, row)
        if a != b:
            _merge(node, a, b, sets, tops, parent, sizes)
            node += 1


def _add_up(item: int, masses: Array, parent: Array, nodes: int) -> None:
    for node in range(nodes - 1):
        masses[parent[node]] += masses[node]


def _pass_down(
    item: int, heights: Array, parent: Array, nodes: int, eps: float, top: Array
) -> None:
    """Find each node's highest ancestor within eps, or else the node itself."""
    for back in range(nodes):
        node = nodes - 1 - back
        top[node] = top[parent[node]] if back and heights[parent[node]] <= eps else node


def _summable(weights: np.ndarray) -> np.ndarray:
    """Round weights up to so few bits that no sum of them rounds, whatever its order."""
    unit = max(np.ldexp(1.0, np.frexp(weights.max() * len(weights))[1] - 52), 5e-324)
    return np.ceil(weights / unit) * unit


def number_by_lowest_row(groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Renumber the groups, below `count`, that some row is in. -1 stays.

    Returns each row's new number, and the old number of each new one.
    """
    lowest = np.full(count + 1, len(groups))
    np.minimum.at(lowest, groups, np.arange(len(groups)))
    used = np.flatnonzero(lowest[:-1] < len(groups))
    used = used[np.argsort(lowest[used])]
    numbers = np.full(count + 1, -1, np.intp)
    numbers[used] = np.arange(len(used))
    return numbers.take(groups), used


@dataclass(frozen=True)
class Dendrogram:
    """Arrays with an entry for each node. The last node is the root, and is its own parent."""

    parent: np.ndarray
    #: The core distance of a row, and the weight of a merge. Trees of a forest merge at infinity.
    heights: np.ndarray
    #: The number of rows under each node, and their weight, which may be the same array.
    sizes: np.ndarray
    masses: np.ndarray

    @classmethod
    def of(cls, tree: SpanningTree, weights: np.ndarray | None = None) -> "Dendrogram":
        """Take a tree on the host, and the weights of its rows."""
        rows, edges = len(tree.cores), len(tree.weights)
        nodes = 2 * rows - 1
        index = np.int32 if nodes < 2**31 else np.int64
        sets, tops = np.arange(rows, dtype=np.int32), np.arange(rows, dtype=index)
        parent, sizes = np.full(nodes, nodes - 1, index), np.ones(nodes, np.int32)
        in_sequence(_merge_all, tree.edges, edges, rows, sets, tops, parent, sizes)
        heights = np.concatenate([tree.cores, tree.weights, np.full(rows - 1 - edges, INFINITY)])
        if weights is None:
            return cls(parent, heights, sizes, sizes)
        masses = np.concatenate([_summable(weights), np.zeros(rows - 1)])
        in_sequence(_add_up, masses, parent, nodes)
        return cls(parent, heights, sizes, masses)

    @property
    def rows(self) -> int:
        return (len(self.parent) + 1) // 2

    @property
    def ends(self) -> np.ndarray:
        """The radius at which each node stops being a cluster. The root never does."""
        return np.append(self.heights.take(self.parent[:-1]), INFINITY)

    def cut(self, eps: float, least_mass: float = 0) -> np.ndarray:
        """Label the cores at eps as DBSCAN does. Other rows, and lighter clusters, get -1."""
        nodes, top = len(self.parent), np.empty_like(self.parent)
        in_sequence(_pass_down, self.heights, self.parent, nodes, float(eps), top)
        top = top[: self.rows]
        kept = (self.heights[: self.rows] <= eps) & (self.masses.take(top) >= least_mass)
        return number_by_lowest_row(np.where(kept, top, -1), nodes)[0]

    def cluster_counts(self, radii: np.ndarray, least_mass: float = 0) -> np.ndarray:
        """Return the number of clusters that `cut` gives at each of some finite radii."""
        heavy = self.masses >= least_mass
        begun = np.searchsorted(np.sort(self.heights[heavy]), radii, side="right")
        return begun - np.searchsorted(np.sort(self.ends[heavy]), radii, side="right")

    def linkage(self) -> np.ndarray:
        """Return the merges as a linkage matrix of `scipy.cluster.hierarchy`."""
        children = np.argsort(self.parent[:-1], kind="stable").reshape(-1, 2)
        return np.column_stack([children, self.heights[self.rows :], self.sizes[self.rows :]])
