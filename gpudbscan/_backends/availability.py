"""Whether a GPU can be used, and if not, why. CuPy is imported only once that is asked."""

import functools
import os
from typing import Any

import numpy as np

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
#: The process that started CUDA, and the devices that have passed the probe in it.
_cuda_process: int | None = None
_working_devices: set[int] = set()


def cuda_module() -> Any:
    """Return the module of the CuPy backend."""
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


def why_no_cuda() -> str | None:
    """Return the reason why this process cannot use CuPy at all, without touching a device."""
    return _FORKED if _cuda_process not in (None, os.getpid()) else _why_no_cupy()


def _probe() -> str | None:
    """Try the current device. Only success is remembered: a GPU that is full may soon have room."""
    global _cuda_process
    try:
        if (device := cuda_module().current_device()) not in _working_devices:
            _cuda_process = os.getpid()
            cuda_module().probe()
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
    return None if name == "numpy" else why_no_cuda() or _probe()


def gpu_names() -> list[str]:
    """Return the name of each GPU, or none if the current one cannot be used."""
    if why_unavailable("cupy"):
        return []
    runtime = cuda_module().cupy.cuda.runtime
    devices = map(runtime.getDeviceProperties, range(runtime.getDeviceCount()))
    return [device["name"].decode() for device in devices]


def require(need: str, reason: str | None) -> None:
    """Raise if there is a reason why a need for the GPU cannot be met."""
    if reason is not None:
        raise RuntimeError(f"{need}, but {reason}")
