"""Variances and inverse covariances from the data, with the same bits on every backend."""

import numpy as np

from gpudbscan._backends import LIGHT, Array, backend_of, to_host
from gpudbscan._backends.forks import imported
from gpudbscan._backends.language import difference
from gpudbscan._backends.survey import column_extremes, sample_rows
from gpudbscan._backends.teams import member, members, teamwork

from .contract import exact_difference, is_large

#: The covariance is summed in stretches of so many rows, or of more if those would give too many
#: partial sums.
_STRETCH, _MOST_SUMS = 256, 1 << 20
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


@teamwork
def _add_products(
    item: int, X: Array, columns: int, bounds: Array, centre: Array, sums: Array
) -> None:
    """Add up a stretch of centred rows, times one of their columns, or lastly times 1.

    A matrix product would add in an order of its own, which differs between backends.
    """
    stretch = item // (columns + 1)
    column = item - stretch * (columns + 1)
    for row in range(bounds[stretch], bounds[stretch + 1]):
        at = row * columns
        factor = difference(X[at + column], centre[column]) if column < columns else 1.0
        for k in range(member(), columns, members()):
            sums[item * columns + k] += factor * difference(X[at + k], centre[k])


def _is_widened(column: Array) -> bool:
    """Tell whether values were rounded to float32. Whole numbers fit that without any rounding."""
    return bool((column.astype(np.float32) == column).all() and (column != column.round()).any())


@np.errstate(over="ignore", invalid="ignore")
def inverse_covariance(X: Array) -> np.ndarray:
    """Return the `VI` of the Mahalanobis distance, in which redundant columns add nothing."""
    _check_rows(X, "VI")
    backend, given = backend_of(X, n_jobs=1), X.dtype
    xp, (count, columns) = backend.xp, X.shape
    X = xp.ascontiguousarray(X, given if given in (np.float32, np.int64, np.uint64) else np.float64)
    # The centre is one of the values, so that a constant column has no variance at all.
    sample = np.sort(backend.to_host(sample_rows(backend, X, 255)), axis=0)
    centre = xp.asarray(sample[len(sample) // 2])
    stretches = min(count // _STRETCH, _MOST_SUMS // columns**2) + 1
    bounds = xp.asarray(np.arange(stretches + 1) * count // stretches)
    sums, grain = xp.zeros((stretches, columns + 1, columns)), 8 * LIGHT * stretches / X.size
    arguments = X, columns, bounds, centre, sums
    backend.launch(_add_products, sums.size // columns, *arguments, grain=grain)
    products, column_sums = np.split(backend.to_host(sums).sum(axis=0), [columns])
    covariance = (products - column_sums.T * (column_sums / count)) / (count - 1)
    if not np.isfinite(covariance).all():
        raise ValueError("the covariance of X overflows; scale its columns down")

    # A column's step is the gap between floats at its largest value, in the type it was rounded to.
    largest = np.abs(column_extremes(backend, X).astype(np.float64)).max(axis=0)
    largest *= covariance.diagonal() > 0
    if given.kind == "f" and given.itemsize <= 4:
        return invert(covariance, _FLOAT32_TOLERANCE, np.spacing(largest.astype(given)))
    steps = np.spacing(largest)
    fit_float32 = (sample.astype(np.float32) == sample).all(axis=0) & (given.kind == "f")
    for k in np.flatnonzero(fit_float32):
        if _is_widened(X[:, k]):  # As a table's float32 column is when it arrives.
            steps[k] = np.spacing(np.float32(largest[k]))
    return invert(covariance, steps=steps)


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
