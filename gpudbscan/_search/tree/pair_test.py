"""The neighbour test of the cell and tile engines.

A *screen* computes distances in screen coordinates, many at once. Pairs beyond its `outer` bound
are not neighbours, and pairs within its `inner` bound are. The metric's formula decides the few
that fall between.

That band is narrow enough among near points. But in a search without a radius a query's limit can
be any length, and whole regions may then lie within it: under a norm that the screen only
approximates, where points are closer than its rounding, or where distances tie, as all do from a
fill value. The formula would have to measure every pair.

So each node also has the box of its rows as they were given. From that the metric bounds the
formula's distance to any of them, if it can without losing a tie.
"""

from gpudbscan._backends import Array
from gpudbscan._backends.language import Constant, cast_like, record, rolled_range
from gpudbscan._backends.simd import (
    Lanes,
    at_most,
    first_bit,
    lane_count,
    load,
    low_bits,
    zero_lanes,
)
from gpudbscan._backends.teams import member, pooled, stride
from gpudbscan._metrics.contract import SQUARE_NORM, Reach

from ..contract import NeighbourVisitor
from ..coordinates.gaps import Gaps
from ..neighbour_rule import NOT_NEAR, Rule
from .boxes import Tree

#: The screen adds up this many columns before it looks whether any pair can still be near.
_COLUMNS_PER_LOOK = 16


@record
class NodeTest:
    """This base rules nothing out. It serves with a radius, or where a metric has no bounds."""

    #: The input row of each query.
    rows: Array

    def rule_out(
        self, visitor: NeighbourVisitor, base: int, queries: int, node: int, tag: int, shift: int
    ) -> bool:
        """Tell whether a node is of no use to any query in a mask of those from `base` on.

        With a `shift` of 0 this measures from each query. Otherwise it is quicker and less sharp:
        it measures once, from the box of their leaf, which is `base >> shift`.
        """
        return False


@record
class ExactBoxes(NodeTest):
    """The metric's `BoxBounds`, each as a rule without a radius."""

    from_row: Rule
    from_box: Rule

    def rule_out(
        self, visitor: NeighbourVisitor, base: int, queries: int, node: int, tag: int, shift: int
    ) -> bool:
        distance = self.from_box.distance_if_near(base >> shift, node) if shift else 0.0
        while queries:
            i = base + first_bit(queries)
            queries ^= 1 << (i - base)
            if not shift:
                distance = self.from_row.distance_if_near(int(self.rows[i]), node)
            if visitor.may_use(i, distance, tag):
                return False
        return True


def lanes_of(mask: int, lane: int, width: Constant) -> int:
    """Return the part of a leaf's mask that one operation covers, from `lane` on."""
    return (mask >> lane) & low_bits(lane_count(width))


@record
class PairTest:
    """Tests points and boxes of the queries' tree against those of the references' tree.

    Screened distances and their bounds have the coordinates' dtype, and in the square norm they
    are squares.
    """

    queries: Tree
    references: Tree
    #: Whether the two are one tree.
    same: bool
    gaps: Gaps
    #: The widths at which a thread reads one reference, and as many references as it can.
    single: Constant
    span: Constant
    inner: float
    outer: float
    #: Points at a true distance `d` are screened as at most `reach.at(d) * gain + slack` apart.
    reach: Reach
    gain: float
    slack: float
    rule: Rule
    exact_boxes: NodeTest

    def bound(self, visitor: NeighbourVisitor, i: int) -> float:
        """Return the screened distance beyond which a query can use no reference."""
        if not visitor.measures():
            return self.outer
        radius = self.reach.at(visitor.limit(i)) * self.gain + self.slack
        widest = radius * radius if self.gaps.norm == SQUARE_NORM else radius
        return min(cast_like(self.outer, widest), self.outer)

    def screen(self, i: int, at: int, wanted: int, bound: float, span: Constant) -> Lanes:
        """Return the screened distances from a query to the references from `at` on.

        The sums are left unfinished once all the wanted ones exceed the bound.
        """
        tree = self.references
        query = self.queries.offset(i)
        first = tree.offset(at)
        total = zero_lanes(tree.coordinates, span)
        start = 0
        while True:
            for k in range(start, min(start + _COLUMNS_PER_LOOK, tree.dims)):
                lanes = load(tree.coordinates, first + k * tree.width, span)
                own = self.queries.coordinates[query + k * tree.width]
                total = self.gaps.add_points(total, lanes, own, k)
            start += _COLUMNS_PER_LOOK
            if start >= tree.dims or not at_most(total, bound) & wanted:
                return total

    def distance_if_near(self, i: int, j: int) -> float:
        """Return the true distance of two neighbours, or `NOT_NEAR`."""
        return self.rule.distance_if_near(int(self.queries.rows[i]), int(self.references.rows[j]))

    def confirmed(self, i: int, at: int, near: int, sure: int) -> int:
        """Return the mask of true neighbours among the references from `at` on.

        `near` marks those within the outer bound, and `sure` those within the inner one. The inner
        bound proves nothing for a query so far out that its coordinates may have been clamped.
        """
        width = self.queries.width
        unclamped = int(self.queries.unclamped[i >> first_bit(width)]) >> (i & (width - 1))
        unsure = near & ~(sure if unclamped & 1 else 0)
        while unsure:
            lane = first_bit(unsure)
            unsure ^= 1 << lane
            near ^= int(self.distance_if_near(i, at + lane) == NOT_NEAR) << lane
        return near

    def neighbours(self, i: int, at: int, wanted: int, total: Lanes) -> int:
        """Return the mask of a query's neighbours among the wanted lanes, screened as `total`."""
        near = at_most(total, self.outer) & wanted
        return self.confirmed(i, at, near, at_most(total, self.inner))

    def measure(self, visitor: NeighbourVisitor, i: int, at: int, near: int, total: Lanes) -> bool:
        """Give a visitor the true distances of the `near` lanes. Return True if `i` is finished."""
        while near:
            lane = first_bit(near)
            distance = self.distance_if_near(i, at + lane)
            if distance != NOT_NEAR and visitor.meet(i, at + lane, distance):
                return True
            # Meeting a neighbour may have lowered the query's limit.
            near = (near ^ (1 << lane)) & at_most(total, self.bound(visitor, i))
        return False

    def report(
        self, visitor: NeighbourVisitor, i: int, first: int, count: int, wanted: int
    ) -> bool:
        """Report a query's neighbours among up to a leaf's worth of references, from `first` on.

        Return True if the query is finished. `first` is a multiple of the span. A visitor that
        does not measure gets all the neighbours at the end, so that no store interrupts the loop.
        """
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
        near = self.confirmed(i, first, near, sure)
        return visitor.meet_lanes(i, first, near, self.references.width)

    def near_leaf(self, first: int, home: int, columns: int, bound: float) -> int:
        """A meeting: mark the siblings from `first` on that come near a leaf of queries."""
        tree = self.references
        nodes = 0
        for lane in range(member(), tree.width, stride(tree.width)):
            at = first + lane
            near = self.reachable(tree.low, tree.high, at, self.queries, home, columns, bound)
            nodes |= near << lane
        return pooled(nodes)

    def reachable(
        self,
        lows: Array,
        highs: Array,
        at: int,
        tree: Tree,
        box: int,
        columns: int,
        bound: float | Lanes,
    ) -> int:
        """Return the mask of the boxes, or points, from `at` on that come near one box of a tree.

        Only the leading `columns` are looked at.
        """
        width = tree.width
        first = tree.offset(at)
        corner = tree.offset(box)
        zero = zero_lanes(lows, width)
        total = zero
        for k in range(columns):
            below = load(lows, first + k * width, width)
            above = load(highs, first + k * width, width)
            low = tree.low[corner + k * width]
            high = tree.high[corner + k * width]
            total = self.gaps.add_boxes(total, below, above, low, high, zero, k)
        return at_most(total, bound)
