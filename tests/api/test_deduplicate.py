"""`deduplicate` against a plain loop."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from gpudbscan import deduplicate
from gpudbscan._algorithm import deduplication
from gpudbscan._backends import thresholds
from gpudbscan._verify.reference_distances import distances_by_row
from tests.support import KINDS, blobs, draw_eps, places, point_sets, to_device

#: The small limits leave room for few pairs, so that the rows are halved again and again.
LIMITS = st.sampled_from([None, 300, 5000])


def by_plain_loop(X, eps, first=0, metric="euclidean", **options):
    """Return `keep` and `original` for the rows after the `first`, which all count as kept."""
    parameters = (options.get(name) for name in ("metric_params", "p", "boxsize"))
    count, distances = distances_by_row(X, eps, metric, *parameters)
    kept, original = list(range(first)), []
    for row in range(first, count):
        near = np.flatnonzero(distances(row)[kept] <= eps)
        original.append(kept[near[0]] if len(near) else row)
        if not len(near):
            kept.append(row)
    return np.equal(original, range(first, count)), original


def check(X, eps, first=0, **options):
    found = deduplicate(X[first:], eps, against=X[:first] if first else None, **options)
    keep, original = by_plain_loop(X, eps, first, **options)
    assert_array_equal(found.original, original)
    assert_array_equal(found.keep, keep, strict=True)


def check_drawn(data, X, metric, **options):
    eps = draw_eps(data, X, metric=metric)
    first = data.draw(st.just(0) | st.integers(0, X.shape[0] - 1))
    check(X, eps, first, metric=metric, memory_limit=data.draw(LIMITS), **options)


@KINDS
@given(data=st.data())
def test_it_equals_the_loop_at_radii_that_tie(columns, metric, form, data):
    with thresholds.using(fewest_rows_to_filter=data.draw(st.sampled_from([0, 4096]))):
        check_drawn(data, form(data.draw(point_sets(columns, 100))), metric)


@given(X=places(), data=st.data())
def test_it_equals_the_loop_on_the_earth(X, data):
    check_drawn(data, X, "latlon")


@KINDS
def test_each_engine_and_backend_equals_the_loop(columns, metric, form, backend):
    X = form(blobs(260, columns).round())
    eps = np.sort(distances_by_row(X, 1.0, metric, None, None, None)[1](0))[20]
    check(X, eps, metric=metric, backend=backend)
    check(X, eps, 31, metric=metric, backend=backend, memory_limit=5000)


@pytest.mark.parametrize(
    ("eps", "options"),
    [
        (1.5, {"metric": "minkowski", "p": 3}),
        (1.5, {"metric": "chebyshev", "boxsize": 8}),
        (0.7, {"metric": "seuclidean"}),
        (0.7, {"metric": "mahalanobis"}),
        (0.02, {"metric": "correlation"}),
        (0.5, {"metric": "canberra"}),
        (1.5, {"metric": lambda a, b: abs(a - b).max()}),
    ],
)
@pytest.mark.parametrize("first", [0, 3, 99])
def test_other_metrics_equal_the_loop(eps, options, first):
    check(blobs(100, 3) % 8, eps, first, memory_limit=2000, **options)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_matrix])
def test_a_row_of_distances_says_what_that_row_is_near(form):
    distances = cdist(*[blobs(90, 2)] * 2) * np.random.default_rng(0).uniform(0.5, 2, (90, 90))
    check(form(distances), 1.0, metric="precomputed")


def test_a_long_sorted_line_keeps_evenly_spaced_rows():
    rows = np.arange(200_000)
    for eps in 1, 500, 10**9:
        assert_array_equal(deduplicate(rows[:, None], eps).original, rows - rows % (eps + 1))


def test_against_gives_the_lowest_of_many_near_rows(monkeypatch):
    monkeypatch.setattr(deduplication, "_MOST_CLAIMED_PAIRS", 50)
    check(blobs(300, 2), 1.0, 200)
    check(blobs(300, 2), 99.0, 200)


def test_daily_updates_equal_one_call():
    X, kept = blobs(600, 2), np.empty((0, 2))
    for day in np.split(X, 3):
        kept = np.vstack([kept, day[deduplicate(day, 0.5, against=kept).keep]])
    assert_array_equal(kept, X[deduplicate(X, 0.5).keep])


def test_memory_does_not_grow_with_eps():
    X, peaks = np.random.default_rng(0).random((30_000, 2)), []
    for eps in 0.01, 0.01, 0.1, 10:  # The first call loads the kernels.
        tracemalloc.start()
        deduplicate(X, eps)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert max(peaks[2:]) < 1.5 * peaks[1]


def test_against_may_have_another_form_or_type():
    X = blobs(100, 3).round()
    expected = by_plain_loop(X, 2, 40)[1]
    for new, old in (sparse.csr_array, np.float32), (np.int8, sparse.coo_array), (list, np.int64):
        assert_array_equal(deduplicate(new(X[40:]), 2, against=old(X[:40])).original, expected)
    late = pd.DataFrame({"time": 2**62 + np.array([0, 3, 4, 6]), "x": 0.5})
    assert deduplicate(late[1:], 1, against=late[:1]).original.tolist() == [1, 1, 3]


def test_rows_on_a_gpu_get_their_results_there(cupy):
    X = blobs(100, 2)
    keep, original = deduplicate(to_device(X[40:]), 1, against=X[:40])
    assert_array_equal([keep.get(), original.get()], by_plain_loop(X, 1, 40))


@pytest.mark.parametrize(
    ("against", "options", "message"),
    [
        ([[0.0]], {}, "X has 2 columns, but against has 1"),
        ([[0, 0], [np.nan, 0]], {}, "against contains NaN, first in row 1"),
        (pd.DataFrame({"b": [0], "a": [1]}), {}, "same column names"),
        (np.eye(2), {"metric": "precomputed"}, "against needs points"),
    ],
)
def test_a_bad_against_is_refused(against, options, message):
    with pytest.raises(ValueError, match=message):
        deduplicate(pd.DataFrame({"a": [0, 1], "b": [1, 0]}), 1, against=against, **options)


@pytest.mark.parametrize(
    ("rows", "against", "original"),
    [
        (np.int64([[2**60 + 1], [2**60 + 3]]), [[2.0**60]], [0, 2]),
        (np.uint64([[2**63 + 1], [2**63 + 3]]), np.int64([[0]]), [1, 2]),
        (np.int64([[2**63 - 1], [2**63 - 3]]), np.uint64([[2**63]]), [0, 2]),
    ],
)
def test_large_integers_are_not_rounded_to_the_type_of_against(rows, against, original):
    assert deduplicate(rows, 1, against=against).original.tolist() == original


def test_a_bad_place_in_against_is_not_blamed_on_x():
    with pytest.raises(ValueError, match="row 0 of against has the latitude 100"):
        deduplicate([[0, 0]], "50m", metric="latlon", against=[[100, 0]])
