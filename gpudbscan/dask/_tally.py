"""Neighbour counts and weight sums that add up over parts without rounding.

A *tally* has a column for each row of a table, and a line for each *slice* of the weights: a run
of so few bits that no sum of them rounds. Infinity marks a row that is a core whatever else it
meets. Without weights there is one line, of counts.
"""

import numpy as np

from gpudbscan._algorithm.dbscan.cores import WeightTest, count_neighbours
from gpudbscan._search.contract import Search

from ._search import Searcher, by_position, by_row
from ._tables import Columns


class Tallies:
    """Makes the tallies of one call, and finds the cores from them."""

    def __init__(self, min_samples: int, count: int, exponents: list[int], negative: float) -> None:
        """Take the exponents of all slices in use, and the total size of negative weights."""
        self.min_samples, self.exponents = min_samples, exponents
        self.test = WeightTest(min_samples, count, negative)

    def blank(self, table: Columns) -> np.ndarray:
        return np.zeros((len(self.exponents) or 1, len(table["points"])))

    def meet(
        self, searcher: Searcher, rim: Columns, tally: np.ndarray, other: Columns
    ) -> np.ndarray:
        """Return a rim's tally, with its neighbours in the rim of another part added."""
        tally, waiting = tally.copy(), np.flatnonzero(np.isfinite(tally[0]))
        queries = rim["points"].take(waiting, axis=0)
        for search, ours, theirs in searcher.across(queries, other["points"]):
            weights = other["weights"].take(theirs) if self.exponents else None
            tally[:, waiting[ours]] += self.scan(search, weights, itself=False)
        return tally

    def scan(self, search: Search, weights: np.ndarray | None, itself: bool) -> np.ndarray:
        """Tally a search's queries, each with its own weight if they are its references."""
        queries = search.queries
        own = queries.present if itself else search.backend.xp.zeros_like(queries.present)
        if weights is None:
            counts = count_neighbours(search, own, queries.present, self.min_samples).counts
            found = by_row(search, counts)
            return np.where(found >= self.test.threshold, np.inf, found)[None]
        weights, own = by_position(search, search.references, weights), own if itself else None
        sure = self.test.plain_sums(search, weights, own) >= self.test.plenty
        tally = np.zeros((len(self.exponents), queries.count))
        for exponent, sums in self.test.slice_sums(search, weights, own, queries.present & ~sure):
            tally[self.exponents.index(exponent)] = by_row(search, sums)
        tally[0, by_row(search, sure)] = np.inf
        return tally

    def cores(self, tally: np.ndarray) -> np.ndarray:
        """Mark the rows whose complete tallies, correctly rounded, reach `min_samples`."""
        return self.test.reached(tally)
