"""Storing all neighbours, so that costly distances are computed once for any number of scans."""

import math

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import Constant, fetch_add, record
from gpudbscan._backends.simd import count_bits, first_bit
from gpudbscan._metrics import Csr

from .contract import Index, NeighbourVisitor, Search
from .graph import GraphIndex
from .grouping import group_by

#: Peak bytes for one pair, without and with its distance.
_PAIR_BYTES = {False: 48, True: 72}
#: Once the pilot has passed, storing goes on up to this many times the pairs that are worth it,
#: since giving up would waste the search so far.
_OVERRUN = 4
#: The pilot takes one in `_PILOT_STRIDE` blocks of `_PILOT_BLOCK` consecutive queries.
_PILOT_STRIDE, _PILOT_BLOCK = 32, 64


@record
class Collect(NeighbourVisitor):
    """Writes the pairs into a list, and gives up when that is full."""

    #: Pair `k` is entries `2k` and `2k + 1`.
    ends: Array
    distances: Array
    #: Whether distances are stored.
    measured: Constant
    #: One counter of the pairs met so far, which may pass the capacity.
    found: Array
    capacity: int

    def measures(self) -> bool:
        return self.measured == 1

    def is_full(self) -> bool:
        return self.found[0] > self.capacity

    def gains(self, i: int, j: int, distance: float) -> bool:
        return not self.is_full()

    def meet(self, i: int, j: int, distance: float) -> bool:
        return self.store(i, j, 1, distance)

    def meet_lanes(self, i: int, at: int, near: int, width: Constant) -> bool:
        return near != 0 and self.store(i, at, near, 0.0)

    def store(self, i: int, at: int, near: int, distance: float) -> bool:
        """Write the pairs of a mask, and return True if the list has no room for them all."""
        if self.is_full():
            return True
        # Threads contend for the counter, so it is moved only once.
        slot = fetch_add(self.found, 0, count_bits(near))
        while near != 0 and slot < self.capacity:
            self.ends[2 * slot] = i
            self.ends[2 * slot + 1] = at + first_bit(near)
            if self.measured:
                self.distances[slot] = distance
            near ^= 1 << first_bit(near)
            slot += 1
        return near != 0


def collect_pairs(
    search: Search, measured: bool, capacity: int, expected: float
) -> tuple[Array, Array] | None:
    """Return the `ends` and `distances` of all pairs, or None if they exceed the capacity.

    On large input a *pilot* over a sample of the queries comes first, so that dense data gives up
    early: if it points to more pairs than `expected`.
    """
    xp, order = search.backend.xp, search.references
    ends, found = xp.empty(2 * capacity, np.int32), xp.zeros(1, np.int32)
    distances = xp.empty(capacity) if measured else xp.zeros(1)
    parts = [(order.present, capacity)]
    if order.count >= _PILOT_STRIDE * _PILOT_BLOCK:
        pilot = xp.arange(order.size) // _PILOT_BLOCK % _PILOT_STRIDE == _PILOT_STRIDE // 2
        pilot_share = int(min(expected, capacity) / _PILOT_STRIDE)
        parts = [(order.present & pilot, pilot_share), (order.present & ~pilot, capacity)]
    search.backend.stage("neighbours")
    for queries, allowed in parts:
        search.scan_pairs(Collect(ends, distances, Constant(measured), found, allowed), queries)
        if (pairs := int(found[0])) > allowed:
            return None
    return ends[: 2 * pairs], distances


def cache_neighbours(search: Search, measured: bool, uses: int = 1) -> Index | None:
    """Return the graph of a search's neighbours, unless it would not pay or not fit the budget.

    The graph has the distances if `measured`, and is to save `uses` further searches.
    """
    if (graph := search.stored_graph()) is not None:
        return graph
    backend, order = search.backend, search.references
    if (worth := search.pairs_worth_storing()) is None:
        return None
    if backend.thresholds.pairs_worth_storing is not None:
        worth = backend.thresholds.pairs_worth_storing
    # Later uses have smaller radii, at which storing could start instead, so each counts for less.
    worth *= math.sqrt(uses)
    worth /= search.measuring_cost if measured else 1
    capacity = int(min(_OVERRUN * worth, backend.budget / _PAIR_BYTES[measured], 2**29))
    if capacity < 1 or not (pairs := collect_pairs(search, measured, capacity, 1.5 * worth)):
        return None
    ends, distances = pairs
    # Group both ends of all pairs by point. The entry beside each one is then its neighbour.
    entries, starts = group_by(backend, ends, order.count)
    entries ^= 1
    columns = ends.take(entries)
    entries >>= 1
    values = distances.take(entries) if measured else distances
    return GraphIndex(backend, Csr(values, columns, starts, (order.count,) * 2), order)
