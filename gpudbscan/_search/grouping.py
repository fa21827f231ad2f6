"""Arrays whose entries lie in groups, end to end, as the rows of a dense or sparse matrix do."""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend, namespace
from gpudbscan._backends.language import Constant, double, record
from gpudbscan._metrics import Csr


def bisect(ascending: Array, start: int, stop: int, value: int) -> int:
    """Return the first index from `start` on whose entry is at least `value`, or else `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        if ascending[middle] < value:
            start = middle + 1
        else:
            stop = middle
    return start


def starts_of(backend: Backend, lengths: Array) -> Array:
    """Return where each of some rows starts when they are laid end to end, and their end."""
    starts = backend.xp.zeros(len(lengths) + 1, np.int64)
    starts[1:] = backend.xp.cumsum(lengths, dtype=np.int64)
    return starts


def _copy_leading(row: int, sources: Array, numbers: Array, starts: Array, out: Array) -> None:
    shift = sources[row] - starts[row]
    for entry in range(starts[row], starts[row + 1]):
        out[entry] = numbers[entry + shift]


def leading_entries(backend: Backend, numbers: Array, sources: Array, starts: Array) -> Array:
    """Copy the first entries of some rows, which begin at `sources` in `numbers`, end to end.

    `starts` says where each row goes, and so how many of its entries.
    """
    out = backend.xp.empty(int(starts[-1]), numbers.dtype)
    arguments = sources, numbers, starts, out
    backend.launch(_copy_leading, len(starts) - 1, *arguments, grain=LIGHT // 16)
    return out


def _make_key(entry: int, groups: Array, bits: int, keys: Array) -> None:
    keys[entry] = (int(groups[entry]) << bits) | entry


def group_by(backend: Backend, groups: Array, count: int) -> tuple[Array, Array]:
    """Sort entries stably by group number; return their order, and where each group starts."""
    xp, bits = backend.xp, len(groups).bit_length()
    keys = xp.empty(len(groups), np.int64)
    backend.launch(_make_key, len(keys), groups, bits, keys)
    backend.sort(keys)
    starts = xp.searchsorted(keys, xp.arange(count + 1, dtype=np.int64) << bits)
    keys &= (1 << bits) - 1
    return keys, starts


def _note_row(row: int, starts: Array, rows: Array) -> None:
    for entry in range(starts[row], starts[row + 1]):
        rows[entry] = row


def transpose(backend: Backend, matrix: Csr) -> Csr:
    rows = backend.xp.empty(len(matrix.columns), np.int32)
    backend.launch(_note_row, matrix.shape[0], matrix.starts, rows, grain=LIGHT // 16)
    order, starts = group_by(backend, matrix.columns, matrix.shape[1])
    return Csr(matrix.values.take(order), rows.take(order), starts, matrix.shape[::-1])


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
