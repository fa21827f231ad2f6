"""The k-d tree that deals the rows into parts."""

import numpy as np

from gpudbscan._search.partition import PartitionWalls, find_parts

from ._space import SplitSpace, host, widest_first
from ._tables import Table


class Regions:
    """A k-d tree of `count` regions that hold equal shares of a sample.

    Wall `k` separates region `k - 1` from region `k`. Rows that lie on it are above it from the
    row number `ties[k]` on, so that duplicates split like any other rows.
    """

    def __init__(self, space: SplitSpace, count: int, sample: Table) -> None:
        """Take the "coordinates" of some rows in the space, and their "rows" numbers."""
        self.space, self.count = space, count
        self.axes, self.ties = np.zeros((2, count), np.int64)
        self.walls = np.zeros(count)
        self.boxes = np.empty((count, 2, len(space.axes)))
        self.boxes[:, 0], self.boxes[:, 1] = -np.inf, np.inf
        self._split(0, count, sample["coordinates"].T, sample["rows"])

    def _split(self, start: int, stop: int, at: np.ndarray, rows: np.ndarray) -> None:
        """Place the walls between the regions from `start` to `stop`, which share these rows."""
        if stop - start == 1:
            return
        middle, axis = (start + stop) // 2, widest_first(at, self.space.scales)[0]
        cut = len(rows) * (middle - start) // (stop - start)
        below, above = np.split(np.lexsort((rows, at[axis])), [cut])
        wall = at[axis, above[0]]
        self.axes[middle], self.walls[middle], self.ties[middle] = axis, wall, rows[above[0]]
        self.boxes[start:middle, 1, axis] = self.boxes[middle:stop, 0, axis] = wall
        self._split(start, middle, at[:, below], rows[below])
        self._split(middle, stop, at[:, above], rows[above])

    def of_rows(self, table: Table) -> np.ndarray:
        """Return the region that each row lies in."""
        at, rows = self.space.locate(table["points"]), table["rows"].astype(np.int64)
        return find_parts(
            host(), PartitionWalls(self.axes, self.walls, self.ties, self.count), at, rows
        )
