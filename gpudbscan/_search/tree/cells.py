"""The cell engine, for one to three columns.

Points are sorted by grid cell, and along a Morton curve inside a cell. A cell is a little wider
than eps, so neighbours lie in the 1, 3 or 9 adjacent runs of cells, and each run is a range of
leaves. The grid only proposes: cell walls never decide a pair.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import Constant, constant, device, prefetch, record
from gpudbscan._metrics.contract import Embedding

from ..coordinates import Band, Projection, ScreenCoordinates
from .boxes import LOOK_AHEAD, Tree
from .cell_runs import CellRuns, NoRuns, SortedKeys, find_ranges
from .index import Route, Side, TreeIndex
from .walk import Ranges

_MOST_FINE_BITS = 8


class Grid(NamedTuple):
    """The cells over the references. Queries beyond them fall into the outermost cells."""

    origin: list[float]
    counts: list[int]
    side: float
    #: Bits of each axis that place a point inside its cell.
    fine_bits: int
    #: How many times wider than needed the cells had to be for a key to fit in 63 bits.
    coarsening: float


def fit_grid(coordinates: ScreenCoordinates, embedding: Embedding) -> Grid:
    room = 2.0 ** (62 - coordinates.row_bits) / (
        1 if coordinates.sets is None else len(coordinates.sets.eps)
    )
    low, high = coordinates.box(coordinates.extremes)
    # The margin covers the rounding of a cell number.
    side = needed = min(coordinates.band(coordinates.eps, embedding).outer * 1.01, 1e300)
    while True:
        counts = [int((b - a) / side) + 4 for a, b in zip(low, high, strict=True)]
        excess = math.prod(map(float, counts)) / room
        if excess <= 1:
            break
        side *= 2 if excess < 1e9 else 256
    origin = [
        middle + (a + b - count * side) / 2
        for middle, a, b, count in zip(coordinates.middle.tolist(), low, high, counts, strict=True)
    ]
    fine_bits = min(int(-math.log2(excess)) // coordinates.columns, _MOST_FINE_BITS)
    return Grid(origin, counts, side, fine_bits, side / needed)


@record
class KeyRule:
    """How to make a row's key: its cell's number, its place in the cell, then its row number."""

    origin: Array
    counts: Array
    #: Fine steps in one unit of the screen coordinates.
    resolution: float
    fine_bits: int
    row_bits: int
    #: Whether only the `count` points of `rows` are indexed. If not, any int64 array will do.
    subset: Constant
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
        place = int(min(offset * rule.resolution, last) if offset > 0.0 else 0.0)
        cell = cell * count + (place >> rule.fine_bits)
        fine |= _spread(place & ((1 << rule.fine_bits) - 1), projection.columns) << k
    keys[at] = (((cell << (rule.fine_bits * projection.columns)) | fine) << rule.row_bits) | row


def _widen_at_walls(leaf: int, tree: Tree, safe: Array, beyond: int, ranges: Ranges) -> None:
    """Give a leaf that is not between the `safe` corners one range, from leaf 0 to `beyond`."""
    at_wall = False
    for k in range(tree.dims):
        side = tree.offset(leaf) + k * tree.width
        at_wall = at_wall or tree.low[side] < safe[k] or tree.high[side] > safe[tree.dims + k]
    for edge in range(2 * ranges.count if at_wall else 0):
        ranges.bounds[2 * leaf * ranges.count + edge] = 0 if edge < ranges.count else beyond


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
            2**grid.fine_bits / grid.side,
            grid.fine_bits,
            self.coordinates.row_bits,
            constant(rows is not None),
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
        strides = [math.prod(grid.counts[k:]) for k in range(1, len(grid.counts))]
        steps = [sum(moves) - 1 for moves in itertools.product(*((-s, 0, s) for s in strides))]
        cell = 1 << (grid.fine_bits * self.coordinates.columns + self.coordinates.row_bits)
        direct = thresholds.direct_leaves > 0
        runs = CellRuns(
            SortedKeys(queries.keys, len(queries.keys)),
            SortedKeys(self.references.keys, len(self.references.keys)),
            np.int64(cell),
            backend.inline(np.array(steps, np.int64) * cell),
            thresholds.direct_leaves,
            min(query_leaves // thresholds.fewest_teams + 1, thresholds.most_leaves_per_team),
            backend.xp.empty(queries.boxes.order.size if direct else 0, np.int32),
        )
        bounds = backend.xp.empty(2 * len(steps) * query_leaves, np.int32)
        ranges = Ranges(len(steps), True, bounds, query_leaves, leaves, leaves)
        batch, keys_per_leaf = (
            thresholds.leaves_per_range_item,
            constant(self.width if direct else 2),
        )
        items = -(-query_leaves // batch) * len(steps)
        backend.launch(find_ranges, items, runs, keys_per_leaf, batch, ranges, grain=LIGHT // 256)
        if self.coordinates.metric.periods is not None:
            self._open_walls(queries, band, ranges)
        if direct:
            return Route(ranges, runs, runs.leaves_per_team, thresholds.cell_walk_registers)
        return Route(ranges, NoRuns(constant(1)))

    def _open_walls(self, queries: Side, band: Band, ranges: Ranges) -> None:
        """Let the leaves within eps of a periodic wall walk the whole tree, whose gaps wrap."""
        backend, coordinates = self.backend, self.coordinates
        safe = np.array([[-math.inf], [math.inf]]) * np.ones(coordinates.dims)
        inward = coordinates.extremes + np.array([[1.01], [-1.01]]) * band.outer
        safe[:, -coordinates.columns :][:, coordinates.periodic] = inward[:, coordinates.periodic]
        # A range this long is never read directly.
        beyond = ranges.reference_leaves + backend.thresholds.direct_leaves + 1
        arguments = queries.boxes.tree, backend.inline(safe), beyond, ranges
        backend.launch(_widen_at_walls, ranges.query_leaves, *arguments, grain=LIGHT // 8)
