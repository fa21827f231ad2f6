"""Term counts to unit vectors whose cosine distance reflects the topic."""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.preprocessing import normalize

from gpudbscan._backends import Backend

from ..matrices import column_uses, in_columns, leading_eigenvectors
from ..reading.tokens import STOP_WORDS
from .recipes import WORDS, Recipe

_COMPONENTS = 100
_POWER_STEPS = 5
#: Terms in fewer than this share of the documents weigh about alike. Full idf would let rare
#: words outweigh the common ones that name a topic.
_RARE = 0.05
#: How `_directions` departs from plain latent semantic analysis.
_EIGENVALUE_POWER = 0.35
_DIAGONAL_REMOVED = 0.75


class TfIdf:
    """Counts times ln(N/df), in unit rows."""

    name = "tfidf"
    recipe: Recipe | None = None
    stop_words = ENGLISH_STOP_WORDS

    def choose_terms(self, counts: sparse.csr_array) -> None:
        """Set the `columns` of the counts that are kept, and the `idf` of each."""
        columns, frequencies = column_uses(counts)
        self.columns, self.idf = columns, np.log(counts.shape[0] / frequencies)

    def weigh(self, counts: sparse.csr_array) -> sparse.csr_array:
        """Return a unit or empty row of term weights for each document."""
        weights = in_columns(counts, self.columns).astype(np.float64)
        weights.data = self._damped(weights.data) * self.idf[weights.indices]
        weights.eliminate_zeros()
        return normalize(weights) if weights.nnz else weights

    def _damped(self, counts: np.ndarray) -> np.ndarray:
        return counts


class LatentSemantics(TfIdf):
    """Damped tf-idf, projected on the main directions in which terms occur together."""

    name, stop_words = "topics", STOP_WORDS
    recipe: Recipe = WORDS

    def choose_terms(self, counts: sparse.csr_array) -> None:
        columns, frequencies = column_uses(counts)
        shared = frequencies > 1  # A term in one document ties it to no other.
        self.columns = columns[shared]
        padding = _RARE * counts.shape[0]
        self.idf = np.log((counts.shape[0] + 1 + padding) / (frequencies[shared] + padding))

    def _damped(self, counts: np.ndarray) -> np.ndarray:
        return np.minimum(counts, 1) + np.log(np.maximum(counts, 1))

    def fit(
        self, backend: Backend, weights: sparse.csr_array, random: np.random.RandomState
    ) -> None:
        """Find the directions, from rows that are not empty. Copies of a document count once."""
        fingerprints = weights @ random.standard_normal(weights.shape[1])
        distinct = weights[np.unique(fingerprints, return_index=True)[1]].astype(np.float32)
        self.directions = _directions(distinct, random)
        self.mean = normalize(distinct @ self.directions).mean(axis=0)

    def project(self, backend: Backend, weights: sparse.csr_array) -> np.ndarray:
        # Subtract the mean, since what all documents share says nothing about their topics.
        return normalize(normalize(weights.astype(np.float32) @ self.directions) - self.mean)


def _directions(weights: sparse.csr_array, random: np.random.RandomState) -> np.ndarray:
    """Return the leading eigenvectors of the term co-occurrence matrix, scaled by importance.

    This is latent semantic analysis by subspace iteration, with two changes. Most of the diagonal
    is removed, so that a frequent word that goes with no others is a weak direction. And
    each direction is scaled by a power of its eigenvalue, which fades out the noisy last ones.
    """
    diagonal = weights.power(2).sum(axis=0)[:, None]

    def co_occurrence(basis: np.ndarray) -> np.ndarray:
        return weights.T @ (weights @ basis) - _DIAGONAL_REMOVED * diagonal * basis

    shape = weights.shape[1], _COMPONENTS
    values, vectors = leading_eigenvectors(co_occurrence, shape, _POWER_STEPS, random)
    if len(values) > 1:
        # The leading direction is the mean of the corpus. With the whole diagonal removed, another
        # has a positive eigenvalue only if some words go together. If none has, the corpus is one
        # small vocabulary, and the other directions are noise.
        bare = np.diag(values) - (1 - _DIAGONAL_REMOVED) * vectors.T @ (diagonal * vectors)
        if values[-2] <= 0 or np.linalg.eigvalsh(bare)[-2] < -1e-4 * values[-1]:
            return vectors[:, -1:]
        values[-1] = values[-2]  # At its own weight, the mean would drown the rest.
    return vectors * values.clip(0) ** _EIGENVALUE_POWER
