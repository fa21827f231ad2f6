"""Where new rows begin a search without a radius.

They have no home leaf. Begun at the first leaf, a walk would find nearer references all along
its way to them, and could skip nothing until it got there.
"""

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY, double, rolled_range

from .boxes import BoxTree, Tree
from .walk import Ranges


def _squared_gap(queries: Tree, leaf: int, references: Tree, node: int) -> float:
    """Measure from the middle of a leaf's box to a node's box, and a little to its middle.

    That keeps a box which reaches across a void, and so holds nearly everything, from winning.
    """
    total = 0.0
    for k in rolled_range(references.dims):
        own = queries.offset(leaf) + k * queries.width
        at = references.offset(node) + k * references.width
        middle = 0.5 * (double(queries.low[own]) + double(queries.high[own]))
        gap = max(double(references.low[at]) - middle, middle - double(references.high[at]))
        off_centre = middle - 0.5 * (double(references.low[at]) + double(references.high[at]))
        total += (gap * gap if gap > 0.0 else 0.0) + 1e-6 * off_centre * off_centre
    return total


def _find_start(
    leaf: int, queries: Tree, references: Tree, levels: int, sizes: Array, bounds: Array
) -> None:
    """Go down to the nearest child on each level. List that leaf, and those before and after it."""
    node = 0
    for depth in rolled_range(levels):
        level = levels - 1 - depth
        first = node * references.width
        node = first
        nearest = INFINITY
        for child in rolled_range(first, min(first + references.width, int(sizes[level]))):
            at = int(references.level_starts[level]) + child
            gap = _squared_gap(queries, leaf, references, at)
            node = child if gap < nearest else node
            nearest = gap if gap < nearest else nearest
    bounds[6 * leaf] = 0
    bounds[6 * leaf + 1] = node
    bounds[6 * leaf + 2] = node
    bounds[6 * leaf + 3] = node + 1
    bounds[6 * leaf + 4] = node + 1
    bounds[6 * leaf + 5] = sizes[0]


def from_nearest_leaf(backend: Backend, queries: BoxTree, references: BoxTree) -> Ranges:
    """Return ranges that cover all leaves, of which the first to be walked is a near one."""
    count, leaves = queries.sizes[0], references.sizes[0]
    bounds = backend.xp.empty(6 * count, np.int32)
    sizes = backend.inline(np.array(references.sizes, np.int32))
    arguments = queries.tree, references.tree, len(references.sizes), sizes, bounds
    backend.launch(_find_start, count, *arguments, grain=256)
    return Ranges(3, True, bounds, count, leaves, leaves)
