"""Sentence embeddings to short unit vectors, without leaving the backend."""

import numpy as np

from gpudbscan import _backends
from gpudbscan._api.reading import transfer
from gpudbscan._backends import Array, Backend

from ..matrices import by_chunks, leading_eigenvectors, unit_rows
from .recipes import EMBEDDINGS

#: A quarter of the usual 384 columns, and enough to keep nearly all nearest neighbours.
_COMPONENTS = 96
_POWER_STEPS = 2
#: The rows from which the components are estimated.
_SAMPLE_SIZE = 4000


class PrincipalComponents:
    """Projects embeddings, scaled to length 1, on their principal components, the leading last."""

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
