"""What stands between CuPy and NVRTC."""

import re
import time

from . import settings
from .events import note
from .native import alone_with


def plug_in(cupy):
    """Have NVRTC hand over PTX where CuPy asks for machine code."""
    nvrtc, compiler = cupy.cuda.nvrtc, cupy.cuda.compiler
    compile_program, load_or_compile = nvrtc.compileProgram, compiler._compile_with_cache_cuda

    def timed(program, options):
        if not settings.makes_machine_code:
            options = [option.replace("-arch=sm_", "-arch=compute_") for option in options]
        began = time.thread_time()
        compile_program(program, options)
        seconds = time.thread_time() - began
        # CuPy also compiles an empty file for each set of options, to learn NVRTC's version.
        entry = re.search(r"\.entry (\w+)", nvrtc.getPTX(program).decode())
        note("compile", entry[1] if entry else "", seconds=seconds)

    def once(source, *arguments, **keywords):
        with alone_with(source):
            return load_or_compile(source, *arguments, **keywords)

    nvrtc.compileProgram, nvrtc.getCUBIN = timed, lambda program: nvrtc.getPTX(program) + b"\0"
    compiler._compile_with_cache_cuda = once
