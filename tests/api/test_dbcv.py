"""The density-based validity index."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons

from gpudbscan import DBSCAN, dbcv
from tests.support import blobs, generators, point_sets, to_device

X, Y = make_moons(400, noise=0.05, random_state=0)


def tree_edges(reach, cores):
    """Kruskal's algorithm, in which edges of equal weight and lesser core are taken together."""
    tied, part, taken = {}, np.arange(len(cores)), []
    for i, j in zip(*np.triu_indices(len(cores), 1), strict=True):
        tied.setdefault((reach[i, j], min(cores[i], cores[j])), []).append((i, j))
    for key in sorted(tied):
        joining = [(i, j) for i, j in tied[key] if part[i] != part[j]]
        for i, j in joining:
            part[part == part[i]] = part[j]
        taken += joining
    return np.array(taken)


def plain_dbcv(points, labels):
    D, power = cdist(points, points), points.shape[1]
    groups = [np.flatnonzero(labels == k) for k in np.unique(labels[labels >= 0])]
    groups = [rows for rows in groups if len(rows) > 1]
    cores, inner, sparseness = np.zeros(len(D)), [], []
    for rows in groups:
        own = D[np.ix_(rows, rows)]
        means = [np.sum(np.sort(row[row > 0]) ** -power) / (len(rows) - 1) for row in own]
        cores[rows] = [mean ** (-1 / power) if mean else 0 for mean in means]
        reach = np.maximum(own, np.maximum.outer(cores[rows], cores[rows]))
        edges = tree_edges(reach, cores[rows])
        is_inner = np.bincount(edges.ravel()) > 1
        inside = edges[is_inner[edges].all(axis=1)]
        inner.append(rows[is_inner] if is_inner.any() else rows)
        sparseness.append(reach[tuple((inside if len(inside) else edges).T)].max())
    reach, total = np.maximum(D, np.maximum.outer(cores, cores)), 0
    for rows, own, width in zip(groups, inner, sparseness, strict=True):
        gaps = [reach[np.ix_(own, other)].min() for other in inner if other is not own]
        if gaps and max(min(gaps), width):
            total += len(rows) * (min(gaps) - width) / max(min(gaps), width)
    return total / len(D)


@given(seed=generators, clusters=st.integers(1, 6))
def test_the_score_follows_the_definition(backend, seed, clusters):
    points = seed.normal(size=(90, 2))
    labels = np.where(
        seed.random(90) < 0.1, -1, np.argsort(points[:, 0]).argsort() * clusters // 90
    )
    points[:, 0] += labels
    assert dbcv(points, labels, backend=backend) == pytest.approx(plain_dbcv(points, labels))


@given(data=st.data())
def test_ties_and_samples_do_not_depend_on_the_row_order(data):
    points, rng = data.draw(point_sets(2)), data.draw(generators)
    labels, order = (points[:, 0] // 3).astype(int) + 1, rng.permutation(len(points))
    options = {"sample_size": data.draw(st.sampled_from([5, 2000]))}
    score = dbcv(points, labels, **options)
    renumbered = np.where(labels < 0, -2, 100 - 3 * labels)
    assert -1 <= score == dbcv(points[order], renumbered[order], **options) <= 1


def test_the_true_shapes_score_best():
    assert dbcv(X, (X[:, 0] > 0.5).astype(int)) < 0 < dbcv(X, Y)
    assert dbcv(X, Y, sample_size=150) == pytest.approx(dbcv(X, Y), abs=0.2)
    assert dbcv(X, Y, sample_size=150) != dbcv(X, Y, sample_size=150, random_state=1)


def test_every_form_of_input_gives_one_score():
    expected = pytest.approx(dbcv(X, Y))
    assert dbcv(cdist(X, X), Y, metric="precomputed", dimension=2) == expected
    assert dbcv(sparse.csr_matrix(X), Y) == expected
    assert dbcv(X * 2.0**600, Y) == expected
    assert dbcv(X, DBSCAN(0.2).fit(X)) == expected
    some = slice(60)
    by_callable = dbcv(X[some], Y[some], metric=lambda a, b: np.hypot(*(a - b)))
    assert by_callable == pytest.approx(dbcv(X[some], Y[some]))


@pytest.mark.parametrize("form", [sparse.csr_matrix, lambda points: cdist(points, points)])
def test_other_forms_are_sampled_in_any_row_order(form):
    options = {"sample_size": 50, "dimension": 2}
    options["metric"] = "euclidean" if form is sparse.csr_matrix else "precomputed"
    assert dbcv(form(X), Y, **options) == dbcv(form(X[::-1]), Y[::-1], **options)


def test_device_input(device):
    assert dbcv(to_device(X), to_device(Y), sample_size=99) == dbcv(X, Y, sample_size=99)


def test_hundreds_of_columns_do_not_overflow():
    points = blobs(100, 6, centres=1, spread=1e-3) + np.arange(100)[:, None] // 50
    assert dbcv(points, np.arange(100) // 50, dimension=768) > 0.99


def test_noise_scores_nothing_and_need_not_be_finite():
    spoiled = np.r_[X, np.full((400, 2), np.nan)]
    assert dbcv(spoiled, np.r_[Y, np.full(400, -3)]) == dbcv(X, Y) / 2
    with pytest.raises(ValueError, match="NaN"):
        dbcv(spoiled, np.r_[Y, Y])


def test_noise_may_hold_nulls_and_be_all_there_is():
    frame = pytest.importorskip("polars").DataFrame([[None, 0.0], *X.tolist()], orient="row")
    assert dbcv(frame, np.r_[-3, Y]) == pytest.approx(dbcv(X, Y) * 400 / 401)
    assert dbcv(frame, np.r_[-3, np.full(400, -1)]) == 0
    with pytest.raises(ValueError, match="null or infinity in row 0"):
        dbcv(frame, np.r_[0, Y])


def test_each_clusters_score():
    labels = np.r_[2 * Y[:-1], 7]
    score, own = dbcv(X, labels, per_cluster=True)
    assert own[2] == 0
    assert score == pytest.approx(own[:2] @ np.bincount(Y[:-1]) / 400)


@pytest.mark.parametrize("label", [-1, 0])
def test_fewer_than_two_clusters_score_nothing(label):
    assert dbcv(X, np.full(400, label)) == 0


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (Y[1:], {}, "400 rows"),
        (Y / 2, {}, "integer"),
        (Y, {"sample_size": 1}, "sample_size"),
        (Y, {"dimension": 0}, "dimension"),
        (Y, {"metric": "precomputed"}, "dimension"),
    ],
)
def test_bad_arguments_are_named(labels, options, message):
    with pytest.raises(ValueError, match=message):
        dbcv(X, labels, **options)
