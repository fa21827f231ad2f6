"""The NumPy backend: compiled kernels on a pool of threads, or plain Python for a debugger."""

import functools
import os
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from .. import thresholds
from ..contract import ALL_REGISTERS, LIGHT, Backend, Task
from ..forks import imported
from ..language import Array
from . import crew, threads
from .blas import serial_blas
from .closures import CACHE, bind

_DEFAULT_BUDGET = 512 << 20
_CACHE_LINE = 64
#: The values of `GPUDBSCAN_COMPILE`. All but the last mean that kernels are compiled.
_COMPILE_MODES = ("auto", "always", "never")


class _Integers(np.ndarray):
    """A flat array whose elements are read as Python's own integers, which never overflow."""

    __getitem__ = np.ndarray.item  # type: ignore[assignment]


def _as_kernels_see(value: object) -> object:
    """Convert an argument, so that Python computes with it what compiled code would.

    Arrays become flat. Floats become NumPy's, which divide by zero and overflow as the
    processor's do.
    """
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("kernels take C-contiguous arrays")
        flat = np.asarray(value).reshape(-1)
        return flat if flat.dtype.kind == "f" else flat.view(_Integers)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_as_kernels_see, value))
    if isinstance(value, np.integer):
        return int(value)
    return np.float64(value) if type(value) is float else value


def interpret(kernel: Callable[..., None], count: int, arguments: tuple[object, ...]) -> None:
    """Run a kernel's items in order."""
    plain = [_as_kernels_see(argument) for argument in arguments]
    with np.errstate(all="ignore"):
        for item in range(count):
            kernel(item, *plain)


@functools.cache
def _usable_cores() -> int:
    """Return the cores that this process may use, given its affinity and container quota."""
    return int(imported("joblib").cpu_count())


def interprets() -> bool:
    """Tell whether kernels are to run as plain Python."""
    if (mode := os.environ.get("GPUDBSCAN_COMPILE") or "auto") not in _COMPILE_MODES:
        raise ValueError(f"GPUDBSCAN_COMPILE must be one of {_COMPILE_MODES}; got {mode!r}")
    return mode == "never"


@functools.cache
def _thresholds(interprets: bool) -> thresholds.Thresholds:
    if interprets:  # In Python a mask has no sign bit.
        return thresholds.Thresholds(widest_leaf=32)
    level = threads.uninterrupted(lambda: imported(CACHE).usual_level())
    return thresholds.Thresholds(integer_screen_leaf=64 if level.startswith("x86-64-v4") else 32)


def _run_items(
    start: int, stop: int, kernel: Callable[..., None], arguments: tuple[object, ...]
) -> None:
    for item in range(start, stop):
        kernel(item, *arguments)


class NumpyBackend(Backend):
    """Runs kernels on the calling thread, helped by a pool that all calls share."""

    name = "numpy"
    xp = np

    def __init__(self, n_jobs: int | None = None, budget: int | None = None) -> None:
        cores = _usable_cores()
        n_jobs = cores if n_jobs is None else int(n_jobs)
        self.workers = self.jobs = max(cores + 1 + n_jobs, 1) if n_jobs < 0 else n_jobs
        self.budget, self.interprets = budget or _DEFAULT_BUDGET, interprets()
        self.thresholds = thresholds.current(_thresholds(self.interprets))
        if self.interprets:  # In Python the atomic primitives are not atomic.
            self.workers = self.jobs = 1

    def launch(
        self,
        kernel: Callable[..., None],
        count: int,
        *arguments: object,
        grain: float = LIGHT,
        tracked: bool = False,
        registers: int = ALL_REGISTERS,
    ) -> None:
        if self.interprets:
            interpret(kernel, count, arguments)
        elif count <= grain * crew.NEVER_SHARED and self.bar is None:
            call, closure = bind(self, (_run_items, kernel, arguments))
            call(closure, 0, count)
        else:
            crew.run(self, (_run_items, kernel, arguments), count, grain, tracked)

    def closure(self, function: Callable[..., float], *arguments: object) -> Array | None:
        return None if self.interprets else np.asarray(bind(self, (function, *arguments))[1])

    def each(self, function: Callable[[Task], None], tasks: Sequence[Task]) -> None:
        with serial_blas():
            threads.share_out(function, tasks, self.workers)

    def sort(self, keys: Array) -> None:
        if len(keys) <= LIGHT // 2:
            keys.sort()
            return
        parts = [keys]  # Split at medians until each thread has a part to sort.
        while len(parts) < self.workers and len(parts[0]) > LIGHT // 2:
            threads.share_out(lambda part: part.partition(len(part) // 2), parts, self.workers)
            parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
        threads.share_out(np.ndarray.sort, parts, self.workers)

    def split(self, keys: Array, length: int) -> None:
        whole = len(keys) // length * length
        runs, last, cut = keys[:whole].reshape(-1, length), keys[whole:], length // 2
        step = max(LIGHT // length, 1)
        parts = [runs[start : start + step] for start in range(0, len(runs), step)]
        threads.share_out(lambda part: part.partition(cut), parts, self.workers)
        if len(last) > cut:
            last.partition(cut)

    def take_rows(self, array: Array, rows: Array) -> Array:
        plain = isinstance(array, np.ndarray) and array.flags.c_contiguous
        if not plain or len(rows) * array[:1].size <= LIGHT:
            return super().take_rows(array, rows)
        out = np.empty((len(rows), *array.shape[1:]), array.dtype)

        def take(part: slice) -> None:  # In its default mode, NumPy would fill a buffer first.
            array.take(rows[part], axis=0, out=out[part], mode="clip")

        threads.share_out(take, self.chunks(len(rows), 8 * array[0].nbytes), self.workers)
        return out

    def aligned(self, size: int, dtype: DTypeLike) -> Array:
        if size < LIGHT // 4:
            return np.empty(size, dtype)
        spare = np.empty(size + _CACHE_LINE, dtype)
        start = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
        return spare[start : start + size]
