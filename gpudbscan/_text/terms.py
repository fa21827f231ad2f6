"""The words and phrases that set a topic apart."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import TypeAlias, TypedDict

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from .matrices import membership
from .tokens import LINKING_WORDS, NAMELESS_WORDS, PARTICLES, STOP_WORDS, fold, tokenize

#: A word or phrase, or for a matrix of counts, the name or number of a column.
Term: TypeAlias = str | int

#: Phrases are counted in this many documents, and in this many characters of each.
PHRASE_DOCUMENTS, _PHRASE_CHARACTERS = 5000, 500
#: A phrase stands in for a word if it is in at least this share of the documents with that word,
#: and in this many.
_PHRASE_SHARE, _FEWEST_USES = 0.4, 3


class TermTable(TypedDict):
    """The sum of each term's weights in each group of documents."""

    sums: sparse.csr_array
    #: The documents in each group, and the term or column number of each column.
    sizes: np.ndarray
    terms: np.ndarray


def sum_terms(
    weights: sparse.csr_array, terms: np.ndarray, groups: np.ndarray, count: int
) -> TermTable:
    sums = (membership(groups, count) @ sparse.csr_array(weights)).astype(np.float32)
    return TermTable(sums=sums, sizes=np.bincount(groups, minlength=count), terms=terms)


def ranked(table: TermTable, members: sparse.csr_array) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the terms that set each topic apart, best first, and their sums in it.

    The matrix marks each topic's groups. A term's rank is by its mean weight in the topic, less its
    mean weight elsewhere.
    """
    sums, totals = members @ table["sums"], table["sums"].sum(axis=0, dtype=np.float64)
    sums.sort_indices()
    for size, ends in zip(members @ table["sizes"], itertools.pairwise(sums.indptr), strict=True):
        columns, inside = sums.indices[slice(*ends)], sums.data[slice(*ends)]
        outside = (totals[columns] - inside) / max(table["sizes"].sum() - size, 1)
        gain = inside / max(size, 1) - outside
        order = np.argsort(-gain, kind="stable")[: np.count_nonzero(gain > 0)]
        yield table["terms"][columns[order]], inside[order]


def count_phrases(
    texts: list[str], groups: np.ndarray, count: int, ignored: set[str]
) -> TermTable | None:
    """Count the documents of each group that hold each common word or phrase."""
    analyzer = functools.partial(_words_and_phrases, ignored=ignored)
    vectorizer = CountVectorizer(analyzer=analyzer, binary=True, min_df=_FEWEST_USES)
    try:
        found = vectorizer.fit_transform(texts)
    except ValueError:  # No word is that common.
        return None
    return sum_terms(found, vectorizer.get_feature_names_out(), groups, count)


def _words_and_phrases(text: str, ignored: set[str]) -> list[str]:
    """Return the words but stop words, and the runs of two or three words that could be a name."""
    text = fold(text[:_PHRASE_CHARACTERS]).replace("-", " ")
    words = tokenize(text)
    ends = [place for place, word in enumerate(words) if word not in NAMELESS_WORDS]
    runs = [
        " ".join(words[start : stop + 1])
        for rank, start in enumerate(ends)
        for stop in ends[rank + 1 : rank + 3]
        if stop - start < 3
        and ignored.isdisjoint(words[start : stop + 1])
        and words[start] not in PARTICLES
        and (words[start + 1] not in NAMELESS_WORDS or words[start + 1] in LINKING_WORDS)
    ]
    # A run that is not in the text as it stands was broken by punctuation.
    return [word for word in words if word not in STOP_WORDS] + [run for run in runs if run in text]


def with_phrases(words: list[str], uses: dict[str, float]) -> list[str]:
    """Replace each of a topic's words by the phrase that it usually stands in, if there is one.

    `uses` has the number of the topic's documents with each word or phrase, best first. A phrase of
    only stop words has no word to replace, so it goes in before the first that ranks lower.
    """
    ranks, words = {term: rank for rank, term in enumerate(uses)}, list(words)
    common = [term for term, count in uses.items() if " " in term and count >= _FEWEST_USES]
    # The most used come first, but a whole phrase goes before a part that is used hardly more.
    common.sort(key=lambda phrase: -uses[phrase] * len(phrase.split()) ** 0.5)
    for phrase in common:
        if set(phrase.split()) <= STOP_WORDS:
            lower = (at for at, word in enumerate(words) if ranks.get(word, -1) > ranks[phrase])
            words.insert(next(lower, len(words)), phrase)
    terms: list[str] = []
    for word in words:
        if not any(f" {word} " in f" {term} " for term in terms):
            # Filler is not counted, but plain tf-idf keeps it as a term. It stays as it is.
            enough = _PHRASE_SHARE * uses.get(word, math.inf)
            usual = (p for p in common if f" {word} " in f" {p} " and uses[p] >= enough)
            terms.append(next(usual, word))
    return terms
