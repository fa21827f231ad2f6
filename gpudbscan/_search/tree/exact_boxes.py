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
