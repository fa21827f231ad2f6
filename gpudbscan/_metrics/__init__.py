"""Metrics with tuned kernels. A new one is a `Metric` subclass and a line in `TUNED`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._backends import Array, to_host
from .angular import Cosine, Haversine
from .base import Csr, Metric
from .discrete import Hamming, Jaccard
from .mahalanobis import Mahalanobis
from .minkowski import Minkowski

__all__ = ["TUNED", "Csr", "Metric", "make_metric", "takes_sparse"]


class _Parameters:
    """The `metric_params` and `boxsize` of a call; a metric takes those that it understands."""

    def __init__(self, X: Array, given: dict[str, Any]) -> None:
        self.X, self.columns, self.given = X, X.shape[1], given

    def array(self, name: str, dimensions: int = 1) -> Any:
        if self.given.get(name) is None:
            return None
        value = np.array(to_host(self.given.pop(name)), dtype=np.float64)
        shape = (self.columns,) * dimensions
        if value.shape != shape or not np.isfinite(value).all():
            raise ValueError(
                f"metric_params[{name!r}] must hold finite numbers in shape {shape}, "
                f"to match the columns of X; got shape {value.shape}"
            )
        return value

    def box(self) -> np.ndarray | None:
        if self.given.get("boxsize") is None:
            return None
        box = np.array(self.given.pop("boxsize"), dtype=np.float64)
        if box.shape not in ((), (1,), (self.columns,)) or not (box >= 0).all():
            raise ValueError(
                f"boxsize must be one length, or one for each of the {self.columns} columns of X, "
                f"and not negative; got {box}"
            )
        return np.where(box > 0, box, np.inf) * np.ones(self.columns)

    def host_rows(self, name: str) -> np.ndarray:
        """Return X for a statistic, computed on the host so that all backends get the same bits."""
        if not hasattr(self.X, "flags"):
            raise ValueError("this metric is not valid for sparse input X; pass X.toarray()")
        if self.X.shape[0] < 2:
            raise ValueError(f"metric_params[{name!r}] cannot be estimated from 1 sample")
        return np.asarray(to_host(self.X), dtype=np.float64)


def _minkowski(p: float | None, squared: bool = False) -> Callable[[_Parameters], Metric]:
    def make(parameters: _Parameters) -> Metric:
        weights = parameters.array("w")
        if weights is not None and (weights < 0).any():
            raise ValueError("metric_params['w'] must not be negative")
        return Minkowski(
            parameters.columns, p or parameters.given["p"], weights, parameters.box(), squared
        )

    return make


def _standardised(parameters: _Parameters) -> Metric:
    variances = parameters.array("V")
    if variances is None:
        variances = parameters.host_rows("V").var(axis=0, ddof=1)
        variances[variances == 0] = np.inf  # A constant column adds nothing.
    if (variances <= 0).any():
        raise ValueError("metric_params['V'] must be positive")
    return Minkowski(parameters.columns, 2, 1 / variances, parameters.box())


def _mahalanobis(parameters: _Parameters) -> Metric:
    inverse = parameters.array("VI", 2)
    if inverse is None:
        covariance = parameters.array("V", 2)
        if covariance is None:
            covariance = np.atleast_2d(np.cov(parameters.host_rows("VI").T))
        try:
            inverse = np.linalg.inv(covariance).T
        except np.linalg.LinAlgError:
            raise ValueError("the covariance is singular; pass metric_params={'VI': ...}") from None
    return Mahalanobis(parameters.columns, inverse)


def _haversine(parameters: _Parameters) -> Metric:
    if parameters.columns != 2:
        raise ValueError(
            f"haversine needs 2 columns, (latitude, longitude); X has {parameters.columns}"
        )
    return Haversine(2)


TUNED: dict[str, Callable[[_Parameters], Metric]] = {
    **dict.fromkeys(("euclidean", "l2", "nan_euclidean"), _minkowski(2)),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), _minkowski(1)),
    **dict.fromkeys(("chebyshev", "infinity"), _minkowski(math.inf)),
    **dict.fromkeys(("minkowski", "p"), _minkowski(None)),
    "sqeuclidean": _minkowski(2, squared=True),
    "seuclidean": _standardised,
    "mahalanobis": _mahalanobis,
    "cosine": lambda parameters: Cosine(parameters.columns),
    "correlation": lambda parameters: Cosine(parameters.columns, centred=True),
    "haversine": _haversine,
    "hamming": lambda parameters: Hamming(parameters.columns),
    "jaccard": lambda parameters: Jaccard(parameters.columns),
}


def make_metric(name: str, X: Array, p: float, params: dict[str, Any], boxsize: Any) -> Metric:
    """Build a tuned metric for the columns of X."""
    parameters = _Parameters(X, {**params, "p": p, "boxsize": boxsize})
    metric = TUNED[name](parameters)
    unused = [key for key, value in parameters.given.items() if value is not None and key != "p"]
    if unused:
        what = "boxsize" if "boxsize" in unused else f"metric_params {unused}"
        raise ValueError(f"metric={name!r} does not take {what}")
    return metric


def takes_sparse(metric: object) -> bool:
    if isinstance(metric, Minkowski):
        return metric.plain and not metric.squared and metric.p in (1, 2)
    return isinstance(metric, Cosine) and not metric.centred


def depends_on_data(name: str, params: dict[str, Any]) -> bool:
    """Tell whether a metric will estimate its parameters from the rows that it is given."""
    estimated = name in ("seuclidean", "mahalanobis")
    return estimated and params.get("V") is None and params.get("VI") is None
