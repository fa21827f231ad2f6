"""Compiling the kernels for common input before any real data arrives, by clustering samples.

The build runs this to put the CPU's kernels into the package. `gpudbscan compile` runs it for a
GPU, and for a processor that cannot use the built-in ones.
"""

import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

import joblib
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

import gpudbscan
from gpudbscan import _backends
from gpudbscan._backends import Matrix, thresholds
from gpudbscan.typing import BackendName, SearchOptions


class Kind(NamedTuple):
    """What compiled kernels depend on. Beyond four, only the rough number of columns counts.

    Narrower integers and booleans are read as floats, and need no kernels of their own.
    """

    metric: str
    dtype: str
    columns: int
    #: "clumps"; "specks", too far apart for float32; "sparse"; or "events", which have times.
    form: str = "clumps"

    def __str__(self) -> str:
        return f"{self.metric}, {self.dtype}, {self.columns} columns, {self.form}"


def _kinds(metrics: str, dtypes: str, *widths: int, form: str = "clumps") -> list[Kind]:
    combinations = itertools.product(dtypes.split(), widths, metrics.split())
    return [Kind(metric, dtype, width, form) for dtype, width, metric in combinations]


_FLOATS, _NUMBERS = "float64 float32", "float64 float32 int64"
COMMON_KINDS = [
    *_kinds("euclidean manhattan", _NUMBERS, 1, 2, 3, 4, 8),
    *_kinds("euclidean cosine", _NUMBERS, 64),
    *_kinds("cosine", _FLOATS, 2, 3, 4, 8),
    *_kinds("haversine latlon", _FLOATS, 2),
    *_kinds("euclidean", _NUMBERS, 1, 2, 3, 8, form="specks"),
    *_kinds("haversine latlon", _FLOATS, 2, form="specks"),
    *_kinds("euclidean latlon", "float64", 2, form="events"),
    *_kinds("euclidean cosine", _NUMBERS, 64, form="sparse"),
    *_kinds("precomputed", _FLOATS, 300),
    *_kinds("precomputed", _FLOATS, 300, form="sparse"),
    Kind("text", "float32", 64),
]
#: More processes would mostly compile the same kernels at once, and each needs 300 MB.
_MOST_PROCESSES = 8
#: So many rows give a tree of three levels.
_ROWS = 4200
#: Larger, denser or more varied input takes other ways through a fit. These send a sample there.
_WAYS = [
    {"pairs_worth_storing": pairs, "fewest_rows_to_filter": rows, "fewest_rows_to_thin": rows}
    for pairs, rows in itertools.product((0, 100 * _ROWS), (0, 2 * _ROWS))
]


def _sample(kind: Kind) -> Matrix:
    """Return small clumps, with noise between them."""
    is_precomputed = kind.metric == "precomputed"
    rows, columns = (kind.columns, 2) if is_precomputed else (_ROWS, kind.columns)
    rng, spread = np.random.default_rng(0), 1e-7 if kind.form == "specks" else 0.02
    X = rng.random((rows // 30, columns))[rng.integers(rows // 30, size=rows)]
    X += rng.normal(0, spread, X.shape)
    X[::50] = rng.random(X[::50].shape)
    X = cdist(X, X) if is_precomputed else X * (X > 0.9) if kind.form == "sparse" else X
    X = (X * 100 / spread if kind.dtype == "int64" else X).astype(kind.dtype)
    return sparse.csr_matrix(X) if kind.form == "sparse" else X


def _make_usual_calls(kind: Kind, backend: BackendName) -> None:
    X, metric = _sample(kind), kind.metric
    if metric == "text":
        gpudbscan.TextClusterer(backend=backend).fit(embeddings=X[:500]).predict(embeddings=X[:9])
        gpudbscan.CentroidDBSCAN(n_centroids=20, backend=backend).fit(X[:500].astype(np.float64))
        return
    options: SearchOptions = {"metric": metric, "backend": backend, "n_jobs": 1}
    numbers, has_points = np.arange(X.shape[0]), metric != "precomputed"
    eps = float(np.median(gpudbscan.k_distances(X, 5, **options)))
    if kind.form == "events":
        gpudbscan.dbscan(X, eps, time_eps=_ROWS // 2, times=numbers, **options)
        return
    for way in _WAYS:
        with thresholds.using(bin_fill=1e-3, **way):
            model = gpudbscan.DBSCAN(eps, metric=metric, backend=backend, n_jobs=1).fit(X)
            gpudbscan.dbscan(X, eps, sample_weight=1.0 + numbers % 2, **options)
            gpudbscan.dbscan_sweep(X, [eps, 1.1 * eps], **options)
            gpudbscan.deduplicate(X, eps, **options)
            if has_points:
                model.predict(X[:99])
    # In one column, many rows lie so close together that they need float64.
    for rows in (X, X[:300]) if kind.columns == 1 else (X,):
        hierarchy = gpudbscan.HDBSCAN(metric=metric, backend=backend, n_jobs=1).fit(rows)
        hierarchy.recluster(min_cluster_size="auto", noise="nearest")
        gpudbscan.k_distances(rows, 100, **options)  # So many neighbours are kept in another way.
        if has_points:
            hierarchy.predict(X[:99])
    if has_points:
        with thresholds.using(fewest_rows_to_thin=0):  # Copies of rows are taken together.
            hierarchy.fit(X[numbers // 3]).recluster(min_cluster_size="auto")
        gpudbscan.summarize(X, model)
        gpudbscan.deduplicate(X, eps, against=X[:99], **options)
        gpudbscan.dbscan_batch([X[::2], X[1::2]], eps, **options)


def _compile(kind: Kind, backend: BackendName) -> tuple[str, float]:
    began = time.perf_counter()
    _make_usual_calls(kind, backend)
    return f"{backend}: {kind}", time.perf_counter() - began


def compile_ahead(backend: str = "auto", n_jobs: int | None = None) -> Iterator[tuple[str, float]]:
    """Compile the kernels for `COMMON_KINDS`, in `n_jobs` processes or else one for each core.

    "auto" stands for every backend that can run. Yields the name of each kind that is done, and
    the seconds that it took.
    """
    usable = [name for name in _backends.NAMES if not _backends.why_unavailable(name)]
    names = usable if backend == "auto" else [backend]
    jobs = [joblib.delayed(_compile)(kind, name) for name in names for kind in COMMON_KINDS]
    processes = min(joblib.effective_n_jobs(n_jobs or -1), len(jobs), _MOST_PROCESSES)
    return joblib.Parallel(processes, return_as="generator_unordered")(jobs)
