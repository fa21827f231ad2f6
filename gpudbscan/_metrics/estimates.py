"""Variances and inverse covariances for the metrics that can take them from the data."""

import numpy as np

from gpudbscan._backends import Array, backend_of, to_host
from gpudbscan._backends.forks import imported

from .contract import exact_difference, is_large
from .covariance import measure_spread

#: An eigenvalue of the correlation matrix counts as zero below this share of the largest. Rounding
#: alone leaves about a hundredth of that where one column is a sum of others.
_TOLERANCE, _FLOAT32_TOLERANCE = 1e-13, 1e-10
#: At most this share of a column's variance is put down to rounding, so that a column of few
#: distinct floats, such as float32 map coordinates, still counts.
_MOST_NOISE = 0.01


def _check_rows(X: Array, name: str) -> None:
    if not hasattr(X, "flags"):
        raise ValueError("this metric is not valid for sparse input X; pass X.toarray()")
    if X.shape[0] < 2:
        raise ValueError(f"metric_params[{name!r}] cannot be estimated from 1 sample")


def variances(X: Array) -> np.ndarray:
    """Return each column's variance, or infinity where it is constant and so adds nothing.

    NumPy computes it on the host, so that every backend gets the bits that SciPy would.
    """
    _check_rows(X, "V")
    X = to_host(X)
    rows = exact_difference(X, X.min(axis=0)) if is_large(X) else np.asarray(X, np.float64)
    # The mean of a constant column is rounded, which would give it a variance.
    constant = (rows == rows[0]).all(axis=0)
    found = (np.where(constant, 0.0, rows) if constant.any() else rows).var(axis=0, ddof=1)
    return np.where(found == 0, np.inf, found)


@np.errstate(over="ignore", invalid="ignore")
def inverse_covariance(X: Array) -> np.ndarray:
    """Return the `VI` of the Mahalanobis distance, in which redundant columns add nothing."""
    _check_rows(X, "VI")
    spread = measure_spread(backend_of(X, n_jobs=1), X)
    # A column's step is the gap between floats at its largest value, in the type it was rounded to.
    if X.dtype.kind == "f" and X.dtype.itemsize <= 4:
        steps = np.spacing(spread.largest.astype(X.dtype))
        return invert(spread.covariance, _FLOAT32_TOLERANCE, steps)
    # A table's float32 column arrives widened. Whole numbers fit float32 without any rounding.
    narrow = np.spacing(spread.largest.astype(np.float32))
    widened = spread.fits_float32 & np.isfinite(narrow)
    return invert(spread.covariance, steps=np.where(widened, narrow, np.spacing(spread.largest)))


def invert(
    covariance: np.ndarray, tolerance: float = _TOLERANCE, steps: np.ndarray | float = 0.0
) -> np.ndarray:
    """Return the inverse, or a pseudo-inverse that leaves out the columns which others determine.

    The rank is judged on the correlations, so that it does not depend on the columns' units. A
    direction is empty if rounding the columns to their `steps` could explain its variance.
    """
    spreads = np.sqrt(np.abs(np.diag(covariance)))
    spreads[spreads == 0] = 1
    spectrum, axes = np.linalg.eigh(covariance / np.outer(spreads, spreads))
    noise = np.einsum("i,ij", np.minimum((steps / spreads) ** 2, _MOST_NOISE), axes**2)
    empty = np.abs(spectrum) <= tolerance * np.abs(spectrum).max() + noise
    if not empty.any():
        return np.linalg.inv(covariance).T
    # Leaving out a column for each such direction keeps its rounding out of the distances too.
    order = imported("scipy.linalg").qr(axes[:, empty].T, mode="r", pivoting=True)[1]
    kept = np.sort(order[empty.sum() :])
    inverse, block = np.zeros_like(covariance), np.ix_(kept, kept)
    inverse[block] = np.linalg.inv(covariance[block]).T
    return inverse
