"""The metrics' formulas in plain NumPy, written apart from those in `_metrics` so as to check them.

Only their parameters, where those are estimated from the data, come from there.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gpudbscan._api.reading.inputs import is_sparse, read_matrix
from gpudbscan._api.reading.mixed_columns import Rule
from gpudbscan._api.reading.times import time_values
from gpudbscan._api.reading.units import in_seconds, tick_of
from gpudbscan._api.settings import Settings
from gpudbscan._backends import Matrix
from gpudbscan._backends.forks import imported
from gpudbscan._metrics import estimates, ignored_columns, takes_differences
from gpudbscan.typing import MetricLike

Params = dict[str, Any]
#: The metrics that are Minkowski's, or its square, and their powers where those are fixed.
_POWERS = {
    **dict.fromkeys(("euclidean", "l2", "sqeuclidean", "seuclidean", "nan_euclidean"), 2),
    **dict.fromkeys(("manhattan", "l1", "cityblock"), 1),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
    **dict.fromkeys(("minkowski", "p")),
}
_OF_BITS = "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule"
#: Sparse rows of more columns than this are made dense a few at a time, in their used columns.
_WIDE, _FEW = 1024, 32


def distances_by_row(
    X: Any,
    eps: float,
    metric: MetricLike,
    params: Mapping[str, object] | None,
    p: float | None,
    boxsize: ArrayLike | None,
) -> tuple[int, Callable[[int], np.ndarray]]:
    """Return the number of rows, and a function from a row number to its distances to all rows."""
    if not sparse.issparse(X) and (type(X) is not np.ndarray or X.dtype.kind not in "biuf"):
        integers: Rule = "shift" if takes_differences(metric) and boxsize is None else "round"
        X = read_matrix(X, integers, False, ignored_columns(params or {}), metric == "latlon")[0]
    count, columns = X.shape
    if sparse.issparse(X):
        X = X.tocsr(copy=True)
        X.sum_duplicates()
    if metric == "precomputed":
        return count, lambda i: _stored_row(X, i, eps)
    if boxsize is not None:  # A value on the far wall of a periodic box is 0.
        sides = np.where(np.greater(boxsize, 0), boxsize, np.nan)
        as_stored = sides.astype(X.dtype) if X.dtype.kind == "f" else sides
        X = np.where((as_stored == X) & (sides <= X), 0, X).astype(X.dtype)
    params = _with_defaults(X, metric, dict(params or {}), p)
    # Under these metrics, a column of zeros adds exactly nothing.
    plain = metric in (*_POWERS, "cosine", "jaccard") and set(params) <= {"p"}
    narrowed = plain and is_sparse(X) and columns > _WIDE
    step = _FEW if narrowed else (1 << 20) // columns + 1

    def part(i: int, start: int) -> np.ndarray:
        if is_sparse(X):
            rows = X[np.r_[i, start : min(start + step, count)]]
            if narrowed:
                used, places = np.unique(rows.indices, return_inverse=True)
                shape = rows.shape[0], len(used) + 1
                rows = sparse.csr_matrix((rows.data, places, rows.indptr), shape)
            a, B = np.split(rows.toarray(), [1])
        else:
            a, B = X[i : i + 1], X[start : start + step]
        if metric in _POWERS:
            return _minkowski(a, B, str(metric), params, eps, boxsize)
        return _formula(a, B, metric, params)

    @np.errstate(all="ignore")
    def distances(i: int) -> np.ndarray:
        row = np.concatenate([part(i, start) for start in range(0, count, step)])
        row[i] = 0
        return row

    return count, distances


def within_time(
    distances: Callable[[int], np.ndarray], times: object, time_eps: Any, count: int
) -> Callable[[int], np.ndarray]:
    """Put the rows that are too far apart in time at an infinite distance."""
    if (values := time_values(times, Settings(time_eps=time_eps), count)) is None:
        return distances
    if values.dtype.kind in "Mm":
        time_eps = in_seconds(time_eps) / tick_of(values.dtype)  # type: ignore[operator]
        values = values.astype(np.int64)
    floats = values.dtype.kind == "f"
    window = float(time_eps) if floats else min(int(time_eps), 2**64 - 1)

    def timed(i: int) -> np.ndarray:
        with np.errstate(over="ignore"):
            gaps = np.abs(values - values[i]) if floats else _whole_gaps(values[i], values)
        return np.where(gaps <= window, distances(i), np.inf)

    return timed


def _with_defaults(X: np.ndarray, metric: MetricLike, params: Params, p: float | None) -> Params:
    """Fill in a metric's parameters that were not given, from the rows where need be."""
    if metric in ("minkowski", "p"):
        params.setdefault("p", p or 2)
    if metric == "seuclidean" and "V" not in params:
        params["V"] = estimates.variances(X)
    if metric == "mahalanobis" and "V" in params:
        params["VI"] = estimates.invert(np.atleast_2d(params["V"]))
    if metric == "mahalanobis" and "VI" not in params:
        params["VI"] = estimates.inverse_covariance(X)
    return params


def _stored_row(graph: Matrix, i: int, eps: float) -> np.ndarray:
    """Return a row of a matrix of distances, with infinity where a sparse one stores nothing."""
    if is_sparse(graph):
        row, entries = np.full(graph.shape[0], np.inf), slice(*graph.indptr[i : i + 2])
        row[i] = 0
        row[graph.indices[entries]] = graph.data[entries]
    else:
        row = graph[i].astype(float)
    # An entry that is eps rounded to a narrow type counts as eps, and a negative one as 0.
    if graph.dtype.char in "ef" and eps <= float(np.finfo(graph.dtype).max):
        row = np.where(row == float(graph.dtype.type(eps)), np.minimum(row, eps), row)
    return np.maximum(row, 0)


def _in_order(terms: np.ndarray) -> np.ndarray:
    """Add up each row from left to right."""
    return np.add.accumulate(terms, axis=1)[:, -1]


def _whole_gaps(a: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Return the exact absolute differences of integers."""
    return np.maximum(a, B).astype(np.uint64) - np.minimum(a, B).astype(np.uint64)


def _differences(a: np.ndarray, B: np.ndarray) -> np.ndarray:
    if B.dtype.kind in "iu" and B.dtype.itemsize == 8:
        gaps = _whole_gaps(a, B).astype(float)
        return np.where(a < B, -gaps, gaps)
    return a.astype(float) - B.astype(float)


def _scaled(rows: np.ndarray, centred: bool) -> np.ndarray:
    """Scale each row by a power of two to below 1, and subtract its mean if asked to."""
    rows = rows.astype(float)
    rows = np.ldexp(rows, -np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1])
    if not centred:
        return rows
    return rows - (rows[:, 0] + _in_order(rows - rows[:, :1]) / rows.shape[1])[:, None]


def _angles(a: np.ndarray, B: np.ndarray) -> np.ndarray:
    """The haversine formula."""
    north, east = np.sin((a - B) / 2).T
    square = north * north + np.cos(a[:, 0]) * np.cos(B[:, 0]) * (east * east)
    return 2 * np.arcsin(np.sqrt(np.clip(square, 0, 1)))


def _in_metres(angles: np.ndarray, radius: float = 6_371_008.8) -> np.ndarray:
    """Return for each angle the least length that, divided by the radius, reaches it."""
    metres = np.maximum(np.nextafter(np.nextafter(angles * radius, 0), 0), 0)
    while (short := metres / radius < angles).any():
        metres = np.where(short, np.nextafter(metres, np.inf), metres)
    return metres


def _minkowski(
    a: np.ndarray, B: np.ndarray, metric: str, params: Params, eps: float, boxsize: ArrayLike | None
) -> np.ndarray:
    gaps, p = np.abs(_differences(a, B)), _POWERS[metric] or params["p"]
    weights = 1 / np.asarray(params["V"]) if "V" in params else params.get("w")
    weights = np.asarray(1.0 if weights is None else weights, float)
    if boxsize is not None:
        gaps = np.minimum(gaps, np.where(np.greater(boxsize, 0), boxsize, np.inf) - gaps)
    gaps = np.where(weights > 0, gaps, 0)
    if p == 1 or metric == "sqeuclidean":
        return _in_order(weights * (gaps if p == 1 else gaps * gaps))
    if p == 2:
        # Scaled so that eps is near 1, the squares that matter neither overflow nor vanish.
        exponent = math.frexp(eps)[1]
        scaled = np.ldexp(gaps, -exponent)
        root = np.sqrt(_in_order(weights * (scaled * scaled)))
        # Scaling back may round a tiny distance down to eps, so those beyond it are kept beyond.
        beyond = root > math.ldexp(eps, -exponent)
        return np.maximum(np.ldexp(root, exponent), beyond * np.nextafter(eps, np.inf))
    widest = gaps.max(axis=1)
    norm = widest * _in_order(weights * (gaps / widest[:, None]) ** p) ** (1 / p)
    return np.where((p == np.inf) | (widest == 0) | (widest == np.inf), widest, norm)


def _formula(a: np.ndarray, B: np.ndarray, metric: MetricLike, params: Params) -> np.ndarray:
    """Return the distances from the one row of `a` to the rows of `B`."""
    if metric in ("cosine", "correlation"):
        a, B = _scaled(a, metric == "correlation"), _scaled(B, metric == "correlation")
        squares = _in_order(a * a) * _in_order(B * B)
        return np.where(squares > 0, np.maximum(1 - _in_order(a * B) / np.sqrt(squares), 0), 1)
    if metric == "haversine":
        return _angles(a.astype(float), B.astype(float))
    if metric == "latlon":
        return _in_metres(_angles(np.radians(a.astype(float)), np.radians(B.astype(float))))
    if metric == "mahalanobis":
        gaps = _differences(a, B)
        rows = np.transpose([_in_order(line * gaps) for line in np.asarray(params["VI"], float)])
        return np.sqrt(np.maximum(_in_order(rows * gaps), 0))
    if metric == "hamming":
        return (a != B).mean(axis=1)
    if metric == "braycurtis":  # As in scikit-learn's searches. SciPy divides by sum(|a + b|).
        a, B = a.astype(float), B.astype(float)
        sizes = _in_order(np.abs(a) + np.abs(B))
        return np.where(sizes > 0, _in_order(np.abs(a - B)) / sizes, 0)
    cdist = imported("scipy.spatial.distance").cdist
    if metric in _OF_BITS:
        return cdist(a != 0, B != 0, metric)[0]
    return cdist(a.astype(float), B.astype(float), metric, **params)[0]
