"""Hamming and Jaccard distances.

The block engine reads their rows packed into words. The embeddings serve the other engines, and
whatever else needs points in a space.
"""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import count_bits, difference, double, record, sqrt
from gpudbscan._backends.sampling import sample_rows

from .arithmetic import WORD, scramble, signed
from .contract import (
    FLOAT32_ROUNDOFF,
    OF_UNION,
    ROUNDOFF,
    Embedding,
    Formula,
    Metric,
    PackedForm,
    Radii,
    Reach,
    SparseForm,
    Tolerance,
)
from .sparse_forms import SparseJaccardFormula, SparseSets, jaccard_form
from .sparse_rows import Csr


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


@record
class BitsFormula:
    """`DiscreteFormula` for columns of two values, packed 32 to a word."""

    left: Array
    right: Array
    words: int
    columns: int
    of_sets: bool

    def distance(self, i: int, j: int) -> float:
        differing = 0
        either = 0
        for k in range(self.words):
            a = int(self.left[i * self.words + k])
            b = int(self.right[j * self.words + k])
            differing += count_bits((a ^ b) & WORD)
            either += count_bits((a | b) & WORD)
        return differing / (max(either, 1) if self.of_sets else self.columns)


@record
class Levels:
    """The two values that each column is expected to hold."""

    lower: Array
    upper: Array

    def bit(self, value: float, k: int) -> int:
        """Return 0 for column `k`'s lower level, and 1 for any other value."""
        return int(difference(value, self.lower[k]) != 0.0)

    def is_other(self, value: float, k: int) -> int:
        """Return 1 for a value that is neither level, and else 0."""
        return self.bit(value, k) & int(difference(value, self.upper[k]) != 0.0)


def _pack_word(
    at: int, X: Array, columns: int, levels: Levels, words: Array, varied: Array
) -> None:
    """Pack the bits of 32 columns of a row. Set `varied[0]` at a value that is neither level."""
    words_per_row = (columns + 31) >> 5
    row = at // words_per_row
    first = (at - row * words_per_row) * 32
    word = 0
    others = 0
    for k in range(first, min(first + 32, columns)):
        word |= levels.bit(X[row * columns + k], k) << (k - first)
        others |= levels.is_other(X[row * columns + k], k)
    words[at] = signed(word)
    if others and not varied[0]:
        varied[0] = True


def _pack_set(row: int, sets: SparseSets, words: Array, words_per_row: int) -> None:
    """Set a bit for each member of a sparse row."""
    for entry in range(sets.rows.starts[row], sets.rows.starts[row + 1]):
        column = int(sets.rows.columns[entry])
        at = row * words_per_row + (column >> 5)
        words[at] = int(words[at]) | signed(int(sets.term(row, entry)) << (column & 31))


def _hash_value(at: int, X: Array, raw: Array, words_per_value: int, words: Array) -> None:
    """Hash one value of X, whose bits are in `raw`, to a word."""
    code = 0
    if double(X[at]) != 0.0:  # The two zeros of a float are equal, but their bits are not.
        for part in range(at * words_per_value, (at + 1) * words_per_value):
            code = scramble(code, int(raw[part]))
    words[at] = signed(code)


class Discrete(Metric):
    """A metric that only counts the columns in which two rows differ."""

    #: Whether a row is the set of its nonzero columns, as under Jaccard.
    of_sets: bool
    tolerance: Tolerance

    @abstractmethod
    def packed_form(self, backend: Backend, X: Any, like: PackedForm | None = None) -> PackedForm:
        """Pack rows. Queries are packed `like` their references."""

    def formula(self, backend: Backend, left: Array, right: Array) -> Formula:
        return DiscreteFormula(left, right, self.columns, self.of_sets)

    def packed_formula(self, backend: Backend, left: PackedForm, right: PackedForm) -> Formula:
        """Return a record that gives the distances of `formula`, from the bits if they suffice."""
        if not (left.exact and right.exact):
            return self.formula(backend, left.stored, right.stored)
        words = left.words.shape[1]
        return BitsFormula(left.words, right.words, words, self.columns, self.of_sets)

    def _packed_bits(self, backend: Backend, X: Array, levels: np.ndarray) -> tuple[Array, bool]:
        """Pack whether each value differs from its lower level. Tell if all lie on the two."""
        xp = backend.xp
        words, varied = xp.empty((len(X), -(-self.columns // 32)), np.int32), xp.zeros(1, bool)
        arguments = X, self.columns, Levels(*map(xp.asarray, levels)), words, varied
        backend.launch(_pack_word, words.size, *arguments, grain=LIGHT // 8)
        return words, not bool(varied[0])


def _sampled_levels(backend: Backend, X: Array) -> np.ndarray:
    """Return the lower and the upper level of each column, one of which is its median."""
    sample = np.sort(backend.to_host(sample_rows(backend, X, 256)), axis=0)
    low, middle, high = sample[0], sample[len(sample) // 2], sample[-1]
    # A column that the sample shows as all 0 or all 1 is most likely one of bits.
    bit = (low == high) & ((low == 0) | (low == 1))
    return np.stack(
        [np.where(bit, 0, np.where(middle < high, middle, low)), np.where(bit, 1, high)]
    )


def _to_bits(at: int, X: Array, columns: int, levels: Levels, bits: Array, varied: Array) -> None:
    """Embed one value as 0 or 1. Set `varied[0]` if it is neither level."""
    k = at - at // columns * columns
    bits[at] = double(difference(X[at], levels.lower[k]) > 0.0)
    if levels.is_other(X[at], k) and not varied[0]:
        varied[0] = True


class Hamming(Discrete):
    """The share of the columns in which two rows differ.

    It is embedded as one bit for each column, so rows differ in at least as many columns as bits.
    Each column has two `Levels`, taken from a sample of the fitted rows, and the bit says whether
    a value is above the lower. While no other value has been seen, the bits are exact.
    """

    of_sets = False

    def __init__(self, columns: int) -> None:
        super().__init__(columns)
        self.tolerance = Tolerance(gain=float(columns), squared=False, of_union=False)
        self.reach = Reach(gain=math.sqrt(columns), rounding=0.0, rooted=True)

    def inner(self, eps: float) -> float:
        return math.inf if eps >= 1 else self.reach.at(eps)

    def embeds_alike(self, eps: float, other: float) -> bool:
        return (eps < 1) == (other < 1)

    def embed(
        self, backend: Backend, X: Array, eps: Radii, basis: np.ndarray | None = None
    ) -> Embedding:
        xp, levels = backend.xp, _sampled_levels(backend, X) if basis is None else basis
        bits, varied = xp.empty(X.shape, np.float32), xp.zeros(1, bool)
        backend.launch(
            _to_bits, X.size, X, self.columns, Levels(*map(xp.asarray, levels)), bits, varied
        )
        binary = X.dtype == levels.dtype and not bool(varied[0])
        all_near = bool(xp.all(xp.asarray(eps) >= 1))
        return Embedding(X, bits, confirms=binary or all_near, basis=levels)

    def packed_form(self, backend: Backend, X: Any, like: PackedForm | None = None) -> PackedForm:
        """Columns of two values become bits. With more values, each is hashed to a word."""
        if like is None or like.binary:
            levels = _sampled_levels(backend, X) if like is None else like.basis
            words, exact = self._packed_bits(backend, X, levels)
            if exact or like is not None:
                return PackedForm(X, words, True, exact, levels)
        words, raw = backend.xp.empty(X.shape, np.int32), X.view(np.int32)
        backend.launch(_hash_value, X.size, X, raw, raw.size // X.size, words)
        return PackedForm(X, words, binary=False, exact=False)


def _to_unit_set(row: int, X: Array, columns: int, unit: Array) -> None:
    size = 0
    for at in range(row * columns, (row + 1) * columns):
        size += int(double(X[at]) != 0.0)
    share = 1.0 / sqrt(max(size, 1))
    for at in range(row * columns, (row + 1) * columns):
        unit[at] = share if double(X[at]) != 0.0 else 0.0


class Jaccard(Discrete):
    """The share of the columns that are nonzero in either row, which are so in only one.

    Sets are embedded as unit vectors. If those have the cosine `c`, the Jaccard similarity lies
    between `c * c` and `c`.
    """

    of_sets, tolerance = True, OF_UNION
    reach = Reach(gain=math.sqrt(2), rounding=4 * ROUNDOFF, rooted=True)

    def inner(self, eps: float) -> float:
        if eps >= 1:
            return math.inf
        # The empty set sits at the centre, a chord of 1 from sets at distance 1.
        return min(math.sqrt(max(2 - 2 * math.sqrt(1 - eps) - 16 * ROUNDOFF, 0)), 0.999)

    def embed(
        self, backend: Backend, X: Array, eps: Radii, basis: np.ndarray | None = None
    ) -> Embedding:
        unit, grain = backend.xp.empty(X.shape, np.float32), LIGHT // self.columns + 1
        backend.launch(_to_unit_set, len(X), X, self.columns, unit, grain=grain)
        return Embedding(X, unit, 2 * FLOAT32_ROUNDOFF)

    def packed_form(self, backend: Backend, X: Any, like: PackedForm | None = None) -> PackedForm:
        if isinstance(X, Csr):
            words = backend.xp.zeros((X.shape[0], -(-self.columns // 32)), np.int32)
            arguments = jaccard_form(X).terms, words, words.shape[1]
            backend.launch(_pack_set, len(words), *arguments, grain=X.grain)
        else:
            words, _ = self._packed_bits(backend, X, np.zeros((2, self.columns), X.dtype))
        return PackedForm(X, words, binary=True, exact=True)

    def sparse_form(self, backend: Backend, X: Csr, eps: float) -> SparseForm:
        return jaccard_form(X)

    def sparse_formula(self, left: SparseSets, right: SparseSets) -> Formula:
        return SparseJaccardFormula(left, right)
