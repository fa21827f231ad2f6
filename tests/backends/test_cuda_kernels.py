"""The CUDA code that kernels become."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpudbscan import HDBSCAN, _backends, dbscan
from gpudbscan._backends.language import Array, record, small_integers
from gpudbscan._backends.teams import anyone, from_member, member, pooled, pooled_least, teamwork
from gpudbscan._metrics.angular import Cosine
from gpudbscan._metrics.minkowski import Minkowski
from tests.simulator.events import events_of
from tests.simulator.overflows import trapping_overflows
from tests.support import assert_matches_reference, blobs, draw_eps, draw_rules, point_sets


def _cupy_backend():
    return _backends.cuda_module().CupyBackend()


@pytest.fixture
def launched(cupy, monkeypatch):
    """The kernels of the launches that follow, by their source."""
    cuda, kernels = _backends.cuda_module(), {}
    compiled = cuda._compiled

    def noted(*arguments):
        kernel = compiled(*arguments)
        return kernels.setdefault(kernel.code, kernel)

    monkeypatch.setattr(cuda, "_compiled", noted)
    return kernels


def _compile(code, architecture, *options):
    """Return the PTX of a kernel, and the compiler's log. CuPy too would add `-ftz`."""
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(code, "kernel.cu", (), ())
    nvrtc.compileProgram(program, (*options, "-ftz=true", f"--gpu-architecture={architecture}"))
    results = nvrtc.getPTX(program).decode(), nvrtc.getProgramLog(program)
    nvrtc.destroyProgram(program)
    return results


def _ptx(code, *options):
    return _compile(code, "compute_90", *options)[0]


def _spills(kernel, architecture):
    log = _compile(kernel.code, f"sm_{architecture}", *kernel.options, "--ptxas-options=-v")[1]
    return int(re.search(r"(\d+) bytes stack", log)[1]) > 0


def _walks(launched):
    return [kernel for code, kernel in launched.items() if " walk_0(" in code]


@pytest.mark.parametrize("architecture", [75, 86, 90, 120])
def test_kernels_compile_for_each_card_without_spills(
    launched, simulated, monkeypatch, tune, architecture
):
    monkeypatch.setattr(_backends.cuda_module(), "compute_capability", lambda: architecture)
    tune(survivors_per_chunk=0)
    dbscan(blobs(300, 2).astype(np.float32), 0.3, backend="cupy")
    dbscan(blobs(300, 16).astype(np.float32), 4, backend="cupy")
    tune(pairs_worth_storing=1e5)
    dbscan(blobs(300, 128, centres=1).astype(np.float32), 14, backend="cupy")
    assert len(_walks(launched)) == 7
    assert any("mma.sync" in code for code in launched) == (architecture >= 80)
    assert [k.name for k in launched.values() if _spills(k, architecture)] == []


@pytest.mark.slow
@pytest.mark.parametrize("columns", [2, 8, 128])
def test_the_kernels_of_hdbscan_do_not_spill(launched, columns):
    X = blobs(300, columns).astype(np.float32)
    assert np.array_equal(HDBSCAN(backend="cupy").fit(X).predict(X), HDBSCAN().fit_predict(X))
    assert [kernel.name for kernel in launched.values() if _spills(kernel, 90)] == []


@record
class _NoFormula:
    unused: Array

    def distance(self, i, j):
        return 0.0


@pytest.mark.parametrize("columns", [2, 16, 40])
def test_a_search_does_no_float64_arithmetic_outside_the_formula(launched, monkeypatch, columns):
    monkeypatch.setattr(Minkowski, "formula", lambda metric, backend, left, right: _NoFormula(left))
    dbscan(blobs(300, columns).astype(np.float32), 1.3 * columns**0.5, backend="cupy")
    assert len(_walks(launched)) == 3
    for kernel in _walks(launched):
        ptx = _ptx(kernel.code, *kernel.options)
        assert not re.search(r"(add|sub|mul|fma|cvt|min|max)[.\w]*\.f64", ptx)


def test_a_search_holds_only_the_formula_in_use(launched):
    dbscan(blobs(50, 2), 0.3, backend="cupy")
    assert not any("pow(" in code for code in launched)
    dbscan(blobs(50, 2), 0.3, metric="minkowski", p=3, backend="cupy")
    assert any("pow(" in code for code in launched)


def _measure(item, formula, out):
    out[item] = formula.distance(item, 0)


def test_the_formula_is_neither_fused_nor_flushed(cupy, launched):
    X, backend, metric = cupy.asarray(np.ones((1, 7), np.float32)), _cupy_backend(), Cosine(7)
    formula = metric.formula(backend, *[metric.embed(backend, X, 1.0).stored] * 2)
    launched.clear()
    backend.launch(_measure, 1, formula, cupy.zeros(1))
    (kernel,) = launched.values()
    assert not re.search(r"fma\.|cvt\.ftz\.f64", _ptx(kernel.code, *kernel.options))
    assert "fma." in _ptx(kernel.code, *(o for o in kernel.options if "fmad" not in o))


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


def test_a_long_launch_goes_in_pieces(device, tune):
    tune(most_threads=96)
    assert_matches_reference(blobs(500, 2), 0.4, device)


def test_a_costlier_scan_of_as_many_rows_goes_in_smaller_pieces(simulated, monkeypatch):
    """A launch's share of work is cut down here, as if these were a million rows."""
    cuda = _backends.cuda_module()
    monkeypatch.setattr(cuda, "_multiprocessors", lambda device: 1)
    monkeypatch.setattr(cuda, "_THREADS_PER_PROCESSOR", 32)
    monkeypatch.setattr(cuda, "_GRAINS_PER_PROCESSOR", 1 / 16)
    most_work = []
    for columns in 32, 128:
        X = np.random.default_rng(0).random((512, columns), np.float32)
        events = events_of(dbscan, X, columns / 6, metric="manhattan", backend="cupy")
        most_work.append(max(event.work for event in events if event.name == "gpudbscan_walk"))
    assert most_work[1] < 1.5 * most_work[0]


def test_an_item_of_over_a_millisecond_makes_launches_smaller_still(simulated):
    backend, out = _cupy_backend(), simulated.empty(4 * 9000)
    values = simulated.zeros(32 * 9000)
    launches = [
        events_of(backend.launch, _meet, 9000, values, out, grain=grain).launches
        for grain in (1, 1 / 16)
    ]
    assert launches == [1, 3]


@pytest.mark.parametrize("columns", [2, 40])
def test_no_integer_overflows_on_values_far_apart(simulated, columns):
    X = np.vstack([blobs(1100, columns), np.outer([1e300, -1e300, 1e20, 5e-324], [1] * columns)])
    with trapping_overflows():
        assert_matches_reference(X, 0.2 * columns, "cupy")


def test_this_version_of_cupy_translates_the_kernels_of_a_fit(monkeypatch):
    """It needs no device, and so also runs with a CuPy that the simulated device cannot take."""
    pytest.importorskip("cupy")
    from gpudbscan._backends.cuda import arguments, compiler

    def translate(backend, kernel, count, *values, **options):
        if "_backends" not in kernel.__module__:
            keys = arguments.pack(values)[0]
            code = compiler.source(kernel, keys, compiler.Variant(np.int64, team=1))
            entries.extend(re.findall(r"\.entry (\w+)", _ptx(code, *compiler.OPTIONS)))
        launch(backend, kernel, count, *values, **options)

    entries, launch = [], _backends.NumpyBackend.launch
    monkeypatch.setattr(arguments, "address_of", lambda array: 0)
    monkeypatch.setattr(_backends.NumpyBackend, "launch", translate)
    monkeypatch.setattr(_backends.NumpyBackend, "closure", lambda *arguments: None)
    dbscan(blobs(100, 2), 0.5, backend="numpy")
    assert "gpudbscan_walk" in entries
