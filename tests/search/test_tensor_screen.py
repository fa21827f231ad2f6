"""The float16 screen of wide points on tensor cores."""

import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpudbscan import DBSCAN, _backends, dbscan_batch, dbscan_sweep, k_distances, reference_dbscan
from gpudbscan._backends import teams
from gpudbscan._backends.cuda import primitives
from gpudbscan._backends.survey import spread_rows
from gpudbscan._search.tree import tensor_screen, tensor_self_test
from gpudbscan._search.tree.index import TreeSearch
from gpudbscan._search.tree.tensor_screen import TensorScreen
from gpudbscan._search.tree.walk import Screen
from tests.support import assert_matches_reference, blobs, draw_eps, draw_rules, fit, point_sets


@pytest.fixture
def screens(device, monkeypatch):
    """The screens of the GPU's scans that follow."""
    if not _backends.cuda_module().CupyBackend().has_tensor_cores:
        pytest.skip("the card has no suitable tensor cores")
    used, scan = [], TreeSearch.walk

    def note(search, *arguments, **keywords):
        used.extend([search.screen] * (search.backend.name == "cupy"))
        scan(search, *arguments, **keywords)

    monkeypatch.setattr(TreeSearch, "walk", note)
    return used


def _only(screens, kind=TensorScreen):
    return {type(screen) for screen in screens} == {kind}


@pytest.mark.parametrize(("columns", "chunks"), [(16, 1), (17, 2), (70, 2), (70, 6), (150, 10)])
@given(data=st.data())
def test_factors_of_each_length(screens, tune, columns, chunks, data):
    tune(factor_chunks=chunks)
    X = data.draw(point_sets(columns, most=100))
    eps = max(draw_eps(data, X), X.std())  # A far smaller radius would take the plain screen.
    screens.clear()
    assert_matches_reference(X, eps, "cupy", min_samples=data.draw(st.integers(2, 9)))
    assert _only(screens)


def _pairs_at_eps(columns, spread):
    """Lone pairs at exactly 1, whose coordinates need more bits than float16 has."""
    rng = np.random.default_rng(0)
    centres = np.round(rng.normal(0, spread, (300, columns)) * 2**14) / 2**14
    steps = np.zeros_like(centres)
    steps[:, :4] = rng.choice([-0.5, 0.5], (300, 4))
    return np.vstack([centres, centres + rng.permuted(steps, axis=1)])


@pytest.mark.parametrize(("columns", "spread"), [(4, 20), (16, 1), (16, 12), (40, 4)])
def test_pairs_at_eps_pass(screens, columns, spread):
    X = _pairs_at_eps(columns, spread)
    assert_matches_reference(X, 1, "cupy", min_samples=2)
    assert_matches_reference(X, np.nextafter(1, 0), "cupy", min_samples=2)
    assert _only(screens)


def test_a_band_planted_too_narrow_loses_pairs(screens, monkeypatch):
    """With the band's own terms taken out, rounding to float16 moves some pairs past eps."""
    build = tensor_screen._factors

    def without_room(coordinates, boxes, *others):
        factors = build(coordinates, boxes, *others)
        places = teams.factor_offset(*np.indices((boxes.order.size, 16)), 1)
        rounded = _backends.to_host(factors.halves).view(np.float16)[places].astype(float)
        factors.terms[:] = coordinates.backend.xp.asarray(-0.5 * (rounded**2).sum(axis=1))
        return factors

    monkeypatch.setattr(tensor_screen, "_factors", without_room)
    assert len(fit(_pairs_at_eps(16, 12), 1, min_samples=2, backend="cupy")[0]) < 600


def test_lengths_that_overflow_float16(screens, tune):
    tune(factor_chunks=1, void_emptiness=np.inf)
    X = np.round(blobs(700, 600, spread=0.02) / 20, 2)
    unseen = np.setdiff1d(np.arange(700), spread_rows(700, 256))
    X[unseen[:40]] += 3000
    assert_matches_reference(X, 1, "cupy", min_samples=3)
    assert _only(screens)
    assert _backends.to_host(screens[0].references.halves).view(np.float16).max() == 65504


def test_data_far_wider_than_eps_takes_the_plain_screen(screens, tune):
    tune(void_emptiness=np.inf)
    assert_matches_reference(blobs(300, 16, spread=0.01), 0.05, "cupy")
    assert _only(screens, Screen)


@pytest.mark.parametrize("columns", [8, 40])
def test_every_entry_point(screens, columns):
    rng = np.random.default_rng(0)
    X, new = (np.round(blobs(n, columns, spread=0.6)) for n in (400, 100))
    eps, weights = float(round(0.6 * columns)) ** 0.5, rng.integers(0, 12, 400) / 10
    radii = [eps, 0.8 * eps]
    expected = [reference_dbscan(X, radius)[1] for radius in radii]
    assert expected[0].min() < 0 < expected[0].max()
    assert_matches_reference(X, eps, "cupy", sample_weight=weights, border="nearest")
    assert_array_equal(dbscan_sweep(X, radii, backend="cupy"), expected)
    assert_array_equal(dbscan_batch([X, X], radii, backend="cupy"), expected)
    assert_array_equal(*(k_distances(X, 7, backend=name) for name in ("cupy", "numpy")))
    assert_array_equal(*(DBSCAN(eps, backend=b).fit(X).predict(new) for b in ("cupy", "numpy")))
    assert _only(screens)


@given(data=st.data())
def test_kept_neighbours_are_found_stripe_by_stripe(screens, tune, data):
    tune(pairs_worth_storing=1e5, stripe_bytes=data.draw(st.sampled_from([1, 3 << 10])))
    X = data.draw(point_sets(14, most=300))
    assert_matches_reference(X, draw_eps(data, X), "cupy", **draw_rules(data, len(X)))


def test_rotation_shortens_the_factors(screens):
    """Wide lattice data with few leading axes, and eps on a tie."""
    axes = np.random.default_rng(0).normal(size=(6, 70))
    X = np.round(blobs(3300, 6, centres=300, spread=0.3) @ axes)
    assert_matches_reference(X, 6.0, "cupy", min_samples=3)
    assert _only(screens)
    assert screens[0].chunks == 1


@pytest.mark.parametrize("chunks", [1, 2, 4, 6, 8, 24])
def test_the_device_passes_its_self_test(screens, chunks):
    assert tensor_self_test.passes_self_test(_backends.cuda_module().CupyBackend(), chunks)


def test_very_long_rows_keep_the_self_test_and_the_sample_small(screens):
    X = np.random.default_rng(0).random((40, 8000), np.float32)
    expected = k_distances(X, 3, metric="cosine", backend="numpy")
    tracemalloc.start()
    found = k_distances(X, 3, metric="cosine", backend="cupy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found, expected)
    assert _only(screens)
    assert peak < 50_000_000


@pytest.mark.parametrize("fault", ["old", "layout", "sums"])
def test_a_card_that_is_old_or_fails_takes_the_plain_screen(screens, monkeypatch, fault):
    monkeypatch.setattr(tensor_self_test, "_outcomes", {})
    if fault == "old":
        monkeypatch.setattr(_backends.cuda_module(), "compute_capability", lambda: 75)
    elif fault == "sums":
        monkeypatch.setattr(tensor_self_test, "sum_error", lambda chunks: 2.0**-30)
    else:
        cuda = _backends.cuda_module()
        source, support = cuda.compiler.source, primitives._PRODUCTS
        swapped = support.replace("b[0], b[1]", "b[1], b[0]")
        monkeypatch.setattr(cuda, "_compiled", cuda._compiled.__wrapped__)
        monkeypatch.setattr(
            cuda.compiler, "source", lambda *a: source(*a).replace(support, swapped)
        )
    with warnings.catch_warnings(record=True, action="always") as heard:
        for columns in 16, 16, 32:
            assert_matches_reference(blobs(200, columns), 1.125 * columns**0.5, "cupy")
    assert _only(screens, Screen)
    assert len(heard) == (fault != "old")
    assert all("tensor cores of GPU" in str(warning.message) for warning in heard)
