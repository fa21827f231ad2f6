"""Choosing clusters from the condensed tree, and what that says of each cluster and row."""

import functools
import math
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, backend_of
from gpudbscan._backends.language import INFINITY, record

from ..lowest_rows import NO_ROW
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
    #: For the method "peaks", of `peaks.py`. None lets the data decide.
    n_clusters: int | None = None
    noise: str = "keep"
    #: "eom" chooses no cluster that holds rows above this radius.
    widest_radius: float = math.inf


class FlatClustering(NamedTuple):
    """The clusters that were chosen from a tree, on the backend."""

    #: For each row.
    labels: Array
    probabilities: Array
    outlier_scores: Array
    #: For each label, the radius below which its cluster holds rows.
    radii: Array


# The passes over the clusters are kernels of one item, which run on the host.


def _choose(
    item: int, count: int, parent: Array, worth: Array, is_close: Array, below: Array, chosen: Array
) -> None:
    """Mark each cluster that is worth as much as the best choice below it, and keep the highest."""
    for cluster in range(count):
        wins = worth[cluster] * _CLEARLY_MORE >= below[cluster]
        below[parent[cluster]] += worth[cluster] if wins else below[cluster]
        if wins:
            chosen[cluster] = cluster
        if chosen[cluster] >= 0 and is_close[cluster]:  # This split is undone.
            chosen[parent[cluster]] = parent[cluster]
    for step in range(count):
        cluster = count - 1 - step
        if chosen[parent[cluster]] >= 0:
            chosen[cluster] = chosen[parent[cluster]]


def _pass_least_upward(item: int, count: int, parent: Array, values: Array) -> None:
    for cluster in range(count):
        values[parent[cluster]] = min(values[parent[cluster]], values[cluster])


def least_below(clusters: Clusters, values: np.ndarray) -> np.ndarray:
    """Return for each cluster the least of its own value and those of its descendants."""
    least = values.astype(np.float64)
    backend_of(least).launch(_pass_least_upward, 1, len(least), clusters.parent, least)
    return least


def _worth(clusters: Clusters, choice: Choice) -> np.ndarray:
    """Return what choosing each cluster is worth, or -1 where that is not allowed."""
    if choice.method == "leaf":  # Any two children then beat their parent.
        worth = np.ones(len(clusters.parent))
    else:
        worth = np.where(clusters.mass > choice.max_cluster_size, -1.0, clusters.stability)
        # The root comes last. If chosen it keeps only the rows at its death, so those are judged.
        if clusters.last_mass[-1] <= choice.max_cluster_size:
            worth[-1] = clusters.stability[-1]
        widest = np.append(clusters.birth[:-1], clusters.death[-1])
        worth[widest > choice.widest_radius] = -1.0
    if not choice.allow_single_cluster or clusters.mass[-1] < choice.min_cluster_size:
        worth[-1] = -1.0
    return worth


def chosen_ancestors(clusters: Clusters, choice: Choice) -> np.ndarray:
    """Return for each cluster the chosen one that it is, or lies within; otherwise -1."""
    parent, count = clusters.parent, len(clusters.parent)
    is_close = clusters.birth < choice.epsilon
    if not choice.allow_single_cluster:
        is_close &= parent != count - 1
    worth, chosen = _worth(clusters, choice), np.full(count, -1, np.intp)
    backend_of(parent).launch(_choose, 1, count, parent, worth, is_close, np.zeros(count), chosen)
    return chosen


@record
class Verdicts:
    """What was decided of each cluster of the condensed tree."""

    #: The label and the death of the chosen cluster that it is part of; -1 if there is none.
    labels: Array
    deaths: Array
    last_deaths: Array
    #: Rows that leave their cluster at this radius, or above it, are noise.
    widest: float


def _share(lower: float, radius: float) -> float:
    """Return `lower / radius`, at most 1, and 1 where both are zero or infinite."""
    return lower / radius if lower < radius else 1.0


def _score_row(
    row: int,
    row_cluster: Array,
    row_radius: Array,
    verdicts: Verdicts,
    labels: Array,
    probabilities: Array,
    outlier_scores: Array,
) -> None:
    cluster = int(row_cluster[row])
    radius = row_radius[row]
    label = int(verdicts.labels[cluster]) if radius < verdicts.widest else -1
    labels[row] = label
    probabilities[row] = _share(verdicts.deaths[cluster], radius) if label >= 0 else 0.0
    outlier_scores[row] = 1.0 - _share(verdicts.last_deaths[cluster], radius)


def _in_label_order(clusters: Clusters, ancestors: np.ndarray) -> np.ndarray:
    """Return the chosen clusters, in order of their lowest rows."""
    lowest = np.full(len(ancestors) + 1, NO_ROW, np.int32)
    np.minimum.at(lowest, ancestors, clusters.lowest_row)
    chosen = np.flatnonzero(lowest[:-1] != NO_ROW)
    return chosen[np.argsort(lowest[chosen])]


def choose_clusters(dendrogram: Dendrogram, choice: Choice) -> FlatClustering:
    """Condense a dendrogram, choose its clusters as HDBSCAN does, and score each row."""
    backend, tree = dendrogram.backend, condense(dendrogram, choice.min_cluster_size)
    xp, rows, clusters = backend.xp, dendrogram.rows, tree.clusters
    ancestors, radii = chosen_ancestors(clusters, choice), clusters.birth.copy()
    chosen = _in_label_order(clusters, ancestors)
    lowest_radii = least_below(clusters, clusters.death)
    if ancestors[-1] >= 0:  # The root holds every row, so it is cut as in scikit-learn.
        radii[-1] = np.nextafter(choice.epsilon or clusters.death[-1], INFINITY)
        chosen = chosen[lowest_radii[-1:] < radii[-1]]
    label_of = np.full(len(ancestors) + 1, -1, np.intp)  # Those without an ancestor read the last.
    label_of[chosen] = np.arange(len(chosen))
    labels, deaths = xp.asarray(label_of[ancestors]), xp.asarray(clusters.death[ancestors])
    verdicts = Verdicts(labels, deaths, xp.asarray(lowest_radii), float(radii[-1]))
    by_row = xp.empty(rows, np.intp), xp.empty(rows), xp.empty(rows)
    backend.launch(_score_row, rows, tree.row_cluster, tree.row_radius, verdicts, *by_row)
    return FlatClustering(*by_row, xp.asarray(radii[chosen]))


class Branches:
    """A condensed tree on the host. Its clusters, whether chosen or not, are the *branches*."""

    def __init__(self, dendrogram: Dendrogram, least_mass: float) -> None:
        tree, to_host = condense(dendrogram, least_mass), dendrogram.backend.to_host
        self.clusters = tree.clusters
        #: The lowest radius at which each branch, or any of its descendants, exists.
        self.last_deaths = least_below(tree.clusters, tree.clusters.death)
        #: For each row, the last branch that holds it, and the lowest radius at which that does.
        self.row_branch = to_host(tree.row_cluster).astype(np.intp)
        self.row_radius = to_host(tree.row_radius)
        #: From this radius up, the root holds every row.
        self.top = float(max(self.row_radius.max(), self.clusters.death[-1]))

    @functools.cached_property
    def lowest_companions(self) -> np.ndarray:
        """For each row, the lowest that leaves the same branch at the same radius."""
        ranks = np.unique(self.row_radius, return_inverse=True)[1]
        places = ranks * len(self.last_deaths) + self.row_branch
        _, lowest, place = np.unique(places, return_index=True, return_inverse=True)
        return lowest[place].astype(np.int32)

    def outlier_scores(self, rows: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """Return GLOSH for points that hang on these rows, and leave the tree at these radii."""
        parent, birth, branches = self.clusters.parent, self.clusters.birth, self.row_branch[rows]
        # Climb, in strides that halve, to the branch that holds each row at its point's radius.
        strides = [parent]
        while strides[-1].min() < len(parent) - 1:
            strides.append(strides[-1][strides[-1]])
        for stride in reversed(strides):
            branches = np.where(birth[stride[branches]] <= radii, stride[branches], branches)
        branches = np.where(birth[branches] <= radii, parent[branches], branches)
        return 1 - share(self.last_deaths[branches], radii)

    def persistence(self, labels: np.ndarray) -> np.ndarray:
        """Return `1 - end / start` for each label, however its cluster was chosen.

        A cluster ends with its last row, and starts where that parts from another cluster's last.
        """
        members = np.flatnonzero(labels >= 0)
        members = members[np.argsort(self.row_radius[members], kind="stable")]
        lasts = members[np.unique(labels[members], return_index=True)[1]]
        owners = sole_labels(self.clusters, self.row_branch[lasts], labels[lasts])
        starts = self.clusters.birth[self.row_branch[lasts]]
        np.maximum.at(starts, owners[owners >= 0], self.clusters.birth[owners >= 0])
        return 1 - share(self.row_radius[lasts], starts)


def sole_labels(clusters: Clusters, row_branches: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return for each branch the label that all clustered rows in and below it share, or -1."""
    lowest, highest = np.full(len(clusters.parent), len(labels)), np.full(len(clusters.parent), -1)
    np.minimum.at(lowest, row_branches, labels)
    np.maximum.at(highest, row_branches, labels)
    lowest, highest = least_below(clusters, lowest), -least_below(clusters, -highest)
    return np.where(lowest == highest, lowest, -1).astype(np.intp)


def share(lower: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return `lower / radii`, at most 1, and 1 where both are zero or infinite."""
    return np.divide(lower, radii, out=np.ones(len(radii)), where=lower < radii)
