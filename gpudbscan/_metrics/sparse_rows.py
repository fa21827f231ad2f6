"""Sparse rows, for the host and for kernels."""

from typing import NamedTuple

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import record

#: Beyond every column number.
END = 1 << 62


@record
class SparseRows:
    """The arrays of a `Csr`, as kernels take them."""

    values: Array
    columns: Array
    starts: Array

    def column_at(self, entry: int, row: int) -> int:
        """Return the column of an entry, or `END` once the row is used up."""
        return int(self.columns[entry]) if entry < self.starts[row + 1] else END


class Csr(NamedTuple):
    """A matrix in compressed sparse rows, with ascending and distinct columns in each row."""

    values: Array
    columns: Array
    starts: Array
    shape: tuple[int, int]

    @property
    def rows(self) -> SparseRows:
        return SparseRows(self.values, self.columns, self.starts)

    @property
    def grain(self) -> int:
        """The `grain` of a kernel that does a few operations for each entry of a row."""
        return LIGHT // (len(self.columns) // max(self.shape[0], 1) + 8) + 1
