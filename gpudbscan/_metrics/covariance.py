"""The covariance of a matrix where it lives, with the same bits on every backend.

A matrix product adds in an order of its own, so it is given only sums that it cannot round. Each
value, less its column's centre, is rounded to 48 bits of the column's range and cut into three
whole *digits* of 16 bits. The products of the digits add up exactly, in any order.
"""

from typing import NamedTuple

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend, serial_blas
from gpudbscan._backends.extremes import column_extremes
from gpudbscan._backends.language import difference, double, record
from gpudbscan._backends.sampling import sample_rows

from .contract import exact_difference

#: So many products of two digits add up to less than 2**53.
_MOST_ROWS = 1 << 21
_OVERFLOWS = "the covariance of X overflows; scale its columns down"


class Spread(NamedTuple):
    covariance: np.ndarray
    #: Each column's largest magnitude, or 0 if it is constant.
    largest: np.ndarray
    #: Marks the columns that have fractions, and yet no more bits than a float32.
    fits_float32: np.ndarray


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


@np.errstate(over="ignore", invalid="ignore")
def measure_spread(backend: Backend, X: Array) -> Spread:
    """X is on the backend, and has at least two rows."""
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
    has_fraction, exceeds_float32 = backend.to_host(seen)
    largest = np.abs(wide).max(axis=0) * reach.any(axis=0)
    return Spread(covariance, largest, has_fraction & ~exceeds_float32)


def _joined(sums: np.ndarray) -> np.ndarray:
    """Join the rows for the three digits of each column. The last row stays."""
    high, middle, low = np.split(sums[:-1].astype(np.float64), 3)
    return np.vstack([high * 2.0**32 + (middle * 2.0**16 + low), sums[-1]])
