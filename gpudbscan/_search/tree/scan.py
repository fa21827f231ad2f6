"""What the walk asks about the queries of a leaf, and about the nodes that it meets.

`base` is the position of a team member's first query, and `active` the mask of its queries that
need more neighbours.
"""

from gpudbscan._backends.language import (
    anyone,
    cast_like,
    first_bit,
    from_member,
    low_bits,
    member,
    pooled,
    record,
)

from ..contract import ABSENT, MIXED, NeighbourVisitor
from ..neighbour_rule import NOT_NEAR
from .pair_test import PairTest
from .selection import Selection


@record
class Scan:
    """One visitor, the references selected for it, and the test that finds their neighbours."""

    visitor: NeighbourVisitor
    test: PairTest
    selection: Selection

    def wanted(self, i: int, leaf: int) -> int:
        """Return the mask of a leaf's references that are selected for a query."""
        width = self.test.references.width
        lane = i - leaf * width
        selected = self.selection.mask(leaf) & low_bits(width)
        if lane >= width or not self.test.same:  # The whole leaf comes before the query.
            return selected
        if lane < 0:  # The whole leaf comes after it.
            return 0 if self.selection.earlier_only else selected
        return selected & (low_bits(lane) if self.selection.earlier_only else ~(1 << lane))

    def widest_bound(self, base: int, active: int) -> float:
        """Return the screened distance beyond which no active query can use a reference."""
        if not self.visitor.measures():
            return self.test.outer
        widest = cast_like(self.test.outer, 0.0)
        while active:
            query = first_bit(active)
            active ^= 1 << query
            widest = max(widest, self.test.bound(self.visitor, base + query))
        return widest

    def any_gains(self, base: int, active: int, j: int) -> bool:
        """Tell whether a reference is of use to any active query.

        This settles a node full of copies of that reference, even where they tie with eps.
        """
        while active:
            i = base + first_bit(active)
            active ^= 1 << (i - base)
            distance = self.test.distance_if_near(i, j)
            if distance != NOT_NEAR and self.visitor.gains(i, j, distance):
                return True
        return False

    def is_too_far(self, base: int, active: int, node: int, together: bool) -> bool:
        """Tell whether the exact boxes rule a node out for the active queries, each or together."""
        shift = first_bit(self.test.queries.width) if together else 0
        tag = self.selection.tag(node)
        return self.test.exact_boxes.rule_out(self.visitor, base, active, node, tag, shift)

    def common_tag(self, base: int, active: int) -> int:
        """A meeting: if all active queries are in one cluster, return its tag; else `MIXED`."""
        tag = self.visitor.shared_tag(base, active, self.test.queries.width) if active else MIXED
        first = from_member(tag, first_bit(pooled(active << member())))
        return MIXED if anyone(active != 0 and tag != first) else first

    def are_merged(self, tag: int, other: int) -> bool:
        return self.visitor.resolve(tag) == self.visitor.resolve(other)

    def in_own_cluster(self, i: int, leaf: int) -> bool:
        """Tell whether all selected references of a leaf are in a query's cluster already."""
        tag = self.selection.tag(leaf)
        width = self.test.queries.width
        return tag >= 0 and self.visitor.resolve(tag) == self.visitor.shared_tag(i, 1, width)

    def near_nodes(self, first: int, home: int, columns: int, bound: float) -> int:
        """A meeting: mark the siblings from `first` on that have references near a leaf."""
        nodes = self.test.near_leaf(first, home, columns, bound)
        return nodes & ~self.selection.tagged(first, ABSENT, self.test.references.width)
