"""The summary of sparse rows, whose centres and boxes are sparse too. The work is on the host.

A *cell* is a column of a cluster in which one of its rows has an entry.
"""

from typing import Any

import numpy as np
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._backends import Array
from gpudbscan._metrics.angular import Cosine
from gpudbscan._metrics.discrete import Jaccard
from gpudbscan._metrics.minkowski import Minkowski

from .. import inputs
from ..request import Request, deliver_like
from ..settings import Settings
from .parts import host_distances
from .table import Summary


def _distances(
    request: Request, X: Any, cluster: np.ndarray, centres: Any, cell: np.ndarray
) -> np.ndarray:
    """Return each row's distance to its centre, given the cell of each of its entries.

    A centre can have far more entries than a row, so the metrics' own formulas, which pass over
    both, would take quadratic time. Here the centre's other entries are summed once for all rows.
    """
    metric, own, central = request.metric, X.data, centres.data.take(cell)

    def sums(matrix: Any, terms: np.ndarray) -> np.ndarray:
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        return np.bincount(rows, terms, matrix.shape[0]).astype(np.float64)

    if isinstance(metric, Minkowski):
        others = sums(centres, np.abs(centres.data) ** metric.p)[cluster]
        others = np.maximum(others - sums(X, np.abs(central) ** metric.p), 0)
        return (sums(X, np.abs(own - central) ** metric.p) + others) ** (1 / metric.p)
    if isinstance(metric, Cosine):
        lengths = np.sqrt(sums(X, own**2) * sums(centres, centres.data**2)[cluster])
        return np.maximum(1 - sums(X, own * central) / np.where(lengths > 0, lengths, 1), 0)
    if isinstance(metric, Jaccard):
        both = sums(X, (own != 0) & (central != 0))
        either = sums(X, own != 0) + sums(centres, centres.data != 0)[cluster] - both
        return (either - both) / np.maximum(either, 1)
    return host_distances(X, cluster, centres, request.settings)


def _means_and_boxes(
    X: Any, cluster: np.ndarray, size: np.ndarray, shares: np.ndarray
) -> tuple[list[Any], np.ndarray]:
    """Return the centres, lows and highs, and the cell of each entry of X."""
    shape, lengths = (len(size), X.shape[1]), np.diff(X.indptr)
    keys = np.ravel_multi_index(
        (np.repeat(cluster, lengths), X.indices), (len(size) or 1, shape[1])
    )
    keys, cell, filled = np.unique(keys, return_inverse=True, return_counts=True)
    owners, columns = np.divmod(keys, shape[1])
    full = filled == size[owners]  # Any other cell also holds a zero.
    low, high = np.where(full, np.inf, 0.0), np.where(full, -np.inf, 0.0)
    np.minimum.at(low, cell, X.data)
    np.maximum.at(high, cell, X.data)
    means = np.bincount(cell, X.data * np.repeat(shares, lengths), len(keys))
    starts = np.searchsorted(owners, np.arange(shape[0] + 1))
    fields = np.where(low == high, low, means), low, high
    return [sparse.csr_array((data, columns, starts), shape, copy=True) for data in fields], cell


def summarize_sparse(given: Any, labels: Array, sample_weight: Any, settings: Settings) -> Summary:
    request = Request(given.get() if _backends.on_device(given) else given, settings.on("numpy"))
    request.dataset()  # It refuses bad values, and metrics that do not suit sparse rows.
    weights = inputs.weights(request.backend, sample_weight, request.count, all_zero=True)
    labels = _backends.to_host(labels)
    rows = np.flatnonzero(labels >= 0)
    X = request.X[rows].astype(np.float64)
    numbers, cluster, size = np.unique(labels[rows], return_inverse=True, return_counts=True)
    weights = np.ones(len(rows)) if weights is None else weights[rows]
    weight = np.bincount(cluster, weights, len(numbers)).astype(np.float64)
    weightless = weight == 0
    shares = np.where(weightless[cluster], 1, weights) / np.where(weightless, size, weight)[cluster]
    points, cell = _means_and_boxes(X, cluster, size, shares)

    distances = _distances(request, X, cluster, points[0], cell)
    order, stops = np.lexsort((distances, cluster)), np.cumsum(size)
    radius, nearest = distances[order[stops - 1]], rows[order[stops - size]]
    for matrix in points:
        matrix.eliminate_zeros()
    with _backends.device_of(given.data):
        center, low, high = map(type(given), points)
        numbers, size, weight, radius, nearest = (
            deliver_like(given.data, column) for column in (numbers, size, weight, radius, nearest)
        )
    return Summary(numbers, size, weight, center, radius, low, high, nearest)
