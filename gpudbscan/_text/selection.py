"""Choosing eps and min_samples without labels, by scoring the clusterings of the centroids."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from sklearn.metrics import pairwise_distances

from gpudbscan._algorithm.hierarchy.all_pairs import matrices_within
from gpudbscan._algorithm.hierarchy.dendrogram import Dendrogram
from gpudbscan._api.hierarchy.spanning_tree import tree_of
from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._api.types import MetricLike

#: The columns of `sweep_`, with a row for each clustering.
Sweep = dict[str, np.ndarray]

#: Without parameters, these ignore columns of zeros, and scikit-learn defines them as we do.
PLAIN_METRICS = ("euclidean", "l2", "cosine", "manhattan", "cityblock", "l1")
#: How many levels `_radii_to_try` keeps by their rank, and how many by their length.
_MOST_LEVELS, _LONGEST_LEVELS = 40, 4
#: At a low min_samples, cores depend on the k-means draw, and the best score varies by about 3%
#: between seeds. So a clustering that cuts up larger clusters must score about 10% more to win.
_CUT_DISCOUNT = 0.9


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
