"""The tile engine, for any number of columns.

Points are ordered by repeated median splits, so that leaves are compact and their boxes rule
out most tiles. Wide data is first rotated onto its principal axes: most of a distance then lies
in the leading columns, and a tile can be abandoned after those.
"""

import copy
from typing import Any

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend, serial_blas
from gpudbscan._backends.language import (
    count_bits,
    fetch_add,
    lane_count,
    member,
    members,
    teamwork,
)
from gpudbscan._metrics.contract import SQUARE_NORM, Embedding

from ..contract import MOST_QUERIES, PairScan
from .boxes import BoxTree
from .coordinates import Projection, ScreenCoordinates, spread_rows
from .index import TreeEngine
from .median_order import median_order
from .pair_test import PairTest
from .tensor_screen import TensorIndex, tensor_index

#: Rotating pays from this many columns on. Splits then choose among so many leading ones.
_ROTATE_FROM = _SPLIT_COLUMNS = 32
#: The cost of a search is estimated from this many leaves.
_PROBES = 32
#: Storing a pair for each point takes as long as it saves on this many columns of each tile.
_COLUMNS_PER_PAIR = 300
#: The same on tensor cores, in bytes of the tile's factors.
_FACTOR_BYTES_PER_PAIR = 160_000
#: Where all pairs are scanned on tensor cores, the references go by stripes that fit a cache.
STRIPE_BYTES = 4 << 20
#: Setting up the graph takes as long as storing this many pairs.
_SET_UP_PAIRS = 2500


@teamwork
def _gather(item: int, projection: Projection, rows: Array, out: Array) -> None:
    for k in range(member(), projection.columns, members()):
        out[item * projection.columns + k] = projection.coordinate(int(rows[item]), k)


def _in_frame(backend: Backend, projection: Projection, rows: Array) -> Array:
    out = backend.xp.empty((len(rows), projection.columns))
    backend.launch(_gather, len(rows), projection, rows, out, grain=LIGHT // projection.columns + 1)
    return out


def _principal_axes(sample: np.ndarray) -> np.ndarray:
    sample = np.nan_to_num(sample)
    sample -= sample.mean(axis=0)
    with serial_blas():
        return np.linalg.eigh(sample.T @ sample)[1][:, ::-1].copy()


def _count_tiles(
    item: int, pair_test: PairTest, columns: int, probes: Array, groups: int, tiles: Array
) -> None:
    """Count the leaves, of one operation's worth, whose boxes come near a probed leaf's."""
    tree = pair_test.references
    probe = item // groups
    first = (item - probe * groups) * lane_count(tree.width)
    near = pair_test.reachable(
        tree.low, tree.high, first, tree, int(probes[probe]), columns, pair_test.outer
    )
    if near:
        fetch_add(tiles, 0, count_bits(near))


class TileEngine(TreeEngine):
    width, most_narrowing = 64, 8
    tensors: TensorIndex | None = None

    def __init__(self, frame: ScreenCoordinates, X: Array, embedding: Embedding) -> None:
        backend, (count, columns) = frame.backend, embedding.points.shape
        # At worst a leaf meets every point in every column; up to a few columns it never does.
        work = self.width * columns * min(count, 8 ** min(columns, 12))
        self.grain = min((1 << 27) // work + 1, 256)
        self.row_bits = (max(count, MOST_QUERIES) - 1).bit_length()
        self.axes: Array = None
        plain = frame.metric.norm == SQUARE_NORM and frame.dtype == np.float32 and not frame.sets
        if plain and columns >= _ROTATE_FROM and count >= 16 * columns + 2048:
            picked = backend.xp.asarray(spread_rows(count, 2 * columns + 1024))
            sample = _in_frame(backend, frame.project(embedding.points), picked)
            self.axes = backend.xp.asarray(_principal_axes(backend.to_host(sample)))
        super().__init__(frame, X, embedding)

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

    def _arrange(self, points: Array) -> tuple[Projection, Array]:
        projection = self.frame.project(points)
        if self.axes is not None:
            projection = self._rotated(projection)
        choices = self.frame.dims if self.axes is None else _SPLIT_COLUMNS
        shape = len(points), self.row_bits, self.width
        return projection, median_order(self.backend, projection, *shape, choices)

    def _lay_out(self, X: Array, embedding: Embedding) -> tuple[BoxTree, Array]:
        """Let the keys go: only cells are looked up by theirs."""
        return super()._lay_out(X, embedding)[0], self.backend.xp.empty(0, np.int64)

    def _screen(self, queries: BoxTree) -> Any:
        if not hasattr(self, "screen"):  # The index is new.
            self.tensors = tensor_index(self.frame, self.layout, float(self.pair_test.outer))
        return super()._screen(queries) if self.tensors is None else self.tensors.screen(queries)

    def pairs_worth_keeping(self) -> float:
        """Estimate from a few leaves what a search costs, in units of storing one pair."""
        backend, xp, leaves = self.backend, self.backend.xp, self.layout.sizes[0]
        probes, tiles = xp.asarray(spread_rows(leaves, _PROBES)), xp.zeros(1, np.int32)
        groups = -(-leaves // backend.lane_count(self.width))
        arguments = self.pair_test, self.screen.box_columns, probes, groups, tiles
        backend.launch(_count_tiles, len(probes) * groups, *arguments)
        tile_cost = self.frame.dims / _COLUMNS_PER_PAIR
        if self.tensors is not None:
            tile_cost = self.tensors.tile_bytes / _FACTOR_BYTES_PER_PAIR
        pairs_per_point = int(tiles[0]) / len(probes) * tile_cost - 1
        return pairs_per_point * self.references.count - _SET_UP_PAIRS

    def pair_scans(self) -> list[PairScan]:
        striped = copy.copy(self)
        if self.tensors is not None:
            stripe = max(STRIPE_BYTES // self.tensors.tile_bytes, 1)
            striped.ranges = self._all_leaves(self.layout, stripe)
        return TreeEngine.pair_scans(striped)
