"""How much neighbours must share, and the prefixes that follow from that.

With their rarest columns first, two rows can share only what the mass of the rest of each allows,
from their first common column on. A row's prefix is the entries whose rest is large enough for
some partner: the first common column of two neighbours lies in both their prefixes.
"""

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import device, double, record

from .ranked_rows import UNDERFLOW, RankedRows, Ranking

#: Terms are stored, and bounds compared, in float32. That moves a mismatch by less than 2**-20 of
#: the sizes, and the formula's rounding by less than 2**-19 in rows of up to 2**31 entries.
_ROUNDING = 2.0**-18
#: Nanoseconds on one core: for a list, for a candidate, and for each entry of a merge.
_PROBE_COST, _CANDIDATE_COST, _MERGE_COST = 500, 6, 2
#: Signatures stop most candidates among rows much shorter than this.
_SIGNATURE_LENGTH = 48


@record
class OverlapBound:
    """Neighbours whose sizes add up to `sizes` share at least `keep * sizes - fixed`."""

    #: Both float32.
    keep: float
    fixed: float

    def allows(self, rows: RankedRows, mass: float, other_mass: float, sizes: float) -> bool:
        """Tell whether two rows may be neighbours if they share only entries of these masses."""
        shared = (
            rows.reach(mass) * rows.reach(other_mass) if rows.squared else min(mass, other_mass)
        )
        return 2.0 * shared >= double(self.keep) * sizes - double(self.fixed)

    def is_in_prefix(self, rows: RankedRows, rest: float, size: float) -> bool:
        """Tell whether a row could have a neighbour that shares only entries of this mass.

        The best such neighbour holds nothing but those entries, scaled to suit.
        """
        keep = double(self.keep)
        partner = max(rest / (keep * keep) if rows.squared else rest, rows.least_size)
        return self.allows(rows, rest, partner, size + partner)

    def may_be_neighbours(
        self, left: RankedRows, i: int, right: RankedRows, j: int, sizes: float, rank: int
    ) -> bool:
        """Tell whether two rows may be neighbours, and have no common column of a lower rank.

        Rare columns mostly weigh the most, so the merge of unrelated rows ends early.
        """
        allowed = (1.0 - double(self.keep)) * sizes + double(self.fixed)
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
            allowed -= left.mass_of(gap)
            a += in_left
            b += in_right
        return False


def overlap_bound(ranking: Ranking, eps: float) -> OverlapBound:
    keep = max(1 - ranking.tolerance.share(eps) - _ROUNDING, 0.0)
    fixed = min(ranking.tolerance.fixed(eps), 1e30) * (1 + _ROUNDING) + UNDERFLOW
    return OverlapBound(*np.array([keep, fixed], np.float32))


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


def _cut_prefix(i: int, rows: RankedRows, bound: OverlapBound) -> None:
    start = int(rows.starts[i])
    end = int(rows.starts[i + 1]) - 1
    _sort_by_rank(rows, start, end)
    rest = 0.0
    while end > start and not bound.is_in_prefix(rows, rest, rows.size(i)):
        end -= 1
        rest += rows.mass(end)
    rows.prefixes[i] = end + 1 - start


def cut_prefixes(ranking: Ranking, rows: RankedRows, eps: float) -> None:
    """Sort each row by rank, and find its prefix."""
    bound, grain = overlap_bound(ranking, eps), ranking.grain // 4 + 1
    ranking.backend.launch(_cut_prefix, len(rows.rows), rows, bound, grain=grain)


def _count_false_candidates(
    pair: int, rows: RankedRows, bound: OverlapBound, count: int, found: Array
) -> None:
    """Count the lists in which two rows that are not neighbours would pass the screen.

    Neighbours cost little, since a large cluster is skipped.
    """
    i = pair // count
    j = pair - i * count
    sizes = rows.size(i) + rows.size(j)
    if j >= i or bound.may_be_neighbours(rows, i, rows, j, sizes, 0):
        return
    a = int(rows.starts[i])
    b = int(rows.starts[j])
    left = rows.masses[i]
    right = rows.masses[j]
    while bound.allows(rows, left, right, sizes):
        lead = int(rows.ranks[a]) - int(rows.ranks[b])
        found[pair] += int(lead == 0)
        if min(rows.ranks[a], rows.ranks[b]) == rows.last:
            return
        left -= rows.mass(a) * int(lead <= 0)
        right -= rows.mass(b) * int(lead >= 0)
        a += int(lead <= 0)
        b += int(lead >= 0)


def cost_with_prefixes(ranking: Ranking, sample: RankedRows, eps: float, references: int) -> float:
    """Estimate the nanoseconds that one query takes."""
    backend, count = ranking.backend, len(sample.rows)
    cut_prefixes(ranking, sample, eps)
    found, bound = backend.xp.zeros(count * count, np.int32), overlap_bound(ranking, eps)
    backend.launch(_count_false_candidates, len(found), sample, bound, count, found)
    candidates = references * 2 * int(found.sum()) / len(found)
    length = len(sample.ranks) / count
    merge = _MERGE_COST * length * min(length / _SIGNATURE_LENGTH, 1)
    return _PROBE_COST * float(sample.prefixes.mean()) + candidates * (_CANDIDATE_COST + merge)
