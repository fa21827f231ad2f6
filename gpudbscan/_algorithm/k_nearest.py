"""The k nearest references of each query, and the distance to the farthest of them.

Each query has a *line* of `stride` entries. In the end its first `k` are the nearest, with the
farthest of them first.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import INFINITY, Constant, record, rolled_range
from gpudbscan._backends.simd import shift_in
from gpudbscan._search.contract import MIXED, NearestVisitor, References, Search

#: The ways to keep a line. A *heap* is a max-heap. A *sorted* line descends, and is padded with
#: zeros to whole blocks. To a *buffer* neighbours are appended, until it is full and is cut back.
HEAP, SORTED, BUFFER = range(3)
#: The bytes of one entry of a line.
_ENTRY_BYTES = 12
_MOST_BATCHES = 32
#: A batch takes its queries in blocks of this many consecutive ones.
_BLOCK = 2048
#: A walk on the CPU keeps up to so many in order, by blocks of so many, and more in a buffer.
_MOST_SORTED, _LANES = 64, 8


@record
class KeepNearest(NearestVisitor):
    """The first entry of a query's line is always its limit."""

    distances: Array
    neighbours: Array
    k: int
    stride: int
    #: The number of each query's line.
    line_of: Array
    way: int
    #: The entries of a sorted line that move in one step.
    block: Constant
    #: How many entries of each buffer are in use.
    filled: Array

    def top(self, i: int) -> int:
        return int(self.line_of[i]) * self.stride

    def limit(self, i: int) -> float:
        return self.distances[self.top(i)]

    def keeps(self) -> int:
        return self.k - 1

    def may_use(self, i: int, distance: float, tag: int) -> bool:
        return distance < self.limit(i)

    def gains(self, i: int, j: int, distance: float) -> bool:
        return self.may_use(i, distance, MIXED)

    def meet(self, i: int, j: int, distance: float) -> bool:
        top = self.top(i)
        if self.way == SORTED:
            self.insert(top, j, distance)
        elif self.way == BUFFER:
            self.append(int(self.line_of[i]), j, distance)
        elif distance < self.distances[top]:
            self.sift(top, j, distance)
        return self.distances[top] == 0.0

    def sift(self, top: int, j: int, distance: float) -> None:
        """Put a neighbour in place of a heap's farthest."""
        hole = 0
        while 2 * hole + 1 < self.k:
            child = 2 * hole + 1
            if child + 1 < self.k:
                child += int(self.distances[top + child + 1] > self.distances[top + child])
            if self.distances[top + child] <= distance:
                break
            self.distances[top + hole] = self.distances[top + child]
            self.neighbours[top + hole] = self.neighbours[top + child]
            hole = child
        self.distances[top + hole] = distance
        self.neighbours[top + hole] = j

    def insert(self, top: int, j: int, distance: float) -> None:
        """Do the same to a descending line if the neighbour is nearer, without any branch."""
        for at in rolled_range(top, top + self.stride, self.block):
            after = self.distances[at + self.block] if at + self.block < top + self.k else 0.0
            shift_in(self.distances, self.neighbours, at, after, distance, j, self.block)

    def append(self, line: int, j: int, distance: float) -> None:
        top = line * self.stride
        self.distances[top + self.filled[line]] = distance
        self.neighbours[top + self.filled[line]] = j
        self.filled[line] += int(distance < self.distances[top])
        if self.filled[line] == self.stride:
            self.cut_back(line)

    def swap(self, one: int, other: int) -> None:
        distance = self.distances[one]
        neighbour = self.neighbours[one]
        self.distances[one] = self.distances[other]
        self.neighbours[one] = self.neighbours[other]
        self.distances[other] = distance
        self.neighbours[other] = neighbour

    def partition(self, low: int, high: int, pivot: float, with_ties: bool) -> int:
        """Move the entries below a pivot to the front of a range, and return where they end."""
        for at in rolled_range(low, high):
            distance = self.distances[at]
            self.swap(at, low)  # Swapping all of them is quicker than a branch.
            low += int(distance <= pivot if with_ties else distance < pivot)
        return low

    def cut_back(self, line: int) -> None:
        """Find the k nearest by quickselect, and put the farthest of them first."""
        top = line * self.stride
        last = top + self.k - 1
        low = top
        high = top + max(int(self.filled[line]), self.k)
        while low <= last:
            pivot = self.distances[low + (high - low) * 5 // 8]
            middle = self.partition(low, high, pivot, False)
            if middle > last:
                high = middle
            else:  # If the pivot is the least, its ties are settled all at once.
                low = middle if middle > low else self.partition(low, high, pivot, True)
        self.swap(top, last)
        self.filled[line] = self.k


class Nearest(NamedTuple):
    """The k nearest references of some queries, one row for each, with the farthest first.

    A query that is also a reference counts itself. Where it has fewer than k neighbours, the rest
    are at infinity, and have any position.
    """

    #: The positions of the queries.
    queries: Array
    distances: Array
    #: The positions of the references.
    neighbours: Array
    #: The whole lines that those two are views of, as kernels can read them.
    lines: KeepNearest


@record
class Batch:
    """Every `stride`-th block of some positions, from block `first` on.

    Threads share a scan by ranges of positions, so one thread would get all of a single range.
    """

    positions: Array
    block: int
    first: int
    stride: int

    def position(self, item: int) -> int:
        blocks = item // self.block
        skipped = self.first + blocks * (self.stride - 1)
        return int(self.positions[item + skipped * self.block])


def _start_line(
    line: int, batch: Batch, keep: KeepNearest, holds_self: bool, queries: Array, marks: Array
) -> None:
    i = batch.position(line)
    queries[line] = i
    marks[i] = True
    keep.line_of[i] = line
    top = line * keep.stride
    for at in range(keep.stride):
        keep.distances[top + at] = INFINITY if at < keep.k else 0.0
        keep.neighbours[top + at] = 0
    own = 1 if keep.way == BUFFER else keep.k - 1
    keep.filled[line] = own + 1
    if holds_self:
        keep.distances[top + own] = 0.0
        keep.neighbours[top + own] = i


def _finish_line(line: int, keep: KeepNearest) -> None:
    keep.cut_back(line)


def _way_and_stride(search: Search, k: int) -> tuple[int, int]:
    """Return how to keep k neighbours, and the length of a line for that."""
    if search.backend.team > 1:
        return Constant(HEAP), k  # The other ways are not even compiled.
    if search.leaf_size == 1:  # Most of what such a search reports is too far, and a heap says so.
        return HEAP, k
    return (SORTED, -(-k // _LANES) * _LANES) if k <= _MOST_SORTED else (BUFFER, 2 * k)


def nearest(
    search: Search, k: int, wanted: Array | None = None, selected: object = None, copies: int = 1
) -> Iterator[Nearest]:
    """Yield the k nearest references of all queries, or of those whose positions `wanted` marks.

    They come in batches so small that `copies` of one fit the memory budget, and each overwrites
    the one before. `selected`, from `search.select`, may limit the references.
    """
    backend, xp, order = search.backend, search.backend.xp, search.queries
    selected = search.select(References()) if selected is None else selected
    positions = xp.arange(order.count) if wanted is None else backend.xp.flatnonzero(wanted)
    way, stride = _way_and_stride(search, k)
    # Lines that fit a cache are quicker, but each batch has a look at all the queries.
    most = backend.chunk_bytes * backend.jobs // (_ENTRY_BYTES * stride)
    most = max(most, order.size // _MOST_BATCHES)
    most = max(min(most, backend.budget // (2 * _ENTRY_BYTES * stride * copies)), 1)
    block = min(most, _BLOCK)
    blocks = -(-len(positions) // block)
    batches = -(-blocks // (most // block))

    most = min(most, len(positions))
    queries, line_of = xp.empty(most, np.int32), xp.zeros(order.size, np.int32)
    # `shift_in` reads one entry past a line.
    distances, neighbours = (xp.empty((most + 1, stride), kind) for kind in (float, np.int32))
    filled = xp.empty(most, np.int32)
    keep = KeepNearest(distances, neighbours, k, stride, line_of, way, Constant(_LANES), filled)
    holds_self = search.queries is search.references
    backend.stage("nearest")
    for first in range(batches):
        starts = range(first * block, len(positions), batches * block)
        count = len(starts) * block - max(starts[-1] + block - len(positions), 0)
        marks = xp.zeros(order.size, bool)
        arguments = Batch(positions, block, first, batches), keep, holds_self, queries, marks
        backend.launch(_start_line, count, *arguments, grain=LIGHT // k + 1)
        if holds_self and search.diagonal is not None:
            distances[:count, k - 1] = search.diagonal.take(queries[:count])
        search.scan(keep, marks, selected)
        if way == BUFFER:
            backend.launch(_finish_line, count, keep, grain=LIGHT // stride + 1)
        yield Nearest(queries[:count], distances[:count, :k], neighbours[:count, :k], keep)


def kth_distances(search: Search, k: int, chosen: Array | None = None) -> Array:
    """Return the k-th smallest distance from each row, or each row that `chosen` marks."""
    order = search.queries
    wanted = None if chosen is None else order.present & chosen.take(order.rows)
    distances = search.backend.xp.zeros(order.size)
    for found in nearest(search, k, wanted):
        distances[found.queries] = found.distances[:, 0]
    by_row = search.by_row(distances)
    return by_row if chosen is None else by_row[chosen]
