"""Counting the terms of strings, without keeping any that only one document has.

Such a term may be a name or an account number, and the vocabulary is saved with the model. It is
dropped where it has no effect on a result. Elsewhere only its hash is kept, which recognises it.
"""

import hashlib
from collections.abc import Collection, Hashable

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from .matrices import shared_columns
from .reading import checked_counts
from .tokens import STOP_WORDS, tokenize


def _hashed(term: Hashable) -> bytes:
    return hashlib.blake2b(repr(term).encode(), digest_size=8).digest()


class _PartlyHashed(dict[Hashable, int]):
    """The column of each term, which is listed as itself or as its hash."""

    def __missing__(self, term: Hashable) -> int:
        if (column := self.get(_hashed(term))) is None:
            raise KeyError(term)
        return column

    def __reduce__(self) -> tuple[type, tuple[dict[Hashable, int]]]:
        return dict, (dict(self),)  # A saved model names no private class.


def _default_vectorizer(stop_words: Collection[str] = ()) -> CountVectorizer:
    return CountVectorizer(
        tokenizer=tokenize, token_pattern=None, lowercase=False, stop_words=sorted(stop_words)
    )


def _parts_with_terms(vectorizer: BaseEstimator) -> list[CountVectorizer]:
    """Return those of scikit-learn's vectorisers that this one is, or has in a pipeline."""
    parts = vectorizer, *vectorizer.get_params().values()
    return [
        part for part in parts if isinstance(part, CountVectorizer) and hasattr(part, "vocabulary_")
    ]


class Vocabulary:
    """A fitted vectoriser. The default one is `saved` as the list of its terms."""

    def __init__(self, saved: BaseEstimator | list[Hashable]) -> None:
        self.saved = saved
        self._vectorizer = _default_vectorizer() if isinstance(saved, list) else saved
        if isinstance(saved, list):
            self._vectorizer.vocabulary_ = {term: column for column, term in enumerate(saved)}
        for part in _parts_with_terms(self._vectorizer):
            if any(isinstance(term, bytes) for term in part.vocabulary_):
                part.vocabulary_ = _PartlyHashed(part.vocabulary_)

    def count(self, documents: list[str]) -> sparse.csr_array:
        """Return the counts of the terms, or one column of zeros if there are none."""
        if self.saved == []:
            return sparse.csr_array((len(documents), 1))
        return checked_counts(self._vectorizer.transform(documents))


def fit_vocabulary(
    documents: list[str], own: BaseEstimator | None, plain: bool, ignored: set[str]
) -> tuple[Vocabulary, sparse.csr_array, np.ndarray | None]:
    """Fit the user's `own` vectoriser, or else the default one, which also drops the `ignored`.

    Return it, the counts of the documents, and the term of each column if that is known.
    Only `plain` tf-idf gives any weight to filler, and to the terms of a single document.
    """
    stop_words = ENGLISH_STOP_WORDS if plain else STOP_WORDS
    vectorizer = _default_vectorizer(stop_words | ignored) if own is None else clone(own)
    no_terms = Vocabulary([]), Vocabulary([]).count(documents), None
    try:
        counts = checked_counts(vectorizer.fit_transform(documents))
    except ValueError as error:
        if "empty vocabulary" not in str(error):  # It has no exception class of its own.
            raise
        return no_terms
    has_names, shared = hasattr(vectorizer, "get_feature_names_out"), shared_columns(counts)
    names = vectorizer.get_feature_names_out() if has_names else None
    readable = [] if names is None else names[shared].tolist()
    if own is None and not plain:
        if not readable:
            return no_terms
        return Vocabulary(readable), counts[:, shared], np.array(readable, object)
    known = set(readable)
    for part in _parts_with_terms(vectorizer):
        terms = sorted(part.vocabulary_, key=part.vocabulary_.get)
        listed = [term if term in known else _hashed(term) for term in terms]
        part.vocabulary_ = {term: column for column, term in enumerate(listed)}
    return Vocabulary(list(vectorizer.vocabulary_) if own is None else vectorizer), counts, names
