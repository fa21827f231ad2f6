"""Ordering points by repeated median splits, all runs of one length at a time."""

import numpy as np

from .._backends import LIGHT, Array, Backend
from .._backends.language import INFINITY, prefetch, record
from .frame import Projection
from .tree import LOOK_AHEAD

#: A key is a position along the split column, above a row number of this many bits.
ROW_BITS = 31
_ROW_MASK = (1 << ROW_BITS) - 1
_STEPS = 2.0**31
#: A split chooses its column from this many points.
_SPLIT_SAMPLE = 32


@record
class Splits:
    """For each run of `2**shift` keys, the column to split and the grid that its keys use."""

    shift: int
    #: How many leading columns may be chosen.
    choices: int
    column: Array
    origin: Array
    resolution: Array


def _choose_split(
    run: int, splits: Splits, projection: Projection, keys: Array, count: int
) -> None:
    start = run << splits.shift
    stop = min(start + (1 << splits.shift), count)
    stride = (stop - start) // _SPLIT_SAMPLE + 1
    widest = -1.0
    for k in range(splits.choices):
        low = INFINITY
        high = -INFINITY
        total = 0.0
        squares = 0.0
        seen = 0.0
        pivot = 0.0
        for at in range(start, stop, stride):
            value = projection.coordinate(keys[at] & _ROW_MASK, k)
            if value == value:
                pivot = pivot if seen > 0.0 else value
                low = min(low, value)
                high = max(high, value)
                total += value - pivot
                squares += (value - pivot) * (value - pivot)
                seen += 1.0
        spread = squares - total * total / max(seen, 1.0)
        if spread > widest or k == 0:
            widest = spread
            splits.column[run] = k
            splits.origin[run] = low
            splits.resolution[run] = 0.5 * _STEPS / max(high - low, 1e-200)


def _make_key(at: int, splits: Splits, projection: Projection, keys: Array, count: int) -> None:
    run = at >> splits.shift
    row = keys[at] & _ROW_MASK
    soon = keys[min(at + LOOK_AHEAD, count - 1)] & _ROW_MASK
    prefetch(projection.points, soon * projection.columns + splits.column[run])
    value = projection.coordinate(row, int(splits.column[run]))
    steps = (value - splits.origin[run]) * splits.resolution[run] + 0.25 * _STEPS
    keys[at] = (int(min(steps, _STEPS) if steps > 0.0 else 0.0) << ROW_BITS) | row


def median_order(
    backend: Backend, projection: Projection, count: int, width: int, choices: int
) -> Array:
    """Return keys in which each aligned run of `width * 2**k` rows is one cell of a k-d tree."""
    xp = backend.xp
    keys = xp.arange(count, dtype=np.int64)
    most = count // width + 1
    tables = xp.empty(most, np.int32), xp.empty(most), xp.empty(most)
    for shift in range((count - 1).bit_length(), width.bit_length() - 1, -1):
        splits, length = Splits(shift, choices, *tables), 1 << shift
        whole = count // length * length
        arguments = splits, projection, keys, count
        backend.launch(_choose_split, -(-count // length), *arguments, grain=32768 // choices + 1)
        backend.launch(_make_key, count, *arguments, grain=LIGHT // 4)
        if whole:
            backend.split(keys[:whole].reshape(-1, length), length // 2)
        if count - whole > length // 2:
            backend.split(keys[whole:].reshape(1, -1), length // 2)
    return keys
