"""What the layers above may ask of a backend."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .language import Array, Constant, double
from .thresholds import Thresholds

if TYPE_CHECKING:
    from tqdm import tqdm

Result = TypeVar("Result")
Task = TypeVar("Task")

#: The `grain` of a kernel that does a few operations for each item. One core takes about a
#: millisecond for so many items, and costlier kernels state their grain as a fraction of this.
LIGHT = 1 << 17
#: The most registers that a GPU thread can have.
ALL_REGISTERS = 255
_SMALLEST_BUDGET = 1 << 20
#: A call that has compiled for this long, and needs yet another kernel, says so.
_QUIET_SECONDS = 0.5
_COMPILING = (
    "gpudbscan: compiling kernels for this kind of input; later runs load them from a cache"
)


def _widen(at: int, narrow: Array, wide: Array) -> None:
    wide[at] = double(narrow[at])


class Backend:
    """Arrays, kernel launches, and the scratch budget and progress bar of one call."""

    name: str
    xp: ModuleType
    #: Bytes of scratch that an engine may hold at once.
    budget: int
    #: How many kernel items it takes to keep the hardware busy.
    workers: int
    #: How many tasks of `each` run at once.
    jobs: int
    thresholds: Thresholds
    #: Whether the float16 primitives of the kernel language can be used.
    has_tensor_cores = False
    #: What `members()` is inside a kernel marked `teamwork`.
    team = 1
    #: Array work is done in chunks of at most this many bytes.
    chunk_bytes = 4 << 20
    #: The tqdm progress bar, while a call that asked for one runs.
    bar: "tqdm | None" = None
    _compile_seconds, _announced = 0.0, False

    def launch(
        self,
        kernel: Callable[..., None],
        count: int,
        *arguments: object,
        grain: float = LIGHT,
        tracked: bool = False,
        registers: int = ALL_REGISTERS,
    ) -> None:
        """Call `kernel(item, *arguments)` for `count` items, in any order and at once.

        `grain` is the number of items that take one core about a millisecond. Work is shared out,
        and an interrupt is noticed, in pieces sized by it. A `tracked` launch moves the progress
        bar. The fewer `registers` each thread may use, the more threads a GPU runs at once.
        """
        raise NotImplementedError

    def lane_count(self, width: int) -> int:
        """Return what `lane_count(width)` is inside this backend's kernels."""
        return width if self.team == 1 else 1

    def each(self, function: Callable[[Task], None], tasks: Sequence[Task]) -> None:
        """Call a function that does array work, matrix products included, for each task."""
        for task in tasks:
            function(task)

    def sort(self, keys: Array) -> None:
        """Sort distinct int64 keys in place."""
        keys.sort()

    def split(self, keys: Array, length: int) -> None:
        """Move the lowest `length // 2` of each run of `length` keys to its front, in place.

        The last run may be shorter. All keys of a run are below those of the next.
        """
        keys.sort()  # One radix sort is far quicker than CuPy's sort of each run.

    def to_host(self, array: Array) -> np.ndarray:
        """Return one of this backend's arrays as a NumPy array."""
        return array

    def finish(self) -> None:
        """Wait for all work so far. Whatever is kept for later calls must be finished first.

        A GPU queues work on one stream, and a later call may be on another that does not wait.
        """

    def closure(self, function: Callable[..., float], *arguments: object) -> Array | None:
        """Compile `function(first, second, *arguments)` on its own, for `call_closure`.

        The result does not keep the arguments alive. It is None where kernels cannot call one.
        """
        return None

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Surround the compilation of a kernel, so that the user hears of a long wait."""
        if self._compile_seconds > _QUIET_SECONDS and not self._announced:
            self._announced = True
            if "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty()):
                (print if self.bar is None else self.bar.write)(_COMPILING, file=sys.stderr)
            else:
                logging.getLogger("gpudbscan").info(_COMPILING)
        began = time.perf_counter()
        yield
        self._compile_seconds += time.perf_counter() - began

    def aligned(self, size: int, dtype: DTypeLike) -> Array:
        """Return an uninitialised array that lanes can be read from at full speed."""
        return self.xp.empty(size, dtype)

    def span(self, width: int) -> Constant:
        """Return the width to give `load` where a single thread reads `width` elements."""
        return Constant(width)

    def inline(self, values: np.ndarray) -> Array:
        """Return a small host array in a form that kernels can read, but not write."""
        return values

    def may_hold_any(self, marks: Array) -> bool:
        """Tell whether a boolean array has a true entry, or say yes if that is costly to learn."""
        return bool(marks.any())

    def chunks(self, count: int, row_bytes: int) -> list[slice]:
        """Cut `count` rows, each of which needs `row_bytes` of scratch, into tasks for `each`."""
        room = min(self.chunk_bytes, self.budget // (2 * self.jobs))
        rows = max(room // row_bytes, 1)
        return [slice(start, min(start + rows, count)) for start in range(0, count, rows)]

    def take_rows(self, array: Array, rows: Array) -> Array:
        """Return a copy of some rows of any dense array, where it lives."""
        return array.take(rows, axis=0)

    def widen(self, array: Array) -> Array:
        """Return a float64 copy. CuPy's own `astype` turns float32 subnormals into zero."""
        wide = self.xp.empty(array.shape)
        self.launch(_widen, array.size, array, wide)
        return wide

    def stage(self, name: str) -> None:
        """Name the work that follows on the progress bar."""
        if self.bar is not None:
            self.bar.set_description(name)

    def tracked(self, steps: range) -> Iterator[int]:
        """Yield the steps of a loop on the host, and move the progress bar along."""
        if self.bar is not None:
            self.bar.reset(len(steps))
        for step in steps:
            yield step
            if self.bar is not None:
                self.bar.update()

    def run(self, work: Callable[[], Result], input_bytes: int, progress: bool = False) -> Result:
        """Do the work of one call, again with a smaller budget whenever memory runs out."""
        granted = self.budget
        if progress:
            from tqdm.auto import tqdm

            self.bar = tqdm(bar_format="{l_bar}{bar}| {elapsed}<{remaining}")
        try:
            while True:
                try:
                    return work()
                except MemoryError as error:
                    cause = str(error)
                if self.budget <= _SMALLEST_BUDGET:
                    raise MemoryError(
                        f"X ({input_bytes:,} bytes) and its index do not fit in the memory of the "
                        f"{self.name} backend, even with {self.budget:,} bytes of scratch: {cause}"
                    )
                self.budget = max(self.budget // 8, _SMALLEST_BUDGET)
        finally:
            # An index keeps its backend for later calls, which may also overlap with this one.
            self.budget = max(self.budget, granted)
            if self.bar is not None:
                self.bar.close()
