"""The record through which kernels read a matrix of distances, dense or sparse, in one way."""

from gpudbscan._backends import Array, namespace
from gpudbscan._backends.language import Constant, double, record
from gpudbscan._metrics import Csr

from .grouping import bisect


@record
class StoredDistances:
    """A row's *entries* run from its `first_entry` to just before its `last_entry`.

    Each has a `target`, which is its column, and a `value`.
    """

    values: Array
    #: The steps in `values` from one row, and one entry, to the next. If both are 0, as in a graph
    #: without distances, one value stands for all.
    row_stride: int
    entry_stride: int
    #: If so, these two arrays are those of compressed sparse rows. Otherwise they are not read.
    is_sparse: Constant
    columns: Array
    starts: Array
    count: int

    def first_entry(self, row: int) -> int:
        return int(self.starts[row]) if self.is_sparse else 0

    def last_entry(self, row: int) -> int:
        return int(self.starts[row + 1]) if self.is_sparse else self.count

    def target(self, entry: int) -> int:
        return int(self.columns[entry]) if self.is_sparse else entry

    def value(self, row: int, entry: int) -> float:
        """Read an entry that rounding has left just below zero as 0."""
        return max(double(self.values[row * self.row_stride + entry * self.entry_stride]), 0.0)

    def lookup(self, row: int, column: int, missing: float) -> float:
        """Return the value in a column, or `missing`. The row's columns must ascend."""
        if not self.is_sparse:
            return self.value(row, column)
        entry = bisect(self.columns, self.first_entry(row), self.last_entry(row), column)
        if entry < self.last_entry(row) and self.columns[entry] == column:
            return self.value(row, entry)
        return missing


def stored_distances(X: Array | Csr) -> StoredDistances:
    """Return the record of a matrix that is sparse, or square and in C or Fortran order."""
    count = X.shape[0]
    if isinstance(X, Csr):
        stride = int(len(X.values) == len(X.columns))
        return StoredDistances(X.values, 0, stride, Constant(1), X.columns, X.starts, count)
    values, across, along = (X, count, 1) if X.flags.c_contiguous else (X.T, 1, count)
    unread = namespace(X).empty(0, "int32")
    return StoredDistances(values, across, along, Constant(0), unread, unread, count)
