"""Leaving surplus copies of a row out of the index.

`min_samples` copies make a core of every point near them, so further ones change nothing. Rows are
hashed into groups, and compared with the lowest row of theirs: a collision only leaves more in.
"""

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import fetch_add, fetch_min
from gpudbscan._search import Prepared
from gpudbscan._search.copies import CopyTest, copy_test

from .reduction import Reduction, StandIns


def _hash_row(row: int, copies: CopyTest, groups: int, stand_ins: StandIns) -> None:
    group = (copies.code(row) * groups) >> 32
    stand_ins.groups[row] = group
    if row < stand_ins.leaders[group]:
        fetch_min(stand_ins.leaders, group, row)


def _judge_row(row: int, copies: CopyTest, counts: Array, enough: int, stand_ins: StandIns) -> None:
    group = int(stand_ins.groups[row])
    leader = int(stand_ins.leaders[group])
    stand_ins.indexed[row] = True
    if row != leader and copies.are_copies(row, leader):
        # Most copies of a large pile only read the count, so threads seldom contend.
        needed = counts[group] + 1 < enough and fetch_add(counts, group, 1) + 1 < enough
        stand_ins.indexed[row] = needed


def drop_duplicates(prepared: Prepared, min_samples: int) -> Reduction | None:
    """Leave out the copies of each row beyond `min_samples`, if there are any."""
    backend, count = prepared.dataset.backend, prepared.dataset.X.shape[0]
    if prepared.form is None:
        return None
    xp, (copies, grain) = backend.xp, copy_test(prepared.dataset, prepared.eps, prepared.form)
    stand_ins = StandIns(
        xp.empty(count, bool), xp.empty(count, np.int32), xp.full(count, count, np.int32)
    )
    backend.launch(_hash_row, count, copies, count, stand_ins, grain=grain)
    arguments = copies, xp.zeros(count, np.int32), min(min_samples, count), stand_ins
    backend.launch(_judge_row, count, *arguments, grain=grain)
    if stand_ins.indexed.view(np.uint8).min():  # CuPy compiles nothing for this test of all.
        return None
    needed = xp.flatnonzero(stand_ins.indexed)
    return Reduction(needed, stand_ins, any_radius=True)


def distinct_rows(prepared: Prepared) -> Array | None:
    """Return one row of each pile of copies, or None where an index should take all rows."""
    # A tree of boxes settles a pile of copies at once, so only lists gain from this.
    reduction = None if prepared.coordinates else drop_duplicates(prepared, 1)
    return None if reduction is None else reduction.rows
