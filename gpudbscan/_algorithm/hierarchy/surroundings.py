"""The two searches that follow a spanning tree, when its clusters are chosen by their peaks."""

import numpy as np

from gpudbscan._backends import Array, any_true
from gpudbscan._backends.language import INFINITY, record
from gpudbscan._search import Dataset, prepare
from gpudbscan._search.contract import NearestVisitor, References

from .both_ends import searches_from_both_ends
from .copies import merge_copies
from .core_distances import find_core_distances

#: Distances within this factor may be equal in another unit of the data.
_NEAR_TIE = 1 + 1e-9
#: The dimension is measured between the balls that hold so many rows.
_NEAR, _FAR = 6, 16


@record
class NearestClusters(NearestVisitor):
    """Finds each query's nearest cluster, the lowest in a tie, and any other that is as near."""

    labels: Array
    claims: Array
    distances: Array
    #: The distance to the nearest other cluster that was met.
    rivals: Array

    def limit(self, i: int) -> float:
        return self.distances[i] * _NEAR_TIE

    def wins(self, i: int, j: int, distance: float) -> bool:
        tie = distance == self.distances[i] and self.labels[j] < self.claims[i]
        return tie or distance < self.distances[i]

    def gains(self, i: int, j: int, distance: float) -> bool:
        is_rival = self.labels[j] != self.claims[i] and distance < self.rivals[i]
        return is_rival or self.wins(i, j, distance)

    def meet(self, i: int, j: int, distance: float) -> bool:
        if self.labels[j] != self.claims[i]:
            self.rivals[i] = min(self.rivals[i], max(distance, self.distances[i]))
        if self.wins(i, j, distance):
            self.distances[i] = distance
            self.claims[i] = self.labels[j]
        return False


class Surroundings:
    """An index of the rows. All arrays that it takes and gives are by row."""

    def __init__(self, dataset: Dataset, weights: Array | None) -> None:
        prepared = prepare(dataset, INFINITY)
        self.copies = copies = merge_copies(prepared, weights)
        self.searches = searches_from_both_ends(prepared, copies.kept if copies else None)
        self.weights = copies.weights if copies else weights
        self.xp, self.order = dataset.backend.xp, self.searches[0].references

    def dimension(self, sample: Array, copies: int) -> float:
        """Estimate the data's own dimension from how balls grow around the marked rows."""
        xp, order = self.xp, self.order
        wanted = order.present & sample.take(order.rows)
        near, far = (
            find_core_distances(self.searches[0], count * copies, self.weights, wanted).distances
            for count in (_NEAR, _FAR)
        )
        usable = xp.flatnonzero((near > 0) & (far < INFINITY))
        growth = xp.log(far.take(usable)) - xp.log(near.take(usable))
        weights = None if self.weights is None else self.weights.take(order.rows.take(usable))
        weights = xp.ones(len(usable)) if weights is None else weights
        total = float((weights * growth).sum())
        # Among uniform points, the logarithm of the ball's volume grows by this much on average.
        expected = sum(1 / neighbours for neighbours in range(_NEAR - 1, _FAR - 1))
        return min(max(expected * float(weights.sum()) / total, 1.0), 50.0) if total > 0 else 2.0

    def fill(self, labels: Array, settle_ties: bool) -> Array:
        """Give each row of -1 the nearest cluster. A tie goes to the lowest, or else stays -1."""
        xp, order = self.xp, self.order
        found = labels.take(order.rows).astype(np.int32)
        waiting, reached = order.present & (found < 0), order.present & (found >= 0)
        # Only a sparse matrix takes several rounds: a row may have no distance to any cluster yet.
        while any_true(waiting) and any_true(reached):
            distances = xp.full(order.size, INFINITY)
            nearest = NearestClusters(found, found.copy(), distances, distances.copy())
            for search in self.searches:
                clustered = References(order.present & (found >= 0), xp.maximum(found, 0))
                search.scan(nearest, waiting, search.select(clustered))
            reached = distances < INFINITY
            waiting &= ~reached
            is_clear = settle_ties | (nearest.rivals > distances * _NEAR_TIE)
            found = xp.where(is_clear, nearest.claims, found)
        labels = labels.copy()
        labels[order.unpadded_rows] = found[: order.count]
        if self.copies:
            labels[self.copies.others] = labels.take(self.copies.leaders)
        return labels
