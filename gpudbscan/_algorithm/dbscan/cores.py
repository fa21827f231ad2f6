"""Which points are cores."""

import bisect
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpudbscan._backends import Array, namespace
from gpudbscan._backends.language import Constant, count_bits, device, masked_sum, record
from gpudbscan._search.contract import NeighbourVisitor, References, Search

from .cliques import in_cliques
from .node_totals import bound_weights


@device
def _tally(totals: Array, i: int, more: float, enough: float) -> bool:
    total = totals[i] + more
    totals[i] = total
    return total >= enough


@record
class Count(NeighbourVisitor):
    """Counts each query's neighbours, until it has enough."""

    counts: Array
    enough: int

    def meet(self, i: int, j: int, distance: float) -> bool:
        return _tally(self.counts, i, 1, self.enough)

    def meet_lanes(self, i: int, at: int, near: int, width: Constant) -> bool:
        return _tally(self.counts, i, count_bits(near), self.enough)


@record
class Weigh(NeighbourVisitor):
    """Adds up the weights of each query's neighbours, until it has enough."""

    sums: Array
    weights: Array
    enough: float

    def meet(self, i: int, j: int, distance: float) -> bool:
        return _tally(self.sums, i, self.weights[j], self.enough)

    def meet_lanes(self, i: int, at: int, near: int, width: Constant) -> bool:
        return _tally(self.sums, i, masked_sum(self.weights, at, near, width), self.enough)


class BeyondInside:
    """For a visitor whose totals start with those of the nodes inside each query's reach."""

    def counts_nodes(self) -> bool:
        return True

    def known_nodes(self, test: Any, first: int, home: int) -> int:
        return test.inside(first, home)


@record
class CountBoundary(BeyondInside, Count):
    """`Count`, for the neighbours that `bound_weights` does not know yet."""

    counts: Array
    enough: int


@record
class WeighBoundary(BeyondInside, Weigh):
    """`Weigh`, for the neighbours that `bound_weights` does not know yet."""

    sums: Array
    weights: Array
    enough: float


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
        core = _weighted_cores(search, min_samples, weights.take(order.rows), own) & order.present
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


class WeightTest:
    """Compares correctly rounded sums of weights with `min_samples`.

    A plain sum, in any order, settles every point that it does not leave within `band` of that.
    For the others the weights are cut into *slices* of so few bits that no sum of one rounds.
    """

    def __init__(self, min_samples: int, count: int, negative: float, whole: bool = False) -> None:
        """Take the number of weights, the total size of the negative ones, and if all are whole."""
        self.count, self.threshold = count, float(min(min_samples, 10**308))
        # A sum near the threshold has terms of at most this magnitude in all, and each may round.
        magnitude = self.threshold + 2 * negative
        self.band = 0.0 if whole and magnitude < 2.0**52 else 2.0**-50 * (count + 2) * magnitude
        #: Once a partial sum is this large, all negative weights together cannot pull it back.
        self.plenty = self.threshold + self.band + negative

    def plain_sums(self, search: Search, weights: Array, own: Array) -> Array:
        """Add up each query's neighbours until it has plenty. `weights` are by position."""
        return _sums(search, weights, own, search.queries.present, self.plenty)

    def slice_sums(
        self, search: Search, weights: Array, own: Array, queries: Array
    ) -> Iterator[tuple[int, Array]]:
        """Yield the exponent of each slice, and the exact sums of it for the marked queries."""
        for exponent, part in weight_slices(weights, self.count):
            yield exponent, _sums(search, part, own, queries, math.inf)

    def reached(self, slice_sums: np.ndarray) -> np.ndarray:
        """Take a line of sums for each slice, and mark the columns whose total is enough."""
        totals = slice_sums.sum(axis=0)
        if len(slice_sums) > 2:  # A single addition rounds correctly.
            band = 2.0**-52 * len(slice_sums) * np.abs(slice_sums).sum(axis=0)
            unsure = np.abs(totals - self.threshold) < band
            totals[unsure] = list(map(math.fsum, slice_sums[:, unsure].T))
        return totals >= self.threshold


def weight_slices(weights: Array, count: int) -> Iterator[tuple[int, Array]]:
    """Cut weights into slices of so few bits that no sum of `count` from one slice rounds.

    Yields the exponent of each slice's unit, which does not depend on the weights, and the slice.
    """
    bits, xp = 53 - count.bit_length(), namespace(weights)
    while (largest := float(xp.abs(weights).max())) > 0:
        exponent = max((math.frexp(largest)[1] - 1) // bits * bits, -1074)
        unit = math.ldexp(1.0, exponent)
        part = xp.trunc(weights / unit) * unit
        yield exponent, part
        weights = weights - part


def _weighty(search: Search, weights: Array) -> Any:
    """Select the references that weigh anything. No tag is used, so any int32 array will do."""
    return search.select(References(weights != 0, search.references.rows))


def _sums(search: Search, weights: Array, own: Array, queries: Array, enough: float) -> Array:
    """`own` marks the queries that add their own weight, or is None if they are not references."""
    sums = search.backend.xp.zeros(search.queries.size) if own is None else weights * own
    search.scan(Weigh(sums, weights, enough), queries & (sums < enough), _weighty(search, weights))
    return sums


def _sums_by_nodes(search: Search, weights: Array, test: WeightTest) -> Array:
    """Like `plain_sums`, but a bound stands in for a sum if it is on the same side of the band."""
    xp, enough = search.backend.xp, test.threshold + test.band
    bounds = bound_weights(search, weights, test.threshold)
    # An upper bound may have had far larger weights added and taken away again.
    cancelled = 2.0**-52 * test.count * float(xp.maximum(weights, 0).sum())
    above, below = bounds.least >= enough, bounds.most < test.threshold - test.band - cancelled
    # With all negative weight nearby counted in advance, a sum that gets to `enough` is sure.
    sums = bounds.known + bounds.negative
    counted = _weighty(search, weights)
    search.scan(
        WeighBoundary(sums, weights, enough), search.queries.present & ~above & ~below, counted
    )
    sums = xp.where(sums >= enough, sums, sums - bounds.negative)
    return xp.where(above, math.inf, xp.where(below, -math.inf, sums))


def _weighted_cores(search: Search, min_samples: int, weights: Array, own: Array) -> Array:
    backend, xp, order = search.backend, search.backend.xp, search.queries
    weights[order.count :] = 0
    negative = -float(xp.minimum(weights, 0).sum())
    whole = bool((weights == xp.floor(weights)).all())
    test = WeightTest(min_samples, order.count, negative, whole)
    usual_weight = float(xp.abs(weights).sum()) / max(int(xp.count_nonzero(weights)), 1)
    if search.level_sizes and test.plenty >= usual_weight * backend.thresholds.many_neighbours:
        sums = _sums_by_nodes(search, weights, test)
    else:
        sums = test.plain_sums(search, weights, own)
    core = sums >= test.threshold + test.band
    unsure = order.present & ~core & (sums >= test.threshold - test.band)
    if test.band and bool(unsure.any()):
        lines = test.slice_sums(search, weights, own, unsure)
        exact = np.array([backend.to_host(line[unsure]) for _, line in lines])
        core[unsure] = xp.asarray(test.reached(exact))
    return core
