"""A fitted model's three trees, as the tables, graphs and pictures of the `hdbscan` package.

Nodes below the number of rows are rows. The pictures take that package's options of style, but
keep their own.
"""

from typing import TYPE_CHECKING

import numpy as np

from gpudbscan._algorithm.hierarchy.selection import share
from gpudbscan._api.hierarchy.hdbscan import HDBSCAN
from gpudbscan._api.reading.labels import rows_by_cluster
from gpudbscan._backends import Array, Matrix, to_host
from gpudbscan._backends.forks import imported

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from networkx import DiGraph, Graph
    from pandas import DataFrame


def rows_of(model: HDBSCAN) -> Matrix:
    """Return the finite rows of a fit, on the host."""
    if model._tree.points is None:
        raise AttributeError('This needs points, so it cannot follow metric="precomputed"')
    rows, origin = to_host(model._tree.points), model._predictor.origin
    return rows + np.array(origin, float) if origin else rows


def _graph(kind: str, a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> "Graph":
    """Return a graph of NetworkX, from the two ends and the weights of its edges."""
    graph = getattr(imported("networkx"), kind)()
    graph.add_weighted_edges_from(np.rec.fromarrays([a, b, weights], formats="i8,i8,f8").tolist())
    return graph


class _View:
    def __init__(self, model: HDBSCAN) -> None:
        self._model, self._rows = model, len(model.labels_)
        kept = to_host(model._tree.finite.kept)
        #: The numbers and the labels of the finite rows.
        self._kept = np.arange(self._rows) if kept is None else kept
        self._labels = to_host(model._predictor.labels)
        self._sizes = np.bincount(self._labels[self._labels >= 0])


class CondensedView(_View):
    """The clusters at every density, and where each row leaves them. The root is the lowest."""

    def to_numpy(self) -> np.ndarray:
        """Return a record for each edge: parent, child, lambda_val and child_size."""
        branches, rows = self._model._branches(), self._rows
        clusters = branches.clusters
        nodes = rows + np.arange(len(clusters.parent))[::-1]
        parents, radii = np.full(rows, rows), np.full(rows, np.inf)
        parents[self._kept], radii[self._kept] = nodes[branches.row_branch], branches.row_radius
        with np.errstate(divide="ignore"):
            densities = 1 / np.r_[radii, clusters.birth[:-1]]
        parents, children = np.r_[parents, nodes[clusters.parent[:-1]]], np.r_[:rows, nodes[:-1]]
        columns = parents, children, densities, np.r_[np.ones(rows), clusters.mass[:-1]]
        names = "parent,child,lambda_val,child_size"
        table = np.rec.fromarrays(columns, names=names, formats="i8,i8,f8,i8")
        return np.asarray(table)[np.lexsort((children, densities, parents))]

    def to_pandas(self) -> "DataFrame":
        return imported("pandas").DataFrame(self.to_numpy())

    def to_networkx(self) -> "DiGraph":
        table = self.to_numpy()
        graph = _graph("DiGraph", table["parent"], table["child"], table["lambda_val"])
        sizes = table[["child", "child_size"]].tolist()
        graph.add_nodes_from((node, {"size": size}) for node, size in sizes)
        return graph

    def plot(self, *, axis: "Axes | None" = None, **style: object) -> "Axes":
        """Draw `gpudbscan.plot.hierarchy`."""
        return imported(".plot").hierarchy(self._model, ax=axis)

    def _strengths(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the finite rows' probabilities, and the radius at which each cluster ends."""
        strengths = to_host(self._model.probabilities_)[self._kept]
        members, radii = strengths > 0, self._model._branches().row_radius
        ends = np.zeros(len(self._model._predictor.radii))
        np.maximum.at(ends, self._labels[members], strengths[members] * radii[members])
        return strengths, ends

    def _persistence(self) -> np.ndarray:
        (strengths, ends), members = self._strengths(), self._labels >= 0
        means = np.bincount(self._labels[members], strengths[members]) / self._sizes
        births = to_host(self._model._predictor.radii)
        lowest = np.full(len(ends), self._model._branches().last_deaths[-1])
        if not lowest.any():  # Copies make the highest density infinite.
            return np.ones(len(ends))
        return np.maximum(means * share(lowest, ends) - share(lowest, births), 0)

    def _exemplars(self) -> list[np.ndarray]:
        branches = self._model._branches()
        lasts = branches.row_radius <= branches.last_deaths[branches.row_branch]
        return rows_by_cluster(np.where(lasts, self._labels, -1))


class LinkageView(_View):
    """The merges of the whole hierarchy."""

    def to_numpy(self) -> np.ndarray:
        """Return them in the format of `scipy.cluster.hierarchy`."""
        return np.array(to_host(self._model.linkage_))

    def to_pandas(self) -> "DataFrame":
        names = "left_child", "right_child", "distance", "size"
        columns = dict(zip(names, self.to_numpy().T, strict=True))
        return imported("pandas").DataFrame({"parent": self._merges(), **columns})

    def to_networkx(self) -> "DiGraph":
        table, merges = self.to_numpy(), self._merges()
        graph = _graph("DiGraph", merges.repeat(2), table[:, :2].ravel(), table[:, 2].repeat(2))
        sizes = zip(merges.tolist(), table[:, 3].tolist(), strict=True)
        graph.add_nodes_from((node, {"size": size}) for node, size in sizes)
        return graph

    def _merges(self) -> np.ndarray:
        return np.arange(self._rows, 2 * self._rows - 1)

    def get_clusters(self, cut_distance: float, min_cluster_size: int = 5) -> Array:
        return to_host(self._model.dbscan_clustering(cut_distance, min_cluster_size)).clip(-1)

    def plot(
        self,
        axis: "Axes | None" = None,
        truncate_mode: str | None = None,
        p: int = 0,
        **style: object,
    ) -> "Axes":
        """Draw SciPy's dendrogram."""
        axis, merges = imported(".plot._style").axes_or_new(axis), self.to_numpy()
        heights = merges[:, 2]  # Merges at infinity are drawn at the top.
        heights[:] = np.minimum(heights, 1.1 * heights[heights < np.inf].max(initial=0))
        dendrogram = imported("scipy.cluster.hierarchy").dendrogram
        dendrogram(merges, p, truncate_mode, color_threshold=0, no_labels=True, ax=axis)
        axis.set_ylabel("distance")
        return axis


class SpanningView(_View):
    """The minimum spanning tree of the finite rows, by mutual reachability."""

    def __init__(self, model: HDBSCAN) -> None:
        super().__init__(model)
        self._edges, self._weights = map(to_host, model._tree.tree[:2])

    def to_numpy(self) -> np.ndarray:
        """Return the two rows and the weight of each edge."""
        return np.c_[self._kept[self._edges], self._weights]

    def to_pandas(self) -> "DataFrame":
        a, b = self._kept[self._edges].T
        return imported("pandas").DataFrame({"from": a, "to": b, "distance": self._weights})

    def to_networkx(self) -> "Graph":
        graph = _graph("Graph", *self.to_numpy().T)
        if isinstance(to_host(self._model._tree.points), np.ndarray):
            rows = zip(self._kept.tolist(), np.asarray(rows_of(self._model)).tolist(), strict=True)
            graph.add_nodes_from((node, {"data": tuple(row)}) for node, row in rows)
        return graph

    def plot(
        self, axis: "Axes | None" = None, *, edge_cmap: str = "viridis_r", **style: object
    ) -> "Axes":
        """Draw the edges, coloured by weight, in the plane of `gpudbscan.plot.clusters`."""
        axis, every = imported(".plot._style").axes_or_new(axis), np.ones(len(self._kept), bool)
        place_rows = imported(".plot._plane").place_rows
        points = place_rows(rows_of(self._model), self._labels, every, self._model.metric, None)[0]
        lines = imported("matplotlib.collections").LineCollection
        axis.add_collection(lines(points[self._edges], array=self._weights, cmap=edge_cmap))
        axis.scatter(*points.T, s=4, color="black", zorder=3)
        return axis

    def _validity(self) -> float:
        """Return DBCV with the edges of this tree in place of each cluster's own."""
        ends, weights = self._labels[self._edges], self._weights
        sizes, noise = self._sizes, (ends < 0).sum(axis=1)
        inner, between = ((noise == 0) & (same == (ends[:, 0] == ends[:, 1])) for same in (1, 0))
        # A cluster without an edge to another counts as twice as far from it as the longest edge,
        # or if it is the only one, as twice as far as the nearest noise.
        lone = weights[noise == 1].min(initial=weights.max()) if len(sizes) == 1 else weights.max()
        sparseness, separation = np.zeros(len(sizes)), np.full(len(sizes), 2 * lone)
        np.maximum.at(sparseness, ends[inner, 0], weights[inner])
        np.minimum.at(separation, ends[between].ravel(), weights[between].repeat(2))
        scores = share(separation, sparseness) - share(sparseness, separation)
        return float((scores * sizes).sum() / self._rows)
