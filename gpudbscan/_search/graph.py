"""The graph engine: distances that are stored, in a dense matrix or in sparse rows."""

from collections.abc import Iterator

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import INFINITY
from gpudbscan._metrics import Csr

from .contract import Index, Marks, NeighbourVisitor, Order, Search, input_order
from .grouping import StoredDistances, stored_distances, transpose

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
        self, backend: Backend, X: Array | Csr, order: Order | None = None, reflexive: bool = False
    ) -> None:
        """A matrix in another index's `order` is symmetric. Of others, each search checks that.

        In a `reflexive` graph each point is its own neighbour, whatever the diagonal holds.
        """
        self.backend, self.X, self.matrix, count = backend, X, stored_distances(X), X.shape[0]
        self.order = order or input_order(backend, count)
        self.symmetric, self.reflexive = order is not None, reflexive
        entries = len(X.columns) if isinstance(X, Csr) else count**2
        self.grain = 4 * LIGHT // (entries // count + 4) + 1
        self.positions = backend.xp.arange(count, dtype=np.int32)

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
        index, count = self.index, self.queries.count
        arguments = visitor, index.matrix, index.positions, self.eps, selected, queries
        self.backend.launch(scan_row, count, *arguments, grain=index.grain, tracked=True)

    def transposed(self) -> Search:
        return self if self.directed_edges is None else ColumnSearch(self.index, self.eps)


class ColumnSearch(Search[Marks]):
    """Reads each query's column of the matrix. If that is sparse, it is transposed in parts."""

    def __init__(self, index: GraphIndex, eps: float) -> None:
        super().__init__(index, eps, index.order)
        self.X = index.X

    def _parts(self) -> Iterator[Array | Csr]:
        backend, X = self.backend, self.X
        if not isinstance(X, Csr):
            yield X.T
            return
        # Each part costs a pass over all points, so none is much smaller than their number.
        size = max(backend.budget // (2 * _TRANSPOSING_BYTES), X.shape[0] // 2 + 1)
        for low in range(0, len(X.columns), size):
            values, columns = X.values[low : low + size], X.columns[low : low + size]
            starts = backend.xp.clip(X.starts - low, 0, len(columns))
            yield transpose(backend, Csr(values, columns, starts, X.shape))

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Marks) -> None:
        for part in self._parts():
            index = GraphIndex(self.backend, part, self.references)
            index.search(self.eps).scan(visitor, queries, selected)
