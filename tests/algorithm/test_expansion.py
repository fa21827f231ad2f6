"""The frontier expansion, with shares of seeds at which it takes several steps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from gpudbscan import DBSCAN, _backends, dbscan, dbscan_batch, dbscan_sweep, reference_dbscan
from gpudbscan._algorithm.dbscan import expansion
from gpudbscan._api.fit import fit
from tests.support import assert_same, draw_eps, draw_rules, point_sets


def _root_of(parent):
    while not np.array_equal(parent[parent], parent):
        parent = parent[parent]
    return parent


@pytest.fixture
def steps(monkeypatch):
    """For each step of the fits that follow: the frontier's rows, and every row's root after it."""
    recorded, frontiers = [], expansion.frontiers

    def record(search, core, parent):
        count = search.references.count
        position = np.argsort(_backends.to_host(search.references.rows)[:count])
        for frontier in frontiers(search, core, parent):
            roots = _root_of(_backends.to_host(parent))
            recorded.append((_backends.to_host(frontier)[position], roots[position]))
            yield frontier

    monkeypatch.setattr(expansion, "frontiers", record)
    return recorded


def test_each_frontier_holds_the_cores_just_reached_and_new_seeds(backend, steps, tune):
    tune(seed_share=0.25)
    X = np.random.default_rng(0).uniform(0, 5.3, (5000, 5))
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
        assert 0 < seeds.sum() <= len(cores) / 4 + 1


def test_one_seed_or_many_give_the_same_labels(backend, steps, tune):
    X = np.random.default_rng(1).uniform(0, 3.5, (500, 5))
    many = dbscan(X, 0.9, min_samples=3, backend=backend)
    assert len(steps) == 1
    tune(seed_share=0)
    assert_same(dbscan(X, 0.9, min_samples=3, backend=backend), many)
    assert steps[1][0].sum() == 1
    assert len(steps) > 8


@pytest.mark.parametrize("gap", [1, 3])
def test_neither_a_long_chain_nor_many_clusters_cost_a_step_each(steps, tune, gap):
    tune(seed_share=0.25)
    X = np.zeros((100_000, 64))
    X[:, 5] = np.random.default_rng(0).permutation(np.cumsum(np.tile([1, gap], 50_000)))
    _, labels = dbscan(X, 1, min_samples=2, backend="numpy")
    assert labels.max() + 1 == (1 if gap == 1 else 49_999)
    assert len(steps) <= 4


#: For each engine: the columns of the points, what is made of them, and the metric.
ENGINES = {
    "cell": (2, np.asarray, "euclidean"),
    "tile": (5, np.asarray, "euclidean"),
    "sparse": (5, sparse.csr_matrix, "euclidean"),
    "graph": (2, lambda X: cdist(X, X), "precomputed"),
    "host": (2, np.asarray, "canberra"),
}


def _with_far_pairs(X):
    """Add pairs of equal rows, each of which needs a seed of its own."""
    far = np.outer(100.0 ** np.arange(1, 4) * -1, np.ones(X.shape[1]))
    return np.vstack([X, far, far])


@pytest.mark.parametrize("name", ENGINES)
@given(data=st.data())
def test_several_steps_on_every_engine(backend, steps, tune, name, data):
    tune(
        seed_share=data.draw(st.sampled_from([0, 0.1, 0.3])),
        engine="cell" if name == "cell" else None,
    )
    columns, form, metric = ENGINES[name]
    X = form(_with_far_pairs(data.draw(point_sets(columns, most=60))))
    eps, options = draw_eps(data, X, metric=metric), draw_rules(data, X.shape[0])
    # With so little memory no neighbours are stored, so the engine itself takes the steps.
    where = {"backend": "numpy" if name == "host" else backend, "memory_limit": 1}
    steps.clear()
    found = fit(X, eps, metric=metric, **where, **options)
    assert found.engine == name
    assert_same(found[:2], reference_dbscan(X, eps, metric=metric, **options))
    seeds = int(len(found.core_rows) * _backends.thresholds.current().seed_share) + 1
    assert steps[0][0].sum() <= seeds  # Any further cores took further steps.


@given(data=st.data())
def test_several_steps_through_every_entry_point(backend, steps, tune, data):
    tune(seed_share=0.1)
    X = _with_far_pairs(data.draw(point_sets(2, most=60)))
    eps, options = draw_eps(data, X), {"min_samples": 2, "backend": backend}
    expected = reference_dbscan(X, eps, min_samples=2)[1]
    calls = [
        lambda: DBSCAN(eps, **options).fit_predict(X),
        lambda: dbscan_batch([X, X], eps, **options)[1],
        lambda: dbscan_sweep(X, [2 * eps, eps], **options)[1],
    ]
    for call in calls:
        steps.clear()
        assert_array_equal(call(), expected)
        assert len(steps) > 1


def test_several_steps_in_each_part_of_a_dask_array(steps, tune):
    da, dask = pytest.importorskip("dask.array"), pytest.importorskip("dask")
    from gpudbscan.dask import dbscan as dask_dbscan

    tune(seed_share=0.1)
    X = np.random.default_rng(0).uniform(0, 20, (400, 2))
    with dask.config.set(scheduler="synchronous"):
        labels = dask_dbscan(da.from_array(X, (200, 2)), 1.0, min_samples=3)[1].compute()
    assert len(steps) > 3  # Two parts and their link are expanded.
    assert_array_equal(labels, reference_dbscan(X, 1.0, min_samples=3)[1])
