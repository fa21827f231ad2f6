"""Which points are cores."""

import bisect

import numpy as np

from gpudbscan._backends import Array, any_true
from gpudbscan._backends.language import Constant, record
from gpudbscan._backends.simd import count_bits
from gpudbscan._search.contract import NeighbourVisitor, References, Search

from .weighted_cores import weighted_cores


@record
class Count(NeighbourVisitor):
    """Counts each query's neighbours, until it has enough."""

    counts: Array
    enough: int

    def meet(self, i: int, j: int, distance: float) -> bool:
        return self.add(i, 1)

    def meet_lanes(self, i: int, at: int, near: int, width: Constant) -> bool:
        return self.add(i, count_bits(near))

    def add(self, i: int, neighbours: int) -> bool:
        count = self.counts[i] + neighbours
        self.counts[i] = count
        return count >= self.enough


def count_neighbours(search: Search, own: Array, queries: Array, min_samples: int) -> Count:
    """Count until `min_samples` is reached. `own` marks the queries that count themselves."""
    count = Count(own.astype(np.int32), min(min_samples, search.references.count + 1))
    search.scan(count, queries, search.select(References()))
    return count


def _judge(point: int, count: Count, own: Array, core: Array, accompanied: Array) -> None:
    """The core test. `accompanied` marks the other points that have any neighbour."""
    # Bit operations, unlike `and` and `or`, let this be vectorised.
    enough = int(core[point]) | int(count.counts[point] >= count.enough)
    core[point] = enough != 0
    accompanied[point] = int(count.counts[point] > own[point]) & ~enough != 0


def find_cores(
    search: Search, min_samples: int, weights: Array | None, known: Array | None
) -> tuple[Array, Array]:
    """Mark by position the cores, and the other points that may be near one.

    `weights` are by row. `known` may mark some of the cores, and is then filled in.
    """
    backend, order = search.backend, search.queries
    backend.stage("cores")
    own = order.present if search.diagonal is None else search.diagonal <= search.eps
    if weights is not None and (needed := _copies_needed(weights, min_samples)):
        weights, min_samples = None, needed
    if weights is not None:
        core = weighted_cores(search, min_samples, weights.take(order.rows), own) & order.present
        return core, order.present ^ core
    if min_samples == 1:
        known = own.copy()
    core = backend.xp.zeros(order.size, bool) if known is None else known
    count = count_neighbours(search, own, order.present ^ core, min_samples)
    accompanied = backend.xp.empty_like(core)
    backend.launch(_judge, order.size, count, own, core, accompanied)
    # Along directed edges, a core can reach a point that has no neighbour of its own.
    return core, accompanied if search.directed_edges is None else order.present ^ core


def _copies_needed(weights: Array, min_samples: int) -> int | None:
    """If all weights are one positive number, return how many of them make a core."""
    weight, count = float(weights[0]), len(weights)
    if weight <= 0 or weight != float(weights[-1]) or any_true(weights != weight):
        return None
    # The correctly rounded sum of equal terms is their product.
    return bisect.bisect_left(range(count + 1), True, key=lambda n: n * weight >= min_samples)
