"""Fill values, outliers and far groups: the labels are exact, and the work stays linear."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpudbscan import DBSCAN, dbscan_batch, k_distances, reference_dbscan
from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._backends.survey import column_extremes, spread_rows
from gpudbscan._search import prepare
from tests.support import (
    all_distances,
    assert_matches_reference,
    draw_eps,
    draw_rules,
    generators,
    point_sets,
)

FILLS = [-9999, 2**31 - 1, -1e20, 3e38, 1e150]


def _coordinates(X, eps, **settings):
    return prepare(Request(X, Settings(**settings)).dataset(), eps).coordinates


def _spoiled(data, X):
    """Give some cells a fill value, move a group far away, and scatter a few rows."""
    rng, X = data.draw(generators), X.copy()
    X[rng.random(len(X)) < data.draw(st.sampled_from([0, 0.01, 0.5]))] += rng.choice(
        [300, -1e6, 1e12]
    )
    strays = rng.random(len(X)) < data.draw(st.sampled_from([0, 0.03]))
    X[strays] *= 10.0 ** rng.uniform(0, 4, (strays.sum(), 1))
    X[rng.random(X.shape) < data.draw(st.sampled_from([0.01, 0.2, 0.7]))] = rng.choice(FILLS)
    return X


@pytest.mark.parametrize("columns", [2, 5])
@given(data=st.data())
def test_fits(backend, columns, data):
    clean = data.draw(point_sets(columns, most=500))
    X, weights = _spoiled(data, clean), data.draw(st.sampled_from([None, np.arange(columns) * 4.0]))
    metric = {"metric": "minkowski", "metric_params": None if weights is None else {"w": weights}}
    assert_matches_reference(
        X, draw_eps(data, clean, **metric), backend, **metric, **draw_rules(data, len(X))
    )


@given(data=st.data())
def test_queries_batches_and_k_distances(backend, data):
    clean = data.draw(point_sets(2, most=300))
    X, eps = _spoiled(data, np.vstack([clean, clean + 0.3])), draw_eps(data, clean)
    model, distances = (
        DBSCAN(eps, min_samples=2, backend=backend).fit(X[::2]),
        all_distances(X, "euclidean"),
    )
    near = distances[:, ::2][:, model.core_sample_indices_] <= eps
    labels = model.labels_[model.core_sample_indices_]
    assert model.predict(X).tolist() == [min(labels[row], default=-1) for row in near]
    found = dbscan_batch([X[::2], X], [eps, 3 * eps], min_samples=2, backend=backend)
    assert_array_equal(found[0], model.labels_)
    assert_array_equal(found[1], reference_dbscan(X, 3 * eps, min_samples=2)[1])
    assert_array_equal(k_distances(X, 2, backend=backend), np.sort(distances)[:, 1])


@pytest.mark.parametrize(("dtype", "fill"), [(np.int64, -(2**63)), (np.uint64, 2**64 - 9)])
def test_integer_fills_keep_their_small_differences(backend, dtype, fill):
    X = np.random.default_rng(0).integers(0, 200, (600, 2)).astype(dtype)
    X[::6, 0] = dtype(fill) + X[::6, 0] % 9
    assert_matches_reference(X, 5, backend, min_samples=3)
    assert _coordinates(X, 5, backend=backend).dtype is np.float32
    unbounded = _coordinates(X, np.inf, backend=backend)
    assert max(unbounded.noise, unbounded.voids.error * unbounded.gain) < 1e-3


def test_a_group_that_the_sample_misses_gets_cells_of_its_own(backend):
    X = np.random.default_rng(0).uniform(0, 40, (3000, 2))
    unseen = np.setdiff1d(np.arange(len(X)), spread_rows(len(X), 256))[::4]
    X[unseen] = X[unseen] / 2 + 1e7
    assert_matches_reference(X, 1, backend)
    coordinates = _coordinates(X, 1, backend=backend)
    assert np.abs(coordinates.extremes).max() < min(200, coordinates.clamp)


def test_data_without_voids_is_left_alone():
    assert _coordinates(np.random.default_rng(0).normal(size=(5000, 3)), 1e-3).voids is None


@pytest.mark.parametrize("shape", [(5, 3), (40_001, 1), (400_003, 3), (131, 300), (3, 20_000)])
def test_column_extremes(backend, shape):
    X = np.random.default_rng(0).normal(size=shape)
    X[::2, 0], X[-1, -1] = np.nan, 99
    on = Request(X, Settings(backend=backend)).backend
    assert_array_equal(column_extremes(on, on.xp.asarray(X)), [np.nanmin(X, 0), np.nanmax(X, 0)])
