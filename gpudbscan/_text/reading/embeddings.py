"""Reading embeddings, on the host or a GPU."""

import statistics
from typing import Any

import numpy as np

from gpudbscan import _backends
from gpudbscan._api.reading import data_frames, inputs
from gpudbscan._backends import Array


def _stacked(embeddings: Any) -> object:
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


def read_embeddings(embeddings: object) -> tuple[Array, np.ndarray]:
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
