"""The host engine: scikit-learn's neighbour search, in chunks, for metrics without kernels."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from gpudbscan._backends import Array, Backend
from gpudbscan._metrics import Csr

from .contract import HostMetric, Index, Marks, NeighbourVisitor, Search, input_order
from .graph import GraphIndex, scan_row
from .grouping import stored_distances

#: Only these obey the triangle inequality, on which a ball tree relies.
_TRUE_METRICS = ("canberra", "rogerstanimoto", "sokalmichener", "sokalsneath")
#: scikit-learn's own limit, beyond which a tree is slower than trying all pairs.
_MOST_COLUMNS_FOR_TREES = 15
#: Peak bytes for one pair of a chunk, and pairs between two chances to be interrupted.
_PAIR_BYTES, _MOST_PAIRS = 64, 1 << 22


class HostIndex(Index[Array | Csr]):
    """A fitted `NearestNeighbors`."""

    engine = "host"

    def __init__(self, backend: Backend, metric: HostMetric, X: Array | Csr) -> None:
        from sklearn.neighbors import NearestNeighbors

        self.backend, self.metric = backend, metric
        self.order, self.rows = input_order(backend, X.shape[0]), metric.rows(X)
        if callable(metric.metric):
            use_tree = metric.algorithm == "ball_tree" and not isinstance(X, Csr)
        else:
            use_tree = metric.metric in _TRUE_METRICS and X.shape[1] <= _MOST_COLUMNS_FOR_TREES
        self.neighbours = NearestNeighbors(
            algorithm="ball_tree" if use_tree else "brute",
            leaf_size=metric.leaf_size,
            metric=metric.metric,
            metric_params=metric.params or None,
            p=None if "p" in metric.params else 2,
        ).fit(self.rows)

    def search(self, eps: float, queries: Array | Csr | None = None) -> Search:
        return HostSearch(self, eps, queries)


class HostSearch(Search[Marks]):
    """Lets scikit-learn list the neighbours of a few queries at a time, and reads those lists."""

    def __init__(self, index: HostIndex, eps: float, queries: Array | Csr | None) -> None:
        order = index.order if queries is None else input_order(index.backend, queries.shape[0])
        super().__init__(index, eps, order)
        self.metric, self.neighbours = index.metric, index.neighbours
        self.rows = index.rows if queries is None else index.metric.rows(queries)

    def _chunks(self, todo: Array) -> Iterator[tuple[Array, sparse.csr_matrix]]:
        """Yield some of the rows, and their neighbours as a CSR matrix."""
        pairs = min(self.backend.budget // (2 * _PAIR_BYTES), _MOST_PAIRS)
        size = max(pairs // self.references.count, 1)
        for start in self.backend.tracked(range(0, len(todo), size)):
            rows = todo[start : start + size]
            found = self.neighbours.radius_neighbors_graph(self.rows[rows], self.eps, "distance")
            yield rows, found

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Marks) -> None:
        for rows, found in self._chunks(np.flatnonzero(queries).astype(np.int32)):
            matrix = stored_distances(Csr(found.data, found.indices, found.indptr, found.shape))
            arguments = visitor, matrix, rows, self.eps, selected, queries
            self.backend.launch(scan_row, len(rows), *arguments)

    def stored_graph(self) -> Index | None:
        """Return all neighbours by row, if they fit the budget.

        Only a stored graph can be followed where `a` has `b` as a neighbour but `b` lacks `a`. So
        a callable that gives such pairs is refused if they do not fit.
        """
        count, room = self.queries.count, self.backend.budget // _PAIR_BYTES
        # A pair (i, j) adds j + 1 to the balance of i, and the pair (j, i) takes that away again.
        parts, balance = [], np.zeros(count)
        for rows, found in self._chunks(self.queries.rows):
            room -= found.nnz
            if room >= 0:
                parts.append(found)
            elif not callable(self.metric.metric):
                return None
            sources = np.repeat(rows, np.diff(found.indptr))
            balance += np.bincount(sources, found.indices + 1.0, count)
            balance -= np.bincount(found.indices, sources + 1.0, count)
        if room < 0:
            if balance.any():
                raise ValueError(
                    "metric is not symmetric, and its neighbours do not fit in memory_limit; "
                    "raise that, or pass a precomputed matrix"
                )
            return None
        graph = sparse.vstack(parts, format="csr")
        graph.sort_indices()
        stored = Csr(graph.data, graph.indices, graph.indptr, graph.shape)
        return GraphIndex(self.backend, stored, reflexive=True)
