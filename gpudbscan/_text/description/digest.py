"""What is kept of the documents to describe their topics.

It is kept for each k-means group. Any topic is a union of groups, so `recut` can describe other
topics without the documents.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np
from scipy import sparse

from ..matrices import Sample, fixed_sample, membership, shared_columns
from ..reading.tokens import NAMELESS_WORDS, tokenize
from .examples import Examples
from .terms import PHRASE_DOCUMENTS, Term, TermTable, count_phrases, with_phrases

#: A topic is named by this many terms.
_NAME_TERMS = 3
_NO_WORDS = "(no usable words)"


class Topics(TypedDict):
    """The columns of `topics_`."""

    label: np.ndarray
    size: np.ndarray
    name: list[str]
    terms: list[list[Term]]
    rows: list[list[int]]
    documents: list[list[str]]


class Words(NamedTuple):
    """The term weights of some of the documents, and the term of each column."""

    rows: np.ndarray
    weights: sparse.csr_array
    terms: np.ndarray


@dataclass
class Digest:
    """The terms and examples of each group. Documents without a vector form a last group."""

    #: The group of each document, and whether it has a vector.
    groups: np.ndarray
    usable: np.ndarray
    examples: Examples
    #: The weights of the terms, and the counts of words and phrases, where these are known.
    words: TermTable | None
    phrases: TermTable | None

    @classmethod
    def of(
        cls,
        groups: np.ndarray,
        usable: np.ndarray,
        sample: Sample,
        words: Words | None,
        texts: list[str] | None,
        find_phrases: bool,
    ) -> Self:
        count, terms, phrases = groups.max() + 1, None, None
        if words is not None:
            shared = shared_columns(words.weights)  # A term of one document describes no topic.
            weights = words.weights[:, shared]
            terms = TermTable.of(weights, words.terms[shared], groups[words.rows], count)
        if texts and find_phrases:
            rows = fixed_sample(len(texts), PHRASE_DOCUMENTS)
            phrases = count_phrases([texts[row] for row in rows], groups[rows], count)
        examples = Examples.of(sample, groups, np.flatnonzero(~usable), texts)
        return cls(groups, usable, examples, terms, phrases)

    def describe(self, labels: np.ndarray, most: int) -> tuple[list[list[Term]], Topics]:
        """Return `top_terms_`, with at most `most` terms each, and `topics_` for these labels."""
        count = labels.max() + 1
        topic_of = np.full(self.groups.max() + 1, -1)
        topic_of[self.groups] = labels
        members = membership(topic_of + 1, count + 1)[1:]  # Without the line for noise.
        top_terms: list[list[Term]] = [[] for _ in range(count)]
        if self.words is not None:
            top_terms = [words[:most].tolist() for words, _ in self.words.ranked(members)]
        terms = [list(words) for words in top_terms]
        if self.phrases is not None:
            for own, (phrases, uses) in zip(terms, self.phrases.ranked(members), strict=True):
                counted = dict(zip(phrases, uses.tolist(), strict=True))
                own[:] = with_phrases(list(map(str, own)), counted)[:most]
        rows, texts = self.examples.of_topics(self.groups, labels), self.examples.texts
        documents = [[texts[row] for row in some if row in texts] for some in rows]
        return top_terms, _table(labels, terms, rows, documents)

    def export(self, shown: set[str]) -> dict[str, object]:
        """Return plain data, which has no texts but those that are `shown`."""
        texts = {row: text for row, text in self.examples.texts.items() if text in shown}
        return vars(self) | {
            "examples": vars(self.examples) | {"texts": texts},
            "words": self.words and vars(self.words),
            "phrases": self.phrases and vars(self.phrases),
        }

    @classmethod
    def restore(cls, data: dict[str, Any]) -> Self:
        words, phrases = (data[name] and TermTable(**data[name]) for name in ("words", "phrases"))
        return cls(data["groups"], data["usable"], Examples(**data["examples"]), words, phrases)


def _table(
    labels: np.ndarray, terms: list[list[Term]], rows: list[list[int]], documents: list[list[str]]
) -> Topics:
    names = []
    for topic, (words, texts) in enumerate(zip(terms, documents, strict=True)):
        unnamed = _NO_WORDS if texts else f"topic {topic}"
        # A user's vectoriser may keep words such as "why".
        telling = [term for term in map(str, words) if not set(term.split()) <= NAMELESS_WORDS]
        names.append(", ".join(telling[:_NAME_TERMS] or map(str, words[:_NAME_TERMS])) or unnamed)
        if not words:  # Its documents share no word, so show what they do say.
            words.extend(list(dict.fromkeys(tokenize(" ".join(texts))))[:10])
    sizes = np.bincount(labels + 1)[1:]
    label = np.arange(len(sizes))
    return Topics(label=label, size=sizes, name=names, terms=terms, rows=rows, documents=documents)
