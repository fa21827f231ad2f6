"""The k nearest references of each query, and the distance to the farthest of them."""

from collections.abc import Iterator

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import INFINITY, record, rolled_range
from gpudbscan._search.contract import NearestVisitor, References, Search

#: The bytes of one entry of a heap.
_ENTRY_BYTES = 12
_MOST_BATCHES = 32
#: A batch takes its queries in blocks of this many consecutive ones.
_BLOCK = 2048
#: In a walk on the CPU, a heap of up to this many is quicker to rewrite whole than to sift.
_MOST_SORTED = 12


@record
class KeepNearest(NearestVisitor):
    """For each query, a max-heap of the `k` smallest distances so far, and whose they are."""

    distances: Array
    neighbours: Array
    k: int
    #: Whether each heap is kept fully sorted, in descending order.
    in_order: bool
    #: The number of each query's heap.
    heap_of: Array

    def top(self, i: int) -> int:
        """Return where a query's heap begins, which is at its farthest neighbour."""
        return int(self.heap_of[i]) * self.k

    def limit(self, i: int) -> float:
        return self.distances[self.top(i)]

    def keeps(self) -> int:
        return self.k - 1

    def may_use(self, i: int, distance: float) -> bool:
        return distance < self.limit(i)

    def gains(self, i: int, j: int, distance: float) -> bool:
        return self.may_use(i, distance)

    def meet(self, i: int, j: int, distance: float) -> bool:
        top = self.top(i)
        if self.in_order:
            self.merge(top, j, distance)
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

    def merge(self, top: int, j: int, distance: float) -> None:
        """Do the same to a descending heap if the neighbour is nearer, without any branch."""
        # Each entry becomes the next one, if that is farther than the neighbour; or else the nearer
        # of itself and the neighbour, which is `whose`. Masks of all ones do the choosing.
        held = self.distances[top]
        whose = int(self.neighbours[top])
        whose += (j - whose) & -int(held > distance)
        for at in rolled_range(top, top + self.k - 1):
            following = self.distances[at + 1]
            other = int(self.neighbours[at + 1])
            moves = -int(following > distance)
            self.distances[at] = max(min(held, distance), following)
            self.neighbours[at] = whose + ((other - whose) & moves)
            whose = other + ((j - other) & moves)
            held = following
        self.distances[top + self.k - 1] = min(held, distance)
        self.neighbours[top + self.k - 1] = whose


@record
class Nearest:
    """The k nearest references of some queries, one row for each, with the farthest first.

    A query that is also a reference counts itself. Where it has fewer than k neighbours, the rest
    are at infinity, and have any position.
    """

    #: The positions of the queries.
    queries: Array
    distances: Array
    #: The positions of the references.
    neighbours: Array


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


def _start_heap(
    heap: int, batch: Batch, keep: KeepNearest, holds_self: bool, queries: Array, marks: Array
) -> None:
    i = batch.position(heap)
    queries[heap] = i
    marks[i] = True
    keep.heap_of[i] = heap
    for at in range(heap * keep.k, (heap + 1) * keep.k):
        keep.distances[at] = INFINITY
        keep.neighbours[at] = 0
    if holds_self:
        keep.distances[(heap + 1) * keep.k - 1] = 0.0
        keep.neighbours[(heap + 1) * keep.k - 1] = i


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
    # Heaps that fit a cache are quicker, but each batch has a look at all the queries.
    most = max(
        backend.chunk_bytes * backend.jobs // (_ENTRY_BYTES * k), order.size // _MOST_BATCHES
    )
    most = max(min(most, backend.budget // (2 * _ENTRY_BYTES * k * copies)), 1)
    block = min(most, _BLOCK)
    blocks = -(-len(positions) // block)
    batches = -(-blocks // (most // block))

    most = min(most, len(positions))
    queries = xp.empty(most, np.int32)
    distances, neighbours = xp.empty((most, k)), xp.empty((most, k), np.int32)
    in_order = k <= _MOST_SORTED and backend.team == 1 and search.leaf_size > 1
    keep = KeepNearest(distances, neighbours, k, in_order, xp.zeros(order.size, np.int32))
    holds_self = search.queries is search.references
    backend.stage("nearest")
    for first in range(batches):
        starts = range(first * block, len(positions), batches * block)
        count = len(starts) * block - max(starts[-1] + block - len(positions), 0)
        found = Nearest(queries[:count], distances[:count], neighbours[:count])
        marks = xp.zeros(order.size, bool)
        arguments = Batch(positions, block, first, batches), keep, holds_self, found.queries, marks
        backend.launch(_start_heap, count, *arguments, grain=LIGHT // k + 1)
        if holds_self and search.diagonal is not None:
            found.distances[:, -1] = search.diagonal.take(found.queries)
        search.scan(keep, marks, selected)
        yield found


def kth_distances(search: Search, k: int, chosen: Array | None = None) -> Array:
    """Return the k-th smallest distance from each row, or each row that `chosen` marks."""
    order = search.queries
    wanted = None if chosen is None else order.present & chosen.take(order.rows)
    distances = search.backend.xp.empty(order.count)
    for found in nearest(search, k, wanted):
        distances[order.rows.take(found.queries)] = found.distances[:, 0]
    return distances if chosen is None else distances[chosen]
