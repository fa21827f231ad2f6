"""Wide points as 16-bit integers, for `integer_screen`.

Each point is scaled, pulled in to a ball if it lies outside, and rounded. The pull only shortens
distances, and rounding moves a point by at most half a unit in each column.
"""

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import INFINITY, at_most, device, double, load, record, sqrt

from ..coordinates import ScreenCoordinates
from .boxes import BoxTree, Tree

#: The radius of the ball, at which products and their terms just fit in 32 bits.
LONGEST = 32000.0
#: A *word* is an int32 that holds two columns. A *stage* has this many, and one more word that
#: holds the length of the point in all later columns.
WORDS = 16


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
            out.by_point[i * length + word] = out.words[
                first * length + word * tree.width + i - first
            ]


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
