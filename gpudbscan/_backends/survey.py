"""What the host learns of an array without copying it: a sample, and the range of its values.

A sample only guides the work, and decides no label.
"""

import functools
from typing import NamedTuple

import numpy as np

from .contract import LIGHT, Backend
from .language import Array, double, small_integers
from .teams import member, members, teamwork

_GOLDEN_STEP = 0.6180339887498949
#: The matrix is read in *lines*: the fewest whole rows that hold `_LINE` values. The same place in
#: any line is then in one column, and long lines vectorise however few the columns are. One pass
#: turns each *strip* of `_STRIP` lines into a line of minima and a line of maxima.
_LINE, _STRIP = 256, 64
#: The host finishes the job once so few values are left.
_FEW_VALUES = 1 << 15
#: The values that one team checks.
_CHECKED = 1024
#: The limits on a sample. Within them, it takes one in `_ROWS_PER_SAMPLED` rows of wide input.
_FEWEST_ROWS, _MOST_ROWS, _FEWEST_VALUES, _MOST_VALUES = 16, 256, 1 << 12, 1 << 19
_ROWS_PER_SAMPLED = 16


@functools.lru_cache(maxsize=64)
def spread_rows(count: int, size: int) -> np.ndarray:
    """Return `size` ascending numbers below `count`, or all of them if there are no more.

    They are taken at golden-ratio steps, which fall in with no period of the input. The array is
    cached, so callers must not change it.
    """
    if count <= size:
        return np.arange(count)
    return np.sort(np.arange(size) * _GOLDEN_STEP % 1 * count).astype(np.intp)


def sample_rows(backend: Backend, array: Array, size: int) -> Array:
    """Return a copy of the `spread_rows` of an array, still on the backend."""
    return array.take(backend.xp.asarray(spread_rows(len(array), size)), axis=0)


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
        arguments, grain = (X, X.size, line, part, parts, out), 4 * LIGHT // (part * _STRIP)
        backend.launch(_reduce_strip, strips * parts, *arguments, grain=grain)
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


@small_integers
@teamwork
def _check_values(
    item: int, values: Array, count: int, least: float, most: float, bad: Array
) -> None:
    outside = 0
    for at in range(item * _CHECKED + member(), min((item + 1) * _CHECKED, count), members()):
        value = double(values[at])
        # Without a branch, the loop is vectorised.
        outside += 1 - (int(value >= least) & int(value <= most))
    if outside:
        bad[0] = True


def all_between(backend: Backend, values: Array, least: float, most: float) -> bool:
    """Tell whether all values are from `least` to `most`. NaN is not."""
    bad, items = backend.xp.zeros(1, bool), -(-values.size // _CHECKED)
    arguments = values, values.size, least, most, bad
    backend.launch(_check_values, items, *arguments, grain=4 * LIGHT // _CHECKED)
    return not bool(bad[0])


class Overview(NamedTuple):
    """Host arrays in the points' dtype. The sample shows what is usual, and may miss anything."""

    rows: int
    sample: np.ndarray
    #: The sample, with each column sorted.
    ascending: np.ndarray
    #: The lowest and the highest value in each column of all points, as two rows.
    extremes: np.ndarray


def survey(backend: Backend, points: Array) -> Overview:
    """Look at all points, with one transfer from the device."""
    xp, (count, columns) = backend.xp, points.shape
    wanted = max(count // _ROWS_PER_SAMPLED, _FEWEST_ROWS, _FEWEST_VALUES // columns)
    picked = spread_rows(count, min(wanted, _MOST_ROWS, _MOST_VALUES // columns + 4))
    outline = with_same_extremes(backend, points)
    if outline is points:
        rows = backend.to_host(points)
        sample = rows.take(picked, axis=0)
    else:
        both = xp.empty((len(picked) + len(outline), columns), points.dtype)
        points.take(xp.asarray(picked), axis=0, out=both[: len(picked)])
        xp.copyto(both[len(picked) :], outline)  # Unlike `concatenate`, it needs no GPU kernel.
        rows = backend.to_host(both)
        sample = rows[: len(picked)]
    extremes = host_extremes(rows)
    sample = np.asfortranarray(sample) if columns < 32 else sample  # Long axes reduce faster.
    if np.isnan(sample[:, 0]).any():
        sample, extremes = np.nan_to_num(sample), np.nan_to_num(extremes)
    return Overview(count, sample, np.sort(sample, axis=0), extremes)
