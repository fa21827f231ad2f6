"""Which points are cores."""

import math
from collections.abc import Iterator

import numpy as np

from gpudbscan._backends import Array, namespace
from gpudbscan._backends.language import Constant, count_bits, device, masked_sum, record
from gpudbscan._search.contract import Engine, NeighbourVisitor, References


@device
def _tally(totals: Array, i: int, more: float, enough: float) -> bool:
    total = totals[i] + more
    totals[i] = total
    return total >= enough


@record
class Count(NeighbourVisitor):
    counts: Array
    enough: int

    def meet(self, i: int, j: int, distance: float) -> bool:
        return _tally(self.counts, i, 1, self.enough)

    def meet_lanes(self, i: int, at: int, near: int, width: Constant) -> bool:
        return _tally(self.counts, i, count_bits(near), self.enough)


@record
class Weigh(NeighbourVisitor):
    sums: Array
    weights: Array
    enough: float

    def meet(self, i: int, j: int, distance: float) -> bool:
        return _tally(self.sums, i, self.weights[j], self.enough)

    def meet_lanes(self, i: int, at: int, near: int, width: Constant) -> bool:
        return _tally(self.sums, i, masked_sum(self.weights, at, near, width), self.enough)


def _judge(point: int, visitor: Count, itself: Array, core: Array, accompanied: Array) -> None:
    # Bit operations, unlike `and` and `or`, let this be vectorised.
    enough = int(core[point]) | int(visitor.counts[point] >= visitor.enough)
    core[point] = enough != 0
    accompanied[point] = int(visitor.counts[point] > itself[point]) & ~enough != 0


def find_cores(engine: Engine, min_samples: int, weights: Array | None) -> tuple[Array, Array]:
    """Return, by position, the cores and the other points that may be near one."""
    xp, order, everyone = engine.backend.xp, engine.queries, engine.everyone()
    itself = everyone if engine.diagonal is None else engine.diagonal <= engine.eps
    if weights is not None:
        core = _weighted_cores(engine, min_samples, weights.take(order.rows), itself) & everyone
        return core, everyone & ~core
    visitor = Count(itself.astype(np.int32), min(min_samples, order.count + 1))
    core = itself.copy() if min_samples == 1 else engine.crowded(visitor.enough)
    engine.scan(visitor, everyone ^ core, engine.select(References()))
    accompanied = xp.empty_like(core)
    engine.backend.launch(_judge, order.size, visitor, itself, core, accompanied)
    return core, accompanied if engine.symmetric else everyone ^ core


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


def slices_reach(sums: np.ndarray, threshold: float) -> np.ndarray:
    """Take a line of exact sums for each slice; mark the columns whose rounded total is enough."""
    totals = sums.sum(axis=0)
    if len(sums) > 2:  # A single addition rounds correctly.
        band = 2.0**-52 * len(sums) * np.abs(sums).sum(axis=0)
        unsure = np.abs(totals - threshold) < band
        totals[unsure] = list(map(math.fsum, sums[:, unsure].T))
    return totals >= threshold


def _sums(engine: Engine, weights: Array, itself: Array, queries: Array, enough: float) -> Array:
    visitor = Weigh(weights * itself, weights, enough)
    engine.scan(visitor, queries & (visitor.sums < enough), engine.select(References()))
    return visitor.sums


def _weighted_cores(engine: Engine, min_samples: int, weights: Array, itself: Array) -> Array:
    """Compare correctly rounded weight sums with `min_samples`; plain sums settle most points."""
    xp, count, everyone = engine.backend.xp, engine.queries.count, engine.everyone()
    weights[count:] = 0
    negative = -float(xp.minimum(weights, 0).sum())
    threshold = float(min(min_samples, 10**308))
    # A sum near the threshold has terms of at most this magnitude in all, and a rounding for each.
    magnitude = threshold + 2 * negative
    exact = magnitude < 2.0**52 and bool((weights == xp.floor(weights)).all())
    band = 0.0 if exact else 2.0**-50 * (count + 2) * magnitude
    # Once a sum is this large, all negative weights together cannot pull it back.
    sums = _sums(engine, weights, itself, everyone, threshold + band + negative)
    core = sums >= threshold + band
    unsure = everyone & ~core & (sums >= threshold - band)
    if exact or not bool(unsure.any()):
        return core
    partial_sums = [
        engine.backend.to_host(_sums(engine, part, itself, unsure, math.inf)[unsure])
        for _, part in weight_slices(weights, count)
    ]
    core[unsure] = xp.asarray(slices_reach(np.array(partial_sums), threshold))
    return core
