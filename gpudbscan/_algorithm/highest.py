"""The few highest values in each row of a matrix.

CuPy's `argpartition` would take dozens of launches and several waits for this.
"""

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY, cast_like


def _keep_highest(
    row: int, scores: Array, width: int, count: int, columns: Array, kept: Array
) -> None:
    """Insert each of a row's scores into the descending list of those that are kept."""
    first = row * count
    last = first + count - 1
    for place in range(count):
        columns[first + place] = place
        kept[first + place] = cast_like(scores[0], -INFINITY)
    lowest = kept[last]
    for column in range(width):
        score = scores[row * width + column]
        if score > lowest:
            at = int(last)
            while at > first and kept[at - 1] < score:
                columns[at] = columns[at - 1]
                kept[at] = kept[at - 1]
                at -= 1
            columns[at] = column
            kept[at] = score
            lowest = kept[last]


def highest(backend: Backend, scores: Array, count: int) -> tuple[Array, Array]:
    """Return the columns of each row's `count` highest floats, from the highest down, and those.

    Of equal ones, the lower column comes first.
    """
    xp, (rows, width) = backend.xp, scores.shape
    columns, kept = xp.empty((rows, count), np.int32), xp.empty((rows, count), scores.dtype)
    backend.launch(_keep_highest, rows, xp.ascontiguousarray(scores), width, count, columns, kept)
    return columns, kept
