"""`gpudbscan.hdbscan` keeps the conventions of the `hdbscan` package."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs

import gpudbscan
from gpudbscan import hdbscan
from tests.support import to_device

X, _ = make_blobs(300, centers=4, random_state=1, cluster_std=[0.5, 1, 1, 1.5])
HOLES = np.r_[[[np.nan, 0], [np.inf, 0]], X]


@pytest.mark.parametrize("points", [X, HOLES], ids=len)
def test_the_figures_are_those_of_the_package(points):
    """They are what hdbscan 0.8.44 gives for X."""
    fit = hdbscan.HDBSCAN(20, prediction_data=True).fit(points)
    order, tree = np.argsort(-fit.cluster_persistence_), fit.condensed_tree_.to_numpy()
    assert np.bincount(fit.labels_[-300:] + 1)[[0, *order + 1]].tolist() == [1, 75, 224]
    assert_allclose(fit.cluster_persistence_[order], [0.71712, 0.19416], atol=1e-5)
    assert fit.relative_validity_ * len(points) / 300 == pytest.approx(0.428691, abs=1e-6)
    assert [len(fit.exemplars_[label]) for label in order] == [20, 40]
    assert len(tree) == len(points) + 4
    assert tree["lambda_val"].sum() == pytest.approx(330.89159)
    assert_allclose(fit.weighted_cluster_centroid(order[0]), [-1.61666, 4.4389], atol=1e-4)
    assert_allclose(fit.weighted_cluster_medoid(order[0]), [-1.56041, 4.46599], atol=1e-4)
    strengths = hdbscan.approximate_predict(fit, X[:5] + 0.3)[1]
    assert_allclose(strengths, [0.66884, 1, 0.78712, 1, 0.5097], atol=1e-5)


def test_the_fitted_rows_get_their_own_results_and_holes_are_noise():
    fit = hdbscan.HDBSCAN(8, 4, prediction_data=True).fit(HOLES)
    assert_array_equal(fit.labels_, np.r_[-1, -1, gpudbscan.HDBSCAN(8, 5).fit_predict(X)])
    assert (fit.probabilities_[0], fit.outlier_scores_[0]) == (0, 1)
    assert_allclose(hdbscan.approximate_predict(fit, HOLES), [fit.labels_, fit.probabilities_])
    assert_array_equal(hdbscan.approximate_predict_scores(fit, HOLES), fit.outlier_scores_)
    matrix = hdbscan.all_points_membership_vectors(fit)
    assert_array_equal(matrix, hdbscan.membership_vector(fit, HOLES))
    assert_array_equal(matrix, fit.set_params(full_probabilities=True).fit(HOLES).probabilities_)
    assert_array_equal(fit.dbscan_clustering(1), fit.single_linkage_tree_.get_clusters(1))


@pytest.mark.parametrize("points", [X[:1], X[:2], X[:4], HOLES[:2], HOLES[:5]])
def test_too_few_rows_are_noise(points):
    fit = hdbscan.HDBSCAN().fit(points)
    assert fit.labels_.tolist() == [-1] * len(points)
    assert not fit.probabilities_.any()


def test_new_points_need_prediction_data_and_clusters():
    fit = hdbscan.HDBSCAN(200).fit(X)
    with pytest.raises(ValueError, match="prediction_data=True"):
        hdbscan.approximate_predict(fit, X)
    fit.generate_prediction_data()
    with pytest.warns(UserWarning, match="all points are noise"):
        assert_array_equal(hdbscan.approximate_predict(fit, X[:1]), [[-1], [0]])
    assert_array_equal(hdbscan.all_points_membership_vectors(fit), np.zeros(300))
    assert (fit.exemplars_, fit.relative_validity_, len(fit.cluster_persistence_)) == ([], 0, 0)


@pytest.mark.parametrize(
    "option",
    [
        {"cluster_selection_persistence": 0.1},
        {"match_reference_implementation": True},
        {"cluster_selection_epsilon_max": -1},
        {"output_type": "cudf"},
        {"algorithm": "kd_tree"},
        {"min_samples": 0},
        {"min_sample": 3},
    ],
    ids=str,
)
def test_what_is_not_supported_is_refused_by_name(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        hdbscan.HDBSCAN(**option).fit(X)


def test_options_that_choose_a_method_change_nothing():
    theirs = {"algorithm": "prims_kdtree", "approx_min_span_tree": False, "core_dist_n_jobs": -1}
    cumls = {"build_algo": "nn_descent", "build_kwds": {}, "verbose": 4, "output_type": "numpy"}
    labels, *_, edges = hdbscan.hdbscan(X, **theirs, **cumls)
    assert_array_equal(labels, hdbscan.HDBSCAN().fit_predict(X))
    assert edges is None


def test_the_metrics_own_parameters_survive_cloning_and_saving():
    fit = clone(hdbscan.HDBSCAN(metric="seuclidean", V=[1, 1])).set_params(V=[1, 4]).fit(X)
    assert_array_equal(fit.labels_, hdbscan.HDBSCAN().fit_predict(X / [1, 2]))
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(X), fit.labels_)
    by_distances = hdbscan.hdbscan(cdist(X, X, "cityblock"), metric="precomputed")[0]
    assert_array_equal(hdbscan.hdbscan(X, p=1)[0], by_distances)
    expected = gpudbscan.dbcv(X, by_distances, metric="manhattan")
    assert hdbscan.validity_index(X, by_distances, "minkowski", p=1) == expected


def test_a_widest_radius_splits_clusters():
    line = np.c_[[0, 1, 2, 4, 5, 6, 30, 31, 32, 34, 35, 36]] + np.c_[np.arange(12) % 3] / 4
    assert hdbscan.HDBSCAN(3, 1).fit_predict(line).max() == 1
    assert hdbscan.HDBSCAN(3, 1, cluster_selection_epsilon_max=9).fit_predict(line).max() == 3


def test_an_automatic_fit_has_every_attribute():
    fit = hdbscan.HDBSCAN("auto", prediction_data=True).fit(X)
    assert_array_equal(fit.labels_, gpudbscan.HDBSCAN("auto").fit_predict(X))
    assert len(fit.exemplars_) == len(fit.cluster_persistence_) == fit.labels_.max() + 1
    assert 0 <= fit.cluster_persistence_.min() <= fit.cluster_persistence_.max() <= 1
    assert_array_equal(hdbscan.approximate_predict(fit, X)[0], fit.labels_)


def test_results_are_where_the_input_is_or_as_asked(cupy):
    host = hdbscan.HDBSCAN(20, prediction_data=True).fit(HOLES)
    there = clone(host).fit(to_device(HOLES))
    for name in ("labels_", "probabilities_", "cluster_persistence_"):
        assert_allclose(cupy.asnumpy(getattr(there, name)), getattr(host, name))
    found = hdbscan.approximate_predict(there, to_device(HOLES))
    assert_allclose([each.get() for each in found], hdbscan.approximate_predict(host, HOLES))
    assert isinstance(hdbscan.all_points_membership_vectors(there), cupy.ndarray)
    assert_array_equal(there.weighted_cluster_medoid(0), host.weighted_cluster_medoid(0))
    assert_array_equal(there.condensed_tree_.to_numpy(), host.condensed_tree_.to_numpy())
    assert type(there.set_params(output_type="numpy").fit_predict(to_device(X))) is np.ndarray
    assert type(host.set_params(output_type="cupy").fit_predict(X)) is cupy.ndarray


@pytest.mark.parametrize(
    ("name", "columns", "edges"),
    [
        ("condensed_tree_", "parent child lambda_val child_size", 306),
        ("single_linkage_tree_", "parent left_child right_child distance size", 602),
        ("minimum_spanning_tree_", "from to distance", 299),
    ],
)
def test_the_trees_become_tables_pictures_and_graphs(name, columns, edges):
    tree = getattr(hdbscan.HDBSCAN(20).fit(HOLES), name)
    assert list(tree.to_pandas()) == columns.split()
    assert len(tree.to_pandas()) == len(tree.to_numpy())
    axis = pytest.importorskip("matplotlib.figure").Figure().subplots()
    assert tree.plot(axis=axis, colorbar=False).collections
    axis.figure.savefig(io.BytesIO(), dpi=20)
    graph = tree.to_networkx()
    assert pytest.importorskip("networkx").is_tree(graph)
    assert graph.number_of_edges() == edges
