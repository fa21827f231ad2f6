"""The NumPy backend: compiled kernels on a pool of threads."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .. import thresholds
from ..contract import ALL_REGISTERS, LIGHT, Backend
from ..language import Array
from . import crew, gathering, payback, threads
from .blas import serial_blas
from .interpreter import interpret

_DEFAULT_BUDGET = 512 << 20
_CACHE_LINE = 64
#: For each kernel that has been compiled for some arguments, the function that runs its items.
_compiled: dict[Callable[..., None], Any] = {}


class NumpyBackend(Backend):
    """Runs kernels on the calling thread, helped by a pool that all calls share."""

    name = "numpy"
    xp = np
    has_closures = True

    def __init__(self, n_jobs: int | None = None, budget: int | None = None) -> None:
        cores = threads.usable_cores()
        n_jobs = cores if n_jobs is None else int(n_jobs)
        self.workers = self.jobs = max(cores + 1 + n_jobs, 1) if n_jobs < 0 else n_jobs
        self.budget, self.thresholds = budget or _DEFAULT_BUDGET, thresholds.current()
        self.compile_mode = self.thresholds.compile_mode()
        self.interprets = self.compile_mode != "always"

    def postpones_compiling(self, kind: Hashable, seconds: float) -> bool:
        if self.compile_mode == "never":
            self.interprets &= seconds < math.inf  # Infinity: there is no way but compiling.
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
        all_at_once = bar is None and not crew.is_worth_sharing(count, grain, self.workers)
        done = self._begin(kernel, count, arguments, all_at_once)
        if bar is not None:
            bar.reset(count)
            bar.update(done)
        if done < count:
            items = range(done, count)
            launch = crew.Launch(_compiled[kernel], items, arguments, grain, tracked, bar)
            crew.run(launch, self.workers, self.compiling)

    def _begin(
        self, kernel: Callable[..., None], count: int, arguments: Any, all_at_once: bool
    ) -> int:
        """Run the first of a kernel's items on this thread, and return how many are done.

        A kernel that is not compiled for these arguments is interpreted while that is quicker,
        and then compiled. Its other items run here only if they are to run `all_at_once`.
        """
        # The atomic primitives are not atomic in Python, so no other thread may be at work.
        may_interpret = self.interprets and not threads.own().is_one_of_several
        if may_interpret and self.compile_mode == "never":
            return max(interpret(kernel, count, arguments), default=0)
        done = count if all_at_once else 0
        try:
            _compiled[kernel](0, done, arguments)
            return done
        except LookupError:  # It has not been compiled, or not for arguments of these types.
            pass
        done = payback.interpret_while_quicker(kernel, count, arguments) if may_interpret else 0
        if done < count:
            _compiled[kernel] = payback.compiler().compiled(kernel, arguments, self.compiling)
            if all_at_once:
                _compiled[kernel](done, count, arguments)
        return count if all_at_once else done

    def each(self, function: Callable[[Any], None], jobs: Sequence[Any]) -> None:
        with serial_blas():
            self._each(function, jobs)

    def _each(self, function: Callable[[Any], None], jobs: Sequence[Any]) -> None:
        def piece(start: int, stop: int) -> None:
            for job in jobs[start:stop]:
                function(job)

        threads.share_out(piece, len(jobs), self.workers, grain=1)

    def sort(self, keys: Array) -> None:
        if len(keys) <= LIGHT // 2:
            keys.sort()
            return
        parts = [keys]  # Split at medians until each thread has a part to sort.
        while len(parts) < self.workers and len(parts[0]) > LIGHT // 2:
            self._each(lambda part: part.partition(len(part) // 2), parts)
            parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
        self._each(np.ndarray.sort, parts)

    def split(self, keys: Array, length: int) -> None:
        whole = len(keys) // length * length
        runs, last, cut = keys[:whole].reshape(-1, length), keys[whole:], length // 2
        grain = max(2 * LIGHT // length, 1)
        if whole:
            threads.share_out(
                lambda low, high: runs[low:high].partition(cut), len(runs), self.workers, grain
            )
        if len(last) > cut:
            last.partition(cut)

    def marked(self, marks: Array) -> Array:
        if self.interprets or len(marks) <= LIGHT // 2:
            return np.flatnonzero(marks)
        return gathering.marked(self, marks)

    def take_rows(self, array: Array, rows: Array) -> Array:
        is_small = self.interprets or len(rows) * array.shape[1] <= LIGHT // 2
        if is_small or not gathering.has_words(array):
            return super().take_rows(array, rows)
        return gathering.take_rows(self, array, rows)

    def aligned(self, size: int, dtype: Any) -> Array:
        if size < LIGHT // 4:
            return np.empty(size, dtype)
        spare = np.empty(size + _CACHE_LINE, dtype)
        start = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
        return spare[start : start + size]

    def to_host(self, array: Array) -> np.ndarray:
        return array

    def finish(self) -> None:
        """Nothing is ever queued."""
