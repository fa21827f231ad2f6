"""Sparse rows inside kernels."""

from gpudbscan._backends import Array
from gpudbscan._backends.language import record

#: Beyond every column number.
END = 1 << 62


@record
class SparseRows:
    """Compressed sparse rows, with ascending columns in each."""

    values: Array
    columns: Array
    starts: Array

    def column_at(self, entry: int, row: int) -> int:
        """Return the column of an entry, or `END` once the row is used up."""
        return int(self.columns[entry]) if entry < self.starts[row + 1] else END
