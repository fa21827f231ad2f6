"""Neighbour counts and weight sums that add up over parts without rounding.

A *tally* has a column for each row of a table, and a line for each *slice* of the weights: a run
of so few bits that no sum of them rounds. Infinity marks a row that is a core whatever else it
meets. Without weights there is one line, of counts.
"""

import math

import numpy as np

from gpudbscan._algorithm.dbscan.cores import Count, Weigh, slices_reach, weight_slices
from gpudbscan._backends import Array
from gpudbscan._search.contract import Engine, References

from ._search import Search, by_position, by_row
from ._tables import Columns


class Tallies:
    def __init__(self, min_samples: int, count: int, exponents: list[int], negative: float) -> None:
        """Take the exponents of all slices in use, and the total size of negative weights."""
        self.count, self.exponents = count, exponents
        self.threshold = float(min(min_samples, 10**308))
        # Neither rounding nor all negative weights together can pull such a sum below threshold.
        self.plenty = 2 * (self.threshold + negative)

    def blank(self, table: Columns) -> np.ndarray:
        return np.zeros((len(self.exponents) or 1, len(table["points"])))

    def meet(self, search: Search, rim: Columns, tally: np.ndarray, other: Columns) -> np.ndarray:
        """Return a rim's tally, with its neighbours in the rim of another part added."""
        tally, waiting = tally.copy(), np.flatnonzero(np.isfinite(tally[0]))
        queries = rim["points"].take(waiting, axis=0)
        for engine, ours, theirs in search.across(queries, other["points"]):
            weights = other["weights"].take(theirs) if self.exponents else None
            tally[:, waiting[ours]] += self.scan(engine, weights, itself=False)
        return tally

    def scan(self, engine: Engine, weights: np.ndarray | None, itself: bool) -> np.ndarray:
        """Tally an engine's queries, each with its own weight if they are its references."""
        xp, everyone, selected = engine.backend.xp, engine.everyone(), engine.select(References())
        if weights is None:
            enough = int(min(self.threshold, engine.references.count + 1))
            counts = xp.full(engine.queries.size, itself, np.int32)
            engine.scan(Count(counts, enough), everyone & (counts < enough), selected)
            found = by_row(engine, counts)
            return np.where(found >= self.threshold, np.inf, found)[None]

        def add_up(values: np.ndarray, queries: Array, enough: float) -> Array:
            values = by_position(engine, engine.references, values)
            sums = values.copy() if itself else xp.zeros(engine.queries.size)
            engine.scan(Weigh(sums, values, enough), queries, selected)
            return sums

        sure = add_up(weights, everyone, self.plenty) >= self.plenty
        tally = np.zeros((len(self.exponents), engine.queries.count))
        for exponent, part in weight_slices(weights, self.count):
            sums = add_up(part, everyone & ~sure, math.inf)
            tally[self.exponents.index(exponent)] = by_row(engine, sums)
        tally[0, by_row(engine, sure)] = np.inf
        return tally

    def cores(self, tally: np.ndarray) -> np.ndarray:
        """Mark the rows whose complete tallies, correctly rounded, reach `min_samples`."""
        return slices_reach(tally, self.threshold)
