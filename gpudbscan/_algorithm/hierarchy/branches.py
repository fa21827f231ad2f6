"""What a fitted model reads off its condensed tree: persistence, and the scores of new points."""

import functools

import numpy as np

from .condensed import Clusters, condense
from .dendrogram import Dendrogram
from .selection import last_deaths


class Branches:
    """A condensed tree on the host. Its clusters, whether chosen or not, are the *branches*."""

    def __init__(self, dendrogram: Dendrogram, least_mass: float) -> None:
        tree, to_host = condense(dendrogram, least_mass), dendrogram.backend.to_host
        self.clusters, self.last_deaths = tree.clusters, last_deaths(tree.clusters)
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
    for branch, parent in enumerate(clusters.parent.tolist()):
        lowest[parent] = min(lowest[parent], lowest[branch])
        highest[parent] = max(highest[parent], highest[branch])
    return np.where(lowest == highest, lowest, -1)


def share(lower: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return `lower / radii`, at most 1, and 1 where both are zero or infinite."""
    return np.divide(lower, radii, out=np.ones(len(radii)), where=lower < radii)
