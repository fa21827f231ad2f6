"""The tile engine, for any number of columns.

Points are ordered by repeated median splits, so that leaves are compact and their boxes rule
out most tiles. Wide data is first rotated onto its principal axes: most of a distance then lies
in the leading columns, and a tile can be abandoned after those.
"""

from typing import Any

import numpy as np

from .._backends import LIGHT, Array, Backend
from .._backends.language import count_bits, fetch_add, prefetch, record, step
from .._metrics.base import SQUARE_NORM, Embedding
from .base import INFINITY, PairScan
from .frame import Band, Frame, Projection, spread_rows
from .pairs import Pairs
from .product import product_screen
from .tree import LOOK_AHEAD
from .tree_engine import TreeEngine
from .walk import Ranges

_ROW_BITS = 31
_ROW_MASK = (1 << _ROW_BITS) - 1
_STEPS = 2.0**31
#: A split looks at this many points, and after a rotation at only this many leading columns.
_SPLIT_SAMPLE, _SPLIT_COLUMNS = 32, 32
_PROBES = 32
#: Storing a pair for each point takes as long as it saves on this many columns of each tile.
_COLUMNS_PER_PAIR = 300
#: Setting up the graph takes as long as storing this many pairs.
_SET_UP_PAIRS = 2500
_ROTATE_FROM = 32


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
    keys[at] = (int(min(steps, _STEPS) if steps > 0.0 else 0.0) << _ROW_BITS) | row


def _median_order(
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


def _gather(item: int, projection: Projection, rows: Array, out: Array) -> None:
    for k in range(projection.columns):
        out[item * projection.columns + k] = projection.coordinate(int(rows[item]), k)


def _in_frame(backend: Backend, projection: Projection, rows: Array) -> Array:
    out = backend.xp.empty((len(rows), projection.columns))
    backend.launch(_gather, len(rows), projection, rows, out, grain=LIGHT // projection.columns + 1)
    return out


def _count_tiles(item: int, pairs: Pairs, probes: Array, groups: int, tiles: Array) -> None:
    """Count the leaves, of one operation's worth, whose boxes come near a probed leaf's."""
    tree = pairs.references
    probe = item // groups
    first = (item - probe * groups) * step(tree.width)
    near = pairs.reachable(tree.low, tree.high, first, tree, int(probes[probe]), pairs.outer)
    if near:
        fetch_add(tiles, 0, count_bits(near))


class TileEngine(TreeEngine):
    width, row_bits, most_narrowing = 64, _ROW_BITS, 8

    def __init__(self, frame: Frame, X: Array, embedding: Embedding) -> None:
        backend, (count, columns) = frame.backend, embedding.points.shape
        # At worst a leaf meets every point in every column; up to a few columns it never does.
        work = self.width * columns * min(count, 8 ** min(columns, 12))
        self.grain = min((1 << 27) // work + 1, 256)
        self.axes: Array = None
        plain = frame.metric.norm == SQUARE_NORM and frame.dtype == np.float32 and not frame.sets
        if plain and columns >= _ROTATE_FROM and count >= 16 * columns + 2048:
            picked = backend.xp.asarray(spread_rows(count, 2 * columns + 1024))
            sample = _in_frame(backend, frame.project(embedding.points), picked)
            backend.each(self._find_axes, [(backend, backend.to_host(sample))])
        super().__init__(frame, X, embedding)

    def _find_axes(self, job: tuple[Backend, np.ndarray]) -> None:
        backend, sample = job[0], np.nan_to_num(job[1])
        sample -= sample.mean(axis=0)
        self.axes = backend.xp.asarray(np.linalg.eigh(sample.T @ sample)[1][:, ::-1].copy())

    def _rotated(self, projection: Projection) -> Projection:
        """Rotate in float64, so that rounding to float32 stays the only error that counts."""
        backend, xp = self.backend, self.backend.xp
        count, columns = projection.points.shape
        rotated = xp.empty((count, columns), np.float32)

        def rotate(rows: slice) -> None:
            part = _in_frame(backend, projection, xp.arange(rows.start, rows.stop))
            rotated[rows] = part @ self.axes

        backend.each(rotate, backend.chunks(count, 16 * columns))
        return self.frame.project(rotated, already=True)

    def _arrange(self, points: Array) -> tuple[Projection, Array, int]:
        projection = self.frame.project(points)
        if self.axes is not None:
            projection = self._rotated(projection)
        choices = self.frame.dims if self.axes is None else _SPLIT_COLUMNS
        keys = _median_order(self.backend, projection, len(points), self.width, choices)
        return projection, keys, -(-len(points) // self.width)

    def _ranges(self, landmarks: Any, band: Band, same: bool) -> Ranges:
        """Give each leaf its own sixteen leaves first, where it has some, and then all others."""
        xp = self.backend.xp
        bounds = xp.zeros((landmarks, 6), np.int32)
        bounds[:, 3:] = self.landmarks
        if same:
            start = xp.arange(landmarks, dtype=np.int32)[:, None] & -16
            bounds[:, 1:3] = start
            bounds[:, 3:5] = xp.minimum(start + 16, landmarks)
        return Ranges(bounds, 3)

    def pairs_worth_keeping(self) -> float:
        """Estimate from a few leaves what a search costs, in units of storing one pair."""
        backend, xp, leaves = self.backend, self.backend.xp, self.layout.levels[0]
        probes, tiles = xp.asarray(spread_rows(leaves, _PROBES)), xp.zeros(1, np.int32)
        groups = -(-leaves // backend.lanes(self.width))
        backend.launch(_count_tiles, len(probes) * groups, self.pairs, probes, groups, tiles)
        columns = int(tiles[0]) / len(probes) * self.frame.dims
        return (columns / _COLUMNS_PER_PAIR - 1) * self.references.count - _SET_UP_PAIRS

    def pair_scans(self) -> list[PairScan]:
        screen = product_screen(self)
        return super().pair_scans() if screen is None else screen.pair_scans()
