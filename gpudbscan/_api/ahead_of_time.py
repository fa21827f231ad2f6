"""Compiling the kernels for common input before any real data arrives, by clustering samples.

The build runs this to put the CPU's kernels into the package. `gpudbscan compile` runs it for a
GPU, and for a processor that cannot use the built-in ones.
"""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import joblib
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

import gpudbscan
from gpudbscan import _backends
from gpudbscan._backends import Matrix, thresholds

from .types import BackendName, SearchOptions


class Kind(NamedTuple):
    """What compiled kernels depend on. Beyond four, only the rough number of columns counts.

    Narrower integers and booleans are read as floats, and need no kernels of their own.
    """

    metric: str
    dtype: str
    columns: int
    is_sparse: bool = False

    def __str__(self) -> str:
        shape = "sparse" if self.is_sparse else f"{self.columns} columns"
        return f"{self.metric}, {self.dtype}, {shape}"


def _kinds(metric: str, dtypes: str, *widths: int, is_sparse: bool = False) -> list[Kind]:
    return [Kind(metric, dtype, width, is_sparse) for dtype in dtypes.split() for width in widths]


_ROWS, _PRECOMPUTED_ROWS, _MIN_SAMPLES, _MANY_SAMPLES = 1500, 300, 5, 100
COMMON_KINDS = [
    *_kinds("euclidean", "float64 float32 int64", 1, 2, 3, 4, 8, 128),
    *_kinds("cosine", "float64 float32", 2, 3, 4, 8, 128),
    *_kinds("manhattan", "float64 float32 int64", 1, 2, 3, 4, 8),
    *_kinds("haversine", "float64 float32", 2),
    *_kinds("latlon", "float64 float32", 2),
    *_kinds("cosine", "float64 float32 int64", 128, is_sparse=True),
    *_kinds("euclidean", "float64 float32 int64", 128, is_sparse=True),
    *_kinds("precomputed", "float64 float32", _PRECOMPUTED_ROWS),
    *_kinds("precomputed", "float64 float32", _PRECOMPUTED_ROWS, is_sparse=True),
]
#: Larger, denser or more varied input takes other ways through a fit. These send a sample there.
_WAYS: list[dict[str, float]] = [
    {"pairs_worth_storing": 0},
    {"pairs_worth_storing": 100 * _ROWS},
    {"pairs_worth_storing": 0, "fewest_rows_to_filter": 0, "fewest_rows_to_thin": 0, "bin_fill": 0},
]


def _sample(kind: Kind) -> Matrix:
    """Return clumps with noise between them."""
    is_precomputed = kind.metric == "precomputed"
    rows, columns = (kind.columns, 2) if is_precomputed else (_ROWS, kind.columns)
    rng = np.random.default_rng(0)
    X = rng.random((8, columns))[rng.integers(8, size=rows)] + rng.normal(0, 0.02, (rows, columns))
    X[::50] = rng.random(X[::50].shape)
    X = cdist(X, X) if is_precomputed else X * (X > 0.9) if kind.is_sparse else X
    X = (X * 1e4 if kind.dtype == "int64" else X).astype(kind.dtype)
    return sparse.csr_matrix(X) if kind.is_sparse else X


def _cluster_points(kind: Kind, backend: BackendName) -> None:
    """Make the usual calls on one kind of input."""
    X, has_points = _sample(kind), kind.metric != "precomputed"
    options: SearchOptions = {"metric": kind.metric, "backend": backend}
    weights = 1.0 + np.arange(X.shape[0]) % 2
    eps = float(np.median(gpudbscan.k_distances(X, _MIN_SAMPLES, **options)))
    for way in _WAYS:
        with thresholds.using(**way):
            model = gpudbscan.DBSCAN(eps, metric=kind.metric, backend=backend).fit(X)
            gpudbscan.dbscan(X, eps, sample_weight=weights, **options)
            gpudbscan.dbscan_sweep(X, [eps, 1.1 * eps], **options)
            if has_points:
                model.predict(X)
    hierarchy = gpudbscan.HDBSCAN(metric=kind.metric, backend=backend).fit(X)
    gpudbscan.k_distances(X, _MANY_SAMPLES, **options)
    hierarchy.recluster(min_cluster_size="auto", noise="nearest")
    if has_points:
        hierarchy.predict(X)
        gpudbscan.summarize(X, model)
        gpudbscan.dbscan_batch([X[::2], X[1::2]], eps, **options)


def _timed(work: Callable[..., None], subject: object, backend: BackendName) -> tuple[str, float]:
    began = time.perf_counter()
    work(subject, backend)
    return f"{backend}: {subject}", time.perf_counter() - began


def compile_ahead(backend: str = "auto", n_jobs: int | None = None) -> Iterator[tuple[str, float]]:
    """Compile the kernels for `COMMON_KINDS`, in `n_jobs` processes or else one for each core.

    "auto" stands for every backend that can run. Yields the name of each kind that is done, and
    the seconds that it took.
    """
    usable = [name for name in _backends.NAMES if not _backends.why_unavailable(name)]
    names = usable if backend == "auto" else [backend]
    jobs = [
        joblib.delayed(_timed)(_cluster_points, kind, name)
        for name in names
        for kind in COMMON_KINDS
    ]
    processes = min(joblib.effective_n_jobs(n_jobs or -1), len(jobs))
    return joblib.Parallel(processes, return_as="generator_unordered")(jobs)
