"""The distance from each point to its k-th nearest."""

from gpudbscan._backends import Array
from gpudbscan._backends.language import INFINITY, record
from gpudbscan._search.contract import NeighbourVisitor, References, Search


@record
class KeepNearest(NeighbourVisitor):
    """For each query, a max-heap of the `k` smallest distances so far."""

    heaps: Array
    k: int
    #: The number of each position's heap, from 1.
    ranks: Array

    def measures(self) -> bool:
        return True

    def limit(self, i: int) -> float:
        return self.heaps[(int(self.ranks[i]) - 1) * self.k]

    def gains(self, i: int, j: int, distance: float) -> bool:
        return distance < self.limit(i)

    def meet(self, i: int, j: int, distance: float) -> bool:
        top = (int(self.ranks[i]) - 1) * self.k
        if self.gains(i, j, distance):
            hole = 0
            while 2 * hole + 1 < self.k:
                child = 2 * hole + 1
                if child + 1 < self.k:
                    child += int(self.heaps[top + child + 1] > self.heaps[top + child])
                if self.heaps[top + child] <= distance:
                    break
                self.heaps[top + hole] = self.heaps[top + child]
                hole = child
            self.heaps[top + hole] = distance
        return self.heaps[top] == 0.0


def kth_distances(search: Search, k: int, chosen: Array | None = None) -> Array:
    """Return the k-th smallest distance from each row, or each row that `chosen` marks."""
    backend, xp, order = search.backend, search.backend.xp, search.queries
    wanted = order.present if chosen is None else order.present & chosen.take(order.rows)
    positions, everyone = xp.flatnonzero(wanted), search.select(References())
    distances, batch = xp.empty(order.count), max(backend.budget // (16 * k), 1)
    backend.stage("nearest")
    for start in range(0, len(positions), batch):
        part, queries = positions[start : start + batch], xp.zeros_like(wanted)
        queries[part] = True
        heaps = xp.full((len(part), k), INFINITY)
        heaps[:, -1] = 0.0 if search.diagonal is None else search.diagonal.take(part)
        search.scan(KeepNearest(heaps, k, xp.cumsum(queries, dtype="int32")), queries, everyone)
        distances[order.rows.take(part)] = heaps[:, 0]
    return distances if chosen is None else distances[chosen]
