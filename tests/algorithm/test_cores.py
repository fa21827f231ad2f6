"""Cores that need many neighbours, or weights that are hard to add up."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpudbscan import dbscan_batch, reference_dbscan
from tests.support import assert_matches_reference, blobs, draw_eps, draw_weights, point_sets


@pytest.mark.parametrize(("columns", "metric"), [(2, "euclidean"), (14, "cosine")])
@given(data=st.data())
def test_many_neighbours(backend, columns, metric, data):
    X = np.maximum(data.draw(point_sets(columns, most=400)), 0)  # Some rows are zero.
    eps = draw_eps(data, X, metric=metric) * data.draw(st.sampled_from([1, 2, 5]))
    rules = {
        "min_samples": data.draw(st.integers(1, 80)),
        "sample_weight": draw_weights(data, len(X)),
    }
    assert_matches_reference(X, eps, backend, metric=metric, **rules)


def test_sets_do_not_weigh_each_other(backend):
    X = blobs(1500, 2, centres=2)
    expected = reference_dbscan(X, 1.5, min_samples=400)[1]
    assert expected.min() < 0 < expected.max()
    for labels in dbscan_batch([X] * 3, 1.5, min_samples=400, backend=backend):
        assert np.array_equal(labels, expected)


def test_a_huge_weight_just_out_of_reach_hides_no_others(backend):
    X, weights = np.random.default_rng(0).random((400, 2)) * 10, np.ones(400)
    weights[:2] = 1e20
    assert_matches_reference(X, 1.0, backend, min_samples=10, sample_weight=weights)


@pytest.mark.parametrize("weight", [0.1, 1 / 3, 0.7, 5, 1e-300])
def test_equal_weights_are_counted_with_the_same_rounding(backend, weight):
    X = blobs(300, 2, centres=1)
    for min_samples in (1, 3, 7):
        assert_matches_reference(X, 0.6, backend, min_samples=min_samples, sample_weight=weight)


@pytest.mark.parametrize("columns", [2, 5])
@pytest.mark.parametrize("negative", [-3.0, -2.9, -1e290])
def test_negative_weights_count_however_late_they_are_met(backend, columns, negative):
    """The negative rows lie along one edge, where they outweigh the others."""
    X = np.random.default_rng(0).random((700, columns)) * 0.1
    X[:, :2] *= 10
    weights = np.where(X[:, 0] > 0.93, negative, 1.0)
    assert_matches_reference(X, 0.25, backend, min_samples=20, sample_weight=weights)
