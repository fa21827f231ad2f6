"""Reading short runs of cells directly, beside the walk that longer ones keep."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpudbscan import DBSCAN, dbscan_batch, dbscan_sweep, reference_dbscan
from tests.support import assert_matches_reference, blobs, draw_eps, draw_rules, point_sets


@pytest.fixture(params=[1, 8, 10**6], ids=["walked", "mixed", "direct"])
def gpu(device, tune, request):
    tune(direct_leaves=request.param, fewest_teams=3)
    return device


@pytest.mark.parametrize("columns", [1, 2, 3])
@given(data=st.data())
def test_fits(gpu, columns, data):
    X = data.draw(point_sets(columns, most=400))
    assert_matches_reference(X, draw_eps(data, X), gpu, **draw_rules(data, len(X)))


@pytest.mark.parametrize("border", ["first", "nearest"])
def test_predict_sweeps_and_batches(gpu, tune, border):
    X, new = np.round(blobs(1500, 2), 1), np.round(blobs(500, 2, spread=1.5), 1)
    options, radii = {"min_samples": 9, "border": border}, [0.5, 0.3, 0.2]
    expected = [reference_dbscan(X, eps, **options)[1] for eps in radii]
    assert_array_equal(dbscan_sweep(X, radii, backend=gpu, **options), expected)
    assert_array_equal(dbscan_batch([X] * 3, radii, backend=gpu, **options), expected)
    ours = DBSCAN(0.3, backend=gpu, **options).fit(X).predict(new)
    tune(direct_leaves=0)  # Only a GPU can read directly.
    assert_array_equal(ours, DBSCAN(0.3, backend="numpy", **options).fit(X).predict(new))
