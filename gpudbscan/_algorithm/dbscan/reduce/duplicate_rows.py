"""Leaving surplus copies of a row out of the index.

`min_samples` copies make a core of every point near them, so further ones change nothing. Rows are
hashed into groups, and compared with the lowest row of theirs: a collision only leaves more in.
"""

import math
from typing import Any

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import difference, double, fetch_add, fetch_min, record, sin
from gpudbscan._metrics import Metric
from gpudbscan._metrics.arithmetic import WORD, scramble
from gpudbscan._metrics.contract import PackedForm, SparseForm
from gpudbscan._metrics.discrete import Discrete
from gpudbscan._metrics.sparse_rows import SparseRows
from gpudbscan._search import Prepared
from gpudbscan._search.neighbour_rule import neighbour_rule
from gpudbscan._search.tree.boxes import same_rows

from .reduction import Reduction, StandIns

#: Divided by whole numbers plus this, the columns of different rows seldom have one sum.
_IRRATIONAL = math.pi


@record
class SparseCopies:
    """Sparse rows are copies if they have the same entries, and are at a distance of 0.

    Under cosine, neither implies the other: think of rows of zeros, and of multiples.
    """

    rows: SparseRows
    rule: Any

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
    rule: Any

    def code(self, row: int) -> int:
        mass = 0.0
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
    rule: Any

    def code(self, row: int) -> int:
        code = scramble(0, int(self.set_of_row[row]))
        for at in range(row * self.words_per_row, (row + 1) * self.words_per_row):
            code = scramble(code, int(self.words[at]))
        return code

    def are_copies(self, row: int, other: int) -> bool:
        return self.rule.distance_if_near(row, other) == 0.0


def _hash_row(row: int, copies: Any, groups: int, stand_ins: StandIns) -> None:
    group = (copies.code(row) * groups) >> 32
    stand_ins.groups[row] = group
    if row < stand_ins.leaders[group]:
        fetch_min(stand_ins.leaders, group, row)


def _judge_row(row: int, copies: Any, counts: Array, enough: int, stand_ins: StandIns) -> None:
    group = int(stand_ins.groups[row])
    leader = int(stand_ins.leaders[group])
    stand_ins.indexed[row] = True
    if row != leader and copies.are_copies(row, leader):
        # Most copies of a large pile only read the count, so threads seldom contend.
        needed = counts[group] + 1 < enough and fetch_add(counts, group, 1) + 1 < enough
        stand_ins.indexed[row] = needed


def _copies_in(prepared: Prepared) -> tuple[Any, int]:
    """Return the record that recognises copies, and the grain of a kernel that calls it."""
    (backend, metric, X, sets), eps, form, coordinates = prepared
    if coordinates is not None:
        assert isinstance(metric, Metric)
        rule = neighbour_rule(backend, metric.formula(backend, form.stored, form.stored), eps, sets)
        return DenseCopies(X, X.shape[1], rule), LIGHT // (X.shape[1] + 8) + 1
    if isinstance(form, SparseForm):
        assert isinstance(metric, Metric)
        rule = neighbour_rule(backend, metric.sparse_formula(form.stored, form.stored), eps, sets)
        return SparseCopies(SparseRows(*X[:3]), rule), X.grain
    assert isinstance(metric, Discrete)
    rule = neighbour_rule(backend, metric.packed_formula(backend, form, form), eps, sets)
    set_of_row = backend.xp.zeros(X.shape[0], np.int32) if sets is None else sets.of_row
    words = form.words.shape[1]
    return PackedCopies(form.words, words, set_of_row, rule), LIGHT // (words + 8) + 1


def drop_duplicates(prepared: Prepared, min_samples: int) -> Reduction | None:
    """Leave out the copies of each row beyond `min_samples`, if there are any."""
    backend, count = prepared.dataset.backend, prepared.dataset.X.shape[0]
    xp, (copies, grain) = backend.xp, _copies_in(prepared)
    stand_ins = StandIns(
        xp.empty(count, bool), xp.empty(count, np.int32), xp.full(count, count, np.int32)
    )
    backend.launch(_hash_row, count, copies, count, stand_ins, grain=grain)
    arguments = copies, xp.zeros(count, np.int32), min(min_samples, count), stand_ins
    backend.launch(_judge_row, count, *arguments, grain=grain)
    needed = xp.flatnonzero(stand_ins.indexed)
    return Reduction(needed, stand_ins, any_radius=True) if len(needed) < count else None


def distinct_rows(prepared: Prepared) -> Array | None:
    """Return one row for each pile of copies, or None where an index should take all rows."""
    if not isinstance(prepared.embedding, SparseForm | PackedForm):
        return None
    reduction = drop_duplicates(prepared, 1)
    return None if reduction is None else reduction.rows
