"""Size limits, and numbering by size."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpudbscan import DBSCAN, dbscan, dbscan_batch, dbscan_sweep, reference_dbscan, verify
from gpudbscan._algorithm.exact_sums import rounded_totals
from gpudbscan._verify import runs
from tests.support import (
    assert_matches_reference,
    blobs,
    draw_eps,
    draw_rules,
    draw_sizes,
    generators,
    point_sets,
)


def line(*positions):
    return np.column_stack([positions, np.zeros(len(positions))])


@given(data=st.data(), X=point_sets(2))
def test_a_fit_matches_the_reference(backend, data, X):
    rules = draw_rules(data, len(X)) | draw_sizes(data)
    assert_matches_reference(X, draw_eps(data, X), backend, **rules)


@given(data=st.data(), X=point_sets(2, 80))
def test_a_sweep_matches_the_reference(backend, data, X):
    rules, radii = draw_rules(data, len(X)) | draw_sizes(data), [draw_eps(data, X), 1.5]
    for eps, labels in zip(radii, dbscan_sweep(X, radii, backend=backend, **rules), strict=True):
        assert_array_equal(labels, reference_dbscan(X, eps, **rules)[1])


@given(data=st.data(), sets=st.lists(point_sets(2, 40), min_size=2, max_size=4))
def test_each_set_of_a_batch_is_limited_and_numbered_alone(backend, data, sets):
    rules = {"min_samples": data.draw(st.integers(1, 4))} | draw_sizes(data)
    for X, labels in zip(sets, dbscan_batch(sets, 1.2, backend=backend, **rules), strict=True):
        assert_array_equal(labels, reference_dbscan(X, 1.2, **rules)[1])


def test_borders_count_and_dropped_cores_are_no_cores():
    X = line(0, 1, 2, 10, 11, 12, 13)
    model = DBSCAN(1, min_samples=3, min_cluster_size=4).fit(X)
    assert model.labels_.tolist() == [-1, -1, -1, 0, 0, 0, 0]
    assert model.core_sample_indices_.tolist() == [4, 5]
    assert model.predict(line(1, 11)).tolist() == [-1, 0]
    assert DBSCAN(1, min_samples=3, min_cluster_size=5).fit(X).predict(X).tolist() == [-1] * 7


@pytest.mark.parametrize("border", ["first", "last", "nearest"])
def test_predict_settles_borders_as_the_fit_did(backend, border):
    X = line(2, 1.5, 1, 0, -1, -1.5, -2, -2, -2)
    rules = {"min_samples": 4, "border": border, "backend": backend}
    model = DBSCAN(1, numbering="size", **rules).fit(X)
    assert model.labels_.tolist() == [1, 1, 1, int(border != "last"), 0, 0, 0, 0, 0]
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)


def test_a_weight_is_rounded_once(backend):
    """Added one by one, ten tenths fall short of 1."""
    X, rules = np.zeros((20, 2)), {"min_samples": 1, "backend": backend}
    X[10:], weights = 5, [0.1] * 10 + [0.15] * 10
    labels = dbscan(X, 1, sample_weight=weights, min_cluster_size=1, max_cluster_size=1.25, **rules)
    assert labels[1].tolist() == [0] * 10 + [-1] * 10


@given(rng=generators)
def test_rounded_totals_equal_fsum(rng):
    lines = rng.integers(-3, 4, (5, 200)) * 2.0 ** rng.choice([0, -53, -54, -107, -160], (5, 200))
    assert rounded_totals(list(lines)).tolist() == list(map(math.fsum, lines.T))


@pytest.mark.parametrize("work", [runs._WORK, 1])
def test_verify_takes_size_rules(monkeypatch, work):
    monkeypatch.setattr(runs, "_WORK", work)
    assert verify(blobs(400, 2), 0.4, min_cluster_size=10, numbering="size", backend="numpy").ok


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_cluster_size": 0}, "'min_cluster_size'.*greater than 0"),
        ({"min_cluster_size": 0.05}, "'min_cluster_size'.*whole number of rows"),
        ({"max_cluster_size": "9"}, "'max_cluster_size'"),
        ({"max_cluster_size": math.nan}, "'max_cluster_size'"),
        ({"min_cluster_size": 5, "max_cluster_size": 4}, "at least min_cluster_size, which is 5"),
        ({"numbering": "largest"}, "'numbering'.*'row', 'size'"),
    ],
)
def test_bad_rules_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        DBSCAN(**options).fit(line(0, 1))
