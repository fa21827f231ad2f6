"""Backends: where arrays live and kernels run. Only this package imports CuPy or LLVM."""

# ruff: noqa: F401  What is imported here is for the layers above.
import os
from typing import Final

from . import thresholds
from .arrays import (
    Matrix,
    SparseMatrix,
    adopt,
    any_true,
    bincount,
    copy_of,
    device_of,
    is_device_sparse,
    namespace,
    number_on_host,
    on_device,
    parameter_on_host,
    to_current_device,
    to_host,
)
from .availability import cuda_module, gpu_names, require, why_unavailable
from .contract import ALL_REGISTERS, LIGHT, Backend
from .cpu.backend import NumpyBackend, interprets
from .cpu.blas import serial_blas
from .forks import imported
from .language import Array, replaced

NAMES: Final = ("numpy", "cupy")


def choose(name: str, values: Array, n_jobs: int | None, budget: int | None) -> Backend:
    """Open the backend of that name, or the best for "auto", for one call on these values."""
    need = 'backend="cupy" was asked for'
    if name == "auto" and on_device(values):
        name, need = "cupy", "X is on a GPU"
    elif name == "auto":
        gains = values.size >= thresholds.current().gpu_from_values and not why_unavailable("cupy")
        name = "cupy" if gains else "numpy"
    if name == "numpy":
        return NumpyBackend(n_jobs, budget)
    require(need, why_unavailable("cupy"))
    return cuda_module().CupyBackend(budget)


def backend_of(array: Array, n_jobs: int | None = None) -> Backend:
    """Open the backend on which an array lives."""
    return choose("cupy" if on_device(array) else "numpy", array, n_jobs, None)


def cache_folders() -> list[str]:
    """Return the folders that hold CPU kernels for this processor, the built-in ones first."""
    cache = imported("._backends.cpu.cache")
    folders = cache.built_in_folder(), cache.own_folder()
    return [str(folder) for folder in folders if folder is not None and os.path.isdir(folder)]


def kernel_facts() -> dict[str, str]:
    """Say what the CPU's kernels are compiled for, and where they come from."""
    cache = imported("._backends.cpu.cache")
    missing = "none for this processor and source, so each is compiled at its first use"
    return {
        "instructions": cache.processor.levels()[0],
        "built kernels": str(cache.built_in_folder() or missing),
        "kernel cache": str(cache.own_folder() or "none; set GPUDBSCAN_CACHE_DIR"),
    }
