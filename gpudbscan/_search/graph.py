"""The graph engine: distances that are stored, in a dense matrix or in sparse rows."""

from typing import Any

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import INFINITY, device, double, record
from gpudbscan._metrics import Csr

from .contract import Index, NeighbourVisitor, Order, References, Search, input_order

#: Peak bytes for one entry of a sparse matrix that is being transposed.
_TRANSPOSING_BYTES = 32


@device
def _distance(stored: Any) -> float:
    """Read an entry that rounding has left just below zero as 0."""
    return max(double(stored), 0.0)


@record
class DenseMatrix:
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
class SparseMatrix:
    """A matrix in compressed sparse rows."""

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
        """Bisect a row whose columns are sorted."""
        low = self.first_entry(row)
        high = self.last_entry(row)
        while low < high:
            middle = (low + high) >> 1
            if self.columns[middle] == column:
                return self.value(row, middle)
            if self.columns[middle] < column:
                low = middle + 1
            else:
                high = middle
        return missing


@record
class Marks:
    """The references of a scan, for engines that test them one at a time."""

    selected: Array
    earlier_only: bool
    #: Whether the queries are the references.
    same: bool

    def admits(self, i: int, j: int) -> bool:
        if j < i or not self.same:
            return self.selected[j] != 0
        return j > i and self.selected[j] != 0 and not self.earlier_only

    def ends_at(self, i: int, j: int) -> bool:
        """Tell whether a query takes no reference from `j` on."""
        return self.earlier_only and self.same and j >= i


def marks_of(search: Search, references: References) -> Marks:
    marks = search.references.present if references.marks is None else references.marks
    return Marks(marks, references.earlier_only, search.queries is search.references)


class MarkingSearch(Search):
    """A search that looks at the mark of each reference, and makes no use of tags."""

    def select(self, references: References) -> Marks:
        return marks_of(self, references)


def scan_row(
    item: int,
    visitor: NeighbourVisitor,
    matrix: Any,
    rows: Array,
    eps: float,
    marks: Marks,
    queries: Array,
) -> None:
    """Report the neighbours in row `item` of a matrix, which belongs to query `rows[item]`."""
    i = int(rows[item])
    if queries[i]:
        for entry in range(matrix.first_entry(item), matrix.last_entry(item)):
            distance = matrix.value(item, entry)
            if distance <= eps:
                j = matrix.target(entry)
                if marks.admits(i, j) and visitor.meet(i, j, distance):
                    return


def _inspect_row(i: int, matrix: Any, eps: float, diagonal: Array, lopsided: Array) -> None:
    """Note a row's diagonal entry, and whether it has a neighbour that does not have it back."""
    diagonal[i] = matrix.lookup(i, i, 0.0)
    if eps < INFINITY and not lopsided[0]:
        for entry in range(matrix.first_entry(i), matrix.last_entry(i)):
            if (
                matrix.value(i, entry) <= eps
                and matrix.lookup(matrix.target(entry), i, INFINITY) > eps
            ):
                lopsided[0] = True
                return


def _pack(entry: int, groups: Array, bits: int, keys: Array) -> None:
    keys[entry] = (int(groups[entry]) << bits) | entry


def group_by(backend: Backend, groups: Array, count: int) -> tuple[Array, Array]:
    """Sort entries stably by group number; return their order, and where each group starts."""
    xp, bits = backend.xp, len(groups).bit_length()
    keys = xp.empty(len(groups), np.int64)
    backend.launch(_pack, len(keys), groups, bits, keys)
    backend.sort(keys)
    starts = xp.searchsorted(keys, xp.arange(count + 1, dtype=np.int64) << bits)
    keys &= (1 << bits) - 1
    return keys, starts


def _name_rows(row: int, starts: Array, rows: Array) -> None:
    for entry in range(starts[row], starts[row + 1]):
        rows[entry] = row


def transpose(backend: Backend, matrix: Csr) -> Csr:
    rows = backend.xp.empty(len(matrix.columns), np.int32)
    backend.launch(_name_rows, matrix.shape[0], matrix.starts, rows, grain=LIGHT // 16)
    order, starts = group_by(backend, matrix.columns, matrix.shape[1])
    return Csr(matrix.values.take(order), rows.take(order), starts, matrix.shape[::-1])


class GraphIndex(Index):
    """A matrix of distances by position."""

    engine = "graph"

    def __init__(
        self,
        backend: Backend,
        matrix: Any,
        order: Order,
        symmetric: bool = True,
        reflexive: bool = True,
    ) -> None:
        """Unless it is known to be `symmetric`, each search checks that within its own radius.

        In a `reflexive` graph each point is its own neighbour, whatever the diagonal holds.
        """
        self.backend, self.matrix, self.order = backend, matrix, order
        self.symmetric, self.reflexive = symmetric, reflexive
        entries = order.count**2 if isinstance(matrix, DenseMatrix) else len(matrix.columns)
        self.grain = 4 * LIGHT // (entries // order.count + 4) + 1
        self.positions = backend.xp.arange(order.count, dtype=np.int32)

    def search(self, eps: float, queries: Any = None) -> Search:
        assert queries is None, "a matrix knows no distances to new rows"
        return GraphSearch(self, eps)

    def suits(self, eps: float) -> bool:
        return True


class GraphSearch(MarkingSearch):
    """Reads each query's row of the matrix."""

    def __init__(self, index: GraphIndex, eps: float) -> None:
        super().__init__(index, eps, index.order)
        self.index, xp, count = index, self.backend.xp, index.order.count
        if not index.symmetric:
            diagonal, lopsided = xp.empty(count), xp.zeros(1, bool)
            arguments = index.matrix, eps, diagonal, lopsided
            self.backend.launch(_inspect_row, count, *arguments, grain=index.grain)
            self.diagonal = None if index.reflexive else diagonal
            self.directed_edges = index.matrix if bool(lopsided[0]) else None

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Marks) -> None:
        index = self.index
        arguments = visitor, index.matrix, index.positions, self.eps, selected, queries
        self.backend.launch(
            scan_row, index.order.count, *arguments, grain=index.grain, tracked=True
        )

    def transposed(self) -> Search:
        matrix, count = self.directed_edges, self.queries.count
        if matrix is None:
            return self
        if isinstance(matrix, SparseMatrix):
            return ColumnSearch(self.index, self.eps)
        matrix = DenseMatrix(matrix.values, count, matrix.column_stride, matrix.row_stride)
        return GraphIndex(self.backend, matrix, self.references).search(self.eps)


class ColumnSearch(MarkingSearch):
    """Reads each query's column of a sparse matrix, transposing only a part at a time."""

    def __init__(self, index: GraphIndex, eps: float) -> None:
        super().__init__(index, eps, index.order)
        self.matrix = index.matrix

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Marks) -> None:
        backend, order, (values, columns, starts, _) = self.backend, self.references, self.matrix
        # Each part costs a pass over all points, so none is much smaller than their number.
        size = max(backend.budget // (2 * _TRANSPOSING_BYTES), order.count // 2 + 1)
        for low in range(0, len(columns), size):
            entries = slice(low, min(low + size, len(columns)))
            own_starts = backend.xp.clip(starts - low, 0, entries.stop - low)
            part = Csr(values[entries], columns[entries], own_starts, (order.count, order.count))
            turned = SparseMatrix(*transpose(backend, part)[:3], 1)
            GraphIndex(backend, turned, order).search(self.eps).scan(visitor, queries, selected)


def index_distances(backend: Backend, X: Any, reflexive: bool = False) -> GraphIndex:
    """Return the index of a user's square matrix, which is sparse or in C or Fortran order."""
    count = X.shape[0]
    matrix: Any
    if isinstance(X, Csr):
        matrix = SparseMatrix(*X[:3], 1)
    elif X.flags.c_contiguous:
        matrix = DenseMatrix(X, count, count, 1)
    else:
        matrix = DenseMatrix(X.T, count, 1, count)
    return GraphIndex(backend, matrix, input_order(backend, count), False, reflexive)
