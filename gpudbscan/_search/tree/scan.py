"""One scan of a tree: its references, summarised by node, and what the walk asks about them.

`base` is the position of a team member's first query, and `active` the mask of its queries that
need more neighbours.
"""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import Constant, cast_like, record, small_integers
from gpudbscan._backends.simd import first_bit, low_bits
from gpudbscan._backends.teams import anyone, from_member, matching, member, pooled, teamwork

from ..contract import ABSENT, MIXED, NeighbourVisitor, References
from ..neighbour_rule import NOT_NEAR
from .boxes import BoxTree, Tree
from .pair_test import PairTest


@record
class Selection:
    """The references of a scan, as masks by leaf, and for each node the tag that they all have."""

    #: For each leaf, the mask of its selected points.
    masks: Array
    #: For each node, the tag of all its selected points; else `MIXED`, or `ABSENT` without any.
    node_tags: Array
    #: Whether all points are selected, without tags. The arrays are then not read.
    everything: bool
    #: Whether a query takes only the references before it, and then whether any in its own leaf.
    earlier_only: bool
    own_leaf: bool

    def tag(self, node: int) -> int:
        return MIXED if self.everything else int(self.node_tags[node])

    def tagged(self, first: int, tag: int, width: Constant) -> int:
        """A meeting: return the mask of the siblings from `first` on that have a certain tag."""
        return 0 if self.everything else matching(self.node_tags, first, tag, width)

    def mask(self, leaf: int) -> int:
        return -1 if self.everything else int(self.masks[leaf])


def _tag_of_all(tags: Array, first: int, present: int, width: Constant) -> int:
    """A meeting: return the one tag of the `present` entries from `first` on, if they have one."""
    if not present:
        return ABSENT
    tag = int(tags[first + first_bit(present)])
    return MIXED if present & ~matching(tags, first, tag, width) else tag


@small_integers
@teamwork
def _select_leaf(
    leaf: int, selection: Selection, width: Constant, marks: Array, tags: Array
) -> None:
    mask = matching(marks, leaf * width, 1, width)
    selection.masks[leaf] = mask
    selection.node_tags[leaf] = _tag_of_all(tags, leaf * width, mask, width)


@small_integers
@teamwork
def _select_parent(node: int, node_tags: Array, tree: Tree, level: int, size_below: int) -> None:
    width = tree.width
    first = int(tree.level_starts[level - 1]) + node * width
    children = low_bits(min(size_below - node * width, width))
    present = children & ~matching(node_tags, first, ABSENT, width)
    node_tags[tree.level_starts[level] + node] = _tag_of_all(node_tags, first, present, width)


def select(backend: Backend, boxes: BoxTree, references: References) -> Selection:
    xp, tree, sizes = backend.xp, boxes.tree, boxes.sizes
    marks, tags, earlier_only, leaves_joined = references
    own_leaf = not leaves_joined or backend.thresholds.fewest_joined > 0
    if marks is None:  # The arrays are not read, so any of the right types will do.
        return Selection(tree.unclamped, tree.rows, True, earlier_only, own_leaf)
    masks, node_tags = xp.empty(sizes[0], np.int64), xp.empty(boxes.nodes, np.int32)
    selection, grain = Selection(masks, node_tags, False, earlier_only, own_leaf), LIGHT // 4
    backend.launch(_select_leaf, sizes[0], selection, tree.width, marks, tags, grain=grain)
    for level in range(1, len(sizes)):
        arguments = node_tags, tree, level, sizes[level - 1]
        backend.launch(_select_parent, sizes[level], *arguments, grain=grain)
    return selection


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
