"""Time one contender in a process of its own, so that no thread pool or heap outlives it."""

import cProfile
import ctypes
import gc
import io
import multiprocessing
import os
import pstats
import re
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from scipy import sparse

from benchmarks.case import Problem
from benchmarks.contenders import Call, prepare

# A peer compiles nothing, so a first call longer than this has nothing to gain from a warm-up.
SLOW_PEER_SECONDS = 5.0


@dataclass
class Measurement:
    """The best time of a contender. If it was ``stopped``, the time is a lower bound."""

    seconds: float | None = None
    calls: int = 0
    memory: int | None = None  # peak bytes beyond the input and the returned arrays
    stopped: bool = False
    error: str | None = None
    output: Any = None
    profile: str | None = None


def _lead_a_group(work: Callable[..., None], *arguments: Any) -> None:
    os.setpgid(0, 0)
    work(*arguments)


@contextmanager
def in_own_process(work: Callable[..., None], *arguments: Any) -> Iterator[tuple[Any, Any]]:
    """Start `work(pipe, *arguments)`, and yield the process and the pipe's other end.

    Afterwards it is killed with all that it has started, which would slow down the next rows.
    """
    # The server has imported scikit-learn but computed nothing, so each child starts quickly.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([work.__module__])
    pipe, child_pipe = context.Pipe(duplex=False)
    child = context.Process(target=_lead_a_group, args=(work, child_pipe, *arguments))
    child.start()
    child_pipe.close()
    try:
        yield child, pipe
    finally:
        assert child.pid is not None
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        child.join()


def measure(
    name: str, problem: Problem, backend: str, limit: float, profile: bool = False
) -> Measurement:
    """Run a contender, and stop it if its first call passes ``limit`` or half of the memory."""
    with (
        tempfile.TemporaryDirectory() as folder,
        in_own_process(_work, folder, name, problem, backend, profile) as (child, pipe),
    ):
        try:
            message = pipe.recv()
            start = time.perf_counter()
            while message == "prepared" and not pipe.poll(0.1):
                elapsed = time.perf_counter() - start
                if elapsed > limit or _status("VmRSS", child.pid) > physical_memory() / 2:
                    return Measurement(seconds=elapsed, stopped=True)
            while not isinstance(message, Measurement):
                message = pipe.recv()
            return message
        except EOFError:
            child.join()
            return Measurement(error=f"crashed with exit code {child.exitcode}")


def best_time(call: Call, clock: Callable[[], float] = time.perf_counter) -> tuple[float, Any]:
    """In this process, call once and then for 0.3 s more. Return the least time and the output."""
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) < 0.3 and len(times) < 50):
        start, output = clock(), call()
        times.append(clock() - start)
    return min(times), output


def physical_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _work(
    pipe: Connection, folder: str, name: str, problem: Problem, backend: str, profile: bool
) -> None:
    os.chdir(folder)
    ours = name in ("gpudbscan", "own fits")
    try:
        call = prepare(name, problem, backend)
        pipe.send("prepared")
        result = _one_call(call)
        pipe.send("warm")
        assert result.seconds is not None
        if ours or result.seconds < SLOW_PEER_SECONDS:
            result = _one_call(call)
            _repeat(call, result)
        if profile:
            result.profile = _profile(call)
    except Exception as error:
        result = Measurement(error=f"{type(error).__name__}: {error}")
    pipe.send(result)


def _one_call(call: Call) -> Measurement:
    """One call on a trimmed heap, with its peak memory where the system reports it."""
    gc.collect()
    before = _reset_peak()
    start = time.perf_counter()
    output = call()
    seconds = time.perf_counter() - start
    memory = max(0, _status("VmHWM") - before - _nbytes(output)) if before else None
    return Measurement(seconds, 1, memory, output=on_host(output))


def _repeat(call: Call, result: Measurement) -> None:
    """Keep the best of five calls: fewer when they are long, more when they are brief."""
    assert result.seconds is not None
    spent = result.seconds
    while spent < 0.3 or (result.calls < 5 and spent < 3):
        start = time.perf_counter()
        call()
        seconds = time.perf_counter() - start
        spent += seconds
        result.seconds = min(result.seconds, seconds)
        result.calls += 1


def _profile(call: Call) -> str:
    import gpudbscan

    folder = os.path.dirname(gpudbscan.__file__) + os.sep
    text = io.StringIO()
    with cProfile.Profile() as profiler:
        call()
    pstats.Stats(profiler, stream=text).sort_stats("cumulative").print_stats(re.escape(folder), 30)
    return text.getvalue().replace(folder, "").strip("\n")


def _status(field: str, process: int | str | None = "self") -> int:
    """A memory figure from Linux's ``/proc`` in bytes, or 0 without one."""
    try:
        found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    except OSError:
        return 0
    return 1024 * int(found[1]) if found else 0


def _reset_peak() -> int:
    """Restart the peak from the resident size and return it, or 0 where that cannot be done."""
    try:
        ctypes.CDLL(None).malloc_trim(0)  # freed pages that stay resident would hide new use
        Path("/proc/self/clear_refs").write_text("5")
    except (AttributeError, OSError):
        return 0
    return _status("VmRSS")


def _nbytes(output: Any) -> int:
    if hasattr(output, "labels_"):
        output = [value for name, value in vars(output).items() if not name.startswith("_")]
    if sparse.issparse(output):
        output = [output.data, output.indices, output.indptr]
    if isinstance(output, list | tuple):
        return sum(map(_nbytes, output))
    return getattr(output, "nbytes", 0)


def on_host(output: Any) -> Any:
    """NumPy arrays in place of the output; an estimator becomes (core indices, labels)."""
    if hasattr(output, "labels_"):
        output = output.core_sample_indices_, output.labels_
    if isinstance(output, list | tuple):
        return type(output)(map(on_host, output))
    if hasattr(output, "cpu"):
        return output.cpu().numpy()
    return output.get() if hasattr(output, "get") else output
