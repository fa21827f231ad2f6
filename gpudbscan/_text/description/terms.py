"""The words and phrases that set a topic apart."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from ..matrices import membership
from ..reading.tokens import STOP_WORDS, fold, tokenize

#: A word or phrase, or for a matrix of counts, the name or number of a column.
Term: TypeAlias = str | int

#: Phrases are counted in this many documents, and in this many characters of each.
PHRASE_DOCUMENTS, _PHRASE_CHARACTERS = 5000, 500
#: A phrase stands in for a word if it is in at least this share of the documents with that word,
#: and in this many.
_PHRASE_SHARE, _FEWEST_USES = 0.4, 3


@dataclass
class TermTable:
    """The sum of each term's weights in each group of documents."""

    sums: sparse.csr_array
    #: The documents in each group, and the term or column number of each column.
    sizes: np.ndarray
    terms: np.ndarray

    @classmethod
    def of(
        cls, weights: sparse.csr_array, terms: np.ndarray, groups: np.ndarray, count: int
    ) -> Self:
        sums = membership(groups, count) @ sparse.csr_array(weights)
        return cls(sums.astype(np.float32), np.bincount(groups, minlength=count), terms)

    def by_topic(self, members: sparse.csr_array) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the columns and sums of each topic, given a matrix that marks its groups."""
        sums = members @ self.sums
        sums.sort_indices()
        for start, stop in zip(sums.indptr[:-1], sums.indptr[1:], strict=True):
            yield sums.indices[start:stop], sums.data[start:stop]

    def ranked(self, members: sparse.csr_array, most: int) -> list[list[Term]]:
        """Rank each topic's terms by their mean weight in it, less their mean weight elsewhere."""
        totals, ranked = self.sums.sum(axis=0, dtype=np.float64), []
        for size, (columns, inside) in zip(
            members @ self.sizes, self.by_topic(members), strict=True
        ):
            outside = (totals[columns] - inside) / max(self.sizes.sum() - size, 1)
            gain = inside / max(size, 1) - outside
            order = np.argsort(-gain, kind="stable")[:most]
            ranked.append(self.terms[columns[order[gain[order] > 0]]].tolist())
        return ranked


def count_phrases(texts: list[str], groups: np.ndarray, count: int) -> TermTable | None:
    """Count the documents of each group that hold each common word or phrase."""
    vectorizer = CountVectorizer(analyzer=_words_and_phrases, binary=True, min_df=_FEWEST_USES)
    try:
        found = vectorizer.fit_transform(texts)
    except ValueError:  # No word is that common.
        return None
    return TermTable.of(found, vectorizer.get_feature_names_out(), groups, count)


def _words_and_phrases(text: str) -> list[str]:
    """Return the words, and the runs of two or three, that neither start nor end in a stop word."""
    text = fold(text[:_PHRASE_CHARACTERS])
    words = tokenize(text)
    ends = [place for place, word in enumerate(words) if word not in STOP_WORDS]
    runs = [
        " ".join(words[start : stop + 1])
        for rank, start in enumerate(ends)
        for stop in ends[rank + 1 : rank + 3]
        if stop - start < 3
    ]
    # A run that is not in the text as it stands was broken by punctuation.
    return [words[place] for place in ends] + [run for run in runs if run in text]


def with_phrases(words: list[str], uses: dict[str, float]) -> list[str]:
    """Replace each of a topic's words by the phrase that it usually stands in, if there is one.

    `uses` has the number of the topic's documents with each word or phrase.
    """
    common = [term for term, count in uses.items() if " " in term and count >= _FEWEST_USES]
    # The most used come first, but a whole phrase goes before a part that is used hardly more.
    common.sort(key=lambda phrase: -uses[phrase] * len(phrase.split()) ** 0.5)
    terms: list[str] = []
    for word in words:
        if not any(word in term.split() for term in terms):
            # Filler is not counted, but plain tf-idf keeps it as a term. It stays as it is.
            enough = _PHRASE_SHARE * uses.get(word, math.inf)
            usual = (p for p in common if word in p.split() and uses[p] >= enough)
            terms.append(next(usual, word))
    return terms
