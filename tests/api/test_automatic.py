"""`HDBSCAN("auto")`, `n_clusters` and `noise`."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from gpudbscan import HDBSCAN


def automatic(X, weights=None, **params):
    return HDBSCAN("auto", **params).fit_predict(X, sample_weight=weights)


def blobs(sizes, centres, widths=1.0):
    return make_blobs(sizes, centers=centres, cluster_std=widths, random_state=0)


def three_blobs(rows=200):
    return blobs([rows] * 3, [[0, 0], [9, 0], [0, 12]])


def with_background(X, count, low=-6, high=18):
    return np.r_[X, np.random.default_rng(1).uniform(low, high, (count, X.shape[1]))]


def assert_same_clusters(labels, others):
    assert np.array_equal(labels < 0, others < 0)
    assert adjusted_rand_score(labels, others) == 1


SHAPES = {
    "moons": make_moons(600, noise=0.07, random_state=0),
    "rings": make_circles(4000, noise=0.02, factor=0.6, random_state=0),
    "touching": blobs([400] * 3, [[0, 0], [5, 0], [2, 5]]),
    "sizes": blobs([3000, 300, 40], [[0, 0], [9, 0], [0, 9]]),
    "densities": blobs([300] * 3, [[0, 0], [3, 0], [0, 9]], [0.15, 0.5, 1.5]),
    "far pairs": blobs([200] * 4, [[0, 0], [8, 0], [900, 0], [900, 8]]),
    "many": make_blobs(16_000, centers=9 * np.indices((20, 20)).reshape(2, -1).T, random_state=0),
    "wide": make_blobs(600, 50, centers=6, cluster_std=4, random_state=0),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_clusters_and_their_number_are_found(shape):
    X, y = SHAPES[shape]
    labels = automatic(X)
    assert labels.max() == y.max()
    assert adjusted_rand_score(y, labels) > 0.93
    assert np.mean(labels < 0) < 0.03


@pytest.mark.parametrize("draw", ["normal", "uniform"])
@pytest.mark.parametrize(
    ("rows", "columns"), [(300, 2), (300, 10), (3000, 1), (3000, 2), (3000, 5)]
)
def test_no_structure_is_one_cluster(draw, rows, columns):
    sets = getattr(np.random.default_rng(0), draw)(size=(10, rows, columns))
    found = np.array([automatic(X) for X in sets])
    assert np.sum(found.max(axis=1) == 0) >= 9
    assert np.mean(found < 0) < 0.02


@pytest.mark.parametrize("clusters", [1, 3])
def test_background_is_noise_and_outskirts_are_not(clusters):
    X, y = three_blobs(700)
    X = X[y < clusters]
    labels = automatic(with_background(X, len(X) // 5))
    assert labels.max() + 1 == clusters
    assert np.mean(labels[: len(X)] < 0) < 0.04
    assert np.mean(labels[len(X) :] < 0) > 0.7


def test_small_clusters_in_a_vast_background():
    X, y = three_blobs(300)
    labels = automatic(with_background(X, 50_000, -200, 200))
    assert adjusted_rand_score(y, labels[: len(X)]) > 0.85
    assert np.mean(labels[len(X) :] < 0) > 0.98


@settings(max_examples=12, deadline=None)
@given(
    seed=st.integers(0, 10_000),
    step=st.sampled_from([0, 0.3, 1]),
    unit=st.sampled_from([0.1, 3.7, 1e-30, 1e30]),
    n_clusters=st.sampled_from([None, None, 7]),
)
def test_order_unit_and_backend_change_nothing(backend, seed, step, unit, n_clusters):
    rng = np.random.default_rng(seed)
    X = with_background(make_blobs(300, centers=4, center_box=(0, 12), random_state=seed)[0], 30)
    X = np.round(X / step) * step if step else X  # Rounding makes ties, and copies.
    order = rng.permutation(len(X))
    labels = automatic(X, n_clusters=n_clusters, backend="numpy")
    changed = automatic(X[order] * unit, n_clusters=n_clusters, backend=backend)
    assert_same_clusters(labels[order], changed)


def test_rows_on_a_gpu_stay_there(cupy):
    X = np.round(with_background(three_blobs(60)[0], 20))
    weights = np.random.default_rng(0).integers(1, 6, len(X))
    model = HDBSCAN("auto").fit(cupy.asarray(X), sample_weight=cupy.asarray(weights))
    assert np.array_equal(model.labels_.get(), automatic(X, weights))
    again = model.recluster(n_clusters=2, noise="nearest").labels_
    assert np.array_equal(again.get(), automatic(X, weights, n_clusters=2, noise="nearest"))


def test_multiples_are_copies_under_cosine():
    X = np.round(three_blobs()[0] + 20)
    assert_same_clusters(automatic(X, metric="cosine"), automatic(X * 3.7, metric="cosine"))


def test_weights_count_as_copies():
    X = with_background(three_blobs()[0], 60)
    weights = np.random.default_rng(0).integers(1, 6, len(X))
    assert_same_clusters(automatic(X, weights).repeat(weights), automatic(X.repeat(weights, 0)))


@pytest.mark.parametrize("times", [3, 40])
def test_copies_of_every_row_are_no_structure(times):
    X = with_background(three_blobs()[0], 60)
    assert_same_clusters(automatic(X).repeat(times), automatic(X.repeat(times, 0)))
    assert_same_clusters(automatic(X), automatic(X, np.full(len(X), 1000.0 * times)))


@pytest.mark.parametrize("sigma", [0.5, 1, 2, 3])
def test_heavy_rows_are_no_peaks(sigma):
    (X, y), rng = three_blobs(700), np.random.default_rng(7)
    weights = rng.lognormal(0, sigma, len(X))
    labels = automatic(X, weights)
    assert labels.max() == 2
    assert adjusted_rand_score(y, labels) > 0.97
    assert sum(automatic(X, weights).max() == 0 for X in rng.normal(size=(5, len(X), 2))) >= 4


def test_uneven_piles_are_no_peaks():
    X, y = three_blobs()
    copies = np.minimum(np.random.default_rng(0).zipf(2, len(X)), 60)
    X, y = X.repeat(copies, 0), y.repeat(copies)
    labels = automatic(X)
    assert adjusted_rand_score(y, labels) > 0.97
    assert_same_clusters(labels, automatic(cdist(X, X), metric="precomputed"))


def test_weights_alone_can_make_peaks():
    cells = np.indices((40, 40)).reshape(2, -1).T
    distances = cdist(cells, [[10, 10], [28, 12], [18, 30]])
    counts = np.random.default_rng(0).poisson(1 + 200 * np.exp(-(distances**2) / 20).sum(axis=1))
    labels, inner = automatic(cells, counts), distances.min(axis=1) < 6
    assert labels.max() == 2
    assert adjusted_rand_score(distances.argmin(axis=1)[inner], labels[inner]) == 1


def test_a_heavy_row_far_from_all_others_is_a_cluster():
    X, y = three_blobs()
    labels = automatic(np.r_[X, [[60, 60]]], np.r_[np.ones(len(X)), 200])
    assert labels[-1] == 3
    assert adjusted_rand_score(y, labels[:-1]) > 0.97


def test_weights_that_add_up_to_one_row_are_refused():
    with pytest.raises(ValueError, match="sample_weight adds up to 1,"):
        automatic(three_blobs()[0], np.full(600, 1 / 600))


def test_a_far_cluster_hides_no_clear_split():
    X, y = blobs([300] * 3, [[0, 0], [5.5, 0], [1e6, 0]])
    assert adjusted_rand_score(y, automatic(X)) > 0.97


def test_evenly_spaced_rows_show_a_shallow_dip():
    X = np.indices((30, 12)).reshape(2, -1).T + np.random.default_rng(0).normal(0, 0.1, (360, 2))
    assert automatic(X).max() == 0
    X[180:, 0] += 0.9  # Random points would have wider gaps by chance.
    assert automatic(X).tolist() == [0] * 180 + [1] * 180


def test_coarsely_rounded_rows_and_a_far_pile():
    X, y = three_blobs(2500)
    X, y = np.r_[np.round(X), np.full((2000, 2), 50)], np.r_[y, np.full(2000, 3)]
    for rows in X, X.astype(np.int64) + 2**60:
        assert adjusted_rand_score(y, automatic(rows)) > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_piles_in_a_hundred_places(seed):
    X, y = make_blobs(1500, centers=[[0, 0], [8, 0], [0, 8]], random_state=seed)
    assert adjusted_rand_score(y, automatic(np.round(X))) > 0.95


def test_few_places():
    piles = np.repeat([[0.0, 0], [1, 0], [9, 9]], 10, axis=0)
    assert automatic(piles).tolist() == [0] * 10 + [1] * 10 + [2] * 10
    assert automatic(np.ones((50, 2))).tolist() == [0] * 50
    assert automatic([[0], [1]]).tolist() == [0, 0]
    assert automatic([[0], [1], [2], [50], [51], [52]], n_clusters=2).tolist() == [0] * 3 + [1] * 3
    assert automatic([[0], [1], [9], [10], [20], [21]], n_clusters=3).tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("size", ["auto", 10])
def test_n_clusters(size):
    X, y = three_blobs()
    model = HDBSCAN(size, n_clusters=3).fit(X)
    assert adjusted_rand_score(y, model.labels_) > 0.98
    assert adjusted_rand_score(y == 2, model.recluster(n_clusters=2).labels_) > 0.98
    for count in 1, 4:
        assert model.recluster(n_clusters=count).labels_.max() + 1 == count
    most = model.recluster(n_clusters=10**30).labels_
    assert 4 <= most.max() + 1 <= len(X) / 10
    assert np.bincount(most[most >= 0]).min() >= (2 if size == "auto" else size)


def test_equal_splits_are_made_together():
    X = np.add.outer([0, 30, 60, 90], np.arange(10)).reshape(-1, 1)
    assert [automatic(X, n_clusters=count).max() + 1 for count in (2, 3, 4)] == [1, 4, 4]


@pytest.mark.parametrize("size", ["auto", 20])
def test_noise_goes_to_the_nearest_and_then_the_lowest_cluster(backend, size):
    X = np.round(2 * with_background(three_blobs()[0], 150))
    kept = HDBSCAN(size, backend=backend).fit_predict(X)
    distances = cdist(X, X[kept >= 0])
    is_nearest = distances == distances.min(axis=1, keepdims=True)
    expected = np.where(is_nearest, kept[kept >= 0], len(X)).min(axis=1)
    model = HDBSCAN(size, noise="nearest", backend=backend).fit(X)
    assert kept.min() == -1
    assert np.array_equal(model.labels_, expected)
    assert np.array_equal(model.probabilities_ > 0, kept >= 0)


def test_without_a_cluster_noise_stays():
    for params in {"noise": "nearest"}, {"n_clusters": 2}:
        assert HDBSCAN(50, 2, **params).fit_predict(np.eye(9)).tolist() == [-1] * 9


@pytest.mark.parametrize(("noise", "far"), [("keep", -1), ("nearest", 1)])
def test_predict(noise, far):
    X = with_background(three_blobs()[0], 100)
    X = np.r_[[[0, 0], [9, 0], [0, 12]], X, [[np.nan, 0]]]
    model = pickle.loads(pickle.dumps(HDBSCAN("auto", noise=noise).fit(X)))
    assert np.array_equal(model.predict(X), model.labels_)
    assert model.predict([[0.1, 0], [9, 1.5], [1, 12], [90, 0]]).tolist() == [0, 1, 2, far]


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_recluster_equals_a_fit(metric):
    X = with_background(three_blobs()[0], 60)
    X = cdist(X, X) if metric == "precomputed" else X
    plain = HDBSCAN(7, metric=metric).fit(X)
    for params in {}, {"n_clusters": 2}, {"noise": "nearest"}:
        again = plain.recluster(min_cluster_size="auto", **params)
        assert np.array_equal(again.labels_, automatic(X, min_samples=7, metric=metric, **params))
    back = again.recluster(min_cluster_size=7, noise="keep")
    assert np.array_equal(back.labels_, plain.labels_)


def test_a_saved_model_lacks_its_distances():
    X, _ = three_blobs(30)
    model = pickle.loads(pickle.dumps(HDBSCAN("auto", metric="precomputed").fit(cdist(X, X))))
    assert model.recluster(min_cluster_size=10).labels_.max() == 2
    with pytest.raises(ValueError, match="does not hold its precomputed distances"):
        model.recluster(n_clusters=2)


def test_the_chosen_min_samples_repeats_the_fit():
    X, _ = SHAPES["touching"]
    model = HDBSCAN("auto").fit(X)
    assert np.array_equal(automatic(X, min_samples=model.min_samples_), model.labels_)


def test_close_clusters_stay_together():
    X, y = SHAPES["far pairs"]
    assert adjusted_rand_score(y // 2, automatic(X, cluster_selection_epsilon=20)) == 1


@pytest.mark.parametrize(
    ("metric", "form"),
    [
        ("cosine", np.asarray),
        ("euclidean", sparse.csr_array),
        ("canberra", np.asarray),
        ("hamming", lambda X: X > 0),
        ("precomputed", lambda X: kneighbors_graph(X, 5, mode="distance")),
    ],
)
def test_other_metrics_and_forms(metric, form):
    X, y = make_blobs(400, 40, centers=4, cluster_std=3, random_state=0)
    assert adjusted_rand_score(y, automatic(form(X), metric=metric)) > 0.95


def test_outskirts_are_reached_along_a_graph():
    X, y = SHAPES["touching"]
    labels = automatic(kneighbors_graph(X, 20, mode="distance"), metric="precomputed")
    assert adjusted_rand_score(y, labels) > 0.93


@pytest.mark.parametrize(
    "params",
    [
        {"min_cluster_size": "Auto"},
        {"n_clusters": 0},
        {"n_clusters": 2.5},
        {"noise": "drop"},
        {"max_cluster_size": 9},
        {"cluster_selection_method": "leaf"},
    ],
)
def test_bad_parameters_are_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        HDBSCAN("auto").set_params(**params).fit(np.eye(9))


def test_chameleon_has_nine_shapes_and_a_background(data_dir):
    labels = automatic(np.loadtxt(data_dir / "chameleon_t7.csv", delimiter=",", skiprows=1))
    assert labels.max() + 1 == 9
    assert 0.05 < np.mean(labels < 0) < 0.1


def test_pickups_are_not_one_cluster(data_dir):
    labels = automatic(np.load(data_dir / "uber_pickups.npz")["X"], metric="latlon")
    assert labels.max() > 100
    assert np.bincount(labels + 1).max() < len(labels) / 4
