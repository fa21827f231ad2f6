"""The host engine: scikit-learn's neighbour search, in chunks, for metrics without kernels."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpudbscan._backends import Array, Backend
from gpudbscan._metrics import Csr

from .contract import Engine, NeighbourVisitor, References, unsorted
from .graph import GraphEngine, MarkingEngine, SparseMatrix, precomputed, scan_row

#: Only these obey the triangle inequality, on which a ball tree relies.
_TRUE_METRICS = ("canberra", "rogerstanimoto", "sokalmichener", "sokalsneath")
_BOOLEAN = ("dice", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")
#: Peak bytes for one pair of a chunk, and pairs between two chances to be interrupted.
_PAIR_BYTES, _MOST_PAIRS = 64, 1 << 22


class HostMetric(NamedTuple):
    metric: Any
    params: dict[str, Any]
    algorithm: str
    leaf_size: int

    def rows(self, X: Any) -> Any:
        if isinstance(X, Csr):
            return sparse.csr_matrix(X[:3], shape=X.shape, dtype=np.float64)
        return X != 0 if self.metric in _BOOLEAN else X.astype(np.float64)


class HostEngine(MarkingEngine):
    seed_share = 1.0

    def __init__(self, backend: Backend, metric: HostMetric, X: Any, eps: float) -> None:
        from sklearn.neighbors import NearestNeighbors

        self.backend, self.metric, self.eps = backend, metric, eps
        self.queries = self.references = unsorted(backend, X.shape[0])
        self.rows = metric.rows(X)
        if callable(metric.metric):
            use_tree = metric.algorithm == "ball_tree" and not isinstance(X, Csr)
        else:
            use_tree = metric.metric in _TRUE_METRICS and X.shape[1] <= 15
        self.search = NearestNeighbors(
            algorithm="ball_tree" if use_tree else "brute",
            leaf_size=metric.leaf_size,
            metric=metric.metric,
            metric_params=metric.params or None,
            p=None if "p" in metric.params else 2,
        ).fit(self.rows)

    def aimed_at(self, X: Any) -> Engine:
        aimed = copy.copy(self)
        aimed.queries, aimed.rows = unsorted(self.backend, X.shape[0]), self.metric.rows(X)
        return aimed

    def _chunks(self, todo: Array) -> Iterator[tuple[Array, Any]]:
        """Yield some of the rows, and their neighbours as a CSR matrix."""
        pairs = min(self.backend.budget // (2 * _PAIR_BYTES), _MOST_PAIRS)
        size = max(pairs // self.references.count, 1)
        for start in self.backend.tracked(range(0, len(todo), size)):
            rows = todo[start : start + size]
            yield (
                rows,
                self.search.radius_neighbors_graph(self.rows[rows], self.eps, mode="distance"),
            )

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: References) -> None:
        for rows, found in self._chunks(np.flatnonzero(queries).astype(np.int32)):
            matrix = SparseMatrix(found.data, found.indices, found.indptr, 1)
            arguments = visitor, matrix, rows, self.eps, self.marks(selected), queries
            self.backend.launch(scan_row, len(rows), *arguments)

    def own_graph(self) -> GraphEngine | None:
        """Return all neighbours by row, if they fit the budget. Only then may they be one-sided."""
        count, room = self.queries.count, self.backend.budget // _PAIR_BYTES
        # Each pair adds a number at one end, and its mirror image takes that away again.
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
        return precomputed(self.backend, stored, self.eps, reflexive=True)
