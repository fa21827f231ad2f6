"""Sparse rows with their rarest columns first, and the bound that cuts a prefix off each.

An entry's *mass* is its term's square, or its magnitude, and a row's *size* is the sum of those.
The mismatch of two rows is their two sizes less what they *share* in the columns that both have.
So neighbours must share enough, and from their first common column on they can share only what
the mass of the *rest* of each row allows. A row's *prefix* is the entries whose rest is large
enough for some partner: the first common column of two neighbours lies in both their prefixes.
"""

from typing import Any

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import device, double, record, sqrt
from gpudbscan._metrics.sparse import SparseForm

from ..grouping import starts_of
from .sparse_side import SparseSide

#: Terms are stored, and bounds compared, in float32. That moves a mismatch by less than 2**-20 of
#: the sizes, and the formula's rounding by less than 2**-19 in rows of up to 2**31 entries.
_ROUNDING = 2.0**-18
#: Clipping only shortens distances, and keeps masses within float32. `_UNDERFLOW` covers its
#: other end.
_LARGEST_TERM, _UNDERFLOW = 1e14, 1e-28


@record
class OverlapBound:
    """Neighbours whose sizes add up to `sizes` share at least `keep * sizes - fixed`."""

    #: Both float32.
    keep: Any
    fixed: Any
    #: As in `SparseForm`.
    least_size: float
    squared: bool

    def mass(self, term: float) -> float:
        return term * term if self.squared else abs(term)

    def reach(self, mass: float) -> float:
        """Return the length, in the 2-norm or the 1-norm, of entries with this mass."""
        return sqrt(max(mass, 0.0)) if self.squared else mass

    def allows(self, reach: float, other_reach: float, sizes: float) -> bool:
        """Tell whether two rows may be neighbours if they share only entries of these lengths."""
        shared = 2.0 * (reach * other_reach if self.squared else min(reach, other_reach))
        return shared >= double(self.keep) * sizes - double(self.fixed)

    def is_in_prefix(self, rest: float, size: float) -> bool:
        """Tell whether a row could have a neighbour that shares only entries of this mass.

        The best such neighbour holds nothing but those entries, scaled to suit.
        """
        keep = double(self.keep)
        partner = max(rest / (keep * keep) if self.squared else rest, self.least_size)
        return self.allows(self.reach(rest), self.reach(partner), size + partner)


@record
class RankedRows:
    """Rows by position. Each ends in an entry of no mass, in a column of the highest rank.

    All rows have that *last* column, so it is the first common one of rows that have no other.
    """

    #: Compressed sparse rows, with the rank of each column in place of its number.
    ranks: Array
    terms: Array
    starts: Array
    last: int
    #: For each row, the sum of its masses, and the number of entries in its prefix.
    masses: Array
    prefixes: Array
    bound: OverlapBound

    def mass(self, entry: int) -> float:
        return self.bound.mass(double(self.terms[entry]))

    def size(self, i: int) -> float:
        return max(self.masses[i], self.bound.least_size)


@device
def may_be_neighbours(
    left: RankedRows, i: int, right: RankedRows, j: int, sizes: float, rank: int
) -> bool:
    """Tell whether two rows may be neighbours, and have no common column of a lower rank.

    Rare columns mostly weigh the most, so the merge of unrelated rows ends early.
    """
    allowed = (1.0 - double(left.bound.keep)) * sizes + double(left.bound.fixed)
    a = int(left.starts[i])
    b = int(right.starts[j])
    while allowed >= 0.0:
        first = int(left.ranks[a])
        second = int(right.ranks[b])
        if int(first == second) & (int(first < rank) | int(first == left.last)):
            return first >= rank
        in_left = int(first <= second)
        in_right = int(second <= first)
        gap = double(left.terms[a]) * in_left - double(right.terms[b]) * in_right
        allowed -= left.bound.mass(gap)
        a += in_left
        b += in_right
    return False


@device
def _sort_by_rank(rows: RankedRows, start: int, stop: int) -> None:
    """Shell's sort, which needs no scratch and is an insertion sort on short rows."""
    step = 1
    while 9 * step < stop - start:
        step = 3 * step + 1
    while step:
        for entry in range(start + step, stop):
            rank = rows.ranks[entry]
            term = rows.terms[entry]
            hole = entry
            while hole - step >= start and rows.ranks[hole - step] > rank:
                rows.ranks[hole] = rows.ranks[hole - step]
                rows.terms[hole] = rows.terms[hole - step]
                hole -= step
            rows.ranks[hole] = rank
            rows.terms[hole] = term
        step = step // 3


def _rank_row(
    i: int, rows: Array, form: SparseForm, numbers: Array, ranks: Array, out: RankedRows
) -> None:
    """Copy a row with its columns ranked, sort it, and find its mass and its prefix."""
    row = int(rows[i])
    start = int(out.starts[i])
    end = int(out.starts[i + 1]) - 1
    shift = int(form.starts[row]) - start
    mass = 0.0
    for entry in range(start, end):
        out.ranks[entry] = ranks[numbers[entry + shift]]
        out.terms[entry] = max(min(form.term(row, entry + shift), _LARGEST_TERM), -_LARGEST_TERM)
        mass += out.mass(entry)
    out.ranks[end] = out.last
    out.terms[end] = 0.0
    out.masses[i] = mass
    _sort_by_rank(out, start, end)
    rest = 0.0
    while end > start and not out.bound.is_in_prefix(rest, out.size(i)):
        end -= 1
        rest += out.mass(end)
    out.prefixes[i] = end + 1 - start


class Ranking:
    """What orders and cuts the rows of both sides alike."""

    def __init__(self, references: SparseSide, frequencies: Array, eps: float) -> None:
        xp, form = references.backend.xp, references.form
        #: For each column number, its place from the rarest on.
        self.ranks = xp.empty(len(frequencies), np.int32)
        self.ranks[xp.argsort(frequencies)] = xp.arange(len(frequencies), dtype=np.int32)
        keep = np.float32(max(1 - form.tolerance.share(eps) - _ROUNDING, 0.0))
        fixed = np.float32(min(form.tolerance.fixed(eps), 1e30) * (1 + _ROUNDING) + _UNDERFLOW)
        self.bound = OverlapBound(keep, fixed, form.least_size, form.squared)

    def rank(self, side: SparseSide, rows: Array) -> RankedRows:
        """Rank some of a side's input rows."""
        backend, xp, count = side.backend, side.backend.xp, len(rows)
        starts = starts_of(backend, xp.diff(side.X.starts).take(rows) + 1)
        entries = int(starts[-1])
        ranked = RankedRows(
            ranks=xp.empty(entries, np.int32),
            terms=xp.empty(entries, np.float32),
            starts=starts,
            last=len(self.ranks),
            masses=xp.empty(count),
            prefixes=xp.empty(count, np.int32),
            bound=self.bound,
        )
        arguments = rows, side.form, side.numbers, self.ranks, ranked
        backend.launch(_rank_row, count, *arguments, grain=side.X.grain // 4 + 1)
        return ranked
