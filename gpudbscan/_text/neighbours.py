"""Nearest neighbours by matrix products, on either backend.

*Landmarks* are the sampled documents among which each document's neighbours are looked for.
"""

import itertools
import math
from typing import Any

import numpy as np
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._api.reading import transfer
from gpudbscan._backends import Array, Backend

from .matrices import by_chunks, membership, squared_lengths, unit_rows

#: A row is compared with at most this many landmarks.
CANDIDATES = 3000
#: More landmarks than that are divided into *cells* of about this many similar ones.
_CELL_SIZE = 200


def neighbour_count(rows: int, most: int) -> int:
    """Return how many neighbours to link each row to: 1% of the rows, up to `most`.

    With fewer than 10 a graph falls apart, so it is at least that, or half of the rows.
    """
    return max(min(rows // 100, most), min(10, -(-rows // 2)))


def highest(scores: Array, count: int) -> Array:
    """Return the columns of each row's `count` highest scores, in no order."""
    xp, (rows, width) = _backends.namespace(scores), scores.shape
    if count == 1:
        return scores.argmax(axis=1)[:, None]
    depth = math.isqrt(width // count)
    if depth < 4:
        return xp.argpartition(scores, width - count, axis=1)[:, width - count :]
    # Taking maxima is many times faster than partitioning. So deal the columns into piles: the
    # highest scores lie in the piles with the highest maxima, or in the columns left over.
    piles = width // depth
    maxima = scores[:, : piles * depth].reshape(rows, depth, piles).max(axis=1)
    best = xp.argpartition(maxima, piles - count, axis=1)[:, piles - count :]
    dealt = (best[:, None, :] + piles * xp.arange(depth)[:, None]).reshape(rows, -1)
    left_over = xp.broadcast_to(xp.arange(piles * depth, width), (rows, width % depth))
    columns = xp.concatenate([dealt, left_over], axis=1)
    found = xp.argpartition(_in_rows(scores, columns), columns.shape[1] - count, axis=1)
    return _in_rows(columns, found[:, -count:])


def _in_rows(array: Array, columns: Array) -> Array:
    """Do what `take_along_axis` does for axis 1, in half the time."""
    starts = _backends.namespace(array).arange(len(array)) * array.shape[1]
    return array.take(columns + starts[:, None])


def nearest(backend: Backend, rows: Any, targets: Any, count: int = 1) -> Array:
    """Return the numbers of each row's nearest targets, exactly and by Euclidean distance."""
    half_squares = backend.xp.asarray(squared_lengths(targets) / 2)
    if sparse.issparse(targets):
        columns = targets.T.tocsr()
    else:
        columns = transfer.moved(backend, targets.T, targets.dtype)

    def search(part: slice) -> Array:
        some = (
            rows[part] if sparse.issparse(rows) else transfer.moved(backend, rows[part], rows.dtype)
        )
        products = some @ columns
        scores = products.toarray() if sparse.issparse(products) else products
        scores -= half_squares
        return highest(scores, count)

    return by_chunks(backend, search, (rows.shape[0], count), np.int32, 16 * targets.shape[0])


def cell_centres(backend: Backend, landmarks: Array) -> Array:
    """Return the centres of cells of shuffled unit vectors, by a few steps of k-means."""
    xp = backend.xp
    if len(landmarks) <= CANDIDATES:
        return landmarks[:1]
    centres, sample = landmarks[: len(landmarks) // _CELL_SIZE + 1], landmarks[:CANDIDATES]
    for _ in range(3):
        in_cell = xp.arange(len(centres))[:, None] == (sample @ centres.T).argmax(axis=1)
        centres = unit_rows(in_cell.astype(np.float32) @ sample)
    return centres


def most_similar(
    backend: Backend, rows: Array, landmarks: Array, centres: Array, count: int
) -> tuple[Array, Array]:
    """Return the numbers of each unit row's most similar landmarks, and its cosines with them.

    A row belongs to the cell of its nearest centre, and is compared only with the `CANDIDATES`
    landmarks nearest to that centre. Among no more landmarks than that, the search is exact.
    """
    xp, width = backend.xp, min(CANDIDATES, len(landmarks))
    candidates = xp.sort(highest(centres @ landmarks.T, width), axis=1)
    cells = _backends.to_host(nearest(backend, rows, centres))[:, 0]
    order = xp.asarray(np.argsort(cells, kind="stable"))
    ends = np.cumsum(np.bincount(cells)).tolist()
    numbers = xp.empty((len(rows), count), np.int32)
    cosines = xp.empty((len(rows), count), np.float32)

    def search(job: tuple[int, Array]) -> None:
        cell, members = job
        scores = rows.take(members, axis=0) @ landmarks.take(candidates[cell], axis=0).T
        best = highest(scores, count)
        numbers[members], cosines[members] = candidates[cell].take(best), _in_rows(scores, best)

    jobs = [
        (cell, order[start:stop][part])
        for cell, (start, stop) in enumerate(itertools.pairwise([0, *ends]))
        for part in backend.chunks(stop - start, 4 * width)
    ]
    backend.each(search, jobs)
    return numbers, cosines


def as_graph(neighbours: np.ndarray, linked: Any = True) -> sparse.csr_array:
    """Return the square matrix with a 1 for each of a row's neighbours that `linked` marks."""
    size, count = neighbours.shape
    values = np.broadcast_to(linked, neighbours.shape).astype(np.float32)
    parts = values.ravel(), neighbours.flatten(), np.arange(0, size * count + 1, count)
    graph = sparse.csr_array(parts, shape=(size, size))
    graph.eliminate_zeros()
    return graph


def renumbered(graph: sparse.csr_array, numbers: np.ndarray, count: int) -> sparse.csr_array:
    """Return a graph of `count` nodes, in which node i has become `numbers[i]`. Links add up."""
    ends = membership(numbers, count)
    return ends @ graph @ ends.T
