"""The two searches that follow a spanning tree, when its clusters are chosen by their peaks."""

import itertools
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, any_true
from gpudbscan._backends.language import INFINITY, record
from gpudbscan._search import Dataset, prepare
from gpudbscan._search.contract import NearestVisitor, References

from ..copies import merge_copies
from .boruvka import searches_from_both_ends
from .core_distances import find_core_distances

#: Distances within this factor may be equal in another unit of the data.
NEAR_TIE = 1 + 1e-9
#: The `Texture` is measured between the balls that hold so many rows.
_NEAR, _FAR = 6, 16
#: A sample of random points shows at least this share of the spread that theory gives them.
_LEAST_RANDOM_SPREAD = 0.8


@record
class NearestClusters(NearestVisitor):
    """Finds each query's nearest cluster, the lowest in a tie, and any other that is as near."""

    labels: Array
    claims: Array
    distances: Array
    #: The distance to the nearest other cluster that was met.
    rivals: Array

    def limit(self, i: int) -> float:
        return self.distances[i] * NEAR_TIE

    def may_use(self, i: int, distance: float, tag: int) -> bool:
        may_win_tie = distance == self.distances[i] and max(tag, 0) < self.claims[i]
        may_rival = tag != self.claims[i] and distance < self.rivals[i]
        is_nearer = distance < self.distances[i]
        return is_nearer or may_win_tie or (may_rival and distance <= self.limit(i))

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


class Texture(NamedTuple):
    """What the rows look like from close by."""

    dimension: float
    #: How unevenly they are spaced: 1 for random points, and less for a grid or a scan.
    unevenness: float


class Surroundings:
    """An index of the rows. All arrays that it takes and gives are by row."""

    def __init__(self, dataset: Dataset, weights: Array | None, min_samples: int) -> None:
        prepared = prepare(dataset, INFINITY)
        self.copies = copies = merge_copies(prepared, weights, min_samples)
        self.searches = searches_from_both_ends(prepared, copies.kept if copies else None)
        self.weights = copies.weights if copies else weights
        self.xp, self.order = dataset.backend.xp, self.searches[0].references

    def texture(self, sample: Array, copies: float, shares: Array | None, zero: float) -> Texture:
        """Measure how balls grow around the marked rows, each of which has so many copies.

        Rows count with these shares of their weight, and distances up to `zero` as none.
        """
        xp, order = self.xp, self.order
        wanted, by_row = order.present & sample.take(order.rows), self.weights
        if shares is not None:
            by_row = shares if by_row is None else by_row * shares
        near, far = (
            find_core_distances(self.searches[0], round(count * copies), by_row, wanted).distances
            for count in (_NEAR, _FAR)
        )
        usable = xp.flatnonzero((near > zero) & (far < INFINITY))
        growth = xp.log(far.take(usable)) - xp.log(near.take(usable))
        weights = xp.ones(len(usable)) if by_row is None else by_row.take(order.rows.take(usable))
        total, first, second = (float((weights * growth**power).sum()) for power in range(3))
        if not first:
            return Texture(2.0, 1.0)
        mean, variance = first / total, max(second / total - (first / total) ** 2, 0)
        # Among random points, each further one adds this much to the logarithm of the ball's
        # volume, on average. That is also its standard deviation.
        steps = 1 / np.arange(_NEAR - 1, _FAR - 1)
        dimension = steps.sum() / mean
        unevenness = dimension * np.sqrt(variance / (steps**2).sum()) / _LEAST_RANDOM_SPREAD
        return Texture(float(np.clip(dimension, 1, 50)), float(np.clip(unevenness, 0.6, 1)))

    def _growing_parts(self) -> list[Array]:
        """Mark ever more leaves of the index, and at last all rows.

        A walk from far outside the clusters would find nearer rows all along its way to them, and
        could skip nothing. Each part gives it a bound for the next.
        """
        leaf, size = self.searches[0].leaf_size, self.order.size
        strides = [stride for stride in (512, 64, 8) if 1 < leaf < size / stride / 8]
        leaves = self.xp.arange(size if strides else 0) // leaf
        parts = [self.order.present & (leaves % stride == 0) for stride in strides]
        return [*parts, self.order.present]

    def fill(self, labels: Array, settle_ties: bool) -> Array:
        """Give each row of -1 the nearest cluster. A tie goes to the lowest, or else stays -1."""
        xp, order = self.xp, self.order
        found = labels.take(order.rows).astype(np.int32)
        waiting, reached = order.present & (found < 0), order.present & (found >= 0)
        # Only a sparse matrix takes several rounds: a row may have no distance to any cluster yet.
        while any_true(waiting) and any_true(reached):
            distances = xp.full(order.size, INFINITY)
            nearest = NearestClusters(found, found.copy(), distances, distances.copy())
            tags = xp.maximum(found, 0)
            for search, part in itertools.product(self.searches, self._growing_parts()):
                clustered = References(part & (found >= 0), tags)
                search.scan(nearest, waiting, search.select(clustered))
            reached = distances < INFINITY
            waiting &= ~reached
            is_clear = settle_ties | (nearest.rivals > distances * NEAR_TIE)
            found = xp.where(is_clear, nearest.claims, found)
        labels = self.searches[0].by_row(found, len(labels)).astype(labels.dtype)
        if self.copies:
            labels[self.copies.others] = labels.take(self.copies.leaders)
        return labels
