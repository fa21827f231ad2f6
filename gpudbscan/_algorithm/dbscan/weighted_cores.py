"""Which points are cores under sample weights, whose sums must not depend on their order."""

import math
from collections.abc import Iterator

import numpy as np

from gpudbscan._backends import Array, any_true
from gpudbscan._backends.language import Constant, record
from gpudbscan._backends.simd import masked_sum
from gpudbscan._search.contract import NeighbourVisitor, References, Search

from ..exact_sums import rounded_totals, weight_slices


@record
class Weigh(NeighbourVisitor):
    """Adds up the weights of each query's neighbours, until it has enough."""

    sums: Array
    weights: Array
    enough: float

    def meet(self, i: int, j: int, distance: float) -> bool:
        return self.add(i, self.weights[j])

    def meet_lanes(self, i: int, at: int, near: int, width: Constant) -> bool:
        return self.add(i, masked_sum(self.weights, at, near, width))

    def add(self, i: int, weight: float) -> bool:
        total = self.sums[i] + weight
        self.sums[i] = total
        return total >= self.enough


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

    def plain_sums(
        self, search: Search, weights: Array, own: Array | None, queries: Array
    ) -> Array:
        """Add up each marked query's neighbours until it has plenty. `weights` are by position."""
        return _sums(search, weights, own, queries, self.plenty)

    def slice_sums(
        self, search: Search, weights: Array, own: Array | None, queries: Array
    ) -> Iterator[tuple[int, Array]]:
        """Yield the exponent of each slice, and the exact sums of it for the marked queries."""
        for exponent, part in weight_slices(weights, self.count):
            yield exponent, _sums(search, part, own, queries, math.inf)

    def reached(self, slice_sums: np.ndarray) -> np.ndarray:
        """Take a line of sums for each slice, and mark the columns whose total is enough."""
        totals = slice_sums.sum(axis=0)
        if len(slice_sums) > 2:  # A single addition rounds correctly.
            finite = np.isfinite(totals)
            totals[finite] = rounded_totals(list(slice_sums[:, finite]))
        return totals >= self.threshold


def _sums(
    search: Search,
    weights: Array,
    own: Array | None,
    queries: Array,
    enough: float,
    debts: Array | None = None,
) -> Array:
    """`own` marks the queries that add their own weight, or is None if they are not references."""
    sums = search.backend.xp.zeros(search.queries.size) if own is None else weights * own
    if debts is not None:
        sums -= debts
    # No tag is read, so any int32 array will do for them.
    weighty = search.select(References(weights != 0, search.references.rows))
    search.scan(Weigh(sums, weights, enough), queries & (sums < enough), weighty)
    return sums if debts is None else sums + debts


def weighted_cores(search: Search, min_samples: int, weights: Array, own: Array) -> Array:
    """Mark the cores. `weights` are by position, and `own` marks the points that count theirs."""
    backend, xp, order = search.backend, search.backend.xp, search.queries
    weights[order.count :] = 0
    negative = -float(xp.minimum(weights, 0).sum())
    whole = not any_true(weights != xp.floor(weights))
    test = WeightTest(min_samples, order.count, negative, whole)
    enough = test.threshold + test.band
    # A sum that starts in debt by all the negative weight within its reach can stop at `enough`.
    debts = search.bound_sums(xp.maximum(-weights, 0)) if negative else None
    sums = _sums(search, weights, own, order.present, enough, debts)
    core = sums >= enough
    unsure = order.present & ~core & (sums >= test.threshold - test.band)
    if test.band and any_true(unsure):
        lines = test.slice_sums(search, weights, own, unsure)
        exact = np.array([backend.to_host(line[unsure]) for _, line in lines])
        core[unsure] = xp.asarray(test.reached(exact))
    return core
