"""Screening pairs of wide points on the CPU by products of 16-bit integers.

Each point is scaled, pulled in to a ball if it lies outside, and rounded. The pull only shortens
distances, and rounding moves a point by at most half a unit in each column. All sums of such points
are exact in 32 bits. Two of them, `a` and `b`, are within `R` if

    a·b - |b|² / 2  >=  (|a|² - R²) / 2.

The product is added up in stages of 32 columns. After each, what the other columns can add is at
most the product of the two points' lengths in them, so most tiles end early. A pair that
gets through all stages is confirmed too, unless rounding could have decided it.
"""

import math

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import INFINITY, Constant, double, record, replaced, sqrt
from gpudbscan._backends.simd import Lanes, add_pair_products, at_most, count_bits, first_bit, load

from ..coordinates import ScreenCoordinates
from .boxes import BoxTree, Tree
from .scan import Scan
from .walk import BOX_COLUMNS, Screen

#: The radius of the ball, at which products and their terms just fit in 32 bits.
LONGEST = 32000.0
#: A *word* is an int32 that holds two columns. A *stage* has this many, and one more word that
#: holds the length of the point in all later columns.
WORDS = 16
#: The screen is used while rounding adds less than this share to the radius.
_TOLERATED_ERROR = 0.03
#: If rounding leaves more of a leaf in doubt, screening it again in float32 beats the formula.
_MOST_DOUBTS = 2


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
        gains[i] = min(scale, LONGEST / sqrt(squares[i])) if squares[i] >= 0.0 else 0.0
        squares[i] = 0.0
    for done in range(stages):  # From the last stage back, adding up the lengths after each.
        stage = stages - 1 - done
        at = (leaf * stages + stage) * (WORDS + 1) * tree.width
        for lane in range(tree.width):
            out.words[at + WORDS * tree.width + lane] = int(sqrt(squares[first + lane])) + 1
        for word in range(WORDS):
            column = skipped + 2 * (stage * WORDS + word)
            for lane in range(tree.width):
                low = _rounded(tree, leaf, lane, column, gains[first + lane])
                high = _rounded(tree, leaf, lane, column + 1, gains[first + lane])
                out.words[at + word * tree.width + lane] = (high << 16) | (low & 0xFFFF)
                squares[first + lane] += low * low + high * high
    for i in range(first, first + tree.width):
        out.terms[i] = -int(0.5 * squares[i])
        length = stages * (WORDS + 1)
        for word in range(length):
            at = first * length + word * tree.width + i - first
            out.by_point[i * length + word] = out.words[at]


def count_stages(columns: int) -> int:
    return -(-columns // (2 * WORDS))


def round_points(coordinates: ScreenCoordinates, boxes: BoxTree, scale: float) -> RoundedPoints:
    backend, size, dims = coordinates.backend, boxes.order.size, coordinates.dims
    stages = count_stages(coordinates.columns)
    words = backend.aligned(size * stages * (WORDS + 1), np.int32)
    terms, real = backend.aligned(size, np.int32), np.empty(boxes.sizes[0], np.int64)
    out = RoundedPoints(words, np.empty_like(words), terms, real)
    skipped = dims - coordinates.columns  # The column that keeps sets apart is too long to round.
    arguments = boxes.tree, skipped, stages, scale, np.empty(size), np.zeros(size), out
    backend.launch(_round_leaf, boxes.sizes[0], *arguments, grain=LIGHT // 8 // dims + 1)
    return out


@record
class IntegerScreen(Screen):
    """Tests a tile by products. Loading a leaf's words takes longest, so two queries share that."""

    queries: RoundedPoints
    references: RoundedPoints
    stages: int
    scale: float
    #: The most that rounding can add to a scaled distance.
    slack: float
    #: Whether there are sets. The column that keeps them apart is not in the rounded points.
    grouped: bool

    def for_queries(self, coordinates: ScreenCoordinates, boxes: BoxTree) -> Screen:
        """On the host: return the screen of new rows."""
        return replaced(self, queries=round_points(coordinates, boxes, self.scale))

    def in_own_set(self, scan: Scan, i: int, leaf: int) -> int:
        """Return the mask of a leaf's references that are in the set of a query."""
        if not self.grouped:
            return -1
        queries = scan.test.queries
        tree = scan.test.references
        sets = load(tree.coordinates, tree.offset(leaf * tree.width), tree.width)
        return at_most(abs(sets - queries.coordinates[queries.offset(i)]), 0.0)

    def least_sum(self, i: int, radius: float) -> int:
        """Return the right side of the inequality for a scaled radius, to within 2."""
        return int(max(-self.queries.terms[i] - 0.5 * radius * radius, -2e9))

    def too_low(self, i: int, bound: float) -> int:
        """Return a sum at which a reference is certainly beyond a screened bound."""
        return self.least_sum(i, sqrt(double(bound)) * self.scale + self.slack) - 3

    def surely_near(self, scan: Scan, i: int, sums: Lanes) -> int:
        """Return the mask of the finished sums that prove a reference to be a neighbour."""
        radius = sqrt(max(double(scan.test.inner), 0.0)) * self.scale - self.slack
        # A query this far inside the ball has no pulled point within the radius.
        unpulled = sqrt(-2.0 * self.queries.terms[i]) + radius + 2.0 * self.slack < LONGEST
        return ~at_most(sums, self.least_sum(i, radius) + 4) if radius > 0.0 and unpulled else 0

    def add(self, total: Lanes, i: int, leaf: int, word: int, width: Constant) -> Lanes:
        """Add the products of one word of a query with that word of a leaf's references."""
        length = (WORDS + 1) * self.stages
        words = load(self.references.words, (leaf * length + word) * width, width)
        return add_pair_products(total, words, self.queries.by_point[i * length + word])

    def wanted(self, scan: Scan, i: int, leaf: int) -> int:
        """Return the mask of a leaf's references that a query has to be tested against."""
        width = scan.test.references.width
        wanted = scan.wanted(i, leaf) & scan.visitor.useful(i, leaf * width, width)
        wanted &= int(self.references.real[leaf])
        return wanted & self.in_own_set(scan, i, leaf)

    def sift(self, last: Screen, scan: Scan, base: int, leaf: int, candidates: int) -> int:
        finished = 0
        while candidates:
            i = base + first_bit(candidates)
            candidates &= candidates - 1
            near_i = self.wanted(scan, i, leaf)
            if near_i:
                j = i
                near_j = 0
                while candidates != 0 and near_j == 0:
                    j = base + first_bit(candidates)
                    candidates &= candidates - 1
                    near_j = self.wanted(scan, j, leaf)
                finished |= self.sift_two(last, scan, leaf, i, near_i, j, near_j)
        return finished

    def sift_two(
        self, last: Screen, scan: Scan, leaf: int, i: int, near_i: int, j: int, near_j: int
    ) -> int:
        """Test two queries, each against a mask of references. Return the mask of the finished."""
        width = scan.test.references.width
        too_low_i = self.too_low(i, last.bound(scan, i))
        too_low_j = self.too_low(j, last.bound(scan, j))
        sums_i = load(self.references.terms, leaf * width, width)
        sums_j = sums_i
        first = 0
        while True:
            for k in range(WORDS):
                sums_i = self.add(sums_i, i, leaf, first + k, width)
                sums_j = self.add(sums_j, j, leaf, first + k, width)
            most_i = self.add(sums_i, i, leaf, first + WORDS, width)
            most_j = self.add(sums_j, j, leaf, first + WORDS, width)
            near_i &= ~at_most(most_i, too_low_i)
            near_j &= ~at_most(most_j, too_low_j)
            first += WORDS + 1
            if not near_i | near_j:
                return 0
            if first == (WORDS + 1) * self.stages:
                break
        finished = 0
        while near_i | near_j:  # One query after the other, so that `settle` is compiled once.
            if near_i and self.settle(last, scan, i, leaf, near_i, most_i):
                finished |= 1 << (i & (width - 1))
            i = j
            near_i = near_j
            most_i = most_j
            near_j = 0
        return finished

    def settle(self, last: Screen, scan: Scan, i: int, leaf: int, near: int, sums: Lanes) -> bool:
        """Report the neighbours among the references that passed. Return True if `i` is done."""
        width = scan.test.references.width
        sure = self.surely_near(scan, i, sums)
        # Products give no distances, so for a visitor that measures they can only rule out.
        if scan.visitor.measures() or count_bits(near & ~sure) > _MOST_DOUBTS:
            return last.report_query(scan, i, leaf, near)
        near = scan.test.confirmed(i, leaf * width, near, sure)
        return scan.visitor.meet_lanes(i, leaf * width, near, width)


def integer_screen(coordinates: ScreenCoordinates, boxes: BoxTree) -> IntegerScreen | None:
    """Return the screen of a tree's points against themselves, if it would serve some purpose."""
    wide = coordinates.columns >= coordinates.backend.thresholds.integer_screen_columns
    if not wide or not coordinates.is_euclidean:
        return None
    # The unit of the coordinates is about one radius.
    longest = math.sqrt(np.einsum("ij,ij->i", coordinates.sample, coordinates.sample).max())
    scale = LONGEST / (1.25 * longest * coordinates.largest_gain / coordinates.gain + 2)
    # Without a radius, the longest searches are those between clusters, where the error is slight.
    if math.sqrt(coordinates.columns) > _TOLERATED_ERROR * scale and coordinates.eps < math.inf:
        return None
    points, slack = round_points(coordinates, boxes, scale), 1.01 * math.sqrt(coordinates.columns)
    box_columns, stages = min(coordinates.dims, BOX_COLUMNS), count_stages(coordinates.columns)
    grouped = coordinates.sets is not None
    return IntegerScreen(box_columns, points, points, stages, scale, slack, grouped)
