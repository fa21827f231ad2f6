"""What dense regions give away before any walk, so that they cost no more than thin ones."""

from gpudbscan._backends import Array
from gpudbscan._backends.language import (
    anyone,
    count_bits,
    device,
    first_bit,
    low_bits,
    member,
    members,
    pooled,
    rolled_range,
    small_integers,
    stride,
    teamwork,
)
from gpudbscan._search.tree.boxes import matching
from gpudbscan._search.tree.pair_test import PairTest, lanes_of


@small_integers
@teamwork
def find_crowds(
    node: int, pair_test: PairTest, level: int, shift: int, leaves: int, marks: Array
) -> None:
    """Mark the points of a node that is a clique, and full of deep points."""
    tree = pair_test.references
    start = node << shift
    stop = min(start + (1 << shift), leaves)
    crowd = stop == start + (1 << shift) and pair_test.is_clique(tree.level_starts[level] + node)
    for leaf in range(start + member(), stop, members()):
        crowd = crowd and not low_bits(tree.width) & ~int(tree.deep[leaf])
    crowd = not anyone(not crowd)
    for point in range(start * tree.width + member(), stop * tree.width, members()):
        marks[point] = crowd


@device
def _near_in_leaf(pair_test: PairTest, i: int, first: int, wanted: int) -> int:
    """A meeting: return the mask of a point's neighbours among some of a leaf's points."""
    width = pair_test.references.width
    near = 0
    for lane in range(member(), width, stride(width)):
        asked = lanes_of(wanted, lane, width)
        if asked:
            total = pair_test.screen(i, first + lane, asked, pair_test.outer, width)
            near |= pair_test.neighbours(i, first + lane, asked, total) << lane
    return pooled(near)


@small_integers
@teamwork
def join_leaf(
    leaf: int, pair_test: PairTest, core: Array, fewest_spokes: int, parent: Array
) -> None:
    """Start a forest: hang a leaf's cores on the first, and that on one of the leaf before.

    In dense regions this leaves long runs of leaves with one root, which walks then skip. The
    cores left over get a *hub* of their own in turn, until one gathers too few to be worth it.
    """
    width = pair_test.references.width
    first = leaf * width
    left = matching(core, first, 1, width)
    earlier = matching(core, first - width, 1, width) if leaf else 0
    for lane in range(member(), width, members()):
        parent[first + lane] = first + lane
    while left:
        hub = first + first_bit(left)
        left ^= 1 << (hub - first)
        spokes = 0
        # First the leaf before, then this one. As a loop, the neighbour test is compiled once.
        for own in rolled_range(2):
            near = _near_in_leaf(
                pair_test, hub, first + (own - 1) * width, left if own else earlier
            )
            if own:
                spokes = near
            elif near and member() == (hub - first) & (members() - 1):
                parent[hub] = first - width + first_bit(near)
        left = left ^ spokes if count_bits(spokes) >= fewest_spokes else 0
        if not spokes:
            return
        for lane in range(member(), width, members()):
            parent[first + lane] = hub if (spokes >> lane) & 1 else int(parent[first + lane])
