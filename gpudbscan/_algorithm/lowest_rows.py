"""Numbering groups of rows in the order of their lowest rows."""

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import fetch_min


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
