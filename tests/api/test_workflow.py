"""Sweeps, k-distances and `predict`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError

from gpudbscan import DBSCAN, dbscan_sweep, k_distances, reference_dbscan
from gpudbscan._api import request
from gpudbscan._verify.reference import distances_by_row
from tests.support import blobs, draw_eps, draw_rules, point_sets

KINDS = pytest.mark.parametrize(
    ("columns", "metric", "form"),
    [
        (2, "euclidean", np.asarray),
        (14, "euclidean", np.asarray),
        (14, "cosine", np.asarray),
        (14, "hamming", np.asarray),
        (14, "cosine", sparse.csr_matrix),
        (14, "manhattan", sparse.csr_matrix),
    ],
)


def _all_distances(X, metric):
    count, row = distances_by_row(X, 1.0, metric, None, None, None)
    return np.array([row(i) for i in range(count)])


@KINDS
@given(data=st.data())
def test_sweep_rows_equal_separate_fits(backend, columns, metric, form, data):
    X = form(np.maximum(data.draw(point_sets(columns, most=70)), 0))
    radii = [draw_eps(data, X, metric=metric) for _ in range(data.draw(st.integers(1, 4)))]
    options = {"metric": metric, **draw_rules(data, X.shape[0])}
    expected = [reference_dbscan(X, eps, **options)[1] for eps in radii]
    assert_array_equal(dbscan_sweep(X, radii, backend=backend, **options), expected)


def test_a_sweep_searches_once_while_the_neighbours_fit(monkeypatch):
    opened, open_engine = [], request.open_engine
    monkeypatch.setattr(request, "open_engine", lambda *a: opened.append(a[3]) or open_engine(*a))
    X, radii = blobs(2500, 14), [3.0, 200.0, 2.5, 2.8, 3.0]
    labels = dbscan_sweep(X, radii)
    assert opened == [200.0, 3.0]
    assert_array_equal(labels, [DBSCAN(eps).fit_predict(X) for eps in radii])


def test_sweep_of_a_directed_graph_and_of_a_host_metric():
    D = np.random.default_rng(0).random((60, 60))
    for metric, radii in (("precomputed", [0.02, 0.05]), ("braycurtis", [0.26, 0.28])):
        expected = [reference_dbscan(D, eps, metric=metric, min_samples=3)[1] for eps in radii]
        assert_array_equal(dbscan_sweep(D, radii, metric=metric, min_samples=3), expected)


@pytest.mark.parametrize("radii", [0.5, [[1]], [1, 0], [np.nan]])
def test_bad_radii(radii):
    with pytest.raises(ValueError, match="eps_values"):
        dbscan_sweep([[0]], radii)


def test_no_radii():
    assert dbscan_sweep([[0], [1]], []).shape == (0, 2)


@KINDS
@given(data=st.data())
def test_k_distances(backend, columns, metric, form, data):
    X = form(np.maximum(data.draw(point_sets(columns)), 0))
    k, limit = data.draw(st.integers(1, X.shape[0])), data.draw(st.sampled_from([None, 20_000]))
    found = k_distances(X, k, metric=metric, backend=backend, memory_limit=limit)
    assert_array_equal(found, np.sort(_all_distances(X, metric))[:, k - 1])


def test_k_distances_of_precomputed_and_host_metrics():
    X = blobs(80, 3)
    D = cdist(X, X, "canberra")
    assert_array_equal(k_distances(D, 4, metric="precomputed"), np.sort(D)[:, 3])
    np.testing.assert_allclose(k_distances(X, 4, metric="canberra"), np.sort(D)[:, 3])
    with pytest.raises(ValueError, match="only 80 rows"):
        k_distances(X, 81)


@KINDS
@given(data=st.data())
def test_predict(backend, columns, metric, form, data):
    both = np.maximum(data.draw(point_sets(columns)), 0)
    both = np.vstack([both, both[:3], both[:1] * 1e9])
    count = len(both) // 2
    eps, rules = draw_eps(data, both[:count], metric=metric), draw_rules(data, count)
    model = DBSCAN(
        eps,
        metric=metric,
        backend=backend,
        min_samples=rules["min_samples"],
        border=rules["border"],
    )
    model.fit(form(both[:count]), sample_weight=rules["sample_weight"])
    cores, expected = model.core_sample_indices_, []
    for row in _all_distances(both, metric)[count:, cores]:
        near = row <= (min(row.min(initial=eps), eps) if model.border == "nearest" else eps)
        choose = max if model.border == "last" else min
        expected.append(choose(model.labels_[cores][near], default=-1))
    assert model.predict(form(both[count:])).tolist() == expected


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "mahalanobis", "canberra"])
def test_predict_reuses_the_fitted_metric_and_one_index(metric, monkeypatch):
    X = blobs(400, 3)
    model = DBSCAN({"euclidean": 1.0}.get(metric, 0.25), metric=metric).fit(X)
    assert model.labels_.max() > 0
    opened, open_engine = [], request.open_engine
    monkeypatch.setattr(request, "open_engine", lambda *a: opened.append(a) or open_engine(*a))
    assert_array_equal(np.concatenate([model.predict(X[:1]), model.predict(X[1:])]), model.labels_)
    assert len(opened) == 1


def test_predict_across_dtypes_and_forms(backend):
    start = 1_700_000_000 * 10**9
    model = DBSCAN(2, min_samples=2, backend=backend).fit(start + np.array([[0, 0], [1, 0]]))
    assert model.predict(start + np.array([[3, 0], [4, 0]])).tolist() == [0, -1]
    assert model.predict((start + np.array([[4, 0]])).astype(np.uint64)).tolist() == [-1]
    X = np.array([[0.0, 0], [1, 0]])
    for fitted, asked in (
        (np.float32, np.float64),
        (sparse.csr_array, np.asarray),
        (np.asarray, sparse.csr_array),
    ):
        model = DBSCAN(1, min_samples=2, backend=backend).fit(fitted(X))
        assert model.predict(asked(np.array([[2, 0], [2 + 1e-12, 0]]))).tolist() == [0, -1]


def test_piles_of_duplicates_in_k_distances_and_predict(backend):
    X = np.repeat([[0.0, 0], [1.5, 0], [0.75, 9]], [700, 700, 1], axis=0)
    assert_array_equal(k_distances(X, 701, backend=backend), np.sort(cdist(X, X))[:, 700])
    for order in (X, X[::-1]):
        model = DBSCAN(1, border="nearest", backend=backend).fit(order)
        left, right = model.predict([[0.0, 0], [1.5, 0]])
        assert model.predict([[0.7, 0], [0.75, 0], [0.8, 0]]).tolist() == [left, 0, right]


def test_predict_refuses():
    with pytest.raises(NotFittedError):
        DBSCAN().predict([[0]])
    with pytest.raises(ValueError, match="precomputed"):
        DBSCAN(metric="precomputed").fit([[0]]).predict([[0]])
    with pytest.raises(ValueError, match="2 features"):
        DBSCAN().fit([[0, 0]]).predict([[0]])
    with pytest.raises(ValueError, match="NaN"):
        DBSCAN().fit([[0, 0]]).predict([[0, np.nan]])
