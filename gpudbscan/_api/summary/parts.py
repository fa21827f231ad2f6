"""The passes of a summary over dense rows: one for their sums and boxes, and one for distances."""

import math
from typing import NamedTuple

import numpy as np

from gpudbscan._algorithm.by_cluster import ByCluster
from gpudbscan._backends import Array
from gpudbscan._metrics import Metric
from gpudbscan._metrics.minkowski import Minkowski

from ..request import Request
from ..types import ColumnLike
from .members import ClusteredRows, Distances, Weights
from .walls import occupied_bins, unwrapped, walls_of


class Boxes(NamedTuple):
    """By cluster: the sum of its rows times their shares, and the box around them."""

    label: Array
    size: Array
    #: On a sphere, these are sums of unit vectors.
    sums: Array
    low: Array
    high: Array


class Part(ClusteredRows):
    """Some consecutive dense rows, checked and on the backend of their request."""

    def __init__(
        self, request: Request, labels: Array, weights: ColumnLike | None, first_row: int = 0
    ) -> None:
        self.X, self.metric = request.data, request.metric
        super().__init__(request, labels, weights, first_row)
        self.walls = walls_of(self.settings, self.X.shape[1])
        if isinstance(self.metric, Metric):
            self.embedding = self.metric.embed(self.backend, self.X, math.inf)

    def boxes(self, weights: Weights | None) -> Boxes:
        shares = self.shares(weights)
        summed = boxed = self.sorted.totals(self.X, shares, by_row=True)
        if self.walls.sphere_radius:
            summed = self.sorted.totals(self.embedding.points, shares, by_row=True)
        return Boxes(self.label, self.sorted.sizes, summed.sums, boxed.low, boxed.high)

    def occupied_bins(self, labels: Array) -> np.ndarray:
        """Return `walls.occupied_bins` for the clusters with these ascending labels."""
        _, points, places = self._rows_of(labels)
        return self.backend.to_host(occupied_bins(points, places, len(labels), self.walls))

    def boxes_cut_open(self, weights: Weights | None, labels: Array, cuts: np.ndarray) -> Boxes:
        """Add up some clusters after a cut in each wrapping column, where it is not NaN."""
        xp, (positions, points, places) = self.backend.xp, self._rows_of(labels)
        for k, period, starts in zip(self.walls.columns, self.walls.periods, cuts.T, strict=True):
            moved = unwrapped(points[:, k], xp.asarray(starts).take(places), period)
            points[:, k] = xp.where(xp.isnan(moved), points[:, k], moved)
        some = ByCluster(self.backend, places)
        totals = some.totals(points, self.shares(weights).take(positions))
        return Boxes(labels.take(some.labels), some.sizes, totals.sums, totals.low, totals.high)

    def _rows_of(self, labels: Array) -> tuple[Array, Array, Array]:
        """Return the rows that have these labels: their positions, values and labels' places."""
        places, cluster = self.places_in(labels), self.sorted.cluster
        positions = self.backend.xp.flatnonzero((labels.take(places) == self.label).take(cluster))
        points = self.X.take(self.sorted.rows.take(positions), axis=0)
        return positions, self.backend.widen(points), places.take(cluster.take(positions))

    def measure(self, weights: Weights | None, labels: Array, centres: Array) -> Distances:
        """Measure the rows from the centres of the clusters with these labels."""
        return self.sum_up(self._distances(centres.take(self.places_in(labels), axis=0)), weights)

    def _distances(self, centres: Array) -> Array:
        backend, metric, xp = self.backend, self.metric, self.backend.xp
        if not len(centres):
            return xp.empty(0)
        if not isinstance(metric, Metric):
            return self.host_distances(self.X, centres)
        own, central = (
            self.embedding,
            metric.embed(backend, centres, math.inf, self.embedding.basis),
        )
        if (radius := self.walls.sphere_radius) is None:
            formula = metric.formula(backend, own.stored, central.stored)
            return self.sorted.distances(formula, self.X)
        # The chords between unit vectors need no sines, as the metric's own formula does.
        formula = Minkowski(3, 2).formula(backend, own.points, central.points)
        chords = self.sorted.distances(formula, own.points)
        return 2 * radius * xp.arcsin(xp.minimum(chords / 2, 1.0))

    def kept(self) -> list[tuple[Array, Array]]:
        """Return copies of the rows and their labels, which the user may go on to change."""
        return [(self.X.copy(), self.labels.copy())]
