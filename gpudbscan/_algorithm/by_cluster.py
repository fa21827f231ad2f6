"""Sums and extremes over the rows of each cluster, in an order that no backend or thread changes.

The rows are cut into *pieces*, and each piece gathers its rows into *slots* of a table that no
other piece uses. Slot `c` belongs to cluster `c`, and the spare slots after those are then merged
into it. With few clusters, a piece is a run of rows and has a slot for every cluster. With many,
the rows are first sorted by cluster, and a piece needs only one spare slot: for the cluster that
it shares with the piece before.
"""

from typing import Any

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import INFINITY, double, fetch_min, prefetch, record
from gpudbscan._search.tree.coordinates import count_for_kernels

#: A piece holds about this many values, but no fewer rows than the second number.
_PIECE_VALUES, _FEWEST_ROWS = 1 << 14, 64
#: The rows are left unsorted if a piece has at least this many for each cluster.
_ROWS_PER_SLOT = 4
#: Sorted rows lie far apart in memory, so each is asked for this many rows before it is read.
_LOOK_AHEAD = 24
_ROW_MASK = (1 << 32) - 1


@record
class Pieces:
    """How the rows are cut into pieces, and whose each spare slot is."""

    #: If sorted, `cluster << 32 | row` for each clustered row. If not, the cluster of each row.
    keys: Array
    is_sorted: bool
    count: int
    length: int
    clusters: int
    #: The cluster of each spare slot, or -1. Those of one cluster are `step` apart.
    owners: Array
    spares: int
    step: int


@record
class Sums:
    """For each slot, the weighted sums of some columns and the range of others."""

    summed: Array
    summed_columns: Any
    boxed: Array
    boxed_columns: Any
    weighted: bool
    weights: Array
    size: Array
    weight: Array
    sums: Array
    low: Array
    high: Array

    def add(self, slot: int, row: int, cluster: int) -> None:
        weight = self.weights[row] if self.weighted else 1.0
        self.size[slot] += 1
        self.weight[slot] += weight
        for k in range(self.summed_columns):
            value = double(self.summed[row * self.summed_columns + k])
            self.sums[slot * self.summed_columns + k] += weight * value
        for k in range(self.boxed_columns):
            value = double(self.boxed[row * self.boxed_columns + k])
            self.widen(slot * self.boxed_columns + k, value, value)

    def expect(self, row: int) -> None:
        prefetch(self.summed, row * self.summed_columns)
        prefetch(self.boxed, (row + 1) * self.boxed_columns - 1)
        prefetch(self.weights, row if self.weighted else 0)

    def widen(self, at: int, low: float, high: float) -> None:
        self.low[at] = min(self.low[at], low)
        self.high[at] = max(self.high[at], high)

    def merge(self, slot: int, other: int) -> None:
        self.size[slot] += self.size[other]
        self.weight[slot] += self.weight[other]
        for k in range(self.summed_columns):
            self.sums[slot * self.summed_columns + k] += self.sums[other * self.summed_columns + k]
        for k in range(self.boxed_columns):
            at = other * self.boxed_columns + k
            self.widen(slot * self.boxed_columns + k, self.low[at], self.high[at])


@record
class Spread:
    """For each slot, the distances of the farthest and the nearest row, and the lowest such row."""

    #: Its `distance(row, cluster)` is from a row to the centre of a cluster.
    formula: Any
    #: The rows that the formula reads.
    points: Array
    columns: int
    farthest: Array
    nearest: Array
    nearest_row: Array

    def add(self, slot: int, row: int, cluster: int) -> None:
        distance = self.formula.distance(row, cluster)
        self.take(slot, distance, distance, row)

    def expect(self, row: int) -> None:
        prefetch(self.points, row * self.columns)
        prefetch(self.points, (row + 1) * self.columns - 1)

    def take(self, slot: int, farthest: float, nearest: float, row: int) -> None:
        self.farthest[slot] = max(self.farthest[slot], farthest)
        # Without a branch, which in small clusters would often be guessed wrong.
        nearer = (nearest < self.nearest[slot]) | (self.nearest_row[slot] < 0)
        self.nearest_row[slot] = row if nearer else int(self.nearest_row[slot])
        self.nearest[slot] = min(self.nearest[slot], nearest)

    def merge(self, slot: int, other: int) -> None:
        self.take(slot, self.farthest[other], self.nearest[other], int(self.nearest_row[other]))


@record
class KnownDistances:
    """Stands in for a formula where each row's distance to its centre has been computed."""

    distances: Array

    def distance(self, row: int, cluster: int) -> float:
        return self.distances[row]


def _gather_piece(piece: int, pieces: Pieces, table: Any) -> None:
    for at in range(piece * pieces.length, min((piece + 1) * pieces.length, pieces.count)):
        row = int(at)
        cluster = int(pieces.keys[at])
        slot = piece * pieces.clusters + cluster
        if pieces.is_sorted:
            table.expect(int(pieces.keys[min(at + _LOOK_AHEAD, pieces.count - 1)]) & _ROW_MASK)
            row = cluster & _ROW_MASK
            cluster >>= 32
            slot = pieces.clusters + piece if cluster == pieces.owners[piece] else cluster
        if cluster >= 0:
            table.add(slot, row, cluster)


def _merge_spares(first: int, pieces: Pieces, table: Any) -> None:
    """If this is a cluster's first spare slot, merge it and the later ones, in order."""
    cluster = int(pieces.owners[first])
    if cluster >= 0 and (first < pieces.step or pieces.owners[first - pieces.step] != cluster):
        spare = int(first)
        while spare < pieces.spares and pieces.owners[spare] == cluster:
            table.merge(cluster, pieces.clusters + spare)
            spare += pieces.step


def _cut(backend: Backend, labels: Array, clusters: int, columns: int) -> Pieces:
    xp, length = backend.xp, max(_PIECE_VALUES // columns, _FEWEST_ROWS)
    if is_sorted := clusters * _ROWS_PER_SLOT > length:
        rows = xp.flatnonzero(labels >= 0)
        keys = labels.take(rows)
        keys <<= 32
        keys |= rows
        backend.sort(keys)
        owners, step = keys[::length] >> 32, 1
        owners[1:][owners[1:] != keys[length - 1 : -1 : length] >> 32] = -1
        owners[:1] = -1
    else:
        keys, step = labels.view(), clusters
        owners = xp.tile(xp.arange(clusters), (len(labels) - 1) // length)
    return Pieces(keys, is_sorted, len(keys), length, clusters, owners, len(owners), step)


class ByCluster:
    """Rows with int64 labels below `clusters`, of which the negative ones are left out."""

    def __init__(self, backend: Backend, labels: Array, clusters: int, columns: int) -> None:
        self.backend, self.pieces = backend, _cut(backend, labels, clusters, columns)
        self.clusters, self.slots = clusters, clusters + self.pieces.spares

    def _fill(self, table: Any) -> None:
        pieces, launch = self.pieces, self.backend.launch
        if self.clusters:
            items = -(-pieces.count // pieces.length)
            launch(_gather_piece, items, pieces, table, grain=2 * LIGHT // _PIECE_VALUES)
        if pieces.spares:
            items = pieces.spares if pieces.is_sorted else self.clusters
            launch(_merge_spares, items, pieces, table)

    def sums(self, summed: Array, boxed: Array, weights: Array | None) -> list[Array]:
        """Return each cluster's size, weight, sums of `summed`, and lows and highs of `boxed`."""
        xp, box = self.backend.xp, (self.slots, boxed.shape[1])
        found = [
            xp.zeros(self.slots, np.int64),
            xp.zeros(self.slots),
            xp.zeros((self.slots, summed.shape[1])),
            xp.full(box, INFINITY),
            xp.full(box, -INFINITY),
        ]
        shares = xp.ones(1) if weights is None else weights
        columns = (
            summed,
            count_for_kernels(summed.shape[1]),
            boxed,
            count_for_kernels(boxed.shape[1]),
        )
        self._fill(Sums(*columns, weights is not None, shares, *found))
        return [column[: self.clusters] for column in found]

    def spread(self, formula: Any, points: Array) -> list[Array]:
        """Return the distances of each cluster's farthest and nearest rows, and the nearest row."""
        xp = self.backend.xp
        found = [xp.zeros(self.slots), xp.full(self.slots, INFINITY), xp.full(self.slots, -1)]
        self._fill(Spread(formula, points, points.shape[1], *found))
        return [column[: self.clusters] for column in found]


def _note_lowest_row(row: int, groups: Array, lowest: Array) -> None:
    if groups[row] >= 0 and row < lowest[groups[row]]:
        fetch_min(lowest, groups[row], row)


def number_by_lowest_row(backend: Backend, groups: Array, count: int) -> tuple[Array, Array]:
    """Renumber the groups, below `count`, that some row is in. -1 stays.

    Returns each row's new number, and the old number of each new one.
    """
    xp, rows = backend.xp, len(groups)
    lowest = xp.full(count, rows, np.int32)
    backend.launch(_note_lowest_row, rows, groups, lowest)
    used = xp.flatnonzero(lowest < rows)
    used = used.take(xp.argsort(lowest.take(used)))
    numbers = xp.full(count + 1, -1, np.intp)
    numbers[used] = xp.arange(len(used))
    return numbers.take(groups), used
