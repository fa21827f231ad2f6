"""Documents, or a matrix of their term counts, to one checked sparse matrix."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils import check_array

from gpudbscan._api.reading import data_frames, inputs

from .matrices import on_host
from .tokens import tokenize


def documents_or_counts(X: Any) -> Any:
    """Return a list of strings, or a checked CSR matrix."""
    if len(getattr(X, "shape", ())) > 1:
        if (texts := _one_column_of_text(X)) is None:
            return _checked_counts(X)
        X = texts
    if isinstance(X, str | bytes) or not isinstance(X, Iterable):
        raise ValueError(f"X must be a collection of documents, not one {type(X).__name__}")
    documents = list(X.to_pylist() if hasattr(X, "to_pylist") else X)
    if not documents:
        raise ValueError("X holds no documents")
    if isinstance(documents[0], list | tuple | np.ndarray):
        rows = documents
        if not all(np.shape(row) == (1,) and isinstance(row[0], str) for row in rows):
            return _checked_counts(rows)
        documents = [row[0] for row in rows]
    for row, document in enumerate(documents):
        if not isinstance(document, str):
            raise ValueError(f"documents must be strings, but row {row} of X is {document!r:.60}")
    return documents


def _one_column_of_text(X: Any) -> list[Any] | None:
    if data_frames.is_frame(X):
        return data_frames.texts(X)
    if isinstance(X, np.ndarray) and X.shape[1:] == (1,) and X.dtype.kind in "OUT":
        cells = X.ravel().tolist()
        return cells if any(isinstance(cell, str) for cell in cells) else None
    return None


def _checked_counts(X: Any) -> sparse.csr_array:
    X = check_array(
        on_host(X),
        accept_sparse="csr",
        dtype=np.float64,
        input_name="X",
        estimator="TextClusterer",
    )
    counts = inputs.as_matrix(sparse.csr_array(X))
    if (counts.data < 0).any():
        raise ValueError(
            "Negative values in data passed to TextClusterer: a matrix X holds term counts, and "
            "vectors of any sign go to `embeddings=`"
        )
    return counts


def _default_vectorizer(**options: Any) -> CountVectorizer:
    return CountVectorizer(tokenizer=tokenize, token_pattern=None, lowercase=False, **options)


class Vocabulary:
    """A fitted vectoriser. Documents without any term get a single empty column."""

    def __init__(self, vectorizer: Any, stop_words: Iterable[str] = ()) -> None:
        """Take the user's vectoriser, or None for the default one with these stop words."""
        self.is_default, self.empty = vectorizer is None, False
        default = _default_vectorizer(stop_words=sorted(stop_words))
        self.vectorizer = default if self.is_default else clone(vectorizer)

    def export(self) -> dict[str, Any]:
        """Return plain data, in which the default vectoriser is just the list of its terms."""
        if not self.is_default:
            return {"vectorizer": self.vectorizer, "empty": self.empty}
        terms = [] if self.empty else self.vectorizer.get_feature_names_out().tolist()
        return {"vectorizer": terms, "empty": self.empty}

    @classmethod
    def restore(cls, data: dict[str, Any]) -> Self:
        vocabulary, stored = cls(None), data["vectorizer"]
        vocabulary.is_default, vocabulary.empty = isinstance(stored, list), data["empty"]
        vocabulary.vectorizer = (
            _default_vectorizer(vocabulary=stored) if vocabulary.is_default else stored
        )
        return vocabulary

    def fit_count(self, documents: list[str]) -> sparse.csr_array:
        try:
            return _checked_counts(self.vectorizer.fit_transform(documents))
        except ValueError as error:
            if "empty vocabulary" not in str(error):  # It has no exception class of its own.
                raise
        self.empty = True
        return self.count(documents)

    def count(self, documents: list[str]) -> sparse.csr_array:
        if self.empty:
            return sparse.csr_array((len(documents), 1))
        return _checked_counts(self.vectorizer.transform(documents))

    def names(self) -> np.ndarray | None:
        if self.empty or not hasattr(self.vectorizer, "get_feature_names_out"):
            return None
        return self.vectorizer.get_feature_names_out()
