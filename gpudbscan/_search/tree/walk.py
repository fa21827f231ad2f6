"""The search of the cell and tile engines: each leaf of queries walks the references' tree.

A *tile* is a leaf of queries against a leaf of references. The engines differ in how they order
the points, and in the ranges of leaves that they give each leaf of queries to walk.

One team walks for a leaf. Each member has the queries of one operation: all of them on the CPU,
and one on CUDA. The members vote on every turn of the walk, so they never part.
"""

from typing import TYPE_CHECKING

from gpudbscan._backends import Array
from gpudbscan._backends.language import record, rolled_range, small_integers
from gpudbscan._backends.simd import equal, first_bit, load, low_bits
from gpudbscan._backends.teams import anyone, member, pooled_least, teamwork

from ..contract import MIXED
from .pair_test import PairTest
from .scan import Scan

if TYPE_CHECKING:
    from .cell_runs import CellRuns, NoRuns

#: Without listed ranges, a leaf first walks the aligned block of this many leaves around it.
_NEARBY = 16
#: Where products screen the tiles, that is quicker than comparing boxes in more columns than this.
BOX_COLUMNS = 32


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
class Screen:
    """The test of a tile, in the coordinates' own precision. Subclasses have quicker ones."""

    #: How many leading columns of the boxes are compared.
    box_columns: int

    def prepare(self, scan: Scan, base: int, active: int) -> object:
        """Return what `candidates` needs to know of a leaf of queries."""
        return 0

    def widest_bound(self, scan: Scan, base: int, active: int) -> float:
        """Return the screened distance beyond which no active query can use a reference."""
        return scan.widest_bound(base, active)

    def candidates(
        self, prepared: object, test: PairTest, base: int, active: int, leaf: int, bound: float
    ) -> int:
        """Return a mask for `report`, which is 0 if a member has no neighbour in the leaf.

        Here it marks the queries that come near the leaf's box.
        """
        points = test.queries.coordinates
        tree = test.references
        return active & test.reachable(points, points, base, tree, leaf, self.box_columns, bound)

    def bound(self, scan: Scan, i: int) -> float:
        """Return the screened distance beyond which a query can use no reference."""
        return scan.test.bound(scan.visitor, i)

    def report(self, scan: Scan, base: int, leaf: int, candidates: int) -> int:
        """Report the neighbours in a tile; return the mask of the queries that need no more."""
        return self.sift(self, scan, base, leaf, candidates)

    def sift(self, last: "Screen", scan: Scan, base: int, leaf: int, candidates: int) -> int:
        """Do that by handing `last` the pairs that no quicker test rules out. Here that is all."""
        finished = 0
        while candidates:
            query = first_bit(candidates)
            candidates ^= 1 << query
            wanted = scan.wanted(base + query, leaf)
            if wanted and last.report_query(scan, base + query, leaf, wanted):
                finished |= 1 << query
        return finished

    def report_query(self, scan: Scan, i: int, leaf: int, wanted: int) -> bool:
        """Report one query's neighbours among a leaf's references. Return True if it is done."""
        width = scan.test.references.width
        return scan.test.report(scan.visitor, i, leaf * width, width, wanted)


def _walk_range(
    scan: Scan, screen: Screen, prepared: object, base: int, active: int, start: int, stop: int
) -> int:
    """Scan the leaves from `start` to `stop`; return the queries that need more.

    The walk starts among the leaves and needs no stack. Each turn takes the `node` on some `level`
    and its later siblings. After them it goes on with their parent's successor, one level up.
    """
    tree = scan.test.references
    shift = first_bit(tree.width)
    home = base >> shift
    common = MIXED  # The cluster of all active queries, once they have one.
    bound = screen.widest_bound(scan, base, active)
    level = 0
    node = start
    while node << (level * shift) < stop:
        # Of the siblings within the range, keep those whose boxes come near the queries' box.
        group = node & -tree.width
        first = int(tree.level_starts[level]) + group
        nodes = low_bits(((stop - 1) >> (level * shift)) + 1 - group) & ~low_bits(node - group)
        widest = -pooled_least(-bound) if scan.visitor.measures() else bound
        nodes &= scan.near_nodes(first, home, screen.box_columns, widest)
        # Where to go on, unless one of these nodes has to be opened.
        node = (group >> shift) + 1
        level += 1
        while nodes:
            lane = first_bit(nodes)
            nodes ^= 1 << lane
            tag = scan.selection.tag(first + lane)
            if tag >= 0 and common == MIXED:
                common = scan.common_tag(base, active)
            # Skip nodes that lie wholly in the queries' cluster. Clusters merge meanwhile, so the
            # members of a team may disagree, but any member that sees one cluster is right.
            if tag >= 0 and common >= 0 and anyone(scan.are_merged(tag, common)):
                nodes &= ~scan.selection.tagged(first, tag, tree.width)
            elif tree.piles[first + lane] and not anyone(
                scan.any_gains(base, active, (group + lane) << (level * shift))
            ):
                continue  # The node holds copies of one row, which no query can use.
            elif level > 1:
                if not anyone(not scan.is_too_far(base, active, first + lane, False)):
                    continue
                # Go down to this node's children. Its later siblings come after those.
                node = (group + lane) << shift
                level -= 2
                break
            elif group + lane != home or stop == start + 1 or not scan.test.same:
                # This is a leaf, and not the home leaf met again inside a longer range.
                candidates = screen.candidates(
                    prepared, scan.test, base, active, group + lane, bound
                )
                # In many columns the exact box of a leaf takes half as long as screening its tile.
                if anyone(candidates) and (
                    tree.dims > BOX_COLUMNS
                    or anyone(not scan.is_too_far(base, active, group + lane, True))
                ):
                    active &= ~screen.report(scan, base, group + lane, candidates)
                    if not anyone(active):
                        return 0
                    bound = screen.widest_bound(scan, base, active)
    return active


def _walk_leaf(
    scan: Scan, ranges: Ranges, screen: Screen, base: int, active: int, low: int, high: int
) -> None:
    """Walk those parts of a leaf's ranges that lie from `low` to `high`, nearest leaves first."""
    home = base >> first_bit(scan.test.queries.width)
    prepared = screen.prepare(scan, base, active)
    # Where the queries are also the references, turn -1 is for the leaf itself: the home leaf.
    for turn in rolled_range(-int(scan.test.same), ranges.count):
        start = home
        stop = home + 1
        if turn >= 0:
            which = ranges.in_turn(turn)
            start = max(ranges.edge(home, 2 * which), ranges.edge(home, max(2 * which - 1, 0)))
            stop = ranges.edge(home, 2 * which + 1)
        start = max(start, low)
        stop = min(stop, high)
        if turn >= 0 and scan.test.same:  # The home leaf had the first turn.
            start += int(start == home)
            stop -= int(stop == home + 1)
        if start < stop:
            active = _walk_range(scan, screen, prepared, base, active, start, stop)
            if not anyone(active):
                return


@small_integers
@teamwork
def walk(
    item: int,
    scan: Scan,
    ranges: Ranges,
    screen: Screen,
    runs: "CellRuns | NoRuns",
    queries: Array,
    teams_per_stripe: int,
) -> None:
    """Find the neighbours of the marked queries of one leaf, or on a GPU of a few leaves.

    Only one *stripe* of consecutive leaves of references is searched, which is usually all of them.
    """
    width = scan.test.queries.width
    stripe = item // teams_per_stripe if item >= teams_per_stripe else 0
    first = (item - stripe * teams_per_stripe) * runs.leaves_per_team
    low = stripe * ranges.stripe
    if scan.selection.earlier_only and low > first:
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
            end = ranges.reference_leaves
            if scan.selection.earlier_only:
                end = home + int(scan.selection.own_leaf)
            _walk_leaf(scan, ranges, screen, base, active, low, min(low + ranges.stripe, end))
    runs.read_queue(scan, ranges, first * width, queued)
