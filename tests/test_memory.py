"""The bound on memory, for each kind of input and each entry point.

Beyond its input and what it returns, a call may take two float64 copies of the stored values with
their indices (none of a precomputed matrix), 100 bytes for each row, and `memory_limit`.
"""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from gpudbscan import DBSCAN, HDBSCAN, dbscan, dbscan_batch, dbscan_sweep, k_distances
from gpudbscan._backends.cpu import cache
from tests.support import blobs

LIMIT = 1_000_000
OPTIONS = {"memory_limit": LIMIT, "backend": "numpy", "n_jobs": 2}


def _bytes_of(result):
    if sparse.issparse(result):
        return _bytes_of([result.data, result.indices, result.indptr])
    if isinstance(result, list | tuple):
        return sum(map(_bytes_of, result))
    if hasattr(result, "labels_"):
        return _bytes_of([value for name, value in vars(result).items() if name.endswith("_")])
    return getattr(result, "nbytes", 0)


def _copies(X):
    return 2 * (8 + X.indices.itemsize) * X.nnz if sparse.issparse(X) else 16 * X.size


def _measured(call, X):
    """Return a call's result and its peak. Compiling takes memory too, so such a call is redone."""
    while True:
        with mock.patch.object(cache, "address_of", wraps=cache.address_of) as compiled:
            tracemalloc.start()
            try:
                result, peak = call(X), tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()
        if not compiled.called:
            return result, peak


def assert_bounded(call, X, copies=None, per_row=100):
    call(X)
    result, peak = _measured(call, X)
    allowed = (_copies(X) if copies is None else copies) + per_row * X.shape[0] + LIMIT
    assert peak - _bytes_of(result) <= allowed


def _sparse_rows(count, length, columns=20_000, dtype=float):
    """Random rows, the first of which comes ten times."""
    rng = np.random.default_rng(0)
    where = np.repeat(np.arange(count), length), rng.integers(columns, size=count * length)
    X = sparse.csr_matrix((rng.integers(1, 9, count * length), where), (count, columns), dtype)
    return X[np.maximum(np.arange(count) - 9, 0)]


@pytest.mark.parametrize(
    ("count", "length", "dtype", "eps"),
    [
        (8000, 60, float, 0.2),
        (8000, 60, float, 0.9),
        (8000, 60, "i4", 0.02),
        (30_000, 3, float, 0.3),
    ],
)
def test_sparse_rows(count, length, dtype, eps):
    X = _sparse_rows(count, length, dtype=dtype)
    assert_bounded(lambda X: dbscan(X, eps, metric="cosine", **OPTIONS), X)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize(("dtype", "order"), [(float, "C"), (float, "F"), ("i4", "C")])
def test_wide_rows(metric, dtype, order):
    X = np.asarray(10 * blobs(10_000, 128, centres=50), dtype, order)
    eps = 100 if metric == "euclidean" else 0.01
    assert_bounded(lambda X: dbscan(X, eps, metric=metric, **OPTIONS), X)


@pytest.mark.parametrize(("columns", "values", "eps"), [(8, 20, 0.25), (256, 2, 0.05)])
def test_codes_and_bits(columns, values, eps):
    X = np.random.default_rng(0).integers(0, values, (20_000, columns), np.int32)
    assert_bounded(lambda X: dbscan(X, eps, metric="hamming", **OPTIONS), X)


ENTRY_POINTS = {
    "estimator": lambda X: DBSCAN(0.05, **OPTIONS).fit(X),
    "every pair is near": lambda X: dbscan(X, 100, **OPTIONS),
    "large min_samples": lambda X: dbscan(X, 0.5, min_samples=2000, **OPTIONS),
    "weights": lambda X: dbscan(X, 0.05, sample_weight=0.3, border="nearest", **OPTIONS),
    "sizes": lambda X: dbscan(X, 0.05, min_cluster_size=9, numbering="size", **OPTIONS),
    "predict": lambda X: DBSCAN(0.05, **OPTIONS).fit(X).predict(X),
    "sweep": lambda X: dbscan_sweep(X, [0.5, 0.05, 0.02], **OPTIONS),
    "groups": lambda X: dbscan_batch(X, 0.05, groups=np.arange(len(X)) // 3, **OPTIONS),
    "k_distances": lambda X: k_distances(X, 50, **OPTIONS),
}


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_entry_points(name):
    assert_bounded(ENTRY_POINTS[name], blobs(60_000, 2))


@pytest.mark.parametrize("sizes", [(5, 30), (5, 100), (2, 2)])
def test_the_hierarchy_takes_200_bytes_a_row(sizes):
    assert_bounded(HDBSCAN(*sizes, **OPTIONS).fit, blobs(60_000, 2), per_row=200)


MATRICES = {
    "dense": lambda D: D,
    "fortran": np.asfortranarray,
    "just below zero": lambda D: D - 1e-16,
    "directed": lambda D: sparse.csr_matrix(np.triu(D)),
}


@pytest.mark.parametrize("name", MATRICES)
def test_a_precomputed_matrix_is_not_copied(name):
    X = blobs(1200, 2)
    D = MATRICES[name](cdist(X, X))
    assert_bounded(lambda D: dbscan(D, 0.3, metric="precomputed", **OPTIONS), D, copies=0)


def test_a_metric_on_the_host():
    assert_bounded(lambda X: dbscan(X, 3, metric="braycurtis", **OPTIONS), blobs(700, 4))
