"""The prefix index of sparse rows, whose work follows the pairs that share a rare column.

Only prefixes are listed and looked up; see `ranked_rows`. This is the all-pairs search of Bayardo
et al., with the bound by lengths of L2AP (Anastasiu and Karypis) but without its accumulators. A
candidate passes four tests, each costlier than the one before: the lengths of the two rests, the
part of the query's rest that the candidate can have, a merge of the rows, and the formula.
"""

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import (
    Lanes,
    at_most,
    cast_like,
    device,
    double,
    has_bits,
    larger,
    load,
    magnitude,
    prefetch,
    record,
    rolled_range,
    teamwork,
    zero_lanes,
)
from gpudbscan._metrics import Csr
from gpudbscan._metrics.arithmetic import signed
from gpudbscan._metrics.contract import FLOAT32_ROUNDOFF, Metric, SparseForm

from ..contract import Index, NeighbourVisitor, Order, Search
from ..grouping import leading_entries, starts_of
from ..neighbour_rule import NOT_NEAR, Rule, neighbour_rule
from .columns import Columns
from .lists import (
    Costs,
    Lists,
    ListSearch,
    ListSelection,
    invert,
    padded_order,
    prefetch_list,
    read_list,
    word_offset,
)
from .ranked_rows import RankedRows, Ranking, may_be_neighbours

#: The peak bytes for one entry of a prefix, without its signature.
POSTING_BYTES = 20
#: The screen looks up so many entries before it looks whether any posting can still be near.
_ENTRIES_PER_LOOK = 8
#: With more pairs for each row, searching again is quicker than storing them: a count then ends
#: early, and a search for clusters merges no rows that are already joined.
_PAIRS_WORTH_STORING = 3


def signature_words(length: float) -> int:
    """Return the words in the signatures of rows of this mean length: 4 to 8 bits for an entry."""
    return min(max(1 << int(length / 8).bit_length(), 2), 16)


@record
class Postings:
    """What is kept beside each posting, in float32, of its row from that column on."""

    #: The size of the whole row, its term in this column, and the `reach` of the entries after it.
    sizes: Array
    terms: Array
    reaches: Array
    #: A Bloom filter of the columns after it. Each sets two bits in one of the `words`.
    signatures: Array
    words: int

    def word_of(self, rank: int) -> int:
        return rank & (self.words - 1)


@device
def _bits_of(rank: int) -> int:
    """Return the two bits that a column sets in its word of a signature."""
    code = rank * 0x9E3779B1
    return signed((1 << ((code >> 27) & 31)) | (1 << ((code >> 22) & 31)))


def _post_prefix(
    j: int, rows: RankedRows, offsets: Array, places: Array, lists: Lists, out: Postings
) -> None:
    """Write a reference into the lists of its prefix, going backwards once for each word."""
    start = int(rows.starts[j])
    for word in rolled_range(out.words):
        entry = int(rows.starts[j + 1])
        rest = 0.0
        signature = 0
        while entry > start:
            entry -= 1
            if entry - start < rows.prefixes[j]:
                at = int(places[offsets[j] + entry - start])
                out.signatures[word_offset(at, word, out.words)] = signature
                if word == 0:
                    lists.positions[at] = j
                    out.sizes[at] = rows.size(j)
                    out.terms[at] = rows.terms[entry]
                    out.reaches[at] = rows.bound.reach(rest)
            rank = int(rows.ranks[entry])
            rest += rows.mass(entry)
            signature |= _bits_of(rank) * int(out.word_of(rank) == word) * int(rank != rows.last)


@record
class PrefixMatcher:
    """A `Matcher`, whose probe is an entry of the query's prefix, noted with the mass after it."""

    lists: Lists
    postings: Postings
    queries: RankedRows
    references: RankedRows
    #: The input row at each position of both sides, as the `rule` needs it.
    query_rows: Array
    reference_rows: Array
    rule: Rule

    def prefetch(self, at: int) -> None:
        prefetch(self.postings.sizes, at)
        prefetch(self.postings.terms, at)
        prefetch(self.postings.reaches, at)
        for word in range(self.postings.words):
            prefetch(self.postings.signatures, word_offset(at, word, self.postings.words))

    def lacking(self, i: int, probe: int, at: int) -> Lanes:
        """Return half of what the postings still have to share with a query after this column."""
        bound = self.queries.bound
        own = self.queries.terms[probe]
        terms = load(self.postings.terms, at, self.lists.width)
        half = cast_like(own, 0.5)
        own_size = cast_like(own, self.queries.size(i))
        sizes = load(self.postings.sizes, at, self.lists.width) + own_size
        needed = sizes * (half * bound.keep) - half * bound.fixed
        if bound.squares:
            return needed - terms * own
        return larger(needed - magnitude(terms), needed - abs(own))

    def can_supply(self, lacking: Lanes, common: Lanes, at: int, unit: float) -> int:
        """Return the mask of the postings that can share so much with a `common` mass.

        Masses are multiplied by `unit` before each other, so that the product stays in float32.
        """
        reaches = load(self.postings.reaches, at, self.lists.width)
        if self.queries.bound.squares:
            wanted = larger(lacking, zero_lanes(self.postings.reaches, self.lists.width)) * unit
            return at_most(wanted * wanted - (common * unit) * (reaches * reaches * unit), 0.0)
        return at_most(larger(lacking - reaches, lacking - common), 0.0)

    def screen(self, i: int, probe: int, rest: float, at: int, wanted: int, limit: float) -> int:
        """Look the query's later entries up in the signatures, until no posting has enough."""
        rows = self.queries
        postings = self.postings
        width = self.lists.width
        lacking = self.lacking(i, probe, at)
        common = zero_lanes(postings.reaches, width)
        unit = cast_like(rows.bound.keep, 1.0 / max(rows.size(i), 1.0))
        # Each addition to `common` can lose this much, which therefore stays in the rest.
        rounding = FLOAT32_ROUNDOFF * rest
        start = probe + 1
        end = int(rows.starts[i + 1]) - 1
        while True:
            unseen = cast_like(rows.bound.keep, max(rest, 0.0))
            wanted &= self.can_supply(lacking, common + unseen, at, unit)
            if not wanted or start >= end:
                return wanted
            for entry in rolled_range(start, min(start + _ENTRIES_PER_LOOK, end)):
                rank = int(rows.ranks[entry])
                offset = word_offset(at, postings.word_of(rank), postings.words)
                found = has_bits(load(postings.signatures, offset, width), _bits_of(rank))
                common = common + found * cast_like(rows.bound.keep, rows.mass(entry))
                rest -= rows.mass(entry) - rounding
            start += _ENTRIES_PER_LOOK

    def distance_if_first(self, i: int, probe: int, j: int, at: int) -> float:
        sizes = self.queries.size(i) + double(self.postings.sizes[at])
        rank = int(self.queries.ranks[probe])
        if not may_be_neighbours(self.queries, i, self.references, j, sizes, rank):
            return NOT_NEAR
        return self.rule.distance_if_near(int(self.query_rows[i]), int(self.reference_rows[j]))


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
        prefetch_list(matcher, int(rows.ranks[probe]))
    rest = rows.masses[i]
    for probe in range(start, stop):
        rest = max(rest - rows.mass(probe), 0.0)
        if read_list(visitor, matcher, selection, i, int(rows.ranks[probe]), probe, rest):
            return


class PrefixIndex(Index[Csr]):
    """For each column, the rows that have it in their prefix."""

    engine = "sparse"

    def __init__(
        self,
        metric: Metric,
        form: SparseForm,
        columns: Columns,
        ranking: Ranking,
        ranked: RankedRows,
        order: Order,
        cost: float,
    ) -> None:
        """Index ranked rows. `cost` is the nanoseconds that one query is expected to take."""
        self.backend = backend = ranking.backend
        self.metric, self.form, self.columns, self.ranking = metric, form, columns, ranking
        self.ranked, self.order, self.cost = ranked, order, cost
        offsets = starts_of(backend, ranked.prefixes)
        prefixes = leading_entries(backend, ranked.ranks, ranked.starts, offsets)
        self.lists, places = invert(backend, prefixes, ranked.last + 1)
        del prefixes
        xp, size = backend.xp, len(self.lists.positions)
        words = signature_words(len(ranked.ranks) / order.count)
        sizes, terms, reaches = xp.zeros((3, size), np.float32)
        self.postings = Postings(sizes, terms, reaches, xp.zeros(size * words, np.int32), words)
        arguments = ranked, offsets, places, self.lists, self.postings
        backend.launch(_post_prefix, order.count, *arguments, grain=4096)

    def search(self, eps: float, queries: Csr | None = None) -> Search:
        order, ranked, form = self.order, self.ranked, self.form
        if queries is not None:
            order = padded_order(self.backend, queries.shape[0])
            form = self.metric.sparse_form(self.backend, queries, eps)
            numbers = self.columns.numbers(queries)
            ranked = self.ranking.rank(queries, form, numbers, order.unpadded_rows)
        formula = self.metric.sparse_formula(form.stored, self.form.stored)
        rule = neighbour_rule(self.backend, formula, eps, None)
        matcher = PrefixMatcher(
            self.lists, self.postings, ranked, self.ranked, order.rows, self.order.rows, rule
        )
        costs = Costs(self.cost, _PAIRS_WORTH_STORING)
        return ListSearch(self, eps, order, probe_prefix, matcher, costs)
