"""The lowest and highest value in each column of a matrix, in one pass over it."""

import numpy as np

from .contract import LIGHT, Backend
from .language import Array, small_integers

#: The matrix is read in *lines*: the fewest whole rows that hold `_LINE` values. The same place in
#: any line is then in one column, and long lines vectorise however few the columns are. One pass
#: turns each *strip* of `_STRIP` lines into a line of minima and a line of maxima.
_LINE, _STRIP = 256, 64
#: The host finishes the job once so few values are left.
_FEW_VALUES = 1 << 15


@small_integers
def _reduce_strip(
    item: int, values: Array, size: int, line: int, part: int, parts: int, out: Array
) -> None:
    """Find the extremes, over the lines of one strip, of `part` consecutive places in a line.

    A line has `line` values, which make `parts` such parts. NaN loses to any number.
    """
    strip = item // parts
    first = (item - strip * parts) * part
    stop = min(first + part, line)
    lows = 2 * strip * line
    highs = lows + line
    for n in range(_STRIP):
        at = min((strip * _STRIP + n) * line, size - line)  # The last lines may overlap.
        for k in range(first, stop):
            value = values[at + k]
            low = out[lows + k] if n else value
            high = out[highs + k] if n else value
            out[lows + k] = value if (value < low) | (low != low) else low
            out[highs + k] = value if (value > high) | (high != high) else high


def with_same_extremes(backend: Backend, X: Array) -> Array:
    """Return a few rows, still on the backend, whose columns have the extremes of those of X."""
    columns = X.shape[1]
    line, part = -(-_LINE // columns) * columns, backend.lane_count(_LINE)
    while X.size > max(_FEW_VALUES, 4 * line):
        strips, parts = -(-X.size // (line * _STRIP)), -(-line // part)
        out = backend.xp.empty((2 * strips * line // columns, columns), X.dtype)
        grain = 4 * LIGHT // (part * _STRIP)
        backend.launch(
            _reduce_strip, strips * parts, X, X.size, line, part, parts, out, grain=grain
        )
        X = out
    return X


def host_extremes(rows: np.ndarray) -> np.ndarray:
    """Return each column's lowest and highest value as two rows. NaN is ignored if it can be."""
    # NumPy reduces quickly only along the contiguous axis, so that is to be the long one.
    rows = np.asfortranarray(rows) if rows.shape[1] < 32 else rows
    return np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)])


def column_extremes(backend: Backend, X: Array) -> np.ndarray:
    """Return the `host_extremes` of a C-contiguous matrix on the backend."""
    return host_extremes(backend.to_host(with_same_extremes(backend, X)))
