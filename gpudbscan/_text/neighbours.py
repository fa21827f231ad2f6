"""Nearest neighbours by matrix products, on either backend.

*Landmarks* are the sampled documents among which each document's neighbours are looked for.
"""

import numpy as np
from scipy import sparse

from gpudbscan._algorithm.highest import highest
from gpudbscan._api.reading import inputs, transfer
from gpudbscan._backends import Array, Backend

from .matrices import Rows, by_chunks, membership, squared_lengths, unit_rows

#: A row is compared with at most this many landmarks.
CANDIDATES = 3000
#: More landmarks than that are divided into *cells* of about this many similar ones.
_CELL_SIZE = 200


def neighbour_count(rows: int, most: int) -> int:
    """Return how many neighbours to link each row to: 1% of the rows, up to `most`.

    With fewer than 10 a graph falls apart, so it is at least that, or half of the rows.
    """
    return max(min(rows // 100, most), min(10, -(-rows // 2)))


def nearest(backend: Backend, rows: Rows, targets: Rows, count: int = 1) -> np.ndarray:
    """Return the numbers of each row's nearest targets, exactly and by Euclidean distance."""

    def on_backend(X: Rows) -> Rows:
        return X if inputs.is_sparse(X) else transfer.moved(backend, X, X.dtype)

    half_squares = backend.xp.asarray(squared_lengths(targets) / 2)
    columns = sparse.csr_array(targets).T.tocsr() if inputs.is_sparse(targets) else targets.T
    columns = on_backend(columns)

    def search(part: slice) -> Array:
        products = on_backend(rows[part]) @ columns
        scores = products.toarray() if inputs.is_sparse(products) else products
        scores -= half_squares
        return highest(backend, scores, count)[0]

    shape = rows.shape[0], count
    return backend.to_host(by_chunks(backend, search, shape, np.int32, 16 * targets.shape[0]))


def cell_centres(backend: Backend, landmarks: Array) -> Array:
    """Return the centres of cells of shuffled unit vectors, by a few steps of k-means."""
    if len(landmarks) <= CANDIDATES:
        return landmarks[:1]
    centres, sample = landmarks[: len(landmarks) // _CELL_SIZE + 1], landmarks[:CANDIDATES]
    for _ in range(3):
        in_cell = np.arange(len(centres))[:, None] == nearest(backend, sample, centres)[:, 0]
        centres = unit_rows(backend.xp.asarray(in_cell.astype(np.float32)) @ sample)
    return centres


def most_similar(
    backend: Backend, rows: Array, landmarks: Array, centres: Array, count: int
) -> tuple[Array, Array]:
    """Return the numbers of each unit row's most similar landmarks, best first, and the cosines.

    A row belongs to the cell of its nearest centre, and is compared only with the `CANDIDATES`
    landmarks nearest to that centre. Among no more landmarks than that, the search is exact.
    """
    xp, width = backend.xp, min(CANDIDATES, len(landmarks))
    by_distance = np.argpartition(-backend.to_host(centres @ landmarks.T), width - 1)
    candidates = xp.asarray(np.sort(by_distance[:, :width]))
    cells = nearest(backend, rows, centres)[:, 0]
    order = np.argsort(cells, kind="stable")
    numbers = xp.empty((len(rows), count), np.int32)
    cosines = xp.empty((len(rows), count), np.float32)

    def search(part: slice) -> None:
        members, own_cells = xp.asarray(order[part]), cells[order[part]]
        some, scores = rows.take(members, axis=0), xp.empty((len(members), width), np.float32)
        runs = np.unique(own_cells, return_index=True, return_counts=True)
        for cell, start, size in zip(*runs, strict=True):
            near, run = landmarks.take(candidates[cell], axis=0), slice(start, start + size)
            xp.dot(some[run], near.T, out=scores[run])
        best, cosines[members] = highest(backend, scores, count)
        numbers[members] = candidates.take(best + xp.asarray(own_cells[:, None] * np.intp(width)))

    backend.each(search, backend.chunks(len(rows), 4 * width))
    return numbers, cosines


def as_graph(neighbours: np.ndarray, linked: np.ndarray | bool = True) -> sparse.csr_array:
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
