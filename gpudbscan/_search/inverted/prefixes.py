"""The prefix index of sparse rows, whose work follows the pairs that share a rare column.

With their rarest columns first, two rows can share only what the mass of the rest of each allows,
from their first common column on. A row's prefix is the entries whose rest is large enough for
some partner: the first common column of two neighbours lies in both their prefixes.

Only the prefixes are listed and looked up. This is the all-pairs search of Bayardo et al.,
with the bound by lengths of L2AP (Anastasiu and Karypis) but without its accumulators.
A candidate passes four tests, each costlier than the one before: the lengths of the two rests,
the part of the query's rest that the candidate can have, a merge of the rows, and the formula.
"""

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import cast_like, double, record, rolled_range
from gpudbscan._backends.simd import Lanes, at_most, has_bits, larger, zero_lanes
from gpudbscan._metrics import Csr
from gpudbscan._metrics.arithmetic import signed
from gpudbscan._metrics.contract import FLOAT32_ROUNDOFF

from ..contract import Index, Order, Search
from ..neighbour_rule import NOT_NEAR, Rule
from .lists import Lists, ListScan, ListSearch
from .ranked_rows import UNDERFLOW, RankedRows, Ranking, invert_prefixes

#: Terms are stored, and bounds compared, in float32. That moves a mismatch by less than 2**-20 of
#: the sizes, and the formula's rounding by less than 2**-19 in rows of up to 2**31 entries.
_ROUNDING = 2.0**-18
#: Nanoseconds on one core: for a list, for a candidate, and for each entry of a merge.
_PROBE_COST, _CANDIDATE_COST, _MERGE_COST = 500, 6, 2
#: Signatures stop most candidates among rows much shorter than this.
_SIGNATURE_LENGTH = 48
#: The values of a posting: its row's size, its term in this column, and the `reach` of the entries
#: after that. Its words are a *signature*: a Bloom filter of those entries' columns.
_SIZE, _TERM, _REACH = _VALUES = range(3)
#: The screen looks up so many entries before it looks whether any posting can still be near.
_ENTRIES_PER_LOOK = 8
#: With more pairs for each row, searching again is quicker than storing them: a count then ends
#: early, and a search for clusters merges no rows that are already joined.
_PAIRS_WORTH_STORING = 3


@record
class OverlapBound:
    """Neighbours whose sizes add up to `sizes` share at least `keep * sizes - fixed`."""

    #: Both float32.
    keep: float
    fixed: float

    def allows(self, rows: RankedRows, mass: float, other_mass: float, sizes: float) -> bool:
        """Tell whether two rows may be neighbours if they share only entries of these masses."""
        smaller = min(mass, other_mass)
        shared = rows.reach(mass) * rows.reach(other_mass) if rows.squared else smaller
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


def _signature_words(ranked: RankedRows) -> int:
    """Return the words in each signature: 4 to 8 bits for an entry of a row of mean length."""
    length = len(ranked.ranks) / len(ranked.rows)
    return min(max(1 << int(length / 8).bit_length(), 2), 16)


def posting_bytes(ranked: RankedRows) -> int:
    """Return the peak bytes for one entry of a prefix."""
    return 20 + 4 * _signature_words(ranked)


def _bits_of(rank: int) -> int:
    """Return the two bits that a column sets in its word of a signature."""
    code = rank * 0x9E3779B1
    return signed((1 << ((code >> 27) & 31)) | (1 << ((code >> 22) & 31)))


def _post_prefix(j: int, rows: RankedRows, offsets: Array, places: Array, lists: Lists) -> None:
    """Write a reference into the lists of its prefix, going backwards once for each word."""
    start = int(rows.starts[j])
    for word in rolled_range(lists.word_count):
        entry = int(rows.starts[j + 1])
        rest = 0.0
        signature = 0
        while entry > start:
            entry -= 1
            if entry - start < rows.prefixes[j]:
                at = int(places[offsets[j] + entry - start])
                lists.words[lists.word_at(at, word)] = signature
                if word == 0:
                    lists.positions[at] = j
                    lists.values[lists.value_at(at, _SIZE)] = rows.size(j)
                    lists.values[lists.value_at(at, _TERM)] = rows.terms[entry]
                    lists.values[lists.value_at(at, _REACH)] = rows.reach(rest)
            rank = int(rows.ranks[entry])
            rest += rows.mass(entry)
            is_here = int(rank & (lists.word_count - 1) == word) & int(rank != rows.last)
            signature |= _bits_of(rank) * is_here


@record
class PrefixMatcher:
    """A `Matcher`, whose probe is an entry of the query's prefix, noted with the mass after it."""

    lists: Lists
    queries: RankedRows
    references: RankedRows
    bound: OverlapBound
    rule: Rule

    def probe(self, scan: ListScan, i: int) -> None:
        rows = self.queries
        start = int(rows.starts[i])
        stop = start + int(rows.prefixes[i])
        for probe in range(start, stop):
            self.lists.prefetch(int(rows.ranks[probe]))
        rest = rows.masses[i]
        for probe in range(start, stop):
            rest = max(rest - rows.mass(probe), 0.0)
            if scan.read_list(i, int(rows.ranks[probe]), probe, rest):
                return

    def lacking(self, i: int, probe: int, at: int) -> Lanes:
        """Return half of what the postings still have to share with a query after this column."""
        own = self.queries.terms[probe]
        terms = self.lists.value_lanes(at, _TERM)
        half = cast_like(own, 0.5)
        own_size = cast_like(own, self.queries.size(i))
        sizes = self.lists.value_lanes(at, _SIZE) + own_size
        needed = sizes * (half * self.bound.keep) - half * self.bound.fixed
        if self.queries.squared:
            return needed - terms * own
        return larger(needed - abs(terms), needed - abs(own))

    def can_supply(self, lacking: Lanes, common: Lanes, at: int, unit: float) -> int:
        """Return the mask of the postings that can share so much with a `common` mass.

        Masses are multiplied by `unit` before each other, so that the product stays in float32.
        """
        reaches = self.lists.value_lanes(at, _REACH)
        if self.queries.squared:
            wanted = larger(lacking, zero_lanes(self.lists.values, self.lists.width)) * unit
            return at_most(wanted * wanted - (common * unit) * (reaches * reaches * unit), 0.0)
        return at_most(larger(lacking - reaches, lacking - common), 0.0)

    def screen(self, i: int, probe: int, rest: float, at: int, wanted: int, limit: float) -> int:
        """Look the query's later entries up in the signatures, until no posting has enough."""
        rows = self.queries
        lists = self.lists
        lacking = self.lacking(i, probe, at)
        common = zero_lanes(lists.values, lists.width)
        unit = cast_like(self.bound.keep, 1.0 / max(rows.size(i), 1.0))
        # Each addition to `common` can lose this much, which therefore stays in the rest.
        rounding = FLOAT32_ROUNDOFF * rest
        start = probe + 1
        end = int(rows.starts[i + 1]) - 1
        while True:
            unseen = cast_like(self.bound.keep, max(rest, 0.0))
            wanted &= self.can_supply(lacking, common + unseen, at, unit)
            if not wanted or start >= end:
                return wanted
            for entry in rolled_range(start, min(start + _ENTRIES_PER_LOOK, end)):
                rank = int(rows.ranks[entry])
                signatures = lists.word_lanes(at, rank & (lists.word_count - 1))
                found = has_bits(signatures, _bits_of(rank))
                common = common + found * cast_like(self.bound.keep, rows.mass(entry))
                rest -= rows.mass(entry) - rounding
            start += _ENTRIES_PER_LOOK

    def distance_if_first(self, i: int, probe: int, j: int, at: int) -> float:
        sizes = self.queries.size(i) + double(self.lists.values[self.lists.value_at(at, _SIZE)])
        rank = int(self.queries.ranks[probe])
        if not self.bound.may_be_neighbours(self.queries, i, self.references, j, sizes, rank):
            return NOT_NEAR
        return self.rule.distance_if_near(int(self.queries.rows[i]), int(self.references.rows[j]))


class PrefixIndex(Index[Csr]):
    """For each column, the rows that have it in their prefix."""

    engine = "sparse"

    def __init__(self, ranking: Ranking, order: Order, ranked: RankedRows, cost: float) -> None:
        """Index rows whose prefixes are cut. A query is expected to take `cost` nanoseconds."""
        self.backend, self.order = backend, order = ranking.backend, order
        self.ranking, self.ranked, self.cost = ranking, ranked, cost
        items = len(_VALUES), _signature_words(ranked)
        self.lists, places, offsets = invert_prefixes(backend, ranked, *items)
        backend.launch(_post_prefix, order.count, ranked, offsets, places, self.lists, grain=4096)

    def search(self, eps: float, queries: Csr | None = None) -> Search:
        ranking, order, form, ranked = self.ranking, self.order, self.ranking.form, self.ranked
        if queries is not None:
            order, form, ranked = ranking.queries(queries)
            cut_prefixes(ranking, ranked, eps)
        bound, rule = overlap_bound(ranking, eps), ranking.rule(form, eps)
        matcher = PrefixMatcher(self.lists, ranked, self.ranked, bound, rule)
        return ListSearch(self, eps, order, matcher, self.cost, _PAIRS_WORTH_STORING)
