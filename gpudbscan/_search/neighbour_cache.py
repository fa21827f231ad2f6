"""Keeping neighbours, so that costly distances are computed once for all phases of a fit."""

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import Constant, constant, fetch_add, record

from .contract import Engine, NeighbourVisitor
from .graph import GraphEngine, SparseMatrix, group_by

#: Peak bytes for one pair, without and with its distance.
_PAIR_BYTES = {False: 48, True: 72}
#: Once a pilot has passed, giving up wastes more than storing this many times too many pairs.
_OVERRUN = 4


@record
class Collect(NeighbourVisitor):
    #: Pair `k` is entries `2k` and `2k + 1`.
    ends: Array
    distances: Array
    measured: Constant
    found: Array
    capacity: int

    def measures(self) -> bool:
        return self.measured == 1

    def has_given_up(self) -> bool:
        return self.found[0] > self.capacity

    def gains(self, i: int, j: int, distance: float) -> bool:
        return not self.has_given_up()

    def meet(self, i: int, j: int, distance: float) -> bool:
        if self.has_given_up():
            return True
        slot = fetch_add(self.found, 0, 1)
        if slot < self.capacity:
            self.ends[2 * slot] = i
            self.ends[2 * slot + 1] = j
            if self.measured:
                self.distances[slot] = distance
        return slot >= self.capacity


def keep_neighbours(engine: Engine, measured: bool, searches: int = 1) -> Engine | None:
    """Return the graph of an engine's neighbours, unless that would not pay over some searches.

    A pilot over part of the queries gives up early on dense data. Its pairs are kept.
    """
    if (graph := engine.own_graph()) is not None:
        return graph
    backend, xp, order = engine.backend, engine.backend.xp, engine.references
    worth = engine.pairs_worth_keeping() * searches
    capacity = int(min(_OVERRUN * worth, backend.budget / _PAIR_BYTES[measured], 2**29))
    if capacity < 1:
        return None
    ends, found = xp.empty(2 * capacity, np.int32), xp.zeros(1, np.int32)
    distances = xp.empty(capacity) if measured else xp.zeros(1)
    backend.stage("neighbours")
    for done, scan in engine.pair_scans():
        allowed = capacity if done == 1 else int(done * min(1.5 * worth, capacity))
        scan(Collect(ends, distances, constant(measured), found, allowed))
        if (pairs := int(found[0])) > allowed:
            return None
    entries, starts = group_by(backend, ends[: 2 * pairs], order.count)
    entries ^= 1
    columns = ends.take(entries)
    entries >>= 1
    values = distances.take(entries) if measured else distances
    return GraphEngine(
        backend, SparseMatrix(values, columns, starts, int(measured)), order, engine.eps
    )
