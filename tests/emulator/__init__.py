"""An emulated CUDA device, for checking the CuPy backend on machines without a GPU.

Each kernel is compiled with NVRTC, and the same CUDA C++ is built for the host and run with
bounds checks, its warps lane by lane. Array code runs on strict stand-ins. This checks logic,
types and bounds; it says nothing of speed or real races.
"""

import contextlib
import functools
import importlib.util
import shutil
from unittest import mock

from gpudbscan import _backends


@functools.cache
def why_missing():
    """Return why the emulated device cannot run here, or None."""
    if importlib.util.find_spec("cupy") is None:
        return "the emulated device needs CuPy: install the `emulator` dependency group"
    if shutil.which("g++") is None:
        return "the emulated device needs g++"
    return None


@functools.cache
def _kernel_cache():
    from gpudbscan._backends.cuda import backend as cuda

    return functools.cache(cuda._compiled.__wrapped__)


@contextlib.contextmanager
def plugged_in():
    """Put the emulated device in CuPy's place, and yield its stand-in for the `cupy` module."""
    from gpudbscan._backends.cuda import backend as cuda

    from .arrays import FakeCupy

    fake = FakeCupy()
    with (
        mock.patch.multiple(cuda, cupy=fake, _compiled=_kernel_cache()),
        mock.patch.multiple(_backends.availability, _working_devices=set(), _cuda_process=None),
    ):
        assert _backends.why_unavailable("cupy") is None, _backends.why_unavailable("cupy")
        fake.counts.clear()
        yield fake
