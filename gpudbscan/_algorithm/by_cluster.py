"""Sums and extremes over the rows of each cluster, in an order that no backend or thread changes.

The rows are sorted by cluster, and each cluster is cut into short *runs*. One thread adds up one
run. The results of a cluster's runs are then added up in the same way, until one is left. So the
same code takes rows, the results of runs, and the results of several chunks of a Dask array.
"""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend, namespace
from gpudbscan._backends.language import INFINITY, double, record, replaced
from gpudbscan._backends.simd import prefetch
from gpudbscan._metrics.contract import Formula

#: The most rows in a run. A GPU is slow if a few of its threads have much to do.
_RUN = 256
#: Sorted rows lie far apart in memory, so each is asked for this many places before it is read.
_LOOK_AHEAD = 16


@record
class Totals:
    """By cluster: its count of rows, and the sum, lowest and highest value of each column."""

    label: Array
    size: Array
    sums: Array
    low: Array
    high: Array


@record
class Distances:
    """By cluster: how far its rows are from its centre."""

    label: Array
    farthest: Array
    #: The weighted sum of the squares of the distances over `farthest`, which cannot overflow.
    squares: Array
    #: The lowest distance, and the first row that has it.
    nearest: Array
    row: Array


@record
class Runs:
    """Run `k` has the rows from `rows[starts[k]]` up to `rows[starts[k + 1]]`."""

    starts: Array
    rows: Array
    last: int

    def upcoming(self, position: int) -> int:
        return int(self.rows[min(position + _LOOK_AHEAD, self.last)])


def _sort_key(row: int, cluster: Array, keys: Array) -> None:
    keys[row] = cluster[row] * 2**32 + row


def _note_start(at: int, keys: Array, starts: Array) -> None:
    if keys[at] >= 0 and (at == 0 or keys[at - 1] >> 32 != keys[at] >> 32):
        starts[keys[at] >> 32] = at


def _measure(row: int, formula: Formula, cluster: Array, found: Array) -> None:
    if cluster[row] >= 0:
        found[row] = formula.distance(row, int(cluster[row]))


def _total_run(
    item: int, runs: Runs, given: Totals, columns: int, factors: Array, by_row: bool, found: Totals
) -> None:
    run = item // columns
    column = item - run * columns
    total = 0.0
    low = INFINITY
    high = -INFINITY
    for position in range(int(runs.starts[run]), int(runs.starts[run + 1])):
        row = int(runs.rows[position])
        prefetch(given.sums, runs.upcoming(position) * columns + column)
        at = row * columns + column
        total += factors[row if by_row else 0] * double(given.sums[at])
        low = min(low, double(given.low[at]))
        high = max(high, double(given.high[at]))
    found.sums[item] = total
    found.low[item] = low
    found.high[item] = high


def _sum_up_run(run: int, runs: Runs, given: Distances, by_row: bool, found: Distances) -> None:
    first = int(runs.starts[run])
    farthest = 0.0
    nearest = INFINITY
    central = int(runs.rows[first])
    for position in range(first, int(runs.starts[run + 1])):
        row = int(runs.rows[position])
        prefetch(given.farthest, runs.upcoming(position))
        farthest = max(farthest, given.farthest[row])
        central = row if given.nearest[row] < nearest else central
        nearest = min(nearest, given.nearest[row])
    squares = 0.0
    for position in range(first, int(runs.starts[run + 1])):
        row = int(runs.rows[position])
        ratio = given.farthest[row] / farthest if given.farthest[row] < farthest else 1.0
        squares += given.squares[row if by_row else 0] * (ratio * ratio)
    found.farthest[run] = farthest
    found.squares[run] = squares
    found.nearest[run] = nearest
    found.row[run] = central


class ByCluster:
    """Rows grouped by their clusters. Noise is left out."""

    def __init__(self, backend: Backend, labels: Array, places: Array) -> None:
        """Take ascending labels, and each row's place among them as int64, with -1 for noise."""
        xp, self.backend, count = backend.xp, backend, len(places)
        keys, starts = xp.empty(count, np.int64), xp.full(len(labels) + 1, -1)
        backend.launch(_sort_key, count, places, keys)
        backend.sort(keys)
        backend.launch(_note_start, count, keys, starts)
        keys &= 0xFFFFFFFF
        starts[-1] = count
        if int(starts.min()) < 0:  # Drop the labels that no row has.
            used = starts >= 0
            places = xp.where(places < 0, -1, (xp.cumsum(used) - 1).take(places))
            labels, starts = labels[used[:-1]], starts[used]
        #: By cluster: its label and its count of rows. By row: the number of its cluster, or -1.
        self.label, self.size, self.cluster = labels, xp.diff(starts), places
        #: The rows of each cluster, ascending.
        self.members = Runs(starts, keys, count - 1)
        self._rounds = self._cut(self.members, self.size)

    def _cut(self, clusters: Runs, sizes: Array) -> list[Runs]:
        """Return the runs of each round of adding. Those of one round are the rows of the next."""
        if not len(sizes) or int(sizes.max()) <= _RUN:
            return [clusters]
        xp, counts = self.backend.xp, (sizes + (_RUN - 1)) // _RUN
        firsts, owner, step = _counted_off(counts)
        starts = xp.concatenate([clusters.starts.take(owner) + step * _RUN, clusters.starts[-1:]])
        merged = Runs(firsts, xp.arange(len(owner)), len(owner) - 1)
        return [replaced(clusters, starts=starts), *self._cut(merged, counts)]

    def rows_of(self, clusters: Array) -> tuple[Array, Array]:
        """Return the rows of the clusters with these numbers, and each row's place among them."""
        _, owner, step = _counted_off(self.size.take(clusters))
        return self.members.rows.take(self.members.starts.take(clusters).take(owner) + step), owner

    def totals(self, values: Array, factors: Array | None = None) -> Totals:
        """Return as float64 the totals of a vector or matrix with a line for each row.

        The sums are weighted by `factors`: one for each row, or one for all.
        """
        xp, columns = self.backend.xp, int(np.prod(values.shape[1:]))
        found = Totals(self.label, self.size, values, values, values)
        for runs in self._rounds:
            given, count = found, len(runs.starts) - 1
            found = Totals(self.label, self.size, *xp.empty((3, count, *values.shape[1:])))
            factors = xp.ones(1) if factors is None else factors
            arguments = runs, given, columns, factors, len(factors) > 1, found
            self.backend.launch(_total_run, count * columns, *arguments, grain=_grain(runs))
            factors = None
        return found

    def distances(self, formula: Formula, columns: int) -> Array:
        """Return each clustered row's distance to its centre, by a formula between the two."""
        found, grain = self.backend.xp.zeros(len(self.cluster)), LIGHT // columns + 1
        self.backend.launch(_measure, len(found), formula, self.cluster, found, grain=grain)
        return found

    def sum_up(self, farthest: Array, squares: Array, nearest: Array) -> Distances:
        """Merge the `Distances` of single rows, whose `squares` may be one for all."""
        xp, row = self.backend.xp, None
        found = Distances(self.label, farthest, squares, nearest, self.cluster)
        for runs in self._rounds:
            given, count = found, len(runs.starts) - 1
            farthest, squares, nearest = xp.empty((3, count))
            found = Distances(self.label, farthest, squares, nearest, xp.empty(count, np.int64))
            arguments = runs, given, len(given.squares) > 1, found
            self.backend.launch(_sum_up_run, count, *arguments, grain=_grain(runs))
            row = found.row if row is None else row.take(found.row)
        return replaced(found, row=row)


def _counted_off(counts: Array) -> tuple[Array, Array, Array]:
    """Return the bounds of groups of so many items, and each item's group and place in it."""
    xp = namespace(counts)
    bounds = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(counts)])
    items = xp.arange(int(bounds[-1]))
    group = xp.searchsorted(bounds, items, "right") - 1
    return bounds, group, items - bounds.take(group)


def _grain(runs: Runs) -> float:
    return LIGHT * len(runs.starts) / (len(runs.rows) + 1)
