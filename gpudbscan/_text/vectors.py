"""Term counts to unit vectors whose cosine distance reflects the topic."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from gpudbscan._backends import Backend

from . import neighbours
from .matrices import in_columns

_COMPONENTS = 100
_POWER_STEPS = 5
#: Terms in fewer than this share of the documents weigh about alike. Full idf would let rare
#: words outweigh the common ones that name a topic.
_RARE = 0.05
_EIGENVALUE_POWER = 0.35
_DIAGONAL_REMOVED = 0.75
_SMOOTHING_STEPS = 32


def _used_terms(counts: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns in use, and how many documents use each."""
    return np.unique(counts.indices[counts.data != 0], return_counts=True)


class TfIdf:
    """Counts times ln(N/df), in unit rows."""

    name = "tfidf"

    def export(self) -> dict[str, Any]:
        return {"representation": self.name} | vars(self)

    def choose_terms(self, counts: Any) -> None:
        columns, frequencies = _used_terms(counts)
        self.columns, self.idf = columns, np.log(counts.shape[0] / frequencies)

    def weigh(self, counts: Any) -> sparse.csr_array:
        """Return a unit or empty row of term weights for each document."""
        weights = in_columns(counts, self.columns).astype(np.float64)
        weights.data = self._damped(weights.data) * self.idf[weights.indices]
        weights.eliminate_zeros()
        return normalize(weights) if weights.nnz else weights

    def _damped(self, counts: np.ndarray) -> np.ndarray:
        return counts

    def fit_embed(self, backend: Backend, weights: Any, random: np.random.RandomState) -> Any:
        """Return the vectors, and the graph of neighbouring documents if one was needed."""
        return weights, None

    def embed(self, backend: Backend, weights: Any) -> Any:
        return weights


class Topics(TfIdf):
    """Damped tf-idf, projected on the main directions of co-occurrence, then averaged over
    neighbouring documents until each topic is compact enough for a single eps.
    """

    name = "topics"

    def choose_terms(self, counts: Any) -> None:
        columns, frequencies = _used_terms(counts)
        shared = frequencies > 1  # A term in one document ties it to no other.
        self.columns = columns[shared]
        padding = _RARE * counts.shape[0]
        self.idf = np.log((counts.shape[0] + 1 + padding) / (frequencies[shared] + padding))

    def _damped(self, counts: np.ndarray) -> np.ndarray:
        return np.minimum(counts, 1) + np.log(np.maximum(counts, 1))

    def fit_embed(self, backend: Backend, weights: Any, random: np.random.RandomState) -> Any:
        # Copies of a document count once: they would be each other's only neighbours.
        first, copies = _distinct(weights, random)
        distinct = weights[first].astype(np.float32)
        self.directions = _directions(distinct, random)
        self.mean = normalize(distinct @ self.directions).mean(axis=0)
        points = self._project(distinct)
        chosen = neighbours.sample_rows(len(points), random)
        self.landmarks = points[chosen]
        graph = neighbours.link(backend, points, self.landmarks, acute=True)
        self.smoothed = _smooth(self.landmarks, graph[chosen])
        links = neighbours.renumbered(graph[chosen], first[chosen], len(copies))
        return normalize(graph @ self.smoothed)[copies], links

    def embed(self, backend: Backend, weights: Any) -> np.ndarray:
        points = self._project(weights.astype(np.float32))
        graph = neighbours.link(backend, points, self.landmarks, acute=True)
        return normalize(graph @ self.smoothed)

    def _project(self, weights: sparse.csr_array) -> np.ndarray:
        # Subtract the mean, since what all documents share says nothing about their topics.
        return normalize(normalize(weights @ self.directions) - self.mean)


REPRESENTATIONS = {kind.name: kind for kind in (Topics, TfIdf)}


def restore(data: dict[str, Any]) -> TfIdf:
    """Return the representation that exported this."""
    arrays = dict(data)
    space = REPRESENTATIONS[arrays.pop("representation")]()
    vars(space).update(arrays)
    return space


def _distinct(weights: Any, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """Return one row of each set of equal rows, and every row's position among those."""
    fingerprints = weights @ random.standard_normal(weights.shape[1])
    return np.unique(fingerprints, return_index=True, return_inverse=True)[1:]


def _directions(weights: sparse.csr_array, random: np.random.RandomState) -> np.ndarray:
    """Return the leading eigenvectors of the term co-occurrence matrix, scaled by importance.

    This is latent semantic analysis by subspace iteration, with two changes. Most of the diagonal
    is removed, so that a frequent word that goes with no others is a weak direction. And
    each direction is scaled by a power of its eigenvalue, which fades out the noisy last ones.
    """
    terms = weights.shape[1]
    diagonal = _DIAGONAL_REMOVED * weights.power(2).sum(axis=0)[:, None]

    def co_occurrence(basis: np.ndarray) -> np.ndarray:
        return weights.T @ (weights @ basis) - diagonal * basis

    basis = random.standard_normal((terms, min(_COMPONENTS, terms))).astype(np.float32)
    for _ in range(_POWER_STEPS):
        basis = _orthonormal(co_occurrence(basis))
    values, rotation = np.linalg.eigh(basis.T @ co_occurrence(basis))
    values = values.clip(0)
    if len(values) > 1 and values[-2] > 0:
        # The first direction is the corpus's mean, and would drown the rest.
        values[-1] = values[-2]
    return basis @ (rotation * values**_EIGENVALUE_POWER)


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Return a basis of the columns' span. On tall matrices this is far faster than QR."""
    exact = vectors.astype(np.float64)
    values, rotation = np.linalg.eigh(exact.T @ exact)
    kept = values > 1e-12 * values[-1]
    return (exact @ (rotation[:, kept] / np.sqrt(values[kept]))).astype(np.float32)


def _smooth(points: np.ndarray, graph: sparse.csr_array) -> np.ndarray:
    """Replace each point by the mean of its neighbours, repeatedly."""
    walk = normalize(graph + graph.T, "l1")
    # A walk crosses a small corpus in few steps, and more would blur it to one point.
    for _ in range(min(_SMOOTHING_STEPS, math.isqrt(len(points)))):
        points = walk @ points
    return normalize(points)
