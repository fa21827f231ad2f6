"""DBSCAN at every radius at once: a spanning tree, its dendrogram, and the clusters in that."""

from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import INFINITY
from gpudbscan._metrics import Csr
from gpudbscan._search import Dataset, Search, open_search
from gpudbscan._search.graph import transpose

from .boruvka import lightest_edges, minimum_tree
from .core_distances import find_core_distances


class SpanningTree(NamedTuple):
    """A minimum spanning tree by mutual reachability."""

    #: Pairs of rows, as int32, and their weights, which ascend. Infinity joins what has no edge.
    edges: Array
    weights: Array
    #: The core distance of each row.
    cores: Array


def searches_from_both_ends(dataset: Dataset) -> list[Search]:
    """Return searches without a radius, which between them report each pair from both ends."""
    search = open_search(dataset, INFINITY)
    if (graph := search.stored_graph()) is not None:
        return [graph.search(INFINITY)]
    if dataset.metric is not None:
        return [search]
    # A matrix may hold a distance in only one of two rows, or two that differ. The lesser counts.
    turned = transpose(dataset.backend, dataset.X) if isinstance(dataset.X, Csr) else dataset.X.T
    return [search, open_search(dataset._replace(X=turned), INFINITY)]


def build_spanning_tree(
    dataset: Dataset, min_samples: int, weights: Array = None, alpha: float = 1.0
) -> SpanningTree:
    """Take weights, none negative, by row. The length of each edge is divided by `alpha`."""
    searches = searches_from_both_ends(dataset)
    xp, order = dataset.backend.xp, searches[0].references
    cores = find_core_distances(searches[0], min_samples, weights)
    ends, edge_weights = minimum_tree(searches, cores, alpha)
    by_row = xp.empty(order.count, np.float64)
    by_row[order.rows[: order.count]] = cores.distances[: order.count]
    return SpanningTree(order.rows.take(ends), edge_weights, by_row)


def separations(dataset: Dataset, groups: Array, cores: Array, count: int) -> Array:
    """Return for each of `count` groups of rows the weight of its lightest edge to another.

    The groups and the core distances are given by row. No group may be empty.
    """
    searches = searches_from_both_ends(dataset)
    xp, order = dataset.backend.xp, searches[0].references
    groups, roots = groups.take(order.rows), xp.empty(count, np.int32)
    roots[groups[: order.count]] = xp.arange(order.count, dtype=np.int32)  # Any member will do.
    return lightest_edges(searches, roots.take(groups), cores.take(order.rows)).take(roots)
