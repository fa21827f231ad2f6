"""Topics from embeddings, given or encoded."""

import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from gpudbscan import TextClusterer, reference_dbscan
from gpudbscan._text import first_stage, neighbours
from gpudbscan._text.smoothing import RECIPES
from tests.simulator.events import events_of
from tests.support import generators, to_device

from .corpora import WordEncoder, documents, embeddings

E, CLASSES = embeddings(4, 30)
TEXTS = documents(4, 30)[0]


@pytest.fixture
def small_samples(monkeypatch):
    """Few landmarks in several cells, and few rows for k-means, so that most rows are in none."""
    monkeypatch.setitem(RECIPES, "embeddings", RECIPES["embeddings"]._replace(landmarks=600))
    monkeypatch.setattr(neighbours, "CANDIDATES", 250)
    monkeypatch.setattr(first_stage, "SAMPLE_SIZE", 1000)


@pytest.mark.parametrize(
    ("topics", "each"), [(2, 2), (3, 5), (5, 5), (10, 5), (3, 50), (20, 15), (50, 10), (150, 20)]
)
def test_clean_topics_are_found(topics, each):
    vectors, classes = embeddings(topics, each)
    model = TextClusterer().fit(embeddings=vectors)
    assert adjusted_rand_score(model.labels_, classes) == 1
    assert_array_equal(model.predict(embeddings=vectors), model.labels_)


@pytest.mark.parametrize(("count", "columns"), [(1, 48), (40, 384), (300, 8), (1000, 48)])
def test_one_cloud_is_one_topic(count, columns):
    assert not TextClusterer().fit_predict(embeddings=embeddings(1, count, columns)[0]).any()


@given(generators, st.integers(1, 60), st.sampled_from(["auto", 1e-3, 0.3]), st.data())
def test_backends_match_the_reference_on_the_centroids(backend, random, count, eps, data):
    """Rows on a small lattice have copies, ties and zeros."""
    vectors = random.integers(-3, 4, (4, 6))[random.integers(4, size=count)]
    vectors += random.integers(-1, 2, vectors.shape) * data.draw(st.integers(0, 1))
    vectors[0, 0] = 1
    min_samples = data.draw(st.just("auto") | st.integers(1, 9))
    model = TextClusterer(eps, min_samples=min_samples, noise="keep", n_centroids=15)
    stage = model.set_params(backend=backend).fit(embeddings=vectors).clusterer_
    options = {"min_samples": stage.min_samples_, "sample_weight": stage.centroid_sizes_}
    cores, labels = reference_dbscan(stage.centroids_, stage.eps_, metric="cosine", **options)
    assert stage.backend_ == backend
    assert_array_equal(np.flatnonzero(stage.centroid_roles_ == "core"), cores)
    assert_array_equal(model.labels_[vectors.any(axis=1)], labels[stage.groups_])


@pytest.mark.usefixtures("small_samples")
def test_rows_beyond_the_samples(backend):
    vectors, classes = embeddings(6, 400)
    model = TextClusterer(n_centroids=20, backend=backend).fit(embeddings=vectors[::2])
    assert adjusted_rand_score(model.labels_, classes[::2]) == 1
    assert_array_equal(model.predict(embeddings=vectors[1::2]), model.labels_)


@pytest.mark.usefixtures("small_samples")
def test_embeddings_stay_on_their_device(simulated):
    downloaded = []
    for each in 500, 1500:
        vectors, classes = embeddings(4, each)
        model = TextClusterer(n_centroids=20)
        events = events_of(model.fit, embeddings=to_device(vectors.astype("f2")))
        downloaded.append(events.downloaded_bytes)
        assert adjusted_rand_score(model.labels_, classes) == 1
    assert (downloaded[1] - downloaded[0]) / 4000 <= 24  # A few numbers for each added row.
    assert_array_equal(model.predict(embeddings=to_device(vectors)), model.labels_)
    assert b"cupy._core" not in pickle.dumps(model)


@pytest.mark.parametrize(
    "change",
    [
        lambda E: (E * 30).astype(np.int8),
        lambda E: E * np.geomspace(1e-300, 1e300, len(E))[:, None],
        lambda E: np.asfortranarray(E, np.float16),
        lambda E: E.tolist(),
        lambda E: E + 20,
    ],
    ids=["int8", "any length", "float16", "lists", "a narrow cone"],
)
def test_only_angles_matter(change):
    assert adjusted_rand_score(TextClusterer().fit_predict(embeddings=change(E)), CLASSES) == 1


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_column_of_vectors(library):
    module = pytest.importorskip(library)
    make = module.table if library == "pyarrow" else module.DataFrame
    table, expected = make({"vector": E.tolist()}), TextClusterer().fit_predict(embeddings=E)
    for column in table, table["vector"]:
        assert_array_equal(TextClusterer().fit_predict(embeddings=column), expected)
    with pytest.raises(ValueError, match="row 2 is missing"):
        TextClusterer().fit(embeddings=make({"vector": [[1, 2], [3, 4], None]})["vector"])


def test_embeddings_in_the_place_of_y_are_not_ignored():
    with pytest.raises(ValueError, match="embeddings="):
        TextClusterer().fit_predict(TEXTS, E)
    TextClusterer().fit(TEXTS, CLASSES)


def test_a_new_fit_forgets_the_columns_of_the_last():
    assert not hasattr(TextClusterer().fit(embeddings=E).fit(TEXTS), "n_features_in_")


def test_an_encoder_may_follow_the_fit():
    model = TextClusterer().fit(embeddings=WordEncoder().encode(TEXTS))
    assert_array_equal(model.set_params(encoder=WordEncoder()).predict(TEXTS), model.labels_)


def test_texts_name_the_topics_and_change_no_label():
    before = E.copy()
    named, bare = TextClusterer().fit(TEXTS, embeddings=E), TextClusterer().fit(embeddings=E)
    assert_array_equal(named.labels_, bare.labels_)
    assert_array_equal(E, before)
    assert {term[:2] for term in named.top_terms_[named.labels_[0]]} == {"t0"}
    assert bare.topics_["name"] == [f"topic {label}" for label in range(4)]
    assert bare.topics_["rows"] == named.topics_["rows"]


def test_copies_are_not_each_others_neighbours():
    copies = np.repeat(E, 20, axis=0) + 1e-9 * np.random.default_rng(0).normal(size=(2400, 48))
    labels = TextClusterer().fit_predict(embeddings=copies)
    assert adjusted_rand_score(labels, np.repeat(CLASSES, 20)) == 1
    assert not TextClusterer().fit_predict(embeddings=np.ones((50, 3))).any()


@pytest.mark.parametrize(("noise", "label"), [("nearest", 4), ("keep", -1)])
def test_zeros_join_no_topic(noise, label):
    model = TextClusterer(noise=noise).fit(embeddings=np.vstack([0 * E[:2], E]))
    assert model.labels_[:2].tolist() == [label] * 2
    assert adjusted_rand_score(model.labels_[2:], CLASSES) == 1
    assert model.predict(embeddings=[0 * E[0], E[0]]).tolist() == [label, model.labels_[2]]


def test_an_encoder_sees_each_text_once(capsys):
    texts, classes = documents(3, 100, vocabulary=6)
    model = TextClusterer(encoder=WordEncoder()).fit(texts * 2)
    assert sorted(model.encoder.seen) == sorted(set(texts))
    assert adjusted_rand_score(model.labels_, [*classes, *classes]) == 1
    assert capsys.readouterr().err == ""
    loaded = pickle.loads(pickle.dumps(model)).set_params(progress=True)
    assert loaded.predict(["t2w0 t2w1 t2w2"]) == model.labels_[-1]
    assert "encoding: 100%" in capsys.readouterr().err


def test_blank_texts_join_no_topic_whatever_the_encoder_says():
    encoder = SimpleNamespace(encode=lambda texts: np.add(WordEncoder().encode(texts), 0.1))
    model = TextClusterer(encoder=encoder, noise="keep").fit([*TEXTS, "", " \n"])
    assert model.labels_[-2:].tolist() == [-1, -1]
    assert model.predict(["", TEXTS[0]]).tolist() == [-1, model.labels_[0]]


def test_a_named_model_is_loaded_once(monkeypatch):
    loaded = []

    def load(name):
        loaded.append(name)
        return SimpleNamespace(encode=lambda texts, show_progress_bar: WordEncoder().encode(texts))

    monkeypatch.setitem(
        sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=load)
    )
    model = TextClusterer(encoder="any-model").fit(TEXTS)
    for level in model, model.recut(2):
        assert_array_equal(level.predict(TEXTS), level.labels_)
    assert loaded == ["any-model"]


def test_given_embeddings_spare_the_encoder_until_predict():
    model = TextClusterer(encoder=WordEncoder()).fit(TEXTS, embeddings=WordEncoder().encode(TEXTS))
    assert model.encoder.seen == []
    assert_array_equal(model.predict(TEXTS), model.labels_)
    assert_array_equal(clone(model).fit_predict(TEXTS), model.labels_)


def test_a_real_model():
    pytest.importorskip("sentence_transformers", reason="needs the embeddings extra")
    things = [
        ["cat", "dog", "rabbit", "hamster", "kitten", "puppy"],
        ["mortgage", "loan", "pension", "overdraft", "savings account", "credit card"],
        ["guitar", "violin", "piano", "cello", "trumpet", "flute"],
    ]
    forms = ["my {}", "a new {}", "questions about the {}"]
    texts = [form.format(thing) for kind in things for thing in kind for form in forms]
    model = TextClusterer(encoder="sentence-transformers/all-MiniLM-L6-v2").fit(texts)
    assert adjusted_rand_score(model.labels_, np.repeat(range(3), 18)) == 1
    saved = pickle.dumps(model)
    assert len(saved) < 1e6  # The model's name, not its weights.
    unseen = ["feeding a parrot", "interest rates", "saxophone lessons"]
    assert_array_equal(pickle.loads(saved).predict(unseen), model.labels_[::18])


@pytest.mark.parametrize("name", ["any-model", Path("any", "folder")])
def test_a_name_needs_the_extra(monkeypatch, name):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ImportError, match=r"\[embeddings\]"):
        TextClusterer(encoder=name).fit(TEXTS)


class ShortEncoder:
    def encode(self, texts):
        return np.ones((1, 3))


@pytest.mark.parametrize(
    ("options", "X", "vectors", "cause"),
    [
        ({}, TEXTS, E[1:], "119 rows for 120 documents"),
        ({}, None, E[0], "embeddings must be a matrix"),
        ({}, None, [[1, 2], [1, np.nan]], "NaN or infinity, first in row 1"),
        ({}, None, sparse.csr_array(E), "must be dense"),
        ({}, None, None, "embeddings"),
        ({}, E, None, "embeddings="),
        ({"representation": "tfidf"}, TEXTS, E, "takes no embeddings"),
        ({"encoder": 3}, TEXTS, None, "'encoder'"),
        ({"encoder": WordEncoder()}, abs(E), None, "takes strings"),
        ({"encoder": ShortEncoder()}, TEXTS, None, "encoder gave 1 rows"),
        ({"progress": "yes"}, TEXTS, None, "'progress'"),
    ],
)
def test_bad_input(options, X, vectors, cause):
    with pytest.raises(ValueError, match=cause):
        TextClusterer(**options).fit(X, embeddings=vectors)


def test_predict_takes_what_fit_took():
    model = TextClusterer().fit(TEXTS, embeddings=E)
    with pytest.raises(ValueError, match="no encoder"):
        model.predict(TEXTS)
    with pytest.raises(ValueError, match="47 columns, but fit was given 48"):
        model.predict(embeddings=E[:, 1:])
    with pytest.raises(ValueError, match="fitted on words"):
        model.fit(TEXTS).predict(TEXTS, embeddings=E)
