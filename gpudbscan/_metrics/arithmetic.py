"""The steps that a metric's formula shares between dense and sparse rows."""

from typing import Any

from gpudbscan._backends import Array
from gpudbscan._backends.language import device, double, sqrt

TINIEST = 5e-324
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
    return max(1.0 - product / sqrt(squares), 0.0) if squares > 0.0 else 1.0


@device
def sum_or_root(formula: Any, i: int, j: int, rooted: bool) -> float:
    """Return a formula's sum or its root, scaling by a power of two if squares leave the range."""
    scale = 1.0
    while True:
        total = formula.total(i, j, scale)
        if not rooted:
            return total
        if scale != 1.0 or (total > 1e-200 and total < 1e200):
            root = sqrt(total)
            distance = root / scale
            # A subnormal distance is rounded up, so that comparing it with eps stays exact.
            return distance + TINIEST if distance * scale < root else distance
        scale = _UP if total < 1.0 else _DOWN
