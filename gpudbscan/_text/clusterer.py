"""Clustering documents by topic."""

import copy
from collections.abc import Iterable
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gpudbscan import _backends
from gpudbscan._api.base_estimator import Clusterer
from gpudbscan._api.docstrings import with_shared_parameters
from gpudbscan._api.entry_point import entry_point
from gpudbscan._api.reading import data_frames
from gpudbscan._api.settings import check_count, refuse
from gpudbscan._api.types import BackendName, MatrixLike, Seed

from .centroid import CentroidDBSCAN, Noise, check_parameters
from .description.digest import Digest, Topics, Words
from .description.terms import Term
from .matrices import Rows, Sample, fixed_sample
from .reading.documents import Documents, count_documents, documents_or_counts
from .reading.encoder import Encoder, EncoderLike
from .reading.vocabulary import Vocabulary, fit_vocabulary
from .space import PROJECTIONS, TopicSpace
from .space.components import PrincipalComponents
from .space.one_topic import is_one_topic
from .space.recipes import WORDS
from .space.words import LatentSemantics, TfIdf

#: Strings, or a matrix of their term counts.
DocumentsLike: TypeAlias = Iterable[str] | MatrixLike

#: Beside embeddings, words only name the topics, and this many documents are enough for that.
_NAMING_ROWS = 50_000


@with_shared_parameters
class TextClusterer(Clusterer):
    """Cluster documents by topic, from their words or their embeddings, and describe the topics.

    Documents become unit vectors, which `CentroidDBSCAN` clusters by cosine distance. A document
    that is blank, has no usable term or has an embedding of zeros is near no cluster: it is -1
    under `noise="keep"`, and otherwise goes into one extra last cluster.

    Parameters
    ----------
    eps : float or "auto", default="auto"
        The cosine distance within which two centroids are neighbours. "auto" scores the topics of
        many radii, and takes the best.
    min_samples : int or "auto", default="auto"
        The documents within eps of a core centroid. "auto" tries a few shares, up to 2%.
    n_clusters : int, default=None
        A hint: the "auto" parameters are chosen to come closest to this many topics.
    noise : {"nearest", "cluster", "keep"}, default="nearest"
        The documents of noise centroids join the nearest topic, form an extra last one, or stay -1.
    n_centroids : int or "auto", default="auto"
        The groups that k-means makes: by default 200 from words, and 400 from embeddings.
    first_stage : estimator, default=None
        Replaces k-means. It must set `cluster_centers_` and `labels_`.
    representation : {"topics", "tfidf"}, default="topics"
        How words become vectors. "topics" is tf-idf reduced to 100 dimensions and averaged over
        neighbouring documents. "tfidf" is plain counts times ln(N/df).
    vectorizer : estimator, default=None
        Turns strings into counts. By default it is a `CountVectorizer` that drops English stop
        words, and splits scripts without spaces into character pairs.
    encoder : str, path or object, default=None
        Cluster the texts by its embeddings, not by their words. It is the name or folder of a
        sentence-transformers model, or any object whose `encode` turns a list of strings into a
        matrix.
    progress : bool or "auto", default="auto"
        Show a progress bar while encoding. "auto" shows it on a terminal and in a notebook.
    n_top_terms : int, default=10
        The most terms to list for a cluster.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where dense vectors are projected, searched, smoothed and assigned, and DBSCAN runs.
    random_state : int, RandomState or None, default=0
        Seeds the samples and k-means.

    Attributes
    ----------
    labels_ : ndarray of shape (n_documents,)
    topics_ : dict
        A table that pandas and Polars take, with a row for each cluster: its "label", "size",
        "name", distinctive "terms" (words and phrases), and the "rows" and texts ("documents") of
        up to three representative documents.
    top_terms_ : list of lists
        For each cluster, the vectoriser's terms that set it apart, best first. For a count matrix
        they are column numbers, or the names of a DataFrame's columns.
    n_clusters_ : int
        The number of clusters in `labels_`.
    clusterer_ : CentroidDBSCAN or None
        Fitted on the documents that have a vector; None if there are none. It holds the
        centroids, their roles, `eps_` and the scores.

    Examples
    --------
    >>> from gpudbscan import TextClusterer
    >>> texts = ["cats purr", "cats purr softly", "shares fell", "bank shares fell"]
    >>> model = TextClusterer().fit(texts)
    >>> sorted(model.top_terms_)
    [['cats', 'purr'], ['fell', 'shares']]
    >>> TextClusterer().fit(embeddings=[[9, 1], [8, 1], [1, 8], [1, 9]]).topics_["size"]
    array([2, 2])
    """

    __module__ = "gpudbscan"
    _PRIVATE = ("_vocabulary", "_space", "_leftover", "_digest", "_encoder")
    #: None unless the fit was on the words of strings.
    _vocabulary: Vocabulary | None
    #: None in a model saved by version 0.1.0.
    _digest: Digest | None
    #: The label of documents that have no vector.
    _leftover: int
    clusterer_: CentroidDBSCAN | None
    n_clusters_: int
    topics_: Topics
    top_terms_: list[list[Term]]

    def __init__(
        self,
        eps: float | Literal["auto"] = "auto",
        *,
        min_samples: int | Literal["auto"] = "auto",
        n_clusters: int | None = None,
        noise: Noise = "nearest",
        n_centroids: int | Literal["auto"] = "auto",
        first_stage: BaseEstimator | None = None,
        representation: Literal["topics", "tfidf"] = "topics",
        vectorizer: BaseEstimator | None = None,
        encoder: EncoderLike | None = None,
        progress: bool | Literal["auto"] = "auto",
        n_top_terms: int = 10,
        backend: BackendName = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.n_clusters = n_clusters
        self.noise = noise
        self.n_centroids = n_centroids
        self.first_stage = first_stage
        self.representation = representation
        self.vectorizer = vectorizer
        self.encoder = encoder
        self.progress = progress
        self.n_top_terms = n_top_terms
        self.backend = backend
        self.random_state = random_state

    @entry_point
    def fit(
        self,
        X: DocumentsLike | None = None,
        y: object = None,
        *,
        embeddings: MatrixLike | None = None,
    ) -> Self:
        """Cluster documents.

        Parameters
        ----------
        X : iterable of str, or array-like or sparse matrix of shape (n_documents, n_terms)
            The documents, which may be the one column of a table, or their term counts. With
            `embeddings` they only name the topics, and may be left out.
        embeddings : array-like of shape (n_documents, n_dimensions), default=None
            Vectors whose angles reflect the meaning, on the host or a GPU. Given these, the
            encoder is not run until `predict`.
        """
        by_words = embeddings is None and self.encoder is None
        self._check_parameters(by_words)
        if by_words:
            _refuse_vectors(y)
        for name in ("n_features_in_", "feature_names_in_"):  # Not every kind of input sets them.
            self.__dict__.pop(name, None)
        space = TopicSpace(PROJECTIONS[self.representation if by_words else "embeddings"]())
        clusterer, self._encoder = self._new_clusterer(space), Encoder(self.encoder)
        documents, words = _read(X, embeddings), None
        if self.vectorizer is not None and not isinstance(documents, list):
            raise ValueError("vectorizer turns strings into counts, but X holds no strings")
        rows: Rows
        if isinstance(space.projection, TfIdf):
            self._vocabulary, words = self._fit_words(X, documents, space.projection)
            rows, usable = words.weights, np.diff(words.weights.indptr) > 0
        else:
            rows, usable = self._encoder.embeddings_of(documents, embeddings, self.progress)
            self._vocabulary, self.n_features_in_ = None, rows.shape[1]
            if documents is not None:
                _, words = self._fit_words(X, documents, LatentSemantics(), _NAMING_ROWS)
        self._space = space
        groups, sample = self._fit_clusterer(clusterer, rows, usable)
        texts = documents if isinstance(documents, list) else None
        self._digest = Digest.of(groups, usable, sample, words, texts, self.vectorizer is None)
        return self._label(self._digest)

    @entry_point
    def fit_predict(
        self,
        X: DocumentsLike | None = None,
        y: object = None,
        *,
        embeddings: MatrixLike | None = None,
    ) -> np.ndarray:
        """Cluster documents, and return `labels_`: the topic of each."""
        return self.fit(X, y, embeddings=embeddings).labels_

    @entry_point
    def predict(
        self, X: DocumentsLike | None = None, *, embeddings: MatrixLike | None = None
    ) -> np.ndarray:
        """Give each new document the cluster of its centroid.

        Parameters
        ----------
        X : iterable of str, or array-like or sparse matrix of shape (n_queries, n_terms)
            Of the kind that `fit` was given.
        embeddings : array-like of shape (n_queries, n_dimensions), default=None
            For a model that was fitted on embeddings. With an encoder, strings are enough.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            A document with no known term is -1, unless `fit` made a last cluster for such ones.
        """
        check_is_fitted(self, "labels_")
        documents = _read(X, embeddings)
        if isinstance(self._space.projection, PrincipalComponents):
            if self._encoder.model is not self.encoder:  # It was set after the fit.
                self._encoder = Encoder(self.encoder)
            rows, usable = self._encoder.embeddings_of(documents, embeddings, self.progress)
            self._check_width(rows, "embeddings")
        elif embeddings is not None:
            raise ValueError("the model was fitted on words, so it cannot take embeddings")
        else:
            weights = self._space.projection.weigh(self._counts(X, documents))
            rows, usable = weights, np.diff(weights.indptr) > 0
        labels = np.full(len(usable), self._leftover, np.intp)
        if self.clusterer_ is not None and usable.any():
            vectors = self._space.embed(self.backend, _only(rows, usable))
            labels[usable] = self.clusterer_.predict(vectors)
        return np.where(labels < self.n_clusters_, labels, -1)

    def recut(self, n_clusters: int) -> Self:
        """Return a copy with finer or coarser topics, without fitting again.

        Parameters
        ----------
        n_clusters : int
            Of the clusterings that the fit tried, the best that comes closest to this is taken.
        """
        check_is_fitted(self, "labels_")
        if self._digest is None:
            raise ValueError("a model saved by version 0.1.0 has only one level; fit it again")
        model = copy.copy(self)
        # A copy is like a saved model, which has neither a loaded encoder nor all the examples.
        model._encoder, model._digest = self._encoder, self._digest
        model.clusterer_ = self.clusterer_ and self.clusterer_.recut(n_clusters)
        return model._label(self._digest)

    def _fit_clusterer(
        self, clusterer: CentroidDBSCAN, rows: Rows, usable: np.ndarray
    ) -> tuple[np.ndarray, Sample]:
        """Fit the space and `clusterer_` to the usable rows.

        Return the group of every row, which is an extra last one unless it is usable, and a sample.
        """
        self.clusterer_ = None
        if not usable.any():
            return np.zeros(len(usable), np.intp), Sample(np.zeros(0, int), np.zeros((0, 1)))
        random = check_random_state(self.random_state)
        vectors, sample, links = self._space.fit_embed(self.backend, _only(rows, usable), random)
        if (recipe := self._space.projection.recipe) is None:
            self.clusterer_ = clusterer.fit(vectors)
        else:
            if self.eps == "auto" and not self.n_clusters and is_one_topic(sample.points, random):
                clusterer.set_params(n_clusters=1)
            # Smoothing makes any corpus look clustered, so the sample from before it is scored.
            powers = recipe.agreement_power, recipe.gap_power
            with _backends.device_of(vectors):
                self.clusterer_ = clusterer._fit(vectors, links, None, sample, powers)
        groups = _for_all_rows(clusterer.groups_, usable, len(clusterer.centroid_sizes_))
        return groups, Sample(np.flatnonzero(usable)[sample.rows], sample.points)

    def _label(self, digest: Digest) -> Self:
        """Set the labels and their description from those of the clusterer."""
        self._leftover, found = 0, np.zeros(0, np.intp)
        if (clusterer := self.clusterer_) is not None:
            found = clusterer.labels_
            # Under noise="cluster", the leftover documents share the noise's extra cluster.
            own = found if self.noise == "nearest" else clusterer.centroid_labels_
            self._leftover = own.max() + 1
        if self.noise == "keep":
            self._leftover = -1
        self.labels_ = _for_all_rows(found, digest.usable, self._leftover)
        self.n_clusters_ = int(self.labels_.max()) + 1
        self.top_terms_, self.topics_ = digest.describe(self.labels_, self.n_top_terms)
        return self

    def _export(self) -> dict[str, object]:
        shown = {text for texts in self.topics_["documents"] for text in texts}
        return {
            "vocabulary": self._vocabulary and self._vocabulary.saved,
            "space": self._space.export(),
            "digest": self._digest and self._digest.export(shown),
            "leftover": self._leftover,
        }

    def _restore(self, fitted: dict[str, Any]) -> None:
        self._vocabulary = (
            None if fitted["vocabulary"] is None else Vocabulary(fitted["vocabulary"])
        )
        self._digest = fitted["digest"] and Digest.restore(fitted["digest"])
        self._space, self._leftover = TopicSpace.restore(fitted["space"]), fitted["leftover"]
        self._encoder = Encoder(self.encoder)

    def _check_parameters(self, by_words: bool) -> None:
        check_count(self.n_top_terms, "n_top_terms")
        if self.representation not in ("topics", "tfidf"):
            raise refuse("representation", '"topics" or "tfidf"', self.representation)
        if self.representation == "tfidf" and not by_words:
            raise ValueError('representation="tfidf" clusters words, so it takes no embeddings')
        if self.progress not in ("auto", True, False):
            raise refuse("progress", '"auto", True or False', self.progress)

    def _new_clusterer(self, space: TopicSpace) -> CentroidDBSCAN:
        """Return a checked `CentroidDBSCAN`, with the parameters that it shares with this model."""
        clusterer = CentroidDBSCAN(metric="cosine")
        shared = clusterer.get_params().keys() & self.get_params(deep=False)
        clusterer.set_params(**{name: getattr(self, name) for name in shared})
        if self.n_centroids == "auto":
            clusterer.set_params(n_centroids=(space.projection.recipe or WORDS).centroids)
        check_parameters(clusterer)
        return clusterer

    def _fit_words(
        self, X: object, documents: Documents, weighting: TfIdf, most: int | None = None
    ) -> tuple[Vocabulary | None, Words]:
        """Count and weigh the terms of all documents, or of at most `most`.

        X is as the user gave it, for its column names.
        """
        count = count_documents(documents)
        rows = np.arange(count) if most is None else fixed_sample(count, most)
        if isinstance(documents, list):
            texts, uses_rare = [documents[row] for row in rows], weighting.recipe is None
            vocabulary, counts, names = fit_vocabulary(
                texts, self.vectorizer, weighting.stop_words, uses_rare
            )
        else:
            vocabulary, counts, is_frame = None, documents[rows], hasattr(X, "columns")
            names = np.array(data_frames.column_names(X), object) if is_frame else None
            if most is None:
                validate_data(self, X if is_frame else documents, skip_check_array=True)
        weighting.choose_terms(counts)
        terms = weighting.columns if names is None else names[weighting.columns]
        return vocabulary, Words(rows, weighting.weigh(counts), terms)

    def _counts(self, X: object, documents: Documents) -> sparse.csr_array:
        """Return the count matrix of new documents, in the columns that `fit` saw."""
        if isinstance(documents, list) and self._vocabulary is not None:
            return self._vocabulary.count(documents)
        if isinstance(documents, list) or self._vocabulary is not None:
            kind = "a count matrix" if self._vocabulary is None else "strings"
            raise ValueError(f"the model was fitted on {kind}, so X must be {kind} too")
        if hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
        self._check_width(documents, "X")
        return documents

    def _check_width(self, matrix: Rows, name: str) -> None:
        if matrix.shape[1] != self.n_features_in_:
            raise ValueError(
                f"{name} has {matrix.shape[1]} columns, but fit was given {self.n_features_in_}"
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.positive_only = True
        return tags


def _read(X: object, embeddings: object) -> Documents | None:
    """Return strings or counts, or None where embeddings stand alone."""
    if X is None and embeddings is None:
        raise ValueError("pass documents as X, or their embeddings, or both")
    return None if X is None else documents_or_counts(X)


def _refuse_vectors(y: object) -> None:
    """Refuse embeddings in the place of y. Other topic models take them there."""
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) == 2 and shape[1] > 1 and "float" in str(getattr(y, "dtype", "")):
        raise ValueError("y is ignored, but looks like embeddings: pass those as `embeddings=`")


def _only(rows: Rows, usable: np.ndarray) -> Rows:
    with _backends.device_of(rows):
        return rows if usable.all() else rows[np.flatnonzero(usable)]


def _for_all_rows(found: np.ndarray, usable: np.ndarray, otherwise: int) -> np.ndarray:
    """Return the values that were found for the usable rows, and `otherwise` for the rest."""
    values = np.full(len(usable), otherwise, np.intp)
    values[usable] = found
    return values
