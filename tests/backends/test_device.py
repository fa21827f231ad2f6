"""What a fit asks of a GPU, and how it copes with several, or with one that is full or unfit."""

import numpy as np
import pytest
from scipy import sparse

from gpudbscan import DBSCAN, _backends, dbscan, dbscan_batch, dbscan_sweep, k_distances
from gpudbscan._backends import availability
from tests import simulator
from tests.simulator.events import events_of
from tests.support import assert_same, blobs, to_device


@pytest.fixture
def limit_allocations(simulated, monkeypatch):
    return lambda most: monkeypatch.setattr(simulator.settings, "largest_allocation", most)


def _stream_on(cupy, number):
    """Return a stream that no other waits for."""
    with cupy.cuda.Device(number):
        return cupy.cuda.Stream(non_blocking=True)


@pytest.mark.parametrize(
    ("count", "eps"), [(40_000, 0.05), (40_000, 1.5), (100, 0.5)], ids=["thin", "dense", "small"]
)
def test_a_fit_of_2d_points_asks_little_of_the_host(simulated, count, eps):
    events = events_of(DBSCAN(eps).fit, simulated.asarray(blobs(count, 2)))
    assert events.launches <= 55
    assert events.uploads <= 3
    assert events.waits <= 4
    assert events.downloaded_bytes <= 256 * 8 * 2 + 2**18  # The sample, and the extremes.


def test_a_fit_of_wider_points_stays_on_the_device(simulated):
    X = simulated.asarray(blobs(6000, 5))
    DBSCAN(1.0).fit(X[:100])  # The tensor cores' self-test runs once.
    events = events_of(DBSCAN(1.0).fit, X)
    assert events.launches <= 75
    assert events.uploads <= 4
    assert events.waits <= 10
    assert events.downloaded_bytes <= 2**18


@pytest.mark.parametrize("columns", [2, 3, 16, 40])
@pytest.mark.parametrize("kind", ["clique", "piles at eps"])
def test_work_on_dense_data_is_linear(simulated, columns, kind):
    def work(count):
        X = blobs(count, columns, centres=2, spread=0.01)
        if kind == "piles at eps":
            X = np.zeros((count, columns))
            X[::2, 0] = np.nextafter(1, 2)
        # Uneven weights keep every row in the index.
        options = {"sample_weight": 1 + np.arange(count) % 3, "backend": "cupy"}
        return events_of(dbscan, X, 1, **options).work

    # Linear work grows fourfold and quadratic work sixteenfold.
    assert work(8200) < 8 * work(2050)


def test_the_traffic_of_a_batch_does_not_grow_with_its_sets(simulated):
    X = simulated.asarray(blobs(6000, 2))
    few, many = (events_of(dbscan_batch, X.reshape(n, -1, 2), 1.0) for n in (3, 300))
    assert (few.launches, few.uploads, few.waits) == (many.launches, many.uploads, many.waits)
    assert many.waits <= 8


def test_a_failed_allocation_is_retried_with_less_scratch(limit_allocations, tune):
    tune(pairs_worth_storing=1e6)
    X = blobs(600, 40)
    expected = dbscan(X, 7.0, backend="numpy")
    limit_allocations(1_200_000)
    assert_same(dbscan(X, 7.0, backend="cupy"), expected)
    limit_allocations(1000)
    with pytest.raises(MemoryError, match=r"X \(192,000 bytes\).*Out of memory allocating"):
        dbscan(X, 7.0, backend="cupy")


def test_auto_takes_the_cpu_for_host_input_that_does_not_fit(cupy, limit_allocations, tune):
    tune(gpu_from_values=1)
    X, many = blobs(600, 2), blobs(5000, 2)
    on_device = cupy.asarray(X)
    expected = DBSCAN(backend="numpy").fit(X)
    limit_allocations(20_000)
    model = DBSCAN().fit(X)
    assert model.backend_ == "cupy"
    assert np.array_equal(model.predict(many), expected.predict(many))
    limit_allocations(1000)
    model = DBSCAN().fit(X)
    assert model.backend_ == "numpy"
    for labels in (model.labels_, dbscan_sweep(X, [0.5])[0], *dbscan_batch([X, X], 0.5)):
        assert np.array_equal(labels, expected.labels_)
    assert np.array_equal(model.predict(X), expected.predict(X))
    assert np.array_equal(k_distances(X), k_distances(X, backend="numpy"))
    with pytest.raises(MemoryError):
        DBSCAN().fit(on_device)


def test_results_stay_on_the_gpu_of_their_input(simulated):
    X = blobs(300, 2)
    with simulated.cuda.Device(1):
        there = simulated.asarray(X)
    expected, weights = DBSCAN().fit(X), simulated.ones(300)
    model = DBSCAN().fit(there, sample_weight=weights)
    results = [model.labels_, model.predict(there), expected.predict(there)]
    results += [dbscan_sweep(there, [0.5])[0], *dbscan_batch([there, there], 0.5)]
    assert [labels.device.id for labels in results] == [1] * 6
    results += [model.predict(simulated.asarray(X)), expected.predict(simulated.asarray(X))]
    assert [labels.device.id for labels in results[6:]] == [0, 0]
    assert all(np.array_equal(labels.get(), expected.labels_) for labels in results)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_download_waits_for_the_stream_of_its_own_gpu(simulated, form):
    stream_of_1 = _stream_on(simulated, 1)
    with simulated.cuda.Device(1):
        there = to_device(form(np.eye(2)))
        with stream_of_1:
            values = there if form is np.asarray else there.data
            values *= 3
            with simulated.cuda.Device(0):
                assert _backends.to_host(there).sum() == 6


def test_a_copy_between_gpus_waits_for_the_stream_of_its_source(simulated):
    with simulated.cuda.Device(1), _stream_on(simulated, 1):
        there = simulated.ones(5)
        with simulated.cuda.Device(0):
            assert _backends.to_current_device(there).tolist() == [1] * 5


def test_predict_leaves_no_work_that_another_stream_would_miss(simulated):
    X = simulated.asarray(blobs(300, 2))
    model, streams = DBSCAN().fit(X), [_stream_on(simulated, 0) for _ in range(2)]
    with streams[0]:
        model.predict(X)  # It builds the index that the next call uses.
    with streams[1]:
        assert model.predict(X).tolist() == model.labels_.tolist()


def test_a_gpu_without_cublas_is_unavailable(cupy, monkeypatch):
    def missing(*arguments):
        raise ImportError("libcublas.so")

    monkeypatch.setattr(cupy, "matmul", missing)
    availability._working_devices.clear()
    assert "libcublas" in _backends.why_unavailable("cupy")


@pytest.mark.parametrize("version", ["13.6.0", "14.1.1", "14.4.0rc1", "15.0.0"])
def test_an_unsupported_cupy_is_unavailable(cupy, monkeypatch, tune, version):
    monkeypatch.setattr("cupy.__version__", version)
    monkeypatch.setattr(availability, "_why_no_cupy", availability._why_no_cupy.__wrapped__)
    tune(gpu_from_values=1)
    assert DBSCAN().fit([[0, 0.0]]).backend_ == "numpy"
    with pytest.raises(RuntimeError, match=f"CuPy {version} is installed"):
        DBSCAN(backend="cupy").fit([[0, 0.0]])


def test_a_card_that_cuda_13_dropped_is_sent_to_cuda_12(cupy, monkeypatch):
    monkeypatch.setattr(_backends.cuda_module(), "compute_capability", lambda: 70)
    availability._working_devices.clear()
    assert 'sm_70 card; use the "cuda12" extra' in _backends.why_unavailable("cupy")


def test_a_full_gpu_blocks_neither_another_nor_itself_later(simulated, monkeypatch):
    probe, full = _backends.cuda_module().probe, {0}

    def probe_unless_full():
        if simulated.cuda.Device().id in full:
            raise MemoryError("out of memory")
        probe()

    monkeypatch.setattr(_backends.cuda_module(), "probe", probe_unless_full)
    availability._working_devices.clear()
    with simulated.cuda.Device(1):
        there = simulated.asarray(blobs(50, 2))
    assert "no free memory" in _backends.why_unavailable("cupy")
    assert DBSCAN().fit(there).labels_.device.id == 1
    full.clear()
    assert _backends.why_unavailable("cupy") is None


def test_auto_looks_at_the_size_first(cupy, monkeypatch, tune):
    X = blobs(500, 2)
    tune(gpu_from_values=1000)
    assert DBSCAN().fit(X).backend_ == "cupy"
    monkeypatch.setattr(availability, "_probe", lambda: pytest.fail("probed for a small input"))
    assert DBSCAN().fit(X[1:]).backend_ == "numpy"


def test_after_a_fork_auto_uses_numpy_and_cupy_recommends_spawn(cupy, monkeypatch, tune):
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
