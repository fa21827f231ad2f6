"""DBSCAN at every radius at once: a spanning tree, its dendrogram, and the clusters in that."""

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY
from gpudbscan._search import Dataset, prepare

from ..copies import Copies, merge_copies
from .boruvka import SpanningTree, lightest_edges, minimum_tree, searches_from_both_ends
from .core_distances import find_core_distances

__all__ = ["SpanningTree", "build_spanning_tree", "separations"]


def build_spanning_tree(
    dataset: Dataset, min_samples: int, weights: Array | None = None, alpha: float = 1.0
) -> SpanningTree:
    """Return the tree of all rows. Their weights must not be negative.

    The length of each edge is divided by `alpha`, and the core distances are not.
    """
    prepared = prepare(dataset, INFINITY)
    copies = merge_copies(prepared, weights, min_samples)
    searches = searches_from_both_ends(prepared, copies.kept if copies else None)
    del prepared  # The index has its own copy of the embedded points.
    weights = copies.weights if copies else weights
    core_distances = find_core_distances(searches[0], min_samples, weights)
    tree = minimum_tree(searches, core_distances, alpha, dataset.X.shape[0])
    return _with_copies(dataset.backend, tree, copies) if copies else tree


def _with_copies(backend: Backend, tree: SpanningTree, copies: Copies) -> SpanningTree:
    """Hang each copy on the row that stood for it, at their core distance."""
    xp, distances = backend.xp, tree.core_distances.take(copies.leaders)
    tree.core_distances[copies.others] = distances
    edges = xp.concatenate([tree.edges, xp.stack([copies.leaders, copies.others], axis=1)])
    weights = xp.concatenate([tree.weights, distances])
    ascending = xp.argsort(weights)
    edges, weights = backend.take_rows(edges, ascending), weights.take(ascending)
    return SpanningTree(edges, weights, tree.core_distances)


def separations(dataset: Dataset, groups: Array, core_distances: Array, count: int) -> Array:
    """Return for each of `count` groups of rows the weight of its lightest edge to another.

    The groups and the core distances are given by row. No group may be empty.
    """
    searches = searches_from_both_ends(prepare(dataset, INFINITY))
    xp, order = dataset.backend.xp, searches[0].references
    groups, roots = groups.take(order.rows), xp.empty(count, np.int32)
    roots[groups[: order.count]] = xp.arange(order.count, dtype=np.int32)  # Any member will do.
    lightest = lightest_edges(searches, roots.take(groups), core_distances.take(order.rows))
    return lightest.take(roots)
