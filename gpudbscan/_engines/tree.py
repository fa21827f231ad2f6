"""Points in an engine's order, cut into leaves, under a tree of bounding boxes.

A leaf holds `width` consecutive points and a node `width` consecutive children, so that one
operation on lanes tests all of them. Coordinates are stored in blocks of `width` items, column
after column. Nodes are numbered level by level, leaves first.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._backends import LIGHT, Array, Backend
from .._backends.language import (
    INFINITY,
    Constant,
    at_most,
    constant,
    device,
    double,
    equal,
    first_bit,
    least,
    load,
    low_bits,
    multiply_add,
    prefetch,
    record,
    step,
    zero_lanes,
)
from .base import ABSENT, MIXED, Order, References
from .frame import Projection, count_for_kernels

NAN = math.nan
#: A gather asks for each row this many rows before it reads it.
LOOK_AHEAD = 48


@record
class Tree:
    width: Constant
    dims: Any
    rows: Array
    coordinates: Array
    #: For each leaf, the mask of the points that lie deep inside the clamp.
    deep: Array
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
class Selection:
    """The references of a scan, as masks by leaf, and for each node the tag that they all have."""

    before: Array
    after: Array
    witnesses: Array
    halved: bool


def _fill_leaf(
    leaf: int, tree: Tree, projection: Projection, keys: Array, mask: int, count: int, depth: float
) -> None:
    first = leaf * tree.width
    filled = min(count - first, tree.width)
    for lane in range(filled):
        row = keys[first + lane] & mask
        tree.rows[first + lane] = row
        soon = keys[min(first + lane + LOOK_AHEAD, count - 1)] & mask
        prefetch(projection.points, soon * projection.columns)
        for k in range(tree.dims):
            tree.coordinates[first * tree.dims + k * tree.width + lane] = projection.coordinate(
                row, k
            )
    for lane in range(filled, tree.width):
        tree.rows[first + lane] = 0
        for k in range(tree.dims):
            tree.coordinates[first * tree.dims + k * tree.width + lane] = NAN
    deep = 0
    for lane in range(0, tree.width, step(tree.width)):
        square = zero_lanes(tree.coordinates, tree.width)
        for k in range(projection.grouped, tree.dims):
            value = load(tree.coordinates, first * tree.dims + k * tree.width + lane, tree.width)
            square = multiply_add(value, value, square)
        deep |= at_most(square, depth) << lane
    tree.deep[leaf] = deep
    _enclose(tree, leaf, tree.coordinates, tree.coordinates, first)


@device
def _enclose(tree: Tree, node: int, lows: Array, highs: Array, first: int) -> None:
    """Set a node's box to that of a block of points or boxes. NaN is in no box."""
    for k in range(tree.dims):
        low = INFINITY
        minus_high = INFINITY
        for lane in range(0, tree.width, step(tree.width)):
            at = first * tree.dims + k * tree.width + lane
            below = double(least(load(lows, at, tree.width)))
            above = double(least(0.0 - load(highs, at, tree.width)))
            low = below if below < low else low
            minus_high = above if above < minus_high else minus_high
        tree.low[tree.offset(node) + k * tree.width] = low
        tree.high[tree.offset(node) + k * tree.width] = -minus_high


def _fill_node(node: int, tree: Tree, level: int) -> None:
    first = tree.level_starts[level - 1] + node * tree.width
    _enclose(tree, tree.level_starts[level] + node, tree.low, tree.high, first)


@device
def matching(array: Array, first: int, value: int, width: Constant) -> int:
    """Return the mask of the `width` elements from `first` on that equal a value."""
    mask = 0
    for lane in range(0, width, step(width)):
        mask |= equal(load(array, first + lane, width), value) << lane
    return mask


@device
def _shared_tag(tags: Array, first: int, present: int, width: Constant) -> int:
    if not present:
        return ABSENT
    tag = int(tags[first + first_bit(present)])
    return MIXED if present & ~matching(tags, first, tag, width) else tag


def _select_leaf(
    leaf: int, selection: Selection, width: Constant, before: Array, after: Array, tags: Array
) -> None:
    earlier = matching(before, leaf * width, 1, width)
    later = 0 if selection.halved else matching(after, leaf * width, 1, width)
    selection.before[leaf] = earlier
    selection.after[leaf] = later
    selection.witnesses[leaf] = _shared_tag(tags, leaf * width, earlier | later, width)


def _select_node(
    node: int, witnesses: Array, width: Constant, level_starts: Array, level: int, children: int
) -> None:
    first = level_starts[level - 1] + node * width
    present = low_bits(min(children - node * width, width)) & ~matching(
        witnesses, first, ABSENT, width
    )
    witnesses[level_starts[level] + node] = _shared_tag(witnesses, first, present, width)


class Layout(NamedTuple):
    """A tree, with what the host knows of it."""

    tree: Tree
    order: Order
    #: The number of nodes on each level.
    levels: list[int]
    nodes: int


def lay_out(
    backend: Backend,
    projection: Projection,
    keys: Array,
    row_bits: int,
    dims: int,
    width: int,
    dtype: Any,
    depth: float,
) -> Layout:
    """Build the tree of the rows in the keys' low bits. Points within `depth` of 0 are deep."""
    xp, count = backend.xp, len(keys)
    levels, starts = [-(-count // width)], [0]
    while True:
        starts.append(starts[-1] - (-levels[-1] // width) * width)
        if levels[-1] <= width:
            break
        levels.append(-(-levels[-1] // width))
    size, nodes = levels[0] * width, starts[-1]
    tree = Tree(
        constant(width),
        count_for_kernels(dims),
        xp.empty(size, np.int32),
        backend.aligned(size * dims, dtype),
        xp.empty(levels[0], np.int64),
        backend.aligned(nodes * dims, dtype),
        backend.aligned(nodes * dims, dtype),
        xp.zeros(nodes, bool),
        xp.asarray(np.array(starts)),
    )
    tree.low.fill(NAN)  # The last block of each level is not full.
    tree.high.fill(NAN)
    grain = LIGHT // (width * dims) + 1
    mask, square = (1 << row_bits) - 1, depth * abs(depth)
    backend.launch(_fill_leaf, levels[0], tree, projection, keys, mask, count, square, grain=grain)
    for level in range(1, len(levels)):
        backend.launch(_fill_node, levels[level], tree, level, grain=4 * grain)
    return Layout(tree, Order(count, size, tree.rows), levels, nodes)


def select(backend: Backend, layout: Layout, references: References) -> Selection:
    xp, tree, levels = backend.xp, layout.tree, layout.levels
    before, after, tags = references
    halved = after is False
    if before is None:
        everything = xp.full(levels[0], -1, np.int64)
        later = xp.zeros_like(everything) if halved else everything
        return Selection(everything, later, xp.full(layout.nodes, MIXED, np.int32), halved)
    masks = xp.empty(levels[0], np.int64), xp.empty(levels[0], np.int64)
    selection = Selection(*masks, xp.empty(layout.nodes, np.int32), halved)
    marks = before, before if halved else after
    grain = LIGHT // 4
    backend.launch(_select_leaf, levels[0], selection, tree.width, *marks, tags, grain=grain)
    for level in range(1, len(levels)):
        shape = tree.width, tree.level_starts, level, levels[level - 1]
        backend.launch(_select_node, levels[level], selection.witnesses, *shape, grain=grain)
    return selection
