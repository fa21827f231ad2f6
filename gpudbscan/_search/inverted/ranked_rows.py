"""Sparse rows as both of their indexes read them, with the columns ranked from the rarest on.

An entry's *mass* is its term's square, or its magnitude, and a row's *size* is the sum of those.
The mismatch of two rows is their two sizes less what they *share* in the columns that both have.
So neighbours must share enough. Each index moves some entries of a row to its front, and lists the
row under the columns of that *prefix*. What the *rest* can share is bounded by its mass.
"""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend, bincount
from gpudbscan._backends.language import INFINITY, double, record, sqrt
from gpudbscan._backends.survey import sample_rows
from gpudbscan._metrics.contract import OF_UNION, Tolerance
from gpudbscan._metrics.sparse import COSINE, EUCLIDEAN, Csr, SparseForm, SparseFormula, sparse_form

from ..contract import Order
from ..grouping import bisect, leading_entries, starts_of
from ..neighbour_rule import Rule, neighbour_rule
from .lists import Lists, invert, padded_order

#: Clipping only shortens distances, and keeps masses within float32. `UNDERFLOW` covers its
#: other end.
_LARGEST_TERM, UNDERFLOW = 1e14, 1e-28
#: So many columns cost less than finding out which are in use.
_FEW_COLUMNS = 1 << 15


@record
class RankedRows:
    """Rows by position. Each ends in an entry of no mass, in a column of the highest rank.

    All rows have that *last* column, so it is the first common one of rows that have no other.
    """

    #: The input row at each position.
    rows: Array
    #: Compressed sparse rows of float32, with the rank of each column in place of its number.
    ranks: Array
    terms: Array
    starts: Array
    last: int
    #: For each row, the sum of its masses, and the number of entries in its prefix.
    masses: Array
    prefixes: Array
    #: Whether a mass is a square.
    squared: bool
    #: A row whose masses add up to less is taken to have this size.
    least_size: float

    def mass_of(self, term: float) -> float:
        return term * term if self.squared else abs(term)

    def mass(self, entry: int) -> float:
        return self.mass_of(double(self.terms[entry]))

    def reach(self, mass: float) -> float:
        """Return the length, in the 2-norm or the 1-norm, of entries with this mass."""
        return sqrt(max(mass, 0.0)) if self.squared else mass

    def size(self, i: int) -> float:
        return max(self.masses[i], self.least_size)


@record
class ColumnRanks:
    """Where most columns are unused, only the references' have a place in `ranks`.

    All others then share the last, so that they take no time or memory.
    """

    ranks: Array
    #: The columns that have a place, and their number, which is 0 if all have.
    used: Array
    count: int

    def of(self, column: int) -> int:
        place = bisect(self.used, 0, self.count, column) if self.count else column
        if place < self.count and self.used[place] != column:
            place = self.count
        return int(self.ranks[place])


def _rank_row(i: int, form: SparseForm, scale: float, ranks: ColumnRanks, out: RankedRows) -> None:
    row = int(out.rows[i])
    end = int(out.starts[i + 1]) - 1
    shift = int(form.starts[row]) - int(out.starts[i])
    gain = scale * form.to_unit(row)
    mass = 0.0
    for entry in range(out.starts[i], end):
        term = form.scaled(row, entry + shift) * gain
        out.ranks[entry] = ranks.of(int(form.columns[entry + shift]))
        out.terms[entry] = max(min(term, _LARGEST_TERM), -_LARGEST_TERM)
        mass += out.mass(entry)
    out.ranks[end] = out.last
    out.terms[end] = 0.0
    out.masses[i] = mass


def _count_entries(backend: Backend, X: Csr) -> tuple[Array, Array]:
    """Return the `used` columns of `ColumnRanks`, and the number of entries for each place."""
    xp, entries = backend.xp, len(X.columns)
    if X.shape[1] > entries // 8 + _FEW_COLUMNS:
        used, counts = xp.unique(X.columns if entries else xp.zeros(1, int), return_counts=True)
        return used, xp.concatenate([counts, xp.zeros(1, np.int64)])
    counts, step = xp.zeros(X.shape[1], np.int64), max(X.shape[1], LIGHT, entries // 8)
    for start in range(0, entries, step):  # `bincount` copies what it is given.
        counts += bincount(X.columns[start : start + step], None, len(counts))
    return X.columns[:0], counts


class Ranking:
    """What ranks and scales the references, and their queries alike."""

    def __init__(self, backend: Backend, X: Csr, form: SparseForm, eps: float) -> None:
        xp, self.backend, self.form, self.grain = backend.xp, backend, form, X.grain
        used, counts = _count_entries(backend, X)
        by_rank = xp.argsort(counts)
        ranks = xp.empty(len(counts), np.int32 if len(counts) < 2**31 else np.int64)
        ranks[by_rank] = xp.arange(len(counts))
        self.columns = ColumnRanks(ranks, used, len(used))
        #: For each rank, the share of the references that have its column.
        self.shares = (counts.take(by_rank) / X.shape[0]).astype(np.float32)
        # Under cosine the terms are those of unit rows, which differ by twice their distance.
        self.scale, self.tolerance = 1.0, Tolerance(2.0, squared=False, of_union=False)
        if form.kind <= EUCLIDEAN:  # The terms are scaled so that eps, or a usual one, is near 1.
            if eps == INFINITY:
                sample = np.abs(backend.to_host(sample_rows(backend, X.values, 64)).astype(float))
                eps = float(np.median(sample[sample > 0])) if sample.any() else 1.0
            self.scale = 1 / min(max(eps, 1e-300), 1e300)
            self.tolerance = Tolerance(self.scale, squared=form.kind == EUCLIDEAN, of_union=False)
        elif form.kind != COSINE:
            self.tolerance = OF_UNION

    def rank(self, form: SparseForm, rows: Array) -> RankedRows:
        """Copy some input rows. Their prefixes are left to the index."""
        xp, ranks = self.backend.xp, self.columns.ranks
        starts = starts_of(self.backend, xp.diff(form.starts).take(rows) + 1)
        entries = int(starts[-1])
        ranked = RankedRows(
            rows=rows,
            ranks=xp.empty(entries, ranks.dtype),
            terms=xp.empty(entries, np.float32),
            starts=starts,
            last=len(ranks),
            masses=xp.empty(len(rows)),
            prefixes=xp.empty(len(rows), np.int32),
            squared=form.kind in (EUCLIDEAN, COSINE),
            least_size=float(form.kind == COSINE),  # So a zero row is as far from all as any other.
        )
        arguments = form, self.scale, self.columns, ranked
        self.backend.launch(_rank_row, len(rows), *arguments, grain=self.grain)
        return ranked

    def queries(self, X: Csr) -> tuple[Order, SparseForm, RankedRows]:
        order = padded_order(self.backend, X.shape[0])
        form = sparse_form(self.backend, self.form.kind, X)
        return order, form, self.rank(form, order.unpadded_rows)

    def rule(self, queries: SparseForm, eps: float) -> Rule:
        return neighbour_rule(self.backend, SparseFormula(queries, self.form), eps, None)


def invert_prefixes(
    backend: Backend, ranked: RankedRows, values: int, words: int
) -> tuple[Lists, Array, Array]:
    """Return what `invert` does for the prefixes, and where each row's places start."""
    offsets = starts_of(backend, ranked.prefixes)
    sources = ranked.ranks, ranked.starts, offsets
    return *invert(
        backend, leading_entries(backend, *sources), ranked.last + 1, values, words
    ), offsets
