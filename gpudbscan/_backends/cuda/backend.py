"""The CuPy backend: kernels on the current device and stream."""

import functools
import struct
from collections.abc import Callable

import cupy
import numpy as np

from .. import language, simd, teams, thresholds
from ..contract import ALL_REGISTERS, LIGHT, Backend, Result
from ..language import Array
from ..survey import all_between
from . import compiler
from .arguments import INLINE_BYTES, InlineArray, Key, pack
from .compiler import Variant

#: Long work is cut into several launches, so that Ctrl-C is noticed and no display driver resets
#: the card. A multiprocessor is about as quick as a core, so this many grains for each take half a
#: second. But each gets at least enough threads to keep it busy.
_GRAINS_PER_PROCESSOR, _THREADS_PER_PROCESSOR = 512, 512
#: Compute capabilities: the first with the tensor cores that we use, and the first in CUDA 13.
_FIRST_WITH_TENSOR_CORES, _FIRST_IN_CUDA_13 = 80, 75
#: The first item of a launch and its end, which come before the packed arguments.
_item_range = struct.Struct("qq").pack
#: The kernels that have been compiled, or loaded from CuPy's cache.
_loaded: set[cupy.RawKernel] = set()


@functools.cache
def _compiled(
    kernel: Callable[..., None], keys: tuple[Key, ...], registers: int, variant: Variant
) -> cupy.RawKernel:
    code = compiler.source(kernel, keys, variant)
    options = (*compiler.OPTIONS, f"--maxrregcount={registers}")
    return cupy.RawKernel(code, compiler.entry_name(kernel), options=options)


def current_device() -> int:
    return cupy.cuda.Device().id


def compute_capability() -> int:
    return int(cupy.cuda.Device().compute_capability)


@functools.cache
def _multiprocessors(device: int) -> int:
    return cupy.cuda.Device(device).attributes["MultiProcessorCount"]


def probe() -> None:
    """Raise unless our kernels and cuBLAS work on the current device."""
    capability = compute_capability()
    if capability < _FIRST_IN_CUDA_13 and cupy.cuda.runtime.runtimeGetVersion() >= 13000:
        raise RuntimeError(f'CUDA 13 has dropped this sm_{capability} card; use the "cuda12" extra')
    # The kernel is the one that a fit begins with, so it seldom costs another compilation.
    matrix = cupy.asarray(np.array([[1, 2], [3, 4]], np.float32))
    square, backend = cupy.matmul(matrix, matrix), CupyBackend()
    if not all_between(backend, square, 7.0, 22.0) or all_between(backend, square, 7.0, 21.0):
        raise RuntimeError("a test kernel gave a wrong result")


class CupyBackend(Backend):
    """Runs kernels on the device and stream that are current when it is made."""

    name = "cupy"
    workers, jobs, team = 1 << 16, 1, 32
    chunk_bytes = 1 << 30

    def __init__(self, budget: int | None = None) -> None:
        self.xp, self.device = cupy, current_device()
        self._processors = _multiprocessors(self.device)
        if budget is None:
            cached = cupy.get_default_memory_pool().free_bytes()
            budget = (cupy.cuda.runtime.memGetInfo()[0] + cached) // 4
        self.budget, self.thresholds = budget, thresholds.current(thresholds.ON_GPU)

    @property
    def has_tensor_cores(self) -> bool:  # type: ignore[override]
        with cupy.cuda.Device(self.device):
            return compute_capability() >= _FIRST_WITH_TENSOR_CORES

    def span(self, width: int) -> simd.Four:  # type: ignore[override]
        return simd.FOUR

    def inline(self, values: np.ndarray) -> InlineArray | Array:  # type: ignore[override]
        fits = values.nbytes <= INLINE_BYTES
        return InlineArray(values) if fits else cupy.asarray(values)

    def may_hold_any(self, marks: Array) -> bool:
        return True  # Waiting for the answer costs more than a launch with nothing to do.

    def launch(
        self,
        kernel: Callable[..., None],
        count: int,
        *arguments: object,
        grain: float = LIGHT,
        tracked: bool = False,
        registers: int = ALL_REGISTERS,
    ) -> None:
        limits = self.thresholds
        keys, data, largest = pack(arguments)
        fits = max(largest, count) <= limits.most_for_32_bits
        small = fits and kernel in language.SMALL_INTEGER_KERNELS
        in_teams = kernel in teams.TEAM_KERNELS
        team, block = (self.team, limits.team_block) if in_teams else (1, limits.light_block)
        run = _compiled(kernel, keys, registers, Variant(np.int32 if small else np.int64, team))
        if run not in _loaded:
            with self.compiling():
                run.compile()
            _loaded.add(run)
        bar = self.bar if tracked else None
        if bar is not None:
            bar.reset(count)
        share = max(int(grain * _GRAINS_PER_PROCESSOR), _THREADS_PER_PROCESSOR // team)
        size, earlier = min(share * self._processors, limits.most_threads // team), None
        for start in range(0, count, size):
            stop = min(start + size, count)
            blocks, packed = -(-(stop - start) * team // block), _item_range(start, stop) + data
            # CuPy passes a NumPy array of one element by value, so these bytes arrive as a struct.
            run((blocks,), (block,), (np.frombuffer(packed, f"V{len(packed)}"),))
            # Queued work cannot be interrupted, so only one launch waits behind the running one.
            if earlier is not None:
                earlier.synchronize()
            if stop < count or bar is not None:
                earlier = cupy.cuda.get_current_stream().record()
            if bar is not None:
                bar.update(stop - start)
        if bar is not None and earlier is not None:
            earlier.synchronize()

    def run(self, work: Callable[[], Result], input_bytes: int, progress: bool = False) -> Result:
        with cupy.cuda.Device(self.device):
            return super().run(work, input_bytes, progress)

    def to_host(self, array: Array) -> np.ndarray:
        return cupy.asnumpy(array)

    def finish(self) -> None:
        cupy.cuda.get_current_stream().synchronize()
