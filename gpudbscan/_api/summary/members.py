"""The clustered rows of a dense or sparse table: their weights, and their distances from centres.

A table may come in several *parts*, such as the chunks of a Dask array. So what is found about one
part lists its clusters by label, and what it is given may list those of other parts too.
"""

from typing import NamedTuple

import numpy as np

from gpudbscan._algorithm.by_cluster import ByCluster
from gpudbscan._backends import Array, Matrix, namespace
from gpudbscan._backends.forks import imported

from ..reading import transfer
from ..reading.labels import compact
from ..reading.weights import checked_weights
from ..request import Request
from ..types import ColumnLike

#: Before they multiply values, a cluster's weights are scaled to add up to about this much, or are
#: all set to it. So no sum overflows; and scaling by powers of two rounds nothing.
_SHARE = 2.0**-32


class Weights(NamedTuple):
    """By cluster: the sum of the weights, and the lowest."""

    label: Array
    total: Array
    lowest: Array


class Distances(NamedTuple):
    """By cluster: how far the rows are from its centre."""

    label: Array
    farthest: Array
    #: The sum of each row's share times the square of its distance over the `farthest`.
    squares: Array
    #: The lowest distance, and the first row that has it.
    nearest: Array
    row: Array


def relative(distances: Array, farthest: Array) -> Array:
    """Divide distances by the farthest, so that their squares stay within the range of floats."""
    return namespace(distances).fmin(distances / farthest, 1.0)  # Also 1 for 0 / 0.


def total_shares(weights: Weights | None, size: Array) -> Array:
    """Return the sum of each cluster's `ClusteredRows.shares`."""
    if weights is None:
        return size * _SHARE
    xp = namespace(size)
    return xp.where(weights.total == 0, size, xp.frexp(weights.total)[0]) * _SHARE


class ClusteredRows:
    """The labels and weights of one part, whose first row has the number `first_row`."""

    def __init__(
        self, request: Request, labels: Array, weights: ColumnLike | None, first_row: int = 0
    ) -> None:
        backend = self.backend = request.backend
        self.settings, self.first_row = request.settings, first_row
        self.labels = transfer.moved(backend, labels, np.int64)
        numbers, places = compact(self.labels)
        self.sorted = ByCluster(backend, places)
        self.label = numbers.take(self.sorted.labels)
        by_row = checked_weights(backend, weights, request.count, allow_all_zero=True)
        self.weights = None if by_row is None else by_row.take(self.sorted.rows)

    def places_in(self, labels: Array) -> Array:
        """Return where each of this part's labels is among ascending ones, if it is there."""
        xp = self.backend.xp
        if labels is self.label:  # There is only one part.
            return xp.arange(len(labels))
        return xp.searchsorted(labels[:-1], self.label)

    def weigh(self) -> Weights | None:
        if self.weights is None:
            return None
        totals = self.sorted.totals(self.weights)
        return Weights(self.label, totals.sums, totals.low)

    def shares(self, weights: Weights | None) -> Array:
        """Return the scaled weights by position. Those that add up to 0 are taken as equal."""
        xp = self.backend.xp
        if weights is None:
            return xp.full(len(self.sorted.rows), _SHARE)
        total = weights.total.take(self.places_in(weights.label)).take(self.sorted.cluster)
        return xp.where(total == 0, 1.0, xp.ldexp(self.weights, -xp.frexp(total)[1])) * _SHARE

    def sum_up(self, distances: Array, weights: Weights | None) -> Distances:
        """Sum up the distances, by position, from the rows to their centres."""
        rows = self.sorted
        ends = rows.totals(distances)
        ratios = relative(distances, ends.high.take(rows.cluster))
        squares = rows.totals(ratios * ratios, self.shares(weights)).sums
        row = rows.first_rows(~(distances > ends.low.take(rows.cluster)))  # NaN is not farther.
        return Distances(self.label, ends.high, squares, ends.low, row + self.first_row)

    def host_distances(self, X: Matrix, centres: Matrix) -> Array:
        """Return by position each row's distance to its centre, for a metric without kernels."""
        pairwise, metric = imported("sklearn.metrics.pairwise"), self.settings.metric
        if metric in pairwise.PAIRWISE_BOOLEAN_FUNCTIONS:
            X, centres = X.astype(bool), centres.astype(bool)
        found = [
            pairwise.pairwise_distances(X[rows], centres[k : k + 1], metric, **self.settings.params)
            for k, rows in enumerate(np.split(self.sorted.rows, self.sorted.starts[1:])[:-1])
        ]
        return np.concatenate([np.empty((0, 1)), *found])[:, 0]
