"""Euclidean, Manhattan, Chebyshev and the other p-norms, with weights and periodic boxes."""

import math
import sys

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY, Constant, double, pow, record, rolled_range
from gpudbscan._backends.survey import column_extremes

from .arithmetic import TINIEST, BoxPairs, RowPairs, box_pairs, sum_or_root
from .contract import (
    MAX_NORM,
    ROUNDOFF,
    SQUARE_NORM,
    SUM_NORM,
    BoxBounds,
    Embedding,
    Formula,
    Metric,
    Radii,
    Reach,
)
from .sparse import EUCLIDEAN, MANHATTAN

_LARGEST = sys.float_info.max


def _power(base: float, p: float) -> float:
    """Raise to a power: by multiplying if it is small and whole, which is quicker."""
    if p > 8.0 or p != double(int(p)):
        return pow(base, p)
    product = base
    for _ in rolled_range(int(p) - 1):
        product *= base
    return product


@record
class RowGaps:
    """The differences of two rows, column by column."""

    pairs: RowPairs
    #: Whether `weights` and `box` can be ignored.
    plain: bool
    weights: Array
    box: Array

    def gap(self, i: int, j: int, k: int) -> float:
        """Return the gap in column `k`, the short way round a periodic box; 0 without weight."""
        gap = abs(self.pairs.offset(i, j, k))
        if self.plain:
            return gap
        return min(gap, self.box[k] - gap) if self.weights[k] > 0.0 else 0.0

    def weighted(self, term: float, k: int) -> float:
        return term if self.plain else self.weights[k] * term

    def distance(self, i: int, j: int) -> float:
        """Return the widest gap. So the gaps themselves are Chebyshev's formula."""
        widest = 0.0
        for k in rolled_range(self.pairs.columns):
            widest = max(widest, self.gap(i, j, k))
        return widest


@record
class BoxGaps(RowGaps):
    """The least gaps between two boxes."""

    pairs: BoxPairs

    def nearest(self, i: int, j: int, k: int) -> float:
        return max(max(-self.pairs.highest(i, j, k), self.pairs.lowest(i, j, k)), 0.0)

    def farthest(self, i: int, j: int, k: int) -> float:
        return max(self.pairs.highest(i, j, k), -self.pairs.lowest(i, j, k))

    def gap(self, i: int, j: int, k: int) -> float:
        gap = self.nearest(i, j, k)
        if self.plain:
            return gap
        return min(gap, self.box[k] - self.farthest(i, j, k)) if self.weights[k] > 0.0 else 0.0


# Each family of norms has a record of its own, so that a search holds only the formula in use.


@record
class SumFormula:
    """Manhattan, Euclidean and squared Euclidean distances."""

    gaps: RowGaps
    squares: Constant
    rooted: bool

    def total(self, i: int, j: int, scale: float) -> float:
        total = 0.0
        for k in rolled_range(self.gaps.pairs.columns):
            gap = self.gaps.gap(i, j, k) * scale
            total += self.gaps.weighted(gap * gap if self.squares else gap, k)
        return total

    def distance(self, i: int, j: int) -> float:
        return sum_or_root(self, i, j, self.squares != 0 and self.rooted)


@record
class PowerFormula:
    """The p-norm for any other p. Dividing by the widest gap keeps the powers in range."""

    gaps: RowGaps
    p: float

    def distance(self, i: int, j: int) -> float:
        widest = self.gaps.distance(i, j)
        if widest == 0.0 or widest == INFINITY:
            return widest
        total = 0.0
        for k in rolled_range(self.gaps.pairs.columns):
            total += self.gaps.weighted(_power(self.gaps.gap(i, j, k) / widest, self.p), k)
        return widest * pow(total, 1.0 / self.p)


@record
class PowerBound:
    """The p-norm of the gaps to a box, less the rounding of powers, which may reverse an order."""

    norm: PowerFormula
    gaps: BoxGaps
    kept_share: float
    #: Gaps up to this share of the widest are rounded away in the sum.
    negligible: float

    def distance(self, i: int, j: int) -> float:
        distance = self.norm.distance(i, j)
        widest = self.gaps.distance(i, j)
        # All pairs have this very distance if no gap varies, or if those that do are dwarfed.
        fixed = True
        dwarfed = True
        for k in rolled_range(self.gaps.pairs.columns):
            farthest = self.gaps.farthest(i, j, k)
            if self.gaps.weighted(1.0, k) > 0.0:
                fixed = fixed and self.gaps.nearest(i, j, k) == farthest
                is_widest = self.gaps.gap(i, j, k) == widest and farthest == widest
                dwarfed = dwarfed and (is_widest or farthest < widest * self.negligible)
        if fixed or dwarfed:
            return distance
        # Without weights, no row is nearer than its widest gap.
        least = widest if self.gaps.plain else 0.0
        return max(min(distance, _LARGEST) * self.kept_share - TINIEST, least)


class Minkowski(Metric):
    """`(sum(w * |a - b|**p))**(1/p)`, screened in the nearest of the 1-, 2- and maximum norms."""

    def __init__(
        self,
        columns: int,
        p: float,
        weights: np.ndarray | None = None,
        box: np.ndarray | None = None,
        squared: bool = False,
    ) -> None:
        super().__init__(columns)
        self.p, self.squared = float(p), squared
        #: Whether it has neither weights nor a periodic box.
        self.plain = weights is None and box is None
        if self.plain and not squared:
            self.sparse_kind = {1.0: MANHATTAN, 2.0: EUCLIDEAN}.get(self.p)
        stored = 1 if self.plain else columns  # Sparse rows can have billions of columns.
        self.weights = np.ones(stored) if weights is None else weights
        self.box = np.full(stored, INFINITY) if box is None else box
        self.periods = box if box is not None and np.isfinite(box).any() else None
        if weights is not None:
            if (weights < 0).any():
                raise ValueError("metric_params['w'] must not be negative")
            if ((weights > 1e100) | ((weights > 0) & (weights < 1e-100))).any():
                raise ValueError("metric_params: w, or 1 / V, must be 0 or from 1e-100 to 1e100")
            self.scales = np.where(weights > 0, weights ** (1 / p), 0.0)

        if not 4 / 3 < p < 4:  # Norms are as near as their values of 1 / p: here 1, 1/2 and 0.
            self.norm = SUM_NORM if p < 2 else MAX_NORM
        # The p-norm lies between the screening norm and `ratio` times that.
        exponent = 1 / p - {MAX_NORM: 0.0, SUM_NORM: 1.0, SQUARE_NORM: 0.5}[self.norm]
        ratio = math.exp(min(exponent * math.log(columns), 700))
        pow_rounding = 0.0 if p in (1, 2, INFINITY) else 4 * (columns + 200) * ROUNDOFF / min(p, 1)
        self.pow_rounding = pow_rounding
        self.inner_share = (1 - pow_rounding) / max(ratio, 1)
        gain = (1 + pow_rounding) / min(ratio, 1)
        self.reach = Reach(gain, rounding=columns * TINIEST, rooted=squared)

    def inner(self, eps: float) -> float:
        unrounded = max(eps - self.reach.rounding, 0)
        return math.sqrt(unrounded) if self.squared else eps * self.inner_share

    def embed(self, backend: Backend, X: Array, eps: Radii, basis: None = None) -> Embedding:
        if self.periods is None:
            return Embedding(X, X)
        low, high = column_extremes(backend, X)
        if ((self.periods < INFINITY) & ((low < 0) | (high >= self.periods))).any():
            raise ValueError(
                "X has values outside the periodic box, which goes from 0 to boxsize; "
                "wrap them with X % boxsize"
            )
        # The formula rounds a gap before it takes that from the side of the box.
        scales = 1 if self.scales is None else self.scales
        sides = np.where(self.periods < INFINITY, self.periods, 0) * scales
        return Embedding(X, X, 2 * ROUNDOFF * math.hypot(*sides))

    def formula(self, backend: Backend, left: Array, right: Array) -> Formula:
        weights, box = backend.inline(self.weights), backend.inline(self.box)
        return self._norm_of(RowGaps(RowPairs(left, right, self.columns), self.plain, weights, box))

    def box_bounds(
        self, backend: Backend, left: Array, left_boxes: Array, right_boxes: Array
    ) -> BoxBounds:
        common = self.plain, backend.inline(self.weights), backend.inline(self.box)
        both = box_pairs(left, left_boxes, right_boxes)
        return BoxBounds(*(self._bound_of(BoxGaps(pairs, *common)) for pairs in both))

    def _bound_of(self, gaps: BoxGaps) -> Formula:
        norm = self._norm_of(gaps)
        if not isinstance(norm, PowerFormula):
            return norm
        lightest = float(self.weights.min(where=self.weights > 0, initial=1.0))
        share = ROUNDOFF / 4 * lightest / (self.columns * float(self.weights.max(initial=1.0)))
        negligible = share ** (1 / self.p) / 2  # For a huge p, the root alone rounds to 1.
        return PowerBound(norm, gaps, max(1 - 2 * self.pow_rounding, 0.0), negligible)

    def _norm_of(self, gaps: RowGaps) -> Formula:
        if self.p in (1, 2):
            return SumFormula(gaps, Constant(self.p == 2), not self.squared)
        return gaps if self.p == INFINITY else PowerFormula(gaps, self.p)
