"""A fit leaves its process as it found it, and survives what happens to the compile cache."""

import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import gpudbscan
from gpudbscan._backends import sources
from gpudbscan._backends.cpu.backend import NumpyBackend

from .test_processes import _python, posix

#: It compiles few kernels, one of which lives outside the engines.
CHECK = "gpudbscan._api.reading.transfer.features(NumpyBackend(), np.array([[1.0]]))"
IMPORTS = (
    "import numpy as np, gpudbscan._api.reading.transfer; "
    "from gpudbscan._backends.cpu.backend import NumpyBackend"
)


def test_blas_gets_its_threads_back():
    _python(
        """
        import numpy as np, threading, sklearn.cluster
        from concurrent.futures import ThreadPoolExecutor
        from threadpoolctl import threadpool_info, threadpool_limits
        from gpudbscan import CentroidDBSCAN, dbscan
        from gpudbscan._backends import serial_blas

        def threads():
            return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}

        def limited():
            with threadpool_limits(3, "blas"):
                return threads()

        before, X = threads(), np.random.default_rng(0).random((4000, 40))
        with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
            # The thread that lowers the count is not the last to leave.
            early, late = serial_blas(), serial_blas()
            first.submit(early.__enter__).result()
            assert first.submit(threads).result() <= {1}
            second.submit(late.__enter__).result()
            first.submit(early.__exit__, None, None, None).result()
            second.submit(late.__exit__, None, None, None).result()
            assert threads() == before

            for fit in lambda: dbscan(X, 1.5, backend="numpy"), lambda: CentroidDBSCAN().fit(X):
                for done in [pool.submit(fit) for pool in [first, second] * 6]:
                    done.result()
                assert threads() == first.submit(threads).result() == before
            assert limited() == first.submit(limited).result() == ({3} if before else set())
    """,
        OPENBLAS_NUM_THREADS="2",
    )


def test_blas_gets_its_threads_back_wherever_ctrl_c_strikes():
    _python(
        """
        import itertools, sys, numpy
        from threadpoolctl import threadpool_info
        from gpudbscan._backends import serial_blas

        def interrupt(frame, event, argument):
            if event in ("call", "c_return") and next(events) == moment:
                raise KeyboardInterrupt  # These are where Python looks for signals.

        with serial_blas():
            pass
        before = threadpool_info()
        for moment in itertools.count():
            events = itertools.count()
            try:
                sys.setprofile(interrupt)
                with serial_blas():
                    pass
                sys.setprofile(None)
            except KeyboardInterrupt:
                pass
            else:
                break
            assert threadpool_info() == before, moment
        assert moment > 10
    """,
        OPENBLAS_NUM_THREADS="2",
    )


def test_floating_point_flags_of_products_give_no_warning_on_any_thread():
    both_started = threading.Barrier(2, timeout=60)

    def overflow(matrix):
        both_started.wait()
        assert np.isinf(matrix @ matrix).all()

    NumpyBackend(2).each(overflow, [np.full((2, 2), 1e200)] * 2)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs glibc")
def test_the_allocator_is_not_retuned():
    """Freeing a large block would make glibc serve smaller ones from its heap from then on."""
    _python("""
        import numpy as np, gpudbscan
        gpudbscan.dbscan(np.zeros((9, 2)), backend="numpy")
        block = np.empty(30 << 20, np.uint8)
        for line in open("/proc/self/maps"):
            low, high = (int(end, 16) for end in line.split()[0].split("-"))
            assert not (low <= block.ctypes.data < high and "[heap]" in line)
    """)


def test_the_command_line_leaves_the_collector_alone():
    _python("""
        import gc, sys
        from gpudbscan._cli import main
        before, sys.argv = (gc.get_freeze_count(), gc.get_threshold()), ["gpudbscan", "info"]
        assert main() == 0
        assert (gc.get_freeze_count(), gc.get_threshold()) == before
    """)


def test_a_damaged_cache_file_is_compiled_again(tmp_path):
    _python(f"{IMPORTS}; {CHECK}", GPUDBSCAN_CACHE_DIR=str(tmp_path))
    (file,) = tmp_path.rglob("check_values*")
    sound = file.read_bytes()
    for damaged in sound[:200], b"", sound[:128] + bytes(512) + sound[640:]:
        file.write_bytes(damaged)
        _python(f"{IMPORTS}; {CHECK}", GPUDBSCAN_CACHE_DIR=str(tmp_path))
        assert file.read_bytes() == sound


def test_source_files_with_windows_line_ends_give_the_same_kernels(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(gpudbscan.__file__).parent, tmp_path / "gpudbscan", ignore=ignored)
    for file in tmp_path.rglob("*.py"):
        file.write_bytes(file.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    _python(
        f"""
        import sys; sys.path.insert(0, {str(tmp_path)!r}); import gpudbscan
        assert gpudbscan.dbscan([[0], [1], [5]], 1, min_samples=2)[1].tolist() == [0, 0, -1]
        assert gpudbscan._backends.sources.FINGERPRINT == {sources.FINGERPRINT!r}
    """,
        GPUDBSCAN_CACHE_DIR=str(tmp_path / "cache"),
    )


@pytest.mark.parametrize("moment", ["after the fit", "between import and fit"])
def test_an_edit_to_any_source_file_takes_effect(tmp_path, moment):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(gpudbscan.__file__).parent, tmp_path / "gpudbscan", ignore=ignored)
    start = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); {IMPORTS}"
    environment = {"GPUDBSCAN_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    edit = (
        "import pathlib; file = pathlib.Path(gpudbscan._backends.survey.__file__); "
        "file.write_text(file.read_text().replace('bad[0] = True', 'bad[0] = False'))"
    )
    _python(
        "; ".join([start, CHECK, edit] if moment == "after the fit" else [start, edit, CHECK]),
        **environment,
    )
    _python(f"{start}; {CHECK.replace('1.0', 'np.nan')}", **environment)  # It no longer objects.


def test_cuda_kernels_come_from_the_source_that_was_imported(simulated, tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(gpudbscan.__file__).parent, tmp_path / "gpudbscan", ignore=ignored)
    _python(f"""
        import pathlib, sys
        sys.path.insert(0, {str(tmp_path)!r})
        import gpudbscan, tests.simulator
        gpudbscan.dbscan  # Its modules are imported now.
        pathlib.Path(gpudbscan._search.tree.walk.__file__).write_text("# Upgraded.")
        tests.simulator.plug_in()
        labels = gpudbscan.dbscan([[0.0], [1], [5]], 1, min_samples=2, backend="cupy")[1]
        assert labels.tolist() == [0, 0, -1]
    """)


@posix
@pytest.mark.parametrize("busy_with", ["llvmlite", "compiling"])
def test_a_fork_while_another_thread_starts_its_first_fit(tmp_path, busy_with):
    code = f"""
        import os, signal, sys, threading, time, traceback
        import numpy as np, gpudbscan

        def fit():
            return gpudbscan.k_distances(np.ones((2, 2)), 2, metric="precomputed").tolist()

        def is_busy():
            if {busy_with!r} == "llvmlite":
                return "llvmlite" in sys.modules
            stacks = map(traceback.walk_stack, sys._current_frames().values())
            frames = (entry for stack in stacks for entry in stack)
            return any(frame.f_code.co_name == "compile_closure" for frame, _ in frames)

        thread = threading.Thread(target=fit)
        thread.start()
        while not is_busy():
            time.sleep(0.001)
        if os.fork() == 0:
            signal.alarm(200)
            os._exit(int(fit() != [1, 1]))
        assert os.wait()[1] == 0
    """
    _python(code, GPUDBSCAN_CACHE_DIR=str(tmp_path))
