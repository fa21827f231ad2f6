"""What the host learns of embedded points before they are indexed."""

from typing import NamedTuple

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.extremes import host_extremes, with_same_extremes
from gpudbscan._backends.sampling import spread_rows

#: The limits on a sample. Within them, it takes one in `_ROWS_PER_SAMPLED` rows of wide input.
_FEWEST_ROWS, _MOST_ROWS, _FEWEST_VALUES, _MOST_VALUES = 16, 256, 1 << 12, 1 << 19
_ROWS_PER_SAMPLED = 16


class Overview(NamedTuple):
    """Host arrays in the points' dtype. The sample shows what is usual, and may miss anything."""

    rows: int
    sample: np.ndarray
    #: The sample, with each column sorted.
    ascending: np.ndarray
    #: The lowest and the highest value in each column of all points, as two rows.
    extremes: np.ndarray


def survey(backend: Backend, points: Array) -> Overview:
    """Look at all points, with one transfer from the device."""
    xp, (count, columns) = backend.xp, points.shape
    wanted = max(count // _ROWS_PER_SAMPLED, _FEWEST_ROWS, _FEWEST_VALUES // columns)
    picked = spread_rows(count, min(wanted, _MOST_ROWS, _MOST_VALUES // columns + 4))
    outline = with_same_extremes(backend, points)
    if outline is points:
        rows = backend.to_host(points)
        sample = rows.take(picked, axis=0)
    else:
        both = xp.empty((len(picked) + len(outline), columns), points.dtype)
        points.take(xp.asarray(picked), axis=0, out=both[: len(picked)])
        xp.copyto(both[len(picked) :], outline)  # Unlike `concatenate`, it needs no GPU kernel.
        rows = backend.to_host(both)
        sample = rows[: len(picked)]
    extremes = host_extremes(rows)
    sample = np.asfortranarray(sample) if columns < 32 else sample  # Long axes reduce faster.
    if np.isnan(sample[:, 0]).any():
        sample, extremes = np.nan_to_num(sample), np.nan_to_num(extremes)
    return Overview(count, sample, np.sort(sample, axis=0), extremes)
