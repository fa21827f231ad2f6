"""The distance to the k-th nearest row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from gpudbscan import k_distances, spanning_tree
from tests.support import KINDS, all_distances, blobs, point_sets


@KINDS
@given(data=st.data())
def test_k_distances(backend, columns, metric, form, data):
    X = form(np.maximum(data.draw(point_sets(columns)), 0))
    k, limit = data.draw(st.integers(1, X.shape[0])), data.draw(st.sampled_from([None, 20_000]))
    found = k_distances(X, k, metric=metric, backend=backend, memory_limit=limit)
    assert_array_equal(found, np.sort(all_distances(X, metric))[:, k - 1])


def test_k_distances_of_precomputed_and_host_metrics():
    X = blobs(80, 3)
    D = cdist(X, X, "canberra")
    assert_array_equal(k_distances(D, 4, metric="precomputed"), np.sort(D)[:, 3])
    np.testing.assert_allclose(k_distances(X, 4, metric="canberra"), np.sort(D)[:, 3])
    with pytest.raises(ValueError, match="only 80 rows"):
        k_distances(X, 81)


@pytest.mark.parametrize("k", [1, 2, 12, 13, 70])
def test_short_and_long_heaps_over_many_leaves(backend, k):
    X = np.round(blobs(700, 2), 1)
    assert_array_equal(k_distances(X, k, backend=backend), np.sort(cdist(X, X))[:, k - 1])


@pytest.mark.parametrize("decimals", [0, 9])
def test_each_way_to_keep_the_nearest(decimals):
    """A sorted line of one or more blocks, and a buffer, with and without ties."""
    X = np.round(blobs(900, 2), decimals)
    ascending = np.sort(cdist(X, X))
    for k in (1, 7, 8, 9, 16, 64, 65, 300, 450, 900):
        assert_array_equal(k_distances(X, k, backend="numpy"), ascending[:, k - 1])
    cores = ascending[:, 299]
    edges, weights = spanning_tree(X, 300, backend="numpy")
    assert_array_equal(weights, spanning_tree(cdist(X, X), 300, metric="precomputed")[1])
    assert (weights >= cores[edges].max(axis=1)).all()


def test_dense_sets(backend):
    X = np.random.default_rng(0).random((100, 20)) < 0.3
    expected = np.sort(all_distances(X, "jaccard"))[:, 2]
    assert_array_equal(k_distances(X, 3, metric="jaccard", backend=backend), expected)
