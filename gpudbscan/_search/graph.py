"""The graph engine: distances that are stored, in a dense matrix or in sparse rows."""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import INFINITY
from gpudbscan._metrics import Csr

from .contract import Index, Marks, NeighbourVisitor, Order, Search, input_order
from .grouping import transpose
from .stored_distances import DenseDistances, SparseDistances, StoredDistances, stored_distances

#: Peak bytes for one entry of a sparse matrix that is being transposed.
_TRANSPOSING_BYTES = 32


def scan_row(
    item: int,
    visitor: NeighbourVisitor,
    matrix: StoredDistances,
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


def _inspect_row(
    i: int, matrix: StoredDistances, eps: float, diagonal: Array, one_sided: Array
) -> None:
    """Note a row's diagonal entry, and whether it has a neighbour that does not have it back."""
    diagonal[i] = matrix.lookup(i, i, 0.0)
    if eps < INFINITY and not one_sided[0]:
        for entry in range(matrix.first_entry(i), matrix.last_entry(i)):
            if (
                matrix.value(i, entry) <= eps
                and matrix.lookup(matrix.target(entry), i, INFINITY) > eps
            ):
                one_sided[0] = True
                return


class GraphIndex(Index[None]):
    """A matrix of distances by position."""

    engine = "graph"

    def __init__(
        self,
        backend: Backend,
        matrix: StoredDistances,
        order: Order,
        symmetric: bool = True,
        reflexive: bool = True,
    ) -> None:
        """Unless it is known to be `symmetric`, each search checks that within its own radius.

        In a `reflexive` graph each point is its own neighbour, whatever the diagonal holds.
        """
        self.backend, self.matrix, self.order = backend, matrix, order
        self.symmetric, self.reflexive = symmetric, reflexive
        entries = len(matrix.columns) if isinstance(matrix, SparseDistances) else order.count**2
        self.grain = 4 * LIGHT // (entries // order.count + 4) + 1
        self.positions = backend.xp.arange(order.count, dtype=np.int32)

    def search(self, eps: float, queries: None = None) -> Search:
        assert queries is None, "a matrix knows no distances to new rows"
        return GraphSearch(self, eps)

    def suits(self, eps: float) -> bool:
        return True


class GraphSearch(Search[Marks]):
    """Reads each query's row of the matrix."""

    def __init__(self, index: GraphIndex, eps: float) -> None:
        super().__init__(index, eps, index.order)
        self.index, xp, count = index, self.backend.xp, index.order.count
        if not index.symmetric:
            diagonal, one_sided = xp.empty(count), xp.zeros(1, bool)
            arguments = index.matrix, eps, diagonal, one_sided
            self.backend.launch(_inspect_row, count, *arguments, grain=index.grain)
            self.diagonal = None if index.reflexive else diagonal
            self.directed_edges = index.matrix if bool(one_sided[0]) else None

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Marks) -> None:
        index = self.index
        arguments = visitor, index.matrix, index.positions, self.eps, selected, queries
        self.backend.launch(
            scan_row, index.order.count, *arguments, grain=index.grain, tracked=True
        )

    def transposed(self) -> Search:
        matrix, count = self.directed_edges, self.queries.count
        if isinstance(matrix, SparseDistances):
            return ColumnSearch(self.index, self.eps, matrix)
        if isinstance(matrix, DenseDistances):
            turned = DenseDistances(matrix.values, count, matrix.column_stride, matrix.row_stride)
            return GraphIndex(self.backend, turned, self.references).search(self.eps)
        return self


class ColumnSearch(Search[Marks]):
    """Reads each query's column of a sparse matrix, transposing only a part at a time."""

    def __init__(self, index: GraphIndex, eps: float, matrix: SparseDistances) -> None:
        super().__init__(index, eps, index.order)
        self.matrix = matrix

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Marks) -> None:
        backend, order = self.backend, self.references
        values, columns, starts = self.matrix.values, self.matrix.columns, self.matrix.starts
        # Each part costs a pass over all points, so none is much smaller than their number.
        size = max(backend.budget // (2 * _TRANSPOSING_BYTES), order.count // 2 + 1)
        for low in range(0, len(columns), size):
            entries = slice(low, min(low + size, len(columns)))
            own_starts = backend.xp.clip(starts - low, 0, entries.stop - low)
            part = Csr(values[entries], columns[entries], own_starts, (order.count, order.count))
            turned = stored_distances(transpose(backend, part))
            GraphIndex(backend, turned, order).search(self.eps).scan(visitor, queries, selected)


def index_distances(backend: Backend, X: Array | Csr, reflexive: bool = False) -> GraphIndex:
    """Return the index of a user's square matrix."""
    matrix, order = stored_distances(X), input_order(backend, X.shape[0])
    return GraphIndex(backend, matrix, order, symmetric=False, reflexive=reflexive)
