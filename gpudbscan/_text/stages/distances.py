"""All distances between the centroids, on which their clusterings are scored."""

from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances

from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._verify.reference_distances import distances_by_row

#: Without parameters, these ignore columns of zeros, and scikit-learn defines them as we do.
PLAIN_METRICS = ("euclidean", "l2", "cosine", "manhattan", "cityblock", "l1")


def all_distances(points: np.ndarray, metric: Any, params: dict[str, Any] | None) -> np.ndarray:
    """Return the square matrix of the distances that `DBSCAN` would see, up to rounding."""
    if metric in PLAIN_METRICS and not params:
        # scikit-learn is fast on wide rows, but its matrix product would lose a large offset.
        return pairwise_distances(points - (metric != "cosine") * points[0], metric=metric)
    _ = Request(points, Settings(metric, params, backend="numpy")).metric  # Refuses bad params.
    count, row = distances_by_row(points, 1.0, metric, params, None, None)
    distances = np.array([row(i) for i in range(count)])
    # An undefined distance, such as Dice's between rows of zeros, is the farthest.
    finite = np.isfinite(distances)
    return np.where(finite, distances, distances[finite].max(initial=1))
