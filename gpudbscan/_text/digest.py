"""What is kept of the documents to describe their topics: words, phrases and examples.

It is kept for each k-means group. Any topic is a union of groups, so `recut` can describe other
topics without the documents.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias, TypedDict

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from gpudbscan._api.choosing_eps import seeded_rows
from gpudbscan._api.reading import inputs

from .matrices import Rows, Sample, membership, shared_columns
from .vocabulary import LINKING_WORDS, NAMELESS_WORDS, PARTICLES, STOP_WORDS, fold, tokenize

#: A word or phrase, or for a matrix of counts, the name or number of a column.
Term: TypeAlias = str | int

#: Phrases are counted in this many documents, and in this many characters of each.
PHRASE_DOCUMENTS, _PHRASE_CHARACTERS = 5000, 500
#: A phrase stands in for a word if it is in at least this share of the documents with that word,
#: and in this many.
_PHRASE_SHARE, _FEWEST_USES = 0.4, 3
#: A topic is named by this many terms.
NAME_TERMS = 3
#: This many documents are kept of each group, and shown for each topic.
_EXAMPLES = 3
_NO_WORDS = "(no usable words)"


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


class Examples(TypedDict):
    """The few documents nearest to the middle of each group."""

    rows: np.ndarray
    #: Their unit vectors. A few documents that have no vector come last in `rows`.
    points: Rows
    #: By row. A saved model has only those that its table of topics shows.
    texts: dict[int, str]


class Digest(TypedDict):
    """The terms and examples of each group. Documents without a vector form a last group."""

    #: The group of each document, and whether it has a vector.
    groups: np.ndarray
    usable: np.ndarray
    examples: Examples
    #: The weights of the terms, and the counts of words and phrases, where these are known.
    words: TermTable | None
    phrases: TermTable | None


def digest_of(
    groups: np.ndarray,
    usable: np.ndarray,
    sample: Sample,
    words: Words | None,
    texts: list[str] | None,
    ignored: set[str] | None,
) -> Digest:
    """Phrases leave out the `ignored` words. With None, no phrases are looked for."""
    count, terms, phrases = groups.max() + 1, None, None
    if words is not None:
        shared = shared_columns(words.weights)  # A term of one document describes no topic.
        terms = sum_terms(words.weights[:, shared], words.terms[shared], groups[words.rows], count)
    if texts and ignored is not None:
        rows = seeded_rows(len(texts), PHRASE_DOCUMENTS)
        phrases = count_phrases([texts[row] for row in rows], groups[rows], count, ignored)
    examples = _choose_examples(sample, groups, np.flatnonzero(~usable), texts)
    return Digest(groups=groups, usable=usable, examples=examples, words=terms, phrases=phrases)


def without_hidden_texts(digest: Digest, topics: Topics) -> Digest:
    """Return a copy that has no texts but those which the table shows."""
    shown, examples = {text for texts in topics["documents"] for text in texts}, digest["examples"]
    texts = {row: text for row, text in examples["texts"].items() if text in shown}
    return digest | {"examples": examples | {"texts": texts}}


def describe(digest: Digest, labels: np.ndarray, most: int) -> tuple[list[list[Term]], Topics]:
    """Return `top_terms_`, with at most `most` terms each, and `topics_` for these labels."""
    count, groups, examples = labels.max() + 1, digest["groups"], digest["examples"]
    topic_of = np.full(groups.max() + 1, -1)
    topic_of[groups] = labels
    members = membership(topic_of + 1, count + 1)[1:]  # Without the line for noise.
    top_terms: list[list[Term]] = [[] for _ in range(count)]
    if digest["words"] is not None:
        top_terms = [words[:most].tolist() for words, _ in ranked(digest["words"], members)]
    terms = [list(words) for words in top_terms]
    if digest["phrases"] is not None:
        for own, (phrases, uses) in zip(terms, ranked(digest["phrases"], members), strict=True):
            counted = dict(zip(phrases, uses.tolist(), strict=True))
            own[:] = with_phrases(list(map(str, own)), counted)[:most]
    rows, texts = _examples_of_topics(examples, groups, labels), examples["texts"]
    documents = [[texts[row] for row in some if row in texts] for some in rows]
    return top_terms, _table(labels, terms, rows, documents)


def _table(
    labels: np.ndarray, terms: list[list[Term]], rows: list[list[int]], documents: list[list[str]]
) -> Topics:
    names = []
    for topic, (words, texts) in enumerate(zip(terms, documents, strict=True)):
        unnamed = _NO_WORDS if texts else f"topic {topic}"
        # A user's vectoriser may keep words such as "why".
        telling = [term for term in map(str, words) if not set(term.split()) <= NAMELESS_WORDS]
        names.append(", ".join(telling[:NAME_TERMS] or map(str, words[:NAME_TERMS])) or unnamed)
        if not words:  # Its documents share no word, so show what they do say.
            words.extend(list(dict.fromkeys(tokenize(" ".join(texts))))[:10])
    sizes = np.bincount(labels + 1)[1:]
    label = np.arange(len(sizes))
    return Topics(label=label, size=sizes, name=names, terms=terms, rows=rows, documents=documents)


def _choose_examples(
    sample: Sample, groups: np.ndarray, unusable: np.ndarray, texts: list[str] | None
) -> Examples:
    """Choose among a sample, and among the `unusable` rows, which have no vector."""
    own = groups[sample.rows]
    order = _by_centrality(sample.points, own, np.ones(len(own)))
    ranks = np.arange(len(order)) - np.searchsorted(own[order], own[order])
    chosen = order[ranks < _EXAMPLES]
    if texts:  # Blank documents show nothing, so they go last.
        unusable = unusable[np.argsort([not texts[row].strip() for row in unusable], stable=True)]
    rows = np.append(sample.rows[chosen], unusable[:_EXAMPLES])
    kept = {row: texts[row] for row in rows.tolist() if texts}
    return Examples(rows=rows, points=sample.points[chosen], texts=kept)


def _examples_of_topics(kept: Examples, groups: np.ndarray, labels: np.ndarray) -> list[list[int]]:
    """Return each topic's examples: those with a text first, and then the most typical."""
    usable, unusable = np.split(kept["rows"], [kept["points"].shape[0]])
    # Together, the examples of a group weigh as much as all of its documents.
    weights = np.bincount(groups)[groups[usable]] / np.bincount(groups[usable])[groups[usable]]
    rows = np.append(usable[_by_centrality(kept["points"], labels[usable] + 1, weights)], unusable)
    rows = rows[np.argsort([row not in kept["texts"] for row in rows], stable=True)]
    return [rows[labels[rows] == k][:_EXAMPLES].tolist() for k in range(labels.max() + 1)]


def _by_centrality(points: Rows, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Order the rows by label, and then from the most similar to its weighted mean down."""
    if not len(labels):
        return labels
    sums = (membership(labels, labels.max() + 1) * weights).astype(points.dtype) @ points
    if inputs.is_sparse(points):  # A copy of its label's sum for each row would be nearly dense.
        similarity = (points @ sums.T).toarray()[np.arange(len(labels)), labels]
    else:
        similarity = np.einsum("ij,ij->i", points, sums[labels])
    return np.lexsort((-similarity, labels))
