"""The distance from each point to its k-th nearest."""

from .._backends import Array
from .._backends.language import record
from .._engines.base import INFINITY, Engine, References, Task


@record
class KeepNearest(Task):
    """For each query from `first` on, a max-heap of the `k` smallest distances so far."""

    heaps: Array
    k: int
    first: int

    def measures(self) -> bool:
        return True

    def limit(self, i: int) -> float:
        return self.heaps[(i - self.first) * self.k]

    def meet(self, i: int, j: int, distance: float) -> bool:
        top = (i - self.first) * self.k
        if distance < self.heaps[top]:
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


def kth_distances(engine: Engine, k: int, chosen: Array | None = None) -> Array:
    """Return the k-th smallest distance from each row, or each row that `chosen` marks."""
    backend, xp, order = engine.backend, engine.backend.xp, engine.queries
    wanted = engine.everyone() if chosen is None else engine.everyone() & chosen.take(order.rows)
    by_position, everyone = xp.empty(order.count), engine.select(References())
    batch = max(backend.budget // (16 * k), 1)
    backend.stage("nearest")
    for first in range(0, order.count, batch):
        part = slice(first, min(first + batch, order.count))
        heaps, queries = xp.full((part.stop - first, k), INFINITY), xp.zeros_like(wanted)
        heaps[:, -1] = 0.0 if engine.diagonal is None else engine.diagonal[part]
        queries[part] = wanted[part]
        engine.scan(KeepNearest(heaps, k, first), queries, everyone)
        by_position[part] = heaps[:, 0]
    distances = xp.empty(order.count)
    distances[order.rows[: order.count]] = by_position
    return distances if chosen is None else distances[chosen]
