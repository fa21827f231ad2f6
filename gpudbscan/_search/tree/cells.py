"""The cell engine, for one to three columns.

Points are sorted by grid cell, and along a Morton curve inside a cell. A cell is a little wider
than eps, so neighbours lie in the 1, 3 or 9 adjacent runs of cells, and each run is a range of
leaves. The grid only proposes: cell walls never decide a pair.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from gpudbscan._algorithm.dbscan.dense_bins import Thinned
from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import Constant, constant, device, prefetch, record
from gpudbscan._metrics.contract import Embedding

from ..contract import MOST_QUERIES, Engine
from .boxes import LOOK_AHEAD, BoxTree
from .cell_runs import CellRuns, SortedKeys, find_ranges
from .coordinates import Band, Projection, ScreenCoordinates
from .index import TreeEngine
from .walk import Ranges

_MOST_FINE_BITS = 8
#: A team takes the queries of several leaves only while there are enough teams to fill a GPU.
_FEWEST_TEAMS, MOST_LEAVES_PER_TEAM = 1 << 15, 8


class Grid(NamedTuple):
    """The cells over the frame's sample. Points beyond them fall into the outermost cells."""

    origin: list[float]
    counts: list[int]
    side: float
    #: Bits of each axis that place a point inside its cell.
    fine_bits: int
    row_bits: int
    #: How many times wider than needed the cells had to be for a key to fit in 63 bits.
    coarsening: float


def fit_grid(frame: ScreenCoordinates, embedding: Embedding) -> Grid:
    row_bits = (max(len(embedding.points), MOST_QUERIES) - 1).bit_length()
    room = 2.0 ** (62 - row_bits) / (1 if frame.sets is None else len(frame.sets.eps))
    low, high = frame.sample_box
    # The margin covers the rounding of a cell number.
    side = needed = min(frame.band(embedding.error, frame.eps).outer * 1.01, 1e300)
    while True:
        counts = [int(1.5 * (b - a) / side) + 4 for a, b in zip(low, high, strict=True)]
        excess = math.prod(map(float, counts)) / room
        if excess <= 1:
            break
        side *= 2 if excess < 1e9 else 256
    origin = [
        middle + (a + b - count * side) / 2
        for middle, a, b, count in zip(frame.middle.tolist(), low, high, counts, strict=True)
    ]
    fine_bits = min(int(-math.log2(excess)) // frame.columns, _MOST_FINE_BITS)
    return Grid(origin, counts, side, fine_bits, row_bits, side / needed)


@record
class KeyRule:
    origin: Array
    counts: Array
    #: Fine steps in one unit of the frame.
    resolution: float
    fine_bits: int
    row_bits: int
    #: Whether only the `count` points of `rows` are indexed. If not, any int64 array will do.
    listed: Constant
    rows: Array
    count: int


@device
def _spread(byte: int, columns: int) -> int:
    """Move the bits of a byte `columns` places apart."""
    if columns == 1:
        return byte
    byte = (byte | byte << 4 * (columns - 1)) & (0x0F0F if columns == 2 else 0x00F00F)
    byte = (byte | byte << 2 * (columns - 1)) & (0x3333 if columns == 2 else 0x0C30C3)
    return (byte | byte << (columns - 1)) & (0x5555 if columns == 2 else 0x249249)


def _make_key(at: int, projection: Projection, rule: KeyRule, keys: Array) -> None:
    row = at
    if rule.listed:
        row = rule.rows[at]
        soon = rule.rows[min(at + LOOK_AHEAD, rule.count - 1)]
        prefetch(projection.points, soon * projection.columns)
    cell = int(projection.set_of_row[row]) if projection.grouped else 0
    fine = 0
    for k in range(projection.columns):
        offset = projection.coordinate(row, k + projection.grouped) - rule.origin[k]
        count = rule.counts[k]
        last = (count << rule.fine_bits) - 1.0
        place = int(min(offset * rule.resolution, last) if offset > 0.0 else 0.0)
        cell = cell * count + (place >> rule.fine_bits)
        fine |= _spread(place & ((1 << rule.fine_bits) - 1), projection.columns) << k
    keys[at] = (((cell << (rule.fine_bits * projection.columns)) | fine) << rule.row_bits) | row


class CellEngine(TreeEngine):
    # Joining cores finds few pairs here, so all are seeds and one step finishes the expansion.
    seed_share = 1.0
    width, grain, most_narrowing = 32, 256, 3

    def __init__(
        self,
        frame: ScreenCoordinates,
        X: Array,
        embedding: Embedding,
        grid: Grid,
        thinned: Thinned | None,
    ) -> None:
        self.grid, self.row_bits, self.thinned = grid, grid.row_bits, thinned
        super().__init__(frame, X, embedding)
        if thinned is not None:
            self.references.stand_ins = thinned.stand_ins

    def aimed_at(self, X: Array) -> Engine:
        assert self.thinned is None, "a thinned index serves only its own clustering"
        return super().aimed_at(X)

    def narrowed(self, eps: float) -> Engine | None:
        return super().narrowed(eps) if self.thinned is None else None

    def crowded(self, enough: int) -> Array:
        if self.thinned is None:
            return super().crowded(enough)
        return self.thinned.cores(self.backend, self.references)

    def _arrange(self, points: Array) -> tuple[Projection, Array]:
        xp, inline, grid = self.backend.xp, self.backend.inline, self.grid
        projection = self.frame.project(points)
        keys = xp.empty(len(points if self.thinned is None else self.thinned.rows), np.int64)
        rule = KeyRule(
            inline(np.array(grid.origin)),
            inline(np.array(grid.counts)),
            2**grid.fine_bits / grid.side,
            grid.fine_bits,
            grid.row_bits,
            constant(self.thinned is not None),
            keys if self.thinned is None else self.thinned.rows,
            len(keys),
        )
        self.backend.launch(_make_key, len(keys), projection, rule, keys)
        self.backend.sort(keys)
        return projection, keys

    def _lay_out(self, X: Array, embedding: Embedding) -> tuple[BoxTree, Array]:
        """Keep only the first and last key of each leaf, unless runs are read directly."""
        layout, keys = super()._lay_out(X, embedding)
        if self.backend.direct_leaves:
            return layout, keys
        ends = self.backend.xp.empty(2 * layout.sizes[0], np.int64)
        ends[::2], ends[-1] = keys[:: self.width], keys[-1]
        ends[1:-1:2] = keys[self.width - 1 : -1 : self.width]
        return layout, ends

    def _ranges(self, queries: BoxTree, keys: Array, band: Band) -> tuple[Ranges, Any]:
        backend, grid = self.backend, self.grid
        everything, idle = super()._ranges(queries, keys, band)
        if band.outer > grid.side:  # New queries can bring a wider band than the cells allow.
            return everything, idle
        strides = [math.prod(grid.counts[k:]) for k in range(1, len(grid.counts))]
        steps = [sum(moves) - 1 for moves in itertools.product(*((-s, 0, s) for s in strides))]
        cell = 1 << (grid.fine_bits * self.frame.columns + grid.row_bits)
        runs = CellRuns(
            SortedKeys(keys, len(keys)),
            SortedKeys(self.keys, len(self.keys)),
            np.int64(cell),
            backend.inline(np.array(steps, np.int64) * cell),
            backend.direct_leaves,
            min(queries.sizes[0] // _FEWEST_TEAMS + 1, MOST_LEAVES_PER_TEAM),
            backend.xp.empty(queries.order.size if backend.direct_leaves else 0, np.int32),
        )
        bounds = backend.xp.empty(2 * len(steps) * queries.sizes[0], np.int32)
        leaves = self.layout.sizes[0]
        ranges = Ranges(len(steps), True, bounds, queries.sizes[0], leaves, leaves)
        batch, keys_per_leaf = (
            backend.lane_count(256),
            constant(self.width if backend.direct_leaves else 2),
        )
        items = -(-queries.sizes[0] // batch) * len(steps)
        backend.launch(find_ranges, items, runs, keys_per_leaf, batch, ranges, grain=LIGHT // 256)
        return ranges, runs if backend.direct_leaves else idle
