"""Laying out in one piece the clusters that may cross a periodic wall or the date line."""

import numpy as np

#: A cluster is cut open in the longest run of these bins that holds none of its rows.
_BINS = 64


def occupied_bins(
    points: np.ndarray, cluster: np.ndarray, count: int, periods: np.ndarray
) -> np.ndarray:
    """Mark the bins that hold a row, in shape (clusters, columns, bins)."""
    bins = np.floor(points / periods * _BINS).astype(np.intp) % _BINS
    occupied = np.zeros((count, len(periods), _BINS), bool)
    occupied[cluster[:, None], np.arange(len(periods)), bins] = True
    return occupied


def cuts(occupied: np.ndarray, periods: np.ndarray, wall: float) -> np.ndarray:
    """Take lines of bins, each with its period, and return the middle of each one's widest gap.

    That lies within half a period of the lower wall. A cluster that goes all the way round has no
    gap, and is cut at the wall.
    """
    twice_round = np.arange(2 * _BINS, dtype=np.int8)
    last_occupied = np.maximum.accumulate(np.tile(occupied, 2) * twice_round, axis=1)
    gaps = (twice_round - last_occupied)[:, _BINS:]
    widest = gaps.max(axis=1)
    middle = (gaps.argmax(axis=1) + 1 - widest / 2) / _BINS * periods
    return np.where(widest > 0, unwrapped(middle, wall - periods / 2, periods), wall)


def unwrapped(values: np.ndarray, start: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Move values by whole periods into the one that begins at `start`."""
    return values - np.floor((values - start) / periods) * periods
