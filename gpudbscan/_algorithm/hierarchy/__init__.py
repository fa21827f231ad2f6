"""DBSCAN at every radius at once: a spanning tree, its dendrogram, and the clusters in that."""

from typing import Any, NamedTuple

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY
from gpudbscan._metrics import Csr
from gpudbscan._search import Dataset, Prepared, Search, build_index, open_search, prepare
from gpudbscan._search.graph import SparseMatrix, transpose

from .boruvka import lightest_edges, minimum_tree
from .copies import Copies, merge_copies
from .core_distances import find_core_distances


class SpanningTree(NamedTuple):
    """A minimum spanning tree by mutual reachability."""

    #: Pairs of rows, as int32, and their weights, which ascend. Infinity joins what has no edge.
    edges: Array
    weights: Array
    #: The core distance of each row.
    cores: Array


def _compare_row(row: int, matrix: SparseMatrix, differs: Array) -> None:
    for entry in range(matrix.first_entry(row), matrix.last_entry(row)):
        if matrix.lookup(matrix.target(entry), row, INFINITY) != matrix.value(row, entry):
            differs[0] = True


def _is_symmetric(backend: Backend, X: Any) -> bool:
    """Only a sparse matrix is worth looking at, as a dense one is transposed for free."""
    if not isinstance(X, Csr):
        return False
    differs = backend.xp.zeros(1, bool)
    backend.launch(_compare_row, X.shape[0], SparseMatrix(*X[:3], 1), differs, grain=X.grain)
    return not bool(differs[0])


def _searches(prepared: Prepared, rows: Array = None) -> list[Search]:
    """Return searches without a radius, which between them report each pair from both ends."""
    search, dataset = build_index(prepared, rows).search(INFINITY), prepared.dataset
    if (graph := search.stored_graph()) is not None:
        return [graph.search(INFINITY)]
    if dataset.metric is not None or _is_symmetric(dataset.backend, dataset.X):
        return [search]
    # A matrix may hold a distance in only one of two rows, or two that differ. The lesser counts.
    turned = transpose(dataset.backend, dataset.X) if isinstance(dataset.X, Csr) else dataset.X.T
    return [search, open_search(dataset._replace(X=turned), INFINITY)]


def build_spanning_tree(
    dataset: Dataset, min_samples: int, weights: Array = None, alpha: float = 1.0
) -> SpanningTree:
    """Take weights, none negative, by row. The length of each edge is divided by `alpha`."""
    prepared = prepare(dataset, INFINITY)
    copies = merge_copies(prepared, weights)
    searches = _searches(prepared, copies.kept if copies else None)
    del prepared  # The index has its own copy of the embedded points.
    order = searches[0].references
    cores = find_core_distances(searches[0], min_samples, copies.weights if copies else weights)
    ends, edge_weights = minimum_tree(dataset, searches, cores, alpha)
    by_row = dataset.backend.xp.empty(dataset.X.shape[0], np.float64)
    by_row[order.rows[: order.count]] = cores.distances[: order.count]
    tree = SpanningTree(order.rows.take(ends), edge_weights, by_row)
    return _with_copies(dataset.backend, tree, copies) if copies else tree


def _with_copies(backend: Backend, tree: SpanningTree, copies: Copies) -> SpanningTree:
    """Hang each copy on the row that stood for it, at their core distance."""
    xp, cores = backend.xp, tree.cores.take(copies.leaders)
    tree.cores[copies.others] = cores
    edges = xp.concatenate([tree.edges, xp.stack([copies.leaders, copies.others], axis=1)])
    weights = xp.concatenate([tree.weights, cores])
    ascending = xp.argsort(weights)
    return SpanningTree(backend.take_rows(edges, ascending), weights.take(ascending), tree.cores)


def separations(dataset: Dataset, groups: Array, cores: Array, count: int) -> Array:
    """Return for each of `count` groups of rows the weight of its lightest edge to another.

    The groups and the core distances are given by row. No group may be empty.
    """
    searches = _searches(prepare(dataset, INFINITY))
    xp, order = dataset.backend.xp, searches[0].references
    groups, roots = groups.take(order.rows), xp.empty(count, np.int32)
    roots[groups[: order.count]] = xp.arange(order.count, dtype=np.int32)  # Any member will do.
    return lightest_edges(searches, roots.take(groups), cores.take(order.rows)).take(roots)
