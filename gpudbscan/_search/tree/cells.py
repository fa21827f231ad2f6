"""The cell engine, for one to three columns.

Points are sorted by grid cell, and along a Morton curve inside a cell. A cell is a little wider
than eps, so neighbours lie in the 1, 3 or 9 adjacent runs of cells, and each run is a range of
leaves. The grid only proposes: cell walls never decide a pair.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import Constant, record
from gpudbscan._backends.simd import prefetch
from gpudbscan._metrics.contract import Embedding

from ..contract import LOOK_AHEAD
from ..coordinates import Band, Projection, ScreenCoordinates
from .cell_runs import CellRuns, NoRuns, SortedKeys, empty_needless_ranges, find_ranges, find_walls
from .index import Route, Side, TreeIndex
from .walk import Ranges

_MOST_FINE_BITS = 8


class Grid(NamedTuple):
    """The cells over the references. Queries beyond them fall into the outermost cells."""

    origin: list[float]
    counts: list[int]
    #: The least side of a cell, and its side in each column. Cells tile a periodic box exactly.
    side: float
    sides: list[float]
    #: Bits of each axis that place a point inside its cell.
    fine_bits: int
    #: How many times wider than needed the cells had to be for a key to fit in 63 bits.
    coarsening: float


def fit_grid(coordinates: ScreenCoordinates, embedding: Embedding) -> Grid:
    sets = 1 if coordinates.sets is None else len(coordinates.sets.eps)
    room = 2.0 ** (62 - coordinates.row_bits) / sets
    low, high = coordinates.box(coordinates.extremes)
    # The margin covers the rounding of a cell number.
    side = needed = min(coordinates.band(coordinates.eps, embedding).outer * 1.01, 1e300)
    while True:
        counts = [int((b - a) / side) + 4 for a, b in zip(low, high, strict=True)]
        excess = math.prod(map(float, counts)) / room
        if excess <= 1:
            break
        side *= 2 if excess < 1e9 else 256
    origin, sides = [], [side] * coordinates.columns
    for k, middle in enumerate(coordinates.middle.tolist()):
        if coordinates.periodic[k]:
            counts[k] = max(int((high[k] - low[k]) / side), 1)
            sides[k] = max((high[k] - low[k]) / counts[k], side)
        origin.append(middle + (low[k] + high[k] - counts[k] * sides[k]) / 2)
    fine_bits = min(int(-math.log2(excess)) // coordinates.columns, _MOST_FINE_BITS)
    return Grid(origin, counts, side, sides, fine_bits, side / needed)


@record
class KeyRule:
    """How to make a row's key: its cell's number, its place in the cell, then its row number."""

    origin: Array
    counts: Array
    #: Fine steps in one unit of the screen coordinates, for each column.
    resolution: Array
    fine_bits: int
    row_bits: int
    #: Whether only the `count` points of `rows` are indexed. If not, any int64 array will do.
    subset: Constant
    rows: Array
    count: int


def _spread(byte: int, columns: int) -> int:
    """Move the bits of a byte `columns` places apart."""
    if columns == 1:
        return byte
    byte = (byte | byte << 4 * (columns - 1)) & (0x0F0F if columns == 2 else 0x00F00F)
    byte = (byte | byte << 2 * (columns - 1)) & (0x3333 if columns == 2 else 0x0C30C3)
    return (byte | byte << (columns - 1)) & (0x5555 if columns == 2 else 0x249249)


def _make_key(at: int, projection: Projection, rule: KeyRule, keys: Array) -> None:
    row = at
    if rule.subset:
        row = rule.rows[at]
        soon = rule.rows[min(at + LOOK_AHEAD, rule.count - 1)]
        prefetch(projection.points, soon * projection.columns)
    cell = int(projection.set_of_row[row]) if projection.grouped else 0
    fine = 0
    for k in range(projection.columns):
        offset = projection.coordinate(row, k + projection.grouped) - rule.origin[k]
        count = rule.counts[k]
        last = (count << rule.fine_bits) - 1.0
        place = int(min(offset * rule.resolution[k], last) if offset > 0.0 else 0.0)
        cell = cell * count + (place >> rule.fine_bits)
        fine |= _spread(place & ((1 << rule.fine_bits) - 1), projection.columns) << k
    keys[at] = (((cell << (rule.fine_bits * projection.columns)) | fine) << rule.row_bits) | row


def _runs_around(grid: Grid, coordinates: ScreenCoordinates) -> tuple[np.ndarray, np.ndarray]:
    """Return the ascending steps from a cell to the first of each run, and the walls crossed."""
    runs, stride, periodic = [(-1, 0)], 1, coordinates.periodic.tolist()
    for k in reversed(range(coordinates.columns)):
        count, moves = grid.counts[k], [(0, 0)]
        if k < coordinates.columns - 1 and count > 1:  # A run itself covers the last axis.
            moves += [(-1, 0), (1, 0)]
        if periodic[k] and count > 2:  # Fewer cells are all adjacent anyway.
            low_wall = 1 << 2 * (k + coordinates.dims - coordinates.columns)
            moves += [(count - 1, low_wall), (1 - count, 2 * low_wall)]
        runs = [(step + by * stride, walls | wall) for step, walls in runs for by, wall in moves]
        stride *= count
    steps, crossed = zip(*sorted(runs), strict=True)
    return np.array(steps, np.int64), np.array(crossed, np.uint8)


class CellIndex(TreeIndex):
    """A tree over rows in the order of their cells."""

    engine = "cell"
    width, grain, most_narrowing = 32, 256, 3

    def __init__(
        self,
        coordinates: ScreenCoordinates,
        X: Array,
        embedding: Embedding,
        rows: Array | None,
        grid: Grid,
    ) -> None:
        self.grid = grid
        super().__init__(coordinates, X, embedding, rows)

    def _sort(self, embedding: Embedding, rows: Array | None) -> tuple[Projection, Array]:
        xp, inline, grid = self.backend.xp, self.backend.inline, self.grid
        points = embedding.points
        projection = self.coordinates.project(points)
        keys = xp.empty(len(points if rows is None else rows), np.int64)
        rule = KeyRule(
            inline(np.array(grid.origin)),
            inline(np.array(grid.counts)),
            inline(2**grid.fine_bits / np.array(grid.sides)),
            grid.fine_bits,
            self.coordinates.row_bits,
            Constant(rows is not None),
            keys if rows is None else rows,
            len(keys),
        )
        self.backend.launch(_make_key, len(keys), projection, rule, keys)
        self.backend.sort(keys)
        return projection, keys

    def _keys_to_keep(self, keys: Array) -> Array:
        """Keep only the first and last key of each leaf, unless queries read cells directly."""
        if self.backend.thresholds.direct_leaves:
            return keys
        ends = self.backend.xp.empty(2 * -(-len(keys) // self.width), np.int64)
        ends[::2], ends[-1] = keys[:: self.width], keys[-1]
        ends[1:-1:2] = keys[self.width - 1 : -1 : self.width]
        return ends

    def route(self, queries: Side, band: Band) -> Route:
        """Send each leaf of queries to the leaves that hold the cells around its own."""
        backend, grid, thresholds = self.backend, self.grid, self.backend.thresholds
        if band.outer > grid.side:  # New queries can bring a wider band than the cells allow.
            return super().route(queries, band)
        query_leaves, leaves = queries.boxes.sizes[0], self.references.boxes.sizes[0]
        steps, crossed = _runs_around(grid, self.coordinates)
        walls = find_walls(self.coordinates, band.outer, crossed)
        cell = 1 << (grid.fine_bits * self.coordinates.columns + self.coordinates.row_bits)
        direct = thresholds.direct_leaves > 0
        runs = CellRuns(
            SortedKeys(queries.keys, len(queries.keys)),
            SortedKeys(self.references.keys, len(self.references.keys)),
            np.int64(cell),
            backend.inline(steps * cell),
            walls,
            thresholds.direct_leaves,
            min(query_leaves // thresholds.fewest_teams + 1, thresholds.most_leaves_per_team),
            backend.xp.empty(queries.boxes.order.size if direct else 0, np.int32),
        )
        bounds = backend.xp.empty(2 * len(steps) * query_leaves, np.int32)
        ranges = Ranges(len(steps), True, bounds, query_leaves, leaves, leaves)
        batch = thresholds.leaves_per_range_item
        keys_per_leaf = Constant(self.width if direct else 2)
        items = -(-query_leaves // batch) * len(steps)
        backend.launch(find_ranges, items, runs, keys_per_leaf, batch, ranges, grain=LIGHT // 256)
        if walls.periodic:
            arguments = queries.boxes.tree, walls, ranges
            backend.launch(empty_needless_ranges, query_leaves, *arguments, grain=LIGHT // 64)
        if direct:
            return Route(ranges, runs, runs.leaves_per_team, thresholds.cell_walk_registers)
        return Route(ranges, NoRuns(Constant(1)))
