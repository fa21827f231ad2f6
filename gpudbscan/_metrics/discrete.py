"""Hamming and Jaccard distances."""

import math
from typing import Any

import numpy as np

from .._backends import Array, Backend
from .._backends.language import difference, double, record
from .base import ROUNDOFF, Embedding, Metric, Reach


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


class Hamming(Metric):
    """Screened on one bit a column: rows differ in at least as many columns as bits.

    The bit says whether a value is above that column's threshold, which is taken from the
    fitted rows, as is the knowledge of whether they hold more than two values in any column.
    """

    def __init__(self, columns: int) -> None:
        super().__init__(columns)
        self.reach = Reach(math.sqrt(columns), 0.0, True)
        self.levels: np.ndarray | None = None
        self.binary = True

    def inner(self, eps: float) -> float:
        if eps >= 1:
            return math.inf
        return self.reach.at(eps) if self.binary else -math.inf

    def embed(self, backend: Backend, X: Array, eps: Any) -> Embedding:
        xp = backend.xp
        if self.levels is None:
            low, high = backend.to_host(X.min(axis=0)), backend.to_host(X.max(axis=0))
            sample = np.sort(backend.to_host(X[:: len(X) // 64 + 1]), axis=0)
            middle = sample[len(sample) // 2]
            self.levels = np.stack([low, np.where(middle < high, middle, low), high])
        low, middle, high = (xp.asarray(level) for level in self.levels)
        self.binary &= X.dtype == self.levels.dtype and bool(((low == X) | (high == X)).all())
        return Embedding(X, (middle < X).astype(np.float32))

    def formula(self, backend: Backend, left: Any, right: Any) -> Any:
        return DiscreteFormula(left, right, self.columns, False)


class Jaccard(Metric):
    """Screened as a cosine `c` of the sets of nonzero columns, as `c*c <= similarity <= c`."""

    reach = Reach(math.sqrt(2), 4 * ROUNDOFF, True)

    def inner(self, eps: float) -> float:
        if eps >= 1:
            return math.inf
        # The empty set sits at the centre, a chord of 1 from sets at distance 1.
        return min(math.sqrt(max(2 - 2 * math.sqrt(1 - eps) - 16 * ROUNDOFF, 0)), 0.999)

    def embed(self, backend: Backend, X: Array, eps: Any) -> Embedding:
        xp = backend.xp
        members = X != 0
        sizes = xp.maximum(members.sum(axis=1, keepdims=True), 1)
        return Embedding(X, members * (1 / xp.sqrt(sizes)).astype(np.float32), 2.0**-23)

    def formula(self, backend: Backend, left: Any, right: Any) -> Any:
        return DiscreteFormula(left, right, self.columns, True)
