"""Which points are cores."""

import bisect

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._search.contract import References, Search

from .cliques import in_cliques
from .node_totals import bound_weights
from .tallies import Count, CountBoundary
from .weighted_cores import weighted_cores


def count_neighbours(search: Search, own: Array, queries: Array, min_samples: int) -> Count:
    """Count until `min_samples` is reached. `own` marks the queries that count themselves."""
    count = Count(own.astype(np.int32), min(min_samples, search.references.count + 1))
    search.scan(count, queries, search.select(References()))
    return count


def _judge(point: int, count: Count, own: Array, core: Array, accompanied: Array) -> None:
    # Bit operations, unlike `and` and `or`, let this be vectorised.
    enough = int(core[point]) | int(count.counts[point] >= count.enough)
    core[point] = enough != 0
    accompanied[point] = int(count.counts[point] > own[point]) & ~enough != 0


def find_cores(
    search: Search, min_samples: int, weights: Array | None, known: Array | None
) -> tuple[Array, Array]:
    """Mark by position the cores, and the other points that may be near one.

    `weights` are by row. `known` may mark some of the cores, and is then filled in.
    """
    backend, order = search.backend, search.queries
    own = order.present if search.diagonal is None else search.diagonal <= search.eps
    if weights is not None and (needed := _copies_needed(weights, min_samples)):
        weights, min_samples = None, needed
    if weights is not None:
        core = weighted_cores(search, min_samples, weights.take(order.rows), own) & order.present
        return core, order.present ^ core
    # Counting is quicker than weighing, so it takes more neighbours before whole nodes pay.
    if search.level_sizes and order.count >= min_samples >= 4 * backend.thresholds.many_neighbours:
        core = _cores_by_nodes(search, min_samples, known)
        return core, order.present ^ core
    if min_samples == 1:
        known = own.copy()
    core = in_cliques(search, min_samples) if known is None else known
    count = count_neighbours(search, own, order.present ^ core, min_samples)
    accompanied = backend.xp.empty_like(core)
    backend.launch(_judge, order.size, count, own, core, accompanied)
    # Along directed edges, a core can reach a point that has no neighbour of its own.
    return core, accompanied if search.directed_edges is None else order.present ^ core


def _copies_needed(weights: Array, min_samples: int) -> int | None:
    """If all weights are one positive number, return how many of them make a core."""
    weight, count = float(weights[0]), len(weights)
    if not (weight > 0 and weight == float(weights[-1]) and bool((weights == weight).all())):
        return None
    # The correctly rounded sum of equal terms is their product.
    return bisect.bisect_left(
        range(count + 1), True, key=lambda copies: copies * weight >= min_samples
    )


def _cores_by_nodes(search: Search, min_samples: int, known: Array | None) -> Array:
    present = search.queries.present
    bounds = bound_weights(search, present * 1.0, float(min_samples))
    core = bounds.least >= min_samples if known is None else (bounds.least >= min_samples) | known
    count = CountBoundary(bounds.known.astype(np.int32), min_samples)
    search.scan(count, present & ~core & (bounds.most >= min_samples), search.select(References()))
    return present & (core | (count.counts >= min_samples))
