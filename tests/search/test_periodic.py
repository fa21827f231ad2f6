"""Periodic boxes, whose gaps wrap inside the cell and tile engines."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial import KDTree

from gpudbscan import DBSCAN, dbscan_batch, k_distances, reference_dbscan
from gpudbscan._api.fit import fit
from tests.simulator.events import events_of
from tests.support import assert_matches_reference, draw_eps, draw_rules, generators, point_sets


def _in_box(data, columns):
    X = data.draw(point_sets(columns, most=400))
    sides = data.draw(generators).choice([0, 1, 3, 10, 10.1, 1e3, 1e9], columns)
    sides[0] = sides[0] or 7
    return np.where(sides > 0, X % np.where(sides > 0, sides, 1), X), sides


@pytest.mark.parametrize("columns", [2, 3, 5])
@given(data=st.data())
def test_fits(backend, tune, columns, data):
    tune(fewest_rows_to_thin=0, bin_fill=1 / 2000, direct_leaves=96 * (backend == "cupy"))
    X, sides = _in_box(data, columns)
    rules = draw_rules(data, len(X)) | {"border": "first", "sample_weight": None}
    assert_matches_reference(X, draw_eps(data, X, boxsize=sides), backend, boxsize=sides, **rules)


@pytest.mark.parametrize("gap", [0.99, 1.01])
def test_dense_slabs_that_meet_only_through_a_wall(backend, gap):
    X = np.random.default_rng(0).uniform(0, 4, (20_000, 2))
    X[::2, 0] += 8 - gap
    found = fit(X, 1, boxsize=[12, 0], backend=backend)
    assert (found.engine, found.labels.max()) == ("cell", int(gap > 1))


def test_batches_queries_and_k_distances(backend):
    X, new = (np.random.default_rng(n).integers(0, 200, (n, 2)) / 4 for n in (3000, 300))
    options, radii = {"boxsize": 50, "min_samples": 4}, [1.0, 0.75]
    expected = [reference_dbscan(X, eps, **options)[1] for eps in radii]
    assert_array_equal(dbscan_batch([X, X], radii, backend=backend, **options), expected)
    model = DBSCAN(1.0, backend=backend, **options).fit(X)
    labels = model.labels_[model.core_sample_indices_]
    near = KDTree(model.components_, boxsize=50).query_ball_point(new, 1.0)
    assert model.predict(new).tolist() == [min(labels[rows], default=-1) for rows in near]
    distances = KDTree(X, boxsize=50).query(X, 4)[0][:, 3]
    assert_array_equal(k_distances(X, 4, boxsize=50, backend=backend), distances)


@pytest.mark.parametrize("cells", [(9, 9, 9), (1, 30, 30), (30, 2, 3), (3, 30, 1), (40, 3), (900,)])
def test_neighbours_through_faces_edges_and_corners_are_counted_once(backend, cells):
    sides, rng = np.array(cells) * 1.05, np.random.default_rng(0)
    X = rng.random((1500, len(cells))) * sides
    counts = KDTree(X, boxsize=sides).query_ball_point(X, 1, return_length=True)
    for least in np.percentile(counts, [25, 75]).astype(int).tolist():
        found = fit(X, 1, min_samples=least, boxsize=sides, backend=backend)
        assert found.engine == "cell"
        assert_array_equal(found.core_rows, np.flatnonzero(counts >= least))
    assert_matches_reference(X, 1, backend, boxsize=sides, min_samples=least)


def test_no_warp_has_much_more_to_do_at_the_walls(simulated):
    X = np.random.default_rng(0).random((30_000, 3), np.float32)
    periodic, plain = (
        events_of(fit, X, 0.025, min_samples=2, boxsize=side, backend="cupy") for side in (1, None)
    )
    assert periodic.longest_warp < 5 * plain.longest_warp
