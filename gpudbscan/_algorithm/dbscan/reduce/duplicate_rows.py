"""Leaving surplus copies of a row out of the index.

`min_samples` copies make a core of every point near them, so further ones change nothing. Rows are
hashed into groups, and compared with the lowest row of theirs: a collision only leaves more in.
"""

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.language import fetch_add, fetch_min
from gpudbscan._search import Prepared
from gpudbscan._search.copies import CopyTest, copy_test

from . import Reduction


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
