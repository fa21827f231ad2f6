"""The tile engine, for any number of columns.

Points are ordered by repeated median splits, so that leaves are compact and their boxes rule
out most tiles. Wide data is first rotated onto its principal axes.
"""

import math

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import fetch_add, replaced
from gpudbscan._backends.simd import count_bits, lane_count
from gpudbscan._backends.survey import spread_rows, survey
from gpudbscan._backends.teams import member, members, teamwork
from gpudbscan._metrics.contract import Embedding

from ..contract import NeighbourVisitor, References
from ..coordinates import Projection, ScreenCoordinates, typical_gap
from ..coordinates.voids import close_voids, usual_lengths
from .index import Side, TreeIndex, TreeSearch, screened_bound
from .integer_screen import IntegerScreen, integer_screen
from .median_order import median_order
from .pair_test import PairTest
from .rotation import AXES_PER_STEP, Rotation, axes_worth_finding, fit_rotation, sample_rows
from .tensor_screen import tensor_screen
from .walk import Screen

#: To guide the splits, voids are narrowed to twice this many times the length of the usual values.
_VOID_MARGIN = 4
#: The cost of a search is estimated from this many leaves.
_PROBES = 32
#: Storing a pair for each point takes as long as it saves on this many columns of each tile.
_COLUMNS_PER_PAIR = 300
#: The same where the tiles are screened in 16-bit integers.
_INTEGER_COLUMNS_PER_PAIR = 700
#: The same on tensor cores, in bytes of the tile's factors.
_FACTOR_BYTES_PER_PAIR = 160_000
#: Tensor cores screen tiles at least this many times as fast as the plain screen.
_TENSOR_SPEED = 8
#: Finding a pair's distance takes as long as storing the pair for each so many columns.
_COLUMNS_PER_MEASUREMENT = 60
#: Setting up the graph takes as long as storing this many pairs.
_SET_UP_PAIRS = 2500


@teamwork
def _gather(item: int, projection: Projection, rows: Array, out: Array) -> None:
    for k in range(member(), projection.columns, members()):
        out[item * projection.columns + k] = projection.coordinate(int(rows[item]), k)


def _projected(backend: Backend, projection: Projection, rows: Array) -> Array:
    out = backend.xp.empty((len(rows), projection.columns))
    backend.launch(_gather, len(rows), projection, rows, out, grain=LIGHT // projection.columns + 1)
    return out


def _choose_rotation(coordinates: ScreenCoordinates, points: Array) -> Rotation | None:
    backend, axes = coordinates.backend, axes_worth_finding(*points.shape)
    if not axes or not coordinates.is_euclidean or coordinates.sets:
        return None
    picked = backend.xp.asarray(spread_rows(len(points), sample_rows(axes)))
    sample = _projected(backend, coordinates.project(points), picked)
    return fit_rotation(backend, backend.to_host(sample), axes)


def _count_tiles(
    item: int, pair_test: PairTest, columns: int, probes: Array, groups: int, tiles: Array
) -> None:
    """Count the leaves, of one operation's worth, whose boxes come near a probed leaf's."""
    tree = pair_test.references
    probe = item // groups
    first = (item - probe * groups) * lane_count(tree.width)
    leaf = int(probes[probe])
    near = pair_test.reachable(tree.low, tree.high, first, tree, leaf, columns, pair_test.outer)
    if near:
        fetch_add(tiles, 0, count_bits(near))


class TileIndex(TreeIndex):
    """A tree over rows in the order of a k-d tree."""

    engine = "tile"
    width, most_narrowing = 64, 8

    def __init__(
        self, coordinates: ScreenCoordinates, X: Array, embedding: Embedding, rows: Array | None
    ) -> None:
        backend, (count, columns) = coordinates.backend, embedding.points.shape
        if columns >= backend.thresholds.integer_screen_columns:
            self.width = backend.thresholds.integer_screen_leaf
        # At worst a leaf meets every point in every column; up to a few columns it never does.
        work = self.width * columns * min(count, 8 ** min(columns, 12))
        self.grain = min((1 << 27) / work, 256)
        self.rotation = _choose_rotation(coordinates, embedding.points)
        super().__init__(coordinates, X, embedding, rows)
        outer = screened_bound(coordinates, coordinates.band(coordinates.eps, embedding).outer)
        self.tensors = tensor_screen(coordinates, self.references.boxes, float(outer))
        # Beside a 64-bit copy of the input, rounded points pass the bound on memory by less than a
        # byte for each value. That has to come out of the scratch.
        has_room = embedding.copies_in(X).itemsize < 8 or count * columns <= backend.budget
        self.integers: IntegerScreen | None = None
        self._is_to_round = has_room

    def _rotated(self, rotation: Rotation, projection: Projection, in_place: bool) -> Projection:
        """Rotate in float64, so that rounding to float32 stays the only error that counts."""
        backend, xp = self.backend, self.backend.xp
        count, columns = projection.points.shape
        rotated = projection.points if in_place else xp.empty((count, columns), np.float32)

        def rotate(rows: slice) -> None:
            part = _projected(backend, projection, xp.arange(rows.start, rows.stop))
            rotation.apply(part, rotated[rows])

        backend.each(rotate, backend.chunks(count, 16 * columns))
        return self.coordinates.project(rotated, already=True)

    def _sort(self, embedding: Embedding, rows: Array | None) -> tuple[Projection, Array]:
        backend, coordinates, points = self.backend, self.coordinates, embedding.points
        projection = coordinates.project(points)
        if self.rotation is not None:
            projection = self._rotated(self.rotation, projection, in_place=embedding.disposable)
        choices = coordinates.dims if self.rotation is None else AXES_PER_STEP
        keys = backend.xp.arange(len(points), dtype=np.int64) if rows is None else rows.copy()
        guide, far = self._guide(projection)
        median_order(backend, guide, keys, coordinates.row_bits, self.width, choices, far)
        return projection, keys

    def _guide(self, projection: Projection) -> tuple[Projection, float]:
        """Return the points that guide the splits, and from where on they lie beyond a void.

        Only float64 points without a radius still have voids.
        """
        backend, metric, points = self.backend, self.coordinates.metric, projection.points
        if self.coordinates.eps < math.inf or self.coordinates.dtype == np.float32:
            return projection, math.inf
        seen = survey(backend, points)
        gap = typical_gap(metric, seen)
        margin = max(gap, _VOID_MARGIN * float(usual_lengths(seen).max()))
        closed, voids = close_voids(backend, metric, Embedding(None, points), seen, gap, margin)
        if voids is None:
            return projection, math.inf
        middle = survey(backend, closed.points).ascending[len(seen.sample) // 2]
        guide = self.coordinates.project(closed.points, already=True)
        return replaced(guide, centre=backend.inline(middle.copy())), margin

    def screen(self, queries: Side) -> Screen:
        if (own := self.tensors or self.integers) is None:
            return super().screen(queries)
        is_own = queries is self.references
        return own if is_own else own.for_queries(self.coordinates, queries.boxes)

    def search(self, eps: float, queries: Array | None = None) -> TreeSearch:
        if self._is_to_round:  # Not before now, when the embedding has been freed to make room.
            self.integers = integer_screen(self.coordinates, self.references.boxes)
            self._is_to_round = False
        return TileSearch(self, eps, self.side_of(queries, eps))


class TileSearch(TreeSearch):
    """A walk of the whole tree, which in many columns can cost more than storing its result."""

    def __init__(self, index: TileIndex, eps: float, queries: Side) -> None:
        super().__init__(index, eps, queries)
        self.tensors = index.tensors
        columns_per_pair = _INTEGER_COLUMNS_PER_PAIR if index.integers else _COLUMNS_PER_PAIR
        #: What one tile costs each of its queries, in stored pairs.
        self.tile_cost = index.coordinates.dims / columns_per_pair
        if self.tensors is not None:
            self.tile_cost = self.tensors.tile_bytes() / _FACTOR_BYTES_PER_PAIR
            self.grain *= _TENSOR_SPEED
        self.measuring_cost = 1.6 + index.coordinates.columns / _COLUMNS_PER_MEASUREMENT

    def pairs_worth_storing(self) -> float:
        """Estimate from a few leaves what a search costs, in units of storing one pair."""
        backend, xp, leaves = self.backend, self.backend.xp, self.boxes.sizes[0]
        probes, tiles = xp.asarray(spread_rows(leaves, _PROBES)), xp.zeros(1, np.int32)
        groups = -(-leaves // backend.lane_count(self.leaf_size))
        arguments = self.pair_test, self.screen.box_columns, probes, groups, tiles
        backend.launch(_count_tiles, len(probes) * groups, *arguments)
        pairs_per_point = int(tiles[0]) / len(probes) * self.tile_cost - 1
        return pairs_per_point * self.references.count - _SET_UP_PAIRS

    def scan_pairs(self, visitor: NeighbourVisitor, queries: Array) -> None:
        """On tensor cores, take the references in stripes that fit the card's caches."""
        ranges = self.route.ranges
        if self.tensors is not None:
            stripe = self.backend.thresholds.stripe_bytes // self.tensors.tile_bytes()
            ranges = replaced(ranges, stripe=max(stripe, 1))
        self.walk(ranges, visitor, queries, self.select(References(earlier_only=True)))
