"""Records through which kernels read a matrix of distances, dense or sparse, in one way.

A row's *entries* run from its `first_entry` to just before its `last_entry`. Each has a `target`,
which is its column, and a `value`.
"""

from gpudbscan._backends import Array
from gpudbscan._backends.language import device, double, record
from gpudbscan._metrics import Csr

from .grouping import bisect


@device
def _distance(stored: float) -> float:
    """Read an entry that rounding has left just below zero as 0."""
    return max(double(stored), 0.0)


@record
class DenseDistances:
    """A square matrix in either memory order, read through the methods of a sparse one."""

    values: Array
    count: int
    row_stride: int
    column_stride: int

    def first_entry(self, row: int) -> int:
        return 0

    def last_entry(self, row: int) -> int:
        return self.count

    def target(self, entry: int) -> int:
        return entry

    def value(self, row: int, entry: int) -> float:
        return _distance(self.values[row * self.row_stride + entry * self.column_stride])

    def lookup(self, row: int, column: int, missing: float) -> float:
        return self.value(row, column)


@record
class SparseDistances:
    """Distances in compressed sparse rows."""

    values: Array
    columns: Array
    starts: Array
    #: 1, or 0 where one value stands for all.
    value_stride: int

    def first_entry(self, row: int) -> int:
        return int(self.starts[row])

    def last_entry(self, row: int) -> int:
        return int(self.starts[row + 1])

    def target(self, entry: int) -> int:
        return int(self.columns[entry])

    def value(self, row: int, entry: int) -> float:
        return _distance(self.values[entry * self.value_stride])

    def lookup(self, row: int, column: int, missing: float) -> float:
        """Return the value in a column, or `missing`. The row's columns must ascend."""
        entry = bisect(self.columns, self.first_entry(row), self.last_entry(row), column)
        if entry < self.last_entry(row) and self.columns[entry] == column:
            return self.value(row, entry)
        return missing


StoredDistances = DenseDistances | SparseDistances


def stored_distances(X: Array | Csr) -> StoredDistances:
    """Return the record of a square matrix, which is sparse or in C or Fortran order."""
    if isinstance(X, Csr):
        return SparseDistances(X.values, X.columns, X.starts, value_stride=1)
    count = len(X)
    if X.flags.c_contiguous:
        return DenseDistances(X, count, count, 1)
    return DenseDistances(X.T, count, 1, count)
