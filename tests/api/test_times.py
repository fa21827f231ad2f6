"""Neighbours in space and in time."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster

from gpudbscan import DBSCAN, dbscan, dbscan_batch, dbscan_sweep, reference_dbscan, verify
from gpudbscan._api.reading.units import in_seconds
from gpudbscan._backends import on_device
from gpudbscan._metrics import TUNED, space_time
from gpudbscan._verify.reference_distances import distances_by_row, within_time
from tests.support import (
    assert_matches_reference,
    assert_same,
    draw_eps,
    draw_rules,
    draw_times,
    generators,
    point_sets,
    to_device,
)

HERE = np.zeros((4, 2))
#: The first two are half an hour apart, and the others a second more than that.
CLOCK = ["2024-03-31T00:45:00", "2024-03-31T01:15:00", "2024-03-31T01:45:01", "2024-03-31T00:14:59"]
DATES, LABELS = np.array(CLOCK, "M8[s]"), [0, 0, -1, -1]


def labels_at(times, time_eps, **options):
    X = np.zeros((len(times), 2))
    return dbscan(X, 1, min_samples=2, times=times, time_eps=time_eps, **options)[1].tolist()


@given(data=st.data(), X=point_sets(2))
def test_a_fit_matches_the_reference(backend, data, X):
    rules = {"min_samples": data.draw(st.integers(1, 9))} | draw_times(data, len(X))
    assert_matches_reference(X, draw_eps(data, X), backend, **rules)


@pytest.mark.parametrize("engine", ["cell", pytest.param("tile", marks=pytest.mark.slow)])
@given(data=st.data(), X=point_sets(2))
def test_all_rules_and_float_times(backend, engine, data, X):
    rules = draw_rules(data, len(X)) | draw_times(data, len(X), floats=True)
    assert_matches_reference(X, draw_eps(data, X), backend, engine, **rules)


@given(rng=generators)
def test_the_reference_is_the_two_radius_rule(rng):
    X, times = rng.integers(0, 6, (60, 2)), rng.integers(0, 9, 60)
    distances = np.where(abs(times[:, None] - times) <= 2, cdist(X, X), 99)
    expected = cluster.dbscan(distances, 1, min_samples=3, metric="precomputed")
    assert_same(reference_dbscan(X, 1, min_samples=3, times=times, time_eps=2), expected)


def _check_metric(backend, columns, metric, border="first", boxsize=None):
    """Use a radius at which about half of the rows are cores."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (300, columns)) / 2 * (rng.random((300, columns)) < 6 / columns)
    when = {"times": rng.integers(0, 40, 300), "time_eps": 3}
    distances = within_time(
        distances_by_row(X, 1.0, metric, None, 3, boxsize)[1], *when.values(), 300
    )
    eps = np.median([np.sort(distances(row))[5] for row in range(300)]) * (1 + 1e-12)
    assert_matches_reference(
        X, eps, backend, metric=metric, p=3, min_samples=6, border=border, boxsize=boxsize, **when
    )


@pytest.mark.parametrize(("metric", "boxsize"), [("latlon", None), ("euclidean", 2)])
def test_on_a_sphere_and_in_a_box(backend, metric, boxsize):
    _check_metric(backend, 2, metric, boxsize=boxsize)


def test_a_region_is_flattened_without_changing_a_label(tune):
    """At the region's edge, the plane shortens the gap of 1,001 m to less than eps."""
    X = np.array([[0, 0]] * 60 + [[5, 0], [5 + np.degrees(1001 / 6_371_008.8), 0]])
    times = np.zeros(len(X), int)
    model = DBSCAN("1km", min_samples=2, metric="latlon", time_eps=0).fit(X, times=times)
    assert model.labels_[-3:].tolist() == [0, -1, -1]
    assert model.predict([[0, 0.001], [0, 180]], times[:2]).tolist() == [0, -1]


@pytest.mark.slow
@pytest.mark.parametrize("border", ["first", "nearest"])
@pytest.mark.parametrize("columns", [6, 64])
@pytest.mark.parametrize("metric", sorted(TUNED))
def test_every_metric(backend, metric, columns, border):
    _check_metric(backend, 2 if metric in ("latlon", "haversine") else columns, metric, border)


@given(data=st.data(), X=point_sets(6))
def test_the_ball_of_wide_rows(monkeypatch, backend, data, X):
    monkeypatch.setattr(space_time, "_BALL_FROM", 6)
    rules = draw_rules(data, len(X)) | {"sample_weight": None, "times": np.arange(len(X)) % 7}
    assert_matches_reference(X, draw_eps(data, X), backend, time_eps=2, **rules)


@pytest.mark.parametrize(
    ("metric", "columns"), [("euclidean", 2), ("cosine", 6), ("manhattan", 64)]
)
def test_small_input_without_compiling(monkeypatch, metric, columns):
    monkeypatch.setenv("GPUDBSCAN_COMPILE", "never")
    _check_metric("numpy", columns, metric, "nearest")


def test_dense_regions_are_thinned_in_space_and_time(tune):
    tune(fewest_rows_to_thin=0, bin_fill=0)
    rng = np.random.default_rng(0)
    X, times = rng.integers(0, 4, (3000, 2)) / 2, rng.choice([0, 1, 2, 3, 6, 7, 10], 3000)
    assert_matches_reference(X, 1, "numpy", min_samples=40, times=times, time_eps=2)


def test_times_on_a_coarse_grid_and_off_it(tune):
    """The screen takes in half a day more than the window, which is sound only for whole days."""
    days = np.arange(1000) // 200 * 86_400
    model = DBSCAN(1, time_eps=86_400).fit(np.zeros((1000, 2)), times=days)
    assert model.predict(HERE[:2], times=[5 * 86_400, 5 * 86_400 + 1]).tolist() == [0, -1]
    days[1] = 5 * 86_400 + 1  # No sample sees this one.
    assert labels_at(days, 86_400)[:3] == [0, -1, 0]


def test_piles_just_too_far_apart_in_time(tune):
    """Were copies not recognised, this would take ten billion tests."""
    pile = np.arange(200_000) % 2
    assert labels_at(pile * (10**12 + 1), 10**12) == pile.tolist()


@given(data=st.data(), X=point_sets(2, 80))
def test_a_sweep_matches_the_reference(backend, data, X):
    when, radii = draw_times(data, len(X)), [draw_eps(data, X), 1.5, 1.0]
    for eps, labels in zip(radii, dbscan_sweep(X, radii, backend=backend, **when), strict=True):
        assert_array_equal(labels, reference_dbscan(X, eps, **when)[1])


@given(data=st.data(), X=point_sets(2))
def test_a_batch_matches_the_reference(backend, data, X):
    times, time_eps = draw_times(data, len(X)).values()
    groups, radii = np.arange(len(X)) % 3, {0: 1.0, 1: 3.0, 2: draw_eps(data, X)}
    rules = {"min_samples": 2, "time_eps": time_eps}
    sets = [(X[groups == k], times[groups == k]) for k in radii]
    by_row = dbscan_batch(X, radii, groups=groups, times=times, backend=backend, **rules)
    points, each = zip(*sets, strict=True)
    listed = dbscan_batch(points, [*radii.values()], times=each, backend=backend, **rules)
    for k, (rows, own) in enumerate(sets[: len(X)]):
        expected = reference_dbscan(rows, radii[k], times=own, **rules)[1]
        assert_array_equal(by_row[groups == k], expected)
        assert_array_equal(listed[k], expected)


def test_each_set_keeps_its_unit_of_time():
    times = [DATES, DATES.astype("M8[ms]"), np.array(["1500-01-01"] * 4, "M8[D]"), []]
    found = dbscan_batch([HERE] * 3 + [[]], min_samples=2, times=times, time_eps="30min")
    assert [labels.tolist() for labels in found] == [LABELS, LABELS, [0] * 4, []]


@given(data=st.data(), X=point_sets(2))
def test_predict_takes_the_cores_near_in_both(backend, data, X):
    times, time_eps = draw_times(data, len(X)).values()
    model = DBSCAN(1.5, min_samples=3, time_eps=time_eps, backend=backend).fit(X, times=times)
    cores, new_times = model.core_sample_indices_, times[::-1]
    window = np.timedelta64(time_eps[:-2], "ns") if isinstance(time_eps, str) else time_eps
    exact = times.astype(object) if times.dtype.kind == "i" else times
    near = (cdist(X + 0.5, X[cores]) <= 1.5) & (abs(exact[::-1, None] - exact[cores]) <= window)
    expected = [min(model.labels_[cores[row]], default=-1) for row in near]
    assert_array_equal(model.predict(X + 0.5, times=new_times), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X, times), model.labels_)


def test_predict_in_another_unit():
    model = DBSCAN(1, min_samples=2, time_eps="30min").fit(HERE, times=DATES)
    late = np.datetime64("2024-03-31T01:45:00", "ns") + np.arange(2)
    assert model.predict(HERE[:2], times=late).tolist() == [0, -1]
    for times, cause in (
        (None, "needs times="),
        ([1], "numbers.*dates"),
        (["2024-01-01 00:00Z"], "zone"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.predict(HERE[:1], times=times)
    model.set_params(time_eps=1.5).fit(HERE, times=[0, 1, 5, 9])
    assert model.predict(HERE[:2], times=[2.5, 2.6]).tolist() == [0, -1]
    with pytest.raises(ValueError, match="cannot be compared exactly"):
        model.fit(HERE, times=2**60 + np.arange(4)).predict(HERE, times=np.ones(4))


def test_times_on_a_device(device):
    X, times = to_device(HERE), to_device(np.array([0, 1, 5, 9]))
    model = DBSCAN(1, min_samples=2, time_eps=1).fit(X, times=times)
    assert on_device(model.labels_)
    assert model.predict(X, times).tolist() == model.predict(HERE, [0, 1, 5, 9]).tolist() == LABELS


def _zoned():
    """Clocks in this zone jump by an hour between the first two dates."""
    return pd.Series(DATES).dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo")


DATE_FORMS = {
    "numpy": lambda: DATES.astype(">M8[ns]"),
    "durations": lambda: DATES - DATES[0],
    "timedeltas": lambda: (DATES - DATES[0]).tolist(),
    "datetimes": DATES.tolist,
    "text": lambda: CLOCK,
    "zoned text": lambda: [date.isoformat() for date in _zoned()],
    "pandas": lambda: pd.Series(DATES),
    "zoned": _zoned,
    "zoned index": lambda: pd.DatetimeIndex(_zoned()),
    "timestamps": lambda: list(_zoned()),
    "zoned datetimes": lambda: [date.to_pydatetime() for date in _zoned()],
    "periods": lambda: pd.Series(DATES).dt.to_period("s"),
    "pandas on arrow": lambda: _zoned().convert_dtypes(dtype_backend="pyarrow"),
    "arrow": lambda: pytest.importorskip("pyarrow").array(_zoned()),
    "polars": lambda: pytest.importorskip("polars").from_pandas(_zoned()),
}


@pytest.mark.parametrize("form", DATE_FORMS)
def test_dates_of_every_kind(form):
    assert labels_at(DATE_FORMS[form](), "30min") == LABELS


@pytest.mark.parametrize(
    "time_eps",
    [
        "30 minutes",
        "0.5h",
        "29m 60s",
        dt.timedelta(minutes=30),
        np.timedelta64(1800999, "ms"),
        pd.Timedelta("30min"),
    ],
    ids=str,
)
def test_durations_of_every_kind(time_eps):
    assert labels_at(DATES, time_eps) == LABELS


def test_days_and_months():
    days = [dt.date(2024, 2, 28), dt.date(2024, 3, 1), dt.date(2024, 3, 4)]
    assert labels_at(days, "71h") == [0, 0, -1]
    assert labels_at(np.array(["2024-02", "2024-03", "2024-04"], "M8[M]"), "30 days") == [0, 0, -1]


def test_the_widest_gaps_are_exact(backend):
    ends = np.array([-(2**63), 2**63 - 1])
    assert labels_at(ends, 2**64 - 2, backend=backend) == [-1, -1]
    assert labels_at(ends, 1e30, backend=backend) == [0, 0]
    assert labels_at([0, 2**60 + 1, -(2**60)], 2**60, backend=backend) == [0, -1, 0]
    assert labels_at([-1e308, 1e308, 0, 5e-324, 0], 0, backend=backend) == [-1, -1, 0, -1, 0]


@pytest.mark.parametrize("text", ["", "30", "1M", "2 months", "-5min", "5min ago", "h"])
def test_texts_that_are_no_duration(text):
    assert in_seconds(text) is None


def test_verify_takes_times():
    assert verify(HERE, 1, min_samples=2, times=DATES, time_eps="30min", backend="numpy").ok


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"time_eps": 1}, "time_eps needs times="),
        ({"times": DATES}, "times needs time_eps"),
        ({"times": DATES, "time_eps": 30}, "'time_eps'.*a duration.*are dates"),
        ({"times": [1, 2, 3, 4], "time_eps": "1h"}, "'time_eps'.*a number.*are numbers"),
        ({"times": DATES, "time_eps": "1 month"}, "'time_eps'.*'1 month'"),
        ({"times": DATES, "time_eps": np.timedelta64(1, "M")}, "'time_eps'"),
        ({"times": DATES, "time_eps": dt.timedelta(-1)}, "'time_eps'.*at least 0"),
        ({"times": [1, 2, 3], "time_eps": 1}, r"times must have shape \(4,\)"),
        ({"times": [1, 2, np.nan, 4], "time_eps": 1}, "times has a missing.*row 2"),
        ({"times": pd.to_datetime([*CLOCK[:3], None]), "time_eps": "1h"}, "missing.*row 3"),
        ({"times": [*CLOCK[:3], "noon"], "time_eps": "1h"}, "row 3 has 'noon'"),
        ({"times": [*CLOCK[:3], CLOCK[3] + "Z"], "time_eps": "1h"}, "all without a time zone"),
        ({"times": DATES, "time_eps": "1h", "metric": "canberra"}, "does not take time_eps"),
        ({"times": DATES, "time_eps": "1h", "X": sparse.csr_array(HERE)}, "dense rows only"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        dbscan(**{"X": HERE} | options)


@pytest.mark.parametrize(
    "times",
    [
        ["1500-01-01", "2084-07-20T23:34:33.709551616"],
        ["9999-12-31T23:59:59.9999999", "2024-05-01"],
        [np.datetime64("9999-12-31"), pd.Timestamp("2024-05-01").as_unit("ns")],
        [np.timedelta64(213_504, "D"), pd.Timedelta(1)],
        [np.datetime64("1500-01-01"), np.datetime64(1, "ns")],
    ],
)
def test_dates_that_nanoseconds_cannot_hold_are_refused(times):
    with pytest.raises(ValueError, match="only the years 1678 to 2261"):
        DBSCAN(time_eps="1h").fit([[0], [0]], times=times)
