"""Kernels for `flatnonzero` and `take`, which NumPy runs on one thread.

A fit's last step makes its largest arrays with these. Most of the time goes to their fresh pages,
which threads can fault in side by side.
"""

import numpy as np

from ..contract import LIGHT, Backend
from ..language import Array, Constant, constant, equal, first_bit, load

#: One item is a block of this many marks, which are read so many at a time.
_BLOCK, _LANES = 1024, 32
#: Rows are copied as words of this type.
_WORD = np.dtype(np.int32)


def _count_marks(block: int, marks: Array, size: int, counts: Array) -> None:
    count = 0
    for at in range(block * _BLOCK, min((block + 1) * _BLOCK, size)):
        count += marks[at]
    counts[block] = count


def _list_marks(
    block: int, marks: Array, size: int, starts: Array, width: Constant, out: Array
) -> None:
    found = int(starts[block])
    for first in range(block * _BLOCK, min((block + 1) * _BLOCK, size), width):
        at = min(first, size - width)  # The last lanes may overlap those before them.
        mask = equal(load(marks, at, width), 1) >> (first - at)
        while mask:
            out[found] = first + first_bit(mask)
            found += 1
            mask &= mask - 1


def marked(backend: Backend, marks: Array) -> Array:
    """Return the indices at which a boolean array, of at least `_LANES` entries, is true."""
    size, blocks, grain = len(marks), -(-len(marks) // _BLOCK), LIGHT // _BLOCK
    starts = np.zeros(blocks + 1, np.intp)
    backend.launch(_count_marks, blocks, marks, size, starts[1:], grain=16 * grain)
    out = np.empty(starts.cumsum(out=starts)[-1], np.intp)
    backend.launch(_list_marks, blocks, marks, size, starts, constant(_LANES), out, grain=grain)
    return out


def _copy_row(at: int, words: Array, length: int, rows: Array, out: Array) -> None:
    for k in range(length):
        out[at * length + k] = words[rows[at] * length + k]


def has_words(matrix: Array) -> bool:
    """Tell whether `take_rows` can read a matrix."""
    if type(matrix) is not np.ndarray or matrix.dtype.kind not in "iuf":
        return False
    return matrix.flags.c_contiguous and matrix.flags.aligned and matrix.itemsize >= _WORD.itemsize


def take_rows(backend: Backend, matrix: Array, rows: Array) -> Array:
    """Copy some rows of a matrix. Their numbers are not checked, and must not be negative."""
    out = np.empty((len(rows), matrix.shape[1]), matrix.dtype)
    length = matrix.shape[1] * matrix.itemsize // _WORD.itemsize
    arguments = matrix.view(_WORD), length, np.ascontiguousarray(rows, np.intp), out.view(_WORD)
    backend.launch(_copy_row, len(rows), *arguments, grain=2 * LIGHT // length + 1)
    return out
