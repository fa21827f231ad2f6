"""The estimator around the hierarchy."""

import inspect
import pickle

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, is_valid_linkage
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpudbscan import HDBSCAN, _backends, dbcv, spanning_tree
from gpudbscan._search.tree.index import TreeSearch
from tests.simulator.events import events_of
from tests.support import blobs, to_device

X = blobs(300, 2, spread=0.6)
NEW = np.random.default_rng(1).uniform(-12, 12, (200, 2))


_SHUFFLED = {
    f"check_sample_weight_equivalence_on_{form}_data": (
        "it shuffles the rows, by which clusters are numbered, and drops rows of no weight, "
        "which here can join clusters as in DBSCAN"
    )
    for form in ("dense", "sparse")
}
_AS_CLASSIFIER = {
    f"check_estimator_sparse_{form}": "it expects a classifier's columns from any predict_proba"
    for form in ("array", "matrix")
}


@parametrize_with_checks([HDBSCAN()], expected_failed_checks=lambda _: _SHUFFLED | _AS_CLASSIFIER)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_signature_extends_scikit_learns():
    ours = list(inspect.signature(HDBSCAN).parameters.values())
    theirs = inspect.signature(sklearn.cluster.HDBSCAN).parameters.values()
    for own, other in zip(ours, theirs, strict=False):
        assert (own.name, own.kind) == (other.name, other.kind)
        assert own.default == other.default or own.name == "copy"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"max_cluster_size": 50},
        {"alpha": 1.3},
        {"allow_single_cluster": True, "min_cluster_size": 200},
    ],
)
def test_without_ties_the_results_are_scikit_learns(options):
    options = {"min_samples": 1, "store_centers": "both", "copy": True} | options
    ours, theirs = HDBSCAN(**options).fit(X), sklearn.cluster.HDBSCAN(**options).fit(X)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert_array_equal(ours.labels_ < 0, theirs.labels_ < 0)
    assert_allclose(ours.probabilities_, theirs.probabilities_)
    numbers = [theirs.labels_[ours.labels_ == k][0] for k in range(ours.labels_.max() + 1)]
    assert_allclose(ours.centroids_, theirs.centroids_[numbers])
    assert_allclose(ours.medoids_, theirs.medoids_[numbers])


def test_choosing_again_makes_no_search(monkeypatch):
    model = HDBSCAN(10).fit(X)
    labels, changes = model.labels_.copy(), {"cluster_selection_method": "leaf"}
    expected = HDBSCAN(4, 10, store_centers="centroid", **changes).fit(X)
    with monkeypatch.context() as patch:
        patch.delattr(TreeSearch, "walk")
        again = model.recluster(min_cluster_size=4, store_centers="centroid", **changes)
        model.dbscan_clustering(0.5)
    assert again.get_params() == expected.get_params()
    for name in ("labels_", "probabilities_", "outlier_scores_", "centroids_"):
        assert_array_equal(getattr(again, name), getattr(expected, name))
    assert_array_equal(again.predict(NEW), expected.predict(NEW))
    assert_array_equal(model.predict(X), labels)
    assert not hasattr(again.recluster(store_centers=None), "centroids_")
    with pytest.raises(ValueError, match="fit again to change min_samples"):
        model.recluster(min_samples=3)


@pytest.mark.parametrize("weights", [None, np.arange(300) % 3])
def test_predict_follows_the_lightest_edge(backend, weights):
    model = HDBSCAN(15, 4, backend=backend).fit(X, sample_weight=weights)
    copies = X if weights is None else np.repeat(X, weights, axis=0)
    cores, own = (np.sort(cdist(rows, copies))[:, 3] for rows in (X, NEW))
    lengths = cdist(NEW, X)
    reach = np.maximum(lengths, np.maximum.outer(own, cores))
    expected = []
    for edge_weights, edge_lengths in zip(reach, lengths, strict=True):
        row = np.lexsort((edge_lengths, edge_weights))[0]
        # The edge must be lighter than the one that takes the row's cluster into another.
        parts = fcluster(model.linkage_, edge_weights[row], "distance")
        is_alone = len(set(model.labels_[parts == parts[row]])) == 1
        expected.append(model.labels_[row] if is_alone else -1)
    assert -1 < np.median(np.maximum(expected, 0)) < max(expected)
    assert_array_equal(model.predict(NEW), expected)


def test_the_fit_keeps_its_own_copy_and_pickles_as_plain_data(backend):
    given, weights = X.copy(), np.full(300, 2.0)
    model = HDBSCAN(10, backend=backend).fit(given, sample_weight=weights)
    given[:], weights[:] = 0, 0
    assert_array_equal(model.predict(X), model.labels_)
    model.dbscan_clustering(1.0)
    saved = pickle.dumps(model)
    assert b"gpudbscan._" not in saved
    loaded = pickle.loads(saved)
    assert_array_equal(loaded.predict(NEW), model.predict(NEW))
    assert_array_equal(loaded.linkage_, model.linkage_)
    assert_array_equal(loaded.recluster().labels_, model.labels_)


def _spoiled():
    spoiled = X.copy()
    spoiled[[0, 7, 9]] = [[np.nan, 1], [np.inf, -np.inf], [np.inf, np.nan]]
    return spoiled, np.setdiff1d(np.arange(300), [0, 7, 9])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_rows_that_are_not_finite_are_labelled_and_left_out(form):
    (spoiled, kept), weights = _spoiled(), np.arange(300) % 2 + 1
    model = HDBSCAN(10, store_centers="both").fit(form(spoiled), sample_weight=weights)
    clean = HDBSCAN(10, store_centers="both").fit(form(X[kept]), sample_weight=weights[kept])
    assert model.labels_[[0, 7, 9]].tolist() == [-3, -2, -3]
    assert_array_equal(model.outlier_scores_[[0, 7]], [np.nan, 1])
    assert_array_equal(model.labels_[kept], clean.labels_)
    assert_array_equal(model.medoids_, clean.medoids_)
    assert_array_equal(model.predict(form(spoiled)), model.labels_)
    assert model.predict(form(spoiled[[7]])).tolist() == [-2]
    assert is_valid_linkage(model.linkage_)
    assert_array_equal(model.linkage_[:, 2], [*clean.linkage_[:, 2], np.inf, np.inf, np.inf])


def test_device_input_stays_on_the_device(device):
    spoiled = _spoiled()[0]
    model, expected = (HDBSCAN(10, store_centers="both") for _ in range(2))
    model.fit(to_device(spoiled)), expected.fit(spoiled)
    assert model.backend_ == "cupy"
    for read in (
        *(lambda m, name=name: getattr(m, name) for name in vars(expected) if name[-2:] == "s_"),
        lambda m: m.linkage_[:, 2],
        lambda m: m.dbscan_clustering(0.4),
        lambda m: m.recluster(min_cluster_size=3).labels_,
        lambda m: m.predict(to_device(NEW) if m is model else NEW),
    ):
        assert _backends.on_device(read(model))
        assert_allclose(_backends.to_host(read(model)), read(expected))


def test_frames_keep_their_names_and_whole_numbers():
    pandas = pytest.importorskip("pandas")
    stamps = 1700000000 * 10**9 + np.array([0, 1, 2, 3, 50, 51, 52, 53])
    frame = pandas.DataFrame({"t": stamps, "x": np.zeros(8)})
    model = HDBSCAN(3, store_centers="centroid").fit(frame)
    assert model.labels_.tolist() == model.predict(frame).tolist() == [0] * 4 + [1] * 4
    assert model.feature_names_in_.tolist() == ["t", "x"]
    assert_allclose(model.centroids_[:, 0], 1.7e18)
    holes = frame.astype({"t": "Int64"})
    holes.loc[0, "t"] = None
    assert model.predict(holes).tolist() == [-3, 0, 0, 0, 1, 1, 1, 1]
    assert model.fit_predict(holes).tolist() == [-3, 0, 0, 0, 1, 1, 1, 1]


def test_places_are_in_degrees_and_metres():
    polars = pytest.importorskip("polars")
    north = 60 + np.array([0, 1, 2, 3, 50, 51, 52, 53, np.nan]) / 1e4
    frame = polars.DataFrame({"note": [None] * 9, "lon": [10.0] * 9, "lat": north}).fill_nan(None)
    model = HDBSCAN(3, metric="latlon", algorithm="ball_tree").fit(frame)
    assert model.labels_.tolist() == model.predict(frame).tolist() == [0] * 4 + [1] * 4 + [-3]
    assert_allclose(model.linkage_[0, 2], 11.12, rtol=1e-3)
    assert model.dbscan_clustering("1 km").tolist() == [0] * 8 + [-3]


def test_a_narrow_matrix_is_cut_at_eps_as_it_stores_it():
    D = np.array([[0, 0.2], [0.2, 0]], np.float32)
    assert HDBSCAN(2, metric="precomputed").fit(D).dbscan_clustering(0.2, 2).tolist() == [0, 0]


def test_it_serves_bertopic():
    """BERTopic passes `y`, reads these attributes, and calls `predict` on a model of other type."""
    model = HDBSCAN(10).fit(X.astype(np.float32), y=None)
    assert model.probabilities_.shape == model.labels_.shape == (300,)
    assert_array_equal(model.predict(X.astype(np.float32)), model.labels_)
    assert "cuml" not in str(type(model)).lower()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("min_cluster_size", 1),
        ("min_cluster_size", 2.5),
        ("min_samples", 0),
        ("max_cluster_size", 0),
        ("cluster_selection_epsilon", -1),
        ("cluster_selection_epsilon", np.nan),
        ("cluster_selection_method", "best"),
        ("allow_single_cluster", "yes"),
        ("store_centers", True),
        ("alpha", 0),
        ("algorithm", "prims"),
        ("copy", None),
        ("metric", "far"),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter"):
        HDBSCAN(**{name: value}).fit(X)


def test_too_few_finite_rows_are_refused():
    with pytest.raises(ValueError, match="more than one sample of finite values"):
        HDBSCAN(2).fit([[0, 1], [np.nan, 1]])


def test_centroids_lie_across_the_walls_of_a_box():
    points = (np.r_[X[:50] / 20, X[:50] / 20 + 5]) % 10
    model = HDBSCAN(30, 3, boxsize=10, store_centers="centroid").fit(points)
    assert_allclose((model.centroids_ + 1) % 10, [[1, 1], [6, 6]], atol=0.5)


def test_predict_finds_its_way_through_a_tree_of_several_levels(backend):
    points = blobs(4200 if backend == "numpy" else 1100, 2)
    model = HDBSCAN(20, 3, backend=backend).fit(points)
    assert_array_equal(model.predict(points[::7]), model.labels_[::7])


@pytest.mark.parametrize("metric", ["euclidean", "latlon"])
def test_a_null_is_labelled_in_any_table(metric):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"x": np.arange(9) + 100, "y": [np.nan, *X[:8, 0]]})
    model = HDBSCAN(2, metric=metric).fit(frame)
    assert model.labels_[0] == -3
    assert model.predict(frame[:1]).tolist() == [-3]


def test_one_huge_weight_does_not_round_the_others(backend):
    points = np.c_[[0, 1, 2, 100, *range(200, 212)], np.zeros(16)]
    for huge in (1e13, 1e17, 1e200):
        weights = np.where(points[:, 0] == 100, huge, 1)
        model = HDBSCAN(10, 1, backend=backend).fit(points, sample_weight=weights)
        assert model.dbscan_clustering(2, 10).tolist() == [-1] * 3 + [0] + [1] * 12
        assert model.labels_.tolist() == [0] * 4 + [1] * 12


@pytest.mark.parametrize(("weight", "rows", "size"), [(0.3, 10, 3), (0.1, 30, 3), (0.7, 10, 7)])
def test_weights_add_up_with_one_rounding(weight, rows, size):
    points = np.c_[np.r_[:rows, 1000 : 1000 + rows]]
    model = HDBSCAN(size, 1, max_cluster_size=size).fit(points, sample_weight=weight)
    assert model.labels_.tolist() == [0] * rows + [1] * rows


@pytest.mark.parametrize(
    ("metric", "form"),
    [("cosine", np.asarray), ("cosine", sparse.csr_array), ("correlation", np.asarray)],
)
def test_a_heavy_row_of_zeros_is_predicted_as_fitted(metric, form):
    rows = form(np.array([[9, 1, 0], [9, 2, 0], [0, 0, 0], [0, 1, 9], [0, 2, 9.0]]))
    model = HDBSCAN(2, metric=metric).fit(rows, sample_weight=[1, 1, 2, 1, 1])
    assert model.predict(rows).tolist() == model.labels_.tolist() == [0, 0, 1, 2, 2]
    assert model.fit(rows, sample_weight=1).predict(rows).tolist() == [0, 0, -1, 1, 1]


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_a_root_without_children_may_be_the_single_cluster(method):
    model = HDBSCAN(cluster_selection_method=method, allow_single_cluster=True).fit(np.ones((8, 2)))
    assert model.labels_.tolist() == [0] * 8
    assert model.recluster(allow_single_cluster=False).labels_.tolist() == [-1] * 8
    assert model.recluster(min_cluster_size=9).labels_.tolist() == [-1] * 8


def test_the_epsilon_wins_over_the_largest_size():
    points = np.c_[(np.arange(30) / 100 + np.c_[[0, 1, 50, 51]]).ravel()]
    model = HDBSCAN(20, 3, max_cluster_size=40).fit(points)
    assert np.bincount(model.labels_).tolist() == [30] * 4
    assert np.bincount(model.recluster(cluster_selection_epsilon=1).labels_).tolist() == [60] * 2


def test_a_parameter_without_effect_or_in_the_wrong_unit_is_refused():
    for metric in ("euclidean", "cosine", "precomputed"):
        with pytest.raises(ValueError, match="does not take metric_params"):
            HDBSCAN(metric=metric, metric_params={"p": 1}).fit(X)
    with pytest.raises(ValueError, match='a power needs metric="minkowski"'):
        spanning_tree(X, p=1)
    with pytest.raises(ValueError, match="does not take 'min_cluster_size'"):
        spanning_tree(X, min_cluster_size=9)
    with pytest.raises(ValueError, match="cluster_selection_epsilon=50 is more than pi"):
        HDBSCAN(metric="haversine", cluster_selection_epsilon=50).fit(X / 20)


def test_the_host_seldom_waits_for_a_device_however_many_the_clusters(simulated):
    def waits(clusters):
        labels = np.arange(600) % clusters
        rows = to_device(np.random.default_rng(0).random((600, 2)) + 9.0 * labels[:, None])
        model = HDBSCAN(400 // clusters, 2)
        fit = events_of(model.fit, rows)
        assert model.labels_.max() + 1 == clusters
        assert fit.launches <= 160
        assert fit.waits <= 22
        medoids = events_of(lambda: model.recluster(store_centers="medoid"))
        return medoids.waits, events_of(lambda: dbcv(rows, labels, sample_size=10)).waits

    assert waits(40) == waits(4)
