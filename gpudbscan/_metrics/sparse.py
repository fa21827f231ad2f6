"""Sparse rows, and the four metrics that take them.

The metric is a value in the records here, so all four share their compiled kernels. The stored
values are never copied. Whatever scaling they need is done as they are read.
"""

from typing import NamedTuple

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import INFINITY, difference, double, record, sqrt

from .arithmetic import cosine_distance, scale_for, sum_or_root
from .contract import OF_UNION, Tolerance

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
    """The rows of a `Csr`, as the formula reads them and as an index does.

    To an index each value is a `term`, and the mismatch of two rows adds up the `mass` of the
    differences of their terms.
    """

    values: Array
    columns: Array
    starts: Array
    kind: int
    #: Under cosine and Jaccard: a power of two for each row, and its squared length once `scaled`.
    scales: Array
    squares: Array
    tolerance: Tolerance
    #: Whether a mass is a square, and not a magnitude.
    squared: bool
    #: A row whose masses add up to less is taken to have this size.
    least_size: float

    def column_at(self, entry: int, row: int) -> int:
        """Return the column of an entry, or `_END` once the row is used up."""
        return int(self.columns[entry]) if entry < self.starts[row + 1] else _END

    def scaled(self, row: int, entry: int) -> float:
        value = double(self.values[entry])
        if self.kind == JACCARD:
            return 1.0 if value != 0.0 else 0.0
        return value * self.scales[row]

    def term(self, row: int, entry: int) -> float:
        if self.kind <= EUCLIDEAN:  # Clipping, which only shortens distances, keeps sums finite.
            return max(min(double(self.values[entry]) * self.tolerance.gain, 1e140), -1e140)
        if self.kind == COSINE and self.squares[row] > 0.0:
            return self.scaled(row, entry) / sqrt(self.squares[row])
        return self.scaled(row, entry)

    def mass(self, term: float) -> float:
        return term * term if self.squared else abs(term)


def _measure_row(row: int, form: SparseForm) -> None:
    start = int(form.starts[row])
    stop = int(form.starts[row + 1])
    form.scales[row] = scale_for(form.values, start, stop) if form.kind == COSINE else 1.0
    square = 0.0
    for entry in range(start, stop):
        value = form.scaled(row, entry)
        square += value * value
    form.squares[row] = square


def sparse_form(backend: Backend, kind: int | None, X: Csr, eps: float) -> SparseForm:
    """Prepare rows for a search at eps, by a metric of this `sparse_kind`."""
    assert kind is not None
    if kind <= EUCLIDEAN:  # The terms are scaled so that eps comes near 1.
        scale = 1 / min(max(eps, 1e-300), 1e300) if eps < INFINITY else 1.0
        tolerance, measured = Tolerance(scale, squared=kind == EUCLIDEAN, of_union=False), 0
    else:  # Under cosine they are those of unit rows, which differ by twice their distance.
        of_units = Tolerance(2.0, squared=False, of_union=False)
        tolerance, measured = of_units if kind == COSINE else OF_UNION, X.shape[0]
    form = SparseForm(
        X.values,
        X.columns,
        X.starts,
        kind,
        scales=backend.xp.empty(measured),
        squares=backend.xp.empty(measured),
        tolerance=tolerance,
        squared=kind in (EUCLIDEAN, COSINE),
        least_size=float(kind == COSINE),  # So a zero row is as far from all as any other.
    )
    backend.launch(_measure_row, measured, form, grain=X.grain)
    return form


@record
class SparseFormula:
    """The distance of two sparse rows, found by merging their columns."""

    left: SparseForm
    right: SparseForm

    def total(self, i: int, j: int, scale: float) -> float:
        """Add up the masses of the scaled gaps."""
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
            total += self.left.mass(gap * scale)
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
            return sum_or_root(self, i, j, self.left.squared)
        product = self.product(i, j)
        if self.left.kind == COSINE:
            return cosine_distance(product, self.left.squares[i] * self.right.squares[j])
        either = self.left.squares[i] + self.right.squares[j] - product
        return (either - product) / max(either, 1.0)
