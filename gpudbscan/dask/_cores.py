"""Finding the cores, when the neighbours of a row may lie in several parts.

A *tally* holds the weight of the neighbours that some rows have met so far, with a column for each
row. Without weights it has one line, of counts. With weights it has a line for each *slice* of
them: a run of so few bits that no sum of one slice rounds. So tallies add up exactly, in any order.
Infinity marks a row that is a core whatever else it meets.
"""

import numpy as np

from gpudbscan._algorithm.dbscan.cores import count_neighbours, find_cores
from gpudbscan._algorithm.dbscan.weighted_cores import WeightTest
from gpudbscan._backends import Array
from gpudbscan._search.contract import Search

from ._search import Searcher, by_position, by_row
from ._tables import Table


class CoreFinder:
    """Tallies the neighbours that rows have in other parts, and then decides which are cores."""

    def __init__(self, min_samples: int, count: int, exponents: list[int], negative: float) -> None:
        """Take facts of all rows: their number, the exponent of each slice of their weights (none
        without weights), and the total size of the negative weights.
        """
        self.min_samples, self.exponents = min_samples, exponents
        self.test = WeightTest(min_samples, count, negative)

    def empty_tally(self, table: Table) -> np.ndarray:
        return np.zeros((len(self.exponents) or 1, len(table["points"])))

    def add_neighbours(
        self, searcher: Searcher, rim: Table, tally: np.ndarray, other: Table
    ) -> np.ndarray:
        """Return a rim's tally, with its neighbours in the rim of another part added."""
        tally, waiting = tally.copy(), np.flatnonzero(np.isfinite(tally[0]))
        for search, ours, theirs in searcher.across(rim["points"][waiting], other["points"]):
            weights = other["weights"].take(theirs) if self.exponents else None
            asking = search.queries.present
            tally[:, waiting[ours]] += self._tally(search, weights, asking, None, len(ours))
        return tally

    def decide(
        self, search: Search, part: Table, outside: np.ndarray, known: Array | None
    ) -> tuple[Array, Array]:
        """Mark by position the cores of a part, and the other rows that may be near one of them.

        `outside` is the tally of the rim's neighbours in other parts. `known` may mark some cores.
        """
        xp, order = search.backend.xp, search.queries
        rim, weights = part["on_rim"], part.get("weights")
        on_backend = None if weights is None else xp.asarray(weights)
        core, maybe_border = find_cores(search, self.min_samples, on_backend, known)

        def on_rim(marks: np.ndarray) -> Array:
            of_all = np.zeros_like(rim)
            of_all[rim] = marks
            return by_position(search, order, of_all) & order.present

        # That answer stands, except where weight from other parts pulls the other way.
        pulled_up, pulled_down = on_rim(outside.max(axis=0) > 0), on_rim(outside.min(axis=0) < 0)
        doubtful = xp.where(core, pulled_down, pulled_up)
        inside = self._tally(search, weights, doubtful, order.present, len(rim))[:, rim]
        core = xp.where(doubtful, on_rim(self.test.reached(inside + outside)), core)
        return core, (maybe_border | doubtful) & ~core

    def _tally(
        self,
        search: Search,
        weights: np.ndarray | None,
        asking: Array,
        own: Array | None,
        count: int,
    ) -> np.ndarray:
        """Return the tally of a search's `count` query rows, of which only the `asking` count.

        `weights` are those of the reference rows. `own` marks the queries that count themselves,
        or is None if they are not the references.
        """
        tally = np.zeros((len(self.exponents) or 1, count))
        if weights is None:
            own = search.backend.xp.zeros_like(asking) if own is None else own
            counts = count_neighbours(search, own, asking, self.min_samples).counts
            tally[0] = by_row(search, counts, count)
            return np.where(tally >= self.test.threshold, np.inf, tally)
        weights = by_position(search, search.references, weights)
        # A plain sum may stop early, and spares the rows that it settles the exact ones.
        sure = self.test.plain_sums(search, weights, own, asking) >= self.test.plenty
        for exponent, sums in self.test.slice_sums(search, weights, own, asking & ~sure):
            tally[self.exponents.index(exponent)] = by_row(search, sums, count)
        return np.where(by_row(search, sure, count), np.inf, tally)
