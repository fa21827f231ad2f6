"""Dropping each row that is within eps of an earlier row that was kept.

Each row's fate depends on those before it, so it is decided in one serial pass on the host, over
pairs of neighbours that a search has stored. Where the pairs are too many to store, the rows are
halved. The earlier half is settled first, its kept rows *claim* their neighbours in the later half,
and the rest of that is settled in turn. So in a dense region few rows are ever paired.
"""

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array
from gpudbscan._metrics import Csr
from gpudbscan._search import Dataset, open_search
from gpudbscan._search.grouping import StoredDistances, leading_entries, starts_of, stored_distances
from gpudbscan._search.neighbour_cache import collect_pairs

from .dbscan.borders import Classifier

#: A search may store so many pairs for each row, plus spare ones that cost about as much as setting
#: up another search. The cap keeps the serial pass, which cannot be interrupted, near a second.
_PAIRS_PER_ROW, _SPARE_PAIRS, _MOST_PAIRS, _PAIR_BYTES = 24, 1 << 18, 1 << 26, 8
#: A claim looks at all of a row's neighbours. Up to so many possible pairs, that cannot take long.
_MOST_CLAIMED_PAIRS = 1 << 31


def find_originals(dataset: Dataset, eps: float, against: Dataset | None = None) -> np.ndarray:
    """Return for each row the lowest kept row within eps, counting through `against` first."""
    count, first = dataset.X.shape[0], 0 if against is None else against.X.shape[0]
    if dataset.metric is None:
        matrix, original = stored_distances(dataset.X), np.arange(count)
        dataset.backend.launch(_choose_by_distances, 1, matrix, eps, count, original)
        return original
    choice, rows = _Choice(dataset, eps, first), np.arange(count)
    if against is not None:
        rows = choice.claim_by_any(against, np.arange(first), rows)
    choice.settle(rows)
    return choice.original


class _Choice:
    """The original of each row, as far as it is known. Lists of rows ascend, on the host."""

    def __init__(self, dataset: Dataset, eps: float, first: int) -> None:
        """Start with all rows kept. In the result, the rows are numbered from `first`."""
        self.dataset, self.eps, self.first = dataset, eps, first
        self.original = first + np.arange(dataset.X.shape[0])
        #: Going by the last attempt, the pairs of so many rows may fit.
        self.most_rows = len(self.original)

    def settle(self, rows: np.ndarray) -> None:
        """Decide among some rows, none of which has a kept neighbour before the first."""
        if len(rows) == 0 or (len(rows) <= self.most_rows and self._settle_by_pairs(rows)):
            return
        earlier, later = np.array_split(rows, 2)
        self.settle(earlier)
        kept = earlier[self.original[earlier] == self.first + earlier]
        self.settle(self._claim(_part(self.dataset, kept), self.first + kept, later))

    def _settle_by_pairs(self, rows: np.ndarray) -> bool:
        """Settle the rows in one pass, or return False if their pairs do not fit."""
        backend, count = self.dataset.backend, len(rows)
        affordable = min(backend.budget // (2 * _PAIR_BYTES) + 1, _MOST_PAIRS)
        room = min(_PAIRS_PER_ROW * count + _SPARE_PAIRS, affordable)
        search = open_search(_part(self.dataset, rows), self.eps)
        if (pairs := collect_pairs(search, False, room, expected=room)) is None:
            self.most_rows = (count + 1) // 2
            return False
        ends = backend.to_host(pairs[0])
        if 4 * (len(ends) // 2) <= room:  # Twice the rows may have four times the pairs.
            self.most_rows = max(self.most_rows, 2 * count + 1)
        chosen, heads = np.arange(count), np.full(count, -1, np.int32)
        arguments = ends, len(ends) // 2, backend.to_host(search.queries.rows), heads, count, chosen
        _backends.backend_of(ends).launch(_choose_by_pairs, 1, *arguments)
        self.original[rows] = self.first + rows[chosen]
        return True

    def claim_by_any(self, against: Dataset, numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Claim for some rows of `against`, of which a row may be near any number.

        The lowest is narrowed down by halves, since a search for just any neighbour stops at once.
        """
        if len(numbers) == 1 or len(numbers) * len(rows) <= _MOST_CLAIMED_PAIRS:
            return self._claim(_part(against, numbers), numbers, rows) if len(rows) else rows
        earlier, later = np.array_split(numbers, 2)
        is_near = self._lowest_tags(_part(against, earlier), np.zeros_like(earlier), rows) >= 0
        self.claim_by_any(against, earlier, rows[is_near])
        return self.claim_by_any(against, later, rows[~is_near])

    def _claim(self, kept: Dataset, numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Give rows the lowest of the `numbers` of their kept neighbours. Return those without."""
        lowest = self._lowest_tags(kept, np.arange(len(numbers)), rows)
        self.original[rows[lowest >= 0]] = numbers[lowest[lowest >= 0]]
        return rows[lowest < 0]

    def _lowest_tags(self, kept: Dataset, tags: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return for each row the lowest tag among its kept neighbours, or -1."""
        backend, X = kept.backend, self.dataset.X
        classifier = Classifier(kept, self.eps, backend.xp.asarray(tags), "first")
        width = len(X.columns) // X.shape[0] + 1 if isinstance(X, Csr) else X.shape[1]
        most = min(backend.budget // (24 * width) + 1, backend.thresholds.most_queries)
        batches = (_part(self.dataset, rows[at : at + most]) for at in range(0, len(rows), most))
        return np.concatenate([backend.to_host(classifier.classify(part.X)) for part in batches])


def _part(dataset: Dataset, rows: np.ndarray) -> Dataset:
    """Return some ascending rows. Consecutive dense ones are not copied."""
    backend, X = dataset.backend, dataset.X
    if len(rows) == X.shape[0]:
        return dataset
    if not isinstance(X, Csr) and rows[-1] - rows[0] == len(rows) - 1:
        return dataset._replace(X=X[rows[0] : rows[-1] + 1])
    rows = backend.xp.asarray(rows)
    if not isinstance(X, Csr):
        return dataset._replace(X=backend.take_rows(X, rows))
    sources = X.starts.take(rows)
    starts = starts_of(backend, X.starts.take(rows + 1) - sources)
    values, columns = (leading_entries(backend, entries, sources, starts) for entries in X[:2])
    return dataset._replace(X=Csr(values, columns, starts, (len(rows), X.shape[1])))


def _choose_by_pairs(
    item: int, ends: Array, pairs: int, row_at: Array, heads: Array, count: int, original: Array
) -> None:
    """Link each pair of positions into its earlier row's list; then let the kept rows claim theirs.

    The pair's two entries become the next pair of that list or -1, and its later row.
    """
    for pair in range(pairs):
        one = int(row_at[ends[2 * pair]])
        other = int(row_at[ends[2 * pair + 1]])
        ends[2 * pair] = heads[min(one, other)]
        ends[2 * pair + 1] = max(one, other)
        heads[min(one, other)] = pair
    for row in range(count):
        link = int(heads[row]) if original[row] == row else -1
        while link >= 0:
            later = int(ends[2 * link + 1])
            original[later] = min(int(original[later]), row)
            link = int(ends[2 * link])


def _choose_by_distances(
    item: int, matrix: StoredDistances, eps: float, count: int, original: Array
) -> None:
    """Give each row the first kept row that it has within eps. Its columns ascend."""
    for row in range(count):
        for entry in range(matrix.first_entry(row), matrix.last_entry(row)):
            other = matrix.target(entry)
            if other >= row:
                break
            if original[other] == other and matrix.value(row, entry) <= eps:
                original[row] = other
                break
