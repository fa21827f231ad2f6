"""The metrics that take sparse rows: their formulas, and the forms in which an index reads them."""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import INFINITY, difference, double, record, sqrt

from .arithmetic import cosine_distance, scale_for, sum_or_root
from .contract import Csr, SparseForm
from .sparse_rows import END, SparseRows


@record
class ScaledSparseRows:
    """Sparse rows, each scaled by a power of two, and their squared lengths."""

    rows: SparseRows
    squares: Array


def _normalise_sparse(row: int, raw: Array, scaled: ScaledSparseRows, unit: Array) -> None:
    start = int(scaled.rows.starts[row])
    stop = int(scaled.rows.starts[row + 1])
    scale = scale_for(raw, start, stop)
    square = 0.0
    for at in range(start, stop):
        value = double(raw[at]) * scale
        scaled.rows.values[at] = value
        square += value * value
    scaled.squares[row] = square
    inverse = 1.0 / sqrt(square) if square > 0.0 else 0.0
    for at in range(start, stop):
        unit[at] = scaled.rows.values[at] * inverse


@record
class SparseCosineFormula:
    """The cosine distance of two sparse rows, found by merging their columns."""

    left: ScaledSparseRows
    right: ScaledSparseRows

    def distance(self, i: int, j: int) -> float:
        product = 0.0
        a = int(self.left.rows.starts[i])
        b = int(self.right.rows.starts[j])
        while True:
            first = self.left.rows.column_at(a, i)
            second = self.right.rows.column_at(b, j)
            if max(first, second) == END:
                return cosine_distance(product, self.left.squares[i] * self.right.squares[j])
            if first == second:
                product += self.left.rows.values[a] * self.right.rows.values[b]
            a += int(first <= second)
            b += int(second <= first)


def cosine_form(backend: Backend, X: Csr) -> SparseForm:
    xp, n = backend.xp, X.shape[0]
    unit = xp.empty(len(X.values))
    scaled = ScaledSparseRows(SparseRows(xp.empty_like(unit), X.columns, X.starts), xp.empty(n))
    backend.launch(_normalise_sparse, n, X.values, scaled, unit, grain=LIGHT // 64)
    return SparseForm(scaled, unit, 2.0, False, size=1.0)


@record
class SparseMinkowskiFormula:
    """The 1- or 2-norm of the difference of two sparse rows, found by merging their columns."""

    left: SparseRows
    right: SparseRows
    p: float

    def total(self, i: int, j: int, scale: float) -> float:
        total = 0.0
        a = int(self.left.starts[i])
        b = int(self.right.starts[j])
        while a < self.left.starts[i + 1] or b < self.right.starts[j + 1]:
            lead = self.left.column_at(a, i) - self.right.column_at(b, j)
            if lead == 0:
                gap = difference(self.left.values[a], self.right.values[b])
            else:
                gap = double(self.left.values[a]) if lead < 0 else double(self.right.values[b])
            a += int(lead <= 0)
            b += int(lead >= 0)
            gap = abs(gap) * scale
            total += gap * gap if self.p == 2.0 else gap
        return total

    def distance(self, i: int, j: int) -> float:
        return sum_or_root(self, i, j, self.p == 2.0)


def minkowski_form(backend: Backend, X: Csr, eps: float, p: float) -> SparseForm:
    # Scaling brings eps near 1. Clipping, which only shortens distances, keeps sums finite.
    scale = 1 / min(max(eps, 1e-300), 1e300) if eps < INFINITY else 1.0
    with np.errstate(over="ignore"):
        values = backend.xp.clip(backend.widen(X.values) * scale, -1e140, 1e140)
    return SparseForm(SparseRows(*X[:3]), values, scale, p == 2)
