"""The frontier expansion of the tile engine."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from gpudbscan import _backends, dbscan
from gpudbscan._algorithm.dbscan import expansion
from gpudbscan._search.contract import Engine
from tests.support import assert_same


def _root_of(parent):
    while not np.array_equal(parent[parent], parent):
        parent = parent[parent]
    return parent


@pytest.fixture
def steps(monkeypatch):
    """For each step of the fits that follow: the frontier's rows, and every row's root after it."""
    recorded, frontiers = [], expansion.frontiers

    def record(engine, core, parent):
        count = engine.references.count
        position = np.argsort(_backends.to_host(engine.references.rows)[:count])
        for frontier in frontiers(engine, core, parent):
            roots = _root_of(_backends.to_host(parent))
            recorded.append((_backends.to_host(frontier)[position], roots[position]))
            yield frontier

    monkeypatch.setattr(expansion, "frontiers", record)
    return recorded


def test_each_frontier_holds_the_cores_just_reached_and_new_seeds(backend, steps):
    X = np.random.default_rng(0).uniform(0, 7, (20_000, 5))
    cores, _ = dbscan(X, 0.75, min_samples=2, backend=backend)
    assert len(steps) >= 3
    assert np.array_equal(
        np.sum([frontier for frontier, _ in steps], axis=0), np.isin(range(len(X)), cores)
    )

    a, b = KDTree(X).query_pairs(0.75, output_type="ndarray").T
    waiting = np.isin(range(len(X)), cores)
    for (frontier, roots), (following, _) in zip(steps, steps[1:], strict=False):  # noqa: RUF007
        waiting &= ~frontier
        adjacent = np.isin(range(len(X)), np.concatenate([a[frontier[b]], b[frontier[a]]]))
        reached = waiting & np.isin(roots, roots[frontier])
        assert (waiting & adjacent).any()
        assert reached[waiting & adjacent].all()
        assert following[reached].all()
        seeds = following & ~reached
        assert 0 < seeds.sum() <= max(expansion.FEWEST_SEEDS, len(cores) * Engine.seed_share)


def test_one_seed_or_many_give_the_same_labels(backend, steps, monkeypatch):
    X = np.random.default_rng(1).uniform(0, 3.5, (500, 5))
    many = dbscan(X, 0.9, min_samples=3, backend=backend)
    assert len(steps) == 1
    monkeypatch.setattr(expansion, "FEWEST_SEEDS", 1)
    monkeypatch.setattr(Engine, "seed_share", 0)
    assert_same(dbscan(X, 0.9, min_samples=3, backend=backend), many)
    assert steps[1][0].sum() == 1
    assert len(steps) > 8


@pytest.mark.parametrize("gap", [1, 3])
def test_neither_a_long_chain_nor_many_clusters_cost_a_step_each(steps, gap):
    X = np.zeros((100_000, 64))
    X[:, 5] = np.random.default_rng(0).permutation(np.cumsum(np.tile([1, gap], 50_000)))
    _, labels = dbscan(X, 1, min_samples=2, backend="numpy")
    assert labels.max() + 1 == (1 if gap == 1 else 49_999)
    assert len(steps) <= 5
