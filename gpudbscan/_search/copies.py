"""Telling whether rows are copies."""

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import device, difference, record, replaced, rolled_range
from gpudbscan._metrics import Metric
from gpudbscan._metrics.arithmetic import WORD, scramble
from gpudbscan._metrics.contract import Embedding, PackedForm
from gpudbscan._metrics.sparse import SparseForm, SparseFormula

from .contract import Dataset
from .neighbour_rule import Rule, neighbour_rule


@device
def same_rows(X: Array, columns: int, row: int, other: int) -> bool:
    for k in rolled_range(columns):
        if difference(X[row * columns + k], X[other * columns + k]) != 0.0:
            return False
    return True


@record
class RowBits:
    """An array of any dtype, dense or sparse, read as a stretch of int32 words for each row."""

    words: Array
    #: The words in a dense row, or in one entry of a sparse row.
    width: int
    is_sparse: bool
    starts: Array

    def start(self, row: int) -> int:
        return (int(self.starts[row]) if self.is_sparse else row) * self.width

    def code(self, row: int) -> int:
        """Return a 32-bit hash. It is a sum, so that no word has to wait for the one before."""
        start = self.start(row)
        code = 0
        for k in range(self.start(row + 1) - start):
            code += scramble((k * 0x61C88647) & WORD, int(self.words[start + k]))
        return code & WORD

    def are_equal(self, row: int, other: int) -> bool:
        shift = self.start(other) - self.start(row)
        if self.start(other + 1) != self.start(row + 1) + shift:
            return False
        for at in range(self.start(row), self.start(row + 1)):
            if self.words[at] != self.words[at + shift]:
                return False
        return True


def _bits(array: Array, starts: Array | None = None) -> RowBits:
    words, width = array.reshape(-1).view(np.int32), array.itemsize // 4
    if starts is None:
        return RowBits(words, width * (array.size // len(array)), False, words)
    return RowBits(words, width, True, starts)


@record
class CopyTest:
    """Rows are copies if they have the same bits, and are at a distance of 0.

    Under cosine, neither implies the other: think of rows of zeros, and of multiples.
    """

    values: RowBits
    #: What else must agree: the columns of sparse rows, or the sets of others.
    places: RowBits
    rule: Rule

    def code(self, row: int) -> int:
        """Return a 32-bit hash that copies share."""
        return scramble(scramble(0, self.values.code(row)), self.places.code(row))

    def are_copies(self, row: int, other: int) -> bool:
        same = self.values.are_equal(row, other) and self.places.are_equal(row, other)
        return same and self.rule.distance_if_near(row, other) == 0.0


def copy_test(
    dataset: Dataset, eps: float, form: Embedding | SparseForm | PackedForm
) -> tuple[CopyTest, int]:
    """Return the record that recognises copies, and the grain of a kernel that calls it."""
    backend, metric, X, sets = dataset
    assert isinstance(metric, Metric)
    if isinstance(form, SparseForm):
        rule = neighbour_rule(backend, SparseFormula(form, form), eps, sets)
        return CopyTest(_bits(X.values, X.starts), _bits(X.columns, X.starts), rule), X.grain
    stored, X = (form.stored, X) if isinstance(form, Embedding) else (form, form.words)
    rule = neighbour_rule(backend, metric.formula(backend, stored, stored), eps, sets)
    values = _bits(X)
    places = replaced(values, width=0) if sets is None else _bits(sets.of_row)
    return CopyTest(values, places, rule), LIGHT // (X.shape[1] + 8) + 1
