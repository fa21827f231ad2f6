"""Clustering documents by topic."""

import copy
import functools
import os
from collections.abc import Collection, Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gpudbscan import _backends
from gpudbscan._api.base_estimator import Clusterer
from gpudbscan._api.choosing_eps import seeded_rows
from gpudbscan._api.entry_point import entry_point, with_parameters_of
from gpudbscan._api.reading import data_frames
from gpudbscan._api.settings import check_choice, check_count, refuse
from gpudbscan.typing import BackendName, MatrixLike, Seed

from . import reading
from .centroid import CentroidDBSCAN, Noise, check_parameters
from .digest import Digest, Term, Topics, Words, describe, digest_of, without_hidden_texts
from .matrices import Rows, Sample
from .reading import Documents, EncoderLike
from .smoothing import RECIPES
from .space import TopicSpace
from .vocabulary import Vocabulary, fit_vocabulary, terms_of

#: Strings, or a matrix of their term counts.
DocumentsLike: TypeAlias = Iterable[str] | MatrixLike

#: Beside embeddings, words only name the topics, and this many documents are enough for that.
_NAMING_ROWS = 50_000


@with_parameters_of(CentroidDBSCAN)
@dataclass(repr=False, eq=False)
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
    n_centroids : int or "auto", default="auto"
        The groups that k-means makes: by default 200 from words, and 400 from embeddings.
    representation : {"topics", "tfidf"}, default="topics"
        How words become vectors. "topics" is tf-idf reduced to 100 dimensions and averaged over
        neighbouring documents. "tfidf" is plain counts times ln(N/df).
    vectorizer : estimator, default=None
        Turns strings into counts. By default it is a `CountVectorizer` that drops English stop
        words, and splits scripts without spaces into character pairs.
    stop_words : list of str, default=None
        More words for the default vectoriser to drop, such as a company's name.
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
    _PRIVATE = ("_vocabulary", "_space", "_leftover", "_digest", "_load_encoder")
    #: None unless the fit was on the words of strings.
    _vocabulary: Vocabulary | None = field(init=False)
    #: None in a model saved by version 0.1.0.
    _digest: Digest | None = field(init=False)
    #: The label of documents that have no vector.
    _leftover: int = field(init=False)
    clusterer_: CentroidDBSCAN | None = field(init=False)
    n_clusters_: int = field(init=False)
    topics_: Topics = field(init=False)
    top_terms_: list[list[Term]] = field(init=False)

    eps: float | Literal["auto"] = "auto"
    _: KW_ONLY
    min_samples: int | Literal["auto"] = "auto"
    n_clusters: int | None = None
    noise: Noise = "nearest"
    n_centroids: int | Literal["auto"] = "auto"
    first_stage: BaseEstimator | None = None
    representation: Literal["topics", "tfidf"] = "topics"
    vectorizer: BaseEstimator | None = None
    stop_words: Collection[str] | None = None
    encoder: EncoderLike | None = None
    progress: bool | Literal["auto"] = "auto"
    n_top_terms: int = 10
    backend: BackendName = "auto"
    random_state: Seed = 0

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
        space = TopicSpace(self.representation if by_words else "embeddings")
        clusterer = self._new_clusterer(space.kind)
        shape: tuple[int, ...] = getattr(y, "shape", ())
        # Other topic models take their embeddings in the place of y.
        if by_words and len(shape) == 2 and shape[1] > 1 and "float" in str(getattr(y, "dtype", 0)):
            raise ValueError("y is ignored, but looks like embeddings: pass those as `embeddings=`")
        for name in ("n_features_in_", "feature_names_in_"):  # Not every kind of input sets them.
            self.__dict__.pop(name, None)
        self._load_encoder = functools.lru_cache(1)(reading.load_encoder)
        documents, words = _read(X, embeddings), None
        texts = documents if isinstance(documents, list) else None
        if self.vectorizer is not None and texts is None:
            raise ValueError("vectorizer turns strings into counts, but X holds no strings")
        if self.stop_words is not None and (texts is None or self.vectorizer is not None):
            raise ValueError("stop_words needs documents that are strings, and no vectorizer")
        rows: Rows
        if by_words:
            self._vocabulary, words = self._fit_words(X, documents, space)
            rows, usable = words.weights, np.diff(words.weights.indptr) > 0
        else:
            rows, usable = self._embeddings(documents, embeddings)
            self._vocabulary, self.n_features_in_ = None, rows.shape[1]
            if documents is not None:
                _, words = self._fit_words(X, documents, TopicSpace("topics"), _NAMING_ROWS)
        self._space = space
        with _backends.device_of(rows), _backends.serial_blas():
            groups, sample = self._fit_clusterer(clusterer, rows, usable)
        ignored = terms_of(self.stop_words) if self.vectorizer is None else None
        self._digest = digest_of(groups, usable, sample, words, texts, ignored)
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
        if self._space.kind == "embeddings":
            rows, usable = self._embeddings(documents, embeddings)
            if (width := rows.shape[1]) != (fitted := self.n_features_in_):
                raise ValueError(f"embeddings has {width} columns, but fit was given {fitted}")
        elif embeddings is not None:
            raise ValueError("the model was fitted on words, so it cannot take embeddings")
        else:
            weights = self._space.weigh(self._counts(X, documents))
            rows, usable = weights, np.diff(weights.indptr) > 0
        labels = np.full(len(usable), self._leftover, np.intp)
        if self.clusterer_ is not None and usable.any():
            with _backends.device_of(rows), _backends.serial_blas():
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
        model._load_encoder, model._digest = self._load_encoder, self._digest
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
        if (recipe := RECIPES.get(self._space.kind)) is None:
            self.clusterer_ = clusterer.fit(vectors)
        else:  # Smoothing makes any corpus look clustered, so the sample from before it is scored.
            self.clusterer_ = clusterer._fit(vectors, links, None, sample, recipe.powers)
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
        self.labels_ = _for_all_rows(found, digest["usable"], self._leftover)
        self.n_clusters_ = int(self.labels_.max()) + 1
        self.top_terms_, self.topics_ = describe(digest, self.labels_, self.n_top_terms)
        return self

    def _export(self) -> dict[str, object]:
        return {
            "vocabulary": self._vocabulary and self._vocabulary.saved,
            "space": self._space.export(),
            "digest": self._digest and without_hidden_texts(self._digest, self.topics_),
            "leftover": self._leftover,
        }

    def _restore(self, fitted: dict[str, Any]) -> None:
        terms, self._digest = fitted["vocabulary"], fitted["digest"]
        self._vocabulary = None if terms is None else Vocabulary(terms)
        self._space, self._leftover = TopicSpace.restore(fitted["space"]), fitted["leftover"]
        self._load_encoder = functools.lru_cache(1)(reading.load_encoder)

    def _new_clusterer(self, kind: str) -> CentroidDBSCAN:
        """Check the parameters, and return a `CentroidDBSCAN` with those that the two share."""
        check_count(self.n_top_terms, "n_top_terms")
        check_choice(self.representation, "representation", ("topics", "tfidf"))
        if self.representation == "tfidf" and kind == "embeddings":
            raise ValueError('representation="tfidf" clusters words, so it takes no embeddings')
        if self.progress not in ("auto", True, False):
            raise refuse("progress", '"auto", True or False', self.progress)
        is_name = isinstance(self.encoder, str | os.PathLike)
        if not (self.encoder is None or is_name or callable(getattr(self.encoder, "encode", None))):
            raise refuse("encoder", "None, a model's name or an object with `encode`", self.encoder)
        clusterer = CentroidDBSCAN(metric="cosine")
        shared = clusterer.get_params().keys() & self.get_params(deep=False)
        clusterer.set_params(**{name: getattr(self, name) for name in shared})
        if self.n_centroids == "auto":
            clusterer.set_params(n_centroids=RECIPES.get(kind, RECIPES["topics"]).centroids)
        check_parameters(clusterer)
        return clusterer

    def _embeddings(self, documents: Documents | None, given: object) -> tuple[Rows, np.ndarray]:
        """Return the given embeddings or else the encoder's, and marks of the usable ones."""
        if given is not None:
            rows, usable = reading.read_embeddings(given)
            if documents is not None and (count := reading.count_documents(documents)) != len(rows):
                raise ValueError(f"embeddings has {len(rows):,} rows for {count:,} documents")
            return rows, usable
        if (model := self.encoder) is None:
            raise ValueError("the model was fitted on embeddings and has no encoder: pass them")
        if not isinstance(documents, list):
            raise ValueError("the encoder takes strings, but X is numbers; use `embeddings=`")
        if isinstance(model, str | os.PathLike):
            return reading.encode_all(self._load_encoder(str(model)), documents, self.progress)
        return reading.encode_all(model.encode, documents, self.progress)

    def _fit_words(
        self, X: object, documents: Documents, space: TopicSpace, most: int | None = None
    ) -> tuple[Vocabulary | None, Words]:
        """Count and weigh the terms of all documents, or of at most `most`.

        X is as the user gave it, for its column names.
        """
        count = reading.count_documents(documents)
        rows = np.arange(count) if most is None else seeded_rows(count, most)
        if isinstance(documents, list):
            texts, plain = [documents[row] for row in rows], space.kind == "tfidf"
            ignored = terms_of(self.stop_words)
            vocabulary, counts, names = fit_vocabulary(texts, self.vectorizer, plain, ignored)
        else:
            vocabulary, counts, is_frame = None, documents[rows], hasattr(X, "columns")
            names = np.array(data_frames.column_names(X), object) if is_frame else None
            if most is None:
                validate_data(self, X if is_frame else documents, skip_check_array=True)
        space.choose_terms(counts)
        terms = space.columns if names is None else names[space.columns]
        return vocabulary, Words(rows, space.weigh(counts), terms)

    def _counts(self, X: object, documents: Documents) -> sparse.csr_array:
        """Return the count matrix of new documents, in the columns that `fit` saw."""
        if isinstance(documents, list) and self._vocabulary is not None:
            return self._vocabulary.count(documents)
        if isinstance(documents, list) or self._vocabulary is not None:
            kind = "a count matrix" if self._vocabulary is None else "strings"
            raise ValueError(f"the model was fitted on {kind}, so X must be {kind} too")
        named = X if hasattr(X, "columns") else documents
        validate_data(self, named, reset=False, skip_check_array=True)
        return documents

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.positive_only = True
        return tags


def _read(X: object, embeddings: object) -> Documents | None:
    """Return strings or counts, or None where embeddings stand alone."""
    if X is None and embeddings is None:
        raise ValueError("pass documents as X, or their embeddings, or both")
    return None if X is None else reading.documents_or_counts(X)


def _only(rows: Rows, usable: np.ndarray) -> Rows:
    return rows if usable.all() else rows[np.flatnonzero(usable)]


def _for_all_rows(found: np.ndarray, usable: np.ndarray, otherwise: int) -> np.ndarray:
    """Return the values that were found for the usable rows, and `otherwise` for the rest."""
    values = np.full(len(usable), otherwise, np.intp)
    values[usable] = found
    return values
