"""Rotating wide points so that most of a distance lies in their leading columns.

A search can then abandon most tiles after those columns. Finding and applying all principal axes
costs the square of the number of columns for each row, so only as many are used as the rows repay.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, Backend, serial_blas

#: Axes are taken this many at a time, and narrower points are not rotated.
AXES_PER_STEP = 32
#: The steps that pay grow with the cube root of the number of rows, counted in this unit.
_ROW_UNIT = 1000


class Rotation(NamedTuple):
    """A reflection that puts some axes into the leading columns, then a turn among those columns.

    Both matrices have orthonormal columns, so distances are kept however rough the axes are.
    """

    #: The directions to reverse, as columns. None if `turn` covers all columns.
    mirror: Array | None
    turn: Array

    def apply(self, points: Array, out: Array) -> None:
        """Write the rotated points to `out`. They are float64, and are overwritten."""
        leading = len(self.turn)
        if self.mirror is not None:
            points -= (2 * (points @ self.mirror)) @ self.mirror.T
            out[:, leading:] = points[:, leading:]
        out[:, :leading] = points[:, :leading] @ self.turn


def axes_worth_finding(rows: int, columns: int) -> int:
    """Return how many principal axes to rotate onto: none, some or all. This is from timings."""
    if columns < AXES_PER_STEP or rows < min(2048 + 16 * columns, 6144):
        return 0
    axes = AXES_PER_STEP * int(math.cbrt(rows / _ROW_UNIT))
    # A reflection takes two products, so from here on one product with all axes is as quick.
    return columns if 3 * axes >= columns else axes


def sample_rows(axes: int) -> int:
    """Return the size of a sample that shows so many axes."""
    return min(12 * axes, 2 * axes + 1024)


def _by_variance(sample: np.ndarray) -> np.ndarray:
    """Return all principal axes of centred rows as columns, the longest first."""
    return np.linalg.eigh(sample.T @ sample)[1][:, ::-1].copy()


def _leading_axes(sample: np.ndarray, count: int) -> np.ndarray:
    """Approximate the first principal axes, by subspace iteration from some of the rows."""
    basis = sample[:: len(sample) // count][:count].T
    for _ in range(2):
        basis = np.linalg.qr(sample.T @ (sample @ basis))[0]
    return basis @ _by_variance(sample @ basis)


def fit_rotation(backend: Backend, sample: np.ndarray, axes: int) -> Rotation:
    """Return the rotation onto so many principal axes of a sample on the host."""
    sample = np.nan_to_num(sample, copy=False)
    sample -= sample.mean(axis=0)
    with serial_blas():
        if axes == sample.shape[1]:
            return Rotation(None, backend.xp.asarray(_by_variance(sample)))
        leading = _leading_axes(sample, axes)
        # `turn` is the orthonormal basis of the leading columns that lies nearest to the axes.
        # Reversing the directions halfway between the two bases swaps them, but for the sign.
        left, _, right = np.linalg.svd(leading[:axes])
        turn = left @ right
        leading[:axes] += turn
        mirror = np.linalg.qr(leading)[0]
    return Rotation(backend.xp.asarray(mirror), backend.xp.asarray(turn))
