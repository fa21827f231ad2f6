"""Labels for new points."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError

from gpudbscan import DBSCAN, HDBSCAN, CentroidDBSCAN, TextClusterer, k_distances
from gpudbscan._algorithm.dbscan.borders import Classifier
from tests.support import KINDS, all_distances, blobs, draw_eps, draw_rules, point_sets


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
    for row in all_distances(both, metric)[count:, cores]:
        near = row <= (min(row.min(initial=eps), eps) if model.border == "nearest" else eps)
        choose = max if model.border == "last" else min
        expected.append(choose(model.labels_[cores][near], default=-1))
    assert model.predict(form(both[count:])).tolist() == expected


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "mahalanobis", "canberra"])
def test_predict_reuses_the_fitted_metric_and_one_index(metric, indexed):
    X = blobs(400, 3)
    model = DBSCAN({"euclidean": 1.0}.get(metric, 0.25), metric=metric).fit(X)
    assert model.labels_.max() > 0
    indexed.clear()
    assert_array_equal(np.concatenate([model.predict(X[:1]), model.predict(X[1:])]), model.labels_)
    assert len(indexed) == 1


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


def _overwrite_fitted_arrays(model):
    for name in (name for name in dir(model) if name[0] != "_" and name[-1] == "_"):
        value = getattr(model, name, None)
        if hasattr(value, "fit"):
            _overwrite_fitted_arrays(value)
        value = value.data if sparse.issparse(value) else value
        if isinstance(value, np.ndarray) and value.dtype.kind in "if":
            value[:] = 1000


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        DBSCAN(1.5, numbering="size"),
        HDBSCAN(10, store_centers="both"),
        CentroidDBSCAN(n_centroids=20, noise="keep", random_state=0),
        TextClusterer(n_centroids=20, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_predict_reads_nothing_that_the_user_may_change(model, loaded, form):
    X = form((blobs(200, 30) > 0) * 1.0)
    expected = pickle.loads(pickle.dumps(model.fit(X))).predict(X)
    assert expected.max() > 0
    model = pickle.loads(pickle.dumps(model)) if loaded else model
    _overwrite_fitted_arrays(model)
    assert_array_equal(model.predict(X), expected)


def test_running_out_of_memory_leaves_later_calls_their_budget(monkeypatch):
    X, budgets, classify = blobs(50, 2), [], Classifier.classify

    def fail_once(self, points):
        budgets.append(self.index.backend.budget)
        if len(budgets) == 1:
            raise MemoryError
        return classify(self, points)

    monkeypatch.setattr(Classifier, "classify", fail_once)
    model = DBSCAN(2, memory_limit="80MB").fit(X)
    assert model.predict(X).tolist() == model.predict(X).tolist() == model.labels_.tolist()
    assert budgets == [80_000_000, 10_000_000, 80_000_000]


def test_many_cores_on_a_gpu_are_kept_after_a_fit_on_the_cpu(cupy):
    X = cupy.asarray(np.arange(300_000.0).reshape(-1, 2))
    model = DBSCAN(3, min_samples=2, backend="numpy").fit(X)
    assert model.predict(X[:2]).tolist() == [0, 0]
    assert model.components_[-1].tolist() == X[-1].tolist()


@pytest.mark.parametrize("count", [127, 128, 129, 32_769])
def test_predict_keeps_the_highest_label(count):
    X = np.arange(count)[:, None]
    assert DBSCAN(min_samples=1).fit(X).predict(X[-2:]).tolist() == [count - 2, count - 1]
