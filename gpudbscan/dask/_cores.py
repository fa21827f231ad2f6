"""Finding the cores, when the neighbours of a row may lie in several parts.

A *tally* holds the weight of the neighbours that some rows have met so far, with a column for each
row. Without weights it has one line, of counts. With weights it has a line for each *slice* of
them: a run of so few bits that no sum of one slice rounds. So tallies add up exactly, in any order.
Infinity marks a row that is a core whatever else it meets.
"""

from collections.abc import Iterator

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
        for rows, found in self._meet_rows(searcher, rim["points"].take(waiting, axis=0), other):
            tally[:, waiting[rows]] += found
        return tally

    def decide(
        self, search: Search, part: Table, outside: np.ndarray, known: Array | None
    ) -> tuple[Array, Array]:
        """Mark by position the cores of a part, and the other rows that may be near one of them.

        `outside` is the tally of the rim's neighbours in other parts. `known` may mark some cores.
        """
        xp, order, rim = search.backend.xp, search.queries, np.flatnonzero(part["on_rim"])
        weights = xp.asarray(part["weights"]) if self.exponents else None
        core, maybe_border = find_cores(search, self.min_samples, weights, known)

        def on_rim(marks: np.ndarray) -> Array:
            of_all = np.zeros_like(part["on_rim"])
            of_all[rim] = marks
            return by_position(search, order, of_all) & order.present

        # That answer stands, except where weight from other parts pulls the other way.
        doubtful = ~core & on_rim(outside.max(axis=0) > 0)
        if (pulled_down := outside.min(axis=0) < 0).any():
            doubtful |= core & on_rim(pulled_down)
        weights = None if weights is None else weights.take(order.rows)
        rows, inside = self._tally(search, weights, doubtful, order.present)
        core[doubtful] = xp.asarray(self.test.reached(inside + outside[:, rim.searchsorted(rows)]))
        return core, (maybe_border | doubtful) & ~core

    def _meet_rows(
        self, searcher: Searcher, points: np.ndarray, other: Table
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the indices of some points, and the tally of their neighbours in another rim."""
        for search, ours, theirs in searcher.across(points, other["points"]):
            asking, weights = search.queries.present, None
            if self.exponents:
                weights = by_position(search, search.references, other["weights"].take(theirs))
                # A plain sum may stop early, and spares the rows that it settles the exact ones.
                sure = self.test.plain_sums(search, weights, None) >= self.test.plenty
                yield ours[by_row(search, sure, len(ours))], np.full((1, 1), np.inf)
                asking = asking & ~sure
            rows, found = self._tally(search, weights, asking, own=None)
            yield ours[rows], found

    def _tally(
        self, search: Search, weights: Array | None, queries: Array, own: Array | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the marked queries, and the tally of their neighbours in a search.

        `own` marks the queries that count themselves, or is None if they are not the references.
        """
        backend = search.backend
        positions = backend.xp.flatnonzero(queries)

        def picked(values: Array) -> np.ndarray:
            return backend.to_host(values.take(positions))

        rows = picked(search.queries.rows)
        tally = np.zeros((len(self.exponents) or 1, len(rows)))
        if not len(rows):
            return rows, tally
        if weights is None:
            own = backend.xp.zeros_like(queries) if own is None else own
            counts = picked(count_neighbours(search, own, queries, self.min_samples).counts)
            tally[0] = np.where(counts >= self.test.threshold, np.inf, counts)
            return rows, tally
        for exponent, sums in self.test.slice_sums(search, weights, own, queries):
            tally[self.exponents.index(exponent)] = picked(sums)
        return rows, tally
