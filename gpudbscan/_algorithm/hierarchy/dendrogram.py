"""The order in which a spanning tree's edges merge the rows, as a binary tree.

*Nodes* are numbered as in SciPy: first the rows, then one for each merge. A node is one whole
cluster of DBSCAN's cores from its own *height* up to, but not at, its parent's. So a node that
is as high as its parent never is one: edges of equal weight are cut together.
"""

from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, Backend, backend_of
from gpudbscan._backends.language import INFINITY

from ..exact_sums import rounded_totals, weight_slices
from ..lowest_rows import number_by_lowest_row
from ..union_find import roots_of
from . import SpanningTree
from .chains import Chains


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
