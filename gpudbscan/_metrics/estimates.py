"""Variances and inverse covariances from the data, with the same bits on every backend.

The covariance is found where X lives. A matrix product adds in an order of its own, so it is given
only sums that it cannot round. Each value, less its column's centre, is rounded to 48 bits of the
column's range and cut into three whole *digits* of 16 bits. The products of the digits add up
exactly, in any order.
"""

import numpy as np

from gpudbscan._backends import LIGHT, Array, backend_of, serial_blas, to_host
from gpudbscan._backends.extremes import column_extremes
from gpudbscan._backends.forks import imported
from gpudbscan._backends.language import difference, double, record
from gpudbscan._backends.sampling import sample_rows

from .contract import exact_difference, is_large

#: So many products of two digits add up to less than 2**53.
_MOST_ROWS = 1 << 21
_OVERFLOWS = "the covariance of X overflows; scale its columns down"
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


@record
class Digits:
    """How to cut each column into digits, and what was seen of it meanwhile."""

    columns: int
    centre: Array
    scales: Array
    has_fraction: Array
    exceeds_float32: Array


def _cut_row(row: int, X: Array, digits: Digits, out: Array) -> None:
    """Write a row's high digits, its middle ones and its low ones, and then a 1 to sum them by."""
    columns = digits.columns
    first = row * (3 * columns + 1)
    out[first + 3 * columns] = 1.0
    for k in range(columns):
        scaled = difference(X[row * columns + k], digits.centre[k]) * digits.scales[k]
        whole = int(scaled + (0.5 if scaled > 0.0 else -0.5))
        out[first + k] = whole >> 32
        out[first + columns + k] = (whole >> 16) & 0xFFFF
        out[first + 2 * columns + k] = whole & 0xFFFF
        value = double(X[row * columns + k])
        if not digits.has_fraction[k] and abs(value) < 2.0**52 and value != int(value):
            digits.has_fraction[k] = True
        split = value * (2.0**29 + 1.0)  # Veltkamp's way to round to 24 bits.
        if not digits.exceeds_float32[k] and split - (split - value) != value:
            digits.exceeds_float32[k] = True


def _joined(sums: np.ndarray) -> np.ndarray:
    """Join the rows for the three digits of each column. The last row stays."""
    high, middle, low = np.split(sums[:-1].astype(np.float64), 3)
    return np.vstack([high * 2.0**32 + (middle * 2.0**16 + low), sums[-1]])


@np.errstate(over="ignore", invalid="ignore")
def inverse_covariance(X: Array) -> np.ndarray:
    """Return the `VI` of the Mahalanobis distance, in which redundant columns add nothing."""
    _check_rows(X, "VI")
    backend, given = backend_of(X, n_jobs=1), X.dtype
    xp, (count, columns) = backend.xp, X.shape
    as_given = X.dtype in (np.float32, np.int64, np.uint64)
    X = xp.ascontiguousarray(X, X.dtype if as_given else np.float64)
    sample = np.sort(backend.to_host(sample_rows(backend, X, 255)), axis=0)
    centre, extremes = sample[len(sample) // 2], column_extremes(backend, X)
    wide = extremes.astype(np.float64)
    reach = np.abs(wide - centre if X.dtype.kind == "f" else exact_difference(extremes, centre))
    if not np.isfinite(reach).all():
        raise ValueError(_OVERFLOWS)
    shifts = np.minimum(47 - np.frexp(reach.max(axis=0))[1], 1000)
    seen, width = xp.zeros((2, columns), bool), 3 * columns + 1
    digits = Digits(columns, xp.asarray(centre), xp.asarray(2.0**shifts), *seen)

    sums = xp.zeros((width, width), np.int64)
    for rows in backend.chunks(count, max(8 * width, backend.chunk_bytes // _MOST_ROWS)):
        part = xp.empty((rows.stop - rows.start, width))
        backend.launch(_cut_row, len(part), X[rows], digits, part, grain=LIGHT / width)
        with serial_blas():
            sums += (part.T @ part).astype(np.int64)

    totals = _joined(_joined(backend.to_host(sums)).T)
    products, column_sums = totals[:-1, :-1], totals[-1, :-1]
    scatter = (products + products.T) / 2 - np.outer(column_sums, column_sums) / count
    covariance = np.ldexp(scatter / (count - 1), -shifts - shifts[:, None])
    if not np.isfinite(covariance).all():
        raise ValueError(_OVERFLOWS)

    # A column's step is the gap between floats at its largest value, in the type it was rounded to.
    largest = np.abs(wide).max(axis=0) * reach.any(axis=0)
    if given.kind == "f" and given.itemsize <= 4:
        return invert(covariance, _FLOAT32_TOLERANCE, np.spacing(largest.astype(given)))
    # A table's float32 column arrives widened. Whole numbers fit float32 without any rounding.
    has_fraction, exceeds_float32 = backend.to_host(seen)
    narrow = np.spacing(largest.astype(np.float32))
    widened = has_fraction & ~exceeds_float32 & np.isfinite(narrow)
    return invert(covariance, steps=np.where(widened, narrow, np.spacing(largest)))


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
