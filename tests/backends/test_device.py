"""What can be known of the GPU path without a GPU."""

import numpy as np
import pytest
from scipy import sparse

from gpudbscan import DBSCAN, _backends, dbscan, dbscan_batch, dbscan_sweep, k_distances
from gpudbscan._algorithm.dbscan.classifier import Classifier
from gpudbscan._api.request import Request
from gpudbscan._backends import availability
from tests.support import assert_same, blobs


def _traffic(emulated, call):
    emulated.counts.clear()
    call()
    return emulated.counts.copy()


@pytest.mark.parametrize(
    ("count", "eps"), [(40_000, 0.05), (40_000, 1.5), (100, 0.5)], ids=["thin", "dense", "small"]
)
def test_a_fit_of_2d_points_asks_little_of_the_host(emulated, count, eps):
    X = emulated.asarray(blobs(count, 2))
    counts = _traffic(emulated, lambda: DBSCAN(eps).fit(X))
    assert counts["launch"] + counts["array operation"] <= 42
    assert counts["upload"] <= 3
    assert counts["sync"] <= 4
    assert counts["downloaded bytes"] <= 256 * 8 * 2 + 2**18  # The sample, and the extremes.


def test_a_fit_of_wider_points_stays_on_the_device(emulated):
    X = emulated.asarray(blobs(6000, 5))
    DBSCAN(1.0).fit(X[:100])  # The tensor cores' self-test runs once.
    counts = _traffic(emulated, lambda: DBSCAN(1.0).fit(X))
    assert counts["launch"] <= 60
    assert counts["upload"] <= 4
    assert counts["sync"] <= 10
    assert counts["downloaded bytes"] <= 2**18


@pytest.mark.parametrize("columns", [2, 3, 16, 40])
@pytest.mark.parametrize("kind", ["clique", "piles at eps"])
def test_work_on_dense_data_is_linear(emulated, columns, kind):
    def accesses(count):
        X = blobs(count, columns, centres=2, spread=0.01)
        if kind == "piles at eps":
            X = np.zeros((count, columns))
            X[::2, 0] = np.nextafter(1, 2)
        # Uneven weights keep every row in the index.
        options = {"sample_weight": 1 + np.arange(count) % 3, "backend": "cupy"}
        return _traffic(emulated, lambda: dbscan(X, 1, **options))["access"]

    # Linear work grows fourfold and quadratic work sixteenfold.
    assert accesses(8200) < 8 * accesses(2050)


def test_the_traffic_of_a_batch_does_not_grow_with_its_sets(emulated):
    X = emulated.asarray(blobs(6000, 2))
    few, many = (
        _traffic(emulated, lambda n=n: dbscan_batch(X.reshape(n, -1, 2), 1.0)) for n in (3, 300)
    )
    assert {**few, "access": 0} == {**many, "access": 0}
    assert many["sync"] <= 8


def test_a_failed_allocation_is_retried_with_less_scratch(emulated, tune):
    tune(pairs_worth_storing=1e6)
    X = blobs(600, 40)
    expected = dbscan(X, 7.0, backend="numpy")
    emulated.largest_allocation = 1_200_000
    assert_same(dbscan(X, 7.0, backend="cupy"), expected)
    emulated.largest_allocation = 1000
    with pytest.raises(MemoryError, match=r"X \(192,000 bytes\).*Out of memory allocating"):
        dbscan(X, 7.0, backend="cupy")


def test_auto_takes_the_cpu_for_host_input_that_does_not_fit(emulated, tune):
    tune(gpu_from_values=1)
    X, many = blobs(600, 2), blobs(5000, 2)
    expected = DBSCAN(backend="numpy").fit(X)
    emulated.largest_allocation = 20_000
    model = DBSCAN().fit(X)
    assert model.backend_ == "cupy"
    assert np.array_equal(model.predict(many), expected.predict(many))
    emulated.largest_allocation = 1000
    model = DBSCAN().fit(X)
    assert model.backend_ == "numpy"
    for labels in (model.labels_, dbscan_sweep(X, [0.5])[0], *dbscan_batch([X, X], 0.5)):
        assert np.array_equal(labels, expected.labels_)
    assert np.array_equal(model.predict(X), expected.predict(X))
    assert np.array_equal(k_distances(X), k_distances(X, backend="numpy"))
    with pytest.raises(MemoryError):
        DBSCAN().fit(emulated.asarray(X))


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


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_download_uses_the_stream_of_its_own_gpu(emulated, monkeypatch, is_sparse):
    kind, current = emulated.csr_matrix if is_sparse else emulated.ndarray, []
    with emulated.cuda.Device(1):
        there = kind(sparse.csr_matrix(np.eye(2)) if is_sparse else np.eye(2))
    monkeypatch.setattr(kind, "get", lambda self: current.append(emulated.cuda.Device().id))
    _backends.to_host(there)
    assert current == [1]


def test_predict_leaves_no_work_that_another_stream_would_miss(emulated, monkeypatch):
    X, busy, classify = emulated.asarray(blobs(300, 2)), [], Classifier.classify

    def watched(self, points):
        busy.extend(emulated.cuda.Device.busy)
        labels = classify(self, points)
        busy.extend(emulated.cuda.Device.busy)
        return labels

    model = DBSCAN().fit(X)
    emulated.cuda.Device.busy.clear()
    monkeypatch.setattr(Classifier, "classify", watched)
    monkeypatch.setattr(Request, "features", lambda self, points: points)  # It launches a check.
    assert np.array_equal(model.predict(X).get(), model.labels_.get())
    assert busy == []


def test_a_gpu_without_cublas_is_unavailable(emulated, monkeypatch):
    def missing(*arguments):
        raise ImportError("libcublas.so")

    monkeypatch.setattr(emulated.ndarray, "__matmul__", missing)
    availability._working_devices.clear()
    assert "libcublas" in _backends.why_unavailable("cupy")


@pytest.mark.parametrize("version", ["13.6.0", "14.1.1", "14.4.0rc1", "15.0.0"])
def test_an_unsupported_cupy_is_unavailable(emulated, monkeypatch, tune, version):
    monkeypatch.setattr("cupy.__version__", version)
    monkeypatch.setattr(availability, "_why_no_cupy", availability._why_no_cupy.__wrapped__)
    tune(gpu_from_values=1)
    assert DBSCAN().fit([[0, 0.0]]).backend_ == "numpy"
    with pytest.raises(RuntimeError, match=f"CuPy {version} is installed"):
        DBSCAN(backend="cupy").fit([[0, 0.0]])


def test_a_card_that_cuda_13_dropped_is_sent_to_cuda_12(emulated, monkeypatch):
    monkeypatch.setattr(emulated.cuda.Device, "compute_capability", "70")
    availability._working_devices.clear()
    assert 'sm_70 card; use the "cuda12" extra' in _backends.why_unavailable("cupy")


def test_a_full_gpu_blocks_neither_another_nor_itself_later(emulated, monkeypatch):
    probe, full = _backends.cuda_module().probe, {0}

    def probe_unless_full():
        if emulated.cuda.Device().id in full:
            raise MemoryError("out of memory")
        probe()

    monkeypatch.setattr(_backends.cuda_module(), "probe", probe_unless_full)
    availability._working_devices.clear()
    with emulated.cuda.Device(1):
        there = emulated.asarray(blobs(50, 2))
    assert "no free memory" in _backends.why_unavailable("cupy")
    assert DBSCAN().fit(there).labels_.device.id == 1
    full.clear()
    assert _backends.why_unavailable("cupy") is None


def test_auto_looks_at_the_size_first(emulated, monkeypatch, tune):
    X = blobs(500, 2)
    tune(gpu_from_values=1000)
    assert DBSCAN().fit(X).backend_ == "cupy"
    monkeypatch.setattr(availability, "_probe", lambda: pytest.fail("probed for a small input"))
    assert DBSCAN().fit(X[1:]).backend_ == "numpy"


def test_after_a_fork_auto_uses_numpy_and_cupy_recommends_spawn(emulated, monkeypatch, tune):
    tune(gpu_from_values=1)
    monkeypatch.setattr(availability, "_cuda_process", -1)
    assert DBSCAN().fit([[0, 0.0]]).backend_ == "numpy"
    with pytest.raises(RuntimeError, match="spawn"):
        DBSCAN(backend="cupy").fit([[0, 0.0]])


def test_cupy_without_a_gpu_says_what_to_install():
    if _backends.why_unavailable("cupy") is None:
        pytest.skip("there is a GPU")
    with pytest.raises(RuntimeError, match=r"cuda13"):
        DBSCAN(backend="cupy").fit([[0, 0.0]])
