"""Nearest neighbours among landmarks: a sample of the rows, so that no cost is quadratic."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from gpudbscan._backends import Backend

from .matrices import membership, squared_lengths

SAMPLE_SIZE = 3000
_BLOCK_ROWS = 256


def sample_rows(count: int, random: np.random.RandomState) -> np.ndarray:
    return random.permutation(count)[:SAMPLE_SIZE]


def link(backend: Backend, rows: Any, landmarks: Any, acute: bool = False) -> sparse.csr_array:
    """Return a matrix with a 1 for each of a row's nearest landmarks, by Euclidean distance.

    With `acute`, a landmark at a right angle or more from the row is left out.
    """
    # 1% of the landmarks gives the graph one resolution at every size. Small sets get up to 10
    # neighbours, since a graph with fewer falls apart by chance.
    count = max(landmarks.shape[0] // 100, min(10, -(-landmarks.shape[0] // 2)))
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

    backend.each(search, range(0, len(found), _BLOCK_ROWS))
    parts = kept.ravel(), found.ravel(), np.arange(0, found.size + 1, count)
    return sparse.csr_array(parts, shape=(len(found), landmarks.shape[0]))


def renumbered(graph: sparse.csr_array, numbers: np.ndarray, count: int) -> sparse.csr_array:
    """Give node i the number `numbers[i]`, of `count`. Links between the same numbers add up."""
    ends = membership(numbers, count)
    return ends @ graph @ ends.T
