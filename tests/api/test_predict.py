"""Labels for new points."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError

from gpudbscan import DBSCAN, k_distances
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
