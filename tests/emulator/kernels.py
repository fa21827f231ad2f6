"""Compile CUDA C++ with NVRTC, and run the same source on the host."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from cupy.cuda.compiler import _NVRTCProgram

_HEADER = Path(__file__).with_name("host.hpp").read_text()
_RUNNER = """
extern "C" int run(long long* order, long long count, unsigned block, void** values) {
  return run_threads(%s, order, count, block, values);
}
"""
_FLAGS = (
    "-std=c++17 -O1 -shared -fPIC -ffp-contract=off -Wl,-Bsymbolic -Werror=return-type "
    "-fsanitize=signed-integer-overflow,shift,integer-divide-by-zero,float-cast-overflow,bool "
    "-fsanitize-undefined-trap-on-error"
)
_BUILT = Path(__file__).parents[2] / ".pytest_cache" / "kernels"


def ptx(code, options):
    """Compile with the options that CuPy adds to a kernel's own."""
    program = _NVRTCProgram(code, "kernel.cu", method="ptx")
    compiled, _ = program.compile((*options, "-ftz=true", "-arch=compute_90"))
    return compiled.decode() if isinstance(compiled, bytes) else compiled


def _build(code, name, options):
    source = _HEADER + code + _RUNNER % name
    library = (
        _BUILT / f"{hashlib.sha256(f'{source}{options}{_FLAGS}'.encode()).hexdigest()[:24]}.so"
    )
    if not library.exists():
        assert ".entry " + name in ptx(code, options)
        _BUILT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_BUILT) as folder:
            command = ["g++", *_FLAGS.split(), "-x", "c++", "-", "-o", f"{folder}/kernel.so"]
            built = subprocess.run(command, input=source, text=True, capture_output=True)
            assert built.returncode == 0, built.stderr
            os.replace(f"{folder}/kernel.so", library)
    return ctypes.CDLL(str(library))


class Kernel:
    """Stands in for `cupy.RawKernel`."""

    def __init__(self, code, name, options):
        self.code, self.options = code, options
        self.library = _build(code, name, options)
        self.shuffler = np.random.default_rng(0)

    def __call__(self, grid, block, arguments):
        from .arrays import COUNTS, DeviceArray, _unwrap

        (blocks,), (threads,) = grid, block
        if not (0 < blocks < 2**31 and 0 < threads <= 1024):
            raise RuntimeError(f"CUDA refuses a launch of {blocks} blocks of {threads} threads")
        COUNTS["launch"] += 1
        packed = []
        for argument in arguments:
            if isinstance(argument, DeviceArray):
                packed.append(
                    np.array([_unwrap(argument, "a kernel").ctypes.data, argument.size], np.int64)
                )
            elif isinstance(argument, np.generic):
                packed.append(np.array([argument]))
            else:
                raise TypeError(f"a kernel cannot take a {type(argument).__name__}")
        order = self.shuffler.permutation(blocks * threads)
        values = (ctypes.c_void_p * len(packed))(*(value.ctypes.data for value in packed))
        where, count = ctypes.c_void_p(order.ctypes.data), ctypes.c_longlong(len(order))
        if self.library.run(where, count, threads, values):
            raise IndexError("a kernel read or wrote outside an array")
