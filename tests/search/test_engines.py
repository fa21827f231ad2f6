"""The cell and tile engines against the reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpudbscan import dbscan_sweep, reference_dbscan
from gpudbscan._api.fit import fit as fit_any
from gpudbscan._backends.survey import spread_rows
from tests.support import (
    assert_matches_reference,
    assert_same,
    blobs,
    draw_eps,
    draw_rules,
    fit,
    point_sets,
)


@pytest.mark.parametrize("columns", [1, 2, 3])
@given(data=st.data())
def test_few_columns(backend, engine, columns, data):
    X = data.draw(point_sets(columns, most=300)) + data.draw(st.sampled_from([0, 1e3, -1.7e9]))
    assert_matches_reference(X, draw_eps(data, X), backend, engine, **draw_rules(data, len(X)))


@pytest.mark.parametrize("columns", [5, 40])
@given(data=st.data())
def test_many_columns(backend, columns, data):
    X = data.draw(point_sets(columns)) + data.draw(st.sampled_from([0, 1e6]))
    limit = data.draw(st.sampled_from([None, 100, 50_000]))
    rules = draw_rules(data, len(X))
    assert_matches_reference(X, draw_eps(data, X), backend, memory_limit=limit, **rules)


@pytest.mark.parametrize("columns", [5, 40])
@given(data=st.data())
def test_kept_neighbours(backend, tune, columns, data):
    """Inputs this small are not worth keeping by default."""
    tune(pairs_worth_storing=1e5)
    X = data.draw(point_sets(columns)) + data.draw(st.sampled_from([0, 1e6]))
    limit = data.draw(st.sampled_from([None, 50_000]))
    rules = draw_rules(data, len(X))
    radii = draw_eps(data, X), draw_eps(data, X)
    assert_matches_reference(X, radii[0], backend, memory_limit=limit, **rules)
    for labels, eps in zip(dbscan_sweep(X, radii, backend=backend, **rules), radii, strict=True):
        assert np.array_equal(labels, reference_dbscan(X, eps, **rules)[1])


@given(data=st.data())
def test_tiny_leaves(backend, engine, tune, data):
    tune(widest_leaf=4)
    X = data.draw(point_sets(2, most=300))
    assert_matches_reference(X, draw_eps(data, X), backend, engine, **draw_rules(data, len(X)))


@given(data=st.data())
def test_extreme_scales_and_far_rows(backend, engine, data):
    X = data.draw(point_sets(2, most=400))
    eps = draw_eps(data, X)
    far = data.draw(st.sampled_from([0, 1e4, 1e9, 1e15, 1e30]))
    X[: data.draw(st.integers(0, len(X) // 2))] += far
    scale = 2.0 ** data.draw(st.sampled_from([-1000, -600, -100, 0, 500, 900]))
    assert_matches_reference(X * scale, eps * scale, backend, engine, min_samples=3)


@pytest.mark.parametrize("nudged", [False, True])
def test_piles_of_duplicates_one_rounding_from_eps(backend, engine, nudged):
    X = np.random.default_rng(0).permutation(np.repeat([[0.2, 0], [0.3, 0], [0.4, 0]], 700, axis=0))
    if nudged:  # One row that the screen cannot tell from its pile.
        X[np.flatnonzero(X[:, 0] == 0.4)[350], 0] -= 1e-12
    assert fit(X, 0.1, backend=backend, engine=engine)[1].max() == (0 if nudged else 1)


def test_rows_that_the_sample_misses_are_clamped_but_exact(backend, engine):
    X = np.random.default_rng(0).integers(0, 30, (1500, 2)).astype(float)
    unseen = np.setdiff1d(np.arange(len(X)), spread_rows(len(X), 256))
    X[unseen[:600], 0] += np.repeat([150, 200, 220, 250, 300, 1e4], 100)
    X[unseen[600:700]] = 1e12
    assert_matches_reference(X, 1.0, backend, engine, min_samples=4)


@pytest.mark.parametrize(
    ("X", "eps", "labels"),
    [
        ([[-1.7e308, 0], [1.7e308, 0], [0.9e308, 0]], 1e308, [-1, 0, 0]),
        ([[0, 0], [5e-324, 5e-324], [1e-323, 5e-324]], 5e-324, [-1, 0, 0]),
        (np.array([[0, 0], [1e-45, 0], [6e-45, 0]], np.float32), 2e-45, [0, 0, -1]),
        (np.array([[-(2**63), 0], [2**63 - 1, 0], [2**63 - 2, 0]]), 1, [-1, 0, 0]),
    ],
)
def test_the_ends_of_the_number_line(backend, engine, X, eps, labels):
    assert fit(X, eps, min_samples=2, backend=backend, engine=engine)[1].tolist() == labels


@pytest.mark.parametrize(("columns", "name"), [(1, "cell"), (3, "cell"), (4, "tile")])
def test_default_engine(columns, name):
    assert fit_any(blobs(50, columns), 1.0).engine == name


def test_engines_and_thread_counts_agree_on_a_larger_input(backend):
    X = blobs(300_000 if backend == "numpy" else 6000, 2, centres=40, spread=0.4)
    eps = 8 / len(X) ** 0.5
    expected = fit(X, eps, backend="numpy", engine="tile", n_jobs=1)
    assert expected[1].max() > 10
    for jobs in (2, 7):
        assert_same(fit(X, eps, backend=backend, n_jobs=jobs), expected)
