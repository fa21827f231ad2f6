"""How many topics there are, their levels, and the table that describes them."""

import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

from gpudbscan import TextClusterer

from .corpora import documents, embeddings


@pytest.mark.parametrize("vocabulary", [6, 15, 40])
@pytest.mark.parametrize("topics", [1, 3])
def test_150_short_documents_have_their_topics_with_every_seed(topics, vocabulary):
    for seed in range(4):
        texts, classes = documents(topics, 150 // topics, vocabulary, seed=seed)
        labels = TextClusterer(random_state=seed).fit_predict(texts)
        assert adjusted_rand_score(labels, classes) == 1


def test_a_hint_splits_even_one_topic():
    texts, _ = documents(1, 150, vocabulary=60)
    assert TextClusterer(n_clusters=3).fit(texts).n_clusters_ == 3


def test_levels_need_no_second_fit():
    fine, classes = embeddings(12, 30)
    vectors = fine + 2 * embeddings(3, 120, spread=0, seed=1)[0]
    texts = [f"kind{c // 4}, sort{c}" for c in classes]
    model = TextClusterer().fit(texts, embeddings=vectors)
    saved = pickle.dumps(model)
    for count, expected, word in (3, classes // 4, "kind0"), (12, classes, "sort0"):
        level = pickle.loads(saved).recut(count)
        assert adjusted_rand_score(level.labels_, expected) == 1
        assert level.topics_["terms"][level.labels_[0]][0] == word
        assert level.topics_["size"].tolist() == [360 // count] * count
        assert level.clusterer_.scores_["n_clusters"] == count
        assert_array_equal(level.predict(embeddings=vectors), level.labels_)
        assert_array_equal(model.recut(count).labels_, level.labels_)
    assert pickle.dumps(model) == saved
    with pytest.raises(ValueError, match="'n_clusters'"):
        model.recut(0)


@pytest.mark.parametrize("representation", ["topics", "tfidf"])
def test_the_table_describes_each_label(representation):
    texts = ["", *documents(3, 40)[0], "Zyzzyva?"]
    model = TextClusterer(representation=representation, n_clusters=3).fit(texts)
    table = model.topics_
    assert list(table) == ["label", "size", "name", "terms", "rows", "documents"]
    assert {len(column) for column in table.values()} == {4}
    assert_array_equal(table["size"], np.bincount(model.labels_))
    for label, rows, shown in zip(table["label"], table["rows"], table["documents"], strict=True):
        assert set(model.labels_[rows]) == {label}
        assert shown == [texts[row] for row in rows]
    assert [len(set(rows)) for rows in table["rows"][:3]] == [3, 3, 3]
    assert table["name"][0] == ", ".join(table["terms"][0][:3])


@pytest.mark.parametrize(
    ("options", "vectors"),
    [
        ({}, None),
        ({}, embeddings(4, 50)[0]),
        ({"representation": "tfidf"}, None),
        ({"vectorizer": TfidfVectorizer(ngram_range=(1, 2))}, None),
        ({"vectorizer": make_pipeline(CountVectorizer(), TfidfTransformer())}, None),
    ],
    ids=["words", "embeddings", "tfidf", "own vectorizer", "pipeline"],
)
def test_a_saved_model_holds_only_the_documents_that_it_shows(options, vectors):
    texts = [f"{text} secret{row:03}" for row, text in enumerate(documents(4, 50)[0])]
    fitted = TextClusterer(**options).fit(texts, embeddings=vectors)
    for model in fitted, fitted.recut(2), pickle.loads(pickle.dumps(fitted)).recut(9):
        saved, table = pickle.dumps(model), model.topics_
        shown = {text for some in table["documents"] for text in some}
        assert {texts[int(row)] for row in re.findall(rb"secret(\d{3})", saved)} == shown
        assert "secret" not in str(model.top_terms_)
        for rows, some in zip(table["rows"], table["documents"], strict=True):
            assert some == [texts[row] for row in rows[: len(some)]]
        assert_array_equal(pickle.loads(saved).predict(texts, embeddings=vectors), model.labels_)
    assert all(fitted.recut(9).topics_["documents"])


def test_the_extra_cluster_says_what_it_is():
    table = TextClusterer().fit([*documents(2, 20)[0], "", "", "", "The zyzzyva"]).topics_
    assert (table["name"][-1], table["terms"][-1]) == ("(no usable words)", ["the", "zyzzyva"])


def test_representatives_are_central():
    vectors, classes = embeddings(2, 100)
    for topic in 0, 1:
        vectors[100 * topic + 7] = vectors[classes == topic].mean(axis=0)
    rows = TextClusterer().fit(embeddings=vectors).topics_["rows"]
    assert sorted(best for best, *_ in rows) == [7, 107]


def test_phrases_stand_in_for_their_words():
    fillers, classes = documents(3, 30, length=2)
    starts = ["In New York", "LINQ to SQL", "red, wine"]
    texts = [f"{starts[c]}: {rest}" for c, rest in zip(classes, fillers, strict=True)]
    model = TextClusterer().fit(texts)
    city, query, drink = (model.topics_["terms"][label] for label in model.labels_[::30])
    assert (city[0], query[0], drink[:2]) == ("new york", "linq to sql", ["red", "wine"])
    assert not {"new", "york", "linq", "sql"} & {*city, *query}
    assert model.top_terms_[model.labels_[0]][:2] == ["new", "york"]
    own = TextClusterer(vectorizer=CountVectorizer()).fit(texts)
    assert own.topics_["terms"] == own.top_terms_


def test_names_have_phrases_of_stop_words_but_no_words_like_why():
    rests, classes = documents(2, 30, length=2)
    starts = ["Why is my top-up", "why verify my identity"]
    texts = [f"{starts[c]}: {rest}" for c, rest in zip(classes, rests, strict=True)]
    model = TextClusterer().fit(texts)
    first, second = (model.topics_["name"][label] for label in model.labels_[::30])
    assert first.startswith("top up, ")
    assert second.startswith("identity, verify, ")
    own = TextClusterer(vectorizer=CountVectorizer(), n_clusters=2).fit(texts)
    assert own.topics_["terms"][own.labels_[0]][:3] == ["is", "top", "up"]
    assert own.topics_["name"][own.labels_[0]].startswith("top, up, ")


def test_filler_may_be_a_term_of_plain_tf_idf():
    texts = ["sort using python, using"] * 5 + ["bank loan"] * 5
    model = TextClusterer(representation="tfidf").fit(texts)
    assert model.topics_["terms"][model.labels_[0]] == ["using", "python", "sort"]
