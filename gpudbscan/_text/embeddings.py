"""Sentence embeddings to short unit vectors, without leaving the backend."""

import statistics
from typing import Any

import numpy as np

from gpudbscan import _backends
from gpudbscan._api.reading import data_frames, inputs, transfer
from gpudbscan._backends import Array, Backend

from .matrices import by_chunks, leading_eigenvectors, unit_rows
from .recipes import EMBEDDINGS

#: Enough to keep nearly all nearest neighbours, and a quarter of the usual width.
_COMPONENTS = 96
_POWER_STEPS = 2
#: The rows from which the components are estimated.
_SAMPLE_SIZE = 4000


def _stacked(embeddings: Any) -> Any:
    """Return a table's column with a vector in each cell as a matrix, and all else as it is."""
    if data_frames.is_frame(embeddings) and embeddings.shape[1] == 1:
        cells = list(data_frames.first_column(embeddings).to_numpy())
    elif hasattr(embeddings, "to_numpy") and len(getattr(embeddings, "shape", ())) < 2:
        cells = list(np.asarray(embeddings))
    else:
        return embeddings
    shapes = list(map(np.shape, cells))
    if not any(shapes):
        return embeddings
    usual = statistics.mode(filter(None, shapes))
    if odd := [row for row, shape in enumerate(shapes) if shape != usual]:
        raise ValueError(f"the vector in row {odd[0]} is missing, or of another length")
    return np.stack(cells)


def read_embeddings(embeddings: Any) -> tuple[Array, np.ndarray]:
    """Return a dense matrix where it lives and in its dtype, and marks of its non-zero rows."""
    try:
        matrix = inputs.read_matrix(_stacked(embeddings), "round")[0]
    except ValueError as error:
        raise ValueError(f"embeddings must be a matrix of numbers: {error}") from error
    if inputs.is_sparse(matrix):
        raise ValueError("embeddings must be dense; pass sparse term counts as X")
    with _backends.device_of(matrix):
        low, high = (_backends.to_host(ends) for ends in (matrix.min(axis=1), matrix.max(axis=1)))
    if not (finite := np.isfinite(low) & np.isfinite(high)).all():
        raise ValueError(f"embeddings contain NaN or infinity, first in row {finite.argmin()}")
    return matrix, (low != 0) | (high != 0)


class Components:
    """Projects embeddings on the principal components of their directions, the leading one last."""

    name, recipe = "embeddings", EMBEDDINGS

    def fit(self, backend: Backend, embeddings: Array, random: np.random.RandomState) -> None:
        chosen = np.sort(random.permutation(len(embeddings))[:_SAMPLE_SIZE])
        sample = _unit(backend, embeddings[chosen])
        mean = sample.mean(axis=0)
        sample -= mean

        def covariance(basis: np.ndarray) -> np.ndarray:
            product = _backends.to_host(sample.T @ (sample @ backend.xp.asarray(basis)))
            return product + 1e-6 * basis  # Equal rows have no spread, but need some directions.

        shape = sample.shape[1], _COMPONENTS
        self.directions = leading_eigenvectors(covariance, shape, _POWER_STEPS, random)[1]
        self.mean = _backends.to_host(mean)

    def project(self, backend: Backend, embeddings: Array) -> Array:
        """Return unit rows on the backend. Host input is moved there a chunk at a time."""
        mean, directions = map(backend.xp.asarray, (self.mean, self.directions))

        def project(rows: slice) -> Array:
            # Subtract the mean, since what all documents share says nothing about their topics.
            return unit_rows((_unit(backend, embeddings[rows]) - mean) @ directions)

        shape = len(embeddings), directions.shape[1]
        return by_chunks(backend, project, shape, np.float32, 16 * len(mean))


def _unit(backend: Backend, rows: Array) -> Array:
    """Return non-zero rows of any dtype and size as float32 unit vectors on the backend."""
    rows = transfer.moved(backend, rows, np.result_type(rows.dtype, np.float32))
    scaled = rows / abs(rows).max(axis=1, keepdims=True)  # Its squares neither overflow nor vanish.
    return unit_rows(scaled.astype(np.float32, copy=False))
