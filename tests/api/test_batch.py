import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from gpudbscan import _backends, dbscan, dbscan_batch, reference_dbscan
from tests.support import blobs, borders, draw_eps, draw_weights, point_sets, to_device
from tests.test_memory import OPTIONS, assert_bounded


@pytest.mark.parametrize(
    ("columns", "metric"), [(2, "euclidean"), (14, "euclidean"), (14, "cosine")]
)
@given(data=st.data())
def test_each_set_equals_a_separate_fit(backend, columns, metric, data):
    sets = data.draw(st.lists(point_sets(columns, most=60), min_size=1, max_size=5))
    sets = [np.maximum(X, 0) for X in sets]
    radii = [draw_eps(data, X, metric=metric) for X in sets]
    weights = [draw_weights(data, len(X)) for X in sets]
    options = {
        "metric": metric,
        "min_samples": data.draw(st.integers(1, 6)),
        "border": data.draw(borders),
    }
    limit = data.draw(st.sampled_from([None, 15_000]))
    found = dbscan_batch(
        sets, radii, sample_weight=weights, backend=backend, memory_limit=limit, **options
    )
    for X, eps, weight, labels in zip(sets, radii, weights, found, strict=True):
        assert_array_equal(labels, reference_dbscan(X, eps, sample_weight=weight, **options)[1])


def test_large_sets_among_small_ones_are_searched_alone(tune):
    tune(fewest_rows_alone=100)
    sets = [blobs(count, 2) for count in (30, 40, 100, 0, 150, 20, 99)]
    found = dbscan_batch(sets, 1.0, min_samples=3, backend="numpy")
    for X, labels in zip(sets, found, strict=True):
        assert_array_equal(labels, reference_dbscan(X, 1.0, min_samples=3)[1] if len(X) else [])


def test_empty_single_and_unlike_sets(backend):
    start = 1_700_000_000 * 10**9
    sets = [
        [],
        [[0, 0]],
        np.empty((0, 2)),
        start + np.array([[0, 0], [100, 0]]),
        [[0.5], [0.6]],
        sparse.eye(2),
    ]
    found = dbscan_batch(sets, 1, min_samples=1, backend=backend)
    assert [labels.tolist() for labels in found] == [[], [0], [], [0, 1], [0, 0], [0, 1]]
    assert dbscan_batch([], 1) == []


def test_sets_stay_apart_under_a_wide_error_band(backend):
    X = np.array([[1_700_000_000 * 10**9, 1], [1_700_000_000 * 10**9 + 9, 5]])
    found = dbscan_batch([X, X], 1, min_samples=2, boxsize=[0, 10], backend=backend)
    assert_array_equal(found, -np.ones((2, 2)))


def test_groups_give_labels_in_row_order(backend):
    rng, X = np.random.default_rng(0), blobs(600, 2)
    groups, weights = rng.choice(["b", "a", "c"], 600), rng.integers(1, 3, 600)
    radii = {"a": 0.4, "b": 0.6, "c": 0.9}
    for eps in (radii, list(radii.values())):
        labels = dbscan_batch(X, eps, groups=groups, sample_weight=weights, backend=backend)
        for name, radius in radii.items():
            rows = groups == name
            assert_array_equal(
                labels[rows], reference_dbscan(X[rows], radius, sample_weight=weights[rows])[1]
            )


def test_a_3d_array_on_the_device_stays_there(device):
    sets = blobs(400, 2).reshape(4, 100, 2)
    for X, labels in zip(sets, dbscan_batch(to_device(sets), 1.0), strict=True):
        assert _backends.on_device(labels)
        assert_array_equal(labels.get(), reference_dbscan(X, 1.0)[1])
    labels = dbscan_batch(to_device(sets[0]), 1.0, groups=to_device(np.zeros(100, int)))
    assert_array_equal(labels.get(), reference_dbscan(sets[0], 1.0)[1])


@pytest.mark.parametrize("metric", ["seuclidean", "canberra"])
def test_metrics_that_cannot_share_a_search(metric):
    sets = [blobs(80, 2), blobs(90, 2, seed=1) * 50]
    for X, labels in zip(sets, dbscan_batch(sets, 0.2, metric=metric), strict=True):
        assert_array_equal(labels, dbscan(X, 0.2, metric=metric)[1])


@pytest.mark.parametrize(
    ("sets", "options", "message"),
    [
        (np.zeros((3, 2)), {}, "pass groups="),
        ([[[0, 0]], [[0, np.nan]]], {}, "set 1: .*NaN"),
        ([[[0, 0]], [1, 2]], {}, "set 1: .*2D"),
        ({"a": [[0, 0]]}, {}, "not a mapping"),
        ([[[0, 0]]], {"sample_weight": [[1, 2]]}, "set 0: sample_weight.shape"),
        ([[[0, 0]]], {"times": 3, "time_eps": 1}, "times has 0 entries for 1 sets"),
        ([[[0, 0]]], {"eps": [1, 2]}, "2 radii for 1 sets"),
        ([[[0, 0]]], {"sample_weight": [[1], [1]]}, "2 entries for 1 sets"),
        (np.zeros((2, 2)), {"groups": [1]}, "groups must have shape"),
        (np.zeros((2, 2)), {"groups": [1, np.nan]}, "missing"),
        (np.zeros((2, 2)), {"groups": ["a", None]}, "missing"),
        (np.zeros((2, 2)), {"groups": [1, 2], "eps": {1: 1.0}}, "no radius for group 2"),
    ],
)
def test_bad_batches(sets, options, message):
    with pytest.raises(ValueError, match=message):
        dbscan_batch(sets, **options)


def test_one_polars_frame_needs_groups():
    with pytest.raises(ValueError, match="pass groups="):
        dbscan_batch(pytest.importorskip("polars").DataFrame(np.eye(2)))


_DAYS = pd.Series(pd.to_datetime([3, 1, 3, 2, 1, 2], unit="D"))


@pytest.mark.parametrize(
    "keys",
    [
        _DAYS.dt.tz_localize("Asia/Tokyo"),
        _DAYS.dt.to_period("D"),
        _DAYS.dt.date.to_numpy(),
        pd.Categorical(list("cacbab"), categories=list("zcba")),
    ],
    ids=["zoned", "periods", "objects", "categories"],
)
def test_keys_that_numpy_cannot_hold(keys):
    X, first, second, third = np.c_[np.arange(6.0), np.zeros(6)], keys[1], keys[3], keys[0]
    for radii in [3, 1, 2], {first: 3, second: 1, third: 2}:
        labels = dbscan_batch(X, radii, groups=keys, min_samples=2)
        assert labels.tolist() == [0, 0, 0, -1, 0, -1]


def test_memory_of_many_small_groups():
    X, groups = np.random.default_rng(0).random((300_000, 2)), np.arange(300_000) // 3
    assert_bounded(lambda X: dbscan_batch(X, 0.3, min_samples=2, groups=groups, **OPTIONS), X)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (["b", "a", "b"], "rows of group b: .*NaN, first in row 1"),
        (["a", np.nan, "a"], "missing"),
        ([1, "1", 1], "mixed types"),
        (np.ma.masked_equal([1, 2, 1], 2), "groups has masked"),
    ],
)
def test_bad_groups(groups, message):
    with pytest.raises(ValueError, match=message):
        dbscan_batch([[0], [1], [np.nan]], groups=groups)


@pytest.mark.parametrize("unit", ["D", "ns"])
def test_radii_by_numpy_dates(unit):
    days = np.array([1, 0, 1, 0], f"M8[{unit}]")
    for keys in days, days.tolist():
        radii = {keys[0]: 1, keys[1]: 0.5}
        labels = dbscan_batch([[0], [0], [1], [1]], radii, min_samples=2, groups=days)
        assert labels.tolist() == [0, -1, 0, -1]


@pytest.mark.parametrize(
    "groups",
    [list("baba"), [1, 0, 1, 0], [2, 1, 2, 1], np.array(["2021", "2020"] * 2, "M8[ns]")],
)
def test_a_series_of_radii_goes_by_its_index(groups):
    X, table = [[0], [0], [1], [1]], pd.DataFrame({"group": groups, "eps": [1, 0.5] * 2})
    by_appearance = table.groupby("group", sort=False)["eps"].first()
    for radii in by_appearance, pd.Series([0.5, 1]), pd.Series([0.5, 1], [9, 8]):
        labels = dbscan_batch(X, radii, min_samples=2, groups=table["group"])
        assert labels.tolist() == [0, -1, 0, -1]
        assert_array_equal(dbscan_batch(X, radii, min_samples=2, groups=groups), labels)
    with pytest.raises(ValueError, match="eps has no radius for group"):
        dbscan_batch(X, pd.Series({groups[0]: 1, "c": 0.5}), groups=groups)
