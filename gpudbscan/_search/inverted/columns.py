"""Numbering the columns of sparse rows, so that unused ones take no time or memory."""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend, bincount
from gpudbscan._metrics import Csr

#: So many columns cost less than finding out which are in use.
_FEW_COLUMNS = 1 << 15


class Columns:
    """A number for each column of the references."""

    def __init__(self, backend: Backend, X: Csr) -> None:
        self.backend, self.used = backend, None
        #: How many numbers there are, and how many columns X has.
        self.count = self.width = X.shape[1]
        if self.count > len(X.columns) // 8 + _FEW_COLUMNS:
            # Only the used columns get a number of their own. All others share the last.
            ordered = backend.xp.sort(X.columns)
            later = ordered[1:][ordered[1:] > ordered[:-1]]
            self.used = backend.xp.concatenate([ordered[:1], later])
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
            counts += bincount(numbers[start : start + step], None, self.count)
        return counts
