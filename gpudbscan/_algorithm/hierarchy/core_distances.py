"""The smallest radius at which each point is a core, and some of its neighbours within that."""

import math
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import INFINITY
from gpudbscan._search.contract import References, Search

from ..dbscan.weighted_cores import WeightTest
from ..exact_sums import weight_slices
from ..k_nearest import KeepNearest, Nearest, nearest

#: The most neighbours that are listed for a point, so that memory does not grow with min_samples.
_MOST_LISTED = 12
#: Adding up the weights of a batch of neighbours takes this many copies of it.
_WEIGHING_COPIES = 4


class CoreDistances(NamedTuple):
    """The core distance of each query, and a few of its neighbours. Both are by position."""

    #: These are infinite in the padding, and for a point that no radius makes a core.
    distances: Array
    #: A row of references for each query, all within its core distance if that is finite. They are
    #: the first edges that Borůvka's algorithm tries.
    lists: Array


def _note_core(
    line: int, queries: Array, lines: KeepNearest, length: int, distances: Array, lists: Array
) -> None:
    i = int(queries[line])
    distances[i] = lines.limit(i)
    for entry in range(length):
        lists[i * length + entry] = lines.neighbours[lines.top(i) + entry]


def find_core_distances(
    search: Search, min_samples: int, weights: Array | None, wanted: Array | None = None
) -> CoreDistances:
    """Search without a radius, from all queries or the `wanted` ones.

    `weights` are by row of the references, and none is negative.
    """
    if weights is not None:
        return _by_weight(search, min_samples, weights, wanted)
    backend, order, length = search.backend, search.queries, min(min_samples, _MOST_LISTED)
    distances = backend.xp.full(order.size, INFINITY)
    lists = backend.xp.empty((order.count, length), np.int32)
    for found in nearest(search, min_samples, wanted):
        arguments = found.queries, found.lines, length, distances, lists
        backend.launch(_note_core, len(found.queries), *arguments, grain=LIGHT // length)
    return CoreDistances(distances, lists)


def _by_weight(
    search: Search, min_samples: int, weights: Array, wanted: Array | None
) -> CoreDistances:
    """Ask for the nearest points that weigh anything, and for more until they weigh enough."""
    xp, order, references = search.backend.xp, search.queries, search.references
    weights = weights.take(references.rows) * references.present
    whole = bool((weights == xp.floor(weights)).all())
    test = WeightTest(min_samples, references.count, 0.0, whole)
    slices = [part for _, part in weight_slices(weights, references.count)]
    selected = search.select(References(weights > 0, xp.zeros(references.size, np.int32)))
    weighty = int(xp.count_nonzero(weights))
    # Start with a quarter more than rows of the mean weight would take, and the query itself.
    k = math.ceil(min(1.25 * min_samples * weighty / float(weights.sum()), weighty)) + 1

    distances = xp.full(order.size, INFINITY)
    waiting = (order.present if wanted is None else wanted).copy()
    lists = xp.zeros((order.count, min(k, _MOST_LISTED)), np.int32)
    while True:
        for found in nearest(search, k, waiting, selected, _WEIGHING_COPIES):
            found = _nearest_first(search, found)
            enough = _weigh_enough(search, found, test, weights, slices)
            core = xp.where(enough, found.distances, INFINITY).min(axis=1)
            listed = found.neighbours[:, : lists.shape[1]]
            within = found.distances[:, : lists.shape[1]] <= core[:, None]
            lists[found.queries] = xp.where(within, listed, listed[:, :1])
            distances[found.queries] = core
            waiting[found.queries] = (core == INFINITY) & (found.distances[:, -1] < INFINITY)
        if k > weighty or not bool(waiting.any()):
            return CoreDistances(distances, lists)
        k = min(3 * k, weighty + 1)


def _nearest_first(search: Search, found: Nearest) -> Nearest:
    """Sort the neighbours of each query, which come as a heap, by ascending distance."""
    xp = search.backend.xp
    order = xp.argsort(found.distances, axis=1)
    distances, neighbours = (xp.take_along_axis(each, order, 1) for each in found[1:3])
    return found._replace(distances=distances, neighbours=neighbours)


def _weigh_enough(
    search: Search, found: Nearest, test: WeightTest, weights: Array, slices: list[Array]
) -> Array:
    """Mark the neighbours up to which the correctly rounded sum of weights makes a core."""
    backend, xp = search.backend, search.backend.xp
    sums = xp.cumsum(weights.take(found.neighbours), axis=1)
    enough = sums >= test.threshold + test.band
    unsure = ~enough & (sums >= test.threshold - test.band)
    if test.band and bool(unsure.any()):
        lines = (xp.cumsum(part.take(found.neighbours), axis=1)[unsure] for part in slices)
        enough[unsure] = xp.asarray(test.reached(np.array(list(map(backend.to_host, lines)))))
    return enough
