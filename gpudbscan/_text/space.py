"""From term counts or embeddings to unit vectors whose cosine distance reflects the topic.

They are *projected* on a few directions, and then *smoothed*: averaged with their neighbours until
each topic is compact. Plain tf-idf is neither.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from gpudbscan._api.reading import transfer
from gpudbscan._backends import Array, Backend, to_host
from gpudbscan.typing import BackendName

from .first_stage import SAMPLE_SIZE
from .matrices import Rows, Sample, backend_for, by_chunks, column_uses, in_columns, unit_rows
from .smoothing import RECIPES, Smoother, fit_smoother

#: The shape of each projection. Embeddings keep a quarter of the usual 384 columns, which is enough
#: for nearly all nearest neighbours, and have theirs estimated from a sample.
_WORD_DIRECTIONS, _EMBEDDING_DIRECTIONS, _EMBEDDING_SAMPLE = 100, 96, 4000
#: Terms in fewer than this share of the documents weigh about alike. Full idf would let rare
#: words outweigh the common ones that name a topic.
_RARE = 0.05
#: Long documents repeat the terms of their topic, and use many others once. So counts are damped
#: only beyond this multiple of the mean number of repeats.
_REPEATS_IN_FULL = 1.5
#: How `_latent_directions` departs from plain latent semantic analysis.
_EIGENVALUE_POWER = 0.35
_DIAGONAL_REMOVED = 0.75


class TopicSpace:
    """Its `kind` is "embeddings", or a `representation` of words. All arrays are on the host."""

    #: Counts are damped beyond this. Models of versions 0.1.0 and 0.2.0 have none of their own.
    knee: np.ndarray | float = 1.0

    def __init__(self, kind: str, smoother: Smoother | None = None) -> None:
        self.kind, self.smoother = kind, smoother

    def choose_terms(self, counts: sparse.csr_array) -> None:
        """Set the `columns` of the counts that are kept, and the `idf` of each."""
        (columns, uses), documents = column_uses(counts), counts.shape[0]
        if self.kind == "tfidf":
            self.columns, self.idf = columns, np.log(documents / uses)
        else:
            shared, padding = uses > 1, _RARE * documents  # A term of one document ties no others.
            self.columns = columns[shared]
            self.idf = np.log((documents + 1 + padding) / (uses[shared] + padding))
            repeats = counts.sum() / max(uses.sum(), 1) - 1
            self.knee = np.array(max(_REPEATS_IN_FULL * repeats, 1.0))

    def weigh(self, counts: sparse.csr_array) -> sparse.csr_array:
        """Return a unit or empty row of term weights for each document."""
        weights = in_columns(counts, self.columns).astype(np.float64)
        if self.kind != "tfidf":
            weights.data /= self.knee
            weights.data = np.minimum(weights.data, 1) + np.log(np.maximum(weights.data, 1))
        weights.data *= self.idf[weights.indices]
        weights.eliminate_zeros()
        return normalize(weights) if weights.nnz else weights

    def fit_embed(
        self, name: BackendName, rows: Rows, random: np.random.RandomState
    ) -> tuple[Rows, Sample, sparse.csr_array | None]:
        """Fit the space to some rows of term weights or embeddings, of which none is zero.

        Return their vectors, a sample of them before smoothing, and any links within that sample.
        """
        if self.kind == "tfidf":
            return rows, Sample(np.arange(rows.shape[0]), rows).part(random, SAMPLE_SIZE), None
        if self.kind == "topics":
            self.directions, self.mean = _latent_semantics(rows, random)
        else:
            self.directions, self.mean = _principal_axes(backend_for(name, rows), rows, random)
        backend, points = self._project(name, rows)
        recipe = RECIPES[self.kind]
        self.smoother, vectors, landmarks, links = fit_smoother(backend, points, recipe, random)
        return vectors, landmarks, links

    def embed(self, name: BackendName, rows: Rows) -> Rows:
        """Return the vectors of new rows."""
        return self.smoother.smooth(*self._project(name, rows)) if self.smoother else rows

    def _project(self, name: BackendName, rows: Rows) -> tuple[Backend, Array]:
        """Return a backend, and unit points on it.

        The mean is subtracted, since what all documents share says nothing about their topics.
        """
        if self.kind == "topics":  # Sparse rows stay on the host, but their points may go to a GPU.
            projected = unit_rows(_product(rows.astype(np.float32), self.directions))
            points = unit_rows(projected - self.mean)
        else:
            first = backend_for(name, rows)
            mean, directions = map(first.xp.asarray, (self.mean, self.directions))

            def project(part: slice) -> Array:
                return unit_rows((_unit(first, rows[part]) - mean) @ directions)

            shape = len(rows), directions.shape[1]
            points = by_chunks(first, project, shape, np.float32, 16 * len(mean))
        backend = backend_for(name, points)
        return backend, transfer.moved(backend, points, np.float32)

    def export(self) -> dict[str, object]:
        arrays = {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        smoother = self.smoother and vars(self.smoother)
        return {"kind": self.kind, "arrays": arrays, "smoother": smoother}

    @classmethod
    def restore(cls, data: dict[str, Any]) -> Self:
        space = cls(data["kind"], data["smoother"] and Smoother(**data["smoother"]))
        vars(space).update(data["arrays"])
        return space


def _unit(backend: Backend, rows: Array) -> Array:
    """Return non-zero rows of any dtype and size as float32 unit vectors on the backend."""
    rows = transfer.moved(backend, rows, np.result_type(rows.dtype, np.float32))
    scaled = rows / abs(rows).max(axis=1, keepdims=True)  # Its squares neither overflow nor vanish.
    return unit_rows(scaled.astype(np.float32, copy=False))


def _product(left: Rows, right: np.ndarray) -> np.ndarray:
    """Multiply on all of the host's workers, a thousand rows at a time, and round to float32."""
    backend, shape = backend_for("numpy", right), (left.shape[0], right.shape[1])
    return by_chunks(backend, lambda rows: left[rows] @ right, shape, np.float32, 4096)


def _principal_axes(
    backend: Backend, embeddings: Array, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Return the principal components of unit embeddings, the leading last, and their mean."""
    chosen = np.sort(random.permutation(len(embeddings))[:_EMBEDDING_SAMPLE])
    sample = _unit(backend, embeddings[chosen])
    mean = sample.mean(axis=0)
    sample -= mean

    def covariance(basis: np.ndarray) -> np.ndarray:
        product = to_host(sample.T @ (sample @ backend.xp.asarray(basis)))
        return product + 1e-6 * basis  # Equal rows have no spread, but need some directions.

    shape = sample.shape[1], _EMBEDDING_DIRECTIONS
    return _leading_eigenvectors(covariance, shape, random, steps=2)[1], to_host(mean)


def _latent_semantics(
    weights: sparse.csr_array, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `_latent_directions`, and the mean along them. Copies of a document count once."""
    fingerprints = weights @ random.standard_normal(weights.shape[1])
    distinct = weights[np.unique(fingerprints, return_index=True)[1]].astype(np.float32)
    directions = _latent_directions(distinct, random)
    return directions, unit_rows(_product(distinct, directions)).mean(axis=0)


def _latent_directions(weights: sparse.csr_array, random: np.random.RandomState) -> np.ndarray:
    """Return the leading eigenvectors of the term co-occurrence matrix, scaled by importance.

    This is latent semantic analysis by subspace iteration, with two changes. Most of the diagonal
    is removed, so that a frequent word that goes with no others is a weak direction. And
    each direction is scaled by a power of its eigenvalue, which fades out the noisy last ones.
    """
    diagonal, by_term = weights.power(2).sum(axis=0)[:, None], weights.T.tocsr()

    def co_occurrence(basis: np.ndarray) -> np.ndarray:
        return _product(by_term, _product(weights, basis)) - _DIAGONAL_REMOVED * diagonal * basis

    shape = weights.shape[1], _WORD_DIRECTIONS
    values, vectors = _leading_eigenvectors(co_occurrence, shape, random, steps=5)
    if len(values) > 1:
        # The leading direction is the mean of the corpus. With the whole diagonal removed, another
        # has a positive eigenvalue only if some words go together. If none has, the corpus is one
        # small vocabulary, and the other directions are noise.
        bare = np.diag(values) - (1 - _DIAGONAL_REMOVED) * vectors.T @ (diagonal * vectors)
        if values[-2] <= 0 or np.linalg.eigvalsh(bare)[-2] < -1e-4 * values[-1]:
            return vectors[:, -1:]
        values[-1] = values[-2]  # At its own weight, the mean would drown the rest.
    return vectors * values.clip(0) ** _EIGENVALUE_POWER


def _leading_eigenvectors(
    multiply: Callable[[np.ndarray], np.ndarray],
    shape: tuple[int, int],
    random: np.random.RandomState,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return ascending eigenvalues, and eigenvectors of at most this shape, by subspace iteration.

    The matrix is symmetric, and known only by a function that multiplies with it.
    """
    basis = random.standard_normal((shape[0], min(shape))).astype(np.float32)
    for _ in range(steps):
        # This makes the columns orthonormal. On tall matrices it is far faster than QR.
        exact = multiply(basis).astype(np.float64)
        values, rotation = np.linalg.eigh(exact.T @ exact)
        kept = values > 1e-12 * values[-1]
        basis = _product(exact, rotation[:, kept] / np.sqrt(values[kept]))
    values, rotation = np.linalg.eigh(basis.T @ multiply(basis))
    return values, basis @ rotation
