"""Distances in screen coordinates, one column at a time. All subtraction of them is here."""

from gpudbscan._backends.language import Constant, Lanes, larger, magnitude, multiply_add, record
from gpudbscan._metrics.contract import SQUARE_NORM, SUM_NORM


@record
class Gaps:
    """Adds the gaps in column `k` to running totals, which in the square norm are squares."""

    norm: Constant

    def add(self, total: Lanes, gap: Lanes) -> Lanes:
        if self.norm == SQUARE_NORM:
            return multiply_add(gap, gap, total)
        if self.norm == SUM_NORM:
            return total + magnitude(gap)
        return larger(magnitude(gap), total)

    def add_points(self, total: Lanes, points: Lanes, other: Lanes, k: int) -> Lanes:
        """Add the gaps between some points and another."""
        return self.add(total, points - other)

    def add_boxes(
        self, total: Lanes, lows: Lanes, highs: Lanes, low: float, high: float, zero: Lanes, k: int
    ) -> Lanes:
        """Add the least gaps between some boxes and another, which are zero where they overlap."""
        return self.add(total, larger(larger(lows - high, low - highs), zero))

    def add_width(self, total: Lanes, lows: Lanes, high: float) -> Lanes:
        """Add the greatest gap that two points of one box can have."""
        return self.add(total, high - lows)
