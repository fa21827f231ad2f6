"""Ruling out whole nodes by the metric's own formula, in a search without a radius.

The screen only brackets a distance. That is tight enough among near points, but with no radius a
query's limit can be any length, and whole regions may then lie within the bracket: under a norm
that the screen only approximates, where points are closer than its rounding, or where distances
tie, as all do from a fill value. The formula would have to measure every pair.

So each node also has the box of its rows as they were given. From that the metric bounds the
formula's distance to any of them, if it can without losing a tie.
"""

from gpudbscan._backends import Array
from gpudbscan._backends.language import first_bit, record

from ..contract import NeighbourVisitor
from ..neighbour_rule import Rule


@record
class ExactBoxes:
    """Each test asks whether a node is of no use to any query in a mask of those from `base` on."""

    #: The metric's `BoxBounds`, each as a rule without a radius.
    from_row: Rule
    from_box: Rule
    #: The input row of each query.
    rows: Array

    def rule_out(
        self, visitor: NeighbourVisitor, base: int, queries: int, node: int, tag: int
    ) -> bool:
        """Measure from each query."""
        while queries:
            i = base + first_bit(queries)
            queries ^= 1 << (i - base)
            if visitor.may_use(i, self.from_row.distance_if_near(int(self.rows[i]), node), tag):
                return False
        return True

    def rule_out_together(
        self, visitor: NeighbourVisitor, base: int, queries: int, node: int, tag: int, home: int
    ) -> bool:
        """Measure only once, from the box of the queries' own leaf."""
        distance = self.from_box.distance_if_near(home, node)
        while queries:
            i = base + first_bit(queries)
            queries ^= 1 << (i - base)
            if visitor.may_use(i, distance, tag):
                return False
        return True


@record
class NoBoxes:
    """Takes the place of `ExactBoxes` where there is a radius, or the metric has no such bounds."""

    rows: Array

    def rule_out(
        self, visitor: NeighbourVisitor, base: int, queries: int, node: int, tag: int
    ) -> bool:
        return False

    def rule_out_together(
        self, visitor: NeighbourVisitor, base: int, queries: int, node: int, tag: int, home: int
    ) -> bool:
        return False
