"""A breadth-first search inside each leaf, whose frontier is a mask.

It needs no walk and no atomic operation, and leaves most leaves of dense data with one tag.
"""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import small_integers
from gpudbscan._backends.simd import count_bits, first_bit
from gpudbscan._backends.teams import matching, member, members, pooled, stride, teamwork

from .boxes import BoxTree
from .pair_test import PairTest, lanes_of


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
def _join_leaf(leaf: int, pair_test: PairTest, marks: Array, fewest: int, parent: Array) -> None:
    """Take a leaf's first marked point as a seed, and hang on it the marked points that it reaches.

    The seed hangs on a neighbour in the leaf before, so that dense regions become long stretches of
    leaves with one root, which searches then skip. The points left over get a seed of their own in
    turn. If `fewest` is 0 this finds all clusters within the leaf. Otherwise only a seed's own
    neighbours are taken, and the first seed with fewer than that is the last.
    """
    width = pair_test.references.width
    first = leaf * width
    left = matching(marks, first, 1, width)
    earlier = matching(marks, first - width, 1, width) if leaf else 0
    for lane in range(member(), width, members()):
        parent[first + lane] = first + lane
    while left:
        seed = first + first_bit(left)
        left ^= 1 << (seed - first)
        near = _near_in_leaf(pair_test, seed, first - width, earlier)
        # Only the member that looks after the seed's lane writes its parent.
        if near and member() == (seed - first) & (members() - 1):
            parent[seed] = first - width + first_bit(near)
        joined = 0
        frontier = 1 << (seed - first)
        while frontier != 0 and left != 0:
            near = _near_in_leaf(pair_test, first + first_bit(frontier), first, left)
            left ^= near
            joined |= near
            frontier = 0 if fewest else (frontier & (frontier - 1)) | near
        left = left if count_bits(joined) >= fewest else 0
        for lane in range(member(), width, members()):
            parent[first + lane] = seed if (joined >> lane) & 1 else int(parent[first + lane])


def join_leaves(backend: Backend, boxes: BoxTree, pair_test: PairTest, marks: Array) -> Array:
    """See `Search.join_leaves`."""
    parent, leaves = backend.xp.empty(boxes.order.size, np.int32), boxes.sizes[0]
    grain = 4 * LIGHT * leaves // boxes.tree.coordinates.size + 1
    arguments = pair_test, marks, backend.thresholds.fewest_joined, parent
    backend.launch(_join_leaf, leaves, *arguments, grain=grain)
    return parent
