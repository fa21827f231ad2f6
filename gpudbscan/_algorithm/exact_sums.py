"""Sums of weights that are rounded once, and so do not depend on the order of their terms."""

import math
from collections.abc import Iterator

import numpy as np

from gpudbscan._backends import Array, namespace, to_host


def weight_slices(weights: Array, count: int) -> Iterator[tuple[int, Array]]:
    """Cut weights into slices of so few bits that no sum of `count` from one slice rounds.

    Yields the exponent of each slice's unit, which does not depend on the weights, and the slice.
    """
    bits, xp = 53 - count.bit_length(), namespace(weights)
    while (largest := float(xp.abs(weights).max())) > 0:
        exponent = max((math.frexp(largest)[1] - 1) // bits * bits, -1074)
        unit = math.ldexp(1.0, exponent)
        part = xp.trunc(weights / unit) * unit
        yield exponent, part
        weights = weights - part


def _add_exactly(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the rounded sums, and what rounding took from them (Knuth's two-sum)."""
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


def rounded_totals(lines: list[Array]) -> Array:
    """Add up some arrays with one rounding for each entry, as `math.fsum` would."""
    xp, total = namespace(lines[0]), lines[0]
    errors, unsure = xp.zeros_like(total), xp.zeros(len(total), bool)
    for line in lines[1:]:
        total, error = _add_exactly(total, line)
        errors, lost = _add_exactly(errors, error)
        unsure |= lost != 0
    total = total + errors  # The only rounding, wherever nothing was lost.
    if bool(unsure.any()):
        terms = zip(*(to_host(line[unsure]) for line in lines), strict=True)
        total[unsure] = xp.asarray(np.array(list(map(math.fsum, terms))))
    return total
