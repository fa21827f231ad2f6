"""A launch on several CPU threads runs each item once, whatever its helpers do."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

from gpudbscan._backends.cpu import threads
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
def eight_threads(monkeypatch):
    monkeypatch.setattr(threads, "POOL_SIZE", 8)
    monkeypatch.setattr(threads, "_process", process := threads._Process())
    yield
    process.pool.shutdown()


@pytest.mark.parametrize("n_jobs", [1, 2, 3, 8, 1000])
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


def test_a_launch_finishes_while_the_pool_is_busy():
    release = threading.Event()
    for _ in range(threads.POOL_SIZE):
        threads.submit(release.wait)
    try:
        _assert_once(NumpyBackend(4), 100_000, 500)
    finally:
        release.set()


def test_helpers_leave_and_the_arguments_are_freed_after_a_launch():
    visits = weakref.ref(_visits(NumpyBackend(4), 100_000, 500))
    helpers = threads.own().crews[4].helpers.values()
    assert len(helpers) == 3
    assert not wait([helper for helper in helpers if not helper.cancelled()], 60).not_done
    assert visits() is None


class _InterruptingBar:
    n = 0

    def reset(self, total):
        pass

    def update(self, more):
        if more:
            raise KeyboardInterrupt


def test_an_interrupt_stops_the_helpers_and_spares_the_next_launch():
    backend, visits = NumpyBackend(4), np.zeros(20_000, np.int32)
    backend.bar = _InterruptingBar()
    with pytest.raises(KeyboardInterrupt):
        backend.launch(_visit, len(visits), visits, 0, grain=1, tracked=True)
    _assert_once(backend, 5000, 1)
    threads._process.pool.shutdown()
    assert 0 < visits.sum() < len(visits)
