"""The sparse engine: an inverted index over the columns.

A sum over the differences of two rows is their two *sizes* less what they share, and they share
something only in columns where both have an entry. The most frequent columns would be most of
that work, so they are left out, and their part is bounded by the rows' lengths in them.
"""

from typing import Any

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import (
    INFINITY,
    Constant,
    at_most,
    constant,
    device,
    first_bit,
    lane_count,
    load,
    low_bits,
    record,
    sqrt,
)
from gpudbscan._metrics.contract import ROUNDOFF, SQUARE_NORM, Csr, Metric, SparseForm
from gpudbscan._metrics.sparse_rows import SparseRows

from .contract import Index, NeighbourVisitor, Order, Search, input_order
from .graph import MarkingSearch, Marks, transpose

_WIDTH = 16
#: So many unused columns cost less than finding out which they are.
_FEW_COLUMNS = 1 << 15
#: The share of the gap between eps and unrelated rows that the bound may take up on average.
_BOUND_SHARE = 0.4


@record
class Side:
    """The queries or the references, with the size of each row."""

    rows: SparseRows
    sizes: Array
    #: The root of each row's size in the frequent columns.
    rests: Array


@record
class Postings:
    """What a scan reads: both sides, and for each column the references that have it."""

    queries: Side
    references: Side
    postings: SparseRows
    frequent: Array
    count: int
    width: Constant
    squares: bool
    gain: float
    squared: bool
    rounding: float
    formula: Any
    eps: float

    def threshold(self, distance: float) -> float:
        scaled = distance * self.gain
        return scaled * scaled if self.squared else scaled


def _weigh_column(column: int, postings: SparseRows, squares: bool, masses: Array) -> None:
    mass = 0.0
    for entry in range(postings.starts[column], postings.starts[column + 1]):
        value = abs(postings.values[entry])
        mass += value * value if squares else value
    masses[column] = mass


def _weigh_row(row: int, side: Side, frequent: Array, squares: bool) -> None:
    size = 0.0
    rest = 0.0
    for entry in range(side.rows.starts[row], side.rows.starts[row + 1]):
        value = abs(side.rows.values[entry])
        mass = value * value if squares else value
        size += mass
        rest += mass if frequent[side.rows.columns[entry]] else 0.0
    side.sizes[row] = size
    side.rests[row] = sqrt(rest)


@device
def _accumulate(lists: Postings, i: int, stop: int, shared: Array, slot: int) -> None:
    """Add up what a query shares with each reference below `stop`, outside the frequent columns."""
    rows = lists.queries.rows
    for entry in range(rows.starts[i], rows.starts[i + 1]):
        column = int(rows.columns[entry])
        if not lists.frequent[column]:
            a = rows.values[entry]
            for posting in range(lists.postings.starts[column], lists.postings.starts[column + 1]):
                j = int(lists.postings.columns[posting])
                if j >= stop:
                    break
                b = lists.postings.values[posting]
                shared[slot + j] += 2.0 * a * b if lists.squares else abs(a) + abs(b) - abs(a - b)


@device
def _report(
    visitor: NeighbourVisitor,
    lists: Postings,
    marks: Marks,
    i: int,
    stop: int,
    shared: Array,
    slot: int,
) -> None:
    size = lists.queries.sizes[i]
    rest = 2.0 * lists.queries.rests[i]
    for at in range(0, stop, lane_count(lists.width)):
        threshold = lists.threshold(min(visitor.limit(i), lists.eps))
        sizes = load(lists.references.sizes, at, lists.width) + size
        estimate = sizes - load(shared, slot + at, lists.width)
        doubt = load(lists.references.rests, at, lists.width) * rest + sizes * lists.rounding
        near = at_most(estimate - doubt, threshold * (1.0 + lists.rounding) + 1e-300)
        if near:
            near &= low_bits(stop - at) & visitor.useful(i, at, lists.width)
            sure = at_most(estimate + doubt, threshold * (1.0 - lists.rounding) - 1e-300)
            while near:
                lane = first_bit(near)
                near ^= 1 << lane
                if marks.admits(i, at + lane):
                    distance = 0.0
                    if visitor.measures() or not (sure >> lane) & 1:
                        distance = lists.formula.distance(i, at + lane)
                    if distance <= lists.eps and visitor.meet(i, at + lane, distance):
                        return


def _scan_rows(
    item: int,
    visitor: NeighbourVisitor,
    lists: Postings,
    marks: Marks,
    todo: Array,
    count: int,
    shared: Array,
    slots: int,
    size: int,
) -> None:
    slot = item * size
    for turn in range(item, count, slots):
        i = int(todo[turn])
        stop = i if marks.earlier_only else lists.count
        _accumulate(lists, i, stop, shared, slot)
        _report(visitor, lists, marks, i, stop, shared, slot)
        for j in range(stop):
            shared[slot + j] = 0.0


def _padded(count: int) -> int:
    return -(-count // _WIDTH) * _WIDTH


def _copy_row(at: int, rows: Array, source: SparseRows, target: SparseRows) -> None:
    shift = source.starts[rows[at]] - target.starts[at]
    for entry in range(target.starts[at], target.starts[at + 1]):
        target.values[entry] = source.values[entry + shift]
        target.columns[entry] = source.columns[entry + shift]


def some_rows(backend: Backend, X: Csr, rows: Array) -> Csr:
    xp = backend.xp
    starts = xp.zeros(len(rows) + 1, np.int64)
    starts[1:] = xp.cumsum(xp.diff(X.starts).take(rows))
    size = int(starts[-1])
    taken = SparseRows(xp.empty(size, X.values.dtype), xp.empty(size, X.columns.dtype), starts)
    backend.launch(_copy_row, len(rows), rows, SparseRows(*X[:3]), taken, grain=LIGHT // 32)
    return Csr(taken.values, taken.columns, starts, (len(rows), X.shape[1]))


class SparseIndex(Index):
    """For each column, the rows that have an entry in it."""

    engine = "sparse"

    def __init__(
        self, backend: Backend, metric: Metric, X: Csr, eps: float, form: SparseForm, rows: Array
    ) -> None:
        self.backend, self.metric, self.eps = backend, metric, eps
        xp, self.columns = backend.xp, X.shape[1]
        if rows is not None:
            X = some_rows(backend, X, rows)
            form = metric.sparse_form(backend, X, eps)
        self.form, self.order = form, input_order(backend, X.shape[0], _padded(X.shape[0]))
        if rows is not None:
            self.order.rows[: len(rows)] = rows
        #: The columns in use, where most are not.
        self.used = xp.unique(X.columns) if self.columns > len(X.columns) + _FEW_COLUMNS else None
        self.squares = metric.norm == SQUARE_NORM
        indexed = self._indexed(X, self.form)
        count, columns = indexed.shape
        self.postings = SparseRows(*transpose(backend, indexed)[:3])
        self.frequent = xp.zeros(columns, bool)
        self.side = self._side(indexed)
        if eps < INFINITY:
            self._find_frequent(count, columns)
            self.side = self._side(indexed)

    def _indexed(self, X: Csr, form: SparseForm) -> Csr:
        """Return the form's values, in the index's columns. The last of those takes unused ones."""
        if self.used is None:
            return X._replace(values=form.values)
        xp, unused = self.backend.xp, len(self.used)
        places = xp.searchsorted(self.used, X.columns)
        known = xp.searchsorted(self.used, X.columns, side="right") > places
        columns = xp.where(known, places, unused).astype(X.columns.dtype)
        return Csr(form.values, columns, X.starts, (X.shape[0], unused + 1))

    def _find_frequent(self, count: int, columns: int) -> None:
        xp, form = self.backend.xp, self.form
        threshold = (self.eps * form.gain) ** (2 if form.squared else 1)
        sizes = xp.sort(self.side.sizes[:count])
        # Taken as a share of the typical row, what a small row can spare is safe for all.
        small = float(sizes[count // 8])
        if small <= threshold / 2:
            return
        allowance = _BOUND_SHARE * (1 - threshold / 2 / small) * sizes.sum()
        masses = xp.empty(columns)
        self.backend.launch(_weigh_column, columns, self.postings, self.squares, masses, grain=4096)
        lengths = xp.diff(self.postings.starts)
        common = xp.flatnonzero(lengths > count // 32)
        # Work saved grows with the square of a column's length.
        common = common[xp.argsort(masses[common] / lengths[common] / lengths[common])]
        self.frequent[common] = xp.cumsum(masses[common]) <= allowance

    def _side(self, X: Csr) -> Side:
        xp, size = self.backend.xp, _padded(X.shape[0])
        side = Side(SparseRows(*X[:3]), xp.zeros(size), xp.zeros(size))
        arguments = side, self.frequent, self.squares
        self.backend.launch(_weigh_row, X.shape[0], *arguments, grain=LIGHT // 32)
        if self.form.size is not None:
            side.sizes.fill(self.form.size)
        return side

    def search(self, eps: float, queries: Any = None) -> Search:
        order, side, form = self.order, self.side, self.form
        if queries is not None:
            order = input_order(self.backend, queries.shape[0])
            form = self.metric.sparse_form(self.backend, queries, eps)
            side = self._side(self._indexed(queries, form))
        terms = min(self.columns, len(form.values) + len(self.form.values))
        lists = Postings(
            queries=side,
            references=self.side,
            postings=self.postings,
            frequent=self.frequent,
            count=self.order.count,
            width=constant(_WIDTH),
            squares=self.squares,
            gain=form.gain,
            squared=form.squared,
            rounding=8 * (terms + 8) * ROUNDOFF,
            formula=self.metric.sparse_formula(form.stored, self.form.stored),
            eps=eps,
        )
        return SparseSearch(self, order, lists)


class SparseSearch(MarkingSearch):
    """Adds up what each query shares with each reference, one query at a time."""

    def __init__(self, index: Index, queries: Order, lists: Postings) -> None:
        super().__init__(index, lists.eps, queries)
        self.lists = lists

    def pairs_worth_storing(self) -> float:
        return self.references.count**2 / 16

    def scan(self, visitor: NeighbourVisitor, queries: Array, selected: Marks) -> None:
        backend, size = self.backend, self.references.size
        todo, entries = backend.xp.flatnonzero(queries), len(self.lists.postings.values)
        slots = max(min(backend.budget // (16 * size), backend.workers, len(todo)), 1)
        brief = len(todo) * (size + entries // 64) < 4 * LIGHT
        shared = backend.xp.zeros(slots * size)
        batch = slots * ((1 << 24) // (size + entries // 16) + 1)
        for start in backend.tracked(range(0, len(todo), batch)):
            part = todo[start : start + batch]
            arguments = visitor, self.lists, selected, part, len(part), shared, slots, size
            backend.launch(_scan_rows, slots, *arguments, grain=slots if brief else 1)
