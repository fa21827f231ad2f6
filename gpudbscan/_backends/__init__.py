"""Backends: where arrays live and kernels run. Only this package imports CuPy or Numba."""

import contextlib
import functools
import os
from typing import Any

import numpy as np

from .base import LIGHT, Backend
from .language import Array

__all__ = ["LIGHT", "Array", "Backend"]

NAMES = ("numpy", "cupy")
#: From this many stored values on, "auto" sends host input to a GPU.
GPU_FROM_VALUES = 1_000_000
_CUDA_DLPACK_DEVICES = (2, 13)
_INSTALL = 'install the extra for your driver, as in `pip install ".[cuda13]"` or ".[cuda12]"'
_FORKED = (
    "CUDA cannot be used in a process forked after it started; "
    'use the "spawn" start method of multiprocessing'
)
_cuda_process: int | None = None


def _cuda() -> Any:
    from . import cuda

    return cuda


@functools.cache
def _probe() -> str | None:
    global _cuda_process
    try:
        _cuda().probe()
    except ImportError as error:
        return f"CuPy cannot be imported ({error}); {_INSTALL}"
    except Exception as error:  # CuPy has no common base for its driver and compiler errors.
        if "cudaErrorInitializationError" in str(error):
            return _FORKED
        return f"CuPy finds no usable GPU ({error}); it needs an NVIDIA driver, then {_INSTALL}"
    _cuda_process = os.getpid()
    return None


def why_unavailable(name: str) -> str | None:
    """Return the reason why a backend cannot run, or None if it can."""
    if name == "numpy":
        return None
    return _FORKED if _cuda_process not in (None, os.getpid()) else _probe()


def gpu_names() -> list[str]:
    return [] if why_unavailable("cupy") else _cuda().device_names()


def is_device_sparse(data: Any) -> bool:
    return type(data).__module__.startswith("cupyx.scipy.sparse")


def on_device(data: Any) -> bool:
    """Tell whether an array or sparse matrix lives on a GPU, without importing CuPy."""
    if isinstance(data, np.ndarray):
        return False
    if hasattr(type(data), "__dlpack_device__"):
        return data.__dlpack_device__()[0] in _CUDA_DLPACK_DEVICES
    return is_device_sparse(data) or hasattr(type(data), "__cuda_array_interface__")


def adopt(data: Any) -> Array:
    """View a dense array on a GPU as a CuPy array."""
    _require_gpu("X is on a GPU")
    return _cuda().adopt(data)


def namespace(array: Array) -> Any:
    """Return the module whose functions work on an array."""
    return _cuda().cupy if on_device(array) else np


def to_host(array: Array) -> np.ndarray:
    return adopt(array).get() if on_device(array) else array


def device_of(array: Array) -> Any:
    """Return a context in which the array's GPU, if it has one, is the current device."""
    return (
        _cuda().cupy.cuda.Device(array.device.id) if on_device(array) else contextlib.nullcontext()
    )


def serial_blas() -> contextlib.AbstractContextManager[None]:
    """Keep BLAS on one thread, where products are many and small and its threads only spin."""
    from .cpu import shared

    return shared.serial_blas()


def _require_gpu(need: str) -> None:
    reason = why_unavailable("cupy")
    if reason is not None:
        raise RuntimeError(f"{need}, but {reason}")


def choose(name: str, values: Array, n_jobs: int | None, budget: int | None) -> Backend:
    """Open the backend of that name for one call on an array of stored values."""
    if name == "auto":
        gains = on_device(values) or values.size >= GPU_FROM_VALUES
        name = "cupy" if gains and why_unavailable("cupy") is None else "numpy"
    if name == "cupy":
        _require_gpu('backend="cupy" was asked for')
        return _cuda().CupyBackend(budget)
    from .cpu import NumpyBackend

    return NumpyBackend(n_jobs, budget)
