"""`gpudbscan info`: versions, devices, and why a backend cannot run."""

import platform
from argparse import Namespace
from importlib import metadata

from gpudbscan import __version__, _backends

_LIBRARIES = "numpy", "scipy", "scikit-learn", "llvmlite"
_OPTIONAL = "polars", "matplotlib", "laspy", "pyogrio"


def run(args: Namespace) -> None:
    facts = {"gpudbscan": __version__, "python": platform.python_version()}
    facts["system"] = platform.platform()
    # CuPy is distributed under a name for each CUDA version.
    for name in (*_LIBRARIES, *_OPTIONAL, *metadata.packages_distributions().get("cupy", ["cupy"])):
        try:
            facts[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            facts[name] = "not installed"
    facts |= _backends.kernel_facts()
    for name in _backends.NAMES:
        reason = _backends.why_unavailable(name)
        facts[f"backend {name}"] = f"unavailable: {reason}" if reason else "available"
    facts["GPUs"] = ", ".join(_backends.gpu_names()) or "none"
    for name, fact in facts.items():
        print(f"{name:<14} {fact}")
