"""Metrics with tuned kernels. A new one is a `Metric` subclass and a name in `TUNED`."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from gpudbscan._backends import Array, to_host

from . import estimates
from .angular import Cosine
from .contract import Metric
from .discrete import Hamming, Jaccard
from .latlon import Haversine, LatLon
from .mahalanobis import Mahalanobis
from .minkowski import Minkowski
from .sparse import Csr

__all__ = ["Csr", "Metric"]

#: The power of each p-norm. None stands for the `p` of the call.
_POWERS: dict[str, float | None] = {
    **dict.fromkeys(("euclidean", "l2", "nan_euclidean", "sqeuclidean", "seuclidean"), 2),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
    **dict.fromkeys(("minkowski", "p"), None),
}
#: The metrics whose only parameter is the number of columns.
_PLAIN: dict[str, Callable[[int], Metric]] = {
    "cosine": Cosine,
    "correlation": partial(Cosine, centred=True),
    "haversine": Haversine,
    "latlon": LatLon,
    "hamming": Hamming,
    "jaccard": Jaccard,
}
#: The names of the metrics that have kernels.
TUNED = frozenset([*_POWERS, *_PLAIN, "mahalanobis"])


def box_lengths(boxsize: ArrayLike, columns: int) -> np.ndarray:
    """Return the side of a periodic box for each column, or infinity where it is open."""
    box = np.array(boxsize, dtype=np.float64)
    if box.shape not in ((), (1,), (columns,)) or not (box >= 0).all():
        raise ValueError(
            f"boxsize must be one length, or one for each of the {columns} columns of X, "
            f"and not negative; got {box}"
        )
    return np.where(box > 0, box, np.inf) * np.ones(columns)


def _take(given: dict[str, object], key: str, *shape: int) -> np.ndarray:
    """Remove an array from `metric_params`, and return a checked copy."""
    value = np.array(to_host(given.pop(key)), dtype=np.float64)
    # An infinite variance, which a constant column is given, is a weight of 0.
    may_be_infinite = key == "V" and len(shape) == 1
    if value.shape != shape or (np.isnan(value) if may_be_infinite else ~np.isfinite(value)).any():
        raise ValueError(
            f"metric_params[{key!r}] must hold finite numbers in shape {shape}, "
            f"to match the columns of X; got shape {value.shape}"
        )
    return value


def _take_arrays(name: str, X: Array, given: dict[str, object]) -> dict[str, np.ndarray]:
    """Remove a metric's `metric_params` from those given, or else estimate them from X."""
    columns = X.shape[1]
    if name == "mahalanobis":
        if "VI" in given:
            return {"VI": _take(given, "VI", columns, columns)}
        if "V" in given:
            return {"VI": estimates.invert(_take(given, "V", columns, columns))}
        return {"VI": estimates.inverse_covariance(X)}
    if name == "seuclidean":
        variances = _take(given, "V", columns) if "V" in given else estimates.variances(X)
        if (variances <= 0).any():
            raise ValueError("metric_params['V'] must be positive")
        return {"V": variances}
    return {"w": _take(given, "w", columns)} if name in _POWERS and "w" in given else {}


def make_metric(
    name: str, X: Array, p: float, params: Mapping[str, object], boxsize: ArrayLike | None
) -> Metric:
    """Build a tuned metric for the columns of X. Any power among `params` is in `p` already."""
    columns = X.shape[1]
    box = None if boxsize is None else box_lengths(boxsize, columns)
    given = {key: value for key, value in params.items() if key != "p" and value is not None}
    arrays = _take_arrays(name, X, given)
    if given:
        raise ValueError(f"metric={name!r} does not take metric_params {list(given)}")
    metric: Metric
    if name in _POWERS:
        weights = 1 / arrays["V"] if "V" in arrays else arrays.get("w")
        metric = Minkowski(columns, _POWERS[name] or p, weights, box, name == "sqeuclidean")
    elif box is not None:
        raise ValueError(f"metric={name!r} does not take boxsize")
    else:
        metric = _PLAIN[name](columns) if name in _PLAIN else Mahalanobis(columns, arrays["VI"])
    metric.options = {"metric": name, "metric_params": arrays, "p": p, "boxsize": box}
    return metric


def takes_sparse(metric: object) -> bool:
    """Tell whether this is a metric with kernels for sparse rows."""
    return isinstance(metric, Metric) and metric.sparse_kind is not None


def takes_differences(name: object) -> bool:
    """Tell whether a metric sees only the differences between rows, which a shift leaves alone."""
    of_values = ("cosine", "correlation", "haversine", "latlon", "jaccard")
    return isinstance(name, str) and name in TUNED and name not in of_values


def ignored_columns(params: Mapping[str, object]) -> list[int]:
    """Return the columns that `metric_params` gives a weight of zero."""
    if params.get("w") is None:
        return []
    return np.flatnonzero(np.asarray(to_host(params["w"])) == 0).tolist()


def depends_on_data(name: object, params: Mapping[str, object]) -> bool:
    """Tell whether a metric will estimate its parameters from the rows that it is given."""
    estimated = name in ("seuclidean", "mahalanobis")
    return estimated and params.get("V") is None and params.get("VI") is None
