"""Small input gets the same answers without compiled kernels as with them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster

from gpudbscan import (
    DBSCAN,
    HDBSCAN,
    dbscan_batch,
    dbscan_sweep,
    k_distances,
    reference_dbscan,
    spanning_tree,
)
from gpudbscan._api.fit import fit
from gpudbscan._backends import thresholds
from gpudbscan._search.brute import candidates
from gpudbscan._verify.cases import HARD_CASES
from tests.support import (
    KINDS,
    all_distances,
    assert_matches_reference,
    assert_same,
    blobs,
    draw_eps,
    draw_rules,
    generators,
    point_sets,
)

METRICS = {
    "euclidean": {},
    "manhattan": {"metric": "manhattan"},
    "chebyshev": {"metric": "chebyshev"},
    "sqeuclidean": {"metric": "sqeuclidean"},
    "p=3": {"metric": "minkowski", "p": 3},
    "p=1.2, weighted": {"metric": "minkowski", "p": 1.2, "metric_params": {"w": [0.0, 3.0]}},
    "mahalanobis": {"metric": "mahalanobis", "metric_params": {"VI": [[2, 1], [1, 1.5]]}},
    "periodic": {"boxsize": [4, 0]},
    "periodic manhattan": {"metric": "manhattan", "boxsize": 4},
    **{name: {"metric": name} for name in ("cosine", "correlation", "hamming", "jaccard")},
    "haversine": {"metric": "haversine"},
}


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    """Nothing is compiled, and the lists of a few queries are made at a time."""
    monkeypatch.setenv("GPUDBSCAN_COMPILE", "never")
    monkeypatch.setattr(candidates, "_BLOCK_PAIRS", 700)


@pytest.mark.parametrize("case", HARD_CASES, ids=lambda case: case.name)
def test_hard_case(case):
    found = fit(case.X, case.eps, min_samples=case.min_samples, **case.options)
    assert found.labels.tolist() == case.expected
    assert found.engine == ("graph" if case.options.get("metric") == "precomputed" else "brute")


@pytest.mark.parametrize("name", METRICS)
@given(data=st.data())
def test_each_metric_at_its_ties(name, data):
    X, metric = data.draw(point_sets(2, most=50)), METRICS[name]
    X = X % 4 % 4 if "boxsize" in metric else X / 10 if name == "haversine" else X
    eps, rules = draw_eps(data, X, **metric), draw_rules(data, len(X))
    if "p" in metric or name == "haversine":
        # The reference's `pow` and `sin` may round a tie otherwise, but the compiled ones may not.
        with thresholds.using(compile="always"):
            expected = fit(X, eps, **metric, **rules)[:2]
        assert_same(fit(X, eps, **metric, **rules)[:2], expected)
    else:
        assert_matches_reference(X, eps, "numpy", **metric, **rules)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan", "jaccard"])
@given(data=st.data())
def test_sparse_rows_equal_the_reference(metric, data):
    X = data.draw(point_sets(14, most=40))
    X *= data.draw(generators).random(X.shape) < 0.4
    eps, scale = (
        draw_eps(data, X, metric=metric),
        data.draw(st.sampled_from([1, 2.0**-700, 2.0**700])),
    )
    eps *= 1 if metric in ("cosine", "jaccard") else scale
    rules = draw_rules(data, len(X))
    assert_matches_reference(sparse.csr_matrix(X * scale), eps, "numpy", metric=metric, **rules)


@pytest.mark.parametrize(
    ("columns", "metric"), [(2, "euclidean"), (2, "manhattan"), (33, "cosine")]
)
@given(data=st.data())
def test_a_radius_in_time_equals_the_reference(columns, metric, data):
    X = data.draw(point_sets(columns, most=40))
    window = {"times": data.draw(generators).integers(0, 9, len(X)), "time_eps": 2}
    eps, rules = draw_eps(data, X, metric=metric), draw_rules(data, len(X))
    assert_matches_reference(X, eps, "numpy", metric=metric, **window, **rules)


@pytest.mark.parametrize("mode", ["never", "always"])
@given(data=st.data())
def test_both_ways_equal_scikit_learn(mode, data):
    X, min_samples = data.draw(point_sets(6, most=60)), data.draw(st.integers(1, 6))
    eps = draw_eps(data, X)
    expected = cluster.dbscan(cdist(X, X), eps, min_samples=min_samples, metric="precomputed")
    with thresholds.using(compile=mode):
        assert_same(fit(X, eps, min_samples=min_samples)[:2], expected)


@given(data=st.data())
def test_offsets_scales_and_stray_rows(data):
    X = data.draw(point_sets(3, most=40)) + data.draw(st.sampled_from([0, 1e9, -3e15]))
    X[0] = data.draw(st.sampled_from([X[0, 0], 1e30, -1e150]))
    scale = data.draw(st.sampled_from([1, 1e-320, 1e-170, 1e150]))
    metric = data.draw(st.sampled_from(["euclidean", "manhattan"]))
    eps = data.draw(st.sampled_from([1, 2, 3**0.5])) * scale
    assert_matches_reference(X * scale, eps, "numpy", metric=metric, min_samples=2)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_integers_that_floats_would_round(dtype):
    X = (blobs(60, 2) * 3 + 100).astype(dtype) + dtype(2**62)
    X[:9] -= dtype(2**62)
    assert_matches_reference(X, 3, "numpy", min_samples=3)


@KINDS
@given(data=st.data())
def test_distances_to_the_nearest_are_the_formulas_own(columns, metric, form, data):
    X = data.draw(point_sets(columns, most=25))
    k = data.draw(st.integers(1, len(X)))
    expected = np.sort(all_distances(X, metric), axis=1)[:, k - 1]
    assert_array_equal(k_distances(form(X), k, metric=metric), expected)


@given(data=st.data())
def test_sets_and_radii(data):
    sets = data.draw(st.lists(point_sets(2, most=30), min_size=1, max_size=4))
    radii = [draw_eps(data, X) for X in sets]
    for X, eps, labels in zip(sets, radii, dbscan_batch(sets, radii, min_samples=3), strict=True):
        assert_array_equal(labels, reference_dbscan(X, eps, min_samples=3)[1])
    for eps, labels in zip(radii, dbscan_sweep(sets[0], radii, min_samples=3), strict=True):
        assert_array_equal(labels, reference_dbscan(sets[0], eps, min_samples=3)[1])


def test_many_small_sets(monkeypatch):
    monkeypatch.setattr(candidates, "_BLOCK_PAIRS", 1 << 15)
    sets = np.split(blobs(900, 2, spread=0.3), np.arange(1, 41).cumsum())
    for X, labels in zip(sets, dbscan_batch(sets, 0.4, min_samples=2), strict=True):
        assert_array_equal(labels, reference_dbscan(X, 0.4, min_samples=2)[1])


def _every_result(X, new):
    model, hierarchy = DBSCAN(1.0, border="nearest").fit(X), HDBSCAN(4).fit(X)
    weights = spanning_tree(X, 3)[1]
    return model.labels_, model.predict(new), hierarchy.labels_, hierarchy.predict(new), weights


@given(data=st.data())
def test_predictions_and_hierarchies_equal_the_compiled_ones(data):
    X = np.vstack([data.draw(point_sets(2, most=40)), blobs(5, 2)])
    new = np.vstack([X[::3] + 0.5, [[1e200, 0]]])
    with thresholds.using(compile="always"):
        expected = _every_result(X, new)
    for found, right in zip(_every_result(X, new), expected, strict=True):
        assert_array_equal(found, right)


@pytest.mark.parametrize("memory_limit", [None, 5000])
def test_the_engine_compiled_and_within_a_memory_limit(tune, memory_limit):
    tune(compile="always")
    X = blobs(400, 2).round(1)
    assert_matches_reference(X, 0.5, "numpy", "brute", memory_limit, border="nearest")
