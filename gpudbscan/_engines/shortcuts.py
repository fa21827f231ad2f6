"""What dense regions give away before any walk, so that they cost no more than thin ones."""

from .._backends import Array
from .._backends.language import device, difference, equal, first_bit, load, low_bits, step
from .pairs import Pairs
from .tree import Tree, matching


def find_crowds(node: int, pairs: Pairs, level: int, shift: int, leaves: int, marks: Array) -> None:
    """Mark the points of a node that is a clique, and full of deep points."""
    tree = pairs.references
    start = node << shift
    stop = min(start + (1 << shift), leaves)
    crowd = stop == start + (1 << shift) and pairs.is_clique(tree.level_starts[level] + node)
    for leaf in range(start, stop):
        crowd = crowd and tree.deep[leaf] == low_bits(tree.width)
    for point in range(start * tree.width, stop * tree.width):
        marks[point] = crowd


@device
def same_rows(X: Array, columns: int, row: int, other: int) -> bool:
    for k in range(columns):
        if difference(X[row * columns + k], X[other * columns + k]) != 0.0:
            return False
    return True


def find_piles(node: int, tree: Tree, level: int, X: Array, columns: int, count: int) -> None:
    """Mark a node whose children are piles, or points, that all hold the same row of X."""
    at = tree.level_starts[level] + node
    for k in range(tree.dims):
        if (
            tree.low[tree.offset(at) + k * tree.width]
            != tree.high[tree.offset(at) + k * tree.width]
        ):
            return
    shift = level * first_bit(tree.width)
    if (node + 1) * tree.width << shift > count:
        return
    first = int(tree.rows[node * tree.width << shift])
    for child in range(node * tree.width, (node + 1) * tree.width):
        if level > 0 and not tree.piles[tree.level_starts[level - 1] + child]:
            return
        if not same_rows(X, columns, int(tree.rows[child << shift]), first):
            return
    tree.piles[at] = True


def join_leaf(leaf: int, pairs: Pairs, core: Array, parent: Array) -> None:
    """Start a forest: hang a leaf's cores on the first, and that on one of the leaf before.

    In dense regions this leaves long runs of leaves with one root, which walks then skip.
    """
    width = pairs.references.width
    first = leaf * width
    left = matching(core, first, 1, width)
    for lane in range(width):
        parent[first + lane] = first + lane
    while left:
        hub = first + first_bit(left)
        left ^= 1 << (hub - first)
        spokes = 0
        for at in range(max(first - width, 0), first + width, step(width)):
            if at >= first:
                wanted = pairs.lanes_of(left, at - first)
            else:
                wanted = equal(load(core, at, width), 1) if parent[hub] == hub else 0
            near = pairs.neighbours(hub, at, wanted) if wanted else 0
            if at >= first:
                spokes |= near << (at - first)
            elif near:
                parent[hub] = at + first_bit(near)
        if not spokes:
            return
        left ^= spokes
        for lane in range(width):
            parent[first + lane] = hub if (spokes >> lane) & 1 else int(parent[first + lane])
