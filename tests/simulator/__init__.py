"""A simulated GPU under the released CuPy wheel, for machines without a card.

NVRTC compiles every kernel to PTX, CuPy's own too, and an interpreter runs it:

- `runtime` answers CuPy's calls of CUDA, and `device` keeps the memory and the streams;
- `ptx` reads a kernel, `instructions` says what each instruction does, and `scheduler.cpp` runs
  the warps in random turns;
- `libraries` and `sparse` put NumPy in place of Thrust, CUB's device-wide steps, cuBLAS and
  cuSPARSE, which come only as machine code;
- `compiling` stands between CuPy and NVRTC, and `events` counts what a call asks of the device;
- `overflows` adds checks of integer arithmetic to our kernels, on request.

It reports an access that is misaligned, outside its array, to freed memory or to another device,
and a vote or shuffle that some lanes miss. Other mistakes show as wrong results: new memory holds
garbage, warps race, lanes drift apart, and a created stream works only once it is waited for.

It cannot show speed, faults in the machine code that is made from the PTX, stale caches or
reordered writes. It lacks `cupy.random`, peer access and managed memory, and says so when asked.
"""

import ctypes
import dataclasses
import functools
import importlib.machinery
import importlib.metadata
import math
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

HAS_CARD = "the simulated device stands back for a real one"


@dataclasses.dataclass
class Settings:
    """What a test or a benchmark may change, with `mock.patch.object` or `monkeypatch`."""

    #: Holds the PTX and the interpreter. Any number of processes and checkouts may share it.
    cache: Path = Path(os.environ.get("SIMULATOR_CACHE", "~/.cache/gpudbscan-simulator"))
    #: While this is false, CUDA finds no device.
    connected: bool = True
    #: A larger array is refused as out of memory.
    largest_allocation: float = math.inf
    #: In one of this many warps of our kernels, the lanes drift apart. At 0 they never do.
    drifting_one_in: int = 16
    #: Whether NVRTC goes on from PTX to machine code, and so takes as long as for a card.
    makes_machine_code: bool = False


settings = Settings()


def _has_card():
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) == 0  # It fails where there is no device.


def _compiler_version():
    if shutil.which("g++") is None:
        return 0
    return int(subprocess.check_output(["g++", "-dumpversion"]).split(b".")[0])


@functools.cache
def why_missing():
    """Return why the simulated device cannot run here, or None."""
    if _has_card():
        return HAS_CARD
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "the simulated device needs x86-64 Linux"
    if _compiler_version() < 12:  # The first with `_Float16`.
        return "the simulated device needs g++ 12 or later"
    try:
        version = importlib.metadata.version("cupy-cuda13x")
    except importlib.metadata.PackageNotFoundError:
        return "the simulated device needs CuPy: install the `simulator` dependency group"
    if version.startswith("14.2."):
        return "the simulated device needs CuPy 14.3; 14.2 has NVIDIA's runtime built in"
    return None


@functools.cache
def plug_in():
    """Have CuPy find the simulated device. CuPy must not have been imported yet, and is not now."""
    if reason := why_missing():
        raise RuntimeError(reason)
    if "cupy" in sys.modules:
        raise RuntimeError("the simulated device must be plugged in before CuPy is imported")
    sys.meta_path.insert(0, _CupyFinder)


class _CupyFinder:
    """Surrounds the import of CuPy, which binds CUDA's functions for good."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "cupy":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_on_the_device(cupy):
            from . import compiling, libraries, runtime, sparse  # noqa: F401  It adds functions.

            # This cache holds PTX under the names of machine code, so a card must never see it.
            os.environ["CUPY_CACHE_DIR"] = str(settings.cache.expanduser() / "kernels")
            runtime.plug_in()
            load(cupy)
            libraries.plug_in(cupy)
            compiling.plug_in(cupy)
            _bound_arrays()

        spec.loader.exec_module = load_on_the_device
        return spec


def _bound_arrays():
    """Give our kernels addresses that know where their arrays end."""
    from gpudbscan._backends.cuda import arguments

    from .device import memory

    arguments.address_of = lambda array: memory.bounded(array.data.ptr, array.nbytes)
