"""Arrays whose entries lie in groups, end to end, as the rows of a sparse matrix do."""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import device
from gpudbscan._metrics import Csr


@device
def bisect(ascending: Array, start: int, stop: int, value: int) -> int:
    """Return the first index from `start` on whose entry is at least `value`, or else `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        if ascending[middle] < value:
            start = middle + 1
        else:
            stop = middle
    return start


def starts_of(backend: Backend, lengths: Array) -> Array:
    """Return where each of some rows starts when they are laid end to end, and their end."""
    starts = backend.xp.zeros(len(lengths) + 1, np.int64)
    starts[1:] = backend.xp.cumsum(lengths, dtype=np.int64)
    return starts


def _copy_leading(row: int, sources: Array, numbers: Array, starts: Array, out: Array) -> None:
    shift = sources[row] - starts[row]
    for entry in range(starts[row], starts[row + 1]):
        out[entry] = numbers[entry + shift]


def leading_entries(backend: Backend, numbers: Array, sources: Array, starts: Array) -> Array:
    """Copy the first entries of some rows, which begin at `sources` in `numbers`, end to end.

    `starts` says where each row goes, and so how many of its entries.
    """
    out = backend.xp.empty(int(starts[-1]), numbers.dtype)
    arguments = sources, numbers, starts, out
    backend.launch(_copy_leading, len(starts) - 1, *arguments, grain=LIGHT // 16)
    return out


def _make_key(entry: int, groups: Array, bits: int, keys: Array) -> None:
    keys[entry] = (int(groups[entry]) << bits) | entry


def group_by(backend: Backend, groups: Array, count: int) -> tuple[Array, Array]:
    """Sort entries stably by group number; return their order, and where each group starts."""
    xp, bits = backend.xp, len(groups).bit_length()
    keys = xp.empty(len(groups), np.int64)
    backend.launch(_make_key, len(keys), groups, bits, keys)
    backend.sort(keys)
    starts = xp.searchsorted(keys, xp.arange(count + 1, dtype=np.int64) << bits)
    keys &= (1 << bits) - 1
    return keys, starts


def _note_row(row: int, starts: Array, rows: Array) -> None:
    for entry in range(starts[row], starts[row + 1]):
        rows[entry] = row


def transpose(backend: Backend, matrix: Csr) -> Csr:
    rows = backend.xp.empty(len(matrix.columns), np.int32)
    backend.launch(_note_row, matrix.shape[0], matrix.starts, rows, grain=LIGHT // 16)
    order, starts = group_by(backend, matrix.columns, matrix.shape[1])
    return Csr(matrix.values.take(order), rows.take(order), starts, matrix.shape[::-1])
