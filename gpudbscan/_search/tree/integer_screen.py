"""Screening pairs of wide points on the CPU by products of 16-bit integers.

Each point is scaled, pulled in to a ball if it lies outside, and rounded. The pull only shortens
distances, and rounding moves a point by at most half a unit in each column. All sums that follow
are exact in 32 bits. Rounded points `a` and `b` are within `R` if

    a·b - |b|² / 2  >=  (|a|² - R²) / 2.

The product is added up in *stages* of 32 columns. After each, what the other columns can add is at
most the product of the two points' lengths in them, so most tiles end early. A pair that
gets through all stages is confirmed too, unless rounding could have decided it.
"""

import math

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import (
    INFINITY,
    Constant,
    Lanes,
    add_pair_products,
    at_most,
    constant,
    device,
    double,
    load,
    magnitude,
    record,
    sqrt,
    zero_lanes,
)

from .boxes import BoxTree, Tree
from .coordinates import ScreenCoordinates
from .scan import Scan

#: The radius of the ball, at which products and their terms just fit in 32 bits.
_LONGEST = 32000.0
#: A *word* is an int32 that holds two columns. A stage has this many, and one for the length.
_WORDS = 16
#: The screen is used while rounding adds less than this share to the radius.
_TOLERATED_ERROR = 0.03


@record
class RoundedPoints:
    """One side's points. Words are stored like coordinates: for each leaf, word after word."""

    words: Array
    #: The same point after point, which takes a query less room in the processor's cache.
    by_point: Array
    #: Minus half of each point's squared length, rounded toward zero.
    terms: Array
    #: For each leaf, the mask of the points without a NaN. The others are rounded to the centre.
    real: Array


@record
class NoProducts:
    """Takes the place of `IntegerProducts` where points are not worth rounding."""

    unused: Constant

    def narrow(self, scan: Scan, i: int, leaf: int, wanted: int, bound: float) -> int:
        return wanted

    def report(self, scan: Scan, i: int, leaf: int, wanted: int) -> bool:
        width = scan.test.references.width
        return scan.test.report(scan.visitor, i, leaf * width, width, wanted)


@record
class IntegerProducts:
    """The rounded queries and references of a search."""

    queries: RoundedPoints
    references: RoundedPoints
    stages: int
    scale: float
    #: The most that rounding can add to a scaled distance.
    slack: float
    #: Whether there are sets. The column that keeps them apart is not in the rounded points.
    grouped: bool

    def in_own_set(self, scan: Scan, i: int, leaf: int) -> int:
        """Return the mask of a leaf's references that are in the set of a query."""
        if not self.grouped:
            return -1
        queries = scan.test.queries
        tree = scan.test.references
        sets = load(tree.coordinates, tree.offset(leaf * tree.width), tree.width)
        return at_most(magnitude(sets - queries.coordinates[queries.offset(i)]), 0.0)

    def least_sum(self, i: int, radius: float) -> int:
        """Return the right side of the inequality for a scaled radius, to within 2."""
        return int(max(-self.queries.terms[i] - 0.5 * radius * radius, -2e9))

    def too_low(self, i: int, bound: float) -> int:
        """Return a sum at which a reference is certainly beyond a screened bound."""
        return self.least_sum(i, sqrt(double(bound)) * self.scale + self.slack) - 3

    def add(self, total: Lanes, own: int, at: int, width: Constant) -> Lanes:
        words = load(self.references.words, at, width)
        return add_pair_products(total, words, self.queries.by_point[own])

    def sums(self, i: int, leaf: int, width: Constant, wanted: int, too_low: int) -> Lanes:
        """Return the left sides for a leaf, or bounds on them once all wanted ones are too low."""
        own = i * (_WORDS + 1) * self.stages
        stop = own + (_WORDS + 1) * self.stages
        at = leaf * width * (_WORDS + 1) * self.stages
        # Two running sums, so that each product need not wait for the one before.
        even = load(self.references.terms, leaf * width, width)
        odd = zero_lanes(self.references.terms, width)
        while True:
            for k in range(0, _WORDS, 2):
                even = self.add(even, own + k, at + k * width, width)
                odd = self.add(odd, own + k + 1, at + (k + 1) * width, width)
            most = self.add(even + odd, own + _WORDS, at + _WORDS * width, width)
            own += _WORDS + 1
            at += (_WORDS + 1) * width
            if own == stop or not wanted & ~at_most(most, too_low):
                return most

    def narrow(self, scan: Scan, i: int, leaf: int, wanted: int, bound: float) -> int:
        """Return those wanted references of a leaf that may be within a query's bound."""
        too_low = self.too_low(i, bound)
        width = scan.test.references.width
        return wanted & ~at_most(self.sums(i, leaf, width, wanted, too_low), too_low)

    def report(self, scan: Scan, i: int, leaf: int, wanted: int) -> bool:
        """Do what `PairTest.report` does for a leaf."""
        width = scan.test.references.width
        if scan.visitor.measures():  # Products give no distances, so they can only rule out.
            wanted = self.narrow(scan, i, leaf, wanted, scan.test.outer)
            return scan.test.report(scan.visitor, i, leaf * width, width, wanted)
        wanted &= scan.visitor.useful(i, leaf * width, width) & int(self.references.real[leaf])
        wanted &= self.in_own_set(scan, i, leaf)
        if not wanted:
            return False
        too_low = self.too_low(i, scan.test.outer)
        sums = self.sums(i, leaf, width, wanted, too_low)
        near = wanted & ~at_most(sums, too_low)
        if not near:
            return False
        # A query this far inside the ball has no pulled point within the radius.
        radius = sqrt(max(double(scan.test.inner), 0.0)) * self.scale - self.slack
        unpulled = sqrt(-2.0 * self.queries.terms[i]) + radius + 2.0 * self.slack < _LONGEST
        sure = ~at_most(sums, self.least_sum(i, radius) + 4) if radius > 0.0 and unpulled else 0
        near = scan.test.confirmed(i, leaf * width, near, sure)
        return scan.visitor.meet_lanes(i, leaf * width, near, width)


@device
def _rounded(tree: Tree, leaf: int, lane: int, column: int, gain: float) -> int:
    """Columns past the last, and points with a NaN, whose gain is 0, give 0."""
    value = tree.coordinates[(leaf * tree.dims + min(column, tree.dims - 1)) * tree.width + lane]
    scaled = value * gain if (gain > 0.0) & (column < tree.dims) else 0.0
    return int(scaled + 32768.5) - 32768


def _round_leaf(
    leaf: int,
    tree: Tree,
    skipped: int,
    stages: int,
    scale: float,
    gains: Array,
    squares: Array,
    out: RoundedPoints,
) -> None:
    """Round all but the first `skipped` columns. `squares` starts as zeros."""
    first = leaf * tree.width
    for k in range(skipped, tree.dims):
        for lane in range(tree.width):
            value = double(tree.coordinates[first * tree.dims + k * tree.width + lane])
            squares[first + lane] += value * value
    out.real[leaf] = at_most(load(squares, first, tree.width), INFINITY)
    for i in range(first, first + tree.width):
        gains[i] = min(scale, _LONGEST / sqrt(squares[i])) if squares[i] >= 0.0 else 0.0
        squares[i] = 0.0
    for done in range(stages):  # From the last stage back, adding up the lengths after each.
        stage = stages - 1 - done
        at = (leaf * stages + stage) * (_WORDS + 1) * tree.width
        for lane in range(tree.width):
            out.words[at + _WORDS * tree.width + lane] = int(sqrt(squares[first + lane])) + 1
        for word in range(_WORDS):
            column = skipped + 2 * (stage * _WORDS + word)
            for lane in range(tree.width):
                low = _rounded(tree, leaf, lane, column, gains[first + lane])
                high = _rounded(tree, leaf, lane, column + 1, gains[first + lane])
                out.words[at + word * tree.width + lane] = (high << 16) | (low & 0xFFFF)
                squares[first + lane] += low * low + high * high
    for i in range(first, first + tree.width):
        out.terms[i] = -int(0.5 * squares[i])
        length = stages * (_WORDS + 1)
        for word in range(length):
            out.by_point[i * length + word] = out.words[
                first * length + word * tree.width + i - first
            ]


class IntegerIndex:
    """The rounded references of an index."""

    def __init__(self, coordinates: ScreenCoordinates, boxes: BoxTree, scale: float) -> None:
        self.coordinates, self.boxes, self.scale = coordinates, boxes, scale
        self.stages = -(-coordinates.columns // (2 * _WORDS))
        self.references = self._round(boxes)

    def _round(self, boxes: BoxTree) -> RoundedPoints:
        backend, size, dims = self.coordinates.backend, boxes.order.size, self.coordinates.dims
        words = backend.aligned(size * self.stages * (_WORDS + 1), np.int32)
        out = RoundedPoints(
            words,
            np.empty_like(words),
            backend.aligned(size, np.int32),
            np.empty(boxes.sizes[0], np.int64),
        )
        # The column that keeps sets apart is too long to round.
        shape = dims - self.coordinates.columns, self.stages, self.scale
        arguments = boxes.tree, *shape, np.empty(size), np.zeros(size), out
        backend.launch(_round_leaf, boxes.sizes[0], *arguments, grain=LIGHT // 8 // dims + 1)
        return out

    def products(self, queries: BoxTree) -> IntegerProducts:
        own = self.references if queries is self.boxes else self._round(queries)
        slack = 1.01 * math.sqrt(self.coordinates.columns)
        grouped = self.coordinates.sets is not None
        return IntegerProducts(own, self.references, self.stages, self.scale, slack, grouped)


NO_PRODUCTS = NoProducts(constant(0))


def integer_index(coordinates: ScreenCoordinates, boxes: BoxTree) -> IntegerIndex | None:
    """Round a tree's points, if this backend can screen them to some purpose."""
    wide = coordinates.columns >= coordinates.backend.thresholds.integer_screen_columns
    if not wide or not coordinates.is_euclidean:
        return None
    # The unit of the coordinates is about one radius.
    longest = math.sqrt(np.einsum("ij,ij->i", coordinates.sample, coordinates.sample).max())
    scale = _LONGEST / (1.25 * longest * coordinates.largest_gain / coordinates.gain + 2)
    if math.sqrt(coordinates.columns) > _TOLERATED_ERROR * scale:
        return None
    return IntegerIndex(coordinates, boxes, scale)
