"""The frontiers of the breadth-first expansion."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from benchmarks import inputs
from gpudbscan import DBSCAN, _backends, dbscan, dbscan_batch, dbscan_sweep, reference_dbscan
from gpudbscan._algorithm.dbscan import expansion
from gpudbscan._api.fit import fit
from tests.support import assert_same


@pytest.fixture
def steps(monkeypatch):
    """For each step of the fits that follow, two marks by position: its cores, and those of them
    that an earlier step reached.
    """
    recorded, frontiers = [], expansion.frontiers

    def record(backend, core, reached):
        for frontier in frontiers(backend, core, reached):
            marks = _backends.to_host(frontier).copy()
            leaves = _backends.to_host(reached)
            recorded.append((marks, marks & leaves.repeat(len(marks) // len(leaves))))
            yield frontier

    monkeypatch.setattr(expansion, "frontiers", record)
    return recorded


def assert_advances(steps, count):
    """No core has two turns, and each frontier but the first holds cores that were reached."""
    turns = np.sum([frontier for frontier, _ in steps], axis=0)
    assert (len(steps), turns.max()) == (count, 1)
    assert all(reached.any() for _, reached in steps[1:])


def test_a_frontier_is_the_cores_just_reached_and_new_seeds(backend, steps):
    """In a matrix a position is a row, so SciPy can tell which cores a step must reach."""
    tree = KDTree(np.random.default_rng(0).uniform(0, 40, (2048, 2)))
    graph = tree.sparse_distance_matrix(tree, 1.0).tocsr()
    cores, labels = dbscan(graph, 1.0, min_samples=2, metric="precomputed", backend=backend)
    assert_advances(steps, 4)

    to_earlier, waiting = sparse.tril(graph, -1), np.isin(range(len(labels)), cores)
    adjacent = np.zeros_like(waiting)
    for (frontier, _), spacing in zip(steps, expansion.SEED_SPACINGS, strict=True):
        seeds = np.arange(1, len(labels) + 1) % spacing == 0
        assert_array_equal(frontier, waiting & (adjacent | seeds))
        waiting, adjacent = waiting & ~frontier, frontier @ to_earlier > 0


#: For each engine: the shape of the points, what is made of them, the metric and eps.
ENGINES = {
    "cell": ((4200, 2), np.asarray, "euclidean", 0.02),
    "tile": ((4200, 5), np.asarray, "euclidean", 0.2),
    "sparse": ((200, 5), sparse.csr_matrix, "euclidean", 0.4),
    "block": ((200, 12), np.rint, "hamming", 0.17),
    "graph": ((200, 2), lambda X: cdist(X, X), "precomputed", 0.09),
    "host": ((200, 2), np.asarray, "canberra", 0.15),
}


@pytest.mark.parametrize("name", ENGINES)
def test_every_engine_takes_several_steps(backend, steps, name):
    shape, form, metric, eps = ENGINES[name]
    X = form(np.random.default_rng(0).random(shape))
    # With so little memory no neighbours are stored, so the engine itself takes the steps.
    where = {"backend": "numpy" if name == "host" else backend, "memory_limit": 1}
    found = fit(X, eps, metric=metric, **where)
    assert found.engine == name
    assert_same(found[:2], reference_dbscan(X, eps, metric=metric))
    assert_advances(steps, 3)


@pytest.mark.parametrize("gap", [1, 3])
def test_neither_a_long_chain_nor_many_clusters_cost_a_step_each(steps, gap):
    X = np.zeros((100_000, 2))
    X[:, 1] = np.random.default_rng(0).permutation(np.cumsum(np.tile([1, gap], 50_000)))
    _, labels = dbscan(X, 1, min_samples=2, backend="numpy")
    assert labels.max() + 1 == (1 if gap == 1 else 49_999)
    assert len(steps) == 4


def test_every_entry_point_takes_several_steps(backend, steps):
    X = np.random.default_rng(0).uniform(0, 20, (600, 2))
    calls = [
        lambda: DBSCAN(1, backend=backend).fit_predict(X),
        lambda: dbscan_batch([X, X], 1, backend=backend)[1],
        lambda: dbscan_sweep(X, [1], backend=backend)[0],
    ]
    for call in calls:
        steps.clear()
        assert_array_equal(call(), reference_dbscan(X, 1)[1])
        assert len(steps) > 1


def test_the_progress_bar_shows_each_frontier(capsys):
    dbscan(np.random.default_rng(0).uniform(0, 150, (20_000, 2)), 1, progress=True)
    assert set(re.findall(r"frontier (\d) of 4", capsys.readouterr().err)) == set("1234")


@pytest.mark.parametrize(
    ("name", "eps", "metric"),
    [("lidar", 0.5, "euclidean"), ("embeddings", 0.25, "cosine"), ("sports_tfidf", 0.5, "cosine")],
)
def test_public_data_takes_four_steps(data_dir, steps, name, eps, metric):
    X = getattr(inputs, name)()
    dbscan(X, eps, metric=metric)
    assert_advances(steps, 4)
