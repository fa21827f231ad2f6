"""Visitors that count each query's neighbours, or add up their weights, until it has enough."""

from typing import Any

from gpudbscan._backends import Array
from gpudbscan._backends.language import Constant, count_bits, device, masked_sum, record
from gpudbscan._search.contract import NeighbourVisitor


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
