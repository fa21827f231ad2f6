"""Clustering documents by topic."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gpudbscan._api import data_frames
from gpudbscan._api.saving import Saved
from gpudbscan._api.settings import check_count, refuse
from gpudbscan._backends import choose, serial_blas

from .centroid import CentroidDBSCAN, check_parameters
from .counts import Vocabulary, documents_or_counts
from .matrices import membership
from .vectors import REPRESENTATIONS, restore


class TextClusterer(Saved, ClusterMixin, BaseEstimator):
    """Cluster documents by topic, and name each cluster by its top terms.

    Documents become unit vectors, which `CentroidDBSCAN` clusters by cosine distance. A document
    with no usable term, such as an empty one, is near no cluster: it is -1 under `noise="keep"`,
    and otherwise goes into one extra last cluster.

    Parameters
    ----------
    eps, min_samples, n_clusters, noise, n_centroids, first_stage, backend, random_state
        As for `CentroidDBSCAN`. `min_samples` counts documents.
    representation : {"topics", "tfidf"}, default="topics"
        "topics" is tf-idf reduced to 100 dimensions and averaged over neighbouring documents;
        useful radii are about 0.005 to 0.1. "tfidf" is plain counts times ln(N/df).
    vectorizer : estimator, default=None
        Turns strings into counts. By default it is a `CountVectorizer` that drops English stop
        words, and splits scripts without spaces into character pairs.
    n_top_terms : int, default=10
        The most terms to list for a cluster.

    Attributes
    ----------
    labels_ : ndarray of shape (n_documents,)
    top_terms_ : list of lists
        For each cluster, the terms that set it apart, best first. For a count matrix they are
        column numbers, or the names of a DataFrame's columns.
    n_clusters_ : int
        The number of clusters in `labels_`.
    clusterer_ : CentroidDBSCAN or None
        Fitted on the documents that have a usable term; None if there are none. It holds the
        centroids, their roles, `eps_` and the scores.

    Examples
    --------
    >>> from gpudbscan import TextClusterer
    >>> texts = ["cats purr", "cats purr softly", "shares fell", "bank shares fell"]
    >>> model = TextClusterer().fit(texts)
    >>> sorted(model.top_terms_)
    [['cats', 'purr'], ['fell', 'shares']]
    """

    __module__ = "gpudbscan"
    _PRIVATE = ("_vocabulary", "_space", "_leftover")
    _vocabulary: Vocabulary | None

    def __init__(
        self,
        eps: float | str = "auto",
        *,
        min_samples: int | str = "auto",
        n_clusters: int | None = None,
        noise: str = "nearest",
        n_centroids: int = 200,
        first_stage: Any = None,
        representation: str = "topics",
        vectorizer: Any = None,
        n_top_terms: int = 10,
        backend: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.n_clusters = n_clusters
        self.noise = noise
        self.n_centroids = n_centroids
        self.first_stage = first_stage
        self.representation = representation
        self.vectorizer = vectorizer
        self.n_top_terms = n_top_terms
        self.backend = backend
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster documents.

        Parameters
        ----------
        X : iterable of str, or array-like or sparse matrix of shape (n_documents, n_terms)
            The documents, which may be the one column of a table, or their term counts.
        y : ignored
        """
        clusterer = CentroidDBSCAN(metric="cosine")
        shared = clusterer.get_params().keys() & self.get_params(deep=False)
        clusterer.set_params(**{name: getattr(self, name) for name in shared})
        check_parameters(clusterer)
        check_count(self.n_top_terms, "n_top_terms")
        if self.representation not in tuple(REPRESENTATIONS):
            raise refuse("representation", '"topics" or "tfidf"', self.representation)

        counts, names = self._fit_counts(X)
        self._space = REPRESENTATIONS[self.representation]()
        self._space.choose_terms(counts)
        weights = self._space.weigh(counts)
        usable = np.diff(weights.indptr) > 0
        self.clusterer_, self._leftover, found = None, 0, np.zeros(0, np.intp)
        if usable.any():
            random = check_random_state(self.random_state)
            with serial_blas():
                host = choose("numpy", weights.data, None, None)
                vectors, graph = self._space.fit_embed(host, weights[usable], random)
            self.clusterer_ = clusterer.fit(vectors, graph=graph)
            found = clusterer.labels_
            own = found if self.noise == "nearest" else clusterer.centroid_labels_
            self._leftover = own.max() + 1
        if self.noise == "keep":
            self._leftover = -1
        self.labels_ = self._spread(found, usable)
        self.n_clusters_ = int(self.labels_.max()) + 1
        columns = self._space.columns
        terms = columns if names is None else names[columns]
        self.top_terms_ = _top_terms(weights, self.labels_, terms, self.n_top_terms)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Give each new document the cluster of its centroid.

        Parameters
        ----------
        X : iterable of str, or array-like or sparse matrix of shape (n_queries, n_terms)
            Of the kind that `fit` was given.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            A document with no known term is -1, unless `fit` made a last cluster for such ones.
        """
        check_is_fitted(self, "labels_")
        weights = self._space.weigh(self._counts(X))
        usable = np.diff(weights.indptr) > 0
        found = np.zeros(0, np.intp)
        if self.clusterer_ is not None and usable.any():
            host = choose("numpy", weights.data, None, None)
            found = self.clusterer_.predict(self._space.embed(host, weights[usable]))
        labels = self._spread(found, usable)
        return np.where(labels < self.n_clusters_, labels, -1)

    def _export(self) -> dict[str, Any]:
        vocabulary = self._vocabulary and self._vocabulary.export()
        return {"vocabulary": vocabulary, "space": self._space.export(), "leftover": self._leftover}

    def _restore(self, fitted: dict[str, Any]) -> None:
        self._vocabulary = fitted["vocabulary"] and Vocabulary.restore(fitted["vocabulary"])
        self._space, self._leftover = restore(fitted["space"]), fitted["leftover"]

    def _fit_counts(self, X: Any) -> tuple[Any, np.ndarray | None]:
        """Return the count matrix, and the names of its columns if they have any."""
        data = documents_or_counts(X)
        self._vocabulary = None
        if isinstance(data, list):
            self._vocabulary = Vocabulary(self.vectorizer)
            return self._vocabulary.fit_count(data), self._vocabulary.names()
        is_frame = hasattr(X, "columns")
        validate_data(self, X if is_frame else data, skip_check_array=True)
        return data, np.array(data_frames.column_names(X), object) if is_frame else None

    def _counts(self, X: Any) -> Any:
        """Return the count matrix of new documents, in the columns that `fit` saw."""
        data = documents_or_counts(X)
        if isinstance(data, list) != (self._vocabulary is not None):
            kind = "a count matrix" if isinstance(data, list) else "strings"
            raise ValueError(f"the model was fitted on {kind}, so X must be {kind} too")
        if self._vocabulary is not None:
            return self._vocabulary.count(data)
        if hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
        if data.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {data.shape[1]} columns, but fit was given {self.n_features_in_}"
            )
        return data

    def _spread(self, found: np.ndarray, usable: np.ndarray) -> np.ndarray:
        labels = np.full(len(usable), self._leftover, np.intp)
        labels[usable] = found
        return labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.positive_only = True
        return tags


def _top_terms(weights: Any, labels: np.ndarray, terms: np.ndarray, most: int) -> list[list[Any]]:
    """Rank each cluster's terms by their mean weight in it, less their mean weight elsewhere."""
    sums = membership(labels + 1, labels.max() + 2) @ weights
    sums.sort_indices()
    sizes, totals, ranked = np.bincount(labels + 1), sums.sum(axis=0), []
    for row in range(1, len(sizes)):
        stored = slice(*sums.indptr[row : row + 2])
        columns, inside = sums.indices[stored], sums.data[stored]
        outside = (totals[columns] - inside) / max(len(labels) - sizes[row], 1)
        gain = inside / sizes[row] - outside
        order = np.argsort(-gain, kind="stable")[:most]
        ranked.append(terms[columns[order[gain[order] > 0]]].tolist())
    return ranked
