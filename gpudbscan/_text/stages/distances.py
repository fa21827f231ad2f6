"""All distances between the centroids, on which their clusterings are scored."""

from collections.abc import Mapping

import numpy as np
from sklearn.metrics import pairwise_distances

from gpudbscan._algorithm.hierarchy.all_pairs import matrices_within
from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._api.types import MetricLike

#: Without parameters, these ignore columns of zeros, and scikit-learn defines them as we do.
PLAIN_METRICS = ("euclidean", "l2", "cosine", "manhattan", "cityblock", "l1")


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
