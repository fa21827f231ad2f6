"""Numbering groups of rows in the order of their lowest rows.

Each group sets the bit of its lowest row. Its number is the count of the bits before its own, so
no sort is needed.
"""

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import fetch_add, fetch_min, record
from gpudbscan._backends.simd import count_bits, low_bits

#: The lowest row of a group that has none.
NO_ROW = 2**31 - 1


def note_row(lowest: Array, group: int, row: int) -> None:
    if row < lowest[group]:  # Most rows only read, so threads seldom contend.
        fetch_min(lowest, group, row)


@record
class Numbering:
    """One bit for each row, 32 to a word, which is set at the lowest row of each group."""

    words: Array
    #: For each word, the bits in all words before it.
    earlier: Array

    def groups_before(self, row: int) -> int:
        below = int(self.words[row >> 5]) & low_bits(row & 31)
        return int(self.earlier[row >> 5]) + count_bits(below)


def _set_bit(group: int, lowest: Array, words: Array, counts: Array) -> None:
    row = int(lowest[group])
    if row != NO_ROW:
        fetch_add(words, row >> 5, 1 << (row & 31))
        fetch_add(counts, (row >> 5) + 1, 1)


def numbering_of(backend: Backend, lowest: Array, rows: int) -> Numbering:
    """Number some groups, given the lowest of so many rows that each has."""
    size = rows // 32 + 2
    zeros = backend.xp.zeros(2 * size, np.int32)
    words, counts = zeros[:size], zeros[size:]
    backend.launch(_set_bit, len(lowest), lowest, words, counts)
    return Numbering(words, counts.cumsum(dtype=np.int32))


def first_rows(backend: Backend, numbering: Numbering) -> np.ndarray:
    """Return the groups' lowest rows, ascending, on the host."""
    words = backend.to_host(numbering.words).astype("<i4", copy=False)
    return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))


def _note_group(row: int, groups: Array, lowest: Array) -> None:
    if groups[row] >= 0:
        note_row(lowest, groups[row], row)


def _renumber(
    row: int, groups: Array, lowest: Array, numbering: Numbering, renamed: Array, old: Array
) -> None:
    group = int(groups[row])
    renamed[row] = numbering.groups_before(int(lowest[group])) if group >= 0 else -1
    if group >= 0 and row == lowest[group]:
        old[renamed[row]] = group


def number_by_lowest_row(backend: Backend, groups: Array, count: int) -> tuple[Array, Array]:
    """Renumber the groups, below `count`, that some row is in. -1 stays.

    Returns each row's new number, and the old number of each new one.
    """
    xp, rows = backend.xp, len(groups)
    lowest = xp.full(count, NO_ROW, np.int32)
    backend.launch(_note_group, rows, groups, lowest)
    numbering = numbering_of(backend, lowest, rows)
    numbers, old = xp.empty(rows, np.intp), xp.empty(count, np.intp)
    backend.launch(_renumber, rows, groups, lowest, numbering, numbers, old)
    return numbers, old[: int(numbering.earlier[-1])]
