"""Searches in which each end of an edge can find it, as Borůvka's algorithm needs."""

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY
from gpudbscan._metrics import Csr
from gpudbscan._search import Prepared, Search, open_search
from gpudbscan._search.grouping import transpose
from gpudbscan._search.stored_distances import StoredDistances, stored_distances


def _compare_row(row: int, matrix: StoredDistances, differs: Array) -> None:
    for entry in range(matrix.first_entry(row), matrix.last_entry(row)):
        if matrix.lookup(matrix.target(entry), row, INFINITY) != matrix.value(row, entry):
            differs[0] = True


def _is_symmetric(backend: Backend, X: Array | Csr) -> bool:
    """Only a sparse matrix is worth looking at, as a dense one is transposed for free."""
    if not isinstance(X, Csr):
        return False
    differs = backend.xp.zeros(1, bool)
    backend.launch(_compare_row, X.shape[0], stored_distances(X), differs, grain=X.grain)
    return not bool(differs[0])


def searches_from_both_ends(prepared: Prepared, rows: Array | None = None) -> list[Search]:
    """Return searches without a radius, which between them report each pair from both ends."""
    search, dataset = prepared.build(rows).search(INFINITY), prepared.dataset
    if (graph := search.stored_graph()) is not None:
        return [graph.search(INFINITY)]
    if dataset.metric is not None or _is_symmetric(dataset.backend, dataset.X):
        return [search]
    # A matrix may hold a distance in only one of two rows, or two that differ. The lesser counts.
    turned = transpose(dataset.backend, dataset.X) if isinstance(dataset.X, Csr) else dataset.X.T
    return [search, open_search(dataset._replace(X=turned), INFINITY)]
