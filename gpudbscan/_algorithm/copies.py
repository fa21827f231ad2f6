"""Leaving surplus copies of a row out of the index.

`min_samples` copies make a core of every point near them, so further ones change nothing. In a
hierarchy, whose searches their ties would slow down, one row stands for all its copies. Rows are
hashed into groups, and compared with the lowest row of theirs: a collision only leaves more in.
"""

from typing import NamedTuple

import numpy as np

from gpudbscan._backends import LIGHT, Array, bincount
from gpudbscan._backends.language import fetch_add, fetch_min, record, replaced
from gpudbscan._metrics import Metric
from gpudbscan._metrics.arithmetic import WORD, scramble
from gpudbscan._metrics.contract import Embedding, PackedForm
from gpudbscan._metrics.sparse import SparseForm, SparseFormula
from gpudbscan._search import Prepared
from gpudbscan._search.contract import Dataset
from gpudbscan._search.neighbour_rule import Rule, neighbour_rule

#: Copies are merged if that leaves at most this share of the rows.
_MOST_KEPT = 0.75


class Reduction(NamedTuple):
    """A row that is not indexed is a core, and has the label of its group's leader."""

    #: The rows to index, as ascending numbers and as a boolean for each row.
    rows: Array
    indexed: Array
    #: The group number of each row. It may be stored negated, but only for an indexed row.
    groups: Array
    #: For each group, the row number of its leader.
    leaders: Array
    #: Nonzero for the groups that hold only cores, if a search of `rows` alone would miss some.
    #: That is so at one radius only; a reduction without it holds at every radius.
    core_groups: Array | None = None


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


def _hash_row(row: int, copies: CopyTest, count: int, groups: Array, leaders: Array) -> None:
    group = (copies.code(row) * count) >> 32
    groups[row] = group
    if row < leaders[group]:
        fetch_min(leaders, group, row)


def _judge_row(
    row: int, copies: CopyTest, groups: Array, leaders: Array, kept: Array, most: int, out: Array
) -> None:
    """Mark a row unless it is a copy of its leader, and the `most` such have been `kept`."""
    group = int(groups[row])
    out[row] = True
    if row != leaders[group] and copies.are_copies(row, int(leaders[group])):
        # Most copies of a large pile only read the count, so threads seldom contend.
        out[row] = kept[group] < most and fetch_add(kept, group, 1) < most


def drop_duplicates(prepared: Prepared, min_samples: int) -> Reduction | None:
    """Leave out the copies of each row beyond `min_samples`, if there are any."""
    backend, count = prepared.dataset.backend, prepared.dataset.X.shape[0]
    if prepared.form is None:
        return None
    xp, (copies, grain) = backend.xp, copy_test(prepared.dataset, prepared.eps, prepared.form)
    groups, leaders = xp.empty(count, np.int32), xp.full(count, count, np.int32)
    backend.launch(_hash_row, count, copies, count, groups, leaders, grain=grain)
    kept, indexed = xp.zeros(count, np.int32), xp.empty(count, bool)
    arguments = copies, groups, leaders, kept, min(min_samples, count) - 1, indexed
    backend.launch(_judge_row, count, *arguments, grain=grain)
    if indexed.view(np.uint8).min():  # CuPy compiles nothing for this test of all.
        return None
    return Reduction(xp.flatnonzero(indexed), indexed, groups, leaders)


class Copies(NamedTuple):
    """The rows to index, and the others."""

    #: Ascending row numbers.
    kept: Array
    #: For each row, the weight of all the rows that it stands for.
    weights: Array
    #: The rows that are left out, and the row that stands for each.
    others: Array
    leaders: Array


def merge_copies(prepared: Prepared, weights: Array | None, neighbours: int) -> Copies | None:
    """Choose one row of each pile of copies, and give it the weight of the pile.

    Return None where that would not pay in a search for so many neighbours, or where adding up
    the weights could round.
    """
    backend, count = prepared.dataset.backend, prepared.dataset.X.shape[0]
    xp = backend.xp
    if count * max(neighbours // 16, 1) < backend.thresholds.fewest_rows_to_thin:
        return None
    if weights is not None and (bool((weights % 1).any()) or float(weights.sum()) >= 2**53):
        return None
    reduction = drop_duplicates(prepared, 1)
    if reduction is None or len(reduction.rows) > _MOST_KEPT * count:
        return None
    indexed, leaders = reduction.indexed, reduction.leaders.take(reduction.groups)
    stand_ins = xp.where(indexed, xp.arange(count, dtype=np.int32), leaders)
    totals = bincount(stand_ins, weights, count).astype(np.float64)
    others = xp.flatnonzero(~indexed).astype(np.int32)
    return Copies(reduction.rows, totals, others, stand_ins.take(others))
