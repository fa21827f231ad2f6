"""Points in an engine's order, cut into leaves, under a tree of bounding boxes.

A leaf holds `width` consecutive points and a node `width` consecutive children, so that one
operation of a team tests all of them. Coordinates are stored in blocks of `width` items, column
after column. Nodes are numbered level by level, leaves first.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import (
    INFINITY,
    Constant,
    cast_like,
    record,
    replaced,
    rolled_range,
    small_integers,
)
from gpudbscan._backends.simd import (
    at_most,
    first_bit,
    least,
    load,
    multiply_add,
    prefetch,
    zero_lanes,
)
from gpudbscan._backends.teams import (
    anyone,
    member,
    members,
    pooled,
    pooled_least,
    regroup,
    stride,
    teamwork,
)
from gpudbscan._metrics.arithmetic import same_rows

from ..contract import LOOK_AHEAD, Order
from ..coordinates import Projection, ScreenCoordinates, count_for_kernels

NAN = math.nan


@record
class Tree:
    """The arrays of a tree, as kernels see them."""

    width: Constant
    #: The number of screen coordinates.
    dims: int
    #: The input row at each position.
    rows: Array
    coordinates: Array
    #: For each leaf, the mask of the points so central that none of their neighbours is clamped.
    unclamped: Array
    #: The corners of each node's box.
    low: Array
    high: Array
    #: For each node, whether it is a *pile*: full of copies of one row.
    piles: Array
    #: The number of each level's first node.
    level_starts: Array

    def offset(self, item: int) -> int:
        """Return where the first column of a point, or of a box, is stored."""
        lane = item & (self.width - 1)
        return (item - lane) * self.dims + lane


@record
class SortedRows:
    """The rows to lay out, in the order of their keys."""

    projection: Projection
    keys: Array
    #: Picks the row number from a key.
    row_mask: np.int64
    #: Up to this squared distance from the centre, a point counts as unclamped.
    safe_square: float


@record
class Originals:
    """The matrix in which copies are recognised: the input, or an embedding's `identity`."""

    values: Array
    columns: int
    #: How many of them the tree holds.
    count: int
    #: Two rows for each node: its lowest and its highest values. See `ExactBoxes`.
    corners: Array
    has_corners: bool


def _enclose(tree: Tree, node: int, lows: Array, highs: Array, first: int) -> bool:
    """Set a node's box to that of a block of points or boxes, and tell whether it is one point.

    NaN is in no box.
    """
    zero = zero_lanes(lows, tree.width)
    single_point = True
    for k in range(tree.dims):
        low = cast_like(least(zero), INFINITY)
        minus_high = low
        for lane in range(member(), tree.width, stride(tree.width)):
            at = first * tree.dims + k * tree.width + lane
            below = least(load(lows, at, tree.width))
            above = least(zero - load(highs, at, tree.width))
            low = below if below < low else low
            minus_high = above if above < minus_high else minus_high
        low = pooled_least(low)
        high = -pooled_least(minus_high)
        tree.low[tree.offset(node) + k * tree.width] = low
        tree.high[tree.offset(node) + k * tree.width] = high
        single_point = single_point and low == high
    return single_point


def _find_corners(tree: Tree, given: Originals, level: int, node: int) -> None:
    """Find a node's corners from its rows, or from the corners of its children."""
    columns = given.columns
    low = 2 * (int(tree.level_starts[level]) + node) * columns
    high = low + columns
    first = node * tree.width
    last = (given.count - 1) >> (level * first_bit(tree.width))
    regroup()
    for child in rolled_range(first, min(first + tree.width, last + 1)):
        at = 2 * (int(tree.level_starts[level - 1]) + child) if level else int(tree.rows[child])
        for k in rolled_range(member(), columns, members()):
            below = given.corners[at * columns + k] if level else given.values[at * columns + k]
            above = given.corners[(at + 1) * columns + k] if level else below
            is_first = child == first
            given.corners[low + k] = below if is_first else min(given.corners[low + k], below)
            given.corners[high + k] = above if is_first else max(given.corners[high + k], above)


def _is_pile(tree: Tree, given: Originals, level: int, node: int) -> bool:
    """Tell whether a node is full, and its children are piles, or points, that hold one row."""
    shift = level * first_bit(tree.width)
    if node >= given.count >> shift >> first_bit(tree.width):
        return False
    regroup()
    first = int(tree.rows[node * tree.width << shift])
    same = True
    for child in rolled_range(node * tree.width + member(), (node + 1) * tree.width, members()):
        same = same and (level == 0 or tree.piles[tree.level_starts[level - 1] + child] != 0)
        row = int(tree.rows[child << shift])
        same = same and same_rows(given.values, given.columns, row, first)
    return not anyone(not same)


def _finish_node(
    tree: Tree, given: Originals, level: int, node: int, lows: Array, highs: Array
) -> None:
    """Find a node's box from those of its children, or from its points, and see if it is a pile."""
    at = int(tree.level_starts[level]) + node
    first = node * tree.width + (int(tree.level_starts[level - 1]) if level else 0)
    single_point = _enclose(tree, at, lows, highs, first)
    tree.piles[at] = single_point and _is_pile(tree, given, level, node)
    if given.has_corners:
        _find_corners(tree, given, level, node)
    # After the node that holds the last point, the level is padded with boxes near nothing.
    if node == (given.count - 1) >> (level * first_bit(tree.width)) >> first_bit(tree.width):
        for absent in rolled_range(at + 1 + member(), tree.level_starts[level + 1], members()):
            for k in rolled_range(tree.dims):
                tree.low[tree.offset(absent) + k * tree.width] = NAN
                tree.high[tree.offset(absent) + k * tree.width] = NAN


@small_integers
@teamwork
def _fill_leaf(leaf: int, tree: Tree, source: SortedRows, given: Originals, present: Array) -> None:
    """Copy a leaf's points into the tree, mark the unclamped ones, and find its box."""
    projection = source.projection
    first = leaf * tree.width
    filled = min(given.count - first, tree.width)
    for lane in range(member(), filled, members()):
        row = int(source.keys[first + lane] & source.row_mask)
        tree.rows[first + lane] = row
        soon = source.keys[min(first + lane + LOOK_AHEAD, given.count - 1)] & source.row_mask
        prefetch(projection.points, soon * projection.columns)
        for k in range(tree.dims):
            value = projection.coordinate(row, k)
            tree.coordinates[first * tree.dims + k * tree.width + lane] = value
    for lane in range(filled + member(), tree.width, members()):
        tree.rows[first + lane] = 0
        for k in range(tree.dims):
            tree.coordinates[first * tree.dims + k * tree.width + lane] = NAN
    for lane in range(member(), tree.width, members()):
        present[first + lane] = lane < filled
    regroup()

    unclamped = 0
    for lane in range(member(), tree.width, stride(tree.width)):
        square = zero_lanes(tree.coordinates, tree.width)
        for k in range(projection.grouped, tree.dims):
            lanes = load(tree.coordinates, first * tree.dims + k * tree.width + lane, tree.width)
            square = multiply_add(lanes, lanes, square)
        unclamped |= at_most(square, source.safe_square) << lane
    tree.unclamped[leaf] = pooled(unclamped)
    _finish_node(tree, given, 0, leaf, tree.coordinates, tree.coordinates)


@small_integers
@teamwork
def _fill_parent(node: int, tree: Tree, given: Originals, level: int) -> None:
    _finish_node(tree, given, level, node, tree.low, tree.high)


class BoxTree(NamedTuple):
    """A tree, with what the host knows of it."""

    tree: Tree
    order: Order
    #: The number of nodes on each level, and in all, padding included.
    sizes: tuple[int, ...]
    nodes: int
    #: Those of `Originals`, if they were asked for.
    corners: Array


def build_tree(coordinates: ScreenCoordinates, source: SortedRows, X: Array, width: int) -> BoxTree:
    """Build the tree of the rows of X that the source lists. Without a radius it has corners."""
    backend, dims, dtype = coordinates.backend, coordinates.dims, coordinates.dtype
    xp, count, has_corners = backend.xp, len(source.keys), coordinates.eps == INFINITY
    sizes, starts = [-(-count // width)], [0]
    while True:
        starts.append(starts[-1] - (-sizes[-1] // width) * width)
        if sizes[-1] <= width:
            break
        sizes.append(-(-sizes[-1] // width))
    size, nodes = sizes[0] * width, starts[-1]
    tree = Tree(
        Constant(width),
        count_for_kernels(dims),
        xp.empty(size, np.int32),
        backend.aligned(size * dims, dtype),
        xp.empty(sizes[0], np.int64),
        backend.aligned(nodes * dims, dtype),
        backend.aligned(nodes * dims, dtype),
        xp.empty(nodes, bool),
        backend.inline(np.array(starts, np.int32)),
    )
    corners = xp.empty((2 * nodes * has_corners, X.shape[1]), X.dtype)
    given, present = Originals(X, X.shape[1], count, corners, has_corners), xp.empty(size, bool)
    grain = LIGHT // (width * dims) + 1
    backend.launch(_fill_leaf, sizes[0], tree, source, given, present, grain=grain)
    for level in range(1, len(sizes)):
        any_columns = replaced(tree, dims=dims)  # Too few nodes to compile for each number.
        backend.launch(_fill_parent, sizes[level], any_columns, given, level, grain=4 * grain)
    return BoxTree(tree, Order(count, size, tree.rows, present), tuple(sizes), nodes, corners)
