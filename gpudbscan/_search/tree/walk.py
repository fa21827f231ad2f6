"""The search of the cell and tile engines: each leaf of queries walks the references' tree.

A *tile* is a leaf of queries against a leaf of references. The engines differ in how they order
the points, and in the ranges of leaves that they give each leaf of queries to walk.

One team walks for a leaf. Each member has the queries of one operation: all of them on the CPU,
and one on CUDA. `base` is the position of a member's first query, and `active` the mask of those
that need more neighbours. The members vote on every turn of the walk, so they never part.
"""

from typing import Any

from gpudbscan._backends import Array
from gpudbscan._backends.language import (
    anyone,
    cast_like,
    device,
    equal,
    first_bit,
    from_member,
    load,
    low_bits,
    member,
    pooled,
    pooled_least,
    record,
    rolled_range,
    small_integers,
    stride,
    teamwork,
)

from ..contract import ABSENT, MIXED, NeighbourVisitor
from ..neighbour_rule import NOT_NEAR
from .pair_test import PairTest
from .selection import Selection

#: Without listed ranges, a leaf first walks the aligned block of this many leaves around it.
_NEARBY = 16


@record
class Ranges:
    """For each leaf of queries, `count` ranges of leaves of references.

    They ascend, the middle one is the nearest, and each may overlap the one before.
    """

    count: int
    #: Whether `bounds` holds them, as (start, stop) pairs. If not, they cover all leaves.
    listed: bool
    bounds: Array
    query_leaves: int
    reference_leaves: int
    #: Each item of the walk covers this many leaves of references for one leaf of queries.
    stripe: int

    def listed_edge(self, home: int, which: int) -> int:
        return int(self.bounds[2 * home * self.count + which])

    def edge(self, home: int, which: int) -> int:
        """Return the start of range `which // 2` if `which` is even, and else its stop."""
        if self.listed:
            return self.listed_edge(home, which)
        if which == 0 or which == 2 * self.count - 1:
            return self.reference_leaves if which else 0
        return min((home & -_NEARBY) + (_NEARBY if which > 2 else 0), self.reference_leaves)

    def in_turn(self, turn: int) -> int:
        """Order the ranges from the middle one upward, and then downward."""
        upward = turn + (self.count >> 1)
        return upward if upward < self.count else self.count - 1 - turn


@record
class PlainScreen:
    """Tests a tile in the coordinates' own precision. `TensorScreen` has the same methods."""

    #: How many leading columns of the boxes are compared.
    box_columns: Any

    def prepare(self, home: int) -> Any:
        """Return what `candidates` needs to know of a leaf of queries."""
        return 0

    def candidates(
        self, prepared: Any, pair_test: PairTest, base: int, active: int, leaf: int, bound: float
    ) -> int:
        """Return a mask for `report`, which is 0 if a member has no neighbour in the leaf.

        Here it marks the queries that come near the leaf's box.
        """
        points = pair_test.queries.coordinates
        tree = pair_test.references
        return active & pair_test.reachable(
            points, points, base, tree, leaf, self.box_columns, bound
        )

    def report(
        self,
        visitor: NeighbourVisitor,
        pair_test: PairTest,
        selection: Selection,
        base: int,
        leaf: int,
        candidates: int,
    ) -> int:
        """Report the neighbours in a tile; return the mask of the queries that need no more."""
        width = pair_test.references.width
        finished = 0
        while candidates:
            query = first_bit(candidates)
            candidates ^= 1 << query
            wanted = selection.wanted(pair_test, base + query, leaf)
            if wanted and pair_test.report(visitor, base + query, leaf * width, width, wanted):
                finished |= 1 << query
        return finished


@device
def _widest_bound(visitor: NeighbourVisitor, pair_test: PairTest, base: int, active: int) -> float:
    """Return the screened distance beyond which no active query can use a reference."""
    if not visitor.measures():
        return pair_test.outer
    widest = cast_like(pair_test.outer, 0.0)
    while active:
        query = first_bit(active)
        active ^= 1 << query
        widest = max(widest, pair_test.bound(visitor, base + query))
    return widest


@device
def _any_gains(
    visitor: NeighbourVisitor, pair_test: PairTest, base: int, active: int, j: int
) -> bool:
    """Tell whether a reference is of use to any active query.

    This settles a node full of copies of that reference, even where they tie with eps.
    """
    while active:
        i = base + first_bit(active)
        active ^= 1 << (i - base)
        distance = pair_test.distance_if_near(i, j)
        if distance != NOT_NEAR and visitor.gains(i, j, distance):
            return True
    return False


@device
def _common_tag(visitor: NeighbourVisitor, pair_test: PairTest, base: int, active: int) -> int:
    """A meeting: if all active queries are in one cluster, return its tag; else `MIXED`."""
    tag = visitor.shared_tag(base, active, pair_test.queries.width) if active else MIXED
    first = from_member(tag, first_bit(pooled(active << member())))
    return MIXED if anyone(active != 0 and tag != first) else first


@device
def _open_nodes(
    pair_test: PairTest, selection: Selection, columns: int, first: int, home: int, bound: float
) -> int:
    """A meeting: return the mask of the siblings from `first` on with references near a leaf."""
    tree = pair_test.references
    nodes = 0
    for lane in range(member(), tree.width, stride(tree.width)):
        at = first + lane
        nodes |= (
            pair_test.reachable(tree.low, tree.high, at, pair_test.queries, home, columns, bound)
            << lane
        )
    return pooled(nodes) & ~selection.tagged(first, ABSENT, tree.width)


@device
def _walk_range(
    visitor: NeighbourVisitor,
    pair_test: PairTest,
    selection: Selection,
    screen: PlainScreen,
    prepared: Any,
    base: int,
    active: int,
    start: int,
    stop: int,
) -> int:
    """Scan the leaves from `start` to `stop`; return the queries that need more.

    The walk starts among the leaves and needs no stack. Each turn takes the `node` on some `level`
    and its later siblings. After them it goes on with their parent's successor, one level up.
    """
    tree = pair_test.references
    shift = first_bit(tree.width)
    home = base >> shift
    common = MIXED  # The cluster of all active queries, once they have one.
    bound = _widest_bound(visitor, pair_test, base, active)
    level = 0
    node = start
    while node << (level * shift) < stop:
        # Of the siblings within the range, keep those whose boxes come near the queries' box.
        group = node & -tree.width
        first = int(tree.level_starts[level]) + group
        nodes = low_bits(((stop - 1) >> (level * shift)) + 1 - group) & ~low_bits(node - group)
        widest = -pooled_least(-bound) if visitor.measures() else bound
        nodes &= _open_nodes(pair_test, selection, screen.box_columns, first, home, widest)
        # Where to go on, unless one of these nodes has to be opened.
        node = (group >> shift) + 1
        level += 1
        while nodes:
            lane = first_bit(nodes)
            nodes ^= 1 << lane
            node_tag = selection.tag(first + lane)
            if node_tag >= 0 and common == MIXED:
                common = _common_tag(visitor, pair_test, base, active)
            # Skip nodes that lie wholly in the queries' cluster. Clusters merge meanwhile, so the
            # members of a team may disagree, but any member that sees one cluster is right.
            if (
                node_tag >= 0
                and common >= 0
                and anyone(visitor.resolve(node_tag) == visitor.resolve(common))
            ):
                nodes &= ~selection.tagged(first, node_tag, tree.width)
            elif tree.piles[first + lane] and not anyone(
                _any_gains(visitor, pair_test, base, active, (group + lane) << (level * shift))
            ):
                continue  # The node holds copies of one row, which no query can use.
            elif level > 1:
                # Go down to this node's children. Its later siblings come after those.
                node = (group + lane) << shift
                level -= 2
                break
            elif group + lane != home or stop == start + 1 or not pair_test.same:
                # This is a leaf, and not the home leaf met again inside a longer range.
                candidates = screen.candidates(
                    prepared, pair_test, base, active, group + lane, bound
                )
                if anyone(candidates):
                    active &= ~screen.report(
                        visitor, pair_test, selection, base, group + lane, candidates
                    )
                    if not anyone(active):
                        return 0
                    bound = _widest_bound(visitor, pair_test, base, active)
    return active


@device
def _walk_leaf(
    visitor: NeighbourVisitor,
    pair_test: PairTest,
    selection: Selection,
    ranges: Ranges,
    screen: PlainScreen,
    base: int,
    active: int,
    low: int,
    high: int,
) -> None:
    """Walk those parts of a leaf's ranges that lie from `low` to `high`, nearest leaves first."""
    home = base >> first_bit(pair_test.queries.width)
    prepared = screen.prepare(home)
    # Where the queries are also the references, turn -1 is for the leaf itself: the home leaf.
    for turn in rolled_range(-int(pair_test.same), ranges.count):
        start = home
        stop = home + 1
        if turn >= 0:
            which = ranges.in_turn(turn)
            start = max(ranges.edge(home, 2 * which), ranges.edge(home, max(2 * which - 1, 0)))
            stop = ranges.edge(home, 2 * which + 1)
        start = max(start, low)
        stop = min(stop, high)
        if turn >= 0 and pair_test.same:  # The home leaf had the first turn.
            start += int(start == home)
            stop -= int(stop == home + 1)
        if start < stop:
            active = _walk_range(
                visitor, pair_test, selection, screen, prepared, base, active, start, stop
            )
            if not anyone(active):
                return


@small_integers
@teamwork
def walk(
    item: int,
    visitor: NeighbourVisitor,
    pair_test: PairTest,
    selection: Selection,
    ranges: Ranges,
    screen: PlainScreen,
    runs: Any,
    queries: Array,
    teams_per_stripe: int,
) -> None:
    """Find the neighbours of the marked queries of one leaf, or on a GPU of a few leaves.

    Only one *stripe* of consecutive leaves of references is searched, which is usually all of them.
    """
    width = pair_test.queries.width
    stripe = item // teams_per_stripe if item >= teams_per_stripe else 0
    first = (item - stripe * teams_per_stripe) * runs.leaves_per_team
    low = stripe * ranges.stripe
    if (selection.earlier_only and low > first) or anyone(visitor.has_given_up()):
        return
    queued = first * width
    for k in rolled_range(runs.leaves_per_team):
        home = first + k
        if home == ranges.query_leaves:
            break
        base = home * width + (member() & (width - 1))
        active = equal(load(queries, base, width), 1) if member() < width else 0
        if not anyone(active):
            continue
        if runs.are_short(ranges, home):
            queued = runs.enqueue(queued, base, active)
        else:
            high = min(
                low + ranges.stripe, home + 1 if selection.earlier_only else ranges.reference_leaves
            )
            _walk_leaf(visitor, pair_test, selection, ranges, screen, base, active, low, high)
    runs.read_queue(visitor, pair_test, selection, ranges, first * width, queued)
