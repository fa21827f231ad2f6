"""Steps that several formulas share."""

from typing import Protocol

from gpudbscan._backends import Array
from gpudbscan._backends.language import Constant, difference, double, record, rolled_range, sqrt

#: The smallest positive float64.
TINIEST = 5e-324
#: The mask that reads an int32 as 32 bits without a sign.
WORD = (1 << 32) - 1
#: Scales that bring squares back into range once they have underflowed, or overflowed.
_UP, _DOWN = 2.0**600, 2.0**-600


@record
class RowPairs:
    """Two dense matrices. A formula compares row `i` of the left with row `j` of the right."""

    left: Array
    right: Array
    columns: int

    def offset(self, i: int, j: int, k: int) -> float:
        """Return the left value in column `k` less the right one."""
        return difference(self.left[i * self.columns + k], self.right[j * self.columns + k])


@record
class BoxPairs(RowPairs):
    """The same for boxes, each of which is two rows: its lowest values, then its highest.

    Rounding never reverses an order, so arithmetic on the extreme offsets gives exact bounds.
    """

    #: 1, or 0 if each box on the left is a single row.
    has_top: Constant

    def lowest(self, i: int, j: int, k: int) -> float:
        return self.offset(i + i * self.has_top, 2 * j + 1, k)

    def highest(self, i: int, j: int, k: int) -> float:
        return self.offset(i + (i + 1) * self.has_top, 2 * j, k)


def box_pairs(left: Array, left_boxes: Array, right_boxes: Array) -> tuple[BoxPairs, BoxPairs]:
    """Return what the two `BoxBounds` compare."""
    right = right_boxes, left.shape[1]
    return BoxPairs(left, *right, Constant(0)), BoxPairs(left_boxes, *right, Constant(1))


def scale_for(values: Array, start: int, stop: int) -> float:
    """Return a power of two that keeps products of a row's squares in range."""
    largest = 0.0
    for at in range(start, stop):
        largest = max(largest, abs(double(values[at])))
    scale = 1.0
    while largest * scale > 2.0**64:
        scale *= 2.0**-64
    while largest > 0.0 and largest * scale < 2.0**-64 and scale < 2.0**950:
        scale *= 2.0**64
    return scale


def cosine_distance(product: float, squares: float) -> float:
    """Take the product of two rows, and that of their squared lengths. A zero row gives 1."""
    return max(1.0 - product / sqrt(squares), 0.0) if squares > 0.0 else 1.0


class Summing(Protocol):
    """A formula that adds up a term for each column of two rows, whose gaps it first scales."""

    def total(self, i: int, j: int, scale: float) -> float: ...


def sum_or_root(formula: Summing, i: int, j: int, rooted: bool) -> float:
    """Return a formula's sum or its root, scaling by a power of two if squares leave the range."""
    scale = 1.0
    while True:
        total = formula.total(i, j, scale)
        if not rooted:
            return total
        if scale == 1.0 and total > 1e-200 and total < 1e200:
            return sqrt(total)
        if scale != 1.0:
            root = sqrt(total)
            distance = root / scale
            # A subnormal distance is rounded up, so that comparing it with eps stays exact.
            return distance + TINIEST if distance * scale < root else distance
        scale = _UP if total < 1.0 else _DOWN


def same_rows(X: Array, columns: int, row: int, other: int) -> bool:
    for k in rolled_range(columns):
        if difference(X[row * columns + k], X[other * columns + k]) != 0.0:
            return False
    return True


def scramble(code: int, word: int) -> int:
    """Mix the low 32 bits of a word into a hash of 32 bits. The product stays below 2**63."""
    product = (((code ^ word) + 0x2545F491) & WORD) * 0x5BD1E995
    return (product ^ (product >> 32)) & WORD


def signed(word: int) -> int:
    """Return the int32 that has the low 32 bits of an integer."""
    return ((word & WORD) ^ (1 << 31)) - (1 << 31)
