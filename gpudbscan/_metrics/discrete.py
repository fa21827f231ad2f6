"""Hamming and Jaccard distances.

The block engine reads their rows packed into words. The embeddings, which spread those bits out
again, serve the other engines, and whatever else needs points in a space.
"""

import math

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import difference, double, record, sqrt
from gpudbscan._backends.simd import count_bits, low_bits
from gpudbscan._backends.survey import sample_rows

from .arithmetic import WORD, RowPairs, scramble, signed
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
    Tolerance,
)
from .sparse import JACCARD, Csr


@record
class HammingFormula(RowPairs):
    """The share of the columns that differ."""

    def distance(self, i: int, j: int) -> float:
        differing = 0
        for k in range(self.columns):
            differing += int(self.offset(i, j, k) != 0.0)
        return differing / self.columns


@record
class BitsFormula:
    """The share of packed bits that differ: of all, or of those that are set in either row."""

    left: Array
    right: Array
    words: int
    columns: int
    of_sets: bool

    def distance(self, i: int, j: int) -> float:
        differing = 0
        either = 0
        word = low_bits(32)  # Unlike `WORD`, this also fits a kernel of `small_integers`.
        for k in range(self.words):
            a = int(self.left[i * self.words + k])
            b = int(self.right[j * self.words + k])
            differing += count_bits((a ^ b) & word)
            either += count_bits((a | b) & word)
        return differing / (max(either, 1) if self.of_sets else self.columns)


@record
class Levels:
    """The two values that each column is expected to hold. For sets, both are 0."""

    lower: Array
    upper: Array
    of_sets: bool


def _pack_word(
    at: int, X: Array, columns: int, levels: Levels, words: Array, varied: Array
) -> None:
    """Pack 32 columns of a row. Set `varied[0]` at a value that is neither level.

    A bit says whether a value is above its lower level, or for sets whether it is not 0.
    """
    words_per_row = (columns + 31) >> 5
    row = at // words_per_row
    first = (at - row * words_per_row) * 32
    word = 0
    others = 0
    for k in range(first, min(first + 32, columns)):
        gap = difference(X[row * columns + k], levels.lower[k])
        word |= int(gap != 0.0 if levels.of_sets else gap > 0.0) << (k - first)
        others |= int(gap != 0.0) & int(difference(X[row * columns + k], levels.upper[k]) != 0.0)
    words[at] = signed(word)
    if others and not varied[0]:
        varied[0] = True


def _pack_set(
    row: int, values: Array, columns: Array, starts: Array, words: Array, words_per_row: int
) -> None:
    """Set a bit for each member of a sparse row. A stored zero is no member."""
    for entry in range(starts[row], starts[row + 1]):
        column = int(columns[entry])
        at = row * words_per_row + (column >> 5)
        words[at] = int(words[at]) | signed(int(double(values[entry]) != 0.0) << (column & 31))


def _hash_value(at: int, X: Array, raw: Array, words_per_value: int, words: Array) -> None:
    """Hash one value of X, whose bits are in `raw`, to a word."""
    code = 0
    if double(X[at]) != 0.0:  # The two zeros of a float are equal, but their bits are not.
        for part in range(at * words_per_value, (at + 1) * words_per_value):
            code = scramble(code, int(raw[part]))
    words[at] = signed(code)


def _unpack_row(row: int, words: Array, columns: int, to_unit: bool, points: Array) -> None:
    """Write a row's bits as coordinates of 0 or 1, or scaled to a unit vector."""
    words_per_row = (columns + 31) >> 5
    size = 0
    for at in range(row * words_per_row, (row + 1) * words_per_row):
        size += count_bits(int(words[at]) & WORD)
    one = 1.0 / sqrt(max(size, 1)) if to_unit else 1.0
    for k in range(columns):
        bit = (int(words[row * words_per_row + (k >> 5)]) >> (k & 31)) & 1
        points[row * columns + k] = one * bit


def _sampled_levels(backend: Backend, X: Array) -> np.ndarray:
    """Return the lower and the upper level of each column, one of which is its median."""
    sample = np.sort(backend.to_host(sample_rows(backend, X, 256)), axis=0)
    low, middle, high = sample[0], sample[len(sample) // 2], sample[-1]
    # A column that the sample shows as all 0 or all 1 is most likely one of bits.
    bit = (low == high) & ((low == 0) | (low == 1))
    lower = np.where(middle < high, middle, low)
    return np.stack([np.where(bit, 0, lower), np.where(bit, 1, high)])


class Discrete(Metric):
    """A metric that only counts the columns in which two rows differ."""

    #: Whether a row is the set of its nonzero columns, as under Jaccard.
    of_sets: bool
    tolerance: Tolerance

    def _bits(self, backend: Backend, X: Array, levels: np.ndarray | None) -> PackedForm:
        """Pack one bit for each value. References choose the `Levels`, and queries take theirs."""
        xp = backend.xp
        if levels is None:
            zeros = np.zeros((2, self.columns), X.dtype)
            levels = zeros if self.of_sets else _sampled_levels(backend, X)
        words, varied = xp.empty((len(X), -(-self.columns // 32)), np.int32), xp.zeros(1, bool)
        given = Levels(xp.asarray(levels[0]), xp.asarray(levels[1]), self.of_sets)
        arguments = X, self.columns, given, words, varied
        backend.launch(_pack_word, words.size, *arguments, grain=LIGHT // 8)
        exact = self.of_sets or (X.dtype == levels.dtype and not bool(varied[0]))
        return PackedForm(X, words, True, exact, levels)

    def packed_form(
        self, backend: Backend, X: Array | Csr, like: PackedForm | None = None
    ) -> PackedForm:
        """Pack rows, and queries `like` their references. Only sets can be sparse.

        Columns of two values become bits. With more values, each is hashed to a word.
        """
        if isinstance(X, Csr):
            words = backend.xp.zeros((X.shape[0], -(-self.columns // 32)), np.int32)
            arguments = X.values, X.columns, X.starts, words, words.shape[1]
            backend.launch(_pack_set, len(words), *arguments, grain=X.grain)
            return PackedForm(X, words, binary=True, exact=True)
        if like is None or like.binary:
            form = self._bits(backend, X, None if like is None else like.basis)
            if form.exact or like is not None:
                return form
        words, raw = backend.xp.empty(X.shape, np.int32), X.view(np.int32)
        backend.launch(_hash_value, X.size, X, raw, raw.size // X.size, words)
        return PackedForm(X, words, binary=False, exact=False)

    def embed(
        self, backend: Backend, X: Array, eps: Radii, basis: np.ndarray | None = None
    ) -> Embedding:
        xp, form = backend.xp, self._bits(backend, X, basis)
        points, grain = xp.empty(X.shape, np.float32), LIGHT // self.columns + 1
        arguments = form.words, self.columns, self.of_sets, points
        backend.launch(_unpack_row, len(X), *arguments, grain=grain)
        confirms = form.exact or bool(xp.all(xp.asarray(eps) >= 1))
        return Embedding(form, points, 2 * FLOAT32_ROUNDOFF * self.of_sets, confirms, form.basis)

    def formula(self, backend: Backend, left: PackedForm, right: PackedForm) -> Formula:
        if not (left.exact and right.exact):
            return HammingFormula(left.stored, right.stored, self.columns)
        words = left.words.shape[1]
        return BitsFormula(left.words, right.words, words, self.columns, self.of_sets)


class Hamming(Discrete):
    """The share of the columns in which two rows differ.

    It is embedded as one bit for each column, so rows differ in at least as many columns as bits.
    While each column holds only its two `Levels`, which a sample chooses, the bits are exact.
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


class Jaccard(Discrete):
    """The share of the columns that are nonzero in either row, which are so in only one.

    Sets are embedded as unit vectors. If those have the cosine `c`, the Jaccard similarity lies
    between `c * c` and `c`.
    """

    of_sets, tolerance, sparse_kind = True, OF_UNION, JACCARD
    reach = Reach(gain=math.sqrt(2), rounding=4 * ROUNDOFF, rooted=True)

    def inner(self, eps: float) -> float:
        if eps >= 1:
            return math.inf
        # The empty set sits at the centre, a chord of 1 from sets at distance 1.
        return min(math.sqrt(max(2 - 2 * math.sqrt(1 - eps) - 16 * ROUNDOFF, 0)), 0.999)
