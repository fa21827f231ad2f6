"""Giving new points the clusters that a fitted hierarchy has for them."""

from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import INFINITY, Constant, at_most, load, record
from gpudbscan._metrics import Csr
from gpudbscan._metrics.angular import Cosine
from gpudbscan._search import Dataset, build_index
from gpudbscan._search.contract import NearestVisitor, References

from .boruvka import ROUNDED_UP
from .core_distances import find_core_distances


@record
class Attach(NearestVisitor):
    """Finds each new point's lightest edge, by mutual reachability, to a fitted row.

    Ties go to the shortest edge, and then to the lowest label.
    """

    #: For each fitted row. Noise has a label above all others.
    core_distances: Array
    labels: Array
    #: For each new point: its core distance, and the weight, length and label of its best edge.
    own_core_distances: Array
    weights: Array
    lengths: Array
    claims: Array
    alpha: float
    #: No cluster holds rows at this radius, so ties among such heavy edges need not be settled.
    horizon: float

    def limit(self, i: int) -> float:
        # Once no edge can be lighter, only a shorter one is of use.
        lightest = self.weights[i] <= self.own_core_distances[i]
        return self.lengths[i] if lightest else self.weights[i] * self.alpha * ROUNDED_UP

    def weight(self, i: int, j: int, distance: float) -> float:
        return max(max(self.own_core_distances[i], self.core_distances[j]), distance / self.alpha)

    def useful(self, i: int, at: int, width: Constant) -> int:
        # Once no edge can be lighter or shorter, only a lower label is of use.
        if self.lengths[i] > 0.0 or self.weights[i] > self.own_core_distances[i]:
            return -1
        return at_most(load(self.labels, at, width), self.claims[i] - 1)

    def may_use(self, i: int, distance: float) -> bool:
        least = max(self.own_core_distances[i], distance / self.alpha)
        if least != self.weights[i]:
            return least < self.weights[i]
        may_win_tie = distance == self.lengths[i] and self.claims[i] > 0 and least < self.horizon
        return may_win_tie or distance < self.lengths[i]

    def gains(self, i: int, j: int, distance: float) -> bool:
        if self.weight(i, j, distance) != self.weights[i]:
            return self.weight(i, j, distance) < self.weights[i]
        tie = distance == self.lengths[i] and self.labels[j] < self.claims[i]
        return tie or distance < self.lengths[i]

    def meet(self, i: int, j: int, distance: float) -> bool:
        if self.gains(i, j, distance):
            self.weights[i] = self.weight(i, j, distance)
            self.lengths[i] = distance
            self.claims[i] = self.labels[j]
        return False


class FittedRows(NamedTuple):
    """What a fit knows of its rows and clusters, besides the labels."""

    min_samples: int
    alpha: float
    #: For each row; the weights may be None.
    weights: Array | None
    core_distances: Array
    #: For each label, the radius below which its cluster holds rows.
    radii: Array


def _without_direction(dataset: Dataset) -> Array:
    """Mark the rows that the cosine formula puts at distance 1 from all rows, even their copies."""
    backend, metric, X, _ = dataset
    assert isinstance(metric, Cosine)
    prepared = metric.sparse_form if isinstance(X, Csr) else metric.embed
    return prepared(backend, X, INFINITY).stored.squares == 0


class HierarchyClassifier:
    """Hangs each new point on the tree by its lightest edge, without changing the tree."""

    def __init__(self, dataset: Dataset, fitted: FittedRows, labels: Array) -> None:
        self.index, self.fitted = build_index(dataset, INFINITY), fitted
        xp, rows, noise = dataset.backend.xp, self.index.order.rows, len(fitted.radii)
        self.core_distances = fitted.core_distances.take(rows)
        self.labels = xp.where(labels < 0, noise, labels).astype(np.int32).take(rows)
        self.radii = xp.concatenate([fitted.radii, xp.zeros(1)])
        self.horizon = float(self.radii.max())
        #: A heavy row of zeros is a cluster by itself under cosine, to which no edge can lead.
        self.label_of_zeros = noise
        if isinstance(dataset.metric, Cosine) and fitted.weights is not None:
            alone = _without_direction(dataset) & (fitted.core_distances == 0) & (labels >= 0)
            self.label_of_zeros = int(xp.where(alone, labels, noise).min())
        self.metric = dataset.metric
        dataset.backend.finish()  # Later calls may come on other CUDA streams.

    def classify(self, X: Array | Csr) -> Array:
        """Label new points, which are on the backend and in the form of the fitted rows."""
        search, fitted = self.index.search(INFINITY, X), self.fitted
        xp, order = search.backend.xp, search.queries
        own_core_distances = find_core_distances(
            search, fitted.min_samples, fitted.weights
        ).distances
        weights, lengths = xp.full(order.size, INFINITY), xp.full(order.size, INFINITY)
        claims = xp.full(order.size, len(fitted.radii), np.int32)
        attach = Attach(
            self.core_distances,
            self.labels,
            own_core_distances,
            weights,
            lengths,
            claims,
            fitted.alpha,
            self.horizon,
        )
        search.scan(attach, order.present, search.select(References()))
        found = xp.where(weights < self.radii.take(claims), claims, -1)
        labels = xp.empty(order.count, np.intp)
        labels[order.rows[: order.count]] = found[: order.count]
        if self.label_of_zeros < len(fitted.radii):
            zeros = _without_direction(Dataset(search.backend, self.metric, X))
            labels = xp.where(zeros, self.label_of_zeros, labels)
        return labels
