"""What first calls cost in a new process, after NumPy, SciPy and scikit-learn are imported.

`python -m benchmarks.start_up CALL...` prints the seconds that each of those calls takes.
"""

import compileall
import importlib
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import cluster

_FIVE_POINTS = [[1, 2], [2, 2], [8, 7], [8, 8], [25, 80]]
_SMALL, _LARGE = 2000, 200_000


def _blobs(count: int, columns: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    centres = rng.uniform(-10, 10, (8, columns))
    return centres[rng.integers(8, size=count)] + rng.normal(size=(count, columns))


def _small_calls() -> dict[str, Callable[[Any], Any]]:
    """Return twelve calls. Each takes the gpudbscan module."""
    rng = np.random.default_rng(0)
    plane, wide, embeddings = (_blobs(_SMALL, columns) for columns in (2, 20, 384))
    words = sparse.random(_SMALL, 500, 0.02, "csr", random_state=0)
    topics = rng.integers(10, size=_SMALL)
    titles = [" ".join(f"w{topic}x{k}" for k in rng.integers(30, size=8)) for topic in topics]
    return {
        "float64": lambda g: g.dbscan(plane, 0.3),
        "float32": lambda g: g.dbscan(plane.astype(np.float32), 0.3),
        "integers": lambda g: g.dbscan((wide[:, :3] * 100).astype(int), 60),
        "wide": lambda g: g.dbscan(wide, 4.5),
        "manhattan": lambda g: g.dbscan(wide[:, :8], 5, metric="manhattan"),
        "cosine": lambda g: g.dbscan(embeddings.astype(np.float32), 0.025, metric="cosine"),
        "haversine": lambda g: g.dbscan(plane / 10, 0.03, metric="haversine"),
        "weights": lambda g: g.dbscan(plane, 0.3, sample_weight=rng.random(_SMALL)),
        "sparse": lambda g: g.dbscan(words, 0.6, metric="cosine"),
        "predict": lambda g: g.DBSCAN(0.3).fit(plane).predict(plane[::2] + 0.1),
        "suggest_eps": lambda g: g.suggest_eps(plane, 5),
        "text": lambda g: g.TextClusterer().fit(titles),
    }


def _calls() -> dict[str, Callable[[Any], Any]]:
    large, middling = _blobs(_LARGE, 2), _blobs(_LARGE // 10, 2)
    return _small_calls() | {
        "five": lambda g: g.DBSCAN(eps=3, min_samples=2).fit_predict(_FIVE_POINTS),
        "dense": lambda g: g.dbscan(large[:_SMALL], 50),
        "large": lambda g: g.dbscan(large, 0.05),
        "large-float32": lambda g: g.dbscan(large.astype(np.float32), 0.05),
        "large-manhattan": lambda g: g.dbscan(large, 0.05, metric="manhattan"),
        "large-haversine": lambda g: g.dbscan(large / 10, 0.005, metric="haversine"),
        "middling": lambda g: g.dbscan(middling, 0.1),
        "scikit-learn": lambda g: cluster.dbscan(middling, 0.1),
    }


def _seconds(cache: str, *names: str) -> list[float]:
    environment = {**os.environ, "NUMBA_CACHE_DIR": cache, "GPUDBSCAN_COMPILE": "auto"}
    command = [sys.executable, "-m", __name__, *names]
    printed = subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[1])
    return [*map(float, printed.split())]


def _cold(*names: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        return _seconds(cache, *names)


def figures() -> Iterator[tuple[str, float, float]]:
    """Yield the name of each figure, its seconds, and their limit.

    The seconds include importing gpudbscan. The cache is empty, except for the last figure.
    """
    package: Any = importlib.util.find_spec("gpudbscan")
    compileall.compile_dir(Path(package.origin).parent, quiet=2)  # As installing it does.
    yield "the README's five points", sum(_cold("five")), 0.2
    yield "twelve first calls", sum(_cold(*_small_calls())), 4
    yield "2,000 points that are all neighbours", sum(_cold("dense")), 1.5
    with tempfile.TemporaryDirectory() as cache:
        for_each_twice = [name for name in _calls() if name.startswith("large") for _ in range(2)]
        times = iter(_seconds(cache, *for_each_twice))
        for name in for_each_twice[::2]:
            waited, most = next(times) - next(times), 3 if name == "large" else 1.5
            yield f"compiling for {name}", waited, most
        _seconds(cache, "middling")
        ours, theirs = (
            min(_seconds(cache, name)[0] for _ in range(3)) for name in ("middling", "scikit-learn")
        )
    yield "with a warm cache, beyond scikit-learn's", ours - theirs, 0.3


def main(names: list[str]) -> None:
    calls = _calls()
    for name in names:
        began = time.perf_counter()
        calls[name](None if name == "scikit-learn" else importlib.import_module("gpudbscan"))
        print(time.perf_counter() - began)


if __name__ == "__main__":
    main(sys.argv[1:])
