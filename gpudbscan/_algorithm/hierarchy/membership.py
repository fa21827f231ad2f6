"""Soft membership: how a new point's chance of being in a cluster is shared among the clusters.

Each point has a *home*: the cluster that it is labelled with, or for noise the one that its
lightest edge to a clustered row leads into. That edge gives the point's scale, and the home gets a
full *vote*. Other clusters get less, by how far their rows are at that scale. Only the nearest
rows vote, so the time does not grow with the size of the clusters. The nearest *peaks*, the
densest rows of each cluster, vote as well, and so rank the clusters beyond.
"""

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import INFINITY
from gpudbscan._metrics import Csr

from ..k_nearest import nearest
from .attach import HierarchyClassifier, NewPoints

#: So many rows vote, and so many peaks.
_VOTERS = 32
#: Votes are whole numbers, whose sum is the same in any order. Only the home gets the full one.
_FULL_VOTE = 2.0**36
_BEST_OTHER_VOTE = _FULL_VOTE * (1 - 2**-16)
#: A point counts as at most this many of its home's radii away, so that its values stay above 0.
_FARTHEST = 1e12
#: Counting votes takes this many copies of a batch of neighbours.
_COPIES = 8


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
    votes[xp.arange(order.count), points.by_row(homes)] = _FULL_VOTE
    # One more than the sum keeps rounding from taking a row's total above 1.
    votes /= (points.by_row(1 + reach * reach) * (votes.sum(axis=1) + 1))[:, None]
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
