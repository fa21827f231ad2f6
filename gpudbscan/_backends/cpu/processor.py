"""Which instructions this processor has, and putting machine code into the process.

Kernels are compiled for a *level* of instructions, not for one model of processor. So code that
was built on one machine runs on any other that has that level, and is never loaded on the rest.
"""

import functools
import os
import platform

from llvmlite import binding as llvm

#: A level's name is a CPU as LLVM knows it, and then any further features after plus signs.
#: Each comes with the features that it needs, and the levels of a family go from best to worst.
_V2 = "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3"
_V3 = f"{_V2} avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
_V4 = f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl"
_X86_LEVELS = {
    "x86-64-v4+avx512vnni+avx512vpopcntdq": f"{_V4} avx512vnni avx512vpopcntdq",
    "x86-64-v4+avx512vnni": f"{_V4} avx512vnni",
    "x86-64-v4": _V4,
    "x86-64-v3+avxvnni": f"{_V3} avxvnni",
    "x86-64-v3": _V3,
    "x86-64-v2": _V2,
    "x86-64": "",
}
_OTHER_LEVELS = {"generic+lse": "lse", "generic": ""}  # ARM's LSE has quicker atomic operations.

#: The architecture of this process, which under emulation is not that of the hardware.
ARCHITECTURE = llvm.get_process_triple().partition("-")[0]


@functools.cache
def levels() -> list[str]:
    """Return the levels that this process may run, best first. `GPUDBSCAN_CPU` sets the best."""
    family = _X86_LEVELS if ARCHITECTURE == "x86_64" else _OTHER_LEVELS
    present = {feature for feature, has in llvm.get_host_cpu_features().items() if has}
    usable = [level for level, needs in family.items() if present.issuperset(needs.split())]
    best = os.environ.get("GPUDBSCAN_CPU") or usable[0]
    if best not in usable:
        raise ValueError(
            f"GPUDBSCAN_CPU must be a level that this {platform.machine()} processor has, "
            f"one of {usable}; got {best!r}"
        )
    return usable[usable.index(best) :]


def target_machine() -> llvm.TargetMachine:
    """Return LLVM's description of the best level."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, *features = levels()[0].split("+")
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu,
        ",".join(f"+{feature}" for feature in features),
        opt=3,
        reloc="static" if ARCHITECTURE == "x86_64" else "default",  # As LLVM's loader needs.
        jit=True,
    )


@functools.cache
def _loader() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())


def load(object_file: bytes, function: str) -> int:
    """Link an object file into the process for good, and return the address of its function."""
    loader = _loader()
    loader.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    loader.finalize_object()
    return loader.get_function_address(function)
