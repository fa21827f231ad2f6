"""BERTopic on Banking77, beside the `hdbscan` package. `nox -s bertopic` installs both."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import normalized_mutual_info_score

from gpudbscan import hdbscan

bertopic, package = pytest.importorskip("bertopic"), pytest.importorskip("hdbscan")
pytestmark = pytest.mark.filterwarnings("default")
_SIZE = 25


@pytest.fixture(scope="module")
def corpus(data_dir, pytestconfig):
    """The texts, their intents, and BERTopic's usual reduction of them, which is cached."""
    table = pd.read_csv(data_dir / "banking77.csv.gz")
    table = table.iloc[np.random.default_rng(0).permutation(len(table))]
    texts, file = table.text.tolist(), pytestconfig.cache.mkdir("bertopic") / "banking77.npy"
    if not file.exists():
        from sentence_transformers import SentenceTransformer
        from umap import UMAP

        encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
        umap = UMAP(n_neighbors=15, n_components=5, min_dist=0.0, metric="cosine", random_state=0)
        np.save(file, umap.fit_transform(encoder.encode(texts, batch_size=128)))
    return texts, table.label, np.load(file)


def fitted(corpus, clusterer):
    unchanged = bertopic.dimensionality.BaseDimensionalityReduction()
    model = bertopic.BERTopic(
        umap_model=unchanged, hdbscan_model=clusterer, calculate_probabilities=True
    )
    return model.fit(corpus[0], corpus[2])


@pytest.fixture(scope="module")
def model(corpus):
    return fitted(corpus, hdbscan.HDBSCAN(_SIZE, full_probabilities=True))


def test_outliers_are_reduced_as_well_as_with_the_package(corpus, model):
    def score(model):
        topics = model.reduce_outliers(
            corpus[0], model.topics_, probabilities=model.probabilities_, strategy="probabilities"
        )
        assert min(topics) == 0
        return normalized_mutual_info_score(corpus[1], topics)

    ours, theirs = score(model), score(fitted(corpus, package.HDBSCAN(_SIZE, prediction_data=True)))
    print(f"NMI: {ours:.4f}, and {theirs:.4f} with the hdbscan package")
    # Ties in that package, and the reduction itself, differ from one processor to another.
    assert ours >= theirs - 0.003


def test_the_matrix_goes_by_topic_and_is_drawn(model):
    topics = np.array(model.topics_)
    assert_array_equal(model.probabilities_.argmax(axis=1)[topics >= 0], topics[topics >= 0])
    bars = model.visualize_distribution(model.probabilities_[topics.argmax()]).data[0]
    assert max(bars.x) == model.probabilities_[topics.argmax()].max()


def test_a_saved_model_transforms_as_it_was_fitted(corpus, model, tmp_path):
    texts, _, reduced = corpus
    model.save(tmp_path / "model", serialization="pickle")
    loaded = bertopic.BERTopic.load(tmp_path / "model")
    assert_array_equal(loaded.transform(texts, reduced)[0], model.topics_)
    chances = loaded.hdbscan_model.model_.predict_proba(loaded.umap_model.transform(reduced))
    topic_of = loaded.topic_mapper_.get_mappings(original_topics=True)
    by_topic = np.eye(max(topic_of.values()) + 1)[[topic_of[k] for k in range(chances.shape[1])]]
    assert_allclose(chances @ by_topic, model.probabilities_)
    model.save(tmp_path / "light", serialization="safetensors", save_embedding_model=False)
    assert bertopic.BERTopic.load(tmp_path / "light").topics_ == model.topics_
