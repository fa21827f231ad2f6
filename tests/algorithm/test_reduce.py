"""Leaving rows out of the index changes no label."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gpudbscan import dbscan, dbscan_sweep
from gpudbscan._algorithm.dbscan.indexer import reduce_rows
from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._search import prepare
from tests.support import (
    assert_matches_reference,
    assert_same,
    blobs,
    borders,
    draw_eps,
    fit,
    generators,
    point_sets,
)


@pytest.fixture
def _always(tune):
    tune(fewest_rows_to_thin=0, bin_fill=1 / 2000)


def _indexed(X, eps, min_samples=5, **settings):
    prepared = prepare(Request(X, Settings(**settings)).dataset(), eps)
    return len(reduce_rows(prepared, min_samples).rows)


@pytest.mark.usefixtures("_always")
@pytest.mark.parametrize("columns", [1, 2, 3])
@given(data=st.data())
def test_clumps_with_ties_and_strays(backend, columns, data):
    X = data.draw(point_sets(columns, most=500))
    eps = draw_eps(data, X) * data.draw(st.sampled_from([1, 1, 3]))
    rules = {"min_samples": data.draw(st.integers(1, 20)), "border": data.draw(borders)}
    assert_matches_reference(X, eps, backend, **rules)


@pytest.mark.usefixtures("_always")
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@given(rng=generators, gap=st.floats(0.7, 1.5), min_samples=st.integers(2, 30))
def test_dense_squares_about_eps_apart(backend, metric, rng, gap, min_samples):
    X = rng.random((600, 2)) * rng.uniform(0.1, 2, 2)
    X[:300] = -X[:300] - rng.permutation([gap, rng.uniform(0, gap)])
    X[rng.integers(600, size=6)] = rng.normal(0, 2, (6, 2))  # Most lie beyond the table's rim.
    assert_matches_reference(X, 1.0, backend, metric=metric, min_samples=min_samples)


@pytest.mark.parametrize("length", np.arange(2, 3, 0.125))
def test_a_border_point_at_eps_keeps_its_only_core(backend, length):
    X = np.zeros((10_000, 2))
    X[:, 0] = np.random.default_rng(0).uniform(0, length, len(X))
    X[::2, 0] += 9  # The bins must reach past the border point.
    X[-3:, 0] = length, length + 1, 6
    assert _indexed(X, 1.0, backend=backend) < len(X) / 2
    assert fit(X, 1.0, backend=backend)[1][-3:].tolist() == [1, 1, -1]


def test_dense_blobs_are_thinned_by_default(backend):
    X = blobs(20_000, 2, spread=0.4)
    assert _indexed(X, 0.7, backend=backend) < len(X) / 2
    assert_same(fit(X, 0.7, backend=backend), fit(X, 0.7, backend="numpy", sample_weight=1))
    assert_same(fit(X, 0.7, backend=backend, engine="tile"), fit(X, 0.7, backend=backend))


@pytest.mark.parametrize("n_jobs", [2, 3, 7])
def test_threads_that_count_apart_leave_out_the_same_rows(n_jobs):
    X = blobs(100_001, 2, spread=0.4)
    assert _indexed(X, 0.7, backend="numpy", n_jobs=n_jobs) == _indexed(X, 0.7, n_jobs=1)
    assert_same(fit(X, 0.7, backend="numpy", n_jobs=n_jobs), fit(X, 0.7, n_jobs=1))


def test_copies_are_left_out_between_clusters_too(backend):
    X = np.random.default_rng(0).integers(0, 12, (20_000, 2)) * 1.0
    assert _indexed(X, 0.99, backend=backend) == 144
    assert fit(X, 0.99, backend=backend)[1].max() == 143
    assert fit(X, 1.0, backend=backend)[1].max() == 0


def test_a_sweep_does_not_reuse_a_thinned_index(backend):
    X, radii = blobs(20_000, 2, spread=0.4), [0.7, 0.6, 0.5]
    for labels, eps in zip(dbscan_sweep(X, radii, backend=backend), radii, strict=True):
        assert np.array_equal(labels, dbscan(X, eps, backend="numpy")[1])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@given(rng=generators, min_samples=st.integers(1, 12), border=borders)
def test_copies_of_sparse_rows(backend, metric, rng, min_samples, border):
    distinct = rng.integers(0, 3, (25, 6)) * (rng.random((25, 6)) < 0.3)
    X = sparse.csr_matrix(distinct[rng.zipf(1.3, 150) % 25] * 1.0)
    eps = 1.0 if metric == "euclidean" else rng.choice([0.1, 0.3, 1.0])
    assert_matches_reference(X, eps, backend, metric=metric, min_samples=min_samples, border=border)


def test_only_min_samples_copies_of_a_sparse_row_are_indexed(backend):
    X = sparse.csr_matrix(np.tile([[1.0, 0, 2], [0, 0, 0]], (5000, 1)))
    assert _indexed(X, 0.5, backend=backend) == 10
    labels = dbscan_sweep(X, [3, 0.5], backend=backend)
    assert labels.tolist() == [[0, 0] * 5000, [0, 1] * 5000]
