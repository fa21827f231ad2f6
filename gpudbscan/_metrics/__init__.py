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


class Parameters:
    """The `metric_params` and `boxsize` of a call; a metric takes those that it understands."""

    def __init__(
        self, X: Array, params: Mapping[str, object], p: float, boxsize: ArrayLike | None
    ) -> None:
        self.X, self.columns, self.p = X, X.shape[1], p
        self.box = None if boxsize is None else box_lengths(boxsize, self.columns)
        #: The `metric_params` that the metric has not taken yet. The power is in `p` already.
        self.given = {name: value for name, value in params.items() if name != "p"}
        #: Copies of the arrays that the metric took or estimated.
        self.taken: dict[str, np.ndarray] = {}

    def array(self, name: str, dimensions: int = 1, infinite: bool = False) -> np.ndarray | None:
        """Take an array with one entry for each column, or each pair of them. None if not given.

        With `infinite`, its entries need not be finite.
        """
        if self.given.get(name) is None:
            return None
        value = np.array(to_host(self.given.pop(name)), dtype=np.float64)
        shape = (self.columns,) * dimensions
        if value.shape != shape or not (np.isfinite(value) | (np.isinf(value) & infinite)).all():
            raise ValueError(
                f"metric_params[{name!r}] must hold finite numbers in shape {shape}, "
                f"to match the columns of X; got shape {value.shape}"
            )
        self.taken[name] = value
        return value


def box_lengths(boxsize: ArrayLike, columns: int) -> np.ndarray:
    """Return the side of a periodic box for each column, or infinity where it is open."""
    box = np.array(boxsize, dtype=np.float64)
    if box.shape not in ((), (1,), (columns,)) or not (box >= 0).all():
        raise ValueError(
            f"boxsize must be one length, or one for each of the {columns} columns of X, "
            f"and not negative; got {box}"
        )
    return np.where(box > 0, box, np.inf) * np.ones(columns)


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
