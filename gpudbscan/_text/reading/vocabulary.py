"""Counting the terms of strings."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer

from .documents import checked_counts
from .tokens import tokenize


def _default_vectorizer(**options: Any) -> CountVectorizer:
    return CountVectorizer(tokenizer=tokenize, token_pattern=None, lowercase=False, **options)


class Vocabulary:
    """A vectoriser. If no document has any term, it is `empty` and gives one column of zeros."""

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
            return checked_counts(self.vectorizer.fit_transform(documents))
        except ValueError as error:
            if "empty vocabulary" not in str(error):  # It has no exception class of its own.
                raise
        self.empty = True
        return self.count(documents)

    def count(self, documents: list[str]) -> sparse.csr_array:
        if self.empty:
            return sparse.csr_array((len(documents), 1))
        return checked_counts(self.vectorizer.transform(documents))

    def names(self) -> np.ndarray | None:
        if self.empty or not hasattr(self.vectorizer, "get_feature_names_out"):
            return None
        return self.vectorizer.get_feature_names_out()
