"""Searches without a radius, where the screen cannot tell the references apart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpudbscan import HDBSCAN, k_distances, spanning_tree
from gpudbscan._verify.reference_distances import distances_by_row
from tests.support import blobs

#: With leaves of 32, the tree then has nodes above its leaves.
ROWS = 1300
METRICS = {
    "euclidean": {},
    "weighted": {"metric": "sqeuclidean", "metric_params": {"w": [2, 0.3]}},
    "periodic": {"metric": "manhattan", "boxsize": [0, 100]},
    "chebyshev": {"metric": "chebyshev"},
    "p=1.5": {"metric": "minkowski", "metric_params": {"p": 1.5}},
    "weighted p=3": {"metric": "minkowski", "metric_params": {"p": 3, "w": [2, 0.3]}},
    "mahalanobis": {"metric": "mahalanobis", "metric_params": {"VI": [[2, -1], [-1, 3]]}},
    "singular": {"metric": "mahalanobis", "metric_params": {"VI": [[1, 1], [1, 1]]}},
    "cosine": {"metric": "cosine"},
}


def all_distances(X, metric="euclidean", metric_params=None, boxsize=None):
    count, row = distances_by_row(X, 1.0, metric, metric_params, None, boxsize)
    return np.array([row(i) for i in range(count)])


def untidy(rows):
    """Blobs with a fill value, rows of zeros, a crowd of near copies, and a far group."""
    rng, X = np.random.default_rng(0), blobs(rows, 2) % 100
    kind = rng.integers(10, size=rows)
    X[kind == 0, 0], X[kind == 1] = 1e20, 0
    X[kind == 2] = 7 + 1e-9 * rng.random(X[kind == 2].shape)
    X[kind == 3, 0] -= 9999
    return X


def assert_exact(X, backend, **options):
    D = all_distances(X, **options)
    # The reference's powers and sines may differ in the last bit.
    close = {"rtol": 1e-13, "atol": 1e-15 * (options.get("metric") == "cosine")}
    for k in (4, 200):
        assert_allclose(
            k_distances(X, k, backend=backend, **options), np.sort(D)[:, k - 1], **close
        )
    expected = spanning_tree(D, 4, metric="precomputed")[1]
    assert_allclose(spanning_tree(X, 4, backend=backend, **options)[1], expected, **close)


@pytest.mark.parametrize("name", METRICS)
def test_ties_and_near_copies(tune, name):
    tune(widest_leaf=32)
    assert_exact(untidy(ROWS), "numpy", **METRICS[name])


@pytest.mark.parametrize("name", ["euclidean", "p=1.5", "mahalanobis"])
def test_the_same_on_a_device(device, name):
    X, options = untidy(ROWS), METRICS[name]
    found = spanning_tree(X, 4, backend=device, **options)[1]
    assert_allclose(found, spanning_tree(X, 4, backend="numpy", **options)[1], rtol=1e-13)


@pytest.mark.parametrize("name", ["weighted p=3", "mahalanobis"])
@pytest.mark.parametrize("share", [0.01, 0.6])
@pytest.mark.parametrize("fills", [[1e20], [1e7, -1e12, 3e38]])
def test_few_and_many_fill_values(tune, name, share, fills):
    tune(widest_leaf=32)
    rng, X = np.random.default_rng(0), blobs(ROWS, 2)
    X = np.where(rng.random(X.shape) < share, rng.choice(fills, X.shape), X)
    assert_exact(X, "numpy", **METRICS[name])


def test_places_all_over_the_earth(tune):
    tune(widest_leaf=32)
    rng, towns = np.random.default_rng(0), [[0.7, -1.3], [-0.7, np.pi - 1.3], [0.6, -2], [0, 0]]
    X = rng.choice(towns, ROWS) + rng.normal(size=(ROWS, 2)) / 1e4
    assert_exact(X, "numpy", metric="haversine")


@pytest.mark.parametrize("columns", [2, 50])
def test_far_new_points_find_their_lightest_edges(backend, columns):
    X, rng = blobs(300, columns), np.random.default_rng(0)
    X[:20, 0] += (
        1e5 * (columns == 2) + 300
    )  # This cluster is born so far out that all are in reach.
    new = (
        rng.normal(size=(60, columns)) * np.geomspace(10, 1e4 if columns == 2 else 30, 60)[:, None]
    )
    new[::9, 0] = 1e20
    model = HDBSCAN(15, 1, backend=backend).fit(X).recluster(cluster_selection_epsilon=200)
    lengths = all_distances(np.r_[X, new])[300:, :300]
    nearest, birth = model.labels_[lengths.argmin(axis=1)], model.linkage_[-1, 2]
    expected = np.where(lengths.min(axis=1) < birth, nearest, -1)
    assert (expected >= 0).sum() > 30
    assert_array_equal(model.predict(new), expected)


@pytest.mark.parametrize("name", ["weighted", "weighted p=3", "mahalanobis"])
def test_fill_values_take_linear_time(name):
    """Measuring every pair would take minutes."""
    X = untidy(150_000)
    model = HDBSCAN(1000, 5, **METRICS[name]).fit(X)
    assert len(set(model.labels_[X[:, 0] == 0])) == 1
    assert (model.predict(X - [1e30, 0]) == -1).all()
