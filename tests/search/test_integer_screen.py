"""The CPU's screen of wide points by products of 16-bit integers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpudbscan import DBSCAN, dbscan_batch, dbscan_sweep, k_distances, reference_dbscan
from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._backends.survey import spread_rows
from gpudbscan._search import open_search
from gpudbscan._search.tree import integer_screen, tiles
from tests.support import all_distances, assert_matches_reference, blobs, draw_eps, fit, point_sets


def _is_screened(X, eps, **options):
    screen = open_search(Request(X, Settings(backend="numpy", **options)).dataset(), eps).screen
    return isinstance(screen, integer_screen.IntegerScreen)


@pytest.mark.parametrize(("metric", "leaf"), [("euclidean", 64), ("cosine", 32)])
@given(data=st.data())
def test_fits(tune, metric, leaf, data):
    tune(pairs_worth_storing=0, integer_screen_leaf=leaf)
    X = data.draw(point_sets(data.draw(st.sampled_from([64, 65, 131]))))
    X[::7] = 0
    eps = max(draw_eps(data, X, metric=metric), X.std() if metric == "euclidean" else 0.01)
    assert _is_screened(X, eps, metric=metric)
    assert_matches_reference(
        X, eps, "numpy", metric=metric, min_samples=data.draw(st.integers(2, 9))
    )


def _pairs_at_eps():
    """Lone pairs at exactly 1, whose coordinates need more bits than the screen keeps."""
    rng = np.random.default_rng(0)
    centres, steps = np.round(rng.normal(0, 3, (300, 64)) * 2**20) / 2**20, np.zeros((300, 64))
    steps[:, :25] = rng.choice([-1, 1], (300, 25)) * np.repeat([0.5, 0.25, 0.125], [1, 8, 16])
    return np.vstack([centres, centres + rng.permuted(steps, axis=1)])


@pytest.mark.parametrize(("eps", "cores"), [(1, 600), (np.nextafter(1, 0), 0)])
def test_the_slack_covers_pairs_at_eps(monkeypatch, eps, cores):
    X = _pairs_at_eps()
    assert len(fit(X, eps, min_samples=2, backend="numpy")[0]) == cores
    build = tiles.integer_screen
    monkeypatch.setattr(tiles, "integer_screen", lambda *a: build(*a)._replace(slack=0.0))
    assert len(fit(X, eps, min_samples=2, backend="numpy")[0]) != cores


def test_points_pulled_into_the_ball_are_not_taken_for_neighbours():
    X = blobs(700, 64, centres=1, spread=0.1)
    unseen = np.setdiff1d(np.arange(700), spread_rows(700, 256))[:30]
    X[unseen] = X[0] + np.arange(30)[:, None] / 4
    assert _is_screened(X, 1.0)
    assert_matches_reference(X, 1.0, "numpy", min_samples=3)


def test_many_doubts_in_a_leaf_are_screened_again():
    """Far clusters make the rounding coarse, and within each most pairs are about eps apart."""
    rng = np.random.default_rng(0)
    X = rng.normal(0, 40, (4, 200)).repeat(100, axis=0) + rng.normal(size=(400, 200))
    eps = np.quantile(all_distances(X[:100], "euclidean"), 0.08)
    assert _is_screened(X, eps)
    assert_matches_reference(X, eps, "numpy", min_samples=12)


def test_batches_queries_and_k_distances():
    X = np.round(blobs(500, 70, spread=0.6))
    expected = [reference_dbscan(X, eps)[1] for eps in (7, 6)]
    assert expected[1].min() < 0 < expected[1].max()
    assert_array_equal(dbscan_batch([X, X], [7, 6], backend="numpy"), expected)
    assert_array_equal(DBSCAN(6, backend="numpy").fit(X).predict(X), expected[1])
    assert_array_equal(
        k_distances(X, 7, backend="numpy"), np.sort(all_distances(X, "euclidean"))[:, 6]
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sets_that_share_a_leaf_stay_apart(metric):
    X = blobs(3, 64, centres=1, spread=0.01)
    labels = dbscan_batch([X] * 4, 0.5, min_samples=4, metric=metric, backend="numpy")
    assert_array_equal(labels, np.full((4, 3), -1))


def test_stored_neighbours_keep_their_distances(tune):
    tune(pairs_worth_storing=1e9)
    X, radii = blobs(200, 64, spread=0.6), [8, 6, 5]
    expected = [reference_dbscan(X, eps)[1] for eps in radii]
    assert expected[0].min() == 0 > expected[-1].max()
    assert_array_equal(dbscan_sweep(X, radii, backend="numpy"), expected)
