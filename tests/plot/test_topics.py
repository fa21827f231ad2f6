import pytest

from gpudbscan import TextClusterer
from tests.text.corpora import documents

pytest.importorskip("matplotlib")

from matplotlib.figure import Figure

from gpudbscan import plot


@pytest.fixture(scope="module")
def model():
    return TextClusterer().fit(documents(3, 40)[0][:90])


def test_the_largest_topics_come_first(model):
    ax = plot.topics(model, most=2, first_label=1, ax=Figure().subplots())
    largest = sorted(model.labels_[[0, 40]])
    assert [bar.get_width() for bar in ax.patches] == [40, 40]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == [
        f"{label + 1}: {model.topics_['name'][label]}" for label in largest
    ]
    assert ax.yaxis_inverted()
    assert ax.get_title() == "The largest 2 of 3 topics (10 of 90 documents not shown)"


def test_terms_are_drawn_as_plain_text():
    pandas = pytest.importorskip("pandas")
    counts = pandas.DataFrame([[2, 0], [1, 0], [0, 1], [0, 3]], columns=[r"$\oops$", "x" * 200])
    ax = plot.topics(TextClusterer().fit(counts), ax=Figure(layout="constrained").subplots())
    ax.figure.draw_without_rendering()
    assert sorted(tick.get_text()[3:] for tick in ax.get_yticklabels()) == [
        r"$\oops$",
        "x" * 47 + "…",
    ]


def test_a_model_without_topics():
    noise = TextClusterer(noise="keep").fit(["", "the"])
    assert plot.topics(noise, ax=Figure().subplots()).get_title().startswith("0 topics (2 of 2")
    with pytest.raises(ValueError, match="fitted TextClusterer"):
        plot.topics(TextClusterer())
