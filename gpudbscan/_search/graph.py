"""The graph engine: distances that are stored, in a dense matrix or in sparse rows."""

import copy
from typing import Any

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import INFINITY, double, record
from gpudbscan._metrics import Csr

from .contract import Engine, NeighbourVisitor, Order, References, unsorted


@record
class DenseMatrix:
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
        return double(self.values[row * self.row_stride + entry * self.column_stride])

    def lookup(self, row: int, column: int, missing: float) -> float:
        return self.value(row, column)


@record
class SparseMatrix:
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
        return double(self.values[entry * self.value_stride])

    def lookup(self, row: int, column: int, missing: float) -> float:
        """Search a row whose columns are sorted."""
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

    before: Array
    after: Array
    halved: bool
    same: bool

    def admits(self, i: int, j: int) -> bool:
        if j < i or not self.same:
            return self.before[j] != 0
        return j > i and self.after[j] != 0 and not self.halved


class MarkingEngine(Engine):
    def select(self, references: References) -> References:
        if references.before is not None:
            return references
        everyone = self.backend.xp.ones(self.references.size, bool)
        return References(everyone, everyone if references.after is None else references.after)

    def marks(self, selected: References) -> Marks:
        halved = selected.after is False
        after = selected.before if halved else selected.after
        return Marks(selected.before, after, halved, self.queries is self.references)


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


class GraphEngine(MarkingEngine):
    #: Whether the matrix came from outside, and so needed inspection.
    given = False

    def __init__(self, backend: Backend, matrix: Any, order: Order, eps: float) -> None:
        """Take a matrix by position that is symmetric and has a zero diagonal."""
        self.backend, self.matrix, self.eps = backend, matrix, eps
        self.queries = self.references = order
        entries = order.count**2 if isinstance(matrix, DenseMatrix) else len(matrix.columns)
        self.grain = 4 * LIGHT // (entries // order.count + 4) + 1
        self.positions = backend.xp.arange(order.count, dtype=np.int32)

    def narrowed(self, eps: float) -> Engine | None:
        narrowed = copy.copy(self)
        narrowed.eps = eps
        if self.given:
            narrowed.inspect()  # It may be symmetric at one radius and not at another.
        return narrowed

    def inspect(self) -> Array:
        """Find out whether the matrix is symmetric within eps, and return its diagonal."""
        xp, count = self.backend.xp, self.queries.count
        diagonal, lopsided = xp.empty(count), xp.zeros(1, bool)
        arguments = self.matrix, self.eps, diagonal, lopsided
        self.backend.launch(_inspect_row, count, *arguments, grain=self.grain)
        self.given, self.symmetric = True, not bool(lopsided[0])
        return diagonal

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: References) -> None:
        arguments = visitor, self.matrix, self.positions, self.eps, self.marks(selected), queries
        self.backend.launch(
            scan_row, self.queries.count, *arguments, grain=self.grain, tracked=True
        )

    def transposed(self) -> Engine:
        if self.symmetric:
            return self
        turned, matrix, count = copy.copy(self), self.matrix, self.queries.count
        if isinstance(matrix, DenseMatrix):
            turned.matrix = DenseMatrix(
                matrix.values, count, matrix.column_stride, matrix.row_stride
            )
        else:
            stored = Csr(matrix.values, matrix.columns, matrix.starts, (count, count))
            turned.matrix = SparseMatrix(*transpose(self.backend, stored)[:3], 1)
        return turned


def precomputed(backend: Backend, X: Any, eps: float, reflexive: bool = False) -> GraphEngine:
    """Return the engine of a square matrix, sparse or in C or Fortran order.

    Its diagonal counts as given, unless each point is to be its own neighbour.
    """
    count = X.shape[0]
    matrix: Any
    if isinstance(X, Csr):
        matrix = SparseMatrix(*X[:3], 1)
    elif X.flags.c_contiguous:
        matrix = DenseMatrix(X, count, count, 1)
    else:
        matrix = DenseMatrix(X.T, count, 1, count)
    engine = GraphEngine(backend, matrix, unsorted(backend, count), eps)
    diagonal = engine.inspect()
    engine.diagonal = None if reflexive else diagonal
    return engine
