"""Timing a row on the device, as a whole and launch by launch, and checking it against NumPy."""

import importlib
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
from scipy import sparse

from benchmarks.case import Case, Problem
from benchmarks.contenders import Call, applies, installed, prepare
from benchmarks.measure import Measurement, on_host
from benchmarks.report import duration
from benchmarks.run import Row, compare, count_clusters
from gpudbscan import _backends
from gpudbscan._search.contract import NeighbourVisitor

_MOST_CALLS, _ENOUGH_SECONDS = 200, 0.2
CHECKED_SHARES = (64, 16, 4, 1)


def cupy() -> Any:
    """Import CuPy only now, since a rehearsal must first plug the simulated device in."""
    return importlib.import_module("cupy")


def _sparse_on_device(X: Any) -> Any:
    return importlib.import_module("cupyx.scipy.sparse").csr_matrix(X)


def _on_device(problem: Problem) -> Problem:
    weights = None if problem.weights is None else cupy().asarray(problem.weights)
    move = _sparse_on_device if sparse.issparse(problem.X) else cupy().asarray
    return problem._replace(X=move(problem.X), weights=weights)


class Prepared:
    """A row whose input is on the device, and whose kernels are compiled."""

    def __init__(self, case: Case) -> None:
        self.case, self.on_host = case, case.problem()
        self.problem = _on_device(self.on_host)
        self.output = on_host(self.new_call()())

    def new_call(self) -> Call:
        return prepare("gpudbscan", self.problem, "cupy")


def timed(call: Call) -> tuple[float, Any]:
    """Return the seconds until the device has finished a call, and its output."""
    stream = cupy().cuda.get_current_stream()
    stream.synchronize()
    start = time.perf_counter()
    output = call()
    stream.synchronize()
    return time.perf_counter() - start, output


def best_time(call: Call, fewest_calls: int = 3) -> Measurement:
    """The best of several calls after a warm-up, which counts too if it takes over 10 s."""
    seconds, output = timed(call)
    times = [seconds] if seconds > 10 else [timed(call)[0] for _ in range(fewest_calls)]
    while sum(times) < _ENOUGH_SECONDS and len(times) < _MOST_CALLS:
        times.append(timed(call)[0])
    return Measurement(min(times), len(times), output=on_host(output))


def launch_times(call: Call) -> dict[str, tuple[int, float]]:
    """Return how often each kernel ran in a call, and its seconds between CUDA events."""
    backend, stream = _backends.cuda_module().CupyBackend, cupy().cuda.get_current_stream()
    events = defaultdict(list)

    def watched(method: Callable[..., None]) -> Callable[..., None]:
        def watch(self: Any, *arguments: Any, **keywords: Any) -> None:
            name = getattr(arguments[0], "__name__", "sort").lstrip("_")
            visitors = (getattr(argument, "visitor", argument) for argument in arguments)
            name += "".join(
                f"[{type(v).__name__}]" for v in visitors if isinstance(v, NeighbourVisitor)
            )
            before = stream.record()
            method(self, *arguments, **keywords)
            events[name].append((before, stream.record()))

        return watch

    methods: Any = {name: watched(getattr(backend, name)) for name in ("launch", "sort", "split")}
    with mock.patch.multiple(backend, **methods):
        timed(call)
    elapsed = cupy().cuda.get_elapsed_time
    return {
        name: (len(pairs), sum(elapsed(*pair) for pair in pairs) / 1000)
        for name, pairs in events.items()
    }


def launch_table(row: Row) -> str:
    launches = sorted(row.launches.items(), key=lambda item: -item[1][1])
    total = sum(seconds for _, (_, seconds) in launches)
    parts = [
        f"{name}{f' ×{count}' if count > 1 else ''} {duration(seconds)}"
        for name, (count, seconds) in launches
        if seconds >= total / 100
    ]
    count = sum(count for _, (count, _) in launches)
    return f"- {row.name}, {count} launches and sorts in {duration(total)}: {', '.join(parts)}"


def same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, list | tuple):
        return len(ours) == len(theirs) and all(map(same, ours, theirs))
    return np.array_equal(ours, theirs)


def first_rows(problem: Problem, share: int) -> Problem:
    """Cut a problem down to one in `share` of its rows, or sets."""
    rows = max(problem.X.shape[0] // share, 64)
    weights = None if problem.weights is None else problem.weights[:rows]
    return problem._replace(X=problem.X[:rows], weights=weights)


def compile_for_numpy(problem: Problem) -> None:
    """Fill the CPU's kernel cache. In processes of their own, many rows can do that at once."""
    prepare("gpudbscan", problem, "numpy")()


def _check(prepared: Prepared, output: Any, seconds: float) -> tuple[bool, str]:
    """Compare every result with NumPy's: on the whole input, or on as much as time allows."""
    for share in CHECKED_SHARES:
        part = first_rows(prepared.on_host, share)
        call = prepare("gpudbscan", part, "numpy")
        took, expected = timed(call)
        # Four times the rows can cost sixteen times the time, unless that was spent compiling.
        if share > 1 and took * 16 > seconds and timed(call)[0] * 16 > seconds:
            break
    extent = "all"
    if part.X.shape[0] < prepared.on_host.X.shape[0]:
        output = on_host(prepare("gpudbscan", _on_device(part), "cupy")())
        extent = f"a run on the first {part.X.shape[0]:,} rows"
    return same(output, on_host(expected)), f"{extent}; NumPy took {duration(took)}"


def measure_row(prepared: Prepared, run_peers: bool, check_seconds: float) -> Row:
    case, problem, call = prepared.case, prepared.problem, prepared.new_call()
    row = Row(case.name, case.target, case.target_seconds, problem.X.shape, problem.eps)
    ours = best_time(call)
    assert ours.seconds is not None
    row.seconds, row.launches = ours.seconds, launch_times(call)
    row.clusters = count_clusters(problem, ours.output)
    peers = {}
    for name in case.peers if run_peers else ():
        if not installed(name):
            row.notes.append(f"{name} is not installed")
        elif applies(name, problem):
            peers[name] = best_time(prepare(name, problem, "cupy"))
    compare(row, problem, ours.seconds, peers)
    right, row.checked = (
        _check(prepared, ours.output, check_seconds) if check_seconds else (True, "")
    )
    if not (right and same(ours.output, prepared.output)):
        row.checked, row.failed = f"WRONG: {row.checked}", True
    return row
