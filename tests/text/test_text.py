import gzip
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from gpudbscan import TextClusterer
from gpudbscan._text.smoothing import RECIPES
from gpudbscan._text.vocabulary import tokenize

TOPICS = {
    "english": [
        "cat dog pet fur paw vet",
        "bank loan debt rate cash fund",
        "sun rain wind fog ice hail",
    ],
    "russian": ["кошка собака лапа шерсть хвост", "банк кредит долг ставка деньги"],
    "hindi": ["बिल्ली कुत्ता पंजा पूंछ पालतू", "बैंक पैसा ब्याज खाता निवेश"],
    "chinese": ["小猫 小狗 宠物 尾巴 兽医", "银行 贷款 利率 现金 基金"],
}


def corpus(language="english", each=40):
    random, topics = np.random.default_rng(0), TOPICS[language]
    classes = np.repeat(np.arange(len(topics)), each)
    space = "" if language == "chinese" else " "
    return [
        space.join(random.choice(topics[c].split(), 4, replace=False)) for c in classes
    ], classes


@pytest.mark.parametrize("each", [3, 10, 200])
@pytest.mark.parametrize("language", TOPICS)
def test_topics_are_found_and_named(language, each):
    texts, classes = corpus(language, each)
    model = TextClusterer().fit(texts)
    assert adjusted_rand_score(model.labels_, classes) == 1
    for label, topic in zip(model.labels_[::each], TOPICS[language], strict=True):
        assert set("".join(model.top_terms_[label])) <= set(topic)
        assert set(model.top_terms_[label]) & set(topic.split())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(texts), model.labels_)


def test_filler_makes_no_topic_but_stays_in_plain_tf_idf():
    texts = [f"best way: {text}" if row % 2 else text for row, text in enumerate(corpus()[0])]
    assert TextClusterer().fit(texts).predict(["best way"]) == -1
    assert TextClusterer(representation="tfidf").fit(texts).predict(["best way"]) >= 0


def test_tokens():
    assert tokenize("Ｓtraße a x2, GPU加速器 猫 हिन्दी") == [
        "strasse",
        "x2",
        "gpu",
        "加速",
        "速器",
        "猫",
        "हिन्दी",
    ]


@given(st.text(st.characters(codec="ascii")))
def test_ascii_text_is_split_like_any_other(text):
    assert [*tokenize(text), "né"] == tokenize(text + " né")


def test_documents_beyond_the_landmarks(monkeypatch, backend):
    monkeypatch.setitem(RECIPES, "topics", RECIPES["topics"]._replace(landmarks=30))
    texts, classes = corpus()
    model = TextClusterer(backend=backend).fit(texts)
    assert adjusted_rand_score(model.labels_, classes) == 1
    assert model.clusterer_.backend_ == backend


@pytest.mark.parametrize("representation", ["topics", "tfidf"])
def test_counts_cluster_as_their_strings(representation):
    texts, _ = corpus()
    vectorizer = CountVectorizer()
    counts = vectorizer.fit_transform(texts)
    before = counts.copy()
    by_text = TextClusterer(representation=representation).fit(iter(texts))
    by_count = TextClusterer(representation=representation).fit(counts)
    np.testing.assert_array_equal(by_count.labels_, by_text.labels_)
    names = vectorizer.get_feature_names_out()
    assert [names[columns].tolist() for columns in by_count.top_terms_] == by_text.top_terms_
    assert (counts != before).nnz == 0
    with pytest.raises(ValueError, match="fitted on a count matrix"):
        by_count.predict(texts)


def test_a_frame_names_the_terms():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame([[2, 0], [1, 0], [0, 1], [0, 3]], columns=["cat", "bank"])
    model = TextClusterer().fit(frame)
    assert sorted(model.top_terms_) == [["bank"], ["cat"]]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["bank", "cat"]])


@pytest.mark.parametrize(("noise", "label"), [("nearest", 3), ("cluster", 3), ("keep", -1)])
def test_documents_without_terms_join_no_topic(noise, label):
    model = TextClusterer(0.05, min_samples=2, noise=noise)
    model.fit([*corpus()[0], "", "?!", "the", "zyzzyva"])
    assert model.labels_[-4:].tolist() == [label] * 4
    assert set(model.labels_[:-4]) == {0, 1, 2}
    assert model.top_terms_[3:] == ([] if noise == "keep" else [[]])
    assert model.predict(["", "a cat"]).tolist() == [label, model.labels_[0]]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([""], [0]),
        (["", "the"], [0, 0]),
        (["one document"], [0]),
        (["same words"] * 300, [0] * 300),
        (["cat", "dog"] * 2, [0, 1] * 2),
        (["cat food", "stock market", "heavy rain"] * 300, [0, 1, 2] * 300),
    ],
)
def test_degenerate_corpora(texts, expected):
    model = TextClusterer().fit(texts)
    assert adjusted_rand_score(model.labels_, expected) == 1
    assert set(model.labels_) == set(expected) == set(range(len(model.top_terms_)))
    np.testing.assert_array_equal(model.predict(texts), model.labels_)


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ("one string", "collection"),
        ([], "no documents"),
        (["text", None], "row 1"),
        ([[1, -1]], "Negative"),
        ([[1, np.nan]], "NaN"),
    ],
)
def test_bad_input(X, cause):
    with pytest.raises(ValueError, match=cause):
        TextClusterer().fit(X)


@pytest.mark.parametrize("given", ["X", "embeddings"])
def test_a_vectorizer_without_strings_is_refused(given):
    with pytest.raises(ValueError, match="X holds no strings"):
        TextClusterer(vectorizer=CountVectorizer()).fit(**{given: np.eye(4)})


def public_corpus(folder, name):
    if name == "stackoverflow":
        titles = (folder / "stackoverflow_titles.txt").read_text("utf-8").split("\n")
        classes = np.loadtxt(folder / "stackoverflow_labels.txt")
        return np.array(titles[: len(classes)], object), classes
    if name == "sports":
        with gzip.open(folder / "sports.dat.gz", "rt") as lines:
            rows = [np.array(line.split(), int).reshape(-1, 2) for line in lines]
        terms, counts = np.concatenate(rows).T
        X = sparse.csr_array((counts, terms - 1, np.cumsum([0, *map(len, rows)])))
        return X, np.array((folder / "sports_labels.txt").read_text().split())
    with np.load(folder / f"{name}.npz") as stored:
        return sparse.load_npz(folder / f"{name}.npz").tocsr(), stored["y"]


# The k-means draws depend on the version of scikit-learn: re0 scores 0.40 on 1.6, and 0.42 on 1.9.
@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("sports", 0.72),
        ("classic", 0.68),
        ("re0", 0.38),
        ("fbis", 0.57),
        ("re1", 0.47),
        ("tr31", 0.63),
        ("tr41", 0.66),
        ("tr45", 0.66),
        ("stackoverflow", 0.66),
    ],
)
def test_quality_on_public_corpora(data_dir, name, least):
    X, classes = public_corpus(data_dir, name)
    scores = []
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(len(classes))
        labels = TextClusterer(random_state=seed).fit_predict(X[order])
        scores.append(normalized_mutual_info_score(classes[order], labels))
    print(f"{name}: NMI {np.mean(scores):.3f}")
    assert np.mean(scores) >= least
