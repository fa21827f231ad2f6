"""Nearest-neighbour links to a bounded sample of rows, so that no cost is quadratic."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from gpudbscan._backends.cpu.backend import NumpyBackend

from .matrices import squared_lengths

LANDMARKS = 3000
_BLOCK_ROWS = 256


class Links(NamedTuple):
    """The neighbour graph of some of the rows."""

    rows: np.ndarray
    graph: sparse.csr_array


def choose_landmarks(count: int, random: np.random.RandomState) -> np.ndarray:
    return random.permutation(count)[:LANDMARKS]


def _neighbour_count(landmarks: int) -> int:
    """Return 1% of the landmarks, so that the graph has one resolution at every size.

    Small sets get up to 10, below which a graph falls apart by chance.
    """
    return max(landmarks // 100, min(10, -(-landmarks // 2)))


def link(rows: Any, landmarks: Any, acute: bool = False) -> sparse.csr_array:
    """Return a matrix with a 1 for each of a row's nearest landmarks, by Euclidean distance.

    With `acute`, a landmark at a right angle or more from the row is left out.
    """
    count = _neighbour_count(landmarks.shape[0])
    columns = landmarks.T.tocsr() if sparse.issparse(landmarks) else landmarks.T
    half_squares = squared_lengths(landmarks) / 2
    found = np.empty((rows.shape[0], count), np.int32)
    kept = np.ones(found.shape, np.float32)

    def search(start: int) -> None:
        block = slice(start, start + _BLOCK_ROWS)
        products = safe_sparse_dot(rows[block], columns, dense_output=True)
        found[block] = np.sort(np.argpartition(half_squares - products, count - 1)[:, :count])
        if acute:
            kept[block] = np.take_along_axis(products, found[block], axis=1) > 0

    NumpyBackend().each(search, range(0, len(found), _BLOCK_ROWS))
    parts = kept.ravel(), found.ravel(), np.arange(0, found.size + 1, count)
    return sparse.csr_array(parts, shape=(len(found), landmarks.shape[0]))
