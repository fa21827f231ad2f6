"""Metrics with tuned kernels. A new one is a `Metric` subclass and a line in `TUNED`."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from gpudbscan._backends import Array, to_host

from . import estimates
from .angular import Cosine, Haversine
from .contract import Metric
from .discrete import Hamming, Jaccard
from .latlon import LatLon
from .mahalanobis import Mahalanobis
from .minkowski import Minkowski
from .parameters import Parameters, box_lengths
from .sparse import Csr

__all__ = [
    "TUNED",
    "Csr",
    "Metric",
    "box_lengths",
    "depends_on_data",
    "ignored_columns",
    "make_metric",
    "takes_differences",
    "takes_sparse",
]


def _minkowski(p: float | None, squared: bool = False) -> Callable[[Parameters], Metric]:
    """Return the maker of a p-norm. Without a `p`, it takes that of the call."""

    def make(parameters: Parameters) -> Metric:
        weights = parameters.array("w")
        if weights is not None and (weights < 0).any():
            raise ValueError("metric_params['w'] must not be negative")
        return Minkowski(parameters.columns, p or parameters.p, weights, parameters.box, squared)

    return make


def _standardised(parameters: Parameters) -> Metric:
    variances = parameters.array("V", infinite=True)
    if variances is None:
        variances = parameters.taken["V"] = estimates.variances(parameters.X)
    if (variances <= 0).any():
        raise ValueError("metric_params['V'] must be positive")
    return Minkowski(parameters.columns, 2, 1 / variances, parameters.box)


def _mahalanobis(parameters: Parameters) -> Metric:
    inverse = parameters.array("VI", 2)
    if inverse is None:
        covariance = parameters.array("V", 2)
        if covariance is None:
            inverse = estimates.inverse_covariance(parameters.X)
        else:
            inverse = estimates.invert(covariance)
        parameters.taken = {"VI": inverse}
    return Mahalanobis(parameters.columns, inverse)


def _on_sphere(kind: type[Haversine]) -> Callable[[Parameters], Metric]:
    def make(parameters: Parameters) -> Metric:
        if parameters.columns != 2:
            raise ValueError(
                f"{kind.__name__.lower()} needs 2 columns, (latitude, longitude); "
                f"X has {parameters.columns}"
            )
        return kind(2)

    return make


#: For each name of a metric that has kernels, the function that makes it.
TUNED: dict[str, Callable[[Parameters], Metric]] = {
    **dict.fromkeys(("euclidean", "l2", "nan_euclidean"), _minkowski(2)),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), _minkowski(1)),
    **dict.fromkeys(("chebyshev", "infinity"), _minkowski(math.inf)),
    **dict.fromkeys(("minkowski", "p"), _minkowski(None)),
    "sqeuclidean": _minkowski(2, squared=True),
    "seuclidean": _standardised,
    "mahalanobis": _mahalanobis,
    "cosine": lambda parameters: Cosine(parameters.columns),
    "correlation": lambda parameters: Cosine(parameters.columns, centred=True),
    "haversine": _on_sphere(Haversine),
    "latlon": _on_sphere(LatLon),
    "hamming": lambda parameters: Hamming(parameters.columns),
    "jaccard": lambda parameters: Jaccard(parameters.columns),
}


def make_metric(
    name: str, X: Array, p: float, params: Mapping[str, object], boxsize: ArrayLike | None
) -> Metric:
    """Build a tuned metric for the columns of X."""
    parameters = Parameters(X, params, p, boxsize)
    metric = TUNED[name](parameters)
    if boxsize is not None and not isinstance(metric, Minkowski):
        raise ValueError(f"metric={name!r} does not take boxsize")
    if unused := [key for key, value in parameters.given.items() if value is not None]:
        raise ValueError(f"metric={name!r} does not take metric_params {unused}")
    taken, box = parameters.taken, parameters.box
    metric.options = {"metric": name, "metric_params": taken, "p": p, "boxsize": box}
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
