"""Leaving surplus copies of a sparse row out of the index.

`min_samples` copies make a core of every point near them, so further ones change nothing. Rows are
hashed into groups, and compared with the lowest row of theirs: a collision only leaves more in.
"""

from typing import Any

import numpy as np

from gpudbscan._backends import LIGHT, Array
from gpudbscan._backends.language import device, difference, double, fetch_add, fetch_min, sin
from gpudbscan._metrics.contract import Metric
from gpudbscan._metrics.sparse_rows import SparseRows
from gpudbscan._search import Prepared

from .reduction import Reduction, StandIns

_PRIME, _LOW_BITS = 1_000_003, (1 << 40) - 1


def _hash_row(row: int, rows: SparseRows, slots: int, stand_ins: StandIns) -> None:
    code = 0
    mass = 0.0
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        code = (code * _PRIME + (int(rows.columns[entry]) & _LOW_BITS) + 1) & _LOW_BITS
        mass += abs(double(rows.values[entry])) * ((code & 255) + 1)
    group = (code + int(abs(sin(min(mass, 1e300))) * _LOW_BITS)) % slots
    stand_ins.groups[row] = group
    if row < stand_ins.leaders[group]:
        fetch_min(stand_ins.leaders, group, row)


@device
def _same_entries(rows: SparseRows, row: int, other: int) -> bool:
    shift = rows.starts[other] - rows.starts[row]
    if rows.starts[other + 1] != rows.starts[row + 1] + shift:
        return False
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        gap = difference(rows.values[entry], rows.values[entry + shift])
        if gap != 0.0 or rows.columns[entry] != rows.columns[entry + shift]:
            return False
    return True


def _judge_row(
    row: int, rows: SparseRows, formula: Any, copies: Array, enough: int, stand_ins: StandIns
) -> None:
    group = int(stand_ins.groups[row])
    leader = int(stand_ins.leaders[group])
    stand_ins.indexed[row] = True
    # Under cosine, rows of zeros are the same without being near.
    if row != leader and _same_entries(rows, row, leader) and formula.distance(row, leader) == 0.0:
        stand_ins.indexed[row] = fetch_add(copies, group, 1) + 1 < enough


def drop_duplicates(prepared: Prepared, min_samples: int) -> Reduction | None:
    """Leave out the copies of each row beyond `min_samples`, if there are any."""
    (backend, metric, X, _), stored = prepared.dataset, prepared.embedding.stored
    assert isinstance(metric, Metric)
    xp, count, rows = backend.xp, X.shape[0], SparseRows(*X[:3])
    formula = metric.sparse_formula(stored, stored)
    stand_ins = StandIns(
        xp.empty(count, bool), xp.empty(count, np.int32), xp.full(count, count, np.int32)
    )
    backend.launch(_hash_row, count, rows, count, stand_ins, grain=LIGHT // 32)
    arguments = rows, formula, xp.zeros(count, np.int32), min(min_samples, count), stand_ins
    backend.launch(_judge_row, count, *arguments, grain=LIGHT // 32)
    needed = xp.flatnonzero(stand_ins.indexed)
    return Reduction(needed, stand_ins, any_radius=True) if len(needed) < count else None
