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
    """Each query takes its lightest edge. Ties go to the shortest, then to the lowest label."""

    #: For each reference. Noise has a label above all others.
    cores: Array
    labels: Array
    #: For each query, its core distance, and the weight, length and label of its best edge.
    own_cores: Array
    weights: Array
    lengths: Array
    claims: Array
    alpha: float

    def measures(self) -> bool:
        return True

    def limit(self, i: int) -> float:
        # Once no edge can be lighter, only a shorter one is of use.
        lightest = self.weights[i] <= self.own_cores[i]
        return self.lengths[i] if lightest else self.weights[i] * self.alpha * ROUNDED_UP

    def weight(self, i: int, j: int, distance: float) -> float:
        return max(max(self.own_cores[i], self.cores[j]), distance / self.alpha)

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


class Fitted(NamedTuple):
    """What a fit knows of its rows and clusters, besides the labels."""

    min_samples: int
    alpha: float
    #: For each row; the weights may be None.
    weights: Array
    cores: Array
    #: For each label, the radius below which its cluster holds rows.
    radii: Array


class HierarchyClassifier:
    """Hangs each new point on the tree by its lightest edge, without changing the tree."""

    def __init__(self, dataset: Dataset, fitted: Fitted, labels: Array) -> None:
        self.index, self.fitted = build_index(prepare(dataset, INFINITY)), fitted
        xp, rows, noise = dataset.backend.xp, self.index.order.rows, len(fitted.radii)
        self.cores = fitted.cores.take(rows)
        self.labels = xp.where(labels < 0, noise, labels).astype(np.int32).take(rows)
        self.radii = xp.concatenate([fitted.radii, xp.zeros(1)])

    def classify(self, X: Any) -> Array:
        search, fitted = self.index.search(INFINITY, X), self.fitted
        xp, order = search.backend.xp, search.queries
        own_cores = find_core_distances(search, fitted.min_samples, fitted.weights).distances
        weights, lengths = xp.full(order.size, INFINITY), xp.full(order.size, INFINITY)
        claims = xp.full(order.size, len(fitted.radii), np.int32)
        attach = Attach(self.cores, self.labels, own_cores, weights, lengths, claims, fitted.alpha)
        search.scan(attach, order.present, search.select(References()))
        found = xp.where(weights < self.radii.take(claims), claims, -1)
        labels = xp.empty(order.count, np.intp)
        labels[order.rows[: order.count]] = found[: order.count]
        return labels
