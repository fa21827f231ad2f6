"""Giving new points the clusters that a fitted hierarchy has for them."""

from typing import Any, NamedTuple

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import INFINITY, record
from gpudbscan._search import Dataset, build_index, prepare
from gpudbscan._search.contract import NeighbourVisitor, References

from .boruvka import ROUNDED_UP
from .core_distances import find_core_distances


@record
class Attach(NeighbourVisitor):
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

    def measures(self) -> bool:
        return True

    def limit(self, i: int) -> float:
        # Once no edge can be lighter, only a shorter one is of use.
        lightest = self.weights[i] <= self.own_core_distances[i]
        return self.lengths[i] if lightest else self.weights[i] * self.alpha * ROUNDED_UP

    def weight(self, i: int, j: int, distance: float) -> float:
        return max(max(self.own_core_distances[i], self.core_distances[j]), distance / self.alpha)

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


class HierarchyClassifier:
    """Hangs each new point on the tree by its lightest edge, without changing the tree."""

    def __init__(self, dataset: Dataset, fitted: FittedRows, labels: Array) -> None:
        self.index, self.fitted = build_index(prepare(dataset, INFINITY)), fitted
        xp, rows, noise = dataset.backend.xp, self.index.order.rows, len(fitted.radii)
        self.core_distances = fitted.core_distances.take(rows)
        self.labels = xp.where(labels < 0, noise, labels).astype(np.int32).take(rows)
        self.radii = xp.concatenate([fitted.radii, xp.zeros(1)])
        dataset.backend.finish()  # Later calls may come on other CUDA streams.

    def classify(self, X: Any) -> Array:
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
        )
        search.scan(attach, order.present, search.select(References()))
        found = xp.where(weights < self.radii.take(claims), claims, -1)
        labels = xp.empty(order.count, np.intp)
        labels[order.rows[: order.count]] = found[: order.count]
        return labels
