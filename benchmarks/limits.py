"""Figures with an upper limit and no peer ratio: growth and start-up."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.run import Row

FIRST_FIT = """
import time
start = time.perf_counter()
import numpy
from {module} import DBSCAN
DBSCAN({eps}).fit(numpy.random.default_rng(0).normal(size=(1000, {columns})))
print(time.perf_counter() - start)
"""


@dataclass
class Limit:
    name: str
    value: float
    limit: float
    unit: str


def growth(rows: list[Row]) -> Iterator[Limit]:
    seconds = {row.name: row.seconds for row in rows}
    for name, small in seconds.items():
        stem = name.removesuffix("-small")
        if small and (large := seconds.get(f"{stem}-large")):
            yield Limit(f"{stem}: time for ten times the points", large / small, 13, "×")


def start_up() -> Iterator[Limit]:
    """Import plus a first small fit in a new process, with an empty and a filled Numba cache."""
    for columns, eps in ((2, 0.2), (16, 3.5)):
        with tempfile.TemporaryDirectory() as cache:
            cold, *later = (_first_fit("gpudbscan", columns, eps, cache) for _ in range(4))
            peer = min(_first_fit("sklearn.cluster", columns, eps, cache) for _ in range(3))
        warm = min(later)
        yield Limit(f"start-up-{columns}d: compiling in the first fit ever", cold - warm, 10, " s")
        yield Limit(f"start-up-{columns}d: later, beyond scikit-learn's", warm - peer, 1, " s")


def _first_fit(module: str, columns: int, eps: float, cache: str) -> float:
    command = [sys.executable, "-c", FIRST_FIT.format(module=module, columns=columns, eps=eps)]
    return float(subprocess.check_output(command, env={**os.environ, "NUMBA_CACHE_DIR": cache}))
