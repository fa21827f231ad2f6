"""The summary of sparse rows, whose centres and boxes are sparse too. The work is on the host.

A *cell* is a column of a cluster in which one of its rows has an entry.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._backends import Array
from gpudbscan._metrics import Metric
from gpudbscan._metrics.discrete import Jaccard
from gpudbscan._metrics.minkowski import Minkowski

from ..reading.labels import compact
from ..reading.weights import checked_weights
from ..request import Request, deliver_like
from ..settings import Settings
from .parts import host_distances
from .scaling import all_ordinary, exponents_by_cluster
from .table import Summary

#: Sums that overflow are repeated with values that are so many times smaller.
_HEADROOM = 2.0**64


class _Cells(NamedTuple):
    """The entries of rows that ascend by cluster, taken column by column and so cell by cell."""

    #: For each entry.
    values: np.ndarray
    rows: np.ndarray
    #: For each cell: its first entry, its number of entries, its cluster and its column.
    starts: np.ndarray
    lengths: np.ndarray
    clusters: np.ndarray
    columns: np.ndarray

    def matrix(self, values: np.ndarray, shape: tuple[int, int]) -> Any:
        kept = values != 0
        return sparse.csr_array((values[kept], (self.clusters[kept], self.columns[kept])), shape)


def _cells(X: Any, cluster: np.ndarray) -> _Cells:
    used, places = compact(X.indices)  # There may be billions of columns.
    by_column = sparse.csr_array((X.data, places, X.indptr), (X.shape[0], len(used) or 1)).tocsc()
    clusters, firsts = cluster.take(by_column.indices), by_column.indptr[:-1]
    begins = np.diff(clusters, prepend=-1) != 0
    begins[firsts[firsts < X.nnz]] = True
    starts = np.flatnonzero(begins)
    columns = used[np.searchsorted(firsts, starts, "right") - 1]
    lengths = np.diff(starts, append=X.nnz)
    return _Cells(by_column.data, by_column.indices, starts, lengths, clusters[starts], columns)


def _distances(metric: Metric, cells: _Cells, means: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """Return each row's distance to its centre, by Minkowski, Jaccard or cosine.

    A centre can have far more entries than a row, so the metrics' own formulas, which pass over
    both, would take quadratic time. Here the centre's other entries are summed once for all rows.
    """
    own, count, exponents = cells.values, len(cluster), np.zeros(len(cluster), np.intc)
    if not isinstance(metric, Jaccard) and not all_ordinary(own):
        exponents = exponents_by_cluster(own, cluster[cells.rows], count)
        own = np.ldexp(own, -exponents[cluster[cells.rows]])
        means = np.ldexp(means, -exponents[cells.clusters])
    central = np.repeat(means, cells.lengths)

    def of_row(terms: np.ndarray) -> np.ndarray:
        return np.bincount(cells.rows, terms, count).astype(np.float64)

    def of_centre(terms: np.ndarray) -> np.ndarray:
        return np.bincount(cells.clusters, terms, count)[cluster]

    if isinstance(metric, Minkowski):
        others = of_centre(np.abs(means) ** metric.p) - of_row(np.abs(central) ** metric.p)
        powers = of_row(np.abs(own - central) ** metric.p) + np.maximum(others, 0)
        with np.errstate(over="ignore"):
            return np.ldexp(powers ** (1 / metric.p), exponents[cluster])
    if isinstance(metric, Jaccard):
        both = of_row((own != 0) & (central != 0))
        either = of_row(own != 0) + of_centre(means != 0) - both
        return (either - both) / np.maximum(either, 1)
    lengths = np.sqrt(of_row(own**2) * of_centre(means**2))
    return np.maximum(1 - of_row(own * central) / np.where(lengths > 0, lengths, 1), 0)


@np.errstate(over="ignore", invalid="ignore")
def _means_and_boxes(cells: _Cells, size: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
    """Return each cell's mean, in which each row has its share, and its low and high."""
    low, high = (way.reduceat(cells.values, cells.starts) for way in (np.minimum, np.maximum))
    has_zero = cells.lengths < size[cells.clusters]
    low[has_zero & (low > 0)] = high[has_zero & (high < 0)] = 0
    shares = shares.take(cells.rows)
    means = np.add.reduceat(cells.values * shares, cells.starts)
    if not (finite := np.isfinite(means)).all():  # Under negative weights a share can exceed 1.
        scaled = np.add.reduceat(cells.values / _HEADROOM * shares, cells.starts)
        means = np.where(finite, means, scaled * _HEADROOM)
    return [np.where(low == high, low, means), low, high]


def summarize_sparse(given: Any, labels: Array, sample_weight: Any, settings: Settings) -> Summary:
    """Summarize a CSR matrix, on the host or a GPU. The results go to where it lives."""
    if settings.backend == "cupy" and not _backends.on_device(given):
        raise ValueError('sparse rows are summarized on the host, not with backend="cupy"')
    request = Request(_backends.to_host(given), settings.on("numpy"))
    metric = request.dataset().metric  # This refuses bad values, and metrics for dense rows only.
    weights = checked_weights(request.backend, sample_weight, request.count, allow_all_zero=True)
    labels = _backends.to_host(labels)
    rows = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
    X = request.X[rows].astype(np.float64, copy=False)
    numbers, cluster, size = np.unique(labels[rows], return_inverse=True, return_counts=True)
    weights = np.ones(len(rows)) if weights is None else weights[rows]
    weight = np.bincount(cluster, weights, len(numbers)).astype(np.float64)
    weightless = weight == 0
    shares = np.where(weightless[cluster], 1, weights) / np.where(weightless, size, weight)[cluster]
    cells = _cells(X, cluster)
    by_cell = _means_and_boxes(cells, size, shares)
    points = [cells.matrix(values, (len(numbers), X.shape[1])) for values in by_cell]

    if isinstance(metric, Metric):
        distances = _distances(metric, cells, by_cell[0], cluster)
    else:
        distances = host_distances(X, cluster, points[0], settings)
    order, stops = np.lexsort((distances, cluster)), np.cumsum(size)
    radius, nearest = distances[order[stops - 1]], rows[order[stops - size]]
    with _backends.device_of(given.data):
        center, low, high = map(type(given), points)
        numbers, size, weight, radius, nearest = (
            deliver_like(given.data, column) for column in (numbers, size, weight, radius, nearest)
        )
    return Summary(numbers, size, weight, center, radius, low, high, nearest)
