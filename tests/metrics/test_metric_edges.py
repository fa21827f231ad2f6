"""Singular covariances, radii in the wrong unit, the walls of a box, and other edges of metrics."""

import numpy as np
import pytest
import sklearn.cluster

from gpudbscan import (
    DBSCAN,
    CentroidDBSCAN,
    dbscan,
    dbscan_batch,
    dbscan_sweep,
    reference_dbscan,
    suggest_eps,
    verify,
)
from gpudbscan._text.selection import all_distances
from tests.support import assert_same, blobs

from .test_metrics import HOST

MAHALANOBIS = {"eps": 0.3, "min_samples": 4, "metric": "mahalanobis"}
REDUNDANT = {
    "sum": lambda a, b: [a + b],
    "sum in another unit": lambda a, b: [1e6 * (a - 3 * b) + 1e8],
    "copies": lambda a, b: [a, b, a],
    "constants": lambda a, b: [0 * a + 0.1, 0 * a],
}


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("extra", REDUNDANT)
def test_dependent_columns_add_nothing(backend, extra, dtype):
    for seed in range(40 if backend == "numpy" else 2):
        pair = np.random.default_rng(seed).normal(size=(200, 2)).astype(dtype)
        X = np.column_stack([pair, *REDUNDANT[extra](*pair.T)])
        expected = reference_dbscan(pair, **MAHALANOBIS)
        model = DBSCAN(backend=backend, **MAHALANOBIS).fit(X)
        assert_same((model.core_sample_indices_, model.predict(X)), expected)
        assert_same(reference_dbscan(X, **MAHALANOBIS), expected)


@pytest.mark.parametrize(
    ("dtype", "offset", "stored"), [("f4", 1000, "f4"), ("f4", 1000, "f8"), ("f8", 1.7e9, "f8")]
)
def test_dependent_columns_add_nothing_far_from_zero(dtype, offset, stored):
    for seed in range(15):
        pair = (np.random.default_rng(seed).normal(size=(200, 2)) + offset).astype(dtype)
        X = np.c_[pair, pair.sum(axis=1)].astype(stored)
        for cluster in dbscan, reference_dbscan:
            assert_same(cluster(X, **MAHALANOBIS), reference_dbscan(pair, **MAHALANOBIS))


@pytest.mark.parametrize("spread", [0.2, 1, 30])
def test_coarse_coordinates_are_not_taken_for_dependent_ones(spread):
    north, a, b = np.random.default_rng(0).normal(size=(3, 400))
    X = np.c_[5e6 + spread * north, a, a + b / 1000].astype("f4")
    given = {"VI": np.linalg.inv(np.cov(X.astype(float).T))}
    expected = reference_dbscan(X, metric_params=given, **MAHALANOBIS)
    assert expected[1].max() > 0
    for cluster in dbscan, reference_dbscan:
        assert_same(cluster(X, **MAHALANOBIS), expected)


def test_a_singular_covariance_may_be_given():
    pair = np.random.default_rng(0).normal(size=(200, 2))
    X = np.c_[pair, pair.sum(axis=1)]
    found = dbscan(X, metric_params={"V": np.cov(X.T)}, **MAHALANOBIS)
    assert_same(found, reference_dbscan(pair, **MAHALANOBIS))


def test_a_thin_direction_is_not_taken_for_a_dependent_one():
    random = np.random.default_rng(0)
    start, length = random.uniform(0, 3e7, 200), random.normal(600, 30, 200)
    found = dbscan(np.c_[start, start + length], **MAHALANOBIS)
    assert_same(found, reference_dbscan(np.c_[start, length], **MAHALANOBIS))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_estimates_keep_the_differences_of_large_integers(metric):
    X = 1_700_000_000 * 10**9 + np.array([[0], [1], [100], [101]])
    for cluster in dbscan, reference_dbscan:
        assert cluster(X, 0.1, min_samples=2, metric=metric)[1].tolist() == [0, 0, 1, 1]


def test_a_radius_in_metres_is_refused_with_the_conversion():
    X, sphere = np.radians([[40.7, -74], [-33.9, 151.2]]), {"metric": "haversine"}
    for call in (
        lambda: DBSCAN(50, **sphere).fit(X),
        lambda: dbscan_sweep(X, [0.1, 50], **sphere),
        lambda: dbscan_batch([X, X], [1, 50], **sphere),
        lambda: verify(X, 50, **sphere),
        lambda: CentroidDBSCAN(50, **sphere).fit(X),
    ):
        with pytest.raises(ValueError, match=r"50 m is eps=50 / 6_371_008\.8"):
            call()
    assert dbscan(X, np.pi, min_samples=2, **sphere)[1].tolist() == [0, 0]


def test_chosen_radii_stay_on_the_sphere():
    X = np.array([[0, 0], [0, 3.0], [1.5, 1.5], [-1.5, 0]])
    assert suggest_eps(X, 4, metric="haversine") <= np.pi
    assert CentroidDBSCAN(metric="haversine", n_clusters=1, min_samples=4).fit(X).eps_ <= np.pi


@pytest.mark.parametrize(("dtype", "box"), [("f4", 100), ("f4", 0.1), ("f8", 0.1), ("i8", 100)])
def test_the_far_wall_of_a_box_is_zero(backend, dtype, box):
    X = np.array([[box, box], [0, box], [box / 2, box], [0, 0]], dtype)
    options = {"min_samples": 2, "boxsize": [box, 0]}
    model = DBSCAN(1e-30, backend=backend, **options).fit(X)
    assert model.labels_.tolist() == model.predict(X).tolist() == [0, 0, -1, -1]
    assert reference_dbscan(X, 1e-30, **options)[1].tolist() == [0, 0, -1, -1]
    assert X[0, 0] > 0


def test_dask_shares_these_rules():
    da = pytest.importorskip("dask.array")
    from gpudbscan.dask import dbscan

    X = da.from_array(np.array([[-1e-6], [50], [0.5]], np.float32) % 100, chunks=1)
    assert dbscan(X, 1, min_samples=2, boxsize=100, part_rows=1)[1].compute().tolist() == [0, -1, 0]
    with pytest.raises(ValueError, match="radians"):
        dbscan(da.zeros((2, 2)), 50, metric="haversine")


@pytest.mark.parametrize("metric", HOST)
def test_the_reference_takes_negative_values_and_zero_rows(metric):
    X = np.round(blobs(60, 6) / 4)
    X[:3] = 0
    for eps in 0.21, 0.41:
        found = dbscan(X, eps, min_samples=3, metric=metric)
        assert_same(reference_dbscan(X, eps, min_samples=3, metric=metric), found)


def test_bray_curtis_is_scikit_learns_on_negative_values():
    X, options = blobs(100, 3, spread=3), {"metric": "braycurtis", "min_samples": 3}
    expected = sklearn.cluster.dbscan(X, 0.2, algorithm="brute", **options)
    assert_same(reference_dbscan(X, 0.2, **options), expected)
    between_centroids = all_distances(X, "braycurtis", None)
    assert_same(dbscan(between_centroids, 0.2, min_samples=3, metric="precomputed"), expected)


@pytest.mark.parametrize("metric", ["mahalanobis", "hamming"])
def test_an_odd_query_does_not_slow_later_ones(backend, tune, metric):
    tune(engine="tile")
    X = (blobs(200, 3) > 0) * 1.0 if metric == "hamming" else blobs(200, 3)
    model = DBSCAN(0.3, metric=metric, backend=backend).fit(X)
    assert model.predict([[1e30, 0, 0]]).tolist() == [-1]
    (fitted,) = model._predictor.indexes.values()
    classifier = fitted.classifier
    search = classifier.index.search(0.3, classifier.index.backend.xp.asarray(X))
    assert search.pair_test.inner > 0  # The screen can still confirm neighbours.
    assert np.array_equal(model.predict(X), model.labels_)


def test_p_given_twice_warns_once_at_the_fit():
    X = blobs(100, 2)
    with pytest.warns(SyntaxWarning, match="found in metric_params") as caught:
        model = DBSCAN(metric="minkowski", p=3, metric_params={"p": 1}).fit(X)
    assert [warning.filename for warning in caught] == [__file__]
    assert np.array_equal(model.predict(X), reference_dbscan(X, metric="manhattan")[1])
