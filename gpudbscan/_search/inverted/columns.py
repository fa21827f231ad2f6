"""The columns of sparse rows as list numbers, at a cost that ignores how many are unused."""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._metrics import Csr

#: So many columns cost less than finding out which are in use.
_FEW_COLUMNS = 1 << 15


class Columns:
    """A number for each column of the references."""

    def __init__(self, backend: Backend, X: Csr) -> None:
        self.backend, self.used = backend, None
        self.count = self.width = X.shape[1]
        if self.count > len(X.columns) // 8 + _FEW_COLUMNS:
            # Only the used columns get a number of their own. All others share the last.
            ordered = backend.xp.sort(X.columns)
            self.used = backend.xp.concatenate(
                [ordered[:1], ordered[1:][ordered[1:] > ordered[:-1]]]
            )
            self.count = len(self.used) + 1

    def numbers(self, X: Csr) -> Array:
        """Return the number of each entry's column."""
        if self.used is None:
            return X.columns
        xp, used = self.backend.xp, self.used
        numbers = xp.full(len(X.columns), len(used), X.columns.dtype)

        def look_up(part: slice) -> None:
            places = xp.minimum(xp.searchsorted(used, X.columns[part]), len(used) - 1)
            numbers[part] = xp.where(used.take(places) == X.columns[part], places, len(used))

        self.backend.each(look_up, self.backend.chunks(len(numbers), 32) if len(used) else [])
        return numbers

    def frequencies(self, numbers: Array) -> Array:
        """Count the entries in each column."""
        xp = self.backend.xp
        counts, step = xp.zeros(self.count, np.int64), max(self.count, LIGHT, len(numbers) // 8)
        for start in range(0, len(numbers), step):  # `bincount` copies what it is given.
            counts += xp.bincount(numbers[start : start + step], minlength=self.count)
        return counts


def starts_of(backend: Backend, lengths: Array) -> Array:
    """Return where each of some rows starts when they are laid end to end, and their end."""
    starts = backend.xp.zeros(len(lengths) + 1, np.int64)
    starts[1:] = backend.xp.cumsum(lengths, dtype=np.int64)
    return starts


def _copy_leading(at: int, sources: Array, numbers: Array, starts: Array, out: Array) -> None:
    shift = sources[at] - starts[at]
    for entry in range(starts[at], starts[at + 1]):
        out[entry] = numbers[entry + shift]


def leading_entries(backend: Backend, numbers: Array, sources: Array, starts: Array) -> Array:
    """Lay stretches of `numbers`, which begin at `sources`, end to end at these `starts`."""
    out = backend.xp.empty(int(starts[-1]), numbers.dtype)
    arguments = sources, numbers, starts, out
    backend.launch(_copy_leading, len(starts) - 1, *arguments, grain=LIGHT // 16)
    return out
