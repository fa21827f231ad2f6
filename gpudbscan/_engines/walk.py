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
from .tree import Selection


@record
class Ranges:
    """For each leaf of queries, `count` disjoint ranges of leaves as (start, stop) pairs.

    They ascend, and the middle one is the nearest.
    """

    bounds: Array
    count: int


@device
def wanted_in(pairs: Pairs, selection: Selection, i: int, leaf: int) -> int:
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
        selected = wanted_in(pairs, selection, i, leaf)
        for lane in range(0, width, step(width)):
            at = leaf * width + lane
            wanted = pairs.lanes_of(selected, lane) & task.useful(i, at, width)
            if wanted and pairs.report(task, i, at, wanted):
                active ^= 1 << query
                break
    return active


@device
def _common_tag(task: Task, base: int, active: int) -> int:
    """Return the tag that all active queries own, or `MIXED`."""
    common = ABSENT
    while active:
        query = first_bit(active)
        active ^= 1 << query
        tag = task.own(base + query)
        if tag == MIXED or (common != ABSENT and tag != common):
            return MIXED
        common = tag
    return common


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
def _open_nodes(pairs: Pairs, selection: Selection, first: int, home: int, bound: float) -> int:
    """Return the mask of the siblings from `first` on that hold references near a query leaf."""
    tree = pairs.references
    nodes = 0
    for lane in range(0, tree.width, step(tree.width)):
        near = pairs.reachable(tree.low, tree.high, first + lane, pairs.queries, home, bound)
        nodes |= (
            near & ~equal(load(selection.witnesses, first + lane, tree.width), ABSENT)
        ) << lane
    return nodes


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
    common = _common_tag(task, base, active)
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
            if common >= 0 and witness >= 0 and task.resolve(witness) == task.resolve(common):
                twins = equal(load(selection.witnesses, first, tree.width), witness)
                nodes &= ~twins
            elif level > 1:
                node = (group + lane) << shift
                level -= 2
                break
            elif group + lane != home or stop == start + 1 or not pairs.same:
                active = _scan_tile(task, pairs, selection, base, active, group + lane, bound)
                common = _common_tag(task, base, active) if common < 0 else common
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
            which = turn + (ranges.count >> 1)
            at = 2 * (
                home * ranges.count + (which if which < ranges.count else ranges.count - 1 - turn)
            )
            start = int(ranges.bounds[at])
            stop = (
                min(int(ranges.bounds[at + 1]), home)
                if selection.halved
                else int(ranges.bounds[at + 1])
            )
            # The home leaf had the first turn.
            start += int(pairs.same and start == home)
            stop -= int(pairs.same and stop == home + 1)
        if start < stop:
            active = _walk_range(task, pairs, selection, base, active, start, stop)


def join_leaf(leaf: int, pairs: Pairs, core: Array, parent: Array) -> None:
    """Start a forest: hang a leaf's cores on the first, and that on one of the leaf before.

    In dense regions this leaves long runs of leaves with one root, which walks then skip.
    """
    width = pairs.references.width
    first = leaf * width
    left = 0
    for lane in range(width):
        parent[first + lane] = first + lane
        left |= int(core[first + lane]) << lane
    while left:
        hub = first + first_bit(left)
        left ^= 1 << (hub - first)
        spokes = 0
        for at in range(max(first - width, 0), first + width, step(width)):
            wanted = (
                equal(load(core, at, width), 1) if at < first else pairs.lanes_of(left, at - first)
            )
            near = wanted & pairs.confirmed(hub, pairs.screen(hub, at, wanted, pairs.inner))
            if at >= first:
                spokes |= near << (at - first)
            elif near:
                parent[hub] = at + first_bit(near)
        if not spokes:
            return
        left ^= spokes
        for lane in range(width):
            parent[first + lane] = hub if (spokes >> lane) & 1 else int(parent[first + lane])
