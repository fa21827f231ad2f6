"""Every metric and input kind against the reference, and the reference against scikit-learn."""

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from gpudbscan import DBSCAN, dbscan, reference_dbscan
from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._backends.cpu.backend import NumpyBackend
from gpudbscan._metrics import TUNED
from tests.support import (
    assert_matches_reference,
    assert_same,
    blobs,
    draw_eps,
    draw_rules,
    generators,
    point_sets,
)


def _positive(columns):
    return np.linspace(0.25, 4, columns)


METRICS = {
    "sqeuclidean": lambda d: {"metric": "sqeuclidean"},
    "manhattan": lambda d: {"metric": "manhattan"},
    "chebyshev": lambda d: {"metric": "chebyshev"},
    "p3": lambda d: {"metric": "minkowski", "p": 3},
    "p0.5": lambda d: {"metric": "minkowski", "p": 0.5},
    "p40": lambda d: {"metric": "minkowski", "p": 40},
    "weighted": lambda d: {"metric": "minkowski", "metric_params": {"w": np.arange(d) * 2.0}},
    "weighted-p1.5": lambda d: {
        "metric": "minkowski",
        "metric_params": {"p": 1.5, "w": _positive(d)},
    },
    "seuclidean": lambda d: {"metric": "seuclidean", "metric_params": {"V": _positive(d)}},
    "mahalanobis": lambda d: {
        "metric": "mahalanobis",
        "metric_params": {"VI": np.diag(_positive(d)) + 1},
    },
    "singular": lambda d: {"metric": "mahalanobis", "metric_params": {"VI": np.ones((d, d))}},
    "cosine": lambda d: {"metric": "cosine"},
    "correlation": lambda d: {"metric": "correlation"},
    "hamming": lambda d: {"metric": "hamming"},
    "jaccard": lambda d: {"metric": "jaccard"},
}
#: Libraries round `pow` and `sin` differently, so these radii stay clear of exact ties.
_INEXACT = ("p3", "p0.5", "p40", "weighted-p1.5")
HOST = sorted(set(sklearn.neighbors.VALID_METRICS["brute"]) - set(TUNED) - {"precomputed"})


def _near(data, eps):
    return eps * (1 + data.draw(st.sampled_from([-1e-11, 1e-11])))


@pytest.mark.parametrize("columns", [3, 14])
@pytest.mark.parametrize("name", METRICS)
@given(data=st.data())
def test_tuned_metric(backend, name, columns, data):
    X, metric = data.draw(point_sets(columns, most=100)), METRICS[name](columns)
    if name in ("jaccard", "cosine", "correlation") or (name == "hamming" and len(X) % 2):
        X = np.maximum(X, 0) if name != "hamming" else (X > 0) * 1.0
    eps = draw_eps(data, X, **metric)
    eps = _near(data, eps) if name in _INEXACT else eps
    assert_matches_reference(X, eps, backend, **metric, **draw_rules(data, len(X)))


@pytest.mark.parametrize("name", ["mahalanobis", "singular"])
@given(data=st.data())
def test_far_rows_do_not_widen_the_mahalanobis_band(backend, name, data):
    X, metric = data.draw(point_sets(3)), METRICS[name](3)
    eps = draw_eps(data, X, **metric)
    X[: len(X) // 4, 0] += data.draw(st.sampled_from([1e5, 1e12, 1e30]))
    assert_matches_reference(X, eps, backend, **metric, min_samples=2)
    embedding = Request(X, Settings(**metric)).metric.embed(NumpyBackend(), X, eps)
    assert embedding.error < eps + 10


@pytest.mark.parametrize("other", [0, 1e151, 1e300, 1.7e308])
def test_a_far_mahalanobis_query_does_not_depend_on_its_batch(backend, other):
    options = {"metric": "mahalanobis", "metric_params": {"VI": np.eye(3)}, "backend": backend}
    model = DBSCAN(1, min_samples=2, **options).fit([[0.0, 0, 0]] * 5 + [[1e140, 0, 0]] * 2)
    assert model.predict([[1e140, 0, 0], [other, 9, 0]]).tolist() == [1, -1]


@given(data=st.data())
def test_haversine(backend, engine, data):
    place = data.draw(st.sampled_from([(0, np.pi), (1.5, 0), (-0.7, 100.0)]))
    X = data.draw(point_sets(2)) * data.draw(st.sampled_from([1e-6, 5e-3, 0.3])) + place
    X[:, 0] = X[:, 0].clip(-np.pi / 2, np.pi / 2)
    eps = _near(data, draw_eps(data, X, metric="haversine"))
    assert_matches_reference(
        X, eps, backend, engine, metric="haversine", **draw_rules(data, len(X))
    )


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@given(data=st.data())
def test_periodic_box(backend, metric, data):
    box = data.draw(st.sampled_from([8.0, [5.0, 0, 1.0], [0.5, 3.0, 100.0]]))
    X = data.draw(point_sets(3))
    X = np.where(np.greater(box, 0), (X + 100) % np.where(np.greater(box, 0), box, 1), X)
    eps = draw_eps(data, X, metric=metric, boxsize=box)
    assert_matches_reference(
        X, eps, backend, metric=metric, boxsize=box, **draw_rules(data, len(X))
    )


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
@given(data=st.data())
def test_sparse_features(backend, metric, data):
    X, rng = data.draw(point_sets(12)), data.draw(generators)
    X = sparse.csr_matrix(np.where(X > 0.25, X, 0) * rng.choice([1, -1], 12))
    limit, rules = data.draw(st.sampled_from([None, 100])), draw_rules(data, X.shape[0])
    eps = draw_eps(data, X, metric=metric)
    assert_matches_reference(X, eps, backend, memory_limit=limit, metric=metric, **rules)


@pytest.mark.parametrize("form", ["dense", "fortran", "sparse"])
@given(data=st.data())
def test_precomputed(backend, form, data):
    X, rng = data.draw(point_sets(2, most=80)), data.draw(generators)
    D = cdist(X, X)
    if data.draw(st.booleans()):
        D += rng.integers(0, 2, D.shape) * rng.integers(0, 3, D.shape)
    eps = draw_eps(data, D, metric="precomputed")
    if form == "sparse":
        stored = np.nonzero(1.5 * eps >= D)
        D = sparse.coo_matrix((D[stored], stored), D.shape)
    D = np.asfortranarray(D) if form == "fortran" else D
    limit, rules = data.draw(st.sampled_from([None, 1000])), draw_rules(data, len(X))
    assert_matches_reference(D, eps, backend, memory_limit=limit, metric="precomputed", **rules)


def test_a_directed_chain_in_any_order(backend):
    order = np.random.default_rng(0).permutation(3000)
    graph = sparse.csr_matrix((np.ones(2999), (order[:-1], order[1:])), (3000, 3000))
    assert_matches_reference(graph, 1, backend, metric="precomputed", min_samples=1)


def _not_a_metric(a, b):
    return np.abs(a - b).min()


@pytest.mark.parametrize("memory_limit", [None, 5000])
@pytest.mark.parametrize("metric", [*HOST, _not_a_metric])
def test_host_metric(metric, memory_limit):
    X = np.maximum(blobs(90, 9, spread=2), 0) + (
        0 if isinstance(metric, str) else blobs(90, 9, seed=1)
    )
    _, distances = _rows(X, metric)
    eps = np.nanquantile(distances[distances > 0], 0.05) * (1 + 1e-7)
    for border in ("first", "nearest"):
        assert_matches_reference(X, eps, "auto", None, memory_limit, metric=metric, border=border)


def _rows(X, metric, **options):
    from gpudbscan._verify.reference_distances import distances_by_row

    count, row = distances_by_row(
        X, 1.0, metric, *map(options.get, ("metric_params", "p", "boxsize"))
    )
    return count, np.array([row(i) for i in range(count)])


def test_a_one_sided_callable_is_followed_by_row():
    def downhill(a, b):
        return abs(a[1] - b[1]) + max(a[0] - b[0], 0)

    X = blobs(80, 2)
    assert_matches_reference(X, 0.1, "auto", metric=downhill, min_samples=3)
    with pytest.raises(ValueError, match="not symmetric"):
        dbscan(X, 0.1, metric=downhill, memory_limit=1000)


def test_nan_euclidean_is_exact_at_large_offsets():
    X = 1.7e9 + np.array([[0, 0], [0.1, 0], [3, 0], [3.1, 0]])
    assert dbscan(X, 0.5, min_samples=2, metric="nan_euclidean")[1].tolist() == [0, 0, 1, 1]


def test_a_callable_gets_its_parameters_and_may_use_a_ball_tree():
    def scaled(a, b, factor):
        return factor * np.abs(a - b).sum()

    X = blobs(100, 2)
    expected = reference_dbscan(X, 0.8, metric="manhattan")
    for algorithm in ("auto", "ball_tree"):
        assert_same(
            dbscan(X, 1.6, metric=scaled, metric_params={"factor": 2}, algorithm=algorithm),
            expected,
        )


@pytest.mark.parametrize("name", METRICS)
def test_the_reference_formulas_are_scipys(name):
    X, options = np.maximum(np.round(blobs(40, 6)), 0), METRICS[name](6)
    extra = {"p": options["p"]} if "p" in options else options.get("metric_params", {})
    expected = cdist(
        *[X != 0 if name == "jaccard" else X] * 2,
        options["metric"].replace("manhattan", "cityblock"),
        **extra,
    )
    np.testing.assert_allclose(_rows(X, **options)[1], expected, rtol=1e-12, atol=1e-14)


def test_the_reference_haversine_and_box_are_the_usual_ones():
    X = np.random.default_rng(0).uniform(0, 1.5, (40, 2))
    np.testing.assert_allclose(_rows(X, "haversine")[1], haversine_distances(X), rtol=1e-12)
    tree = KDTree(X, boxsize=[1.5, 0])
    expected = tree.sparse_distance_matrix(tree, 9).toarray()
    np.testing.assert_allclose(_rows(X, "euclidean", boxsize=[1.5, 0])[1], expected, rtol=1e-12)


@given(data=st.data())
def test_the_reference_is_scikit_learn_on_directed_graphs(data):
    rng, count = data.draw(generators), data.draw(st.integers(1, 60))
    D, weights = rng.integers(0, count, (count, count)) * 1.0, rng.integers(1, 3, count)
    options = {
        "min_samples": data.draw(st.integers(1, 6)),
        "metric": "precomputed",
        "sample_weight": weights,
    }
    assert_same(reference_dbscan(D, 1, **options), sklearn.cluster.dbscan(D, 1, **options))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_missing_variances_are_estimated_from_the_data(backend, metric):
    assert_matches_reference(blobs(200, 3) * [1, 10, 100], 0.25, backend, metric=metric)


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "cosine"])
def test_float32_subnormals_are_not_zero(backend, metric):
    X = np.array([[1e-40, 0, 0]] * 2 + [[0, 1e-40, 0]] * 2, np.float32)
    assert dbscan(X, 0.3, min_samples=2, metric=metric, backend=backend)[1].tolist() == [0, 0, 1, 1]


def test_weight_sums_are_correctly_rounded(backend):
    X = np.zeros((10, 2))
    assert np.cumsum([0.1] * 10)[-1] < 1
    assert len(dbscan(X, min_samples=1, sample_weight=0.1, backend=backend)[0]) == 10
    for last, cores in ((1.0, 10), (1 - 2.0**-53, 0)):
        weights = [1e200, 1e-200, -1e200, 0, 0, 0, 0, 0, -1e-200, last]
        assert len(dbscan(X, min_samples=1, sample_weight=weights, backend=backend)[0]) == cores
