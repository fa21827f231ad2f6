"""Giving new points the clusters that a fitted hierarchy has for them, or their chances of each.

For the chances, each point has a *home*: the cluster that it is labelled with, or for noise the one
that its lightest edge to a clustered row leads into. That edge gives the point's scale, and the
home gets a full *vote*. Other clusters get less, by how far their rows are at that scale. Only the
nearest rows vote, so the time does not grow with the size of the clusters. The nearest *peaks*, the
densest rows of each cluster, vote as well, and so rank the clusters beyond.
"""

from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import INFINITY, Constant, record
from gpudbscan._backends.simd import at_most, load
from gpudbscan._metrics.angular import Cosine
from gpudbscan._metrics.sparse import Csr, sparse_form
from gpudbscan._search import Dataset, build_index
from gpudbscan._search.contract import NearestVisitor, References

from ..k_nearest import nearest
from .boruvka import ROUNDED_UP
from .core_distances import find_core_distances

#: So many rows vote, and so many peaks.
_VOTERS = 32
#: Votes are whole numbers, whose sum is the same in any order. Only the home gets the full one.
_FULL_VOTE = 2.0**36
_BEST_OTHER_VOTE = _FULL_VOTE * (1 - 2**-16)
#: A point counts as at most this many of its home's radii away, so that its values stay above 0.
_FARTHEST = 1e12
#: Counting votes takes this many copies of a batch of neighbours.
_COPIES = 8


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

    def may_use(self, i: int, distance: float, tag: int) -> bool:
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
    if isinstance(X, Csr):
        return sparse_form(backend, metric.sparse_kind, X).squares == 0
    return metric.embed(backend, X, INFINITY).stored.squares == 0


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
        #: This is the position of the one with the lowest label.
        self.heavy_zeros: int | None = None
        if isinstance(dataset.metric, Cosine) and fitted.weights is not None:
            alone = _without_direction(dataset) & (fitted.core_distances == 0)
            own_labels = xp.where(alone.take(rows), self.labels, noise)[: len(alone)]
            if int(own_labels.min()) < noise:
                self.heavy_zeros = int(own_labels.argmin())
        self.metric = dataset.metric
        dataset.backend.finish()  # Later calls may come on other CUDA streams.

    def classify(self, X: Array | Csr) -> Array:
        """Label new points, which are on the backend and in the form of the fitted rows."""
        points = NewPoints(self, X)
        return points.search.by_row(points.labels()[1])


class NewPoints:
    """Points to hang on a fitted tree. Arrays are by position, among them or the fitted rows."""

    def __init__(self, classifier: HierarchyClassifier, X: Array | Csr) -> None:
        self.classifier, self.search = classifier, classifier.index.search(INFINITY, X)
        fitted, backend = classifier.fitted, self.search.backend
        found = find_core_distances(self.search, fitted.min_samples, fitted.weights)
        self.core_distances, self.zeros = found.distances, None
        if classifier.heavy_zeros is not None:
            zeros = _without_direction(Dataset(backend, classifier.metric, X))
            self.zeros = zeros.take(self.search.queries.rows)

    def select(self, marks: Array | None) -> object:
        """Choose the marked fitted rows, or else all, for a scan."""
        tags = None if marks is None else self.classifier.labels
        return self.search.select(References(marks, tags))

    def attach(
        self,
        keys: Array,
        highest: int,
        horizon: float = INFINITY,
        wanted: Array | None = None,
        among: Array | None = None,
    ) -> tuple[Array, Array]:
        """Return the weight of each wanted point's lightest edge, and the key of its fitted row.

        The int32 keys go up to `highest`, and act as labels. Copies of a row must share theirs.
        """
        classifier, xp, order = self.classifier, self.search.backend.xp, self.search.queries
        weights, lengths = xp.full(order.size, INFINITY), xp.full(order.size, INFINITY)
        claims = xp.full(order.size, highest, np.int32)
        own = self.core_distances, weights, lengths, claims
        attach = Attach(classifier.core_distances, keys, *own, classifier.fitted.alpha, horizon)
        self.search.scan(attach, order.present if wanted is None else wanted, self.select(among))
        if self.zeros is not None:
            weights[self.zeros], claims[self.zeros] = 0, keys[classifier.heavy_zeros]
        return weights, claims

    def labels(self) -> tuple[Array, Array]:
        """Return the weight of each point's lightest edge, and the point's label."""
        classifier, radii = self.classifier, self.classifier.radii
        weights, claims = self.attach(classifier.labels, len(radii) - 1, classifier.horizon)
        return weights, self.search.backend.xp.where(weights < radii.take(claims), claims, -1)


def memberships(classifier: HierarchyClassifier, X: Array | Csr) -> Array:
    """Return the chance that each new point is in each cluster. There must be a cluster."""
    points, count = NewPoints(classifier, X), len(classifier.fitted.radii)
    xp, order = points.search.backend.xp, points.search.queries
    clustered = classifier.index.order.present & (classifier.labels < count)
    scales, labels = points.labels()
    is_noise = order.present & (labels < 0)
    weights, claims = points.attach(classifier.labels, count - 1, wanted=is_noise, among=clustered)
    scales = xp.where(is_noise, weights, scales)
    homes = xp.where(is_noise, claims, labels)

    least, cores = xp.full(count + 1, INFINITY), classifier.core_distances
    xp.minimum.at(_bits(least), classifier.labels[clustered], _bits(cores[clustered]))
    peaks = clustered & (cores == least.take(classifier.labels))
    votes = xp.zeros((order.count, count))
    with np.errstate(all="ignore"):
        for voters in (clustered, peaks):
            _cast_votes(votes, points, voters, scales)
        # The chance of any cluster passes a half where `predict` begins to say noise.
        reach = scales / classifier.radii.take(homes)
        reach = xp.where(is_noise, xp.fmin(xp.fmax(reach, 1), _FARTHEST), reach)
    votes[xp.arange(order.count), points.search.by_row(homes)] = _FULL_VOTE
    # One more than the sum keeps rounding from taking a row's total above 1.
    votes /= (points.search.by_row(1 + reach * reach) * (votes.sum(axis=1) + 1))[:, None]
    return votes


def _cast_votes(votes: Array, points: NewPoints, voters: Array, scales: Array) -> None:
    """Raise each cluster's vote to that of its best row among each point's nearest voters."""
    search, count = points.search, votes.shape[1]
    xp, labels = search.backend.xp, points.classifier.labels
    for found in nearest(search, _VOTERS, search.queries.present, points.select(voters), _COPIES):
        distances = found.distances
        # Votes fade to nothing at the farthest voter. So they change smoothly as a point moves,
        # and it does not matter which rows a search keeps of those that tie there.
        first, last = distances.min(axis=1, keepdims=True), distances[:, :1]
        fade = xp.fmax(1 - (distances - first) / (last - first), 0)
        closeness = xp.fmin(scales.take(found.queries)[:, None] / distances, 1)
        closeness *= closeness
        cast = xp.floor(closeness * closeness * fade * _BEST_OTHER_VOTE)
        lines = search.queries.rows.take(found.queries).astype(np.intp)[:, None] * count
        cells = lines + xp.minimum(labels.take(found.neighbours), count - 1)
        xp.maximum.at(_bits(votes), cells.ravel(), _bits(cast))


def _bits(values: Array) -> Array:
    """View floats without a sign as integers of the same order. CuPy's `at` would round them."""
    return values.ravel().view(np.uint64)
