"""The prefix index of sparse rows, whose work follows the pairs that share a rare column.

Only the prefixes of `overlap.py` are listed and looked up. This is the all-pairs search of Bayardo
et al., with the bound by lengths of L2AP (Anastasiu and Karypis) but without its accumulators.
A candidate passes four tests, each costlier than the one before: the lengths of the two rests,
the part of the query's rest that the candidate can have, a merge of the rows, and the formula.
"""

from gpudbscan._backends import Array
from gpudbscan._backends.language import (
    Lanes,
    at_most,
    cast_like,
    device,
    double,
    has_bits,
    larger,
    record,
    rolled_range,
    teamwork,
    zero_lanes,
)
from gpudbscan._metrics import Csr
from gpudbscan._metrics.arithmetic import signed
from gpudbscan._metrics.contract import FLOAT32_ROUNDOFF

from ..contract import Index, NeighbourVisitor, Order, Search
from ..neighbour_rule import NOT_NEAR, Rule
from .lists import Lists, ListSearch, ListSelection, read_list
from .overlap import OverlapBound, cut_prefixes, overlap_bound
from .ranked_rows import RankedRows, Ranking, invert_prefixes

#: The values of a posting: its row's size, its term in this column, and the `reach` of the entries
#: after that. Its words are a *signature*: a Bloom filter of those entries' columns.
_SIZE, _TERM, _REACH = _VALUES = range(3)
#: The screen looks up so many entries before it looks whether any posting can still be near.
_ENTRIES_PER_LOOK = 8
#: With more pairs for each row, searching again is quicker than storing them: a count then ends
#: early, and a search for clusters merges no rows that are already joined.
_PAIRS_WORTH_STORING = 3


def _signature_words(ranked: RankedRows) -> int:
    """Return the words in each signature: 4 to 8 bits for an entry of a row of mean length."""
    length = len(ranked.ranks) / len(ranked.rows)
    return min(max(1 << int(length / 8).bit_length(), 2), 16)


def posting_bytes(ranked: RankedRows) -> int:
    """Return the peak bytes for one entry of a prefix."""
    return 20 + 4 * _signature_words(ranked)


@device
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
                found = has_bits(
                    lists.word_lanes(at, rank & (lists.word_count - 1)), _bits_of(rank)
                )
                common = common + found * cast_like(self.bound.keep, rows.mass(entry))
                rest -= rows.mass(entry) - rounding
            start += _ENTRIES_PER_LOOK

    def distance_if_first(self, i: int, probe: int, j: int, at: int) -> float:
        sizes = self.queries.size(i) + double(self.lists.values[self.lists.value_at(at, _SIZE)])
        rank = int(self.queries.ranks[probe])
        if not self.bound.may_be_neighbours(self.queries, i, self.references, j, sizes, rank):
            return NOT_NEAR
        return self.rule.distance_if_near(int(self.queries.rows[i]), int(self.references.rows[j]))


@teamwork
def probe_prefix(
    i: int,
    visitor: NeighbourVisitor,
    matcher: PrefixMatcher,
    selection: ListSelection,
    queries: Array,
) -> None:
    """Report a query's neighbours in the lists of its prefix."""
    if not queries[i]:
        return
    rows = matcher.queries
    start = int(rows.starts[i])
    stop = start + int(rows.prefixes[i])
    for probe in range(start, stop):
        matcher.lists.prefetch(int(rows.ranks[probe]))
    rest = rows.masses[i]
    for probe in range(start, stop):
        rest = max(rest - rows.mass(probe), 0.0)
        if read_list(visitor, matcher, selection, i, int(rows.ranks[probe]), probe, rest):
            return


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
        return ListSearch(self, eps, order, probe_prefix, matcher, self.cost, _PAIRS_WORTH_STORING)
