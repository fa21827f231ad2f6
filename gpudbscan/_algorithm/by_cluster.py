"""Sums and extremes over the rows of each cluster, in an order that no backend or thread changes.

The clustered rows are sorted by cluster, and a row's *position* is its place in that order. Each
cluster is cut into short *runs* of positions, and one thread adds up one column of one run. The
totals of a cluster's runs are then added up in the same way, until one is left.
"""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend, namespace
from gpudbscan._backends.language import INFINITY, double, prefetch, record
from gpudbscan._metrics.contract import Formula

#: The most positions in a run. A GPU is slow if a few of its threads have much to do.
_RUN = 256
#: Sorted rows lie far apart in memory, so each is asked for this many positions before it is read.
_LOOK_AHEAD = 16


@record
class Totals:
    """Matrices of one shape: the sum of each column, its lowest value and its highest."""

    sums: Array
    low: Array
    high: Array


@record
class Terms:
    """What is added up: `values`, with a line for each position, or for each row if `by_row`."""

    values: Totals
    columns: int
    by_row: bool
    #: By position: the row, and if `weighted`, its factor in the sums.
    rows: Array
    weighted: bool
    factors: Array


def _total_run(item: int, starts: Array, terms: Terms, found: Totals) -> None:
    run = item // terms.columns
    column = item - run * terms.columns
    total = 0.0
    low = INFINITY
    high = -INFINITY
    for position in range(int(starts[run]), int(starts[run + 1])):
        line = int(terms.rows[position]) if terms.by_row else position
        at = line * terms.columns + column
        factor = terms.factors[position] if terms.weighted else 1.0
        total += factor * double(terms.values.sums[at])
        low = min(low, double(terms.values.low[at]))
        high = max(high, double(terms.values.high[at]))
    found.sums[item] = total
    found.low[item] = low
    found.high[item] = high


def _measure(
    at: int, formula: Formula, X: Array, columns: int, rows: Array, cluster: Array, found: Array
) -> None:
    prefetch(X, int(rows[at + _LOOK_AHEAD]) * columns)
    found[at] = formula.distance(int(rows[at]), int(cluster[at]))


class ByCluster:
    """The rows in order of their int64 labels, which are below 2**31. Noise, -1, is left out."""

    def __init__(self, backend: Backend, labels: Array) -> None:
        xp, self.backend = backend.xp, backend
        keys = labels << 32
        keys |= xp.arange(len(keys))
        backend.sort(keys)
        keys = keys[int(xp.searchsorted(keys, xp.zeros(1, np.int64))[0]) :]
        #: By position: the row, and the number of its cluster among those that have rows.
        self.rows, self.cluster = keys & 0xFFFFFFFF, keys >> 32
        firsts = xp.flatnonzero(_is_first(self.cluster))
        #: By cluster: its label, and its first position, followed by the end.
        self.labels = self.cluster.take(firsts)
        self.starts = xp.concatenate([firsts, xp.full(1, len(keys))])
        self.sizes = xp.diff(self.starts)
        if len(keys) and int(self.labels[-1]) >= len(self.labels):
            self.cluster = xp.cumsum(_is_first(self.cluster)) - 1
        self._levels = self._starts_of_runs()

    def _starts_of_runs(self) -> list[Array]:
        """Return where the runs start in each round of adding, which has fewer than the last."""
        xp, starts = self.backend.xp, self.starts
        levels: list[Array] = []
        while True:
            runs = (xp.diff(starts) + (_RUN - 1)) // _RUN
            first_runs = xp.concatenate([starts[:1], xp.cumsum(runs)])
            if (count := int(first_runs[-1])) == len(runs):
                return [*levels, starts]
            run = xp.arange(count + 1)
            owner = xp.searchsorted(first_runs, run, "right") - 1
            levels.append(starts.take(owner) + (run - first_runs.take(owner)) * _RUN)
            starts = first_runs

    def totals(self, values: Array, factors: Array | None = None, by_row: bool = False) -> Totals:
        """Return each cluster's totals of a vector or matrix, as float64.

        The `values` are by position unless `by_row`. In the sums each is multiplied by a factor.
        """
        xp, columns = self.backend.xp, int(np.prod(values.shape[1:]))
        table, lines = Totals(values, values, values), len(self.rows)
        for starts in self._levels:
            weighted, runs = factors is not None, len(starts) - 1
            given = xp.empty(1) if factors is None else factors
            terms = Terms(table, columns, by_row, self.rows, weighted, given)
            table = Totals(*(xp.empty((runs, *values.shape[1:])) for _ in range(3)))
            if runs:
                grain = LIGHT * runs // lines
                self.backend.launch(_total_run, runs * columns, starts, terms, table, grain=grain)
            factors, by_row, lines = None, False, runs
        return table

    def distances(self, formula: Formula, X: Array) -> Array:
        """Return by position the distance of each row of X to the centre of its cluster."""
        xp, columns = self.backend.xp, X.shape[1]
        rows = xp.concatenate([self.rows, xp.zeros(_LOOK_AHEAD, np.int64)])
        found = xp.empty(len(self.rows))
        arguments = formula, X, columns, rows, self.cluster, found
        self.backend.launch(_measure, len(found), *arguments, grain=LIGHT // columns + 1)
        return found

    def first_rows(self, marks: Array) -> Array:
        """Return each cluster's lowest row among some that are marked by position."""
        positions = self.backend.xp.flatnonzero(marks)
        return self.rows.take(positions[_is_first(self.cluster.take(positions))])


def _is_first(ascending: Array) -> Array:
    """Mark the values that differ from the one before."""
    marks = namespace(ascending).ones(len(ascending), bool)
    marks[1:] = ascending[1:] != ascending[:-1]
    return marks
