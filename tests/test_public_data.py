"""Labels on public data sets equal scikit-learn's."""

import numpy as np
import pytest
import sklearn.cluster

from gpudbscan import dbscan
from tests.support import assert_same, fit


def _csv(path):
    return np.genfromtxt(path, delimiter=",", invalid_raise=True)[
        int(path.read_text()[0].isalpha()) :
    ]


def _counts(cores, labels):
    return labels.max() + 1, len(cores), np.count_nonzero(labels < 0)


@pytest.mark.parametrize(
    ("name", "read", "eps", "min_samples", "counts"),
    [
        ("circles.csv", _csv, 0.15, 5, (2, 1500, 0)),
        ("moons.csv", _csv, 0.09, 5, (2, 1491, 0)),
        ("chameleon_t7.csv", _csv, 12, 20, (9, 8028, 744)),
        (
            "elki_3clusters.txt",
            lambda path: np.loadtxt(path, usecols=(0, 1)),
            0.04,
            20,
            (3, 290, 29),
        ),
        (
            "kitti_scan.bin",
            lambda path: np.fromfile(path, "<f4").reshape(-1, 4)[:, :3],
            0.5,
            10,
            (130, 111780, 2533),
        ),
        ("conifers_utm.npz", lambda path: np.load(path)["X"], 1.505, 10, (406, 22971, 6616)),
    ],
)
def test_few_columns(backend, data_dir, name, read, eps, min_samples, counts):
    X = read(data_dir / name)
    expected = sklearn.cluster.dbscan(X, eps, min_samples=min_samples)
    assert _counts(*expected) == counts
    for engine in ("cell", "tile"):
        assert_same(fit(X, eps, min_samples=min_samples, backend=backend, engine=engine), expected)


def test_pickups(backend, data_dir):
    X = np.radians(np.load(data_dir / "uber_pickups.npz")["X"])
    found = dbscan(X, 50 / 6371008.8, min_samples=20, metric="haversine", backend=backend)
    assert _counts(*found) == (502, 505682, 46538)


EMBEDDINGS = pytest.mark.parametrize(
    ("eps", "counts"), [(0.1, (680, 7231, 39800)), (0.25, (396, 23252, 23048))]
)


@EMBEDDINGS
def test_embedding_counts(data_dir, eps, counts):
    X = np.load(data_dir / "minilm_sentences.npz")["X"]
    assert _counts(*dbscan(X, eps, metric="cosine")) == counts


@pytest.mark.slow
@EMBEDDINGS
def test_embedding_labels(data_dir, eps, counts):
    X = np.load(data_dir / "minilm_sentences.npz")["X"]
    expected = sklearn.cluster.dbscan(X.astype(float), eps, metric="cosine")
    assert _counts(*expected) == counts
    assert_same(dbscan(X, eps, metric="cosine"), expected)
