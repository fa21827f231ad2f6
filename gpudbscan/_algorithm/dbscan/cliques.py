"""Cores and links that a tree of boxes shows without a search, so that dense regions are cheap."""

import itertools

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import (
    anyone,
    count_bits,
    device,
    first_bit,
    low_bits,
    member,
    members,
    pooled,
    small_integers,
    stride,
    teamwork,
)
from gpudbscan._search.contract import Search
from gpudbscan._search.tree.boxes import matching
from gpudbscan._search.tree.pair_test import PairTest, lanes_of


@small_integers
@teamwork
def _mark_clique(
    node: int, pair_test: PairTest, level: int, shift: int, leaves: int, marks: Array
) -> None:
    """Mark a node's points if it is full, and they are all neighbours of each other."""
    tree = pair_test.references
    start = node << shift
    stop = min(start + (1 << shift), leaves)
    clique = stop == start + (1 << shift) and pair_test.is_clique(tree.level_starts[level] + node)
    for leaf in range(start + member(), stop, members()):
        clique = clique and not low_bits(tree.width) & ~int(tree.unclamped[leaf])
    clique = not anyone(not clique)
    for point in range(start * tree.width + member(), stop * tree.width, members()):
        marks[point] = clique


def in_cliques(search: Search, size: int) -> Array:
    """Mark the points of each node that holds `size` or more, all neighbours of each other."""
    backend, levels = search.backend, search.level_sizes
    if levels:
        width = len(search.pair_test.references.width)
        level = next(k for k in itertools.count() if width ** (k + 1) >= size)
        if level < len(levels):
            marks, shift = (
                backend.xp.empty(search.references.size, bool),
                level * (width.bit_length() - 1),
            )
            arguments = search.pair_test, level, shift, levels[0], marks
            backend.launch(
                _mark_clique, levels[level], *arguments, grain=(LIGHT // width >> shift) + 1
            )
            return marks
    return backend.xp.zeros(search.references.size, bool)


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
def _join_leaf(
    leaf: int, pair_test: PairTest, core: Array, fewest_spokes: int, parent: Array
) -> None:
    """Hang on a leaf's first core, the *hub*, the cores of that leaf that it reaches: its *spokes*.

    The hub hangs on a neighbour in the leaf before, so that dense regions become long stretches of
    leaves with one root, which searches then skip. The cores left over get a hub of their own in
    turn. If `fewest_spokes` is 0 this finds all clusters within the leaf. Otherwise only the hub's
    own neighbours are taken, and the first hub with fewer spokes is the last.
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
        near = _near_in_leaf(pair_test, hub, first - width, earlier)
        if near and member() == (hub - first) & (members() - 1):
            parent[hub] = first - width + first_bit(near)
        spokes = 0
        unexpanded = 1 << (hub - first)
        while unexpanded != 0 and left != 0:
            near = _near_in_leaf(pair_test, first + first_bit(unexpanded), first, left)
            left ^= near
            spokes |= near
            unexpanded = 0 if fewest_spokes else (unexpanded & (unexpanded - 1)) | near
        left = left if count_bits(spokes) >= fewest_spokes else 0
        for lane in range(member(), width, members()):
            parent[first + lane] = hub if (spokes >> lane) & 1 else int(parent[first + lane])


def first_forest(search: Search, core: Array) -> Array:
    """Return a union-find forest in which neighbouring cores of one leaf are joined already."""
    backend, size = search.backend, search.references.size
    if not search.level_sizes:
        return backend.xp.arange(size, dtype="int32")
    parent, leaves = backend.xp.empty(size, np.int32), search.level_sizes[0]
    grain = 4 * LIGHT * leaves // search.pair_test.references.coordinates.size + 1
    arguments = search.pair_test, core, backend.thresholds.fewest_spokes, parent
    backend.launch(_join_leaf, leaves, *arguments, grain=grain)
    return parent
