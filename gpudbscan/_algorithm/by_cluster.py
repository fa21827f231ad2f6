"""Sums and extremes over the rows of each cluster, in an order that no backend or thread changes.

The rows are cut into *pieces*, and each piece gathers its rows into *slots* of a table that no
other piece uses. Slot `c` belongs to cluster `c`, and the spare slots after those are then merged
into it. With few clusters, a piece is a run of rows and has a slot for every cluster. With many,
the rows are first sorted by cluster, and a piece needs only one spare slot: for the cluster that
it shares with the piece before.

A table of many clusters is as large as the input, and writing it is most of the work. So each piece
clears its own slots, on its own thread, just before it fills them.
"""

from typing import Any

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import INFINITY, double, prefetch, record
from gpudbscan._search.coordinates import count_for_kernels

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
    #: The number of keys, and how many of them make a piece.
    count: int
    length: int
    clusters: int
    #: Piece `k` has the slots from `bounds[k]` up to the next bound, and if sorted, a spare one.
    bounds: Array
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

    def clear(self, slot: int) -> None:
        self.size[slot] = 0
        self.weight[slot] = 0.0
        for k in range(self.summed_columns):
            self.sums[slot * self.summed_columns + k] = 0.0
        for k in range(self.boxed_columns):
            self.low[slot * self.boxed_columns + k] = INFINITY
            self.high[slot * self.boxed_columns + k] = -INFINITY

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

    def prefetch_row(self, row: int) -> None:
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

    def clear(self, slot: int) -> None:
        self.farthest[slot] = 0.0
        self.nearest[slot] = INFINITY
        self.nearest_row[slot] = -1

    def add(self, slot: int, row: int, cluster: int) -> None:
        distance = self.formula.distance(row, cluster)
        self.take(slot, distance, distance, row)

    def prefetch_row(self, row: int) -> None:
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
    """Fill a piece's slots of a `Sums` or `Spread` table."""
    for own in range(int(pieces.bounds[piece]), int(pieces.bounds[piece + 1])):
        table.clear(own)
    if pieces.is_sorted:
        table.clear(pieces.clusters + piece)
    for at in range(piece * pieces.length, min((piece + 1) * pieces.length, pieces.count)):
        row = int(at)
        cluster = int(pieces.keys[at])
        slot = piece * pieces.clusters + cluster
        if pieces.is_sorted:
            ahead = min(at + _LOOK_AHEAD, pieces.count - 1)
            table.prefetch_row(int(pieces.keys[ahead]) & _ROW_MASK)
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


def _put_label_in_front(at: int, labels: Array, rows: Array) -> None:
    rows[at] = (int(labels[rows[at]]) << 32) | int(rows[at])


def _cut(backend: Backend, labels: Array, clusters: int, columns: int) -> Pieces:
    xp, length = backend.xp, max(_PIECE_VALUES // columns, _FEWEST_ROWS)
    if is_sorted := clusters * _ROWS_PER_SLOT > length:
        keys = backend.marked(labels >= 0)
        backend.launch(_put_label_in_front, len(keys), labels, keys)
        backend.sort(keys)
        # A piece's first cluster needs its spare slot only if the piece before ends in it.
        owners, last_before, step = keys[::length] >> 32, keys[length - 1 : -1 : length] >> 32, 1
        owners[1:][owners[1:] != last_before] = -1
        owners[:1] = -1
        bounds = xp.concatenate([xp.zeros(1, np.int64), last_before + 1, xp.full(1, clusters)])
    else:
        keys, step, pieces = labels.view(), clusters, -(-len(labels) // length)
        owners, bounds = xp.tile(xp.arange(clusters), pieces - 1), xp.arange(pieces + 1) * clusters
    return Pieces(keys, is_sorted, len(keys), length, clusters, bounds, owners, len(owners), step)


class ByCluster:
    """Gathers rows by their int64 labels, which are below `clusters`. Noise is -1."""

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

    def rows_of(self, clusters: Array) -> Array:
        """Return the rows of some clusters. Those of each cluster ascend."""
        xp, to_host, keys = self.backend.xp, self.backend.to_host, self.pieces.keys
        if not self.pieces.is_sorted:
            wanted = xp.zeros(self.clusters + 1, bool)  # Noise finds the spare last entry.
            wanted[clusters] = True
            return xp.flatnonzero(wanted.take(keys))
        starts, stops = (to_host(xp.searchsorted(keys, k << 32)) for k in (clusters, clusters + 1))
        sizes = stops - starts
        places = np.repeat(stops - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
        return keys.take(xp.asarray(places)) & _ROW_MASK

    def sums(self, summed: Array, boxed: Array, weights: Array | None) -> list[Array]:
        """Return each cluster's size, weight, sums of `summed`, and lows and highs of `boxed`."""
        xp, box = self.backend.xp, (self.slots, boxed.shape[1])
        found = [
            xp.empty(self.slots, np.int64),
            xp.empty(self.slots),
            xp.empty((self.slots, summed.shape[1])),
            xp.empty(box),
            xp.empty(box),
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
        """Return the distances of each cluster's farthest and nearest rows, and the nearest row.

        That row is -1 for a label that no row has.
        """
        xp = self.backend.xp
        found = [xp.empty(self.slots), xp.empty(self.slots), xp.empty(self.slots, np.int64)]
        self._fill(Spread(formula, points, points.shape[1], *found))
        return [column[: self.clusters] for column in found]
