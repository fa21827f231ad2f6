"""Threads, forks, interrupts, memory and caches."""

import os
import subprocess
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gpudbscan import dbscan
from gpudbscan._api.settings import Settings
from gpudbscan._backends.cpu import processor
from tests.support import assert_same, blobs

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def _python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=Path(__file__).parents[2],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr


def _peak_bytes(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("count", "columns", "eps"), [(150_000, 2, 0.05), (4000, 40, 6.5)])
def test_eight_threads_at_once(count, columns, eps):
    X = blobs(count, columns)
    expected = dbscan(X, eps, backend="numpy")
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda _: dbscan(X, eps, backend="numpy"), range(8)):
            assert_same(found, expected)


@posix
def test_a_fit_in_a_forked_child():
    _python("""
        import os, signal, numpy as np
        from gpudbscan import dbscan
        X = np.random.default_rng(0).random((300_000, 2))
        _, expected = dbscan(X, 0.002, n_jobs=2)
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(int(not np.array_equal(dbscan(X, 0.002, n_jobs=2)[1], expected)))
        assert os.wait()[1] == 0
    """)


@posix
def test_ctrl_c_stops_a_long_fit_and_leaves_the_library_usable():
    _python("""
        import os, signal, threading, numpy as np
        from gpudbscan import dbscan
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).random((3_000_000, 24))  # Far more work than the timeout.
        _, expected = dbscan(X[:3000], 1.2, backend="numpy")
        threading.Timer(3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            dbscan(X, 0.8, backend="numpy")
        except KeyboardInterrupt:
            assert np.array_equal(dbscan(X[:3000], 1.2, backend="numpy")[1], expected)
        else:
            raise AssertionError("the fit was not interrupted")
    """)


@posix
def test_ctrl_c_while_llvm_frees_an_object_leaves_the_library_usable(tmp_path):
    _python(
        """
        import os, signal, time
        from llvmlite.binding import ModuleRef
        from gpudbscan import dbscan
        signal.signal(signal.SIGINT, signal.default_int_handler)
        dispose, finished = ModuleRef._dispose, []
        def dispose_and_interrupt(module):
            ModuleRef._dispose = dispose
            dispose(module)
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.1)
            finished.append(True)
        ModuleRef._dispose = dispose_and_interrupt
        def fit():
            return dbscan([[0, 1.0], [1, 0]], 1, min_samples=2, metric="precomputed")[1].tolist()
        try:
            fit()
        except KeyboardInterrupt:
            assert finished
        else:
            raise AssertionError("the fit was not interrupted")
        assert fit() == [0, 0]
    """,
        GPUDBSCAN_CACHE_DIR=str(tmp_path),
        GPUDBSCAN_CPU=processor.levels()[-1],  # No built-in kernels have this level.
    )


def test_ctrl_c_never_strikes_inside_llvmlite():
    """It would leave llvmlite's lock held. Python raises it only in the main thread."""
    _python("""
        import threading
        from llvmlite.binding import ffi
        from gpudbscan import dbscan
        callers = set()
        ffi.register_lock_callback(lambda: callers.add(threading.current_thread()), lambda: None)
        dbscan([[0, 1.0], [1, 0]], 1, min_samples=2, metric="precomputed")
        assert callers
        assert threading.main_thread() not in callers
    """)


def test_a_fit_in_a_thread_that_outlives_the_main_one():
    _python("""
        import os, threading, numpy as np
        from gpudbscan import dbscan
        X = np.random.default_rng(0).random((200_000, 2))
        _, expected = dbscan(X, 0.003, n_jobs=2)
        def late():
            threading.main_thread().join()
            os._exit(int(not np.array_equal(dbscan(X, 0.003, n_jobs=2)[1], expected)))
        threading.excepthook = lambda error: os._exit(1)
        threading.Thread(target=late).start()
    """)


def test_importing_starts_neither_cupy_nor_llvm():
    _python("import sys, gpudbscan; assert not {'cupy', 'llvmlite', 'matplotlib'} & {*sys.modules}")


def test_a_fit_without_any_writable_cache_folder(tmp_path):
    (file := tmp_path / "a file").touch()
    _python(
        """
        import gpudbscan
        found = gpudbscan.dbscan([[0, 1.0], [1, 0]], 1, min_samples=2, metric="precomputed")
        assert found[1].tolist() == [0, 0]
    """,
        GPUDBSCAN_CACHE_DIR=str(file / "cache"),
    )


def test_a_thousand_small_fits_keep_memory_flat():
    X = blobs(200, 2)
    for _ in range(2000):  # These fill Python's own lists of spare tuples.
        dbscan(X)
    assert _peak_bytes(lambda: all(dbscan(X)[1].max() > 0 for _ in range(1000)))[1] < 500_000


@pytest.mark.parametrize("columns", [2, 9, 128])
def test_memory_does_not_grow_when_eps_covers_whole_blobs(columns):
    X, limit = blobs(180_000, columns, centres=12, spread=0.01), 20_000_000
    eps = 0.12 + 0.02 * columns**0.5
    dbscan(X[:5000], eps, backend="numpy")
    (cores, labels), peak = _peak_bytes(lambda: dbscan(X, eps, backend="numpy", memory_limit=limit))
    assert (len(cores), labels.max()) == (len(X), 11)
    assert peak < 2 * X.nbytes + (100 + 16) * len(X) + limit


@pytest.mark.parametrize(
    ("limit", "size"),
    [(1000, 1000), (2e9, 2 * 10**9), ("2GB", 2 * 10**9), ("1.5 mib", 3 << 19), ("64", 64)],
)
def test_memory_limit_spellings(limit, size):
    assert Settings(memory_limit=limit).budget == size


def test_progress_shows_a_bar_only_when_asked(backend, capsys):
    X = blobs(500, 2)
    expected = dbscan(X, backend=backend)
    assert capsys.readouterr() == ("", "")
    assert_same(dbscan(X, backend=backend, progress=True), expected)
    assert "100%" in capsys.readouterr().err
