"""Variances and inverse covariances for the metrics that can take them from the data."""

import numpy as np

from .._backends import Array, to_host
from .._columns import is_large

#: An eigenvalue of the correlation matrix counts as zero below this share of the largest. Rounding
#: alone leaves about a hundredth of that where one column is a sum of others.
_TOLERANCE, _FLOAT32_TOLERANCE = 1e-13, 1e-10


def _host_rows(X: Array, name: str) -> np.ndarray:
    """Return X for a statistic, computed on the host so that all backends get the same bits."""
    if not hasattr(X, "flags"):
        raise ValueError("this metric is not valid for sparse input X; pass X.toarray()")
    if X.shape[0] < 2:
        raise ValueError(f"metric_params[{name!r}] cannot be estimated from 1 sample")
    X = to_host(X)
    if is_large(X):
        X = X.astype(np.uint64) - X.min(axis=0).astype(np.uint64)
    rows = np.asarray(X, np.float64)
    # The mean of a constant column is rounded, which would give it a variance.
    constant = (rows == rows[0]).all(axis=0)
    return np.where(constant, 0.0, rows) if constant.any() else rows


def variances(X: Array) -> np.ndarray:
    """Return each column's variance, or infinity where it is constant and so adds nothing."""
    found = _host_rows(X, "V").var(axis=0, ddof=1)
    return np.where(found == 0, np.inf, found)


def inverse_covariance(X: Array) -> np.ndarray:
    covariance = np.atleast_2d(np.cov(_host_rows(X, "VI").T))
    if not np.isfinite(covariance).all():
        raise ValueError("the covariance of X overflows; scale its columns down")
    narrow = X.dtype.kind == "f" and X.dtype.itemsize <= 4
    return invert(covariance, _FLOAT32_TOLERANCE if narrow else _TOLERANCE)


def invert(covariance: np.ndarray, tolerance: float = _TOLERANCE) -> np.ndarray:
    """Return the inverse, or a pseudo-inverse that ignores the directions without variance.

    The rank is judged on the correlations, so that it does not depend on the columns' units.
    """
    spreads = np.sqrt(np.abs(np.diag(covariance)))
    spreads[spreads == 0] = 1
    units = np.outer(spreads, spreads)
    correlation = covariance / units
    if np.linalg.matrix_rank(correlation, hermitian=True, rtol=tolerance) == len(covariance):
        return np.linalg.inv(covariance).T
    return np.linalg.pinv(correlation, hermitian=True, rtol=tolerance) / units
