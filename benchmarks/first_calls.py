"""`python first_calls.py LIBRARY CALL...` prints the seconds that each of those calls takes.

The first includes importing the library. This file needs nothing else of the checkout, so that
`start_up.py` can run it against an installed package.
"""

import importlib
import sys
import time
from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np
import sklearn.cluster  # noqa: F401  A program that is being ported has imported it anyway.
from scipy import sparse

#: A call takes the library's module.
Call = Callable[[ModuleType], object]
#: The estimator, the shape and dtype of the input, and the parameters.
Fit = tuple[str, tuple[int, int], str, dict[str, object]]

_SMALL = 2000
SMALLEST_FIT = "`DBSCAN`, 1,500 × 2"
SINGLE_FITS: dict[str, Fit] = {
    SMALLEST_FIT: ("DBSCAN", (1500, 2), "float64", {"eps": 0.3}),
    "`DBSCAN`, 6,000 × 2, float32": ("DBSCAN", (6000, 2), "float32", {"eps": 0.2}),
    "`DBSCAN`, 12,000 × 3, integers": ("DBSCAN", (12_000, 3), "int64", {"eps": 5}),
    "`DBSCAN`, 80,000 × 3": ("DBSCAN", (80_000, 3), "float64", {"eps": 0.25}),
    "`HDBSCAN`, 8,000 × 5": ("HDBSCAN", (8000, 5), "float64", {"copy": True}),
}
RARE_FITS: dict[str, Fit] = {
    "Chebyshev": ("DBSCAN", (8000, 6), "float64", {"eps": 1, "metric": "chebyshev"}),
    "Hamming": ("DBSCAN", (8000, 64), "int64", {"eps": 0.9, "metric": "hamming"}),
    "`HDBSCAN` with p = 3": (
        "HDBSCAN",
        (8000, 5),
        "float64",
        {"metric": "minkowski", "metric_params": {"p": 3}},
    ),
}


def _blobs(count: int, columns: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    centres = rng.uniform(-10, 10, (8, columns))
    return centres[rng.integers(8, size=count)] + rng.normal(size=(count, columns))


def unlike_calls() -> dict[str, Call]:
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


def _fit(estimator: str, X: np.ndarray, parameters: dict, library: ModuleType) -> None:
    getattr(library, estimator)(**parameters).fit(X)


def _call(name: str) -> Call:
    if name not in (fits := SINGLE_FITS | RARE_FITS):
        return unlike_calls()[name]
    estimator, shape, dtype, parameters = fits[name]
    X = _blobs(*shape) * (10 if dtype == "int64" else 1)
    return partial(_fit, estimator, X.astype(dtype), parameters)


if __name__ == "__main__":
    seconds = []
    for call in [*map(_call, sys.argv[2:])]:
        began = time.perf_counter()
        call(importlib.import_module(sys.argv[1]))
        seconds.append(time.perf_counter() - began)
    print(*seconds)
