"""Steps that dense and sparse rows share."""

from typing import Protocol

from gpudbscan._backends import Array
from gpudbscan._backends.language import device, double, sqrt

#: The smallest positive float64.
TINIEST = 5e-324
#: The mask that reads an int32 as 32 bits without a sign.
WORD = (1 << 32) - 1
#: Scales that bring squares back into range once they have underflowed, or overflowed.
_UP, _DOWN = 2.0**600, 2.0**-600


@device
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


@device
def cosine_distance(product: float, squares: float) -> float:
    """Take the product of two rows, and that of their squared lengths. A zero row gives 1."""
    return max(1.0 - product / sqrt(squares), 0.0) if squares > 0.0 else 1.0


class Summing(Protocol):
    """A formula that adds up a term for each column of two rows, whose gaps it first scales."""

    def total(self, i: int, j: int, scale: float) -> float: ...


@device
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


@device
def scramble(code: int, word: int) -> int:
    """Mix the low 32 bits of a word into a hash of 32 bits. The product stays below 2**63."""
    product = (((code ^ word) + 0x2545F491) & WORD) * 0x5BD1E995
    return (product ^ (product >> 32)) & WORD


@device
def signed(word: int) -> int:
    """Return the int32 that has the low 32 bits of an integer."""
    return ((word & WORD) ^ (1 << 31)) - (1 << 31)
