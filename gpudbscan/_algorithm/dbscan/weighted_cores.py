"""Which points are cores under sample weights, whose sums must not depend on their order."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpudbscan._backends import Array, namespace
from gpudbscan._search.contract import References, Search

from ..exact_sums import rounded_totals, weight_slices
from .node_totals import bound_weights
from .tallies import Weigh, WeighBoundary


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

    def needs_many(self, weights: Array, many: int) -> bool:
        """Tell whether weights are so small, or so many negative, that a sum has `many` terms."""
        xp = namespace(weights)
        usual = float(xp.abs(weights).sum()) / max(int(xp.count_nonzero(weights)), 1)
        return self.plenty >= usual * many

    def plain_sums(self, search: Search, weights: Array, own: Array | None) -> Array:
        """Add up each query's neighbours until it has plenty. `weights` are by position."""
        return _sums(search, weights, own, search.queries.present, self.plenty)

    def slice_sums(
        self, search: Search, weights: Array, own: Array | None, queries: Array
    ) -> Iterator[tuple[int, Array]]:
        """Yield the exponent of each slice, and the exact sums of it for the marked queries."""
        for exponent, part in weight_slices(weights, self.count):
            yield exponent, _sums(search, part, own, queries, math.inf)

    def slice_sums_by_nodes(
        self, search: Search, weights: Array, queries: Array
    ) -> Iterator[tuple[int, Array]]:
        """Like `slice_sums`, but add a node that lies wholly within eps as one total."""
        for exponent, part in weight_slices(weights, self.count):
            bounds = bound_weights(search, part, math.inf)
            settled = bounds.least == bounds.most
            sums = search.backend.xp.where(settled, bounds.least, bounds.known)
            rest = WeighBoundary(sums, part, math.inf)
            search.scan(rest, queries & ~settled, _weighty(search, part))
            yield exponent, sums

    def reached(self, slice_sums: np.ndarray) -> np.ndarray:
        """Take a line of sums for each slice, and mark the columns whose total is enough."""
        totals = slice_sums.sum(axis=0)
        if len(slice_sums) > 2:  # A single addition rounds correctly.
            finite = np.isfinite(totals)
            totals[finite] = rounded_totals(list(slice_sums[:, finite]))
        return totals >= self.threshold


def _weighty(search: Search, weights: Array) -> Any:
    """Select the references that weigh anything. No tag is used, so any int32 array will do."""
    return search.select(References(weights != 0, search.references.rows))


def _sums(
    search: Search, weights: Array, own: Array | None, queries: Array, enough: float
) -> Array:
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


def weighted_cores(search: Search, min_samples: int, weights: Array, own: Array | None) -> Array:
    """Mark the cores. `weights` are by position, and `own` marks the points that count theirs."""
    backend, xp, order = search.backend, search.backend.xp, search.queries
    weights[order.count :] = 0
    negative = -float(xp.minimum(weights, 0).sum())
    whole = bool((weights == xp.floor(weights)).all())
    test = WeightTest(min_samples, order.count, negative, whole)
    if search.level_sizes and test.needs_many(weights, backend.thresholds.many_neighbours):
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
