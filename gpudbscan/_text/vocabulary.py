"""Splitting text in any script into terms, and counting those.

A term that only one document has may be a name or an account number, and the vocabulary is saved
with the model. So it is dropped where it has no effect on a result. Elsewhere only its hash is
kept, which recognises it.
"""

import functools
import hashlib
import re
import unicodedata
from collections.abc import Collection, Hashable

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from .matrices import shared_columns
from .reading import checked_counts

#: What scikit-learn's stop words lack: parts of contractions, and words with which people ask and
#: comment on any subject. In short texts these would make topics such as "best way".
_FILLER = """
    aren couldn did didn does doesn doing don hasn haven isn ll shouldn ve wasn weren won wouldn
    able best better easiest easy good possible proper properly correct correctly simple way ways
    use used uses using make makes making gets getting got need needed needs want wants try trying
    help know think like just really actually maybe thanks thing things question problem work works
    working
"""
STOP_WORDS = ENGLISH_STOP_WORDS | set(_FILLER.split())
#: Stop words that mean something in a phrase, such as "top up", "interest rate" or "call stack".
_IN_PHRASES = """
    amount back bill bottom call detail empty fill fire front full interest mill move name part side
    system thick thin top
"""
#: More of those, which cannot start one.
PARTICLES = {"down", "off", "out", "up"}
#: The other stop words, which name no topic.
NAMELESS_WORDS = STOP_WORDS - set(_IN_PHRASES.split()) - PARTICLES
#: Those of them that may stand in the middle of a phrase, as in "linq to sql".
LINKING_WORDS = {"and", "by", "for", "in", "of", "on", "to"}

#: Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, whose words are not set apart by spaces or
#: carry their particles with them.
_UNSPACED = (
    "\u0e01-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
)
#: In ASCII text this finds what `_pattern` does, several times as fast.
_ASCII_WORD = re.compile(r"\w\w+", re.ASCII)


@functools.cache
def _pattern() -> re.Pattern[str]:
    """Match a word as the first group, or a run of an unspaced script as the second."""
    # \w leaves out combining marks, such as the vowel signs inside nearly every Hindi word.
    marks = "".join(c for c in map(chr, range(0x300, 0x10000)) if unicodedata.category(c)[0] == "M")
    letter = rf"[^\W{_UNSPACED}]"
    return re.compile(rf"({letter}(?:{letter}+|[{marks}])+)|([{_UNSPACED}]+)")


def fold(text: str) -> str:
    """Return text without differences of case or of compatible forms, such as full width."""
    return unicodedata.normalize("NFKC", text).casefold()


def tokenize(text: str) -> list[str]:
    """Return the words of two or more characters, and character pairs of unspaced scripts."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    terms = []
    for word, run in _pattern().findall(fold(text)):
        if word:
            terms.append(word)
        else:
            terms.extend(run[start : start + 2] for start in range(max(len(run) - 1, 1)))
    return terms


def terms_of(words: Collection[str] | None) -> set[str]:
    """Return the terms that a user's words, or one string of them, are split into."""
    listed = [words] if isinstance(words, str) else () if words is None else words
    return {term for word in listed for term in tokenize(word)}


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
    counters = (part for part in parts if isinstance(part, CountVectorizer))
    return [part for part in counters if hasattr(part, "vocabulary_")]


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
