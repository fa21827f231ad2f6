"""Cosine and correlation distances, which are screened as chords of a unit sphere."""

import math

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import double, record, rolled_range, sqrt

from .arithmetic import cosine_distance, scale_for
from .contract import (
    FLOAT32_ROUNDOFF,
    ROUNDOFF,
    BoxBounds,
    Embedding,
    Formula,
    Metric,
    Radii,
    Reach,
)
from .sparse import COSINE


@record
class ScaledRows:
    """Rows, with the power of two that scales each, its mean if centred, and its squared length."""

    values: Array
    columns: int
    scales: Array
    means: Array
    squares: Array

    def entry(self, row: int, k: int) -> float:
        return double(self.values[row * self.columns + k]) * self.scales[row] - self.means[row]


def _normalise(row: int, rows: ScaledRows, centred: bool, unit: Array) -> None:
    """Measure a row, and write a copy of unit length."""
    start = row * rows.columns
    rows.scales[row] = scale_for(rows.values, start, start + rows.columns)
    rows.means[row] = 0.0
    if centred:
        # Measured from the first entry, a constant row's mean is exact and the row becomes zero.
        first = rows.entry(row, 0)
        offsets = 0.0
        for k in range(rows.columns):
            offsets += rows.entry(row, k) - first
        rows.means[row] = first + offsets / rows.columns
    square = 0.0
    for k in range(rows.columns):
        square += rows.entry(row, k) * rows.entry(row, k)
    rows.squares[row] = square
    inverse = 1.0 / sqrt(square) if square > 0.0 else 0.0
    for k in range(rows.columns):
        unit[start + k] = rows.entry(row, k) * inverse


@record
class CosineFormula:
    """The cosine distance of two dense rows."""

    left: ScaledRows
    right: ScaledRows

    def distance(self, i: int, j: int) -> float:
        product = 0.0
        for k in rolled_range(self.left.columns):
            product += self.left.entry(i, k) * self.right.entry(j, k)
        return cosine_distance(product, self.left.squares[i] * self.right.squares[j])


@record
class ZeroRowBound:
    """A row of zeros is at distance 1 from every box. Of all else this says nothing."""

    squares: Array
    of_rows: bool

    def distance(self, i: int, j: int) -> float:
        return 1.0 if self.of_rows and self.squares[i] == 0.0 else 0.0


class Cosine(Metric):
    """`1 - a.b / sqrt((a.a)(b.b))`: half the squared chord. Centred, it is the correlation."""

    def __init__(self, columns: int, centred: bool = False) -> None:
        super().__init__(columns)
        self.centred, self.sparse_kind = centred, None if centred else COSINE
        self.reach = Reach(gain=math.sqrt(2), rounding=4 * (columns + 4) * ROUNDOFF, rooted=True)

    def inner(self, eps: float) -> float:
        return math.sqrt(2 * max(eps - self.reach.rounding, 0))

    def embed(self, backend: Backend, X: Array, eps: Radii, basis: None = None) -> Embedding:
        xp, n = backend.xp, len(X)
        rows = ScaledRows(X, self.columns, xp.empty(n), xp.empty(n), xp.empty(n))
        unit = xp.empty(X.shape, np.float32)
        backend.launch(_normalise, n, rows, self.centred, unit, grain=LIGHT // self.columns + 1)
        # A zero row is at distance 1 from every row. From eps = 1 on it is near all, as the centre
        # of the sphere is. Below that it is near none, as NaN is.
        unit[:, 0] = xp.where((rows.squares == 0) & (eps < 1), np.float32("nan"), unit[:, 0])
        return Embedding(rows, unit, 2 * FLOAT32_ROUNDOFF, disposable=True)

    def embeds_alike(self, eps: float, other: float) -> bool:
        return (eps < 1) == (other < 1)

    def formula(self, backend: Backend, left: ScaledRows, right: ScaledRows) -> Formula:
        return CosineFormula(left, right)

    def box_bounds(
        self, backend: Backend, left: ScaledRows, left_boxes: Array, right_boxes: Array
    ) -> BoxBounds:
        return BoxBounds(ZeroRowBound(left.squares, True), ZeroRowBound(left.squares, False))
