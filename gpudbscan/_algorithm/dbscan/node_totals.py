"""Weighing whole nodes of the tree, where a core needs very many neighbours.

A node is *inside* a leaf of queries if each of its points is a neighbour of each query. The totals
of those nodes, and of the leaves that only come near, bound the weight around every query of the
leaf. Where that leaves a leaf in doubt, each of its queries is tried against those near leaves'
boxes. Only queries that are close to `min_samples` are then left to scan, and they skip the inside.
"""

from gpudbscan._backends import Array
from gpudbscan._backends.language import (
    device,
    first_bit,
    lane_count,
    low_bits,
    masked_sum,
    record,
    rolled_range,
)
from gpudbscan._search.contract import Search
from gpudbscan._search.tree.pair_test import PairTest


@record
class NodeTotals:
    """The sums of each node's positive weights and of its negative ones."""

    positive: Array
    negative: Array
    top_level: int


@record
class WeightBounds:
    """For each query, the least and the most weight that there can be within eps."""

    least: Array
    most: Array
    #: Its own weight and that of the nodes inside its leaf's reach.
    known: Array
    #: All negative weight in the other leaves near its own.
    negative: Array


@device
def _refine(test: PairTest, totals: NodeTotals, home: int, leaf: int, out: WeightBounds) -> None:
    """Tighten the bounds of the queries that have all of a near leaf within eps, or none of it."""
    tree = test.references
    points = tree.coordinates
    gain = totals.positive[leaf]
    loss = totals.negative[leaf]
    for lane in range(0, tree.width, lane_count(tree.width)):
        first = home * tree.width + lane
        some = test.reachable(points, points, first, tree, leaf, tree.dims, test.outer)
        whole = test.encloses(points, points, first, tree, leaf) & int(tree.unclamped[home] >> lane)
        for k in range(lane_count(tree.width)):
            reached = (some >> k) & 1
            out.least[first + k] += gain if (whole >> k) & 1 else (0.0 if reached else -loss)
        for k in range(lane_count(tree.width)):
            reached = (some >> k) & 1
            out.most[first + k] += loss if (whole >> k) & 1 else (0.0 if reached else -gain)


@device
def _sum_around(
    test: PairTest, totals: NodeTotals, home: int, refining: bool, out: WeightBounds
) -> None:
    """Go through the tree depth first, opening the nodes that are near a leaf but not inside it."""
    tree = test.references
    shift = first_bit(tree.width)
    inside = 0.0
    positive = 0.0
    negative = 0.0
    holds_itself = False
    level = totals.top_level
    node = 0
    while level <= totals.top_level:
        # Look at this node and its later siblings.
        group = node & -tree.width
        first = int(tree.level_starts[level]) + group
        near = test.near_leaf(first, home, tree.dims, test.outer) & ~low_bits(node - group)
        within = near & test.inside(first, home) if near else 0
        partly = near & ~within
        if level > 0 and partly:  # The siblings after the first such node come after its children.
            within &= low_bits(first_bit(partly))
        if within:
            inside += masked_sum(totals.positive, first, within, tree.width)
            inside += masked_sum(totals.negative, first, within, tree.width)
            own = (home >> (level * shift)) - group
            holds_itself = holds_itself or (
                own >= 0 and own < tree.width and (within >> own) & 1 != 0
            )
        if level > 0 and partly:
            node = (group + first_bit(partly)) << shift
            level -= 1
            continue
        positive += masked_sum(totals.positive, first, partly, tree.width)
        negative += masked_sum(totals.negative, first, partly, tree.width)
        while refining and partly != 0:
            _refine(test, totals, home, group + first_bit(partly), out)
            partly &= partly - 1
        # Go on with the successor of the nearest ancestor that has one among its siblings.
        node = group + tree.width
        while level <= totals.top_level and node & (tree.width - 1) == 0:
            node >>= shift
            level += 1
    # The first pass gives all queries of the leaf the same bounds. A refining one skips this loop.
    for i in rolled_range(home * tree.width, (home + (0 if refining else 1)) * tree.width):
        out.known[i] = inside if holds_itself else inside + out.known[i]
        out.negative[i] = negative
        out.least[i] = inside + negative
        out.most[i] = inside + positive


def _bound_leaf(
    home: int, test: PairTest, totals: NodeTotals, threshold: float, out: WeightBounds
) -> None:
    """Bound a leaf, and refine that if it is in doubt. With a loop, the code is inlined once."""
    first = home * test.references.width
    for turn in rolled_range(2):
        if turn == 0 or (out.least[first] < threshold and out.most[first] >= threshold):
            _sum_around(test, totals, home, turn == 1, out)


def _totals(search: Search, weights: Array) -> Array:
    """Add up weights by position for each node, numbered as in the tree."""
    xp, width, levels = search.backend.xp, len(search.pair_test.references.width), []
    for size in search.level_sizes:
        sums = xp.zeros(-(-size // width) * width)
        sums[:size] = weights.reshape(-1, width).sum(axis=1)
        levels.append(weights := sums)
    return xp.concatenate(levels)


def bound_weights(search: Search, weights: Array, threshold: float) -> WeightBounds:
    """Bound the weight around each point of a tree, with more care where it is near a threshold."""
    backend, xp, test, leaves = (
        search.backend,
        search.backend.xp,
        search.pair_test,
        search.level_sizes[0],
    )
    width = len(test.references.width)
    # A point with a NaN is in no box, and near nothing. The NaN is in its first embedded column,
    # which is the second coordinate where there are sets.
    leading = test.references.coordinates.reshape(leaves, -1, width)[:, :2]
    alone = xp.isnan(leading[:, 0] + leading[:, -1]).ravel()
    boxed = xp.where(alone, 0.0, weights)
    positive, negative = (
        _totals(search, xp.maximum(boxed, 0)),
        _totals(search, xp.minimum(boxed, 0)),
    )
    totals = NodeTotals(positive, negative, len(search.level_sizes) - 1)
    out = WeightBounds(xp.empty_like(weights), boxed, weights.copy(), xp.empty_like(weights))
    backend.launch(_bound_leaf, leaves, test, totals, threshold, out, grain=64, tracked=True)
    for bound in (out.least, out.most):
        xp.copyto(bound, weights, where=alone)
    return out
