"""The references or the queries of the sparse engine, with a number for each of their columns."""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend, bincount
from gpudbscan._metrics.sparse import Csr, SparseForm, SparseFormula, sparse_form

from ..grouping import bisect
from ..neighbour_rule import Rule, neighbour_rule
from .lists import padded_order

#: So many columns cost less than finding out which are in use.
_FEW_COLUMNS = 1 << 15


class SparseSide:
    """Where most columns are unused, only the references' get a number of their own.

    All others then share the last, so that they take no time or memory.
    """

    def __init__(
        self, backend: Backend, X: Csr, form: SparseForm, rows: Array | None, used: Array | None
    ) -> None:
        """Take some `rows` of X, or all, and the references' `used_columns`."""
        self.backend, self.X, self.form, self.used = backend, X, form, used
        self.order = padded_order(backend, X.shape[0], rows)
        #: How many numbers there are, and that of each entry.
        self.columns = X.shape[1] if used is None else len(used) + 1
        self.numbers = X.columns if used is None else _places(backend, used, X.columns)

    def queries(self, X: Csr | None, eps: float) -> tuple["SparseSide", Rule]:
        """Return new rows, or else these, as the queries of these references, and their rule."""
        backend, side = self.backend, self
        if X is not None:
            form = sparse_form(backend, self.form.kind, X, eps)
            side = SparseSide(backend, X, form, None, self.used)
        return side, neighbour_rule(backend, SparseFormula(side.form, self.form), eps, None)

    def frequencies(self) -> Array:
        """Count the entries in each column."""
        counts, numbers = self.backend.xp.zeros(self.columns, np.int64), self.numbers
        step = max(self.columns, LIGHT, len(numbers) // 8)
        for start in range(0, len(numbers), step):  # `bincount` copies what it is given.
            counts += bincount(numbers[start : start + step], None, self.columns)
        return counts


def used_columns(backend: Backend, X: Csr) -> Array | None:
    """Return the columns that have entries, or None if there are too few others to matter."""
    if X.shape[1] <= len(X.columns) // 8 + _FEW_COLUMNS:
        return None
    ordered = backend.xp.sort(X.columns)
    return backend.xp.concatenate([ordered[:1], ordered[1:][ordered[1:] > ordered[:-1]]])


def _find_place(entry: int, used: Array, count: int, columns: Array, places: Array) -> None:
    place = bisect(used, 0, count, columns[entry])
    places[entry] = place if place < count and used[place] == columns[entry] else count


def _places(backend: Backend, used: Array, columns: Array) -> Array:
    places = backend.xp.empty_like(columns)
    backend.launch(_find_place, len(columns), used, len(used), columns, places, grain=LIGHT // 8)
    return places
