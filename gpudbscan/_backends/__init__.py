"""Backends: where arrays live and kernels run. Only this package imports CuPy or Numba."""

import contextlib
import functools
import os
from typing import Any

import numpy as np

from . import thresholds
from .contract import ALL_REGISTERS, LIGHT, Backend
from .language import Array

__all__ = ["ALL_REGISTERS", "LIGHT", "Array", "Backend"]

NAMES = ("numpy", "cupy")
_CUDA_DLPACK_DEVICES = (2, 13)
#: The CuPy versions whose private names the CUDA compiler uses: from the first, below the second.
_CUPY_VERSIONS = "14.2.0", "14.4.0a0"
_INSTALL = (
    'install the extra for your driver, as in `pip install ".[cuda13]"`; take ".[cuda12]" for a '
    "CUDA 12 driver, or for a card older than Turing (sm_75)"
)
_FORKED = (
    "CUDA cannot be used in a process forked after it started; "
    'use the "spawn" start method of multiprocessing'
)
_cuda_process: int | None = None
_working_devices: set[int] = set()


def _cuda() -> Any:
    from .cuda import backend

    return backend


@functools.cache
def _why_no_cupy() -> str | None:
    try:
        import cupy
    except ImportError as error:
        return f"CuPy cannot be imported ({error}); {_INSTALL}"
    oldest, too_new = _CUPY_VERSIONS
    version = np.lib.NumpyVersion(cupy.__version__)
    if version < oldest or version >= too_new:
        return f"CuPy {cupy.__version__} is installed, and only 14.2 and 14.3 work; {_INSTALL}"
    return None


def _why_no_cuda() -> str | None:
    return _FORKED if _cuda_process not in (None, os.getpid()) else _why_no_cupy()


def _probe() -> str | None:
    """Try the current device. Only success is remembered: a GPU that is full may soon have room."""
    global _cuda_process
    try:
        if (device := _cuda().current_device()) not in _working_devices:
            _cuda_process = os.getpid()
            _cuda().probe()
            _working_devices.add(device)
    except MemoryError as error:
        return f"the GPU has no free memory ({error})"
    except Exception as error:  # CuPy has no common base for its driver and compiler errors.
        if "cudaErrorInitializationError" in str(error):
            return _FORKED
        return f"CuPy finds no usable GPU ({error}); it needs an NVIDIA driver, then {_INSTALL}"
    return None


def why_unavailable(name: str) -> str | None:
    """Return the reason why a backend cannot run on the current device, or None if it can."""
    return None if name == "numpy" else _why_no_cuda() or _probe()


def gpu_names() -> list[str]:
    return [] if why_unavailable("cupy") else _cuda().device_names()


def is_device_sparse(data: Any) -> bool:
    return type(data).__module__.startswith("cupyx.scipy.sparse")


def on_device(data: Any) -> bool:
    """Tell whether an array or sparse matrix lives on a GPU, without importing CuPy."""
    if isinstance(data, np.ndarray):
        return False
    if hasattr(type(data), "__dlpack_device__"):
        try:
            return data.__dlpack_device__()[0] in _CUDA_DLPACK_DEVICES
        except TypeError:  # Older PyArrow, for values that DLPack lacks, such as dates.
            return False
    return is_device_sparse(data) or hasattr(type(data), "__cuda_array_interface__")


def adopt(data: Any) -> Array:
    """View a dense array on a GPU as a CuPy array."""
    _require("X is on a GPU", _why_no_cuda())
    return _cuda().adopt(data)


def namespace(array: Array) -> Any:
    """Return the module whose functions work on an array."""
    return _cuda().cupy if on_device(array) else np


def to_host(array: Array) -> np.ndarray:
    return adopt(array).get() if on_device(array) else array


def to_current_device(array: Array) -> Array:
    """Return a host array, or an array on any GPU, on the current one."""
    return _cuda().to_current_device(array)


def device_of(array: Array) -> Any:
    """Return a context in which the array's GPU, if it has one, is the current device."""
    return (
        _cuda().cupy.cuda.Device(array.device.id) if on_device(array) else contextlib.nullcontext()
    )


def cache_folders() -> list[str]:
    """Return the folders that hold compiled CPU kernels."""
    from .cpu import payback

    return [
        str(folder) for folder in payback.compiler().cache.folders() if any(folder.glob("*.nbc"))
    ]


def serial_blas() -> contextlib.AbstractContextManager[None]:
    """Keep BLAS on one thread, where products are many and small and its threads only spin."""
    from .cpu import blas

    return blas.serial_blas()


def _require(need: str, reason: str | None) -> None:
    if reason is not None:
        raise RuntimeError(f"{need}, but {reason}")


def choose(name: str, values: Array, n_jobs: int | None, budget: int | None) -> Backend:
    """Open the backend of that name for one call on an array of stored values."""
    need = 'backend="cupy" was asked for'
    if name == "auto" and on_device(values):
        name, need = "cupy", "X is on a GPU"
    elif name == "auto":
        gains = values.size >= thresholds.current().gpu_from_values and not why_unavailable("cupy")
        name = "cupy" if gains else "numpy"
    if name == "cupy":
        _require(need, why_unavailable("cupy"))
        return _cuda().CupyBackend(budget)
    from .cpu.backend import NumpyBackend

    return NumpyBackend(n_jobs, budget)
