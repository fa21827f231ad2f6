"""What can be known of the GPU path without a GPU."""

import re

import numpy as np
import pytest

from gpudbscan import DBSCAN, _backends, dbscan, dbscan_batch, dbscan_sweep
from gpudbscan._backends.language import constant
from gpudbscan._metrics.angular import Cosine

from .support import assert_same, blobs


def _traffic(emulated, call):
    emulated.counts.clear()
    call()
    return emulated.counts.copy()


@pytest.mark.parametrize(
    ("columns", "eps", "syncs", "launches"), [(2, 0.1, 8, 30), (5, 1.0, 16, 110)]
)
def test_a_fit_stays_on_the_device(emulated, columns, eps, syncs, launches):
    X = emulated.asarray(blobs(20_000, columns))
    counts = _traffic(emulated, lambda: DBSCAN(eps).fit(X))
    assert counts["sync"] <= syncs
    assert counts["launch"] <= launches
    assert counts["upload"] <= 16
    assert counts["downloaded bytes"] <= 256 * 8 * columns + 100


def test_the_traffic_of_a_batch_does_not_grow_with_its_sets(emulated):
    X = emulated.asarray(blobs(6000, 2))
    few, many = (
        _traffic(emulated, lambda n=n: dbscan_batch(X.reshape(n, -1, 2), 1.0)) for n in (3, 300)
    )
    assert few == many
    assert many["sync"] <= 8


def test_kernels_use_no_local_memory(emulated, monkeypatch):
    from .emulator.kernels import Kernel, ptx

    launched, launch = {}, Kernel.__call__
    monkeypatch.setattr(
        Kernel, "__call__", lambda *a: launched.update({a[0].code: a[0]}) or launch(*a)
    )
    for columns, eps in ((2, 0.3), (40, 6.5)):
        dbscan(blobs(300, columns).astype(np.float32), eps, backend="cupy")
    assert len(launched) > 20
    for kernel in launched.values():
        assert ".local" not in ptx(kernel.code, kernel.options)


def _measure(item, formula, out):
    out[item] = formula.distance(item, 0)


def test_the_formula_is_neither_fused_nor_flushed(emulated):
    from gpudbscan._backends import cuda_compiler

    from .emulator.kernels import ptx

    X = emulated.asarray(np.ones((1, 7), np.float32))
    backend, metric = _backends.choose("cupy", X, None, None), Cosine(7)
    formula = metric.formula(backend, *[metric.embed(backend, X, 1.0).stored] * 2)
    keys = tuple(cuda_compiler.flatten(value, []) for value in (formula, emulated.zeros(1)))
    code = cuda_compiler.source(_measure, keys)
    assert not re.search(r"fma\.|cvt\.ftz\.f64", ptx(code, cuda_compiler.OPTIONS))
    assert "fma." in ptx(code, ("--std=c++17",))


def _write(item, out, shift):
    out[item + shift] = 1


def test_the_emulated_device_is_strict(emulated):
    array = emulated.zeros(4, np.int32)
    with pytest.raises(IndexError):
        _backends.choose("cupy", array, None, None).launch(_write, 4, array, constant(1))
    for misuse in (
        lambda: np.asarray(array),
        lambda: array + np.ones(4),
        lambda: emulated.sort(array, stable=True),
    ):
        with pytest.raises(TypeError):
            misuse()


def test_a_failed_allocation_is_retried_with_less_scratch(emulated):
    X = blobs(600, 40)
    expected = dbscan(X, 7.0, backend="numpy")
    emulated.largest_allocation = 1_200_000
    assert_same(dbscan(X, 7.0, backend="cupy"), expected)
    emulated.largest_allocation = 1000
    with pytest.raises(MemoryError, match=r"X \(192,000 bytes\).*Out of memory allocating"):
        dbscan(X, 7.0, backend="cupy")


def test_results_stay_on_the_gpu_of_their_input(emulated):
    X = blobs(300, 2)
    with emulated.cuda.Device(1):
        there = emulated.asarray(X)
    expected, weights = DBSCAN().fit(X), emulated.ones(300)
    model = DBSCAN().fit(there, sample_weight=weights)
    results = [model.labels_, model.predict(there), expected.predict(there)]
    results += [dbscan_sweep(there, [0.5])[0], *dbscan_batch([there, there], 0.5)]
    assert [labels.device.id for labels in results] == [1] * 6
    results += [model.predict(emulated.asarray(X)), expected.predict(emulated.asarray(X))]
    assert [labels.device.id for labels in results[6:]] == [0, 0]
    assert all(np.array_equal(labels.get(), expected.labels_) for labels in results)


def test_a_gpu_without_cublas_is_unavailable(emulated, monkeypatch):
    def missing(*arguments):
        raise ImportError("libcublas.so")

    monkeypatch.setattr(emulated.ndarray, "__matmul__", missing)
    _backends._probe.cache_clear()
    assert "libcublas" in _backends.why_unavailable("cupy")


def test_auto_looks_at_the_size_first(emulated, monkeypatch):
    X = blobs(500, 2)
    monkeypatch.setattr(_backends, "GPU_FROM_VALUES", 1000)
    assert DBSCAN().fit(X).backend_ == "cupy"
    monkeypatch.setattr(_backends, "_probe", lambda: pytest.fail("probed for a small input"))
    assert DBSCAN().fit(X[1:]).backend_ == "numpy"


def test_after_a_fork_auto_uses_numpy_and_cupy_recommends_spawn(emulated, monkeypatch):
    monkeypatch.setattr(_backends, "GPU_FROM_VALUES", 1)
    monkeypatch.setattr(_backends, "_cuda_process", -1)
    assert DBSCAN().fit([[0, 0.0]]).backend_ == "numpy"
    with pytest.raises(RuntimeError, match="spawn"):
        DBSCAN(backend="cupy").fit([[0, 0.0]])


def test_cupy_without_a_gpu_says_what_to_install():
    if _backends.why_unavailable("cupy") is None:
        pytest.skip("there is a GPU")
    with pytest.raises(RuntimeError, match=r"cuda13"):
        DBSCAN(backend="cupy").fit([[0, 0.0]])
