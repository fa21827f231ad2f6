"""Exact bounds on the edges that leave groups of rows which lie absurdly far from all others.

Seen from a fill value such as 1e20, all ordinary rows are equally far after rounding. No screen
can tell such ties apart, so a search would measure every pair. But no p-norm is less than the gap
in one column, and a search can stop at the first edge that is as short as that.
"""

from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.extremes import column_extremes
from gpudbscan._metrics.minkowski import Minkowski
from gpudbscan._search import Dataset
from gpudbscan._search.contract import Order

#: A gap between the values of a column is a *void* from this many usual edges on.
_VOID = 1e9
#: The usual edge is judged from about this many.
_SAMPLE = 1000


class FarGroups(NamedTuple):
    """By position. A *group* is the rows that no void in any column parts."""

    #: One point of each point's group, the same for all of them.
    leaders: Array
    #: No edge from a point to another group is lighter than this.
    escapes: Array

    def raise_floors(self, backend: Backend, component: Array, floor: Array) -> None:
        """Raise the floors of the points whose whole group is in one component."""
        xp, count = backend.xp, len(self.leaders)
        divided = xp.zeros(count, bool)
        divided[self.leaders[component[:count] != component.take(self.leaders)]] = True
        escapes = xp.where(divided.take(self.leaders), 0.0, self.escapes)
        floor[:count] = xp.maximum(floor[:count], escapes)


def _gaps(backend: Backend, low: Array, high: Array) -> Array:
    """Return `high - low` as the formula rounds it."""
    if low.dtype.kind == "f":
        widen = backend.widen
        return widen(backend.xp.ascontiguousarray(high)) - widen(backend.xp.ascontiguousarray(low))
    return (high.astype(np.uint64) - low.astype(np.uint64)).astype(np.float64)


@np.errstate(over="ignore")
def find_far_groups(
    dataset: Dataset, order: Order, weights: Array, alpha: float
) -> FarGroups | None:
    """Return None if there is no void. `weights` are those of some light edges, by position."""
    backend, metric, X, _ = dataset
    is_norm = isinstance(metric, Minkowski) and metric.plain and not metric.squared
    if not is_norm or not isinstance(X, backend.xp.ndarray):
        return None
    sample = backend.to_host(weights[:: order.count // _SAMPLE + 1])
    sample = sample[(sample > 0) & (sample < np.inf)]
    if not len(sample):
        return None
    void, (lowest, highest) = _VOID * np.median(sample), column_extremes(backend, X).astype(float)
    columns = np.flatnonzero(highest - lowest > void).tolist()
    if not columns:
        return None

    xp, count = backend.xp, order.count
    groups, escapes = xp.zeros(count, np.int64), xp.full(count, np.inf)
    for column in columns:
        values = X[:, column].take(order.rows[:count])
        ascending = xp.sort(values)
        voids = xp.flatnonzero(_gaps(backend, ascending[:-1], ascending[1:]) > float(void))
        if len(voids):
            below, above = ascending.take(voids), ascending.take(voids + 1)
            passed = xp.searchsorted(above, values, side="right")
            down = _gaps(backend, below.take(xp.maximum(passed - 1, 0)), values)
            up = _gaps(backend, values, above.take(xp.minimum(passed, len(voids) - 1)))
            escapes = xp.minimum(escapes, xp.where(passed > 0, down, np.inf))
            escapes = xp.minimum(escapes, xp.where(passed < len(voids), up, np.inf))
            groups = xp.unique(groups * (len(voids) + 1) + passed, return_inverse=True)[1]
    leaders = xp.empty(count, np.int32)
    leaders[groups] = xp.arange(count, dtype=np.int32)  # Any member will do.
    return FarGroups(leaders.take(groups), escapes / alpha)
