"""The k nearest references of each query, and the distance to the farthest of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import INFINITY, record
from gpudbscan._search.contract import NeighbourVisitor, References, Search

#: Bytes of scratch for one entry of a heap, with room for a caller to make a copy.
_ENTRY_BYTES = 24


@record
class KeepNearest(NeighbourVisitor):
    """For each query, a max-heap of the `k` smallest distances so far, and whose they are."""

    distances: Array
    neighbours: Array
    k: int
    #: The number of each position's heap.
    heap_of: Array

    def measures(self) -> bool:
        return True

    def limit(self, i: int) -> float:
        return self.distances[int(self.heap_of[i]) * self.k]

    def gains(self, i: int, j: int, distance: float) -> bool:
        return distance < self.limit(i)

    def meet(self, i: int, j: int, distance: float) -> bool:
        top = int(self.heap_of[i]) * self.k
        if distance < self.distances[top]:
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
        return self.distances[top] == 0.0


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


def nearest(
    search: Search, k: int, wanted: Array, selected: Any = None, copies: int = 1
) -> Iterator[Nearest]:
    """Yield the neighbours of the marked queries, in batches of which `copies` fit the budget."""
    backend, xp = search.backend, search.backend.xp
    selected = search.select(References()) if selected is None else selected
    positions = xp.flatnonzero(wanted)
    batch = max(backend.budget // (_ENTRY_BYTES * k * copies), 1)
    backend.stage("nearest")
    for start in range(0, len(positions), batch):
        part, queries = positions[start : start + batch], wanted
        if len(part) < len(positions):
            queries = xp.zeros_like(wanted)
            queries[part] = True
        heap_of = xp.zeros(len(wanted), np.int32)
        heap_of[part] = xp.arange(len(part), dtype=np.int32)
        distances = xp.full((len(part), k), INFINITY)
        neighbours = xp.zeros((len(part), k), np.int32)
        if search.queries is search.references:
            distances[:, -1] = 0.0 if search.diagonal is None else search.diagonal.take(part)
            neighbours[:, -1] = part
        search.scan(KeepNearest(distances, neighbours, k, heap_of), queries, selected)
        yield Nearest(part, distances, neighbours)


def kth_distances(search: Search, k: int, chosen: Array | None = None) -> Array:
    """Return the k-th smallest distance from each row, or each row that `chosen` marks."""
    order = search.queries
    wanted = order.present if chosen is None else order.present & chosen.take(order.rows)
    distances = search.backend.xp.empty(order.count)
    for found in nearest(search, k, wanted):
        distances[order.rows.take(found.queries)] = found.distances[:, 0]
    return distances if chosen is None else distances[chosen]
