"""Listing the references of each query in the order of their lower bounds."""

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import INFINITY, record

from ..contract import Dataset, Order
from .bounds import Bounds
from .cost import MOST_REFERENCES, SET_BLOCK

#: Lists are made for as many queries at once as have this many pairs, which then fit a cache.
_BLOCK_PAIRS = 1 << 17
#: The peak bytes of a pair while its list is made, and its bytes in the list.
_SCRATCH_BYTES, _LISTED_BYTES = 48, 12


@record
class CandidateLists:
    """For consecutive queries, the `length` references with the lowest bounds, ascending."""

    first_query: int
    count: int
    length: int
    #: Both in shape (count, length).
    references: Array
    lower: Array


def _sorted_lists(lower: np.ndarray, outer: float, rows: slice, columns: slice) -> CandidateLists:
    """Sort each row of bounds, none negative, and drop the columns in which all exceed `outer`."""
    length = int(np.count_nonzero(lower <= outer, axis=1).max())
    # Such doubles sort as their bits do. The lowest bits make room for the reference's number, so
    # that a plain sort orders both. Clearing them only lowers a bound.
    keys = lower.view(np.int64)
    keys &= -MOST_REFERENCES
    keys |= np.arange(columns.start, columns.stop)
    if 0 < length < keys.shape[1]:
        keys.partition(length - 1)
    keys = np.sort(keys[:, :length])
    references = (keys & (MOST_REFERENCES - 1)).astype(np.int32)
    keys &= -MOST_REFERENCES
    return CandidateLists(rows.start, len(keys), length, references, keys.view(np.float64))


class Candidates:
    """The lists of some queries, out to the radius of an index. They are kept while they fit."""

    def __init__(self, dataset: Dataset, eps: float, order: Order, bounds: Bounds) -> None:
        """`dataset` holds the references, and `order` is that of the queries."""
        backend, self.sets, self.order, self.bounds = dataset.backend, dataset.sets, order, bounds
        self.outer, self.references = bounds.reach.at(eps), dataset.X.shape[0]
        pairs = min(_BLOCK_PAIRS, backend.budget // (2 * _SCRATCH_BYTES))
        #: The queries whose lists are made at once, and the bytes that are left for keeping lists.
        self.block, self.room = max(pairs // self.references, 1), backend.budget // 2
        if self.sets is not None:  # A block meets only the sets that it has rows of.
            widest = SET_BLOCK + 2 * int(self.sets.sizes(backend).max())
            self.block = max(min(pairs // widest, SET_BLOCK), self.block)
        self.kept: dict[int, CandidateLists] = {}

    def lists(self, start: int) -> CandidateLists:
        """Return the lists of the block of queries from `start` on."""
        if start in self.kept:
            return self.kept[start]
        rows = slice(start, min(start + self.block, self.order.count))
        if self.sets is None:
            lower = self.bounds.lower(rows, columns := slice(0, self.references))
        else:
            of_row = self.sets.of_row
            columns = slice(*of_row.searchsorted([of_row[start], of_row[rows.stop - 1] + 1]))
            lower = self.bounds.lower(rows, columns)
            lower[of_row[rows, None] != of_row[columns]] = INFINITY
        lists = _sorted_lists(lower, self.outer, rows, columns)
        self.room -= _LISTED_BYTES * lists.lower.size
        if self.room >= 0:
            self.kept[start] = lists
        return lists
