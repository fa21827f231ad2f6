"""The neighbour test of the cell and tile engines: a screen on lanes, then the formula."""

from typing import Any

from gpudbscan._backends import Array
from gpudbscan._backends.language import (
    INFINITY,
    Constant,
    Lanes,
    at_most,
    cast_like,
    device,
    first_bit,
    lane_count,
    larger,
    load,
    low_bits,
    magnitude,
    multiply_add,
    record,
    rolled_range,
    zero_lanes,
)
from gpudbscan._metrics.contract import SQUARE_NORM, SUM_NORM, Reach

from ..contract import NeighbourVisitor
from .boxes import Tree

#: Columns between two looks at whether any lane can still be near.
_STRETCH = 16


@device
def _fold(norm: Constant, total: Lanes, gap: Lanes) -> Lanes:
    if norm == SQUARE_NORM:
        return multiply_add(gap, gap, total)
    if norm == SUM_NORM:
        return total + magnitude(gap)
    return larger(magnitude(gap), total)


@device
def lanes_of(mask: int, lane: int, width: Constant) -> int:
    """Return the part of a leaf's mask that one operation covers, from `lane` on."""
    return (mask >> lane) & low_bits(lane_count(width))


@record
class PairTest:
    queries: Tree
    references: Tree
    same: bool
    norm: Constant
    single: Constant
    #: The width at which one thread reads references.
    span: Any
    #: The error band, in the coordinates' dtype. All bounds here are squares in the square norm.
    inner: float
    outer: float
    reach: Reach
    gain: float
    slack: float
    formula: Any
    grouped: Constant
    set_of_row: Array
    eps: Array

    def bound(self, visitor: NeighbourVisitor, i: int) -> float:
        """Return the screened distance beyond which a query can use no reference."""
        if not visitor.measures():
            return self.outer
        radius = self.reach.at(visitor.limit(i)) * self.gain + self.slack
        widest = radius * radius if self.norm == SQUARE_NORM else radius
        return min(cast_like(self.outer, widest), self.outer)

    def screen(self, i: int, at: int, wanted: int, bound: float, span: Any) -> Lanes:
        """Return a query's screened distances, or parts of them that all exceed the bound."""
        width = self.references.width
        query = self.queries.offset(i)
        first = self.references.offset(at)
        total = zero_lanes(self.references.coordinates, span)
        start = 0
        while True:
            for k in range(start, min(start + _STRETCH, self.references.dims)):
                lanes = load(self.references.coordinates, first + k * width, span)
                total = _fold(self.norm, total, lanes - self.queries.coordinates[query + k * width])
            start += _STRETCH
            if start >= self.references.dims or not at_most(total, bound) & wanted:
                return total

    def exact(self, i: int, j: int) -> float:
        row = int(self.queries.rows[i])
        other = int(self.references.rows[j])
        if self.grouped and self.set_of_row[row] != self.set_of_row[other]:
            return INFINITY
        return self.formula.distance(row, other)

    def eps_of(self, i: int) -> float:
        return self.eps[int(self.set_of_row[self.queries.rows[i]]) if self.grouped else 0]

    def confirmed(self, i: int, at: int, near: int, sure: int) -> int:
        """Return the neighbours among the references from `at` on that passed the outer bound.

        Those that passed the inner bound too are `sure`. The formula decides on the others.
        """
        width = self.queries.width
        deep = int(self.queries.deep[i >> first_bit(width)]) >> (i & (width - 1))
        unsure = near & ~(sure & -(deep & 1))
        while unsure:
            lane = first_bit(unsure)
            unsure ^= 1 << lane
            near ^= int(not self.exact(i, at + lane) <= self.eps_of(i)) << lane
        return near

    def neighbours(self, i: int, at: int, wanted: int, total: Lanes) -> int:
        """Return the mask of a query's neighbours among the wanted lanes, screened as `total`."""
        near = at_most(total, self.outer) & wanted
        return self.confirmed(i, at, near, at_most(total, self.inner))

    def measure(self, visitor: NeighbourVisitor, i: int, at: int, near: int, total: Lanes) -> bool:
        """Give a measuring visitor the true distances of lanes that passed the query's bound."""
        while near:
            lane = first_bit(near)
            distance = self.exact(i, at + lane)
            if distance <= self.eps_of(i) and visitor.meet(i, at + lane, distance):
                return True
            near = (near ^ (1 << lane)) & at_most(total, self.bound(visitor, i))
        return False

    def report(
        self, visitor: NeighbourVisitor, i: int, first: int, count: int, wanted: int
    ) -> bool:
        """Report a query's neighbours among some of up to a leaf's worth of references.

        `first` is a multiple of the span. Returns whether the query is finished. Unless the visitor
        measures, it gets all neighbours at once, so that no store interrupts the loop.
        """
        width = self.references.width
        bound = self.bound(visitor, i)
        near = 0
        sure = 0
        for lane in rolled_range(0, count, lane_count(self.span)):
            at = first + lane
            asked = lanes_of(wanted, lane, self.span)
            if asked:
                asked &= visitor.useful(i, at, self.span)
            if asked:
                total = self.screen(i, at, asked, bound, self.span)
                asked &= at_most(total, bound)
                if not visitor.measures():
                    near |= asked << lane
                    sure |= at_most(total, self.inner) << lane
                elif asked:
                    if self.measure(visitor, i, at, asked, total):
                        return True
                    bound = self.bound(visitor, i)
        if visitor.measures():
            return False
        return visitor.meet_lanes(i, first, self.confirmed(i, first, near, sure), width)

    def is_clique(self, node: int) -> bool:
        """Tell whether a node's box is so small that its deep points are near all its points."""
        tree = self.references
        corner = tree.offset(node)
        total = zero_lanes(tree.low, self.single)
        for k in range(tree.dims):
            low = load(tree.low, corner + k * tree.width, self.single)
            total = _fold(self.norm, total, tree.high[corner + k * tree.width] - low)
        return at_most(total, self.inner) != 0

    def reachable(
        self, lows: Array, highs: Array, at: int, tree: Tree, box: int, columns: int, bound: float
    ) -> int:
        """Return the mask of the boxes, or points, from `at` on that come near a tree's box.

        Only so many leading columns are looked at.
        """
        width = tree.width
        first = tree.offset(at)
        corner = tree.offset(box)
        zero = zero_lanes(lows, width)
        total = zero
        for k in range(columns):
            above = load(lows, first + k * width, width) - tree.high[corner + k * width]
            below = tree.low[corner + k * width] - load(highs, first + k * width, width)
            total = _fold(self.norm, total, larger(larger(above, below), zero))
        return at_most(total, bound)
