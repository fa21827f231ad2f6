import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from gpudbscan import dbscan, suggest_eps
from gpudbscan._api import choosing_eps


def labels_of(X, min_samples=5, **options):
    eps = suggest_eps(X, min_samples, **options)
    assert type(eps) is float
    assert 0 < eps < math.inf
    return dbscan(X, eps, min_samples=min_samples, **options)[1]


def moons(count=1000):
    return make_moons(count, noise=0.05, random_state=0)


def spirals():
    rng = np.random.default_rng(0)
    arm, turn = rng.integers(2, size=2000), np.sqrt(rng.uniform(0.05, 1, 2000)) * 9
    angle = turn + np.pi * arm
    return turn[:, None] * np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, 0.1, (2000, 2)), arm


def with_noise(X, y, share=0.08):
    count = int(share * len(X))
    noise = np.random.default_rng(1).uniform(X.min(axis=0), X.max(axis=0), (count, X.shape[1]))
    return np.r_[X, noise], np.r_[y, np.full(count, -1)]


SHAPES = {
    "moons": moons(),
    "circles": make_circles(1500, noise=0.04, factor=0.5, random_state=0),
    "spirals": spirals(),
    "uneven": make_blobs(
        [1500, 300, 100],
        centers=[[0, 0], [9, 0], [0, 9]],
        cluster_std=[1, 0.3, 0.6],
        random_state=0,
    ),
    "two far groups": make_blobs(
        1200, centers=[[0, 0], [10, 0], [300, 0], [300, 10]], random_state=0
    ),
    "many": make_blobs(3000, centers=10 * np.indices((6, 6)).reshape(2, -1).T, random_state=0),
    "wide": make_blobs(1000, 50, centers=6, random_state=0),
}


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_are_recovered(shape, noisy):
    X, y = with_noise(*SHAPES[shape]) if noisy else SHAPES[shape]
    labels = labels_of(X)
    assert y.max() <= labels.max() <= y.max() + 2 * noisy
    assert adjusted_rand_score(y[y >= 0], labels[y >= 0]) > 0.95


@pytest.mark.parametrize(
    ("name", "min_samples", "count"), [("circles", 5, 2), ("moons", 5, 2), ("chameleon_t7", 20, 9)]
)
def test_public_sets(data_dir, name, min_samples, count):
    X = np.loadtxt(data_dir / f"{name}.csv", delimiter=",", skiprows=1)
    assert labels_of(X, min_samples).max() + 1 == count


@pytest.mark.parametrize("min_samples", [10, 50])
def test_sentence_embeddings_are_not_one_cluster(data_dir, min_samples):
    X = np.load(data_dir / "minilm_sentences.npz")["X"]
    labels = labels_of(X, min_samples, metric="cosine")
    assert labels.max() + 1 >= 20
    assert np.bincount(labels[labels >= 0]).max() < len(X) / 3


@pytest.mark.parametrize("columns", [2, 3, 16])
@pytest.mark.parametrize("min_samples", [5, 10])
def test_small_stable_clusters_are_not_lost_in_a_large_one(columns, min_samples):
    rng = np.random.default_rng(0)
    centres = np.repeat(1.5 * rng.normal(size=(12, columns)), 2 * min_samples, axis=0)
    X = np.r_[centres + 1e-3 * rng.normal(size=centres.shape), rng.normal(size=(6000, columns))]
    labels = labels_of(X, min_samples)[: len(centres)]
    assert len(np.unique(labels[labels >= 0])) >= 6


@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_one_blob_is_one_cluster(draw):
    labels = labels_of(getattr(np.random.default_rng(0), draw)(size=(3000, 2)))
    assert labels.max() == 0
    assert np.mean(labels == 0) > 0.95


def test_one_blob_keeps_its_background_out():
    rng = np.random.default_rng(0)
    labels = labels_of(np.r_[rng.normal(size=(2000, 2)), rng.uniform(-12, 12, (200, 2))])
    assert np.mean(labels[:2000] == 0) > 0.95
    assert np.mean(labels[2000:] < 0) > 0.75


@pytest.mark.parametrize("min_samples", [1, 2, 3, 30])
def test_any_min_samples(min_samples):
    X, y = moons()
    assert adjusted_rand_score(y, labels_of(X, min_samples)) > 0.99


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_suggestion_follows_the_unit(scale):
    X, _ = moons()
    assert suggest_eps(X * scale) == pytest.approx(suggest_eps(X) * scale, rel=1e-9, abs=0)


def test_backends_agree(backend):
    X, _ = moons(300)
    assert suggest_eps(X, backend=backend) == suggest_eps(X, backend="numpy")


def test_device_input_is_sampled_on_the_device(cupy, monkeypatch):
    monkeypatch.setattr(choosing_eps, "_MOST_ROWS", {math.inf: 300})
    X, _ = moons(500)
    assert suggest_eps(cupy.asarray(X)) == suggest_eps(X)


@pytest.mark.parametrize("noisy", [False, True])
def test_large_input_is_sampled_the_same_way_each_time(monkeypatch, noisy):
    monkeypatch.setattr(choosing_eps, "_MOST_ROWS", {math.inf: 3000})
    X, y = with_noise(*moons(20_000)) if noisy else moons(20_000)
    assert suggest_eps(X) == suggest_eps(X)
    assert adjusted_rand_score(y, labels_of(X)) > 0.85


def test_nan_outside_the_sample_is_refused(monkeypatch):
    monkeypatch.setattr(choosing_eps, "_MOST_ROWS", {math.inf: 300})
    X, _ = moons(20_000)
    X[12_345, 0] = np.nan
    with pytest.raises(ValueError, match="NaN, first in row 12345"):
        suggest_eps(X)


def test_repeated_rows():
    X, y = moons()
    for times in 2, 3, 6:
        labels = labels_of(np.repeat(X, times, axis=0))
        assert adjusted_rand_score(np.repeat(y, times), labels) > 0.99
    X, y = moons(20_000)
    assert adjusted_rand_score(y, labels_of(np.round(X, 1), 20)) > 0.99
    piles = np.repeat([[0.0, 0], [1, 0], [9, 9]], 30, axis=0)
    assert labels_of(piles).tolist() == [0] * 30 + [1] * 30 + [2] * 30
    assert suggest_eps(np.zeros((100, 2))) == 1


def test_lattices_stay_whole():
    square = np.indices((20, 20)).reshape(2, -1).T / 10
    assert labels_of(np.r_[square, square + 3]).tolist() == [0] * 400 + [1] * 400


@pytest.mark.parametrize("min_samples", [1, 2, 5])
@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_tiny_input_has_a_cluster_if_it_can(count, min_samples):
    labels = labels_of(np.random.default_rng(0).random((count, 2)), min_samples)
    assert (labels.max() >= 0) == (count >= min_samples)


def test_precomputed():
    X, y = moons(400)
    for matrix in cdist(X, X), kneighbors_graph(X, 30, mode="distance"):
        assert suggest_eps(matrix, metric="precomputed") <= matrix.max()
        assert adjusted_rand_score(y, labels_of(matrix, metric="precomputed")) > 0.98


def test_a_dense_matrix_need_not_be_symmetric():
    X, y = moons(400)
    matrix = cdist(X, X) * np.random.default_rng(0).uniform(1, 1.02, (400, 400))
    assert adjusted_rand_score(y, labels_of(matrix, metric="precomputed")) > 0.98


def test_clusters_of_uneven_width_in_many_columns_are_kept_apart():
    rng = np.random.default_rng(0)
    sizes, widths = list(rng.integers(30, 600, 8)), rng.uniform(0.3, 1.5, 8)
    X, y = make_blobs(sizes, 6, cluster_std=widths, random_state=0)
    assert adjusted_rand_score(y, labels_of(X)) > 0.95


def test_bad_min_samples_is_named():
    with pytest.raises(ValueError, match="min_samples"):
        suggest_eps(moons()[0], 0)
