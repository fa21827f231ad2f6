"""The spanning tree and the clusters in it, against their definitions."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster.hierarchy import cophenet, is_valid_linkage
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import cdist, squareform

from gpudbscan import HDBSCAN, dbscan, k_distances, spanning_tree
from gpudbscan._verify.reference_distances import distances_by_row
from gpudbscan._verify.reference_hierarchy import core_distances
from tests.reference_hdbscan import reference_hdbscan
from tests.support import all_distances, blobs, generators, point_sets


def draw_weights(data, count):
    """Draw weights that add up to at least 2, or none."""
    rng = data.draw(generators)
    choices = [None, None, rng.integers(0, 4, count) * 1.0, rng.integers(0, 24, count) / 8]
    choices += [rng.integers(1, 9, count) / 10, np.where(np.arange(count), 1, 1e17)]
    weights = data.draw(st.sampled_from(choices))
    return weights if weights is None or weights.sum() >= 2 else None


def draw_min_samples(data, count, weights):
    return data.draw(st.integers(1, min(16, count if weights is None else int(weights.sum()))))


choices = st.fixed_dictionaries(
    {"min_cluster_size": st.integers(2, 12)},
    optional={
        "cluster_selection_method": st.sampled_from(["eom", "leaf"]),
        "cluster_selection_epsilon": st.sampled_from([0.15, 1.0, 2.0, 4.5]),
        "max_cluster_size": st.integers(5, 60),
        "allow_single_cluster": st.booleans(),
        "alpha": st.sampled_from([0.7, 1.0, 1.5]),
    },
)


def assert_is_minimum_tree(edges, weights, D, cores):
    reach = np.maximum(np.minimum(D, D.T), np.maximum.outer(cores, cores))
    assert_array_equal(reach[edges[:, 0], edges[:, 1]], weights)
    # SciPy takes 0 for no edge, so it is given the weights' ranks.
    values, ranks = np.unique(reach, return_inverse=True)
    ranks = np.where(reach < math.inf, ranks.reshape(reach.shape) + 1, 0)
    assert_array_equal(weights, values[np.sort(minimum_spanning_tree(ranks).data).astype(int) - 1])
    graph = sparse.coo_matrix((np.ones(len(edges)), edges.T), D.shape)
    assert connected_components(graph, directed=False)[0] == len(D) - len(edges)


def assert_matches(model, expected):
    assert_array_equal(model.labels_, expected.labels)
    assert_allclose(model.probabilities_, expected.probabilities, rtol=1e-12)
    assert_allclose(model.outlier_scores_, expected.outlier_scores, atol=1e-12)


@pytest.mark.parametrize("columns", [2, 6])
@given(data=st.data())
def test_the_tree_weighs_what_scipys_does(backend, tune, columns, data):
    tune(fewest_rows_to_thin=data.draw(st.sampled_from([0, 8192])))
    X = data.draw(point_sets(columns, most=300))
    D, weights = all_distances(X, "euclidean"), draw_weights(data, len(X))
    k, limit = draw_min_samples(data, len(X), weights), data.draw(st.sampled_from([None, 20_000]))
    tree = spanning_tree(X, k, sample_weight=weights, backend=backend, memory_limit=limit)
    cores = core_distances(D, k, np.ones(len(X)) if weights is None else weights)
    assert tree[0].shape == (len(X) - 1, 2)
    assert_is_minimum_tree(*tree, D, cores)


@given(data=st.data())
def test_the_clusters_are_the_references_in_any_row_order(backend, data):
    X = data.draw(point_sets(2).filter(lambda X: len(X) > 1))
    weights, options = draw_weights(data, len(X)), data.draw(choices)
    options["min_samples"] = draw_min_samples(data, len(X), weights)
    expected = reference_hdbscan(all_distances(X, "euclidean"), sample_weight=weights, **options)
    model = HDBSCAN(backend=backend, **options).fit(X, sample_weight=weights)
    assert_matches(model, expected)
    assert is_valid_linkage(model.linkage_)
    assert_array_equal(cophenet(model.linkage_), squareform(expected.levels, checks=False))
    assert_array_equal(model.predict(X), model.labels_)

    order = data.draw(generators).permutation(len(X))
    model.fit(X[order], sample_weight=None if weights is None else weights[order])
    pairs = set(zip(model.labels_, expected.labels[order], strict=True))
    assert len(pairs) == len(set(model.labels_)) == len(set(expected.labels))
    assert_array_equal(model.labels_ < 0, expected.labels[order] < 0)
    assert_allclose(model.probabilities_, expected.probabilities[order], rtol=1e-12)


@given(data=st.data())
def test_a_cut_gives_the_cores_their_dbscan_clusters(backend, data):
    X = data.draw(point_sets(2, most=300).filter(lambda X: len(X) > 20))
    tenths = data.draw(generators).integers(1, 12, len(X)) / 10
    weights = data.draw(st.sampled_from([None, tenths]))
    k = draw_min_samples(data, len(X), weights)
    model = HDBSCAN(min_samples=k, backend=backend).fit(X, sample_weight=weights)
    level = max(data.draw(st.sampled_from(model.linkage_[:, 2].tolist())), 1e-9)
    for eps in (level, np.nextafter(level, 0)):
        expected = dbscan(X, eps, min_samples=k, sample_weight=weights, border="noise")[1]
        assert_array_equal(model.dbscan_clustering(eps, 1), expected)


@given(data=st.data())
def test_a_sparse_graph_gives_a_forest(backend, data):
    D, rng = all_distances(data.draw(point_sets(2, most=80)), "euclidean"), data.draw(generators)
    share = data.draw(st.sampled_from([0.8, 1.0]))  # With all, the graph is symmetric.
    stored = (data.draw(st.sampled_from([0.3, 1.5, 4])) >= D) & (rng.random(D.shape) < share)
    graph = sparse.csr_matrix((D[stored], np.nonzero(stored)), D.shape)
    D = np.where(stored | np.eye(len(D), dtype=bool), D, np.inf)
    k, options = draw_min_samples(data, min(len(D), 4), None), data.draw(choices)
    cores = np.sort(D)[:, k - 1]
    assert_is_minimum_tree(
        *spanning_tree(graph, k, metric="precomputed", backend=backend), D, cores
    )
    if len(D) > 1 and cores.min() < math.inf:
        model = HDBSCAN(min_samples=k, metric="precomputed", backend=backend, **options).fit(graph)
        assert_matches(model, reference_hdbscan(D, min_samples=k, **options))


@given(data=st.data())
def test_whole_weights_count_as_copies(data):
    X = data.draw(point_sets(2).filter(lambda X: len(X) > 12))
    counts, model = data.draw(generators).integers(1, 6, len(X)), HDBSCAN(**data.draw(choices))
    copied = model.fit_predict(np.repeat(X, counts, axis=0))
    assert_array_equal(np.repeat(model.fit_predict(X, sample_weight=counts), counts), copied)


def _case(metric, columns=6, form=np.asarray, slow=True, **options):
    marks = [pytest.mark.slow] * slow
    return pytest.param(metric, columns, form, options, marks=marks, id=f"{metric}-{form.__name__}")


@pytest.mark.parametrize(
    ("metric", "columns", "form", "options"),
    [
        _case("cosine", form=sparse.csr_matrix, slow=False),
        _case("canberra", slow=False),
        _case("euclidean", 2, boxsize=20.0, slow=False),
        *(_case(name) for name in ("manhattan", "chebyshev", "sqeuclidean", "seuclidean")),
        *(_case(name) for name in ("cosine", "correlation", "hamming", "jaccard", "mahalanobis")),
        *(_case(name, form=sparse.csr_matrix) for name in ("euclidean", "manhattan")),
        _case("minkowski", metric_params={"p": 3}),
        _case("haversine", 2),
        _case("l2", 40, np.float32),
    ],
)
def test_every_kind_of_metric(metric, columns, form, options):
    X = np.maximum(np.round(blobs(400, columns), 0 if columns == 6 else 1), 0)
    X = form(X / 10 if metric == "haversine" else X)
    given = options.get("metric_params"), None, options.get("boxsize")
    count, row = distances_by_row(X, 1.0, metric, *given)
    D = np.array([row(i) for i in range(count)])
    edges, weights = spanning_tree(X, 4, metric=metric, **options)
    expected = spanning_tree(D, 4, metric="precomputed")
    assert_is_minimum_tree(*expected, D, np.sort(D)[:, 3])
    assert_allclose(weights, expected[1], rtol=1e-9, atol=1e-15)
    cores = k_distances(X, 4, metric=metric, **options)
    assert_allclose(np.maximum(D[tuple(edges.T)], cores[edges].max(axis=1)), weights, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float64, pytest.param(np.int64, marks=pytest.mark.slow)])
@given(data=st.data())
def test_fill_values_get_their_exact_edges(backend, dtype, data):
    X, rng = (data.draw(point_sets(2)) * 1000).astype(dtype), data.draw(generators)
    for fill in data.draw(st.lists(st.sampled_from([-(2**63), 2**62, 10**15, 10**17]), max_size=3)):
        X[rng.random(X.shape) < 0.15] = fill
    D, k = all_distances(X, "euclidean"), draw_min_samples(data, len(X), None)
    assert_is_minimum_tree(*spanning_tree(X, k, backend=backend), D, np.sort(D)[:, k - 1])


def test_the_tree_does_not_depend_on_the_threads():
    X = np.round(blobs(40_000, 2), 2)
    trees = [spanning_tree(X, 4, n_jobs=jobs) for jobs in (1, 2, 4)]
    for edges, weights in trees[1:]:
        assert_array_equal(edges, trees[0][0])
        assert_array_equal(weights, trees[0][1])


@pytest.mark.parametrize(("form", "metric"), [(np.asarray, "l2"), (sparse.csr_matrix, "cosine")])
def test_copies_take_linear_time_and_give_no_nan(form, metric):
    X = form(np.repeat([[0.0, 1], [1, 0], [9, 9]], 100_000, axis=0))
    model = HDBSCAN(metric=metric).fit(X)
    assert_array_equal(model.labels_, np.repeat([0, 1, 2], 100_000))
    assert (model.probabilities_ == 1).all()
    assert (model.outlier_scores_ == 0).all()


def test_a_long_chain(backend):
    gaps = np.linspace(1, 2, 2_999 if backend == "cupy" else 199_999)
    X = np.c_[np.r_[0, np.cumsum(gaps)], np.zeros(len(gaps) + 1)]
    linkage = HDBSCAN(min_samples=1, backend=backend).fit(X).linkage_
    assert_allclose(linkage[:, 2], gaps)
    assert_array_equal(linkage[:, 3], np.arange(2, len(X) + 1))


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_the_unit_does_not_matter(scale):
    X = blobs(300, 2)
    assert_array_equal(HDBSCAN().fit_predict(X * scale), HDBSCAN().fit_predict(X))


def test_a_far_row_changes_nothing_else():
    X = blobs(300, 2)
    labels = HDBSCAN().fit_predict(np.r_[X, [[1e30, 0]]])
    assert_array_equal(labels, [*HDBSCAN().fit_predict(X), -1])


def test_a_matrix_must_be_symmetric_to_within_rounding():
    X = blobs(600, 2)
    D = cdist(X, X) * np.random.default_rng(0).uniform(1, 1 + 1e-12, (600, 600))
    assert_is_minimum_tree(*spanning_tree(D, 3, metric="precomputed"), D, np.sort(D)[:, 2])
    D[550, 7] *= 1.01
    with pytest.raises(ValueError, match=r"symmetric.*\(7, 550\)"):
        spanning_tree(D, metric="precomputed")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_samples": 11}, r"min_samples \(11\) must be at most the number"),
        ({"sample_weight": 0.4}, r"at most the sum of sample_weight \(4\)"),
        ({"sample_weight": np.arange(10) - 1}, "Negative values in sample_weight"),
    ],
)
def test_what_has_no_tree_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        spanning_tree(blobs(10, 2), **options)
