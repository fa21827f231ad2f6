"""Letting one row stand for all its copies, whose ties would slow every search down."""

from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, bincount
from gpudbscan._search import Prepared

from ..dbscan.reduce.duplicate_rows import drop_duplicates

#: Copies are merged if that leaves at most this share of the rows.
_MOST_KEPT = 0.75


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
