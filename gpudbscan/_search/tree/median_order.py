"""Ordering points by repeated median splits, all segments of one length at a time."""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import INFINITY, record
from gpudbscan._backends.simd import first_bit, prefetch
from gpudbscan._backends.teams import member, members, pooled, pooled_least, teamwork

from ..contract import LOOK_AHEAD
from ..coordinates import Projection

#: A split chooses its column from this many points.
_SPLIT_SAMPLE = 32
#: Where there are groups, they take this many of the top bits of a step.
_GROUP_BITS = 11


@record
class Splits:
    """For each segment of `2**shift` keys, the column to split, and a grid along it.

    From the top, a key holds its segment's number, a step on that grid, and a row number.
    """

    shift: int
    step_bits: int
    row_bits: int
    #: How many leading columns may be chosen.
    choices: int
    column: Array
    origin: Array
    resolution: Array
    #: Rows that exceed this in the same columns form a *group*, which stays in one stretch of keys.
    #: A few rows with a fill value would otherwise stretch the boxes of as many leaves.
    far: float

    def group(self, projection: Projection, row: int) -> int:
        code = 0
        for k in range(self.choices):
            if abs(projection.coordinate(row, k)) > self.far:
                code = (37 * code + k + 1) % ((1 << _GROUP_BITS) - 1)
        return code

    def row(self, key: int) -> int:
        return key & ((1 << self.row_bits) - 1)


@teamwork
def _choose_split(
    segment: int, splits: Splits, projection: Projection, keys: Array, count: int
) -> None:
    start = segment << splits.shift
    stop = min(start + (1 << splits.shift), count)
    stride = (stop - start) // _SPLIT_SAMPLE + 1
    widest = -INFINITY
    column = 0
    origin = 0.0
    extent = 0.0
    for k in range(member(), splits.choices, members()):
        low = INFINITY
        high = -INFINITY
        total = 0.0
        squares = 0.0
        seen = 0.0
        pivot = 0.0
        for at in range(start, stop, stride):
            value = projection.coordinate(splits.row(keys[at]), k)
            if value == value:
                pivot = pivot if seen > 0.0 else value
                low = min(low, value)
                high = max(high, value)
                total += value - pivot
                squares += (value - pivot) * (value - pivot)
                seen += 1.0
        spread = squares - total * total / max(seen, 1.0)
        if spread > widest:
            widest = spread
            column = k
            origin = low
            extent = high - low
    winners = pooled(int(-widest == pooled_least(-widest)) << member())
    if member() == first_bit(winners):
        splits.column[segment] = column
        splits.origin[segment] = origin
        splits.resolution[segment] = 0.5 * (1 << splits.step_bits) / max(extent, 1e-200)


def _make_key(at: int, splits: Splits, projection: Projection, keys: Array, count: int) -> None:
    segment = at >> splits.shift
    row = splits.row(keys[at])
    soon = splits.row(keys[min(at + LOOK_AHEAD, count - 1)])
    prefetch(projection.points, soon * projection.columns + splits.column[segment])
    value = projection.coordinate(row, int(splits.column[segment]))
    last = (1 << splits.step_bits) - 1.0
    steps = (value - splits.origin[segment]) * splits.resolution[segment] + 0.25 * last
    step = int(min(steps, last) if steps > 0.0 else 0.0)
    if splits.far < INFINITY and splits.step_bits > _GROUP_BITS:
        step = ((splits.group(projection, row) << splits.step_bits) | step) >> _GROUP_BITS
    keys[at] = (((segment << splits.step_bits) | step) << splits.row_bits) | row


def median_order(
    backend: Backend,
    projection: Projection,
    keys: Array,
    row_bits: int,
    width: int,
    choices: int,
    far: float,
) -> None:
    """Reorder row numbers so that each aligned `width * 2**k` of them are a cell of a k-d tree.

    They become keys, whose lowest `row_bits` still hold the row number.
    """
    xp, count = backend.xp, len(keys)
    most = count // width + 1
    tables = xp.empty(most, np.int32), xp.empty(most), xp.empty(most)
    for shift in range((count - 1).bit_length(), width.bit_length() - 1, -1):
        step_bits = min(63 - row_bits - ((count - 1) >> shift).bit_length(), 31)
        splits, length = Splits(shift, step_bits, row_bits, choices, *tables, far), 1 << shift
        arguments = splits, projection, keys, count
        backend.launch(_choose_split, -(-count // length), *arguments, grain=32768 // choices + 1)
        backend.launch(_make_key, count, *arguments, grain=LIGHT // 4)
        backend.split(keys, length)
