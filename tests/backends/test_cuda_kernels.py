"""The CUDA code that kernels become, and the emulated device that runs it."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpudbscan import _backends, dbscan
from gpudbscan._backends.language import (
    Array,
    anyone,
    constant,
    from_member,
    member,
    pooled,
    pooled_least,
    record,
    small_integers,
    teamwork,
)
from gpudbscan._metrics.angular import Cosine
from gpudbscan._metrics.minkowski import Minkowski
from tests.support import assert_matches_reference, blobs, draw_eps, draw_rules, point_sets


def _cupy_backend():
    return _backends.cuda_module().CupyBackend()


@pytest.fixture
def launched(emulated, monkeypatch):
    """The kernels of the launches that follow, by their source."""
    from tests.emulator.kernels import Kernel

    kernels, launch = {}, Kernel.__call__
    monkeypatch.setattr(
        Kernel, "__call__", lambda *a: kernels.update({a[0].code: a[0]}) or launch(*a)
    )
    return kernels


def _walks(launched):
    return [kernel for code, kernel in launched.items() if " walk_0(" in code]


@pytest.mark.parametrize("architecture", [75, 86, 90, 120])
def test_kernels_compile_for_each_card_without_spills(
    launched, emulated, monkeypatch, tune, architecture
):
    from tests.emulator.kernels import resources

    monkeypatch.setattr(emulated.cuda.Device, "compute_capability", str(architecture))
    tune(survivors_per_chunk=0)
    dbscan(blobs(300, 2).astype(np.float32), 0.3, backend="cupy")
    dbscan(blobs(300, 16).astype(np.float32), 4, backend="cupy")
    tune(pairs_worth_storing=1e5)
    dbscan(blobs(300, 128, centres=1).astype(np.float32), 14, backend="cupy")
    assert len(_walks(launched)) == 7
    assert any("mma.sync" in code for code in launched) == (architecture >= 80)
    for kernel in launched.values():
        assert resources(kernel.code, kernel.options, architecture)[1] == 0


@record
class _NoFormula:
    unused: Array

    def distance(self, i, j):
        return 0.0


@pytest.mark.parametrize("columns", [2, 16, 40])
def test_a_search_does_no_float64_arithmetic_outside_the_formula(launched, monkeypatch, columns):
    from tests.emulator.kernels import ptx

    monkeypatch.setattr(Minkowski, "formula", lambda metric, backend, left, right: _NoFormula(left))
    dbscan(blobs(300, columns).astype(np.float32), 1.3 * columns**0.5, backend="cupy")
    assert len(_walks(launched)) == 3
    for kernel in _walks(launched):
        assert not re.search(r"(add|sub|mul|fma|cvt|min|max)[.\w]*\.f64", ptx(kernel.code, ()))


def test_a_search_holds_only_the_formula_in_use(launched):
    dbscan(blobs(50, 2), 0.3, backend="cupy")
    assert not any("pow(" in code for code in launched)
    dbscan(blobs(50, 2), 0.3, metric="minkowski", p=3, backend="cupy")
    assert any("pow(" in code for code in launched)


def _measure(item, formula, out):
    out[item] = formula.distance(item, 0)


def test_the_formula_is_neither_fused_nor_flushed(emulated, launched):
    from tests.emulator.kernels import ptx

    X, backend, metric = emulated.asarray(np.ones((1, 7), np.float32)), _cupy_backend(), Cosine(7)
    formula = metric.formula(backend, *[metric.embed(backend, X, 1.0).stored] * 2)
    launched.clear()
    backend.launch(_measure, 1, formula, emulated.zeros(1))
    (kernel,) = launched.values()
    assert not re.search(r"fma\.|cvt\.ftz\.f64", ptx(kernel.code, kernel.options))
    assert "fma." in ptx(kernel.code, ("--std=c++17",))


@small_integers
def _double(item, value, out):
    out[item] = value + value


@pytest.mark.parametrize("value", [2**30 - 1, 2**30, -(2**40)])
def test_integers_widen_when_an_argument_needs_it(device, value):
    backend = _cupy_backend()
    out = backend.xp.zeros(1, np.int64)
    backend.launch(_double, 1, value, out)
    assert int(out[0]) == 2 * value


@pytest.mark.parametrize("columns", [2, 40])
@given(data=st.data())
def test_searches_with_64_bit_integers(device, tune, columns, data):
    tune(most_for_32_bits=0)
    X = data.draw(point_sets(columns, most=200))
    rules = draw_rules(data, len(X)) | {"border": "first", "sample_weight": None}
    assert_matches_reference(X, draw_eps(data, X), device, **rules)


@teamwork
def _meet(item, values, out):
    value = values[32 * item + member()]
    out[4 * item] = anyone(value > 0.99)
    out[4 * item + 1] = pooled(int(value > 0.5) << member())
    out[4 * item + 2] = pooled_least(value)
    out[4 * item + 3] = from_member(value, item)


def test_meetings(device):
    backend, values = _cupy_backend(), np.random.default_rng(0).integers(0, 64, (9, 32)) / 63
    out = backend.xp.zeros((9, 4))
    backend.launch(_meet, 9, backend.xp.asarray(values), out)
    masks = (values > 0.5) @ 2.0 ** np.arange(32)
    expected = (values > 0.99).any(1), masks, values.min(1), values.diagonal()
    np.testing.assert_array_equal(backend.to_host(out).T, expected)


@teamwork
def _leave_early(item, out):
    if member() != 7:
        out[0] = anyone(member())


@teamwork
def _meet_elsewhere(item, out):
    if member() < 16:
        out[0] = anyone(member())
    else:
        out[0] = anyone(item)


@pytest.mark.parametrize("kernel", [_leave_early, _meet_elsewhere])
def test_a_lane_that_misses_a_meeting_is_a_fault(emulated, kernel):
    with pytest.raises(RuntimeError, match="missed a meeting"):
        _cupy_backend().launch(kernel, 1, emulated.zeros(1, bool))


def _write(item, out, shift):
    out[item + shift] = 1


@teamwork
def _write_as_team(item, out):
    out[member()] = anyone(item)


def test_the_emulated_device_is_strict(emulated):
    array = emulated.zeros(4, np.int32)
    for kernel, *arguments in ((_write, array, constant(1)), (_write_as_team, array)):
        with pytest.raises(IndexError):
            _cupy_backend().launch(kernel, 4, *arguments)
    for misuse in (
        lambda: np.asarray(array),
        lambda: array + np.ones(4),
        lambda: emulated.sort(array, stable=True),
    ):
        with pytest.raises(TypeError):
            misuse()


def test_a_long_launch_goes_in_pieces(device, tune):
    tune(most_threads=96)
    assert_matches_reference(blobs(500, 2), 0.4, device)
