"""The passes of a summary over some rows: for their weights, their sums and their distances.

A table may come in several *parts*, such as the chunks of a Dask array. So what is found about one
part lists its clusters by label, and what it is given may list those of other parts too.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from gpudbscan._algorithm.by_cluster import ByCluster, Distances, Totals
from gpudbscan._backends import Array, Matrix, namespace, replaced
from gpudbscan._backends.forks import imported
from gpudbscan._metrics import Metric
from gpudbscan._metrics.contract import exact_difference
from gpudbscan._metrics.minkowski import Minkowski

from ..reading import transfer
from ..reading.labels import compact
from ..reading.weights import checked_weights
from ..request import Request
from ..types import ColumnLike
from .walls import occupied_bins, unwrapped, walls_of

Found = TypeVar("Found")

#: Before they multiply values, a cluster's weights are scaled to add up to about this much, or are
#: all set to it. So no sum overflows; and scaling by powers of two rounds nothing.
_SHARE = 2.0**-32


def total_shares(weights: Totals | None, size: Array) -> Array:
    """Return the sum of each cluster's `WeightedRows.shares`."""
    if weights is None:
        return size * _SHARE
    xp = namespace(size)
    return xp.where(weights.sums == 0, size, xp.frexp(weights.sums)[0]) * _SHARE


class WeightedRows(ByCluster):
    """The labels and weights of one part, which is dense or sparse."""

    def __init__(self, request: Request, labels: Array, weights: ColumnLike | None) -> None:
        backend, self.settings = request.backend, request.settings
        self.labels = transfer.moved(backend, labels, np.int64)
        super().__init__(backend, *compact(self.labels))
        self.weights = checked_weights(backend, weights, request.count, allow_all_zero=True)

    def own(self, labels: Array, values: Array) -> Array:
        """Take values for ascending labels that include this part's, and return just those."""
        if labels is self.label:  # There is only one part.
            return values
        return values.take(np.searchsorted(labels, self.label), axis=0)

    def weigh(self) -> Totals | None:
        return None if self.weights is None else self.totals(self.weights)

    def shares(self, weights: Totals | None) -> Array:
        """Return the scaled weights: one for all rows, or each row's. A sum of 0 evens them out."""
        xp = self.backend.xp
        if weights is None or not len(self.label):
            return xp.full(1, _SHARE)
        total = self.own(weights.label, weights.sums).take(self.cluster)
        return xp.where(total == 0, 1.0, xp.ldexp(self.weights, -xp.frexp(total)[1])) * _SHARE

    def host_distances(self, X: Matrix, centres: Matrix) -> Array:
        """Return each clustered row's distance to its centre, for a metric without kernels."""
        pairwise, metric = imported("sklearn.metrics.pairwise"), self.settings.metric
        if metric in pairwise.PAIRWISE_BOOLEAN_FUNCTIONS:
            X, centres = X.astype(bool), centres.astype(bool)
        found, params = np.empty(X.shape[0]), self.settings.params
        for k, rows in enumerate(np.split(self.members.rows, self.members.starts)[1:-1]):
            column = pairwise.pairwise_distances(X[rows], centres[k : k + 1], metric, **params)
            found[rows] = column[:, 0]
        return found


class Part(WeightedRows):
    """Some consecutive dense rows, checked and on the backend of their request."""

    def __init__(
        self, request: Request, labels: Array, weights: ColumnLike | None, first_row: int = 0
    ) -> None:
        self.X, self.metric, self.first_row = request.data, request.metric, first_row
        super().__init__(request, labels, weights)
        self.walls = walls_of(self.settings, self.X.shape[1])
        if isinstance(self.metric, Metric):
            self.embedding = self.metric.embed(self.backend, self.X, math.inf)

    def each(self, method: Callable[..., Found], *given: object) -> Found:
        """Call a method on each part, as `Chunks` does. Here there is only one."""
        return method(self, *given)

    def boxes(self, weights: Totals | None) -> Totals:
        """Return the sums of the rows times their shares, and the boxes around the rows.

        On a sphere, the sums are those of unit vectors.
        """
        shares = self.shares(weights)
        boxes = self.totals(self.X, shares)
        if not self.walls.sphere_radius:
            return boxes
        return replaced(boxes, sums=self.totals(self.embedding.points, shares).sums)

    def occupied_bins(self, labels: Array) -> np.ndarray:
        """Return `walls.occupied_bins` for the clusters with these ascending labels."""
        _, points, places = self._rows_of(labels)
        return self.backend.to_host(occupied_bins(points, places, len(labels), self.walls))

    def boxes_cut_open(self, weights: Totals | None, labels: Array, cuts: np.ndarray) -> Totals:
        """Add up some clusters after a cut in each wrapping column, where it is not NaN."""
        xp, (rows, points, places) = self.backend.xp, self._rows_of(labels)
        for k, period, starts in zip(self.walls.columns, self.walls.periods, cuts.T, strict=True):
            moved = unwrapped(points[:, k], xp.asarray(starts).take(places), period)
            points[:, k] = xp.where(xp.isnan(moved), points[:, k], moved)
        shares = self.shares(weights)
        shares = shares.take(rows) if len(shares) > 1 else shares
        return ByCluster(self.backend, labels, places).totals(points, shares)

    def _rows_of(self, labels: Array) -> tuple[Array, Array, Array]:
        """Return the rows that have these labels: their numbers, values and labels' places."""
        xp = self.backend.xp
        numbers = xp.searchsorted(self.label, labels)
        here = xp.flatnonzero(xp.searchsorted(self.label, labels, "right") > numbers)
        rows, places = self.rows_of(numbers.take(here))
        return rows, self.backend.widen(self.X.take(rows, axis=0)), here.take(places)

    def measure(self, weights: Totals | None, labels: Array, centres: Array) -> Distances:
        """Measure the rows from the centres of the clusters with these labels."""
        distances = self._distances(self.own(labels, centres))
        found = self.sum_up(distances, self.shares(weights), distances)
        found.row[:] += self.first_row
        return found

    def _distances(self, centres: Array) -> Array:
        backend, metric, xp = self.backend, self.metric, self.backend.xp
        if not len(centres):
            return xp.empty(0)
        if not isinstance(metric, Metric):
            return self.host_distances(self.X, centres)
        own = self.embedding
        central = metric.embed(backend, centres, math.inf, own.basis)
        if (radius := self.walls.sphere_radius) is None:
            formula = metric.formula(backend, own.stored, central.stored)
            return self.distances(formula, self.X.shape[1])
        # The chords between unit vectors need no sines, as the metric's own formula does.
        chords = self.distances(Minkowski(3, 2).formula(backend, own.points, central.points), 3)
        return 2 * radius * xp.arcsin(xp.minimum(chords / 2, 1.0))

    def kept(self) -> list[tuple[Array, Array]]:
        """Return copies of the rows and their labels, which the user may go on to change."""
        return [(self.X.copy(), self.labels.copy())]


class Origins(NamedTuple):
    """By cluster: its first row. Measured from that, 64-bit integers fit in float64."""

    label: np.ndarray
    row: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, labels: np.ndarray) -> "Origins":
        label, first = np.unique(labels, return_index=True)
        return cls(label[label >= 0], X[first[label >= 0]])

    def offsets(self, X: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return each row less its origin, with 0 for noise."""
        found, members = np.zeros(X.shape), np.flatnonzero(labels >= 0)
        own = self.row[np.searchsorted(self.label, labels[members])]
        found[members] = exact_difference(X[members], own)
        return found
