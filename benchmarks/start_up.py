"""Install the checkout into a new environment, and time first calls there with default settings.

Each figure is the median of five new processes, which have imported `sklearn.cluster` and have an
empty cache. It includes importing gpudbscan. `first_calls.py` has the calls.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
import venv
from pathlib import Path

from benchmarks import first_calls
from benchmarks.report import duration, table_head, table_line

_CHECKOUT = Path(__file__).parents[1]
_PROCESSES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", help="that of an environment in which gpudbscan is installed")


def _install(python: str, **environment: str) -> float:
    """Return the seconds that pip takes to build and install the checkout."""
    command = [python, "-m", "pip", "install", "--quiet", "--force-reinstall", "--no-deps"]
    began = time.perf_counter()
    subprocess.run([*command, _CHECKOUT], env=os.environ | environment, check=True)
    return time.perf_counter() - began


def _new_environment(folder: str) -> tuple[str, float]:
    """Return its Python, and the seconds that building the kernels added to the install."""
    venv.create(folder, with_pip=True)
    python = os.path.join(folder, "Scripts" if os.name == "nt" else "bin", "python")
    no_kernels = {"HATCH_BUILD_NO_HOOKS": "true"}
    command = [python, "-m", "pip", "install", "--quiet", str(_CHECKOUT)]
    subprocess.run(command, env=os.environ | no_kernels, check=True)
    plain = _install(python, **no_kernels)
    return python, _install(python) - plain


def _seconds(python: str, library: str, names: list[str]) -> list[float]:
    """Return the median time of each call, when new processes make them in this order."""
    plain = {name: value for name, value in os.environ.items() if "GPUDBSCAN" not in name}
    runs = []
    for _ in range(_PROCESSES):
        with tempfile.TemporaryDirectory() as empty:
            printed = subprocess.check_output(
                [python, "-I", first_calls.__file__, library, *names],
                env=plain | {"GPUDBSCAN_CACHE_DIR": empty},
            )
        runs.append([*map(float, printed.split())])
    return [*map(statistics.median, zip(*runs, strict=True))]


def _report(python: str) -> None:
    def line(case: str, ours: float, theirs: float | None, target: float) -> None:
        cells = ("" if each is None else duration(each) for each in (ours, theirs, target))
        print(table_line([case, *cells]), flush=True)

    print(table_head("Case", "gpudbscan", "scikit-learn", "Target"))
    libraries = "gpudbscan", "sklearn.cluster"
    for name in first_calls.SINGLE_FITS:
        ours, theirs = (_seconds(python, library, [name])[0] for library in libraries)
        line(name, ours, theirs, 0.1)
    unlike = list(first_calls.unlike_calls())
    line("Twelve unlike first calls", sum(_seconds(python, "gpudbscan", unlike)), None, 1.5)
    loop = [first_calls.SMALLEST_FIT] * 15
    ours, theirs = (max(_seconds(python, library, loop)[1:]) for library in libraries)
    line("The slowest of the next fourteen fits of 1,500 rows", ours, theirs, 0.0005)
    for name in first_calls.RARE_FITS:
        line(f"Not built in: {name}", _seconds(python, "gpudbscan", [name])[0], None, 1.5)


def main(options: argparse.Namespace) -> int:
    if options.python:
        _report(options.python)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        python, added = _new_environment(folder)
        _report(python)
    print(table_line(["Time added to `pip install .`", duration(added), "", duration(60)]))
    return 0
