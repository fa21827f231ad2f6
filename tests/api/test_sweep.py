"""Many radii in one call."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpudbscan import DBSCAN, dbscan_sweep, reference_dbscan
from tests.support import KINDS, blobs, draw_eps, draw_rules, point_sets


@KINDS
@given(data=st.data())
def test_sweep_rows_equal_separate_fits(backend, columns, metric, form, data):
    X = form(np.maximum(data.draw(point_sets(columns, most=70)), 0))
    radii = [draw_eps(data, X, metric=metric) for _ in range(data.draw(st.integers(1, 4)))]
    options = {"metric": metric, **draw_rules(data, X.shape[0])}
    expected = [reference_dbscan(X, eps, **options)[1] for eps in radii]
    assert_array_equal(dbscan_sweep(X, radii, backend=backend, **options), expected)


def test_a_sweep_searches_once_while_the_neighbours_fit(indexed):
    X, radii = blobs(2500, 14), [3.0, 200.0, 2.5, 2.8, 3.0]
    labels = dbscan_sweep(X, radii)
    assert indexed == [200.0, 3.0]
    assert_array_equal(labels, [DBSCAN(eps).fit_predict(X) for eps in radii])


def test_sweep_of_a_directed_graph_and_of_a_host_metric():
    D = np.random.default_rng(0).random((60, 60))
    for metric, radii in (("precomputed", [0.02, 0.05]), ("braycurtis", [0.26, 0.28])):
        expected = [reference_dbscan(D, eps, metric=metric, min_samples=3)[1] for eps in radii]
        assert_array_equal(dbscan_sweep(D, radii, metric=metric, min_samples=3), expected)


@pytest.mark.parametrize("radii", [0.5, [[1]], [1, 0], [np.nan]])
def test_bad_radii(radii):
    with pytest.raises(ValueError, match="eps_values"):
        dbscan_sweep([[0]], radii)


def test_no_radii():
    assert dbscan_sweep([[0], [1]], []).shape == (0, 2)
