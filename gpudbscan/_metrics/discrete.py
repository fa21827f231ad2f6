"""Hamming and Jaccard distances."""

import math
from typing import Any

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import difference, double, record, sqrt

from .contract import ROUNDOFF, Embedding, Metric, Reach


@record
class DiscreteFormula:
    """The share of differing columns: of all columns, or of those where either row is set."""

    left: Array
    right: Array
    columns: int
    of_sets: bool

    def distance(self, i: int, j: int) -> float:
        differing = 0
        counted = 0
        for k in range(self.columns):
            a = self.left[i * self.columns + k]
            b = self.right[j * self.columns + k]
            if self.of_sets:
                differing += int((double(a) != 0.0) != (double(b) != 0.0))
                counted += int(double(a) != 0.0) | int(double(b) != 0.0)
            else:
                differing += int(difference(a, b) != 0.0)
                counted += 1
        return differing / max(counted, 1)


def _to_bits(at: int, X: Array, columns: int, levels: Array, bits: Array, varied: Array) -> None:
    k = at - at // columns * columns
    offset = difference(X[at], levels[k])
    bits[at] = double(offset > 0.0)
    if offset != 0.0 and difference(X[at], levels[columns + k]) != 0.0 and not varied[0]:
        varied[0] = True


class Hamming(Metric):
    """Screened on one bit a column: rows differ in at least as many columns as bits.

    Each column has two levels, taken from a sample of the fitted rows, and the bit says whether a
    value is above the lower. While no other value has been seen, the bits are exact.
    """

    def __init__(self, columns: int) -> None:
        super().__init__(columns)
        self.reach = Reach(math.sqrt(columns), 0.0, True)

    def inner(self, eps: float) -> float:
        return math.inf if eps >= 1 else self.reach.at(eps)

    def embeds_alike(self, eps: float, other: float) -> bool:
        return (eps < 1) == (other < 1)

    def embed(self, backend: Backend, X: Array, eps: Any, basis: Any = None) -> Embedding:
        xp, levels = backend.xp, basis
        if levels is None:
            sample = np.sort(backend.to_host(X[:: len(X) // 256 + 1]), axis=0)
            low, middle, high = sample[0], sample[len(sample) // 2], sample[-1]
            # A column that the sample shows as all 0 or all 1 is most likely one of bits.
            bit = (low == high) & ((low == 0) | (low == 1))
            lower = np.where(bit, 0, np.where(middle < high, middle, low))
            levels = np.concatenate([lower, np.where(bit, 1, high)])
        bits, varied = xp.empty(X.shape, np.float32), xp.zeros(1, bool)
        backend.launch(_to_bits, X.size, X, self.columns, xp.asarray(levels), bits, varied)
        binary = X.dtype == levels.dtype and not bool(varied[0])
        all_near = bool(xp.all(xp.asarray(eps) >= 1))
        return Embedding(X, bits, confirms=binary or all_near, basis=levels)

    def formula(self, backend: Backend, left: Any, right: Any) -> Any:
        return DiscreteFormula(left, right, self.columns, False)


def _to_unit_set(row: int, X: Array, columns: int, unit: Array) -> None:
    size = 0
    for at in range(row * columns, (row + 1) * columns):
        size += int(double(X[at]) != 0.0)
    share = 1.0 / sqrt(max(size, 1))
    for at in range(row * columns, (row + 1) * columns):
        unit[at] = share if double(X[at]) != 0.0 else 0.0


class Jaccard(Metric):
    """Screened as a cosine `c` of the sets of nonzero columns, as `c*c <= similarity <= c`."""

    reach = Reach(math.sqrt(2), 4 * ROUNDOFF, True)

    def inner(self, eps: float) -> float:
        if eps >= 1:
            return math.inf
        # The empty set sits at the centre, a chord of 1 from sets at distance 1.
        return min(math.sqrt(max(2 - 2 * math.sqrt(1 - eps) - 16 * ROUNDOFF, 0)), 0.999)

    def embed(self, backend: Backend, X: Array, eps: Any, basis: Any = None) -> Embedding:
        unit, grain = backend.xp.empty(X.shape, np.float32), LIGHT // self.columns + 1
        backend.launch(_to_unit_set, len(X), X, self.columns, unit, grain=grain)
        return Embedding(X, unit, 2.0**-23)

    def formula(self, backend: Backend, left: Any, right: Any) -> Any:
        return DiscreteFormula(left, right, self.columns, True)
