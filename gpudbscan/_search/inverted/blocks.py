"""The block engine, for Hamming and Jaccard distances between packed rows.

The columns are cut into *blocks*, and each row is listed under its content in each of them. Rows
that differ in at most `t` columns agree in one of any `t + 1` blocks, so a query reads only its
`t + 1` shortest lists. That steers it around common values. Where those lists would be too long or
too few, it reads instead one that holds all rows of its set. Where single blocks say too little,
rows are listed under pairs of blocks: of `t + 2` blocks, two agree.

Each posting carries its row's size as its one value, and a *sketch* of it: a few words whose
differing bits bound the mismatch from below. They screen a whole chunk in a few operations.
"""

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY, record
from gpudbscan._backends.simd import at_most, differing_bits, zero_lanes
from gpudbscan._metrics import Csr
from gpudbscan._metrics.contract import PackedForm, Tolerance
from gpudbscan._metrics.discrete import Discrete

from ..contract import Dataset, Index, Search
from ..neighbour_rule import NOT_NEAR, Rule, neighbour_rule
from .block_layout import MARGIN, HashedRows, hash_rows, plan_layout, row_grain
from .lists import Lists, ListScan, ListSearch, invert, padded_order

#: In rows of up to this many bits, a tree finds nearest neighbours without looking at all pairs.
_MOST_BITS_FOR_TREES = 32
#: Sparse sets are packed if that takes no more room than a float64 copy of their entries.
_MOST_BITS_PER_ENTRY = 64
#: Nanoseconds to confirm and store a pair.
_PAIR_COST = 150


def pack_for_blocks(
    backend: Backend, metric: Discrete, X: Array | Csr, eps: float
) -> PackedForm | None:
    """Return the rows packed for this engine, or None where another does better."""
    rows, columns = X.shape
    if isinstance(X, Csr):
        compact = rows * columns <= _MOST_BITS_PER_ENTRY * len(X.columns)
        return metric.packed_form(backend, X) if compact else None
    form = metric.packed_form(backend, X)
    return None if eps == INFINITY and form.binary and columns <= _MOST_BITS_FOR_TREES else form


def _post_row(j: int, rows: HashedRows, places: Array, lists: Lists) -> None:
    """Write a reference, with its size and its sketch, into each of its lists."""
    for entry in range(j * rows.lists_per_row, (j + 1) * rows.lists_per_row):
        at = int(places[entry])
        lists.positions[at] = j
        lists.values[lists.value_at(at, 0)] = rows.sizes[j]
        for k in range(lists.word_count):
            lists.words[lists.word_at(at, k)] = rows.sketches[j * lists.word_count + k]


def _choose_lists(i: int, rows: HashedRows, starts: Array, lengths: Array, chosen: Array) -> None:
    """Mark a query's shortest lists, as many as it needs, or else the last one."""
    first = i * rows.lists_per_row
    last = first + rows.lists_per_row - 1
    for probe in range(first, last + 1):
        lengths[probe] = starts[rows.numbers[probe] + 1] - starts[rows.numbers[probe]]
    needed = int(rows.needed[i])
    total = 0
    if needed <= last - first:
        for probe in range(first, last):
            shorter = 0
            for other in range(first, last):
                # Of equally long lists, the earlier counts as the shorter.
                shorter += int(lengths[other] - int(other < probe) < lengths[probe])
            chosen[probe] = shorter < needed
            total += int(lengths[probe]) if shorter < needed else 0
    chosen[last] = needed > last - first or total > lengths[last]


@record
class BlockMatcher:
    """A `Matcher`. A probe indexes `queries.numbers`; its note is eps."""

    lists: Lists
    queries: HashedRows
    references: HashedRows
    #: Which probes to make. If a query's last is marked, its other marks do not count.
    chosen: Array
    tolerance: Tolerance
    #: The most bits of a sketch that one column can change.
    flips: float
    rule: Rule

    def probe(self, scan: ListScan, i: int) -> None:
        rows = self.queries
        last = (i + 1) * rows.lists_per_row - 1
        first = last if self.chosen[last] else i * rows.lists_per_row
        for probe in range(first, last):
            if self.chosen[probe]:
                self.lists.prefetch(int(rows.numbers[probe]))
        for probe in range(first, last + 1):
            number = int(rows.numbers[probe])
            if self.chosen[probe] and scan.read_list(i, number, probe, rows.radii[i]):
                return

    def screen(self, i: int, probe: int, radius: float, at: int, wanted: int, limit: float) -> int:
        lists = self.lists
        differing = zero_lanes(lists.values, lists.width)
        for k in range(lists.word_count):
            own = self.queries.sketches[i * lists.word_count + k]
            differing = differing + differing_bits(lists.word_lanes(at, k), own)
        share = self.tolerance.share(min(radius, limit)) * MARGIN
        fixed = self.tolerance.fixed(min(radius, limit)) * MARGIN * self.flips
        excess = differing - lists.value_lanes(at, 0) * share
        return wanted & at_most(excess, fixed + share * self.queries.sizes[i])

    def distance_if_first(self, i: int, probe: int, j: int, at: int) -> float:
        count = self.queries.lists_per_row
        if probe + 1 < (i + 1) * count:  # The list of the whole set is only ever read alone.
            for earlier in range(i * count, probe):
                number = self.references.numbers[earlier + (j - i) * count]
                if int(self.chosen[earlier]) & int(self.queries.numbers[earlier] == number):
                    return NOT_NEAR
        return self.rule.distance_if_near(int(self.queries.rows[i]), int(self.references.rows[j]))


class BlockIndex(Index[Array | Csr]):
    """For each block, and each content that it can have, a list of the rows that have it."""

    engine = "block"

    def __init__(self, dataset: Dataset, form: PackedForm, eps: float, rows: Array | None) -> None:
        backend, metric, _, sets = dataset
        assert isinstance(metric, Discrete)
        self.backend, self.metric, self.form, self.sets = backend, metric, form, sets
        self.order = padded_order(backend, len(form.words), rows)
        layout, self.cost = plan_layout(dataset, metric.tolerance, form, eps, self.order)
        self.layout = layout
        self.hashed = hash_rows(backend, layout, form.words, self.order.unpadded_rows, eps, sets)
        count = layout.keys * layout.buckets + (1 if sets is None else len(sets.eps))
        self.lists, places = invert(backend, self.hashed.numbers, count, 1, layout.sketch_words)
        arguments = self.hashed, places, self.lists
        backend.launch(_post_row, self.order.count, *arguments, grain=row_grain(layout))

    def search(self, eps: float, queries: Array | Csr | None = None) -> Search:
        backend, order, form, rows = self.backend, self.order, self.form, self.hashed
        if queries is not None:
            order = padded_order(backend, queries.shape[0])
            form = self.metric.packed_form(backend, queries, self.form)
            rows = hash_rows(backend, self.layout, form.words, order.unpadded_rows, eps, self.sets)
        chosen = backend.xp.zeros(len(rows.numbers), bool)
        arguments = rows, self.lists.starts, backend.xp.empty_like(rows.numbers), chosen
        backend.launch(_choose_lists, order.count, *arguments, grain=row_grain(self.layout))
        formula = self.metric.formula(backend, form, self.form)
        rule = neighbour_rule(backend, formula, eps, self.sets)
        tolerance, flips = self.metric.tolerance, 1.0 if form.binary else 2.0
        matcher = BlockMatcher(self.lists, rows, self.hashed, chosen, tolerance, flips, rule)
        return ListSearch(self, eps, order, matcher, self.cost, self.cost / _PAIR_COST)
