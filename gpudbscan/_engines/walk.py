"""The search of the cell and tile engines: each leaf of queries walks the references' tree.

A *tile* is a leaf of queries against a leaf of references. The engines differ in how they order
the points, and in the ranges of leaves that they give each leaf of queries to walk.
"""

from .._backends import Array
from .._backends.language import (
    device,
    equal,
    first_bit,
    load,
    low_bits,
    record,
    step,
)
from .base import ABSENT, MIXED, Task
from .pairs import Pairs
from .tree import Selection, matching


@record
class Ranges:
    """For each leaf of queries, `count` disjoint ranges of leaves as (start, stop) pairs.

    They ascend, and the middle one is the nearest.
    """

    bounds: Array
    count: int


@device
def _wanted_in(pairs: Pairs, selection: Selection, i: int, leaf: int) -> int:
    """Return the mask of a leaf's references that are selected for a query."""
    lane = i - leaf * pairs.references.width
    if lane >= pairs.references.width or not pairs.same:
        return selection.before[leaf]
    if lane < 0:
        return selection.after[leaf]
    return (selection.before[leaf] & low_bits(lane)) | (selection.after[leaf] & ~low_bits(lane + 1))


@device
def _scan_tile(
    task: Task, pairs: Pairs, selection: Selection, base: int, active: int, leaf: int, bound: float
) -> int:
    """Test the active queries from `base` on against a leaf; return those that need more."""
    width = pairs.references.width
    points = pairs.queries.coordinates
    close = active & pairs.reachable(points, points, base, pairs.references, leaf, bound)
    while close:
        query = first_bit(close)
        close ^= 1 << query
        i = base + query
        selected = _wanted_in(pairs, selection, i, leaf)
        for lane in range(0, width, step(width)):
            at = leaf * width + lane
            wanted = pairs.lanes_of(selected, lane) & task.useful(i, at, width)
            if wanted and pairs.report(task, i, at, wanted):
                active ^= 1 << query
                break
    return active


@device
def _widest_bound(task: Task, pairs: Pairs, base: int, active: int) -> float:
    if not task.measures():
        return pairs.outer
    widest = 0.0
    while active:
        query = first_bit(active)
        active ^= 1 << query
        widest = max(widest, pairs.bound(task, base + query))
    return widest


@device
def _any_gains(task: Task, pairs: Pairs, base: int, active: int, j: int) -> bool:
    """Tell whether a reference is of use to any active query.

    One call of the formula thus settles a pile, which the screen cannot do at a tie with eps.
    """
    while active:
        i = base + first_bit(active)
        active ^= 1 << (i - base)
        distance = pairs.exact(i, j)
        if distance <= pairs.eps_of(i) and task.gains(i, j, distance):
            return True
    return False


@device
def _open_nodes(pairs: Pairs, selection: Selection, first: int, home: int, bound: float) -> int:
    """Return the mask of the siblings from `first` on that hold references near a query leaf."""
    tree = pairs.references
    nodes = 0
    for lane in range(0, tree.width, step(tree.width)):
        near = pairs.reachable(tree.low, tree.high, first + lane, pairs.queries, home, bound)
        nodes |= near << lane
    return nodes & ~matching(selection.witnesses, first, ABSENT, tree.width)


@device
def _walk_range(
    task: Task, pairs: Pairs, selection: Selection, base: int, active: int, start: int, stop: int
) -> int:
    """Scan the leaves from `start` to `stop`; return the queries that need more.

    The walk needs no stack: after a group of siblings it goes on with their parent's successor.
    """
    tree = pairs.references
    shift = first_bit(tree.width)
    home = base >> shift
    common = MIXED
    bound = _widest_bound(task, pairs, base, active)
    level = 0
    node = start
    while active and node << (level * shift) < stop:
        group = node & -tree.width
        first = tree.level_starts[level] + group
        nodes = low_bits(((stop - 1) >> (level * shift)) + 1 - group) & ~low_bits(node - group)
        nodes &= _open_nodes(pairs, selection, first, home, bound)
        node = (group >> shift) + 1
        level += 1
        while nodes and active:
            lane = first_bit(nodes)
            nodes ^= 1 << lane
            witness = int(selection.witnesses[first + lane])
            if witness >= 0 and common == MIXED:
                common = task.shared_tag(base, active, tree.width)
            if witness >= 0 and common >= 0 and task.resolve(witness) == task.resolve(common):
                nodes &= ~matching(selection.witnesses, first, witness, tree.width)
            elif tree.piles[first + lane] and not _any_gains(
                task, pairs, base, active, (group + lane) << (level * shift)
            ):
                continue
            elif level > 1:
                node = (group + lane) << shift
                level -= 2
                break
            elif group + lane != home or stop == start + 1 or not pairs.same:
                active = _scan_tile(task, pairs, selection, base, active, group + lane, bound)
                bound = _widest_bound(task, pairs, base, active)
    return active


def walk(
    item: int, task: Task, pairs: Pairs, selection: Selection, ranges: Ranges, queries: Array
) -> None:
    """Find the neighbours of one operation's worth of queries, nearest leaves first."""
    width = pairs.queries.width
    base = item * step(width)
    home = base >> first_bit(width)
    active = equal(load(queries, base, width), 1)
    for turn in range(-int(pairs.same), ranges.count):
        if not active:
            return
        start = home
        stop = home + 1
        if turn >= 0:
            # From the middle range upward, then downward.
            upward = turn + (ranges.count >> 1)
            which = upward if upward < ranges.count else ranges.count - 1 - turn
            start = int(ranges.bounds[2 * (home * ranges.count + which)])
            stop = int(ranges.bounds[2 * (home * ranges.count + which) + 1])
            stop = min(stop, home) if selection.halved else stop
            # The home leaf had the first turn.
            start += int(pairs.same and start == home)
            stop -= int(pairs.same and stop == home + 1)
        if start < stop:
            active = _walk_range(task, pairs, selection, base, active, start, stop)
