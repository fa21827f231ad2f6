"""Soft membership, outlier scores, persistence and `score`."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

from gpudbscan import DBSCAN, HDBSCAN, dbcv
from gpudbscan._backends import to_host
from tests.api.test_saved_models import CASES, stored
from tests.support import blobs, to_device

X = blobs(300, 2, spread=0.6)
NEW = np.random.default_rng(1).uniform(-12, 12, (200, 2))
LATTICE = np.random.default_rng(0).integers(14, size=(250, 2)) * 1.0


def assert_agrees_with_predict(model, points):
    chances, labels = to_host(model.predict_proba(points)), to_host(model.predict(points))
    totals, clustered = chances.sum(axis=1), labels >= 0
    assert chances.shape == (len(labels), int(model.labels_.max()) + 1)
    assert chances.min(initial=0) >= 0
    assert totals.max() <= 1
    if clustered.any():
        assert_array_equal(chances.astype(np.float32).argmax(axis=1)[clustered], labels[clustered])
    assert_array_equal(totals > 0.5, clustered)
    return chances


def assert_answers(model, fitted, new):
    assert_agrees_with_predict(model, fitted)
    assert_agrees_with_predict(model, new)
    assert_array_equal(model.outlier_score(fitted), model.outlier_scores_)
    assert model.persistence_.shape == (model.labels_.max() + 1,)
    assert ((model.persistence_ > 0) & (model.persistence_ <= 1)).all()
    assert -1 <= model.score(fitted) <= 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize(
    "name", [name for name, case in CASES.items() if name.startswith("hdbscan") and case.predict]
)
def test_saved_models_of_every_kind_answer(name):
    model, case = pickle.load(stored("0.2.0", f"{name}.pickle")), CASES[name]
    assert_answers(model, case.fit["X"], case.predict["X"])


@pytest.mark.parametrize("points", [X, LATTICE, np.repeat(X[:30], 8, axis=0)], ids=len)
@pytest.mark.parametrize(
    "options",
    [
        {"min_samples": 1},
        {"min_cluster_size": 200, "min_samples": 4},
        {"min_cluster_size": "auto"},
        {"n_clusters": 3},
        {"noise": "nearest"},
    ],
    ids=str,
)
def test_every_way_of_choosing_answers(points, options):
    assert_answers(HDBSCAN(**options).fit(points), points, np.r_[NEW, [[1e100, 0]]])


def test_heavy_rows_of_zeros_answer_under_cosine():
    points, weights = np.r_[X, [[0, 0]]], np.r_[np.ones(300), 9]
    assert_answers(HDBSCAN(metric="cosine").fit(points, sample_weight=weights), points, NEW)


@pytest.mark.parametrize("points", [X, LATTICE], ids=len)
def test_a_gpu_gives_the_same_bits(points, cupy):
    new = np.r_[NEW, [[np.nan, 0]], NEW.round() / 2]
    host, there = HDBSCAN().fit(points), HDBSCAN().fit(to_device(points))
    for method in ("predict_proba", "outlier_score"):
        found = getattr(there, method)(to_device(new))
        assert isinstance(found, cupy.ndarray)
        assert_array_equal(found.get(), getattr(host, method)(new))
        assert_array_equal(getattr(there, method)(new), found.get())
    assert_array_equal(there.persistence_.get(), host.persistence_)
    assert there.score(to_device(new)) == pytest.approx(host.score(new))


def test_membership_does_not_depend_on_the_order_of_the_rows():
    order = np.random.default_rng(0).permutation(len(X))
    model, shuffled = HDBSCAN().fit(X), HDBSCAN().fit(X[order])
    firsts = [np.argmax(shuffled.labels_ == k) for k in range(len(shuffled.persistence_))]
    same = model.labels_[order][firsts]
    assert_array_equal(shuffled.predict_proba(NEW), model.predict_proba(NEW)[:, same])
    assert_array_equal(shuffled.persistence_, model.persistence_[same])


def test_membership_passes_smoothly_from_one_cluster_to_the_next():
    blob = np.random.default_rng(0).normal(size=(300, 2)) - [5, 0]
    model = HDBSCAN(20).fit(np.r_[blob, blob * [-1, 1]])
    chances = model.predict_proba(np.c_[np.linspace(-5, 5, 201), np.zeros(201)])
    assert chances[0, 0] > 0.98
    assert chances[100, 0] == pytest.approx(chances[100, 1], rel=1e-3)
    assert abs(np.diff(chances, axis=0)).max() < 0.05
    assert 0 < model.predict_proba([[0, 500]]).sum() < 0.001


def test_noise_leans_to_the_ring_that_it_lies_by():
    rings, _ = make_circles(1000, factor=0.3, noise=0.01, random_state=0)
    model, outer = HDBSCAN(20).fit(rings), rings[np.hypot(*rings.T) > 0.9]
    assert (model.predict(2 * outer) == -1).all()
    assert_array_equal(model.predict_proba(2 * outer).argmax(axis=1), model.predict(outer))
    assert np.median(model.predict_proba(outer).max(axis=1)) > 0.9


def test_membership_keeps_to_the_memory_limit_beside_its_result():
    points, _ = make_blobs(6000, 3, centers=300, cluster_std=0.05, random_state=0)
    points = np.r_[points, [[np.nan, 0, 0]]]
    model = HDBSCAN(10).fit(points)
    expected = model.predict_proba(points)
    model.set_params(memory_limit="2MB").predict_proba(points[:9])
    tracemalloc.start()
    try:
        found, peak = model.predict_proba(points), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(found, expected)
    assert peak - found.nbytes < 2e6 < found.nbytes / 5


def test_scores_and_persistence_follow_their_formulas():
    # The gaps are 1 and 2 within the clusters, 7 between them, and 84 to the last row.
    line = np.c_[[0, 1, 2, 3, 10, 12, 14, 16, 100]]
    model = HDBSCAN(3, 1).fit(line)
    assert_allclose(model.persistence_, [1 - 1 / 7, 1 - 2 / 7])
    # Beyond 7 the clusters are one, which then ends at 1.
    scores = model.outlier_score([[0.5], [-4], [20], [26], [101], [np.inf], [np.nan]])
    assert_allclose(scores, [0, 1 - 1 / 4, 1 - 2 / 4, 1 - 1 / 10, 1 - 1 / 84, 1, np.nan])
    assert_array_equal(model.predict_proba([[np.inf], [np.nan]]), np.zeros((2, 2)))
    assert_array_equal(model.recluster(noise="nearest").persistence_, model.persistence_)


def test_distances_have_persistence_but_no_new_points():
    distances = abs(np.subtract.outer(X[:, 0], X[:, 0]))
    model = HDBSCAN(metric="precomputed").fit(distances)
    assert_allclose(model.persistence_, HDBSCAN().fit(X[:, :1]).persistence_)
    for method in (model.predict_proba, model.outlier_score, model.score):
        with pytest.raises(ValueError, match="needs points"):
            method(distances)


@pytest.mark.parametrize("model", [DBSCAN(1, metric="manhattan"), HDBSCAN(metric="manhattan")])
def test_score_is_dbcv_under_the_fitted_metric(model):
    new = X + 0.1
    assert model.fit(X).score(new) == dbcv(new, model.predict(new), metric="manhattan") != 0


def test_a_grid_search_finds_two_moons():
    moons, truth = make_moons(1000, noise=0.07, random_state=0)
    search = GridSearchCV(DBSCAN(), {"eps": [0.02, 0.04, 0.07, 0.1, 0.15, 0.3, 0.6]}).fit(moons)
    assert adjusted_rand_score(truth, search.best_estimator_.labels_) > 0.98
