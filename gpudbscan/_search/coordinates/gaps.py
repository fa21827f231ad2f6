"""Distances in screen coordinates, one column at a time. All subtraction of them is here."""

from gpudbscan._backends import Array
from gpudbscan._backends.language import Constant, record
from gpudbscan._backends.simd import Lanes, larger, multiply_add
from gpudbscan._metrics.contract import SQUARE_NORM, SUM_NORM


def _zeros(like: Lanes) -> Lanes:
    """Return lanes of zeros, with the width and type of some finite ones."""
    return like - like


@record
class Gaps:
    """Adds the gaps in column `k` to running totals, which in the square norm are squares."""

    norm: Constant
    #: Whether one column holds times, and which. It is the last, and is kept out of the norm.
    time_apart: Constant
    time_column: int

    def add(self, total: Lanes, gap: Lanes, k: int) -> Lanes:
        if self.time_apart and k == self.time_column:
            return larger(total, self.add_to_norm(_zeros(gap), gap))
        return self.add_to_norm(total, gap)

    def add_to_norm(self, total: Lanes, gap: Lanes) -> Lanes:
        if self.norm == SQUARE_NORM:
            return multiply_add(gap, gap, total)
        if self.norm == SUM_NORM:
            return total + abs(gap)
        return larger(abs(gap), total)

    def add_points(self, total: Lanes, points: Lanes, other: Lanes, k: int) -> Lanes:
        """Add the gaps between some points and another."""
        return self.add(total, points - other, k)

    def add_boxes(
        self, total: Lanes, lows: Lanes, highs: Lanes, low: float, high: float, zero: Lanes, k: int
    ) -> Lanes:
        """Add the least gaps between some boxes and another, which are zero where they overlap."""
        return self.add(total, larger(larger(lows - high, low - highs), zero), k)


@record
class PeriodicGaps(Gaps):
    """The gaps in a periodic box: the shorter of the direct way and the way through the walls.

    Minima are written as maxima of negated values, since lanes have only `larger`. The sign of a
    gap does not count.
    """

    #: For each screen coordinate, in their dtype; infinite where it does not wrap.
    periods: Array

    def add_points(self, total: Lanes, points: Lanes, other: Lanes, k: int) -> Lanes:
        direct = abs(points - other)
        return self.add(total, larger(_zeros(direct) - direct, direct - self.periods[k]), k)

    def add_boxes(
        self, total: Lanes, lows: Lanes, highs: Lanes, low: float, high: float, zero: Lanes, k: int
    ) -> Lanes:
        direct = larger(lows - high, low - highs)
        span = larger(highs - low, high - lows)
        shorter = zero - larger(zero - direct, span - self.periods[k])
        return self.add(total, larger(shorter, zero), k)
