"""Telling whether rows are copies, for each form that rows can have.

Each record has a `code`, a 32-bit hash that copies share, and the test `are_copies`.
"""

import math

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import device, difference, double, record, rolled_range, sin
from gpudbscan._metrics import Metric
from gpudbscan._metrics.arithmetic import WORD, scramble
from gpudbscan._metrics.contract import Embedding, PackedForm, SparseForm
from gpudbscan._metrics.discrete import Discrete
from gpudbscan._metrics.sparse_rows import SparseRows

from .contract import Dataset
from .neighbour_rule import Rule, neighbour_rule

#: Divided by whole numbers plus this, the columns of different rows seldom have one sum.
_IRRATIONAL = math.pi


@device
def same_rows(X: Array, columns: int, row: int, other: int) -> bool:
    for k in rolled_range(columns):
        if difference(X[row * columns + k], X[other * columns + k]) != 0.0:
            return False
    return True


@record
class SparseCopies:
    """Sparse rows are copies if they have the same entries, and are at a distance of 0.

    Under cosine, neither implies the other: think of rows of zeros, and of multiples.
    """

    rows: SparseRows
    rule: Rule

    def code(self, row: int) -> int:
        code = 0
        mass = 0.0
        for entry in range(self.rows.starts[row], self.rows.starts[row + 1]):
            code = scramble(code, int(self.rows.columns[entry]) & WORD)
            mass += abs(double(self.rows.values[entry])) * ((code & 255) + 1)
        return scramble(code, int(abs(sin(min(mass, 1e300))) * WORD))

    def are_copies(self, row: int, other: int) -> bool:
        rows = self.rows
        shift = rows.starts[other] - rows.starts[row]
        if rows.starts[other + 1] != rows.starts[row + 1] + shift:
            return False
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            gap = difference(rows.values[entry], rows.values[entry + shift])
            if gap != 0.0 or rows.columns[entry] != rows.columns[entry + shift]:
                return False
        return self.rule.distance_if_near(row, other) == 0.0


@record
class DenseCopies:
    """Dense rows are copies on the same terms as sparse ones."""

    values: Array
    columns: int
    rule: Rule

    def code(self, row: int) -> int:
        mass = 1.0  # From 0, a row and its negative would always share a code.
        for k in range(self.columns):
            mass += double(self.values[row * self.columns + k]) / (k + _IRRATIONAL)
        return scramble(0, int(abs(sin(min(abs(mass), 1e300))) * WORD))

    def are_copies(self, row: int, other: int) -> bool:
        same = same_rows(self.values, self.columns, row, other)
        return same and self.rule.distance_if_near(row, other) == 0.0


@record
class PackedCopies:
    """Where a metric counts differing columns, rows of a set at a distance of 0 are copies."""

    words: Array
    words_per_row: int
    set_of_row: Array
    rule: Rule

    def code(self, row: int) -> int:
        code = scramble(0, int(self.set_of_row[row]))
        for at in range(row * self.words_per_row, (row + 1) * self.words_per_row):
            code = scramble(code, int(self.words[at]))
        return code

    def are_copies(self, row: int, other: int) -> bool:
        return self.rule.distance_if_near(row, other) == 0.0


CopyTest = SparseCopies | DenseCopies | PackedCopies


def copy_test(
    dataset: Dataset, eps: float, form: Embedding | SparseForm | PackedForm
) -> tuple[CopyTest, int]:
    """Return the record that recognises copies, and the grain of a kernel that calls it."""
    backend, metric, X, sets = dataset
    assert isinstance(metric, Metric)
    if isinstance(form, SparseForm):
        rule = neighbour_rule(backend, metric.sparse_formula(form.stored, form.stored), eps, sets)
        return SparseCopies(X.rows, rule), X.grain
    if isinstance(form, Embedding):
        rule = neighbour_rule(backend, metric.formula(backend, form.stored, form.stored), eps, sets)
        return DenseCopies(X, X.shape[1], rule), LIGHT // (X.shape[1] + 8) + 1
    assert isinstance(metric, Discrete)
    rule = neighbour_rule(backend, metric.packed_formula(backend, form, form), eps, sets)
    set_of_row = backend.xp.zeros(X.shape[0], np.int32) if sets is None else sets.of_row
    words = form.words.shape[1]
    return PackedCopies(form.words, words, set_of_row, rule), LIGHT // (words + 8) + 1
