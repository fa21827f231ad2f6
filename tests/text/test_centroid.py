import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import cluster, metrics
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.preprocessing import normalize

from gpudbscan import CentroidDBSCAN, reference_dbscan
from gpudbscan._text import selection
from gpudbscan._text.selection import all_distances
from tests.support import to_device

CORNERS = [[1, 1], [12, 1], [1, 12]]
BLOBS, CLASSES = make_blobs(600, centers=CORNERS, random_state=0)


def same_partition(a, b):
    return metrics.adjusted_rand_score(a, b) == 1


def topic_counts(seed, documents=300, topics=3, length=12):
    random = np.random.default_rng(seed)
    classes = random.integers(topics, size=documents)
    terms = classes[:, None] * 15 + random.integers(18, size=(documents, length))
    rows = np.repeat(np.arange(documents), length)
    shape = documents, topics * 15 + 3
    return sparse.csr_array((np.ones(terms.size), (rows, terms.ravel())), shape=shape), classes


@pytest.mark.parametrize(
    ("X", "classes"),
    [
        make_circles(1500, factor=0.5, noise=0.05, random_state=0),
        make_moons(1500, noise=0.05, random_state=0),
        make_blobs([5000, 300, 200], centers=CORNERS, random_state=0),
        make_blobs(3000, 16, centers=20, random_state=0),
        make_blobs(30, centers=CORNERS, random_state=0),
        ((BLOBS + 5e6).astype(np.float32), CLASSES),
        (BLOBS + 1e12, CLASSES),
        topic_counts(0),
    ],
    ids=["rings", "moons", "uneven", "many", "few rows", "float32 map", "offset", "sparse"],
)
def test_defaults_find_the_classes(X, classes):
    model = CentroidDBSCAN().fit(X)
    assert same_partition(model.labels_, classes)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("count", "columns"), [(200, 3), (4000, 2), (800, 40)])
def test_one_gaussian_is_one_cluster(count, columns, metric):
    X = np.random.default_rng(0).normal(9, np.linspace(1, 2, columns), (count, columns))
    model = CentroidDBSCAN(metric=metric).fit(X)
    assert not model.labels_.any()
    assert model.recut(3).n_clusters_ > 1


def test_clusters_that_touch_or_are_small_are_not_taken_for_one():
    for sizes, centres in ([500] * 4, 4.5 * np.eye(4)), ([2000, 25], [[0, 0], [30, 0]]):
        X, classes = make_blobs(sizes, centers=centres, random_state=0)
        assert metrics.adjusted_rand_score(CentroidDBSCAN().fit_predict(X), classes) > 0.8


def test_the_known_recipe_equals_scikit_learn():
    counts, _ = topic_counts(1, documents=900, topics=12, length=4)
    X = normalize(counts.multiply(np.log(900 / np.maximum((counts > 0).sum(axis=0), 1))).tocsr())
    X = sparse.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
    kmeans = cluster.MiniBatchKMeans(200, random_state=0).fit(X)
    model = CentroidDBSCAN(0.5, min_samples=1).fit(X)
    second = cluster.DBSCAN(0.5, min_samples=1, metric="cosine")
    expected = second.fit_predict(kmeans.cluster_centers_[np.unique(kmeans.labels_)])
    assert expected.max() > 1
    np.testing.assert_array_equal(model.centroid_labels_, expected)
    assert same_partition(model.groups_, kmeans.labels_)


@given(
    st.lists(st.lists(st.integers(0, 11), max_size=6), min_size=1, max_size=40),
    st.sampled_from(["auto", 0.1, 0.5, 1.0]),
    st.integers(1, 5),
    st.sampled_from(["cosine", "euclidean"]),
    st.booleans(),
)
def test_tiny_corpora_match_the_reference(backend, corpus, eps, min_samples, metric, weighted):
    X = sparse.csr_array(np.array([np.bincount(np.array(d, int), minlength=12) for d in corpus]))
    options = {"min_samples": min_samples, "metric": metric}
    model = CentroidDBSCAN(eps, n_centroids=15, weighted=weighted, noise="keep", **options)
    model.set_params(backend=backend).fit(X)
    weights = model.centroid_sizes_ if weighted else None
    cores, labels = reference_dbscan(
        model.centroids_.toarray(), model.eps_, sample_weight=weights, **options
    )
    assert model.backend_ == backend
    np.testing.assert_array_equal(model.labels_, labels[model.groups_])
    np.testing.assert_array_equal(np.flatnonzero(model.centroid_roles_ == "core"), cores)
    np.testing.assert_array_equal(model.centroid_roles_ == "noise", labels < 0)


@pytest.mark.parametrize(
    ("noise", "stray", "all_noise"), [("nearest", 1, 0), ("cluster", 2, 0), ("keep", -1, -1)]
)
def test_noise_rules(noise, stray, all_noise):
    X = np.array([[0.0], [1], [2], [10], [11], [12], [30]])
    model = CentroidDBSCAN(
        1.5, min_samples=3, noise=noise, first_stage=cluster.MeanShift(bandwidth=0.1)
    )
    labels = model.fit_predict(X)
    assert model.centroid_roles_[model.groups_].tolist() == [
        *["border", "core", "border"] * 2,
        "noise",
    ]
    assert same_partition(labels, [0, 0, 0, 1, 1, 1, stray])
    assert labels[-1] == (labels[3] if noise == "nearest" else stray)
    assert model.set_params(min_samples=9).fit_predict(X).tolist() == [all_noise] * 7


@pytest.mark.parametrize("stage", [None, cluster.BisectingKMeans(50)])
@pytest.mark.parametrize("X", [np.ones((1, 3)), np.ones((300, 3)), sparse.csr_array((9, 4))])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_equal_rows_are_one_cluster(X, stage):
    model = CentroidDBSCAN(first_stage=stage).fit(X)
    assert not model.labels_.any()
    assert model.centroid_sizes_.min() > 0


def test_repeated_sparse_entries_add_up():
    X = topic_counts(2)[0]
    counts = X.data.astype(int)
    starts = np.append(0, counts.cumsum())[X.indptr]
    ones = sparse.csr_array((np.ones(counts.sum()), X.indices.repeat(counts), starts), X.shape)
    found, expected = (CentroidDBSCAN(n_centroids=30).fit(rows).centroids_ for rows in (ones, X))
    np.testing.assert_array_equal(found.toarray(), expected.toarray())


def test_unused_columns_cost_nothing():
    narrow, classes = topic_counts(2)
    parts = narrow.data, narrow.indices.astype(np.int64) << 30, narrow.indptr
    X = sparse.csr_array(parts, shape=(300, 1 << 40))
    model = CentroidDBSCAN(first_stage=cluster.BisectingKMeans(30))
    expected = model.fit_predict(narrow)
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert model.centroids_.shape == (30, 1 << 40)
    assert same_partition(expected, classes)
    np.testing.assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("chebyshev", None),
        ("minkowski", {"p": 3}),
        ("manhattan", {"w": [1, 2]}),
        (lambda a, b: abs(a - b).sum(), None),
    ],
)
def test_other_metrics(metric, params):
    model = CentroidDBSCAN(metric=metric, metric_params=params, n_centroids=30)
    assert same_partition(model.fit_predict(BLOBS), CLASSES)


@pytest.mark.parametrize(
    ("metric", "params", "offset"),
    [
        *[(name, None, 0) for name in ("cosine", "correlation", "haversine", "seuclidean")],
        *[(name, None, 0) for name in ("hamming", "jaccard", "dice", "canberra", "manhattan")],
        *[(name, None, 1e10) for name in ("euclidean", "sqeuclidean")],
        *[(name, {"w": [1, 2, 0, 3]}, 0) for name in ("l1", "l2", "sqeuclidean", "chebyshev")],
        ("mahalanobis", {"V": np.diag([1, 2, 3, 4])}, 0),
    ],
)
def test_radii_are_read_from_the_distances_that_dbscan_sees(metric, params, offset):
    X = np.random.default_rng(0).choice([0, 0.3, 0.7, 1.1], (12, 4))
    X[0] = X[:, 3] = 0.1  # a constant row and a constant column
    X = X[:, :2] if metric == "haversine" else X + offset
    distances = all_distances(X, metric, params)
    steps = np.unique(distances.round(6))
    for eps in (steps[:-1] + steps[1:]) / 2:
        for least in 3, 6, 12:
            cores, _ = reference_dbscan(
                X, eps, min_samples=least, metric=metric, metric_params=params
            )
            np.testing.assert_array_equal(cores, np.flatnonzero((distances <= eps).sum(1) >= least))


@pytest.mark.parametrize("hint", [1, 2, 3, 6, 40])
def test_the_hint_is_met(hint):
    assert CentroidDBSCAN(n_clusters=hint).fit(BLOBS).n_clusters_ == hint


def test_recut_takes_another_row_of_the_sweep():
    model = CentroidDBSCAN().fit(BLOBS)
    coarse = model.recut(2)
    assert (model.n_clusters_, coarse.n_clusters_) == (3, 2)
    assert coarse.eps_ > model.eps_
    np.testing.assert_array_equal(coarse.predict(BLOBS), coarse.labels_)


def test_own_scoring():
    def scoring(groups):
        return lambda labels: {"score": -abs(np.bincount(labels[groups]).max() - 400)}

    model = CentroidDBSCAN().fit(BLOBS, scoring=scoring)
    assert sorted(np.bincount(model.labels_)) == [200, 400]
    assert model.scores_["score"] == 0 < model.scores_["silhouette"]


def test_rows_on_a_device(device):
    X = to_device(BLOBS + 1e12)
    model = CentroidDBSCAN(n_centroids=30).fit(X)
    assert same_partition(model.labels_, CLASSES)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(to_device(np.array([[np.nan, 0]])))


def test_scores_equal_scikit_learn():
    model = CentroidDBSCAN().fit(BLOBS)
    expected = metrics.calinski_harabasz_score(BLOBS, model.labels_)
    assert model.scores_["calinski_harabasz"] == pytest.approx(expected)
    expected = metrics.silhouette_score(model.centroids_[model.groups_], model.labels_)
    assert model.scores_["silhouette"] == pytest.approx(expected)
    assert model.scores_["score"] == model.sweep_["score"].max()


@pytest.mark.parametrize(
    ("labels", "score", "wins"),
    [
        ([0, 1, 2, 2, -1], 0.85, False),
        ([0, 1, 2, 2, -1], 0.95, True),
        ([0, 0, 1, 1, 2], 0.81, True),
        ([0, -1, 1, 1, 2], 0.81, True),
    ],
    ids=["a cut", "a clearly better cut", "a small cluster", "noise that rejoins"],
)
def test_a_lower_min_samples_needs_a_clear_lead_to_cut_a_cluster(labels, score, wins):
    table = {
        "min_samples": np.array([20, 5]),
        "score": np.array([0.8, score]),
        **dict.fromkeys(["n_clusters", "modularity", "noise_fraction"], np.ones(2)),
    }
    distances = metrics.pairwise_distances([[0], [1], [5], [6], [20]])
    found = np.array([[0, 0, 1, 1, -1], labels])
    tried = [
        selection.Clustering(1, 1, row, selection.absorb_noise(row, distances)[0]) for row in found
    ]
    table["cuts"] = selection.mark_cuts(table, tried)
    assert selection.best(table, None) == wins


def test_the_seed_decides():
    a, b, c = (CentroidDBSCAN(random_state=seed).fit(BLOBS).groups_ for seed in (1, 1, 2))
    np.testing.assert_array_equal(a, b)
    assert (a != c).any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"eps": "best"}, "'eps'"),
        ({"eps": 0}, "'eps'"),
        ({"min_samples": 0.5}, "'min_samples'"),
        ({"noise": "drop"}, "'noise'"),
        ({"eps": 1, "n_clusters": 2}, "only one"),
        ({"metric": "precomputed"}, "coordinates"),
        ({"backend": "gpu"}, "'backend'"),
        ({"first_stage": cluster.AgglomerativeClustering()}, "cluster_centers_"),
    ],
)
def test_bad_parameters(options, cause):
    with pytest.raises(ValueError, match=cause):
        CentroidDBSCAN(**options).fit(BLOBS)


def test_places_are_found_by_name_in_a_table():
    places = BLOBS / 1000 + [70, 10]
    frame = pd.DataFrame({"name": "a", "lon": places[:, 1], "lat": places[:, 0]})
    expected, found = (CentroidDBSCAN(40, metric="latlon").fit(X) for X in (places, frame))
    np.testing.assert_array_equal(found.centroids_, expected.centroids_)
    np.testing.assert_array_equal(found.predict(frame[["lon", "lat"]]), expected.labels_)


def test_a_graph_of_other_rows_is_refused():
    with pytest.raises(ValueError, match=r"graph.*\(600, 600\)"):
        CentroidDBSCAN().fit(BLOBS, graph=sparse.eye_array(3))
