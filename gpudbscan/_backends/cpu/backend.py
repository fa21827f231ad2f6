"""The NumPy backend: compiled kernels on a pool of threads."""

import contextlib
import functools
import math
import os
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from .. import thresholds
from ..contract import ALL_REGISTERS, LIGHT, Backend
from ..forks import imported
from ..language import Array
from . import payback
from .blas import serial_blas
from .interpreter import interpret

DEFAULT_BUDGET = 512 << 20
_CACHE_LINE = 64
_PIECE_SECONDS, _MOST_GRAINS = 1e-3, 64


@functools.cache
def usable_cores() -> int:
    """Return the cores that this process may use, given its affinity and container quota."""
    return int(imported("joblib").cpu_count())


class _Shared:
    """What all calls in a process share. Threads do not survive a fork, so a child starts anew."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(max(os.cpu_count() or 1, 2), "gpudbscan")
        self.inside_job = threading.local()


#: For each kernel that has been compiled for some arguments, the function that runs its items.
_compiled: dict[Callable[..., None], Any] = {}
shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=functools.partial(_Shared.__init__, shared))


class NumpyBackend(Backend):
    """Runs kernels on the calling thread, helped by a pool that all calls share."""

    name = "numpy"
    xp = np
    has_closures = True

    def __init__(self, n_jobs: int | None = None, budget: int | None = None) -> None:
        cores = usable_cores()
        if n_jobs is None:
            n_jobs = cores
        self.workers = self.jobs = max(cores + 1 + n_jobs, 1) if n_jobs < 0 else n_jobs
        self.budget, self.thresholds = budget or DEFAULT_BUDGET, thresholds.current()
        self.compile_mode = self.thresholds.compile_mode()
        self.interprets = self.compile_mode != "always"

    def postpones_compiling(self, kind: Hashable, seconds: float) -> bool:
        if self.compile_mode == "never":
            self.interprets &= seconds < math.inf
        else:
            self.interprets = payback.postpones(kind, seconds if self.interprets else math.inf)
        return self.interprets

    def lane_count(self, width: int) -> int:
        return width

    def launch(
        self,
        kernel: Callable[..., None],
        count: int,
        *arguments: Any,
        grain: int = LIGHT,
        tracked: bool = False,
        registers: int = ALL_REGISTERS,
    ) -> None:
        bar = self.bar if tracked else None
        # Little work is done at once. Otherwise this only finds the code for these arguments.
        done = self._begin(kernel, count, arguments, count if count <= grain and bar is None else 0)
        if bar is not None:
            bar.reset(count)
            bar.update(done)
        if done == count:
            return
        run = _compiled[kernel]

        def piece(start: int, stop: int) -> None:
            run(done + start, done + stop, arguments)
            if bar is not None:
                bar.update(stop - start)

        # What a search costs is known only once it runs, so it starts with less than a grain.
        self._share(piece, count - done, grain, least=-(-grain // 16) if tracked else grain)

    def _begin(self, kernel: Callable[..., None], count: int, arguments: Any, first: int) -> int:
        """Do some of a kernel's items, have it compiled for any others, and return how many.

        Those are the `first` so many, if it is compiled already.
        """
        # The atomic primitives are not atomic in Python, so no other thread may be at work.
        may_interpret = self.interprets and not getattr(shared.inside_job, "is_set", False)
        if may_interpret and self.compile_mode == "never":
            return max(interpret(kernel, count, arguments), default=0)
        try:
            _compiled[kernel](0, first, arguments)
        except LookupError:
            pass
        else:
            return first
        done = payback.interpret_while_quicker(kernel, count, arguments) if may_interpret else 0
        if done < count:
            _compiled[kernel] = payback.compiler().compiled(kernel, arguments, self.compiling)
        return done

    def each(self, function: Callable[[Any], None], jobs: Sequence[Any]) -> None:
        with serial_blas():
            self._each(function, jobs)

    def _each(self, function: Callable[[Any], None], jobs: Sequence[Any]) -> None:
        def piece(start: int, stop: int) -> None:
            for job in jobs[start:stop]:
                function(job)

        self._share(piece, len(jobs), 1)

    def _share(
        self, piece: Callable[[int, int], None], count: int, grain: int, least: int = 0
    ) -> None:
        """Work through `count` items on this thread, with the help of the pool's.

        While pieces prove quick a thread takes more at a time, since each return to Python
        contends for the GIL.
        """
        inside, lock, taken = shared.inside_job, threading.Lock(), 0
        nested = getattr(inside, "is_set", False)
        threads = 1 if nested else max(min(self.workers, -(-count // grain)), 1)
        grain = min(grain, -(-count // threads))

        def work() -> None:
            nonlocal taken
            inside.is_set, size = nested or threads > 1, least or grain
            try:
                while True:
                    with lock:
                        start = taken
                        share = min(size, max((count - start) // (2 * threads), grain))
                        taken = stop = min(start + share, count)
                    if start == stop:
                        return
                    began = time.perf_counter()
                    piece(start, stop)
                    quick = time.perf_counter() - began < _PIECE_SECONDS
                    size = min(4 * size, _MOST_GRAINS * grain) if quick else size // 2
                    size = max(size, least or grain)
            finally:
                with lock:
                    taken = count  # After an error or Ctrl-C the other threads stop too.
                inside.is_set = nested

        futures: list[Future[None]] = []
        with contextlib.suppress(RuntimeError):  # The pool closes when the main thread ends.
            futures.extend(shared.pool.submit(work) for _ in range(threads - 1))
        work()
        for future in futures:
            if not future.cancel():
                future.result()

    def sort(self, keys: Array) -> None:
        if len(keys) <= LIGHT // 2:
            keys.sort()
            return
        parts = [keys]
        while len(parts) < self.workers and len(parts[0]) > LIGHT // 2:
            self._each(lambda part: part.partition(len(part) // 2), parts)
            parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
        self._each(np.ndarray.sort, parts)

    def split(self, keys: Array, length: int) -> None:
        whole = len(keys) // length * length
        runs, last, cut = keys[:whole].reshape(-1, length), keys[whole:], length // 2
        grain = max(LIGHT // 2 // length, 1)
        if whole:
            self._share(lambda start, stop: runs[start:stop].partition(cut), len(runs), grain)
        if len(last) > cut:
            last.partition(cut)

    def marked(self, marks: Array) -> Array:
        if self.workers == 1 or len(marks) <= 4 * LIGHT:
            return np.flatnonzero(marks)
        starts = range(0, len(marks), LIGHT)
        stops = np.cumsum([np.count_nonzero(marks[start : start + LIGHT]) for start in starts])
        out = np.empty(stops[-1], np.intp)

        def fill(part: int) -> None:
            found = np.flatnonzero(marks[starts[part] : starts[part] + LIGHT])
            np.add(found, starts[part], out=out[stops[part] - len(found) : stops[part]])

        self._each(fill, range(len(starts)))
        return out

    def take_rows(self, array: Array, rows: Array) -> Array:
        grain = LIGHT // array.shape[1] + 1
        if len(rows) <= grain or not isinstance(array, np.ndarray) or not array.flags.c_contiguous:
            return super().take_rows(array, rows)
        out = np.empty((len(rows), array.shape[1]), array.dtype)

        def piece(start: int, stop: int) -> None:
            array.take(rows[start:stop], axis=0, out=out[start:stop], mode="clip")

        self._share(piece, len(rows), grain)
        return out

    def aligned(self, size: int, dtype: Any) -> Array:
        if size < LIGHT // 4:
            return np.empty(size, dtype)
        spare = np.empty(size + _CACHE_LINE, dtype)
        start = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
        return spare[start : start + size]

    def to_host(self, array: Array) -> np.ndarray:
        return array
