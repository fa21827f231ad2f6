"""A launch on several CPU threads runs each item once, whatever its helpers do."""

import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpudbscan import k_distances
from gpudbscan._backends.cpu import crew, threads
from gpudbscan._backends.cpu.backend import NumpyBackend


def _visit(item, visits, slow_from):
    total = 1.0
    for _ in range(2_000_000 if item >= slow_from else 0):
        total *= 1.0000001
    visits[item] += int(total > 0.0)


def _visits(backend, count, grain, slow_from=2**40, **options):
    """Return the visits to each item, and to a few beyond the last."""
    visits = np.zeros(count + 9, np.int32)
    backend.launch(_visit, count, visits, slow_from, grain=grain, **options)
    return visits


def _assert_once(backend, count, grain, **options):
    visits = _visits(backend, count, grain, **options)
    assert np.array_equal(visits, np.arange(count + 9) < count)


@pytest.fixture(autouse=True)
def pool(monkeypatch):
    """A pool of eight threads, for this test alone."""
    pool = threads._Pool()
    pool.size = 8
    for module in threads, crew:
        monkeypatch.setattr(module, "pool", pool)
    monkeypatch.setattr(crew, "_spare", {})
    yield pool
    pool.close()


@pytest.mark.parametrize("n_jobs", [1, 2, 3, 8, 1000, np.uint8(3)])
def test_launches_of_any_size_follow_each_other(n_jobs):
    backend, rng = NumpyBackend(n_jobs), np.random.default_rng(0)
    for count, grain in (2 ** rng.uniform(-1, 15, (500, 2))).astype(int).tolist():
        _assert_once(backend, count, grain + 1)


def test_many_callers_share_one_backend_and_one_pool():
    backend = NumpyBackend(3)
    with ThreadPoolExecutor(6) as callers:
        list(callers.map(lambda count: _assert_once(backend, count, 200), range(1000, 1600)))


@pytest.mark.parametrize("grain", [1, 128])
def test_the_caller_waits_for_pieces_that_outlast_its_patience(grain):
    for _ in range(5):
        _assert_once(NumpyBackend(4), 200, grain, slow_from=193)


def test_a_launch_finishes_while_the_pool_is_busy(pool):
    release = threading.Event()
    for _ in range(pool.size):
        pool.submit(release.wait)
    try:
        _assert_once(NumpyBackend(4), 100_000, 500)
    finally:
        release.set()


@pytest.mark.parametrize("spare_threads", [0, 1])
def test_all_work_is_done_if_the_system_refuses_threads(monkeypatch, spare_threads):
    starts, done = [threading.Thread.start] * spare_threads, []

    def start(thread):
        if not starts:
            raise RuntimeError("can't start new thread")
        starts.pop()(thread)

    monkeypatch.setattr(threading.Thread, "start", start)
    NumpyBackend(4).each(lambda job: done.append(time.sleep(job / 50) or job), range(4))
    assert sorted(done) == [0, 1, 2, 3]
    _assert_once(NumpyBackend(4), 100_000, 500)


def test_the_error_of_a_helper_reaches_the_caller():
    both_started = threading.Barrier(2, timeout=60)

    def fail_in_the_pool(job):
        both_started.wait()
        if threading.current_thread().name == "gpudbscan":
            raise MemoryError("in a helper")

    with pytest.raises(MemoryError, match="in a helper"):
        NumpyBackend(2).each(fail_in_the_pool, range(2))


def test_the_caller_waits_for_its_helpers_before_it_raises():
    both_started, done = threading.Barrier(2, timeout=60), []

    def fail_in_the_caller(job):
        both_started.wait()
        if threading.current_thread().name != "gpudbscan":
            raise MemoryError("in the caller")
        time.sleep(0.1)
        done.append(job)

    with pytest.raises(MemoryError, match="in the caller"):
        NumpyBackend(2).each(fail_in_the_caller, range(9))
    assert len(done) == 1


def test_helpers_leave_and_the_arguments_are_freed_after_a_launch(pool):
    visits = weakref.ref(_visits(NumpyBackend(4), 100_000, 500))
    helpers = crew._spare[4].helpers.values()
    assert len(helpers) == 3
    pool.close()  # This waits for the helpers, who have not been dismissed.
    assert all(helper.function is None for helper in helpers)
    assert visits() is None


class _InterruptingBar:
    n = 0

    def reset(self, total):
        pass

    def update(self, more):
        if more:
            raise KeyboardInterrupt


def test_an_interrupt_stops_the_helpers_and_spares_the_next_launch(pool):
    backend, visits = NumpyBackend(4), np.zeros(20_000, np.int32)
    backend.bar = _InterruptingBar()
    with pytest.raises(KeyboardInterrupt):
        backend.launch(_visit, len(visits), visits, 0, grain=1, tracked=True)
    _assert_once(backend, 5000, 1)
    pool.close()
    assert 0 < visits.sum() < len(visits)


def test_a_search_that_is_slower_than_its_grain_notices_an_interrupt_early():
    backend, visits = NumpyBackend(1), np.zeros(20_000, np.int32)
    backend.bar = _InterruptingBar()
    with pytest.raises(KeyboardInterrupt):
        backend.launch(_visit, len(visits), visits, 0, grain=256, tracked=True)
    assert 0 < visits.sum() <= 64


def test_a_search_of_very_costly_items_notices_an_interrupt_after_one():
    backend, visits = NumpyBackend(1), np.zeros(100, np.int32)
    backend.bar = _InterruptingBar()
    with pytest.raises(KeyboardInterrupt):
        backend.launch(_visit, len(visits), visits, 0, grain=1 / 300, tracked=True)
    assert visits.sum() == 1


@pytest.mark.parametrize("fill_value", [None, 1e20])
def test_rows_that_the_screen_cannot_tell_apart_make_a_search_costly(monkeypatch, fill_value):
    X = np.random.default_rng(0).normal(size=(8000, 3))
    if fill_value:
        X[:2500, 1] = fill_value
    grains, run = [], crew.Crew.run

    def note(self, count, grain, is_search, bar):
        grains.extend([grain] * is_search)
        run(self, count, grain, is_search, bar)

    monkeypatch.setattr(crew.Crew, "run", note)
    singular = {"metric": "mahalanobis", "metric_params": {"VI": np.ones((3, 3))}}
    k_distances(X, 5, backend="numpy", progress=True, **singular)
    assert (min(grains) < 1) == bool(fill_value)
