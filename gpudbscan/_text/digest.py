"""What is kept of the documents, group by group, to describe the topics of any level."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .matrices import Sample, membership, spread_rows
from .terms import PHRASE_DOCUMENTS, TermTable, count_phrases, with_phrases
from .tokens import tokenize

#: The representative documents of a topic, and the terms in its name.
_EXAMPLES, _NAME_TERMS = 3, 3
_NO_WORDS = "(no usable words)"


class Words(NamedTuple):
    """The term weights of some of the documents, and the term of each column."""

    rows: np.ndarray
    weights: Any
    terms: np.ndarray


@dataclass
class Examples:
    """The few documents nearest to the middle of each group."""

    rows: np.ndarray
    #: Their unit vectors. Documents without a usable term have none, and come last.
    points: Any
    texts: list[str] | None

    @classmethod
    def of(cls, sample: Sample, groups: np.ndarray, unusable: np.ndarray, texts: Any) -> Self:
        own = groups[sample.rows]
        chosen = _most_central(sample.points, own, np.ones(len(own)))
        if texts:  # Blank documents show nothing, so they go last.
            blank = [not texts[row].strip() for row in unusable]
            unusable = unusable[np.argsort(blank, stable=True)]
        rows = np.append(sample.rows[chosen], unusable[:_EXAMPLES])
        return cls(rows, sample.points[chosen], texts and [texts[row] for row in rows])

    def of_topics(self, groups: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
        """Return the places of each topic's examples, the most typical first."""
        count = self.points.shape[0]
        own, topics = groups[self.rows[:count]], labels[self.rows]
        # Together, the examples of a group weigh as much as all of its documents.
        weights = np.bincount(groups)[own] / np.bincount(own)[own]
        central = _most_central(self.points, topics[:count] + 1, weights)
        places = np.append(central, np.arange(count, len(self.rows)))
        return [places[topics[places] == topic][:_EXAMPLES] for topic in range(labels.max() + 1)]


def _most_central(points: Any, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the rows of each label that are most similar to its weighted mean, best first."""
    if not len(labels):
        return labels
    sums = (membership(labels, labels.max() + 1) * weights).astype(points.dtype) @ points
    if sparse.issparse(points):  # A copy of its label's sum for each row would be nearly dense.
        similarity = (points @ sums.T).toarray()[np.arange(len(labels)), labels]
    else:
        similarity = np.einsum("ij,ij->i", points, sums[labels])
    order = np.lexsort((-similarity, labels))
    ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return order[ranks < _EXAMPLES]


@dataclass
class Digest:
    """Terms and examples for each group of the first stage, and for a last one without a vector."""

    #: The group of each document, and whether it has a vector.
    groups: np.ndarray
    usable: np.ndarray
    examples: Examples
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
            terms = TermTable.of(words.weights, words.terms, groups[words.rows], count)
        if texts and find_phrases:
            rows = spread_rows(len(texts), PHRASE_DOCUMENTS)
            phrases = count_phrases([texts[row] for row in rows], groups[rows], count)
        examples = Examples.of(sample, groups, np.flatnonzero(~usable), texts)
        return cls(groups, usable, examples, terms, phrases)

    def describe(self, labels: np.ndarray, most: int) -> tuple[list[list[Any]], dict[str, Any]]:
        """Return the top terms of the documents' labels, and the table of their topics."""
        count = labels.max() + 1
        topic_of = np.full(self.groups.max() + 1, -1)
        topic_of[self.groups] = labels
        members = membership(topic_of + 1, count + 1)[1:]
        top_terms = self.words.ranked(members, most) if self.words else [[] for _ in range(count)]
        terms = [list(words) for words in top_terms]
        if self.phrases is not None:
            for topic, (columns, uses) in enumerate(self.phrases.by_topic(members)):
                counted = dict(zip(self.phrases.terms[columns], uses.tolist(), strict=True))
                terms[topic] = with_phrases(terms[topic], counted)
        places, texts = self.examples.of_topics(self.groups, labels), self.examples.texts
        documents = [[texts[place] for place in some] if texts else [] for some in places]
        rows = [self.examples.rows[some].tolist() for some in places]
        return top_terms, _table(labels, terms, rows, documents)

    def export(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in ("examples", "words", "phrases")}
        return vars(self) | {name: part and vars(part) for name, part in parts.items()}

    @classmethod
    def restore(cls, data: dict[str, Any]) -> Self:
        words, phrases = (data[name] and TermTable(**data[name]) for name in ("words", "phrases"))
        return cls(data["groups"], data["usable"], Examples(**data["examples"]), words, phrases)


def _table(
    labels: np.ndarray, terms: list[list[Any]], rows: list[list[int]], documents: list[list[str]]
) -> dict[str, Any]:
    """Return the columns of `topics_`."""
    names = []
    for topic, (words, texts) in enumerate(zip(terms, documents, strict=True)):
        unnamed = _NO_WORDS if texts else f"topic {topic}"
        names.append(", ".join(map(str, words[:_NAME_TERMS])) or unnamed)
        if not words:  # Its documents share no word, so show what they do say.
            terms[topic] = list(dict.fromkeys(tokenize(" ".join(texts))))[:10]
    sizes = np.bincount(labels + 1)[1:]
    columns = {"label": np.arange(len(sizes)), "size": sizes, "name": names, "terms": terms}
    return columns | {"rows": rows, "documents": documents}
