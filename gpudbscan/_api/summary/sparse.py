"""The summary of sparse rows, whose centres and boxes are sparse too. The work is on the host.

A *slot* is a column of a cluster in which one of its rows has an entry.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._backends import Array, SparseMatrix
from gpudbscan._metrics import Metric
from gpudbscan._metrics.discrete import Jaccard
from gpudbscan._metrics.minkowski import Minkowski
from gpudbscan.typing import ColumnLike

from ..reading.labels import compact
from ..request import Request, deliver_like
from ..settings import Settings
from .parts import WeightedRows, total_shares
from .table import Summary, summary_of, with_arrays


class _Slots(NamedTuple):
    """The entries of rows that ascend by cluster, taken column by column and so slot by slot."""

    #: For each entry.
    values: np.ndarray
    rows: np.ndarray
    #: For each slot: its first entry, its number of entries, its cluster and its column.
    starts: np.ndarray
    lengths: np.ndarray
    clusters: np.ndarray
    columns: np.ndarray

    def matrix(self, values: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
        kept = values != 0
        return sparse.csr_array((values[kept], (self.clusters[kept], self.columns[kept])), shape)


def _slots(X: SparseMatrix, cluster: np.ndarray) -> _Slots:
    used, places = compact(X.indices)  # There may be billions of columns.
    by_column = sparse.csr_array((X.data, places, X.indptr), (X.shape[0], len(used) or 1)).tocsc()
    clusters, firsts = cluster.take(by_column.indices), by_column.indptr[:-1]
    begins = np.diff(clusters, prepend=-1) != 0
    begins[firsts[firsts < X.nnz]] = True
    starts = np.flatnonzero(begins)
    columns = used[np.searchsorted(firsts, starts, "right") - 1]
    lengths = np.diff(starts, append=X.nnz)
    return _Slots(by_column.data, by_column.indices, starts, lengths, clusters[starts], columns)


def _distances(metric: Metric, slots: _Slots, means: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """Return each row's distance to its centre, by Minkowski, Jaccard or cosine.

    A centre can have far more entries than a row, so the metrics' own formulas, which pass over
    both, would take quadratic time. Here the centre's other entries are summed once for all rows.
    """
    own, count = slots.values, len(cluster)
    if not isinstance(metric, Jaccard):  # Scale each cluster, so that its squares stay in range.
        largest = np.zeros(count)
        np.maximum.at(largest, slots.clusters, np.maximum.reduceat(np.abs(own), slots.starts))
        exponents = np.frexp(largest)[1]
        own = np.ldexp(own, -exponents[slots.clusters].repeat(slots.lengths))
        means = np.ldexp(means, -exponents[slots.clusters])
    central = np.repeat(means, slots.lengths)

    def of_row(terms: np.ndarray) -> np.ndarray:
        return np.bincount(slots.rows, terms, count).astype(np.float64)

    def of_centre(terms: np.ndarray) -> np.ndarray:
        return np.bincount(slots.clusters, terms, count)[cluster]

    if isinstance(metric, Minkowski):
        others = of_centre(np.abs(means) ** metric.p) - of_row(np.abs(central) ** metric.p)
        powers = of_row(np.abs(own - central) ** metric.p) + np.maximum(others, 0)
        return np.ldexp(powers ** (1 / metric.p), exponents[cluster])
    if isinstance(metric, Jaccard):
        both = of_row((own != 0) & (central != 0))
        either = of_row(own != 0) + of_centre(means != 0) - both
        return (either - both) / np.maximum(either, 1)
    lengths = np.sqrt(of_row(own**2) * of_centre(means**2))
    return np.maximum(1 - of_row(own * central) / np.where(lengths > 0, lengths, 1), 0)


def _means_and_boxes(slots: _Slots, size: Array, shares: Array, totals: Array) -> list[Array]:
    """Return each slot's mean, low and high, given each row's share and each cluster's total."""
    low, high = (way.reduceat(slots.values, slots.starts) for way in (np.minimum, np.maximum))
    has_zero = slots.lengths < size[slots.clusters]
    low[has_zero & (low > 0)] = high[has_zero & (high < 0)] = 0
    sums = np.add.reduceat(slots.values * shares.take(slots.rows), slots.starts)
    return [np.where(low == high, low, sums / totals[slots.clusters]), low, high]


@np.errstate(all="ignore")  # Rows may be farther apart than the largest float.
def summarize_sparse(
    given: SparseMatrix, labels: Array, sample_weight: ColumnLike | None, settings: Settings
) -> Summary:
    """Summarize a CSR matrix, on the host or a GPU. The results go to where it lives."""
    if settings.backend == "cupy" and not _backends.on_device(given):
        raise ValueError('sparse rows are summarized on the host, not with backend="cupy"')
    request = Request(_backends.to_host(given), settings.on("numpy"))
    metric = request.dataset().metric  # This refuses bad values, and metrics for dense rows only.
    part, X = WeightedRows(request, labels, sample_weight), request.X.astype(np.float64, copy=False)
    weights = None if sample_weight is None else part.weigh()
    size, rows = part.size, part.members.rows[part.members.starts[0] :]
    shares, cluster = np.broadcast_to(part.shares(weights), len(labels)), part.cluster[rows]
    slots = _slots(X[rows], cluster)
    by_slot = _means_and_boxes(slots, size, shares[rows], total_shares(weights, size))
    center, low, high = (slots.matrix(values, (len(size), X.shape[1])) for values in by_slot)
    if isinstance(metric, Metric):
        distances = np.empty(len(labels))
        distances[rows] = _distances(metric, slots, by_slot[0], cluster)
    else:
        distances = part.host_distances(X, center)
    measured = part.sum_up(distances, shares.copy(), distances)
    found = summary_of(measured, size, weights, center, low, high)
    kind: type = type(given)
    return with_arrays(
        found, lambda array: kind(array) if array.ndim == 2 else deliver_like(given.data, array)
    )
