"""Screening the tiles of wide points on tensor cores, in float16.

A point's *factor* is its leading columns and, if any are left out, the length of the rest, all
rounded to float16. Before that rounding, two factors are no further apart than their points.

Take factors `a` and `b`, moved by `r` and `s` in the rounding, whose points are within `R`. Then
`|a - b|² <= (R + r + s)² <= (1 + δ) R² + 2 (1 + 1/δ)(r² + s²)` for any `δ > 0`, and so

    a·b + term(a) + term(b) + (1 + δ) R² / 2 >= 0,  where term(a) = (1 + 1/δ) r² - |a|² / 2.

Tensor cores compute that sum for a whole tile, and only its signs are read. The terms are raised
by more than the sum can be off. The screen only drops pairs; those left get the usual test.
"""

import math

import numpy as np

from gpudbscan._backends import LIGHT, Array, serial_blas
from gpudbscan._backends.language import (
    Constant,
    cast_like,
    double,
    record,
    replaced,
    small_integers,
    sqrt,
)
from gpudbscan._backends.simd import Lanes, at_most, first_bit, load, multiply_add, zero_lanes
from gpudbscan._backends.survey import sample_rows
from gpudbscan._backends.teams import (
    anyone,
    factor_offset,
    from_half,
    from_member,
    hold,
    member,
    members,
    not_negative,
    pooled,
    sum_of_eight,
    teamwork,
    to_half,
)

from ..coordinates import ScreenCoordinates
from .boxes import BoxTree, Tree
from .pair_test import PairTest
from .scan import Scan
from .tensor_self_test import (
    CHUNK,
    HELD_CHUNKS,
    LEAF,
    chunks_for_kernels,
    passes_self_test,
    sum_error,
)
from .walk import BOX_COLUMNS, Screen

_DELTA = 2.0**-8
_LARGEST_HALF, _LEAST_NORMAL_HALF = 65504.0, 2.0**-14
#: A term that makes every sum negative, and a bound that makes every other sum positive.
_NEVER, _WIDEST_BOUND = -1e38, 1e30
FEWEST_COLUMNS = 4
#: Beyond this many columns, eight threads test each surviving pair, and factors may be shorter.
_WIDE_BEYOND = 32
#: The rows that choose the length of the factors, and the most values that they may hold.
_SAMPLE, _SAMPLE_VALUES = 512, 1 << 20
#: The screen is used while the error of a usual sum is below this share of a squared radius.
_TOLERATED_ERROR = 0.25


@record
class Factors:
    """One side's points, by position."""

    halves: Array
    terms: Array
    #: For wide points, the coordinates row after row, so that threads can share a point.
    rows: Array


@record
class TensorScreen(Screen):
    """Finds the candidates of a tile by the signs of its products."""

    queries: Factors
    references: Factors
    chunks: int
    held_chunks: Constant
    wide: Constant
    row_length: int
    #: The multiple of a query's bound that is added to its term.
    bound_gain: np.float32

    def for_queries(self, coordinates: ScreenCoordinates, boxes: BoxTree) -> Screen:
        """On the host: return the screen of new rows."""
        rows = _rows(coordinates, boxes)
        return replaced(self, queries=_factors(coordinates, boxes, rows, self.chunks))

    def tile_bytes(self) -> int:
        """On the host: return the size of one leaf's factors."""
        return 2 * LEAF * CHUNK * self.chunks

    def prepare(self, scan: Scan, base: int, active: int) -> object:
        return hold(self.queries.halves, base >> first_bit(LEAF), self.chunks, self.held_chunks)

    def candidates(
        self, prepared: object, test: PairTest, base: int, active: int, leaf: int, bound: float
    ) -> int:
        """Return the mask of the references that may be near this member's query."""
        reach = min(bound, cast_like(bound, _WIDEST_BOUND)) * self.bound_gain
        term = self.queries.terms[base] + reach if active else cast_like(bound, _NEVER)
        return not_negative(prepared, term, self.references.halves, self.references.terms, leaf)

    def report(self, scan: Scan, base: int, leaf: int, candidates: int) -> int:
        """Give each candidate the usual test, and return whether the query is finished."""
        i = base  # Each member has one query.
        first = leaf * LEAF
        candidates &= scan.wanted(i, leaf)
        finished = False
        while True:
            # In each round, each member takes its next useful candidate.
            j = -1
            while candidates != 0 and j < 0 and not finished:
                lane = first_bit(candidates)
                candidates ^= 1 << lane
                if scan.visitor.useful(i, first + lane, scan.test.single) & 1:
                    j = first + lane
            if not anyone(j >= 0):
                return int(finished)
            total = self.squared_distance(scan.test, i, j)
            if j >= 0 and scan.visitor.measures():
                near = at_most(total, scan.test.bound(scan.visitor, i))
                finished = scan.test.measure(scan.visitor, i, j, near, total)
            elif j >= 0:
                is_near = scan.test.neighbours(i, j, 1, total) != 0
                finished = is_near and scan.visitor.meet(i, j, 0.0)

    def squared_distance(self, pair_test: PairTest, i: int, j: int) -> Lanes:
        """A meeting: do what `PairTest.screen` does, for each member whose `j` is not negative."""
        total = zero_lanes(pair_test.references.coordinates, pair_test.single)
        if not self.wide:
            return pair_test.screen(i, j, 1, pair_test.outer, pair_test.single) if j >= 0 else total
        # Each eight members take the pairs of those eight in turn, and read whole cache lines.
        first = member() & -8
        asking = (pooled(j >= 0) >> first) & 255
        while anyone(asking):
            who = first + (first_bit(asking) if asking else 0)
            query = from_member(i, who) * self.row_length
            reference = from_member(j, who) * self.row_length
            part = zero_lanes(self.queries.rows, pair_test.span)
            for k in range((member() & 7) * 4, self.row_length if asking else 0, 32):
                gap = load(self.queries.rows, query + k, pair_test.span)
                gap = gap - load(self.references.rows, reference + k, pair_test.span)
                part = multiply_add(gap, gap, part)
            squares = sum_of_eight(part)
            total = squares if member() == who and asking != 0 else total
            asking &= asking - 1
        return total


@small_integers
@teamwork
def _copy_row(point: int, tree: Tree, length: int, rows: Array) -> None:
    for k in range(member(), length, members()):
        at = tree.offset(point) + k * tree.width
        rows[point * length + k] = tree.coordinates[at] if k < tree.dims else 0.0


def _factor_entry(tree: Tree, point: int, first: int, last: bool) -> float:
    """Return a point's coordinate in column `first`; for the last entry, its length from there."""
    at = tree.offset(point)
    if not last:
        return double(tree.coordinates[at + first * tree.width]) if first < tree.dims else 0.0
    square = 0.0
    for k in range(first, tree.dims):
        value = double(tree.coordinates[at + k * tree.width])
        square += value * value
    return sqrt(square)


@small_integers
def _fill_factor(
    point: int, factors: Factors, tree: Tree, skipped: int, chunks: int, error: float
) -> None:
    """Round a point's factor, without its first `skipped` columns, and find its term."""
    columns = chunks * CHUNK
    square = 0.0
    moved = 0.0
    for k in range(columns):
        last = k == columns - 1 and skipped + columns < tree.dims
        value = _factor_entry(tree, point, skipped + k, last)
        # What float16 cannot hold, NaN included, becomes its largest value or zero.
        held = max(min(value, _LARGEST_HALF), -_LARGEST_HALF)
        held = held if abs(held) >= _LEAST_NORMAL_HALF else 0.0
        bits = to_half(cast_like(factors.terms[point], held))
        factors.halves[factor_offset(point, k, chunks)] = bits
        rounded = double(from_half(bits))
        square += rounded * rounded
        moved += (value - rounded) * (value - rounded)
    room = (1.0 + 1.0 / _DELTA) * moved
    term = room - 0.5 * square + error * (room + square) + 2.0**-40
    factors.terms[point] = term if term == term else _NEVER


def _allowed_chunks(columns: int) -> list[int]:
    """Return the possible lengths of a factor, up to the first that holds all columns."""
    most, lengths = -(-columns // CHUNK), list(HELD_CHUNKS)
    while lengths[-1] < most:
        lengths.append(min(lengths[-1] * 5 // 4, most))
    return lengths[: np.searchsorted(lengths, most) + 1]


def _cheapest_chunks(sample: np.ndarray, outer: float, survivors_per_chunk: float) -> int:
    """Weigh longer factors against the pairs of a sample that shorter ones would let through."""
    squares = np.einsum("ij,ij->i", sample, sample)
    products = np.zeros((len(sample),) * 2, np.float32)
    least_product = (squares[:, None] + squares - outer) / 2
    np.fill_diagonal(least_product, np.inf)
    best, lowest_cost, done = 1, math.inf, 0
    for chunks in _allowed_chunks(sample.shape[1]):
        if chunks * survivors_per_chunk >= lowest_cost:
            break
        kept = chunks * CHUNK - 1
        products += sample[:, done:kept] @ sample[:, done:kept].T
        rest, done = np.sqrt(np.maximum(squares - products.diagonal(), 0)), kept
        survivors = np.count_nonzero(products + np.outer(rest, rest) >= least_product)
        cost = chunks * survivors_per_chunk + survivors / products.size
        if cost < lowest_cost:
            best, lowest_cost = chunks, cost
    return best


def _choose_chunks(coordinates: ScreenCoordinates, rows: Array, outer: float) -> int:
    """Return the length of the factors. Wide points, given as `rows`, may get shortened ones."""
    backend, skipped = coordinates.backend, coordinates.dims - coordinates.columns
    is_wide, thresholds = coordinates.columns > _WIDE_BEYOND, backend.thresholds
    if is_wide and thresholds.factor_chunks is not None:
        return thresholds.factor_chunks
    if not is_wide or outer == math.inf:
        return _allowed_chunks(coordinates.columns)[-1]
    size = min(_SAMPLE, _SAMPLE_VALUES // coordinates.dims + 16)
    sample = backend.to_host(sample_rows(backend, rows, size))[:, skipped : coordinates.dims]
    with serial_blas():
        return _cheapest_chunks(np.nan_to_num(sample), outer, thresholds.survivors_per_chunk)


def _row_length(coordinates: ScreenCoordinates) -> int:
    return -(-coordinates.dims // 4) * 4


def _rows(coordinates: ScreenCoordinates, boxes: BoxTree) -> Array:
    if coordinates.columns <= _WIDE_BEYOND:
        return boxes.tree.coordinates  # Not read.
    backend, length = coordinates.backend, _row_length(coordinates)
    rows = backend.xp.empty((boxes.order.size, length), np.float32)
    backend.launch(_copy_row, len(rows), boxes.tree, length, rows)
    return rows


def _factors(coordinates: ScreenCoordinates, boxes: BoxTree, rows: Array, chunks: int) -> Factors:
    backend, xp, size = coordinates.backend, coordinates.backend.xp, boxes.order.size
    factors = Factors(xp.empty(size * chunks * CHUNK, np.int16), xp.zeros(size, np.float32), rows)
    # The column that keeps sets apart is too large for float16, and the boxes do its work.
    skipped = coordinates.dims - coordinates.columns
    arguments = factors, boxes.tree, skipped, int(chunks), sum_error(chunks)
    backend.launch(_fill_factor, size, *arguments, grain=LIGHT // coordinates.dims + 1)
    return factors


def tensor_screen(
    coordinates: ScreenCoordinates, boxes: BoxTree, outer: float
) -> TensorScreen | None:
    """Return the screen of a tree's points against themselves, if it would serve some purpose."""
    backend, columns = coordinates.backend, coordinates.columns
    suits = coordinates.is_euclidean and columns >= FEWEST_COLUMNS and boxes.tree.width == LEAF
    if not suits or not backend.has_tensor_cores:
        return None
    # The screen's unit is about one radius. Far from its centre, the sums' error outgrows that.
    squares = np.einsum("ij,ij->i", coordinates.sample, coordinates.sample)
    usual_square = float(np.median(squares)) * (coordinates.largest_gain / coordinates.gain) ** 2
    if usual_square * sum_error(min(columns // CHUNK + 1, HELD_CHUNKS[-1])) > _TOLERATED_ERROR:
        return None
    rows = _rows(coordinates, boxes)
    chunks = _choose_chunks(coordinates, rows[: boxes.order.count], outer)
    if not passes_self_test(backend, chunks):
        return None
    factors = _factors(coordinates, boxes, rows, chunks)
    return TensorScreen(
        min(coordinates.dims, BOX_COLUMNS),
        factors,
        factors,
        *chunks_for_kernels(chunks),
        Constant(columns > _WIDE_BEYOND),
        _row_length(coordinates),
        np.float32(0.5 * (1 + _DELTA) * (1 + 2 * sum_error(chunks))),
    )
