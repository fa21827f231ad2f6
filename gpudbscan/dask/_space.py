"""Telling from coordinates which rows could be neighbours, and dealing the rows into regions.

This only chooses the rows that are searched together. The search decides each pair.
"""

import sys
from typing import Any

import numpy as np

from gpudbscan import _backends
from gpudbscan._api.reading import transfer
from gpudbscan._api.reading.times import with_times
from gpudbscan._backends import Backend
from gpudbscan._metrics import Metric
from gpudbscan._metrics.contract import Embedding
from gpudbscan._search.partition import PartitionWalls, find_parts

from ._tables import Table, unpack_times

#: Space is split along at most this many columns of the metric's embedding.
MOST_AXES = 16

#: The lowest and the highest coordinate on each axis, in shape (2, axes).
Box = np.ndarray


def host() -> Backend:
    return _backends.NumpyBackend(1, None)


def _widest_first(at: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Order the axes by the extent of the middle three quarters of the points, then of all."""
    ordered, tail = np.sort(at, axis=1), at.shape[1] // 8
    with np.errstate(over="ignore", invalid="ignore"):
        extents = [(ordered[:, skip] - ordered[:, ~skip]) * scales for skip in (0, tail)]
    return np.lexsort(extents)


def with_backend(backend: Backend, points: np.ndarray) -> Any:
    """Move a table's "points", which are checked already, to a backend, as a metric takes them."""
    X, times = unpack_times(points)
    return with_times(backend, transfer.moved(backend, X, X.dtype), times)


class SplitSpace:
    """Coordinates in which neighbours differ by at most `margins` on each axis, under any metric.

    They are columns of the metric's embedding, and come in shape (axes, rows). On an axis with a
    finite period, the difference may be taken through the walls at 0 and at the period.
    """

    def __init__(self, metric: Metric, eps: float, sample: np.ndarray) -> None:
        """Choose the axes. This sample also gives the embedding its basis, for all workers."""
        self.metric, self.eps = metric, eps
        embedding = metric.embed(host(), with_backend(host(), sample), eps)
        points, self.basis = embedding.points, embedding.basis
        scales = np.ones(points.shape[1]) if metric.scales is None else metric.scales
        periods = np.full(points.shape[1], np.inf) if metric.periods is None else metric.periods
        self.axes = _widest_first(np.nan_to_num(points.T.astype(float)), scales)[:MOST_AXES]
        self.scales, self.periods = scales[self.axes], periods[self.axes]
        self.wrapping = np.flatnonzero(self.periods < np.inf)
        self.margins = np.full(len(self.axes), np.inf)

    def allow_for(self, error: float) -> None:
        """Set the margins, given the largest `error` of any rows."""
        reach = (self.metric.reach.at(self.eps) + 2 * error) * (1 + 1e-6)
        with np.errstate(over="ignore", divide="ignore"):
            margins = reach / self.scales + sys.float_info.min
        margins[self.wrapping] += 2.0**-48 * self.periods[self.wrapping]  # Wrapping rounds too.
        self.margins = np.where(np.isnan(margins), np.inf, margins)

    def _embed(self, points: np.ndarray) -> Embedding:
        return self.metric.embed(host(), with_backend(host(), points), self.eps, self.basis)

    def error(self, points: np.ndarray) -> float:
        """Return a bound on the error in the coordinates of rows."""
        return self._embed(points).error

    def locate(self, points: np.ndarray) -> np.ndarray:
        """Return the coordinates of rows."""
        embedded = self._embed(points).points
        at = np.array([embedded[:, axis] for axis in self.axes], np.float64)
        at[np.isnan(at)] = 0  # Rows that are near nothing may lie anywhere.
        return at

    def _beyond(self, walls: np.ndarray, direction: int) -> np.ndarray:
        """Return how far the neighbours of points on these walls can lie in one direction."""
        with np.errstate(over="ignore", invalid="ignore"):
            # The last term covers this sum's rounding, and that of integers past 2**53.
            return walls + direction * (self.margins + 2.0**-50 * np.abs(walls))

    def _touching(self, lows: np.ndarray, highs: np.ndarray, box: Box) -> np.ndarray:
        """Of the boxes with these corners, return those that may have neighbours in one box."""
        low, high = self._beyond(box[0], -1), self._beyond(box[1], 1)
        near = (highs >= low[:, None]) & (lows <= high[:, None])
        for axis, period in zip(self.wrapping, self.periods[self.wrapping], strict=True):
            near[axis] |= (highs[axis] >= low[axis] + period) | (lows[axis] <= high[axis] - period)
        return np.flatnonzero(near.all(axis=0))

    def rim(self, points: np.ndarray, region: Box) -> np.ndarray:
        """Mark the rows of a region that may have neighbours in other regions."""
        # The walls of a periodic box lead to other regions, unless this one reaches both.
        divided = self.wrapping[np.isfinite(region[:, self.wrapping]).any(axis=0)]
        region = region.copy()
        region[:, divided] = np.clip(region[:, divided], 0, self.periods[divided])
        # An open side gives NaN, which no coordinate passes.
        low, high, at = self._beyond(region[0], 1), self._beyond(region[1], -1), self.locate(points)
        return np.logical_or.reduce((at <= low[:, None]) | (at >= high[:, None]))

    def box(self, points: np.ndarray) -> Box | None:
        return _enclose(self.locate(points)) if len(points) else None

    def facing(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the rows on each side that may have neighbours on the other."""
        nothing = np.arange(0), np.arange(0)
        if not len(left) or not len(right):
            return nothing
        here, there = self.locate(left), self.locate(right)
        ours = self._touching(here, here, _enclose(there))
        if not len(ours):
            return nothing
        theirs = self._touching(there, there, _enclose(here.take(ours, axis=1)))
        return (ours, theirs) if len(theirs) else nothing

    def adjacency(self, boxes: list[Box | None]) -> list[list[int]]:
        """Return for each box the others in which it may have neighbours."""
        nowhere = np.full((2, len(self.axes)), np.nan)
        known = [nowhere if box is None else box for box in boxes]
        lows, highs = np.stack(known, axis=2)
        return [
            [other for other in self._touching(lows, highs, box).tolist() if other != own]
            for own, box in enumerate(known)
        ]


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
        middle, axis = (start + stop) // 2, _widest_first(at, self.space.scales)[0]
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
        walls = PartitionWalls(self.axes, self.walls, self.ties, self.count)
        return find_parts(host(), walls, at, rows)


def _enclose(at: np.ndarray) -> Box:
    return np.stack([at.min(axis=1), at.max(axis=1)])
