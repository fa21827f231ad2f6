"""The runs of adjacent cells in which a point's neighbours lie, found in the sorted cell keys.

Each leaf of queries gets one range of leaves for each run. Where those are short, a GPU does
better to let each query find its own part of them and read that, with no boxes and no votes.

Cells tile a periodic box, so the neighbour through a wall is the cell at the other end of the axis:
one more fixed step. Only the queries beside that wall take it. A set of walls is a mask, in which
bit `2k` is the low wall of screen column `k` and bit `2k + 1` its high wall.
"""

import math

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import Constant, record, rolled_range, small_integers
from gpudbscan._backends.simd import count_bits, first_bit, lane_count, low_bits
from gpudbscan._backends.teams import member, members, pooled, regroup

from ..coordinates import ScreenCoordinates
from .boxes import Tree
from .scan import Scan
from .walk import Ranges

#: Cells are used in up to this many columns.
MOST_COLUMNS = 3


@record
class Walls:
    """Says which runs a query or a leaf needs. In an open box those are all."""

    periodic: Constant
    #: The low and the high corner of the box's inside, which is out of reach of all walls.
    inside: Array
    #: For each run, the walls that lie between it and the query; with a 0 before and after.
    crossed: Array

    def beside(self, tree: Tree, lows: Array, highs: Array, at: int) -> int:
        """Return the walls within reach of a box, or of a point given as both its corners."""
        walls = 0
        for k in range(tree.dims if self.periodic else 0):
            side = tree.offset(at) + k * tree.width
            walls |= int(lows[side] < self.inside[k]) << 2 * k
            walls |= int(highs[side] > self.inside[tree.dims + k]) << 2 * k + 1
        return walls

    def is_needless(self, run: int, beside: int) -> bool:
        """Tell whether a run lies through a wall that is not among those `beside` a query."""
        return self.periodic != 0 and (self.crossed[run + 1] & ~beside) != 0

    def next_needed(self, run: int, step: int, beside: int) -> int:
        """Step on to a run that a query needs, or to just beyond the first or the last."""
        run += step
        while self.is_needless(run, beside):
            run += step
        return run


def find_walls(coordinates: ScreenCoordinates, reach: float, crossed: np.ndarray) -> Walls:
    inline = coordinates.backend.inline
    if coordinates.metric.periods is None:  # No kernel reads the arrays.
        return Walls(Constant(False), inline(np.empty(1)), inline(crossed))
    inside = np.array([[-math.inf], [math.inf]]) * np.ones(coordinates.dims)
    wraps = coordinates.periodic
    if crossed.any():
        inward = coordinates.extremes + np.array([[1.01], [-1.01]]) * reach
        inside[:, -coordinates.columns :][:, wraps] = inward[:, wraps]
    return Walls(Constant(True), inline(inside), inline(np.pad(crossed, 1)))


def empty_needless_ranges(leaf: int, tree: Tree, walls: Walls, ranges: Ranges) -> None:
    """Empty a leaf's ranges through far walls, at the place that keeps all its ranges ascending."""
    beside = walls.beside(tree, tree.low, tree.high, leaf)
    reached = 0
    for run in range(ranges.count):
        at = 2 * (leaf * ranges.count + run)
        if walls.is_needless(run, beside):
            ranges.bounds[at] = reached
            ranges.bounds[at + 1] = reached
        reached = int(ranges.bounds[at + 1])


@record
class SortedKeys:
    """The keys of one side's points, by position. A key's highest bits are its cell's number."""

    keys: Array
    count: int

    def at(self, position: int) -> np.int64:
        return self.keys[min(position, self.count - 1)]


@record
class CellRuns:
    """A run is three consecutive cells. A query has 1, 3 or 9, each a fixed step from its cell.

    In a periodic box it has more, through the walls that it lies beside.
    """

    queries: SortedKeys
    references: SortedKeys
    #: The difference between the keys of consecutive cells.
    cell: np.int64
    #: For each run, the difference between the keys of its first cell and of the query's.
    steps: Array
    walls: Walls
    #: Ranges of up to this many leaves in all are read directly.
    most_leaves: int
    #: One team gathers the queries of this many leaves in `queue`, to keep its members busy.
    leaves_per_team: int
    queue: Array

    def first_key(self, i: int, run: int) -> np.int64:
        """Return the lowest key that a point in one of a query's runs can have."""
        return (self.queries.at(i) & -self.cell) + self.steps[run]

    def end_key(self, i: int, run: int) -> np.int64:
        """Return the lowest key beyond that run."""
        return self.first_key(i, run) + 3 * self.cell

    def are_short(self, ranges: Ranges, home: int) -> bool:
        if not ranges.listed:
            return False
        leaves = 0
        for run in rolled_range(ranges.count):
            length = ranges.listed_edge(home, 2 * run + 1) - ranges.listed_edge(home, 2 * run)
            # Few of a leaf's queries go through a wall, so such a run counts only if it is long.
            if length > self.most_leaves or not self.walls.is_needless(run, 0):
                leaves += length
        return leaves <= self.most_leaves

    def enqueue(self, at: int, i: int, active: int) -> int:
        """A meeting: queue the members' active queries from `at` on, and return where they end."""
        mask = pooled(active << member())
        if active:
            self.queue[at + count_bits(mask & low_bits(member()))] = i
        return at + count_bits(mask)

    def read_queue(self, scan: Scan, ranges: Ranges, start: int, stop: int) -> None:
        regroup()
        for at in rolled_range(start + member(), stop, members()):
            self.read(scan, ranges, int(self.queue[at]))

    def read(self, scan: Scan, ranges: Ranges, i: int) -> None:
        """Report one query's neighbours, nearest run first.

        Runs are rounded outward to whole spans, and so must not overlap those already read.
        """
        width = scan.test.references.width
        span = lane_count(scan.test.span)
        home = i >> first_bit(width)
        middle = ranges.count >> 1
        read_from = self.references.count
        read_to = 0
        tree = scan.test.queries
        beside = self.walls.beside(tree, tree.coordinates, tree.coordinates, i)
        run = middle
        while run >= 0:
            first_key = self.first_key(i, run)
            end_key = self.end_key(i, run)
            start = ranges.listed_edge(home, 2 * run) * width
            stop = start
            # Bisect for both ends at once. `size` is the length still in doubt.
            size = ranges.listed_edge(home, 2 * run + 1) * width - start
            while size > 0:
                half = (size >> 1) & -span
                last_key = self.references.at(start + half + span - 1)
                start += size - half if last_key < first_key else 0
                stop += size - half if self.references.at(stop + half) < end_key else 0
                size = half
            start = max(start, read_to) if run > middle else start
            stop = min(stop, read_from) if run < middle else stop
            read_from = min(read_from, start)
            read_to = max(read_to, stop)
            if _read_run(scan, i, start, min(stop, i) if scan.selection.earlier_only else stop):
                return
            run = self.next_run(run, ranges.count, scan.selection.earlier_only, beside)

    def next_run(self, run: int, count: int, earlier_only: bool, beside: int) -> int:
        """Go upward from the middle run and then downward, to -1, past those that are needless."""
        middle = count >> 1
        if run >= middle and not earlier_only:
            run = self.walls.next_needed(run, 1, beside)
            if run < count:
                return run
        return self.walls.next_needed(min(run, middle), -1, beside)


def idle_runs(coordinates: ScreenCoordinates, keys: Array) -> CellRuns:
    """Return runs for ranges that are not listed. No leaf reads them."""
    backend, walls = coordinates.backend, find_walls(coordinates, 0, np.zeros(1, np.uint8))
    side, steps = SortedKeys(keys, 0), backend.inline(np.zeros(1, np.int64))
    return CellRuns(side, side, np.int64(0), steps, walls, 0, 1, backend.xp.empty(0, np.int32))


@record
class NoRuns:
    """Takes the place of `CellRuns` where all leaves walk, so that no reading is compiled."""

    leaves_per_team: Constant

    def are_short(self, ranges: Ranges, home: int) -> bool:
        return False

    def enqueue(self, at: int, i: int, active: int) -> int:
        return at

    def read_queue(self, scan: Scan, ranges: Ranges, start: int, stop: int) -> None:
        pass


def _read_run(scan: Scan, i: int, start: int, stop: int) -> bool:
    """Report a query's neighbours from `start` to `stop`; return whether it is finished.

    A short run is one mask, even across two leaves. A longer one goes by leaves, to skip some.
    """
    width = scan.test.references.width
    by_leaves = stop - start > width >> 1
    while start < stop:
        leaf = start >> first_bit(width)
        lane = start & (width - 1)
        count = min(stop - start, width - lane if by_leaves else width)
        wanted = (scan.wanted(i, leaf) >> lane) & low_bits(width - lane)
        if lane + count > width:
            wanted |= scan.wanted(i, leaf + 1) << (width - lane)
        wanted &= low_bits(count)
        if wanted and by_leaves and scan.in_own_cluster(i, leaf):
            wanted = 0
        if wanted and scan.test.report(scan.visitor, i, start, count, wanted):
            return True
        start += count
    return False


def _leaves_below(
    side: SortedKeys, key: np.int64, leaves: int, width: int, lane: int, hint: int
) -> int:
    """Count the leaves in which one lane has a lower key, stepping on from `hint` if it is >= 0."""
    if hint >= 0:
        while hint < leaves and side.at(hint * width + lane) < key:
            hint += 1
        return hint
    low = 0
    while low < leaves:
        middle = (low + leaves) >> 1
        if side.at(middle * width + lane) < key:
            low = middle + 1
        else:
            leaves = middle
    return low


@small_integers
def find_ranges(item: int, runs: CellRuns, width: Constant, batch: int, ranges: Ranges) -> None:
    """Find the leaves that hold one run, for each of a batch of leaves of queries.

    Each side has `width` keys for a leaf, of which only the first and the last are read.
    """
    first = item // ranges.count * batch
    run = item - item // ranges.count * ranges.count
    leaves = ranges.reference_leaves
    start = -1
    stop = -1
    for leaf in range(first, min(first + batch, ranges.query_leaves)):
        lowest = runs.first_key(leaf * width, run)
        beyond = runs.end_key(leaf * width + width - 1, run)
        start = _leaves_below(runs.references, lowest, leaves, width, width - 1, start)
        stop = _leaves_below(runs.references, beyond, leaves, width, 0, stop)
        ranges.bounds[2 * (leaf * ranges.count + run)] = start
        ranges.bounds[2 * (leaf * ranges.count + run) + 1] = stop
