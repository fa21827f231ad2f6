"""Screening tiles on the CPU for a visitor whose limits fall as it meets neighbours.

One thread has all the queries of a leaf, and their limits can be far apart. So each query's bound
is kept in an array, from which one operation holds each query to its own.
"""

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY, Constant, cast_like, record
from gpudbscan._backends.simd import (
    Lanes,
    at_most,
    count_bits,
    first_bit,
    least,
    load,
    prefetch,
    zero_lanes,
)

from ..contract import Order
from ..neighbour_rule import NOT_NEAR
from .pair_test import PairTest
from .scan import Scan
from .walk import Screen

#: Choosing the nearest lanes stops with this many too many, or after this many halvings.
_SPARE_LANES, _MOST_HALVINGS = 1, 12
_LEAVES_AHEAD = 16
#: If the screen leaves more of a leaf than this, the formula is first asked about the leaf's box.
_MANY_LANES = 8


def _nearest_lanes(total: Lanes, near: int, count: int, zero: Lanes) -> int:
    """Narrow a mask of lanes down to about the `count` lowest, by bisecting a threshold."""
    high = -least(zero - total)
    low = cast_like(high, 0.0)
    middle = cast_like(high, 0.125) * high
    for _ in range(_MOST_HALVINGS):
        below = near & at_most(total, middle)
        found = count_bits(below)
        if found >= count and found <= count + _SPARE_LANES:
            return below
        high = middle if found > count else high
        low = low if found > count else middle
        middle = cast_like(high, 0.5) * (low + high)
    below = near & at_most(total, high)
    return below if below else near


@record
class MeasuringScreen(Screen):
    """Holds each query to its own bound."""

    #: The screen of other visitors, which sifts each tile first.
    plain: Screen
    #: For each query, the screened distance beyond which it could last use no reference.
    bounds: Array
    #: The queries' rows as the formula reads them, if that is one array; otherwise no columns.
    stored: Array
    columns: int
    last_query: int
    #: That of the visitor. A 0 is a constant, so that no code for the other case is compiled.
    keeps: int

    def prepare(self, scan: Scan, base: int, active: int) -> int:
        own = scan.test.queries
        for lane in range(own.width):
            self.bounds[base + lane] = 0.0
            if self.keeps:  # Every row will be read, and they lie in another order.
                soon = min(base + lane + _LEAVES_AHEAD * own.width, self.last_query)
                prefetch(self.stored, int(own.rows[soon]) * self.columns)
        while active:
            i = base + first_bit(active)
            active &= active - 1
            self.bounds[i] = scan.test.bound(scan.visitor, i)
        return 0

    def widest_bound(self, scan: Scan, base: int, active: int) -> float:
        width = scan.test.queries.width
        return -least(zero_lanes(self.bounds, width) - load(self.bounds, base, width))

    def candidates(
        self, prepared: object, test: PairTest, base: int, active: int, leaf: int, bound: float
    ) -> int:
        points = test.queries.coordinates
        tree = test.references
        bounds = load(self.bounds, base, tree.width)
        return active & test.reachable(points, points, base, tree, leaf, self.box_columns, bounds)

    def bound(self, scan: Scan, i: int) -> float:
        return self.bounds[i]

    def report(self, scan: Scan, base: int, leaf: int, candidates: int) -> int:
        return self.plain.sift(self, scan, base, leaf, candidates)

    def report_query(self, scan: Scan, i: int, leaf: int, wanted: int) -> bool:
        test = scan.test
        width = test.references.width
        first = leaf * width
        wanted &= scan.visitor.useful(i, first, width)
        if not wanted:
            return False
        total = test.screen(i, first, wanted, self.bounds[i], width)
        near = wanted & at_most(total, self.bounds[i])
        if count_bits(near) > _MANY_LANES and scan.visitor.limit(i) < INFINITY:
            near = 0 if scan.is_too_far(i, 1, leaf, False) else near
        while near:
            # The nearest lanes bring the limit down soonest. Their distances do not wait for it.
            lanes = near if self.keeps else near & -near
            if self.keeps > 0 and count_bits(near) > self.keeps + _SPARE_LANES:
                lanes = _nearest_lanes(total, near, self.keeps, zero_lanes(self.bounds, width))
            near ^= lanes
            while lanes:
                j = first + first_bit(lanes)
                lanes &= lanes - 1
                distance = test.distance_if_near(i, j)
                if distance != NOT_NEAR and scan.visitor.meet(i, j, distance):
                    self.bounds[i] = 0.0
                    return True
            self.bounds[i] = test.bound(scan.visitor, i)
            near &= at_most(total, self.bounds[i])
        return False


def measuring_screen(
    backend: Backend, test: PairTest, plain: Screen, queries: Order, stored: object, keeps: int
) -> MeasuringScreen:
    """Return a screen for one scan. `stored` is that of the queries' embedding."""
    bounds = backend.aligned(queries.size, test.queries.coordinates.dtype)
    # They are only prefetched, and as int32 they need no compiled walk for each dtype.
    rows = stored.view(np.int32) if isinstance(stored, np.ndarray) else queries.rows
    columns = rows.shape[1] if rows.ndim == 2 else 0
    prefetched = rows, columns, queries.count - 1
    return MeasuringScreen(plain.box_columns, plain, bounds, *prefetched, keeps or Constant(0))
