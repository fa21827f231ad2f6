"""All distances between the centroids, from which the radii to try are read."""

from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import cosine_distances, euclidean_distances, haversine_distances

from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._metrics.angular import Cosine, Haversine
from gpudbscan._metrics.mahalanobis import Mahalanobis
from gpudbscan._metrics.minkowski import Minkowski
from gpudbscan._search.host import HostMetric


def all_distances(points: np.ndarray, metric: Any, params: dict[str, Any] | None) -> np.ndarray:
    """Return the square matrix of the distances that `DBSCAN` would see, up to rounding."""
    distances = _measure(points, Settings(metric, params, backend="numpy"))
    # An undefined distance, such as Bray-Curtis between zero rows, is the farthest.
    distances[~np.isfinite(distances)] = distances[np.isfinite(distances)].max(initial=1)
    np.fill_diagonal(distances, 0)
    return distances


def _measure(points: np.ndarray, settings: Settings) -> np.ndarray:
    # Our own metric reads the name and the parameters, since other libraries take fewer of both.
    match metric := Request(points, settings).metric:
        case Cosine(centred=False):
            return cosine_distances(points)
        case Cosine():
            shifted = points - points[:, :1]  # A constant row becomes exactly zero.
            return cosine_distances(shifted - shifted.mean(axis=1, keepdims=True))
        case Haversine():
            return haversine_distances(points)
        case Minkowski(plain=True, p=2):
            # A matrix product is fast on wide rows, but would lose a large offset.
            return euclidean_distances(points - points[0], squared=metric.squared)
        case Minkowski():
            weights = None if metric.plain else metric.weights
            pairs = pdist(points, "minkowski", p=metric.p, w=weights) ** (1 + metric.squared)
        case Mahalanobis():
            pairs = pdist(points, "mahalanobis", VI=metric.inverse)
        case HostMetric(metric="braycurtis"):  # SciPy's differs where values are negative.
            return DistanceMetric.get_metric("braycurtis").pairwise(metric.rows(points))
        case HostMetric():
            pairs = pdist(metric.rows(points), metric.metric, **metric.params)
        case _:
            pairs = pdist(points, settings.metric)
    return squareform(pairs)
