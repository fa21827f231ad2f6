"""Documents, or a matrix of their term counts, to one checked sparse matrix."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils import check_array

from .. import _inputs
from .matrices import on_host
from .tokens import tokenize


def documents_or_counts(X: Any) -> Any:
    """Return a list of strings, or a checked CSR matrix."""
    if len(getattr(X, "shape", ())) > 1:
        return _checked_counts(X)
    if isinstance(X, str | bytes) or not isinstance(X, Iterable):
        raise ValueError(f"X must be a collection of documents, not one {type(X).__name__}")
    documents = list(X.to_pylist() if hasattr(X, "to_pylist") else X)
    if not documents:
        raise ValueError("X holds no documents")
    if isinstance(documents[0], list | tuple | np.ndarray):
        return _checked_counts(documents)
    for row, document in enumerate(documents):
        if not isinstance(document, str):
            raise ValueError(f"documents must be strings, but row {row} of X is {document!r:.60}")
    return documents


def _checked_counts(X: Any) -> sparse.csr_array:
    X = check_array(
        on_host(X),
        accept_sparse="csr",
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="X",
        estimator="TextClusterer",
    )
    return _inputs.as_matrix(sparse.csr_array(X))


class Vocabulary:
    """A fitted vectoriser. Documents without any term get a single empty column."""

    def __init__(self, vectorizer: Any) -> None:
        if vectorizer is None:
            vectorizer = CountVectorizer(
                tokenizer=tokenize, token_pattern=None, lowercase=False, stop_words="english"
            )
        self.vectorizer, self.empty = clone(vectorizer), False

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
