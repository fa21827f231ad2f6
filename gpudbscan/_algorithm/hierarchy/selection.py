"""Choosing clusters from the condensed tree, and what that says of each row."""

import math
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY

from ..lowest_rows import number_by_lowest_row
from .condensed import Clusters, condense
from .dendrogram import Dendrogram

METHODS = ("eom", "leaf")
#: Children replace a cluster only if they are more stable by this factor. Exact ties are common on
#: a lattice, and must not be settled by the order of a sum.
_CLEARLY_MORE = 1 + 1e-9


class Choice(NamedTuple):
    """The parameters that choose clusters from a tree."""

    min_cluster_size: float
    method: str = "eom"
    #: Splits below this radius are undone.
    epsilon: float = 0.0
    max_cluster_size: float = math.inf
    allow_single_cluster: bool = False


class FlatClustering(NamedTuple):
    """The clusters that were chosen from a tree, on the backend."""

    #: For each row.
    labels: Array
    probabilities: Array
    outlier_scores: Array
    #: For each label, the radius below which its cluster holds rows.
    radii: Array


def _by_excess_of_mass(clusters: Clusters, choice: Choice) -> np.ndarray:
    """Mark the clusters that are at least as stable as the best choice among their descendants."""
    # The root keeps only the rows that last until its death.
    too_large = np.append(clusters.mass[:-1], clusters.last_mass[-1]) > choice.max_cluster_size
    own = np.where(too_large, -1.0, clusters.stability).tolist()
    below, wins = [0.0] * len(own), [False] * len(own)
    for cluster, parent in enumerate(clusters.parent.tolist()):
        wins[cluster] = own[cluster] * _CLEARLY_MORE >= below[cluster]
        below[parent] += own[cluster] if wins[cluster] else below[cluster]
    return np.array(wins)


def _leaves(clusters: Clusters) -> np.ndarray:
    """Mark the clusters that have no children."""
    leaves = np.ones(len(clusters.parent), bool)
    leaves[clusters.parent[:-1]] = False
    return leaves


def _undo_close_splits(clusters: Clusters, marked: np.ndarray, choice: Choice) -> np.ndarray:
    """Also mark the parent of each marked cluster that was born below epsilon, and so on upward."""
    marked, root = marked.copy(), len(marked) - 1
    for cluster in np.flatnonzero(clusters.birth < choice.epsilon).tolist():
        parent = clusters.parent[cluster]
        marked[parent] |= marked[cluster] and (parent != root or choice.allow_single_cluster)
    return marked


def chosen_ancestors(clusters: Clusters, choice: Choice) -> np.ndarray:
    """Return for each cluster the chosen one that it is, or lies within; otherwise -1."""
    marked = _by_excess_of_mass(clusters, choice) if choice.method == "eom" else _leaves(clusters)
    marked[-1] &= choice.allow_single_cluster and clusters.mass[-1] >= choice.min_cluster_size
    marked = _undo_close_splits(clusters, marked, choice)
    chosen = np.where(marked, np.arange(len(marked)), -1).tolist()
    for cluster, parent in reversed(list(enumerate(clusters.parent.tolist()))):
        if chosen[parent] >= 0:  # The highest mark counts.
            chosen[cluster] = chosen[parent]
    return np.array(chosen, np.intp)


def _last_deaths(clusters: Clusters) -> np.ndarray:
    """Return the lowest radius at which each cluster, or any of its descendants, exists."""
    lowest = clusters.death.tolist()
    for cluster, parent in enumerate(clusters.parent.tolist()):
        if lowest[cluster] < lowest[parent]:
            lowest[parent] = lowest[cluster]
    return np.array(lowest)


def _share(backend: Backend, lower: Array, radii: Array) -> Array:
    """Return `lower / radii`, at most 1, and 1 where both are zero or infinite."""
    with np.errstate(all="ignore"):
        return backend.xp.fmin(lower / radii, 1.0)


def choose_clusters(dendrogram: Dendrogram, choice: Choice) -> FlatClustering:
    """Condense a dendrogram, choose its clusters as HDBSCAN does, and score each row."""
    backend, tree = dendrogram.backend, condense(dendrogram, choice.min_cluster_size)
    xp, clusters = backend.xp, tree.clusters
    ancestors, radii = chosen_ancestors(clusters, choice), clusters.birth.copy()
    chosen = xp.asarray(ancestors).take(tree.row_cluster)
    if ancestors[-1] >= 0:  # The root holds every row, so it is cut as in scikit-learn.
        radii[-1] = np.nextafter(choice.epsilon or clusters.death[-1], INFINITY)
        chosen[tree.row_radius >= float(radii[-1])] = -1
    labels, used = number_by_lowest_row(backend, chosen, len(ancestors))
    deaths = np.where(ancestors >= 0, clusters.death[ancestors], 0.0)
    probabilities = _share(backend, xp.asarray(deaths).take(tree.row_cluster), tree.row_radius)
    probabilities *= labels >= 0
    last_deaths = xp.asarray(_last_deaths(clusters)).take(tree.row_cluster)
    outlier_scores = 1 - _share(backend, last_deaths, tree.row_radius)
    return FlatClustering(labels, probabilities, outlier_scores, xp.asarray(radii).take(used))
