"""Choosing eps and min_samples without labels, by scoring the clusterings of the centroids."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import entr
from sklearn.metrics import pairwise_distances
from sklearn.utils.extmath import safe_sparse_dot

from gpudbscan._algorithm.hierarchy.all_pairs import matrices_within
from gpudbscan._algorithm.hierarchy.dendrogram import Dendrogram
from gpudbscan._api.hierarchy.spanning_tree import tree_of
from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan.typing import MetricLike

from .matrices import Sample, membership, squared_lengths, unit_rows
from .neighbours import renumbered

#: The columns of `sweep_`, with a row for each clustering.
Sweep = dict[str, np.ndarray]

#: Without parameters, these ignore columns of zeros, and scikit-learn defines them as we do.
PLAIN_METRICS = ("euclidean", "l2", "cosine", "manhattan", "cityblock", "l1")
#: How many levels `_radii_to_try` keeps by their rank, and how many by their length.
_MOST_LEVELS, _LONGEST_LEVELS = 40, 4
#: At a low min_samples, cores depend on the k-means draw, and the best score varies by about 3%
#: between seeds. So a clustering that cuts up larger clusters must score about 10% more to win.
_CUT_DISCOUNT = 0.9
#: Modularity's usual resolution of 1 splits a large cluster even if it is well knit.
_RESOLUTION = 2 / 3


class Clustering(NamedTuple):
    """DBSCAN's parameters, and the clusters that they give the centroids."""

    eps: float
    min_samples: int
    #: With noise as -1, and with noise put into the nearest cluster.
    labels: np.ndarray
    without_noise: np.ndarray


def all_distances(
    points: np.ndarray, metric: MetricLike, params: Mapping[str, object] | None
) -> np.ndarray:
    """Return the square matrix of the distances that `DBSCAN` would see, up to rounding."""
    if metric in PLAIN_METRICS and not params:
        # scikit-learn is fast on wide rows, but its matrix product would lose a large offset.
        return pairwise_distances(points - (metric != "cosine") * points[0], metric=metric)
    dataset = Request(points, Settings(metric, params, backend="numpy")).dataset()
    (distances,) = matrices_within(dataset, [np.arange(len(points))])
    # An undefined distance, such as Dice's between rows of zeros, is the farthest.
    finite = np.isfinite(distances)
    return np.where(finite, distances, distances[finite].max(initial=1))


def absorb_noise(labels: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each noise centroid the cluster of the nearest clustered one; all noise is cluster 0.

    Also returns each centroid's distance from the clustered ones.
    """
    clustered, noise = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)
    if not len(clustered):
        return np.zeros_like(labels), np.full(len(labels), np.inf)
    nearest = np.arange(len(labels))
    nearest[noise] = clustered[distances[noise].take(clustered, axis=1).argmin(axis=1)]
    return labels[nearest], distances[np.arange(len(labels)), nearest]


def clusterings(
    distances: np.ndarray,
    weights: np.ndarray,
    min_samples: int,
    eps: float | None,
    n_clusters: int | None,
    others: int,
) -> Iterator[Clustering]:
    """Yield the clustering at eps, or without one, the distinct ones at the `_radii_to_try`.

    One spanning tree gives the clusters of all radii. A border centroid joins its nearest core.
    """
    if weights.sum() < min_samples:  # No radius makes a core.
        yield Clustering(eps or 1.0, min_samples, np.full(len(weights), -1), np.zeros_like(weights))
        return
    # The matrix is small, and all backends give the same tree.
    request, previous = Request(distances, Settings("precomputed", backend="numpy")), np.zeros(0)
    tree = Dendrogram.of(tree_of(request, min_samples, weights.astype(float)))
    for radius in [eps] if eps else _radii_to_try(tree, n_clusters, others):
        without_noise, away = absorb_noise(tree.cut(radius), distances)
        labels = np.where(away <= radius, without_noise, -1)
        if not np.array_equal(labels, previous):
            yield Clustering(radius, min_samples, labels, without_noise)
        previous = labels


def _radii_to_try(tree: Dendrogram, n_clusters: int | None, others: int) -> np.ndarray:
    """Return a radius for each *level*, and up to so many `others`, evenly spaced by rank.

    A level is a range of radii with the same number of clusters. It gets its largest, which leaves
    the least noise. Of many levels, these are kept:
    - all the coarsest, and ever fewer of the finer ones;
    - those with the longest ranges, as the level of well separated clusters has;
    - those that come closest to `n_clusters`.
    """
    # Midway between the tree's heights, the rounding of distances changes nothing.
    top = tree.heights.max() or 1.0
    heights = np.unique(np.append(tree.heights, [0, 2 * top]))
    radii = ((heights[:-1] + heights[1:]) / 2)[np.diff(heights) > 1e-9 * top]
    counts = tree.cluster_counts(radii)
    last = np.flatnonzero((counts != np.append(counts[1:], 0)) & (counts > 0))
    from_top = np.geomspace(1, len(last), _MOST_LEVELS).round().astype(int)
    kept = last if len(last) <= _MOST_LEVELS else last[-from_top]
    kept = np.append(kept, last[np.diff(radii[last], prepend=0).argsort()[-_LONGEST_LEVELS:]])
    if n_clusters:
        miss = abs(counts[last] - n_clusters)
        kept = np.append(kept, last[miss == miss.min()])
    return radii[np.union1d(kept, np.linspace(0, len(radii) - 1, others).round().astype(int))]


def tabulate(tried: list[Clustering], scores: list[dict[str, float]], sizes: np.ndarray) -> Sweep:
    """Return the columns that describe clusterings, and those of their scores."""
    return {
        "eps": np.array([found.eps for found in tried]),
        "min_samples": np.array([found.min_samples for found in tried]),
        "n_clusters": np.array([found.labels.max() + 1 for found in tried]),
        "noise_fraction": np.array([sizes @ (found.labels < 0) for found in tried]) / sizes.sum(),
        **{name: np.array([row[name] for row in scores]) for name in scores[0]},
    }


def mark_cuts(table: Sweep, tried: list[Clustering]) -> np.ndarray:
    """Mark the clusterings that use a lower min_samples to cut up a *firm* cluster.

    The firm clusters are those of the best clustering at the highest min_samples.
    """
    lower = table["min_samples"] < table["min_samples"].max()
    firm = tried[np.where(lower, -np.inf, table["score"]).argmax()].labels
    without_noise = np.array([found.without_noise for found in tried])
    _, first, cluster = np.unique(firm, return_index=True, return_inverse=True)
    return lower & ((without_noise != without_noise[:, first[cluster]]) & (firm >= 0)).any(axis=1)


def best(table: Sweep, n_clusters: int | None) -> int:
    """Return the row with the best score, among those closest to `n_clusters` if that is given.

    A low min_samples is there to find small clusters. Where it cuts up large ones instead, it
    must be clearly better, or the seed would decide between topics and their subtopics.
    """
    found, score = table["n_clusters"], table["score"] * np.where(table["cuts"], _CUT_DISCOUNT, 1)
    miss = abs(found - n_clusters) if n_clusters else np.zeros(len(found))
    least_important_first = (
        table["noise_fraction"],
        -table.get("modularity", score),
        -score,
        miss,
        found == 0,
    )
    return int(np.lexsort(least_important_first)[0])


class Scorer:
    """Scores clusterings of the centroids, at a cost that does not depend on the rows."""

    def __init__(
        self,
        groups: np.ndarray,
        sample: Sample,
        graph: sparse.csr_array,
        distances: np.ndarray,
        angular: bool,
    ) -> None:
        """Take each row's group, some rows, links between rows, and the centroids' distances."""
        self.angular, count = angular, len(distances)
        self.distances, self.sizes = distances, np.bincount(groups).astype(np.float64)
        #: The share of the rows' neighbour links that lead from each group to each other.
        self.links = (renumbered(graph, groups, count) / max(graph.sum(), 1)).tocoo()
        # Sparse input, since the dense form takes distances below 1e-8 for missing edges.
        self.tree = minimum_spanning_tree(sparse.csr_array(distances)).tocoo()
        #: The usual step between centroids. No cluster's inner step is taken to be shorter.
        self.spacing = np.median(self.tree.data) if self.tree.nnz else 0.0
        sampled = membership(groups[sample.rows], count)
        #: Of the sample: the count and the sum of the rows in each group, the dot products between
        #: those sums, and the sum of all squared lengths.
        self.sampled, self.sums = sampled.sum(axis=1), sampled @ sample.points
        self.products = safe_sparse_dot(self.sums, self.sums.T, dense_output=True)
        self.squares = squared_lengths(sample.points).sum(dtype=np.float64)

    def scores(self, labels: np.ndarray, without_noise: np.ndarray) -> dict[str, float]:
        """Score the centroids' labels. `without_noise` has their noise in the nearest cluster."""
        members = membership(without_noise, without_noise.max() + 1)
        links = self._links_between(without_noise)
        # The share of links that stay inside a cluster, less the share expected by chance.
        modularity = float(links.trace() - _RESOLUTION * links.sum(axis=1) @ links.sum(axis=0))
        silhouette, separation = self._silhouette(without_noise, members), self._separation(labels)
        if self.angular:  # Topics are round and overlap, so there are few gaps to find.
            contrast = max(silhouette, separation, 0.0) ** 0.5
        else:  # The slices of a long cluster have a silhouette of about 1/2, so a gap counts more.
            contrast = max(silhouette / 4, separation, 0.0)
        return {
            "modularity": modularity,
            "silhouette": silhouette,
            "separation": separation,
            "calinski_harabasz": self._calinski_harabasz(without_noise, members),
            # Either factor fails alone: modularity would cut up a large cluster, and contrast
            # would split off one outlier.
            "score": max(modularity, 0.0) * contrast,
        }

    def topic_scores(self, labels: np.ndarray, powers: tuple[float, float]) -> dict[str, float]:
        """Score labels without noise as topics, given the powers of `agreement` and `gap`.

        A good clustering has many topics (`entropy`), gives neighbours the same topic
        (`agreement`), and has documents much nearer to their own topic than to the next (`gap`).
        """
        between = self._links_between(labels)
        between = (between + between.T) / 2
        entropy, agreement, gap = float(entr(between.sum(axis=1)).sum()), 0.0, 0.0
        if labels.max() > 0:
            # The mutual information of the topics at the two ends of a link, over their entropy.
            agreement = float(2 - entr(between[between > 0]).sum() / entropy) if entropy else 0.0
            gap = self._gap(labels)
        score = entropy * max(agreement, 0) ** powers[0] * max(gap, 0) ** powers[1]
        return {"entropy": entropy, "agreement": agreement, "gap": gap, "score": score}

    def _links_between(self, labels: np.ndarray) -> np.ndarray:
        """The share of the links that lead from each cluster to each other."""
        count = labels.max() + 1
        pairs = labels[self.links.row] * count + labels[self.links.col]
        return np.bincount(pairs, self.links.data, count * count).reshape(count, count)

    def _gap(self, labels: np.ndarray) -> float:
        """The mean cosine of unit rows with their cluster's centre, less that with the next one."""
        members = membership(labels, labels.max() + 1)
        totals, sizes = members @ self.sums, members @ self.sampled
        # Leave each row out of its own centre, or any few rows would make a tight cluster.
        # A unit vector x has the cosine (x·total - 1) / |total - x| with the others; this sums it.
        squares = squared_lengths(totals)
        others = np.maximum(squares - 2 * squares / np.maximum(sizes, 1) + 1, 1e-6) ** 0.5
        inside = np.where(sizes > 1, (squares - sizes) / others, sizes).sum()
        cosines = self.sums @ unit_rows(totals).T
        # This takes a group's own cluster out of the maximum, and keeps that from being negative.
        cosines[np.arange(len(labels)), labels] = 0
        return float((inside - cosines.max(axis=1).sum()) / sizes.sum())

    def _silhouette(self, labels: np.ndarray, members: sparse.csr_array) -> float:
        """The rows' mean silhouette, with each row standing at its centroid."""
        if members.shape[0] < 2:
            return 0.0
        totals, sizes = members @ (self.sizes[:, None] * self.distances), members @ self.sizes
        means, others = totals / sizes[:, None], sizes[labels] - 1
        means[labels, np.arange(len(labels))] = np.inf
        inside, outside = _own(totals, labels) / np.maximum(others, 1), means.min(axis=0)
        return self._mean_contrast(np.where(others > 0, inside, outside), outside)

    def _separation(self, labels: np.ndarray) -> float:
        """Like the silhouette, but for any shape: a cluster's longest step against its gap."""
        if labels.max() < 1:
            return 0.0
        # The last slot is for noise, which scores 0.
        step, gap = np.full(labels.max() + 2, self.spacing), np.full(labels.max() + 2, np.inf)
        ends, lengths = labels[np.array(self.tree.coords)], self.tree.data
        np.maximum.at(step, np.where(ends[0] == ends[1], ends[0], -1), lengths)
        foreign = (labels[:, None] != labels) & (labels >= 0)
        np.minimum.at(gap, labels, np.where(foreign, self.distances, np.inf).min(axis=1))
        step[-1] = gap[-1] = 0
        return self._mean_contrast(step[labels], gap[labels])

    def _mean_contrast(self, inside: np.ndarray, outside: np.ndarray) -> float:
        """The rows' mean of the silhouette's formula, from two distances for each centroid."""
        larger = np.maximum(inside, outside)
        contrast = (outside - inside) / np.where(larger > 0, larger, 1)
        return float(self.sizes @ contrast / self.sizes.sum())

    def _calinski_harabasz(self, labels: np.ndarray, members: sparse.csr_array) -> float:
        sizes = members @ self.sampled
        rows, clusters = sizes.sum(), np.count_nonzero(sizes)
        if not 1 < clusters < rows:
            return np.nan
        explained = (_own(members @ self.products, labels) / np.maximum(sizes, 1)[labels]).sum()
        between, within = explained - self.products.sum() / rows, self.squares - explained
        if within <= 0:
            return np.inf
        return float(between * (rows - clusters) / (within * (clusters - 1)))


def _own(by_cluster: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each centroid's entry for its own cluster."""
    return by_cluster[labels, np.arange(len(labels))]
