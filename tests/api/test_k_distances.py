"""The distance to the k-th nearest row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from gpudbscan import k_distances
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
