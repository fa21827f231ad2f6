"""The GPU tests and `verify`, each in a process of its own."""

import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from joblib import cpu_count

CHECKOUT = Path(__file__).parents[2]
_VERIFY = """
import sys, gpudbscan, tests.simulator
if {simulated}:
    tests.simulator.plug_in()
report = gpudbscan.verify(backend="cupy")
print(report)
sys.exit(not report)
"""


def _arguments(name: str, simulated: bool) -> list[str]:
    if name == "verify":
        return ["-c", _VERIFY.format(simulated=simulated)]
    tests = ["-m", "gpu and not slow", *(["-k", "test_small_case"] if simulated else [])]
    workers = ["-n", str(max(cpu_count() - 4, 1))] if find_spec("xdist") else []
    return ["-m", "pytest", "-q", *tests, *workers]


def run(name: str, simulated: bool, seconds: float) -> tuple[dict[str, Any], str]:
    """Return the outcome, and the end of what was printed."""
    command, start = [sys.executable, *_arguments(name, simulated)], time.perf_counter()
    try:
        done = subprocess.run(
            command, cwd=CHECKOUT, capture_output=True, text=True, timeout=seconds
        )
        failed, lines = done.returncode != 0, (done.stderr + done.stdout).strip().splitlines()
    except subprocess.TimeoutExpired as late:
        printed = (late.stderr or b"") + (late.stdout or b"")
        failed, lines = True, [*printed.decode().splitlines(), "stopped at the time limit"]
    took = time.perf_counter() - start
    outcome = {"name": name, "failed": failed, "seconds": took, "summary": lines[-1]}
    return outcome, "\n".join(
        [*(lines[-60:-1] if failed else []), f"{name}, {took:.0f} s: {lines[-1]}"]
    )
