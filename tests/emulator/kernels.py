"""Compile CUDA C++ with NVRTC, and run the same source on the host."""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from cupy.cuda import nvrtc
from cupy.cuda.compiler import _NVRTCProgram

_HEADER, _WARPS = (Path(__file__).with_name(name).read_text() for name in ("host.hpp", "warps.hpp"))
_LONE_THREADS = "#define run_teams run_threads\n"
_RUNNER = """
extern "C" int run(long long* order, long long count, unsigned block, const void* packed) {
  Arguments arguments;
  __builtin_memcpy(&arguments, packed, sizeof arguments);
  return run_teams([&] { %s(arguments); }, order, count, block);
}
extern "C" const int argument_bytes = sizeof(Arguments);
"""
_FAULTS = {
    1: IndexError("a kernel read or wrote outside an array"),
    2: RuntimeError("a lane missed a meeting of its warp"),
}
_FLAGS = (
    "-std=c++20 -O1 -shared -fPIC -ffp-contract=off -Wl,-Bsymbolic -Werror=return-type "
    "-fsanitize=signed-integer-overflow,shift,integer-divide-by-zero,float-cast-overflow,bool,"
    "alignment "
    "-fsanitize-undefined-trap-on-error"
)
_BUILT = Path(__file__).parents[2] / ".pytest_cache" / "kernels"


def ptx(code, options, architecture=90):
    """Compile with the options that CuPy adds to a kernel's own."""
    program = _NVRTCProgram(code, "kernel.cu", method="ptx")
    compiled, _ = program.compile((*options, "-ftz=true", f"-arch=compute_{architecture}"))
    return compiled.decode() if isinstance(compiled, bytes) else compiled


def resources(code, options, architecture):
    """Compile to machine code, and return the registers and the bytes of stack that it uses."""
    program = _NVRTCProgram(code, "kernel.cu", method="cubin")
    flags = "-ftz=true", f"-arch=sm_{architecture}", "--ptxas-options=-v"
    program.compile((*options, *flags))
    log = nvrtc.getProgramLog(program.ptr)
    return tuple(int(re.search(rf"(\d+) {what}", log)[1]) for what in ("registers", "bytes stack"))


def _team_of(code):
    return int(re.search(r"TEAM = (\d+)", code)[1])


def _build(code, name, options):
    source = _HEADER + (_WARPS if _team_of(code) > 1 else _LONE_THREADS) + code + _RUNNER % name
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
        self.code, self.options, self.team = code, options, _team_of(code)
        self.library = _build(code, name, options)
        self.shuffler = np.random.default_rng(0)

    def compile(self):
        """The constructor has done that."""

    def __call__(self, grid, block, arguments):
        from .arrays import COUNTS, Device

        (blocks,), (threads,), (packed,) = grid, block, arguments
        if not (0 < blocks < 2**31 and 0 < threads <= 1024):
            raise RuntimeError(f"CUDA refuses a launch of {blocks} blocks of {threads} threads")
        expected = ctypes.c_int.in_dll(self.library, "argument_bytes").value
        if packed.size != 1 or packed.nbytes != expected or expected > 4096:
            raise TypeError(f"the kernel takes one struct of {expected} bytes, at most 4096")
        COUNTS["launch"] += 1
        Device.busy.add(Device.current)
        order = self.shuffler.permutation(blocks * threads // self.team)
        where, count = ctypes.c_void_p(order.ctypes.data), ctypes.c_longlong(len(order))
        fault = self.library.run(where, count, threads, ctypes.c_void_p(packed.ctypes.data))
        accesses = ctypes.c_longlong.in_dll(self.library, "accesses")
        COUNTS["access"] += accesses.value
        accesses.value = 0
        if fault:
            raise _FAULTS[fault]
