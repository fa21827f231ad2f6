"""Sparse rows, and the four metrics that take them.

The metric is a value in the records here, so all four share their compiled kernels. The stored
values are never copied. Whatever scaling they need is done as they are read.
"""

from typing import NamedTuple

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import difference, double, record, sqrt

from .arithmetic import cosine_distance, scale_for, sum_or_root

#: The values of `Metric.sparse_kind`.
MANHATTAN, EUCLIDEAN, COSINE, JACCARD = range(4)
#: Beyond every column number.
_END = 1 << 62


class Csr(NamedTuple):
    """A matrix in compressed sparse rows, with ascending and distinct columns in each row."""

    values: Array
    columns: Array
    starts: Array
    shape: tuple[int, int]

    @property
    def grain(self) -> int:
        """The `grain` of a kernel that does a few operations for each entry of a row."""
        return LIGHT // (len(self.columns) // max(self.shape[0], 1) + 8) + 1


@record
class SparseForm:
    """The rows of a `Csr`, as the formula reads them."""

    values: Array
    columns: Array
    starts: Array
    kind: int
    #: Under cosine and Jaccard: a power of two for each row, and its squared length once `scaled`.
    scales: Array
    squares: Array

    def column_at(self, entry: int, row: int) -> int:
        """Return the column of an entry, or `_END` once the row is used up."""
        return int(self.columns[entry]) if entry < self.starts[row + 1] else _END

    def scaled(self, row: int, entry: int) -> float:
        value = double(self.values[entry])
        if self.kind == JACCARD:
            return 1.0 if value != 0.0 else 0.0
        return value * self.scales[row] if self.kind == COSINE else value

    def to_unit(self, row: int) -> float:
        """Return the factor that gives a `scaled` row unit length under cosine, and else 1."""
        if self.kind == COSINE and self.squares[row] > 0.0:
            return 1.0 / sqrt(self.squares[row])
        return 1.0


def _measure_row(row: int, form: SparseForm) -> None:
    start = int(form.starts[row])
    stop = int(form.starts[row + 1])
    form.scales[row] = scale_for(form.values, start, stop) if form.kind == COSINE else 1.0
    square = 0.0
    for entry in range(start, stop):
        value = form.scaled(row, entry)
        square += value * value
    form.squares[row] = square


def sparse_form(backend: Backend, kind: int | None, X: Csr) -> SparseForm:
    """Prepare rows for a metric of this `sparse_kind`."""
    assert kind is not None
    measured = 0 if kind <= EUCLIDEAN else X.shape[0]
    form = SparseForm(X.values, X.columns, X.starts, kind, *backend.xp.empty((2, measured)))
    backend.launch(_measure_row, measured, form, grain=X.grain)
    return form


@record
class SparseFormula:
    """The distance of two sparse rows, found by merging their columns."""

    left: SparseForm
    right: SparseForm

    def total(self, i: int, j: int, scale: float) -> float:
        """Add up the squares, or the magnitudes, of the scaled gaps."""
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
            gap *= scale
            total += gap * gap if self.left.kind == EUCLIDEAN else abs(gap)
        return total

    def product(self, i: int, j: int) -> float:
        product = 0.0
        a = int(self.left.starts[i])
        b = int(self.right.starts[j])
        while a < self.left.starts[i + 1] and b < self.right.starts[j + 1]:
            lead = int(self.left.columns[a]) - int(self.right.columns[b])
            if lead == 0:
                product += self.left.scaled(i, a) * self.right.scaled(j, b)
            a += int(lead <= 0)
            b += int(lead >= 0)
        return product

    def distance(self, i: int, j: int) -> float:
        if self.left.kind <= EUCLIDEAN:
            return sum_or_root(self, i, j, self.left.kind == EUCLIDEAN)
        product = self.product(i, j)
        if self.left.kind == COSINE:
            return cosine_distance(product, self.left.squares[i] * self.right.squares[j])
        either = self.left.squares[i] + self.right.squares[j] - product
        return (either - product) / max(either, 1.0)
