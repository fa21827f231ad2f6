"""Finding the part of a k-d partition that each row falls in, for data spread over machines."""

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import record


@record
class PartitionWalls:
    """Wall `k` separates part `k - 1` from part `k`. Each range of parts is split in its middle."""

    #: For each wall, the column that it cuts and the value at which it does.
    axes: Array
    places: Array
    #: Rows that lie on a wall are above it from this row number on.
    ties: Array
    parts: int


def _descend(
    point: int, walls: PartitionWalls, points: Array, rows: Array, count: int, found: Array
) -> None:
    start = 0
    stop = int(walls.parts)
    while stop - start > 1:
        middle = (start + stop) >> 1
        value = points[walls.axes[middle] * count + point]
        place = walls.places[middle]
        above = (value > place) | ((value == place) & (rows[point] >= walls.ties[middle]))
        start = middle if above else start
        stop = stop if above else middle
    found[point] = start


def find_parts(backend: Backend, walls: PartitionWalls, points: Array, rows: Array) -> Array:
    """Return each point's part, given `points` in shape (axes, rows) and their row numbers."""
    found = backend.xp.empty(len(rows), np.int32)
    backend.launch(_descend, len(rows), walls, points, rows, len(rows), found)
    return found
