"""Leaving surplus copies of a sparse row out of the index.

`min_samples` copies make a core of every point near them, so further ones change nothing. Rows are
hashed into groups, and compared with the lowest row of theirs: a collision only leaves more in.
"""

from typing import Any

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import device, difference, double, fetch_add, fetch_min, sin
from gpudbscan._metrics.contract import Csr
from gpudbscan._metrics.sparse_rows import SparseRows
from gpudbscan._search.contract import StandIns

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


def surplus_copies(backend: Backend, X: Csr, formula: Any, min_samples: int) -> StandIns | None:
    """Return what stands in for the copies of each row beyond `min_samples`, if there are any."""
    xp, count, rows = backend.xp, X.shape[0], SparseRows(*X[:3])
    stand_ins = StandIns(
        xp.empty(count, bool), xp.empty(count, np.int32), xp.full(count, count, np.int32)
    )
    backend.launch(_hash_row, count, rows, count, stand_ins, grain=LIGHT // 32)
    arguments = rows, formula, xp.zeros(count, np.int32), min(min_samples, count), stand_ins
    backend.launch(_judge_row, count, *arguments, grain=LIGHT // 32)
    return None if bool(stand_ins.indexed.all()) else stand_ins


def _copy_row(at: int, rows: Array, source: SparseRows, target: SparseRows) -> None:
    shift = source.starts[rows[at]] - target.starts[at]
    for entry in range(target.starts[at], target.starts[at + 1]):
        target.values[entry] = source.values[entry + shift]
        target.columns[entry] = source.columns[entry + shift]


def some_rows(backend: Backend, X: Csr, rows: Array) -> Csr:
    xp = backend.xp
    starts = xp.zeros(len(rows) + 1, np.int64)
    starts[1:] = xp.cumsum(xp.diff(X.starts).take(rows))
    size = int(starts[-1])
    taken = SparseRows(xp.empty(size, X.values.dtype), xp.empty(size, X.columns.dtype), starts)
    backend.launch(_copy_row, len(rows), rows, SparseRows(*X[:3]), taken, grain=LIGHT // 32)
    return Csr(taken.values, taken.columns, starts, (len(rows), X.shape[1]))
