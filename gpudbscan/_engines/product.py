"""Screening all pairs of wide points by a float32 matrix product.

A point's *factor* is its leading columns plus the length of the rest. The distance of two
factors is at most that of their points, and tiles of such distances are matrix products. The
few pairs that survive go through the engine's usual neighbour test.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from .._backends import LIGHT, Array
from .._backends.language import at_most, double, load, low_bits, record, sqrt, step
from .._metrics.base import SQUARE_NORM
from .base import PILOT_STRIDE, PairScan, Task
from .frame import spread_rows
from .pairs import Pairs
from .tree import Tree
from .tree_engine import TreeEngine

#: The share of all pairs that may survive the screen without being neighbours.
_FALSE_SURVIVORS = 1e-3
_PRUNING_COLUMNS = 32
#: The rows of a tile that one kernel item goes down.
_BAND = 16


@record
class Factors:
    values: Array
    #: How many leading columns, padded with zeros, precede the length of the rest.
    kept: int
    #: Squared lengths, lowered by more than the product can be off.
    squares: Array


def _fill_factor(item: int, factors: Factors, tree: Tree, positions: Array, shrink: float) -> None:
    first = tree.offset(int(positions[item]))
    head = 0.0
    rest = 0.0
    for k in range(tree.dims):
        value = double(tree.coordinates[first + k * tree.width])
        if k < factors.kept:
            factors.values[item * (factors.kept + 1) + k] = value
            head += value * value
        else:
            rest += value * value
    factors.values[item * (factors.kept + 1) + factors.kept] = sqrt(rest)
    factors.squares[item] = (head + rest) * shrink


@record
class Tile:
    products: Array
    first_row: int
    first_column: int
    #: The rows that are points, not padding.
    rows: int
    columns: int


def _scan_products(item: int, task: Task, pairs: Pairs, tile: Tile, squares: Array) -> None:
    """Go down some rows of one operation's columns, so that a warp reads each row at once."""
    width = pairs.references.width
    band = item * step(width) // tile.columns
    column = item * step(width) - band * tile.columns
    at = tile.first_column + column
    if not task.gains(tile.first_row, at, 0.0):
        return
    theirs = load(squares, at, width)
    below_diagonal = max(band * _BAND, at + 1 - tile.first_row)
    for row in range(below_diagonal, min((band + 1) * _BAND, tile.rows)):
        i = tile.first_row + row
        products = load(tile.products, row * tile.columns + column, width)
        survivors = at_most(theirs - products - products, pairs.outer - squares[i])
        if survivors:
            pairs.report(task, i, at, survivors & low_bits(i - at))


def _factors(engine: TreeEngine, positions: Array, kept: int) -> Factors:
    backend, count = engine.backend, len(positions)
    values = backend.xp.zeros((count, kept + 1), np.float32)
    factors = Factors(values, kept, backend.xp.empty(count, np.float32))
    # |error of a.b| <= roundoff * |a||b| <= roundoff * (a.a + b.b) / 2, and a.b counts twice.
    shrink = 1 - backend.product_roundoff - (kept + 32) * 2.0**-23
    arguments = factors, engine.layout.tree, positions, shrink
    backend.launch(_fill_factor, count, *arguments, grain=LIGHT // engine.frame.dims + 1)
    return factors


def _columns_needed(engine: TreeEngine) -> int:
    """Return the fewest factor columns, in eights for tensor cores, that screen a sample well."""
    backend, dims = engine.backend, engine.frame.dims
    positions = backend.xp.asarray(spread_rows(engine.references.count, 256))
    sample = np.nan_to_num(backend.to_host(_factors(engine, positions, dims).values[:, :dims]))
    squares = np.einsum("ij,ij->i", sample, sample)

    def survivors(kept: int) -> float:
        head = sample[:, :kept]
        rest = np.sqrt(np.maximum(squares - np.einsum("ij,ij->i", head, head), 0))
        products = np.einsum("ik,jk->ij", head[::2], head[1::2]) + np.outer(rest[::2], rest[1::2])
        return float(
            np.mean(squares[::2, None] + squares[1::2] - 2 * products <= engine.pairs.outer)
        )

    enough, columns = survivors(dims) + _FALSE_SURVIVORS, 32
    while columns < dims and survivors(columns - 1) > enough:
        columns += 8 * math.ceil(columns / 40)
    return min(columns, dims // 8 * 8 + 8)


class ProductScreen:
    def __init__(self, engine: TreeEngine, factors: Factors) -> None:
        backend, width = engine.backend, engine.width
        fitting = math.isqrt(backend.budget // (8 * backend.jobs))
        self.engine, self.factors = engine, factors
        self.side = max(min(backend.product_side, fitting) // width, 1) * width
        self.low, self.high = self._boxes(self.side // width)

    def pair_scans(self) -> list[PairScan]:
        rows = range(len(self.low))
        pilot = rows[min(PILOT_STRIDE, len(rows)) // 2 :: PILOT_STRIDE]
        rest = [row for row in reversed(rows) if row not in pilot]
        return [
            PairScan(done, functools.partial(self._scan, part))
            for done, part in ((len(pilot) / len(rows), pilot), (1.0, rest))
            if part
        ]

    def _scan(self, rows: Sequence[int], task: Task) -> None:
        self.engine.backend.each(functools.partial(self._scan_row, task), rows)

    def _scan_row(self, task: Task, row: int) -> None:
        """Scan a row of tiles up to the diagonal, less those whose boxes are too far apart."""
        engine, side, values = self.engine, self.side, self.factors.values
        low, high = self.low, self.high
        backend, rows = engine.backend, min(side, engine.references.count - row * side)
        gaps = np.maximum(np.maximum(low[: row + 1] - high[row], low[row] - high[: row + 1]), 0)
        for column in np.flatnonzero((gaps * gaps).sum(axis=1) <= engine.pairs.outer).tolist():
            products = values[row * side :][:side] @ values[column * side :][:side].T
            tile = Tile(products, row * side, column * side, rows, products.shape[1])
            items = -(-rows // _BAND) * tile.columns // backend.lanes(engine.width)
            backend.launch(_scan_products, items, task, engine.pairs, tile, self.factors.squares)

    def _boxes(self, leaves: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the leading columns of the boxes around each `leaves` leaves, on the host."""
        engine, count = self.engine, self.engine.layout.levels[0]

        def corners(stored: Array, combine: np.ufunc) -> np.ndarray:
            blocks = stored.reshape(-1, engine.frame.dims, engine.width)[:, :_PRUNING_COLUMNS]
            by_leaf = np.concatenate(engine.backend.to_host(blocks).transpose(0, 2, 1))[:count]
            return combine.reduceat(by_leaf.astype(np.float64), np.arange(0, count, leaves))

        tree = engine.layout.tree
        return corners(tree.low, np.minimum), corners(tree.high, np.maximum)


def product_screen(engine: TreeEngine) -> ProductScreen | None:
    """Return a product screen where it beats walking the tree on this backend."""
    frame, least = engine.frame, engine.backend.product_columns
    if frame.metric.norm != SQUARE_NORM or frame.dtype != np.float32 or frame.sets:
        return None
    if frame.dims < least or engine.references.count < 2:
        return None
    columns = _columns_needed(engine)
    if columns < least:
        return None
    positions = engine.backend.xp.arange(engine.references.size)
    return ProductScreen(engine, _factors(engine, positions, columns - 1))
