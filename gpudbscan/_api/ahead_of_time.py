"""Filling the compile cache for the common kinds of input, before any real data arrives."""

import itertools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import joblib
import numpy as np
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._backends import thresholds

from .batch import dbscan_batch
from .choosing_eps.k_distances import k_distances
from .estimator import DBSCAN
from .hierarchy.hdbscan import HDBSCAN
from .sweep import dbscan_sweep

_MIN_SAMPLES = 5


class Kind(NamedTuple):
    """What compiled kernels depend on. Beyond four, only the rough number of columns counts."""

    dtype: str
    columns: int
    metric: str = "euclidean"
    is_sparse: bool = False

    def __str__(self) -> str:
        shape = "sparse rows" if self.is_sparse else f"{self.columns} columns"
        return f"{self.metric}, {self.dtype}, {shape}"


#: Kinds that share kernels lie apart, so that two processes seldom compile the same one.
COMMON_KINDS = (
    *(Kind(dtype, columns) for dtype in ("float64", "float32") for columns in (2, 3, 16, 128)),
    Kind("float32", 128, "cosine"),
    Kind("float64", 128, "cosine"),
    Kind("float64", 128, "cosine", is_sparse=True),
    Kind("float64", 2, "haversine"),
    Kind("float64", 2, "latlon"),
)


def _sample(kind: Kind) -> Any:
    """Return clumps with noise between them: enough rows for every stage of a large fit."""
    rng, count = np.random.default_rng(0), 70_000 if kind.columns <= 3 else 4500
    centres = rng.random((8, kind.columns))
    X = centres[rng.integers(8, size=count)] + 0.02 * rng.normal(size=(count, kind.columns))
    X[::50] = rng.random(X[::50].shape)
    X = X.astype(kind.dtype)
    return sparse.csr_matrix(X * (X > 0.9)) if kind.is_sparse else X


def _compile(kind: Kind, backend: str) -> tuple[str, float]:
    """Make the usual calls on one kind of input, and return its name and the seconds they took."""
    began, X = time.perf_counter(), _sample(kind)
    options: dict[str, Any] = {"metric": kind.metric, "backend": backend, "n_jobs": 1}
    # Few neighbours and many take different ways through a fit.
    near = float(np.median(k_distances(X, _MIN_SAMPLES, **options)))
    far = float(np.median(k_distances(X[:200], _MIN_SAMPLES * 4, **options)))
    # Other input may differ from this sample in whether its neighbours are stored, and in
    # whether its sparse rows are looked up by prefixes.
    ways = (near, far), (0, 100 * X.shape[0]), (0, X.shape[0] + 1)
    for eps, pairs, rows in itertools.product(*ways):
        with thresholds.using(pairs_worth_storing=pairs, fewest_rows_to_filter=rows):
            model = DBSCAN(eps, min_samples=_MIN_SAMPLES, **options).fit(X)
            model.predict(X)
            model.fit(X, sample_weight=1.0 + np.arange(X.shape[0]) % 2)
    dbscan_sweep(X, [near, 1.1 * near], **options)
    HDBSCAN(**options).fit(X)
    if kind.columns <= 3:
        dbscan_batch([X[::2], X[1::2]], near, **options)
    return f"{backend}: {kind}", time.perf_counter() - began


def compile_ahead(backend: str = "auto", n_jobs: int | None = None) -> Iterator[tuple[str, float]]:
    """Compile the kernels for `COMMON_KINDS`, in `n_jobs` processes or else one for each core.

    "auto" stands for every backend that can run. Yields the name of each kind that is done, and
    the seconds that it took.
    """
    usable = [name for name in _backends.NAMES if not _backends.why_unavailable(name)]
    names = usable if backend == "auto" else [backend]
    jobs = [joblib.delayed(_compile)(kind, name) for name in names for kind in COMMON_KINDS]
    processes = min(joblib.effective_n_jobs(n_jobs or -1), len(jobs))
    return joblib.Parallel(processes, return_as="generator_unordered")(jobs)
