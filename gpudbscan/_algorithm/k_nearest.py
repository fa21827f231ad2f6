"""The k nearest references of each query, and the distance to the farthest of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpudbscan._backends import Array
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

    def gains(self, i: int, j: int, distance: float) -> bool:
        return distance < self.limit(i)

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


def _spread_batches(xp: Any, positions: Array, most: int) -> Iterator[Array]:
    """Deal blocks of consecutive positions into batches of at most so many.

    Threads share a scan by ranges of positions, so one thread would get all of a single range.
    """
    block = min(most, _BLOCK)
    blocks = -(-len(positions) // block)
    batches = -(-blocks // (most // block))
    for batch in range(batches):
        places = (xp.arange(batch, blocks, batches)[:, None] * block + xp.arange(block)).ravel()
        beyond = blocks * block - len(positions) if (blocks - 1) % batches == batch else 0
        yield positions.take(places[: len(places) - beyond])


def nearest(
    search: Search, k: int, wanted: Array, selected: Any = None, copies: int = 1
) -> Iterator[Nearest]:
    """Yield the k nearest references of the queries whose positions `wanted` marks.

    They come in batches so small that `copies` of one fit the memory budget. `selected`, from
    `search.select`, may limit the references.
    """
    backend, xp = search.backend, search.backend.xp
    selected = search.select(References()) if selected is None else selected
    positions, heap_of = backend.marked(wanted), xp.zeros(len(wanted), np.int32)
    # Heaps that fit a cache are quicker, but each batch has a look at all the queries.
    batch = max(
        backend.chunk_bytes * backend.jobs // (_ENTRY_BYTES * k), len(wanted) // _MOST_BATCHES
    )
    batch = max(min(batch, backend.budget // (2 * _ENTRY_BYTES * k * copies)), 1)
    queries = xp.zeros_like(wanted)
    in_order = k <= _MOST_SORTED and backend.team == 1 and search.leaf_size > 1
    backend.stage("nearest")
    for part in _spread_batches(xp, positions, batch):
        queries[part], heap_of[part] = True, xp.arange(len(part), dtype=np.int32)
        distances = xp.full((len(part), k), INFINITY)
        neighbours = xp.zeros((len(part), k), np.int32)
        if search.queries is search.references:
            distances[:, -1] = 0.0 if search.diagonal is None else search.diagonal.take(part)
            neighbours[:, -1] = part
        keep = KeepNearest(distances, neighbours, k, in_order, heap_of)
        search.scan(keep, queries, selected)
        queries[part] = False
        yield Nearest(part, distances, neighbours)


def kth_distances(search: Search, k: int, chosen: Array | None = None) -> Array:
    """Return the k-th smallest distance from each row, or each row that `chosen` marks."""
    order = search.queries
    wanted = order.present if chosen is None else order.present & chosen.take(order.rows)
    distances = search.backend.xp.empty(order.count)
    for found in nearest(search, k, wanted):
        distances[order.rows.take(found.queries)] = found.distances[:, 0]
    return distances if chosen is None else distances[chosen]
