"""The metrics that take sparse rows: their formulas, and the forms in which an index reads them.

None of these copies the stored values. Whatever scaling they need is done as they are read.
"""

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY, difference, double, record, sqrt

from .arithmetic import cosine_distance, scale_for, sum_or_root
from .contract import OF_UNION, SparseForm, Tolerance
from .sparse_rows import END, Csr, SparseRows


@record
class ScaledSparseRows:
    """Sparse rows, with the power of two that scales each, and its squared length after that."""

    rows: SparseRows
    scales: Array
    squares: Array

    def scaled(self, row: int, entry: int) -> float:
        return double(self.rows.values[entry]) * self.scales[row]

    def term(self, row: int, entry: int) -> float:
        square = self.squares[row]
        return self.scaled(row, entry) / sqrt(square) if square > 0.0 else 0.0


def _measure_row(row: int, scaled: ScaledSparseRows) -> None:
    start = int(scaled.rows.starts[row])
    stop = int(scaled.rows.starts[row + 1])
    scaled.scales[row] = scale_for(scaled.rows.values, start, stop)
    square = 0.0
    for entry in range(start, stop):
        value = scaled.scaled(row, entry)
        square += value * value
    scaled.squares[row] = square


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
                product += self.left.scaled(i, a) * self.right.scaled(j, b)
            a += int(first <= second)
            b += int(second <= first)


def cosine_form(backend: Backend, X: Csr) -> SparseForm:
    """The terms are those of unit rows. A zero row has size 1 too, and so is far from all."""
    xp, count = backend.xp, X.shape[0]
    scaled = ScaledSparseRows(X.rows, xp.empty(count), xp.empty(count))
    backend.launch(_measure_row, count, scaled, grain=X.grain)
    # Unit rows differ by twice their cosine distance.
    tolerance = Tolerance(gain=2.0, squared=False, of_union=False)
    return SparseForm(scaled, scaled, tolerance, squares=True, least_size=1.0)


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


@record
class ClippedRows:
    """Sparse rows times one scale. Clipping, which only shortens distances, keeps sums finite."""

    rows: SparseRows
    scale: float

    def term(self, row: int, entry: int) -> float:
        return max(min(double(self.rows.values[entry]) * self.scale, 1e140), -1e140)


def minkowski_form(X: Csr, eps: float, p: float) -> SparseForm:
    """The terms are scaled so that eps comes near 1."""
    scale = 1 / min(max(eps, 1e-300), 1e300) if eps < INFINITY else 1.0
    tolerance = Tolerance(gain=scale, squared=p == 2, of_union=False)
    return SparseForm(X.rows, ClippedRows(X.rows, scale), tolerance, squares=p == 2)


@record
class SparseSets:
    """The columns in which each row is not zero. A stored zero is no member."""

    rows: SparseRows

    def term(self, row: int, entry: int) -> float:
        return 1.0 if double(self.rows.values[entry]) != 0.0 else 0.0


@record
class SparseJaccardFormula:
    """The Jaccard distance of two sparse rows, found by merging their columns."""

    left: SparseSets
    right: SparseSets

    def distance(self, i: int, j: int) -> float:
        differing = 0.0
        either = 0.0
        a = int(self.left.rows.starts[i])
        b = int(self.right.rows.starts[j])
        while True:
            first = self.left.rows.column_at(a, i)
            second = self.right.rows.column_at(b, j)
            if min(first, second) == END:
                return differing / max(either, 1.0)
            in_left = self.left.term(i, a) if first <= second else 0.0
            in_right = self.right.term(j, b) if second <= first else 0.0
            differing += abs(in_left - in_right)
            either += max(in_left, in_right)
            a += int(first <= second)
            b += int(second <= first)


def jaccard_form(X: Csr) -> SparseForm:
    """The terms are 1 for each member, so a row's size is that of its set."""
    sets = SparseSets(X.rows)
    return SparseForm(sets, sets, OF_UNION, squares=False)
