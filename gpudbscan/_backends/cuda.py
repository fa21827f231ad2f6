"""The CuPy backend: kernels on the current device and stream."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import cupy
import numpy as np

from . import cuda_compiler
from .base import LIGHT, Backend, Result
from .language import Array

_BLOCK = 64
#: A launch gets the work of this many CPU pieces, within these numbers of threads.
_PIECES, _FEWEST_THREADS, _MOST_THREADS = 1 << 14, 1 << 20, 1 << 30


@functools.cache
def _compiled(kernel: Callable[..., None], keys: tuple[Hashable, ...]) -> Any:
    code = cuda_compiler.source(kernel, keys)
    return cupy.RawKernel(code, cuda_compiler.ENTRY, options=cuda_compiler.OPTIONS)


def _echo(item: int, out: Array) -> None:
    out[item] = item + 1


def probe() -> None:
    """Raise unless our kernels, CuPy's own and cuBLAS all work."""
    out = cupy.zeros((2, 2), np.float32)
    CupyBackend().launch(_echo, 4, out)
    if float((out @ out).sum()) != 54:
        raise RuntimeError("a test kernel gave a wrong result")


def device_names() -> list[str]:
    runtime = cupy.cuda.runtime
    return [
        runtime.getDeviceProperties(k)["name"].decode() for k in range(runtime.getDeviceCount())
    ]


def adopt(array: Any) -> Array:
    """View any library's CUDA array as a CuPy array, ordered on the current stream."""
    if isinstance(array, cupy.ndarray):
        return array
    if getattr(array, "requires_grad", False):
        array = array.detach()
    return cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)


class CupyBackend(Backend):
    name = "cupy"
    workers, jobs = 1 << 16, 1
    widest_leaf, cell_leaf = 32, 16
    product_roundoff = 2.0**-9  # CUPY_TF32=1 cuts both factors to ten bits.
    product_side = 1 << 14
    product_columns = 32

    def __init__(self, budget: int | None = None) -> None:
        self.xp, self.device = cupy, cupy.cuda.Device().id
        free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
        self.budget = budget or free // 4

    def lanes(self, width: int) -> int:
        return 1

    def launch(
        self,
        kernel: Callable[..., None],
        count: int,
        *arguments: Any,
        grain: int = LIGHT,
        tracked: bool = False,
    ) -> None:
        values: list[Any] = []
        run = _compiled(kernel, tuple(cuda_compiler.flatten(value, values) for value in arguments))
        bar = self.bar if tracked else None
        if bar is not None:
            bar.reset(count)
        threads = min(max(grain * _PIECES, _FEWEST_THREADS), _MOST_THREADS)
        for start in range(0, count, threads):
            stop = min(start + threads, count)
            blocks = -((start - stop) // _BLOCK)
            run((blocks,), (_BLOCK,), (np.int64(start), np.int64(stop), *values))
            if stop < count or bar is not None:
                # Queued work cannot be interrupted, so the queue is kept short.
                cupy.cuda.get_current_stream().synchronize()
            if bar is not None:
                bar.update(stop - start)

    def run(self, work: Callable[[], Result], input_bytes: int, progress: bool = False) -> Result:
        with cupy.cuda.Device(self.device):
            return super().run(work, input_bytes, progress)

    def each(self, function: Callable[[Any], None], jobs: Sequence[Any]) -> None:
        for job in jobs:
            function(job)

    def sort(self, keys: Array) -> None:
        keys.sort()

    def split(self, keys: Array, cut: int) -> None:
        keys.sort(axis=1)

    def to_host(self, array: Array) -> np.ndarray:
        return cupy.asnumpy(array)
