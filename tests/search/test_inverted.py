"""The sparse and block engines against the reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from gpudbscan import DBSCAN, dbscan, dbscan_batch, k_distances, reference_dbscan
from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._search import build_index
from gpudbscan._search.inverted import block_layout
from gpudbscan._search.inverted.prefixes import PrefixIndex
from gpudbscan._search.inverted.sums import SumIndex
from tests.simulator.events import events_of
from tests.support import all_distances, assert_matches_reference, draw_eps, draw_rules, generators

SPARSE_METRICS = ["cosine", "euclidean", "manhattan", "jaccard"]
#: Thresholds that send even a few sparse rows to each index, and give the sums several windows.
WAYS = {"prefixes": {"fewest_rows_to_filter": 0}, "sums": {"sparse_window": 32}}


def _texts(rng, count, terms=40, length=6):
    """Counts of common and rare terms, in variants of a few texts. Some are empty."""
    originals = rng.zipf(1.3, (count // 6 + 1, length)) % terms
    words = originals[rng.integers(len(originals), size=count)]
    words = np.where(rng.random(words.shape) < 0.2, rng.integers(terms, size=words.shape), words)
    kept = rng.random(words.shape) < rng.choice([0.1, 0.9, 1], (count, 1), p=[0.1, 0.3, 0.6])
    entries = np.ones(kept.sum()), (np.nonzero(kept)[0], words[kept])
    return sparse.csr_matrix(entries, shape=(count, terms))


@st.composite
def _sparse_rows(draw):
    rng = draw(generators)
    X = _texts(rng, draw(st.integers(1, 130)), length=draw(st.sampled_from([2, 6, 30])))
    weights = draw(
        st.sampled_from([[1], [1, -1], [0, 0.3, 1, 2], [1, 1, 1, 1e6], [1e-60, 1, 1e60]])
    )
    X.data *= rng.choice(weights, X.shape[1])[X.indices]  # A weight of 0 leaves stored zeros.
    return X


def _codes(rng, count, columns, values, changed=0.1):
    """Variants of a few rows of whole numbers, in which low values are the common ones."""
    fresh = (rng.random((count, columns)) ** 2 * values).astype(int)
    originals = fresh[rng.integers(count // 8 + 1, size=count)]
    return np.where(rng.random(fresh.shape) < changed, rng.permutation(fresh), originals) * 1.0


@st.composite
def _discrete_rows(draw):
    rng, columns = draw(generators), draw(st.sampled_from([1, 5, 32, 70, 300]))
    X = _codes(rng, draw(st.integers(1, 130)), columns, draw(st.sampled_from([2, 2, 3, 50])))
    return X * rng.choice([1, -1], draw(st.sampled_from([columns, X.shape])))  # Also makes -0.0.


def _index(X, eps, **options):
    return build_index(Request(X, Settings(backend="numpy", **options)).dataset(), eps)


def _assert_predicts(fitted, new, distances, eps, backend, metric):
    """`distances` are among the fitted rows and the new ones after them."""
    model = DBSCAN(eps, min_samples=1, metric=metric, backend=backend).fit(fitted)
    count = fitted.shape[0]
    near = distances[count:, :count] <= eps
    lowest = np.where(near, model.labels_, count).min(axis=1)
    assert_array_equal(model.predict(new), np.where(lowest < count, lowest, -1))


def _rules(data, tune, count, all_visitors):
    """Each visitor is compiled for each formula, so most formulas only store their pairs."""
    tune(pairs_worth_storing=data.draw(st.sampled_from([0, 1e5])) if all_visitors else 1e5)
    rules = draw_rules(data, count)
    return rules if all_visitors else rules | {"border": "first"}


@pytest.mark.parametrize("metric", SPARSE_METRICS)
@given(data=st.data())
def test_sparse_rows(backend, tune, metric, data):
    way = data.draw(st.sampled_from(list(WAYS)))
    # Preferring tiles keeps sets of so few columns from being packed.
    tune(engine="tile", **{"fewest_rows_to_filter": 4096} | WAYS[way])
    X = data.draw(_sparse_rows())
    eps = data.draw(st.sampled_from([draw_eps(data, X, metric=metric)] * 5 + [1.0]))
    rules = _rules(data, tune, X.shape[0], metric == "cosine")
    assert_matches_reference(X, eps, backend, metric=metric, **rules)


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@given(data=st.data())
def test_discrete_rows(backend, tune, metric, data):
    tune(fewest_rows_to_filter=data.draw(st.sampled_from([0, 0, 4096])))
    X = data.draw(_discrete_rows())
    eps = data.draw(st.sampled_from([draw_eps(data, X, metric=metric)] * 5 + [1.0]))
    assert_matches_reference(X, eps, backend, metric=metric, **draw_rules(data, len(X)))


@given(data=st.data())
def test_sparse_sets_of_few_columns_are_packed(backend, tune, data):
    tune(fewest_rows_to_filter=0, pairs_worth_storing=1e5)
    X = data.draw(_sparse_rows().filter(lambda X: X.nnz > X.shape[0] > 1))
    eps, half = draw_eps(data, X, metric="jaccard"), X.shape[0] // 2
    assert _index(X, eps, metric="jaccard").engine == "block"
    assert_matches_reference(X, eps, backend, metric="jaccard", min_samples=3)
    _assert_predicts(X[:half], X[half:], all_distances(X, "jaccard"), eps, backend, "jaccard")


@pytest.mark.parametrize("way", WAYS)
@given(data=st.data())
def test_new_sparse_rows(backend, tune, way, data):
    """The fitted rows use few of many columns, and the new ones bring others."""
    tune(**WAYS[way])
    X = data.draw(_sparse_rows().filter(lambda X: X.shape[0] > 1))
    X = sparse.csr_matrix((X.data, X.indices * 1000, X.indptr), (X.shape[0], 40_000))
    narrow, half = X[:, ::1000], X.shape[0] // 2
    eps = draw_eps(data, narrow, metric="cosine")
    _assert_predicts(X[:half], X[half:], all_distances(narrow, "cosine"), eps, backend, "cosine")


@given(data=st.data())
def test_new_discrete_rows(backend, tune, data):
    """A model of bits may be asked about other values."""
    tune(fewest_rows_to_filter=0)
    X = data.draw(_discrete_rows().filter(lambda X: len(X) > 1))
    half = len(X) // 2
    X[half + 1 :: 2, ::7] += data.draw(st.sampled_from([0, 5]))
    eps = draw_eps(data, X, metric="hamming")
    _assert_predicts(X[:half], X[half:], all_distances(X, "hamming"), eps, backend, "hamming")


@given(rng=generators, values=st.sampled_from([2, 9]))
def test_sets_of_discrete_rows(backend, tune, rng, values):
    """The sets hold the same rows, many of them copies, and have radii of their own."""
    tune(fewest_rows_to_filter=0, pairs_worth_storing=1e5)
    rows, radii = _codes(rng, 30, 12, values), [1 / 12, 0.25, 0.1, 0.5]
    sets = [rows[rng.zipf(1.2, count) % 30] for count in (70, 1, 33, 50)]
    found = dbscan_batch(sets, radii, min_samples=3, metric="hamming", backend=backend)
    for labels, X, eps in zip(found, sets, radii, strict=True):
        assert_array_equal(labels, reference_dbscan(X, eps, min_samples=3, metric="hamming")[1])


@pytest.mark.parametrize(
    ("metric", "X"),
    [
        ("jaccard", _texts(np.random.default_rng(0), 150)),
        ("hamming", _codes(np.random.default_rng(0), 150, 70, 2)),
        ("hamming", _codes(np.random.default_rng(0), 150, 8, 20)),
    ],
    ids=["sums", "bits", "codes"],
)
def test_nearest_neighbours(backend, tune, metric, X):
    tune(sparse_window=64, engine="tile" if sparse.issparse(X) else None)
    expected = np.sort(all_distances(X, metric))[:, 3]
    assert_array_equal(k_distances(X, 4, metric=metric, backend=backend), expected)


def _near_copies(count):
    """Two groups of rows that share eight columns with slightly different values, and strays."""
    rng = np.random.default_rng(0)
    X = np.zeros((count, 40))
    X[: count // 2, :8] = X[count // 2 :, 7:15] = 1
    X *= rng.uniform(1, 1.1, X.shape)
    X[::200, 20:] = rng.random((len(X[::200]), 20))
    return X


@pytest.mark.parametrize("border", ["first", "last"])
def test_runs_of_one_cluster_are_skipped_without_loss(backend, tune, border):
    tune(fewest_rows_to_filter=0, pairs_worth_storing=0)
    X = sparse.csr_matrix(_near_copies(700))
    for eps, min_samples in (0.0006, 100), (0.3, 5):
        options = {"metric": "cosine", "min_samples": min_samples, "border": border}
        assert_matches_reference(X, eps, backend, **options)


@pytest.mark.parametrize(
    ("make", "eps", "metric"),
    [
        (lambda n: sparse.csr_matrix(_near_copies(n)), 0.01, "cosine"),
        (lambda n: _texts(np.random.default_rng(0), n, terms=n), 0.1, "cosine"),
        (lambda n: np.random.default_rng(0).integers(0, 50, (n, 8)) * 1.0, 0.25, "hamming"),
    ],
    ids=["near copies", "texts", "codes"],
)
def test_work_follows_the_rows_and_not_their_square(simulated, tune, make, eps, metric):
    tune(fewest_rows_to_filter=0, pairs_worth_storing=0)
    few, many = (
        events_of(dbscan, make(count), eps, metric=metric, backend="cupy") for count in (500, 2000)
    )
    assert many.work < 6 * few.work


def test_a_sample_chooses_the_sparse_index():
    rng = np.random.default_rng(0)
    short, long = _texts(rng, 20_000, terms=20_000), _texts(rng, 5000, terms=2000, length=300)
    assert type(_index(short, 0.1, metric="cosine")) is PrefixIndex
    assert type(_index(short, np.inf, metric="cosine")) is SumIndex
    assert type(_index(long.sign(), 0.6, metric="cosine")) is SumIndex


@pytest.mark.parametrize(("metric", "values", "eps"), [("hamming", 9, 0.07), ("jaccard", 2, 0.2)])
def test_pairs_of_blocks(backend, tune, monkeypatch, metric, values, eps):
    tune(fewest_rows_to_filter=0, pairs_worth_storing=1e5)
    monkeypatch.setattr(block_layout, "_PROBE_COST", -1e6)  # The more lists, the better.
    X = _codes(np.random.default_rng(0), 300, 45, values)
    assert _index(X, eps, metric=metric).layout.blocks_per_key == 2
    assert_matches_reference(X, eps, backend, metric=metric, min_samples=4)


def test_blocks_leave_out_constant_columns():
    X = np.zeros((20_000, 40))
    X[:, 30:] = np.random.default_rng(0).integers(0, 100, (20_000, 10))
    index = _index(X, 2 / 40, metric="hamming")
    assert index.layout.blocks >= 3
    assert np.diff(index.lists.starts)[:-1].max() < 100


@pytest.mark.parametrize("scale", [1e11, 1e20])
def test_values_far_larger_than_eps(backend, tune, scale):
    tune(**WAYS["prefixes"], pairs_worth_storing=1e5)
    X = _texts(np.random.default_rng(0), 60) * scale
    assert_matches_reference(X, 1.0, backend, min_samples=2)


@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
def test_near_copies_of_a_long_row(tune, metric):
    tune(**WAYS["prefixes"], pairs_worth_storing=1e5)
    X = np.full((2, 7000), 0.7)
    X[1, 0] += 1e-9
    assert_matches_reference(sparse.csr_matrix(X), 1e-6, "numpy", metric=metric, min_samples=2)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("offset", [1e2, 1e4, 1e6, 1.7e9])
def test_sums_allow_for_rounding_a_large_column(tune, metric, offset):
    tune(pairs_worth_storing=1e5)
    X = np.c_[offset + np.arange(200) * 0.3, np.arange(200) // 50]
    for eps in 0.3 * (1 + np.array([-1e-5, 0, 1e-5])):
        assert_matches_reference(sparse.csr_matrix(X), eps, "numpy", metric=metric, min_samples=3)
