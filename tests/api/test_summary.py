"""`summarize`, against plain loops over the clusters."""

import functools
import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import ConvexHull
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpudbscan import DBSCAN, dbcv, match_labels, summarize
from gpudbscan._algorithm import by_cluster
from gpudbscan._backends import on_device, to_host
from gpudbscan._verify.reference_distances import distances_by_row
from tests.simulator.events import events_of
from tests.support import blobs, draw_weights, generators, places, point_sets, to_device

RUN = by_cluster._RUN
FIELDS = "label", "size", "weight", "center", "radius", "spread", "low", "high", "representative"


@pytest.fixture(autouse=True)
def _short_runs(monkeypatch):
    """So that a few dozen rows are added up in several rounds."""
    monkeypatch.setattr(by_cluster, "_RUN", 4)


def draw_labels(data, count):
    """Draw labels with noise and gaps, which may be far larger than the number of rows."""
    labels = data.draw(generators).integers(-2, data.draw(st.sampled_from([0, 3, 30])), count)
    return labels * data.draw(st.sampled_from([1, 1, 10**12]))


def dense(points):
    return points.toarray() if sparse.issparse(points) else to_host(points)


def plain_mean(rows, weights):
    return np.average(rows, axis=0, weights=weights if weights.sum() else None)


def spherical_mean(rows, weights):
    north, east = np.radians(rows).T
    unit = np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    x, y, z = plain_mean(unit, weights)
    return np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])


def assert_describes(found, X, labels, weights=None, mean=plain_mean, tolerance=1e-9, **options):
    metric = options.get("metric", "euclidean"), options.get("metric_params"), None
    weights = np.ones(len(X)) if weights is None else weights
    assert_array_equal(found.label, np.unique(labels[labels >= 0]))
    for k, label in enumerate(found.label):
        rows, centre = np.flatnonzero(labels == label), dense(found.center)[k]
        assert found.size[k] == len(rows)
        assert found.weight[k] == pytest.approx(weights[rows].sum())
        points = np.vstack([centre, X[rows], mean(X[rows], weights[rows])])
        row = distances_by_row(points, 1.0, *metric, options.get("boxsize"))[1](0)
        if mean is plain_mean:
            assert_allclose(centre, points[-1], atol=tolerance)
            assert_array_equal(dense(found.low)[k], X[rows].min(axis=0))
            assert_array_equal(dense(found.high)[k], X[rows].max(axis=0))
        else:
            assert row[-1] < tolerance
        assert found.radius[k] == pytest.approx(row[1:-1].max(), abs=tolerance)
        squares = max(plain_mean(row[1:-1] ** 2, weights[rows]), 0)
        assert found.spread[k] ** 2 == pytest.approx(squares, rel=1e-9, abs=tolerance)
        assert row[1:-1][rows == found.representative[k]].item() <= row[1:-1].min() + tolerance


def assert_equal_summaries(found, expected, tolerance=0.0):
    for name in FIELDS:
        assert_allclose(
            to_host(getattr(found, name)), getattr(expected, name), tolerance, tolerance
        )


def eighths(data, count):
    """Draw weights that add up exactly, so that all agree on which clusters weigh nothing."""
    weights = draw_weights(data, count)
    return weights if weights is None else np.round(weights * 10) / 8


@given(data=st.data(), X=point_sets(2) | point_sets(6))
def test_dense_rows(backend, data, X):
    labels, weights = draw_labels(data, len(X)), eighths(data, len(X))
    found = summarize(X, labels, sample_weight=weights, backend=backend)
    assert_describes(found, X, labels, weights)
    assert_equal_summaries(found, summarize(X, labels, sample_weight=weights, backend="numpy"))


@given(data=st.data(), X=places())
def test_places_on_the_earth(backend, data, X):
    labels, weights = draw_labels(data, len(X)), data.draw(generators).random(len(X))
    found = summarize(X, labels, metric="latlon", sample_weight=weights, backend=backend)
    assert_describes(found, X, labels, weights, spherical_mean, 1e-6, metric="latlon")
    assert (np.abs(found.center) <= [90, 180]).all()


@given(data=st.data(), X=point_sets(2))
def test_a_periodic_box_moves_the_summary_with_the_rows(backend, data, X):
    """The rows fill up to three quarters of the box, so a cluster may be wider than half of it."""
    labels, box = draw_labels(data, len(X)), np.array([24.0, 0])
    X = np.vstack([X, np.c_[np.linspace(-8, 8, 9), np.zeros(9)].repeat(len(set(labels)), axis=0)])
    labels = np.r_[labels, np.tile(np.unique(labels), 9)]
    shift = [data.draw(st.integers(0, 23)) + 0.25, 0]
    wrapped = np.c_[(X[:, 0] + shift[0]) % 24, X[:, 1]]
    found, unmoved = summarize(wrapped, labels, boxsize=box, backend=backend), summarize(X, labels)
    assert_describes(found, wrapped, labels, None, _mean_in_box, boxsize=box)
    assert ((found.center[:, 0] >= 0) & (found.center[:, 0] < 24)).all()
    assert_allclose((found.center - unmoved.center - shift + 12) % 24, 12)
    for corner in "low", "high":
        offsets = getattr(unmoved, corner) - unmoved.center
        assert_allclose(getattr(found, corner) - found.center, offsets, atol=1e-9)


def _mean_in_box(rows, weights):
    """Lay the rows out from the end of their widest gap."""
    x = np.sort(rows[:, 0])
    start = x[np.diff(x, prepend=x[-1] - 24).argmax()]
    return [(start + ((rows[:, 0] - start) % 24).mean()) % 24, rows[:, 1].mean()]


def test_the_date_line():
    X = np.array([[10, 179], [10, -177], [0, 200], [0, 202], [5, 5], [5, 5]])
    found = summarize(X, [0, 0, 1, 1, 2, 2], metric="latlon")
    assert_allclose(found.center[:, 1], [-179, 201, 5])
    assert found.low[:, 1].tolist() == [-181, 200, 5]
    assert found.high[:, 1].tolist() == [-177, 202, 5]
    assert found.radius[2] == 0
    in_radians = summarize(np.radians(X), [0, 0, 1, 1, 2, 2], metric="haversine")
    assert_allclose(in_radians.radius * 6_371_008.8, found.radius)
    for summary in found, in_radians:
        line = summary.__geo_interface__["features"][0]["geometry"]
        assert_allclose(line["coordinates"], [[-181, 10], [-177, 10]])


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "cosine"},
        {"metric": "hamming"},
        {"metric": "jaccard"},
        {"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 7)}},
        {"metric": "canberra"},
        {"metric": lambda a, b: np.abs(a - b).max()},
    ],
)
def test_the_radius_is_in_the_metric(options):
    X, labels = np.round(np.abs(blobs(90, 6)) / 3), np.arange(90) % 4 - 1
    assert_describes(summarize(X, labels, **options), X, labels, **options)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "jaccard"])
@given(data=st.data(), X=point_sets(6, 40))
def test_sparse_rows(metric, data, X):
    X = X * (data.draw(generators).random(X.shape) < 0.4)
    labels, weights = draw_labels(data, len(X)), eighths(data, len(X))
    found = summarize(sparse.csr_array(X), labels, metric=metric, sample_weight=weights)
    assert isinstance(found.center, sparse.csr_array)
    assert_describes(found, X, labels, weights, tolerance=1e-6, metric=metric)
    assert list(found.to_dict()) == [
        "label",
        "size",
        "weight",
        "radius",
        "spread",
        "representative",
    ]


def test_sparse_rows_with_billions_of_columns():
    X = sparse.csr_array(([2.0, 4.0], [5 * 10**9] * 2, [0, 1, 2]), shape=(2, 10**10))
    found = summarize(X, [0, 0])
    assert (found.center.data.tolist(), found.radius.tolist()) == ([3], [1])


def test_large_integers_keep_their_differences():
    times = 1_700_000_000 * 10**9 + np.array([0, 1, 2, 100, 104])
    for X in np.c_[times, 0 * times], pd.DataFrame({"t": times, "x": 0.5}):
        found = summarize(X, [0, 0, 0, 1, 1])
        assert (found.radius.tolist(), found.representative.tolist()) == ([1, 2], [1, 3])
        assert found.center[:, 0].tolist() == [1.7e18] * 2


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_large_integers_in_chunks(dtype):
    times = (1_700_000_000 * 10**9 + np.array([0, 1, 10, 100, 101, 150, 7])).astype(dtype)
    X, labels = np.c_[times, times % 2], np.array([0, 0, 0, 4, 4, 4, -1])
    found = summarize(
        pytest.importorskip("dask.array").from_array(X, 2), labels, metric="chebyshev"
    )
    assert_allclose(found.radius, [19 / 3, 33])
    assert_equal_summaries(found, summarize(X, labels, metric="chebyshev"), 1e-12)
    assert _geometries(found) == _geometries(summarize(X, labels))


@pytest.mark.parametrize("columns", [2, 384])
def test_no_thread_of_a_gpu_has_much_to_do(simulated, columns, monkeypatch):
    monkeypatch.setattr(by_cluster, "_RUN", RUN)
    X, labels = simulated.ones((2000, columns), "f4"), simulated.zeros(2000, int)
    assert events_of(summarize, X, labels).longest_warp <= 30_000


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, "chunks"])
@pytest.mark.parametrize(
    ("scale", "weights"),
    [
        (2.0**1021, None),
        (2.0**1021, [0, 0, 0, 0, 1]),
        (2.0**1021, [8, -6, 3, 0, 1]),
        (2.0**600, [2.0**900] * 5),
        (2.0**-600, [2.0**-900] * 5),
    ],
)
def test_the_ends_of_the_range_of_floats(form, scale, weights):
    """Scaling the rows by a power of two scales the summary, though sums and squares overflow."""
    if form == "chunks":
        form = functools.partial(pytest.importorskip("dask.array").from_array, chunks=(1, 2))
    X, labels = np.array([[4.0, -7], [7, -7], [7, -4], [5, -5], [1, 1]]), [0, 0, 0, 0, 1]
    found = summarize(form(X * scale), labels, sample_weight=weights)
    expected = summarize(X, labels, sample_weight=weights)
    assert_allclose(dense(found.center) / scale, expected.center)
    assert_allclose(found.radius / scale, expected.radius)
    assert_allclose(found.spread / scale, expected.spread)
    assert_array_equal(found.representative, expected.representative)
    if form is not sparse.csr_array:
        assert_array_equal(found.outlines()[0] / scale, expected.outlines()[0])


def test_a_model_supplies_its_metric_and_box():
    X = np.array([[0.5, 1], [9.5, 2], [5, 5]])
    model = DBSCAN(2, min_samples=2, metric="manhattan", boxsize=10).fit(X)
    found = summarize(X, model)
    assert (found.center.tolist(), found.radius.tolist()) == ([[0, 1.5]], [1])
    assert summarize(X, model, metric="euclidean").radius == pytest.approx(0.5**0.5)
    means = KMeans(2, random_state=0).fit(X)
    assert_allclose(summarize(X, means).center, means.cluster_centers_)


def test_rows_that_hdbscan_set_aside_are_skipped():
    X = np.array([[np.nan, 0], [0, 0], [np.inf, 0], [2, 0], [1, 0]])
    for rows in X, pd.DataFrame(X), sparse.csr_array(X):
        found = summarize(rows, [-3, 0, -2, 0, 0], sample_weight=[9, 1, 9, 1, 2])
        assert (found.weight.tolist(), found.representative.tolist()) == ([4], [4])
        with pytest.raises(ValueError, match="row 2, which is not labelled as noise"):
            summarize(rows, [-3, 0, 0, 0, 0])


def test_device_input_gives_device_arrays(device):
    X, labels = blobs(100, 2), np.arange(100) % 7 - 1
    found = summarize(to_device(X), to_device(labels))
    assert all(on_device(getattr(found, name)) for name in FIELDS)
    assert_equal_summaries(found, summarize(X, labels))
    assert found.__geo_interface__ == summarize(X, labels).__geo_interface__
    found = summarize(to_device(sparse.csr_matrix(X)), labels)
    assert all(on_device(getattr(found, name)) for name in FIELDS)
    assert_allclose(found.center.get().toarray(), summarize(X, labels).center)


@given(data=st.data(), sets=st.lists(point_sets(2, 40), min_size=1, max_size=4))
def test_a_batch_equals_its_sets(backend, data, sets):
    sets = [*sets[:1], np.empty((0, 2)), *sets[1:]]
    labels = [draw_labels(data, len(X)) for X in sets]
    weights = [data.draw(generators).random(len(X)) for X in sets]
    batch = summarize(sets, labels, sample_weight=weights, backend=backend)
    for found, *own in zip(batch, sets, labels, weights, strict=True):
        assert_describes(found, *own)
        assert _geometries(found) == _geometries(summarize(*own[:2]))
    keys = np.repeat(list("abcde")[: len(sets)], list(map(len, sets)))
    X, labels, weights = map(np.concatenate, (sets, labels, weights))
    table = summarize(X, labels, sample_weight=weights, groups=keys, backend=backend).to_dict()
    assert table["group"].tolist() == [
        k for k, own in zip("abcde", batch, strict=False) for _ in own.label
    ]
    for name in "label", "center_1", "radius":
        assert_allclose(table[name], np.concatenate([own.to_dict()[name] for own in batch]))


def test_batches_of_other_forms():
    stacked = summarize(np.arange(12.0).reshape(2, 2, 3), np.array([[0, 0], [-1, 0]]))
    assert [found.center.tolist() for found in stacked] == [[[1.5, 2.5, 3.5]], [[9, 10, 11]]]
    frames = [pd.DataFrame({"x": [1.0], "y": [2]}), [], sparse.csr_array([[1.0, 0]])]
    first, empty, last = summarize(frames, [[0], [], [0]])
    assert (first.to_dict()["center_y"], len(empty), last.center.nnz) == ([2], 0, 1)
    assert summarize([], []) == []
    assert len(summarize(np.empty((0, 2)), [], groups=[]).to_dict()["group"]) == 0
    for nothing in np.empty((0, 3)), sparse.csr_array((0, 3)), pd.DataFrame(columns=list("xyz")):
        assert summarize([nothing], [[]])[0].low.shape == summarize(nothing, []).low.shape == (0, 3)


@given(data=st.data(), X=point_sets(2) | places())
def test_dask_arrays_equal_arrays(data, X):
    da = pytest.importorskip("dask.array")
    labels, weights = draw_labels(data, len(X)), eighths(data, len(X))
    options = data.draw(st.sampled_from([{}, {"metric": "latlon"}, {"boxsize": 360}]))
    X = X % 360 if "boxsize" in options else X
    chunked = da.from_array(X, (len(X) // 3 + 1, 1)), da.from_array(labels, 50)
    found = summarize(*chunked, sample_weight=weights, **options)
    expected = summarize(X, labels, sample_weight=weights, **options)
    # Rounding chooses between the two rows of a pair, and the longitude of a pole.
    same = {"representative": found.representative}
    assert_array_equal(labels[found.representative], found.label)
    if X[:, 0].max() < 89:
        assert_equal_summaries(found, replace(expected, **same), 1e-6)
        assert len(_geometries(found)) == len(expected)


def _geometries(summary):
    return [feature["geometry"] for feature in summary.__geo_interface__["features"]]


@given(data=st.data(), X=point_sets(2))
def test_outlines_are_convex_hulls(data, X):
    X, labels = np.round(X * 64), draw_labels(data, len(X))
    found = summarize(X, labels)
    for label, geometry in zip(found.label, _geometries(found), strict=True):
        rows = np.unique(X[labels == label], axis=0)
        rank = np.linalg.matrix_rank(rows - rows[0])
        assert geometry["type"] == ["Point", "LineString", "Polygon"][rank]
        if rank < 2:
            assert geometry["coordinates"] == rows[[0, -1] if rank else 0].tolist()
            continue
        corners = ConvexHull(rows).vertices
        corners = np.roll(corners, -corners.argmin())
        assert geometry["coordinates"] == [rows[[*corners, corners[0]]].tolist()]


def test_tables_and_maps_take_it_as_it_is():
    frame = pd.DataFrame({"lon": [10, 10.1, 10, 50], "fare": 3, "lat": [60, 60, 60.1, 0]})
    days = pd.Series(pd.to_datetime(["2024-05-01"] * 4, utc=True))
    found = summarize(frame, [0, 0, 0, 1], metric="latlon", groups=days)
    frame.iloc[:] = 0  # The outlines are found only now, from a copy.
    collection = json.loads(json.dumps(pickle.loads(pickle.dumps(found)).__geo_interface__))
    assert collection["features"][1]["geometry"] == {"type": "Point", "coordinates": [50, 0]}
    assert pd.DataFrame(found.to_dict())["high_lat"].tolist() == [60.1, 0]
    assert pytest.importorskip("polars").DataFrame(found.to_dict())["size"].to_list() == [3, 1]
    shapes = pytest.importorskip("geopandas").GeoDataFrame.from_features(found)
    assert shapes.bounds.iloc[0].tolist() == [10, 60, 10.1, 60.1]
    assert shapes["size"].tolist() == [3, 1]


DATES = pd.Series(pd.to_datetime([9, 1, 5, 7, 3, 8], unit="D").as_unit("ns"), list("abcdef"))
ZONED = DATES.dt.tz_localize("Asia/Tokyo")


@pytest.mark.parametrize(
    "column",
    [DATES.dt.day.astype(int) + 2**60, DATES, DATES - DATES.min(), ZONED],
    ids=["integers", "dates", "durations", "zoned"],
)
@pytest.mark.parametrize("library", ["pandas", "list", "polars", "pyarrow", "dask.dataframe"])
def test_times_keep_their_type_and_zone(column, library):
    polars, labels = pytest.importorskip("polars"), np.array([4, 4, -1, 2, 2, 4])
    if library in ("pandas", "list"):
        times = column if library == "pandas" else column.tolist()
    else:
        module = pytest.importorskip(library)
        options = {"npartitions": 3} if "dask" in library else {}
        times = (module.Array if library == "pyarrow" else module).from_pandas(column, **options)
    found = summarize(np.eye(6), labels, times=times)
    for table in found, found.to_dict():
        for frame in pd.DataFrame(table), polars.DataFrame(table).to_pandas():
            assert list(map(str, frame["start"])) == list(map(str, column.iloc[[4, 1]]))
            assert list(map(str, frame["end"])) == list(map(str, column.iloc[[3, 0]]))


def test_times_of_groups_and_sets(backend):
    X, labels, times = np.eye(4, 2), np.zeros(4, int), np.array([3.5, 1, 2, 9])
    given = to_device(times) if backend == "cupy" else times
    found = summarize(X, labels, groups=list("baba"), times=given)
    assert [(row["group"], row["start"], row["end"]) for row in found] == [
        ("a", 1, 9),
        ("b", 2, 3.5),
    ]
    assert found[-1] == found.__geo_interface__["features"][1]["properties"]
    batch = summarize([X, X[:0], X], [labels, [], labels - 1], times=[times, [], times])
    assert [own.end.tolist() for own in batch] == [[9], [], []]
    with pytest.raises(ValueError, match="times must have shape"):
        summarize(X, labels, times=[1])


def test_a_notebook_shows_the_start_of_the_table_as_text():
    page = summarize(np.eye(30), np.arange(30), groups=["<b>"] * 30)._repr_html_()
    assert (page.count("<tr>"), page.count("&lt;b&gt;"), page.count("<b>")) == (21, 20, 0)
    assert "30 clusters" in page


def test_a_pipeline_stands_for_its_last_step():
    X, model = blobs(200, 2) * [1, 1000], DBSCAN(0.2, metric="manhattan")
    pipeline = make_pipeline(StandardScaler(), "passthrough", make_pipeline(model))
    with pytest.raises(ValueError, match="DBSCAN is not fitted"):
        summarize(X, pipeline)
    scaled = pipeline.fit(X)[0].transform(X)
    assert_equal_summaries(summarize(X, pipeline), summarize(scaled, model))
    assert dbcv(X, pipeline) == dbcv(scaled, model)
    assert_array_equal(match_labels(pipeline, pipeline), model.labels_)


def test_the_repr_is_one_line():
    found = summarize(np.eye(1200, 2), np.arange(1200), groups=np.zeros(1200))
    assert repr(found) == (
        "<Summary of 1,200 clusters: label, size, weight, radius, spread, representative, center, "
        "low, high, group>"
    )


def test_only_two_columns_have_outlines():
    assert not hasattr(summarize(np.eye(3), [0, 0, 0]), "__geo_interface__")


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        ([0], {}, "labels must be one integer for each of the 2 rows"),
        ([0.5, 1], {}, "float64"),
        (np.array([0, 2**63], np.uint64), {}, "must be below 2"),
        (DBSCAN(), {}, "not fitted"),
        ([0, 0], {"metric": "precomputed"}, "needs points"),
        ([0, 0], {"boxsize": 0.5}, "outside the periodic box"),
        ([0, 0], {"sample_weight": [1, np.nan]}, "sample_weight contains NaN"),
        ([0, 0], {"groups": [1]}, "groups must have shape"),
        ([[0], [0], [0]], {}, "holds several arrays"),
    ],
)
def test_bad_input_is_named(labels, options, cause):
    with pytest.raises(ValueError, match=cause):
        summarize(np.eye(2), labels, **options)


def test_what_runs_on_the_host_refuses_a_gpu():
    for X in sparse.eye_array(2), pytest.importorskip("dask.array").eye(2):
        with pytest.raises(ValueError, match="summarized on the host"):
            summarize(X, [0, 0], backend="cupy")


def test_a_batch_of_nested_lists_keeps_large_integers_where_they_are():
    rows = [[2**60, 0.5], [2**60 + 2, 0.5]]
    for sets in [rows], [np.array(rows, object)] * 2:
        found = summarize(sets, [[0, 0]] * len(sets))[-1]
        assert (found.center.tolist(), found.radius.tolist()) == ([[2**60, 0.5]], [1])


def test_long_integers_in_a_list_of_groups_stay_apart():
    groups = [-1, 2**63, 2**63 + 1]
    assert summarize(np.eye(3), [0, 0, 0], groups=groups).group.tolist() == groups


def test_a_summary_is_sliced_like_a_list():
    assert [row["label"] for row in summarize(np.eye(3), [4, 2, 7])[1:]] == [4, 7]


def test_a_batch_needs_labels_for_each_set():
    with pytest.raises(ValueError, match="3 entries for 2 sets"):
        summarize([np.eye(2), np.eye(2)], [[0, 0]] * 3)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_small_integers_beside_large_ones(dtype):
    near, labels = np.array([[1, 5], [2, 5], [3, 5]], dtype), [7, 7, 7, 2, 2, 2, -1]
    X = np.r_[near, near + np.array([2**60, 0], dtype), near[:1]]
    found = summarize(X, labels)
    assert (found.radius.tolist(), found.representative.tolist()) == ([1, 1], [4, 1])
    assert (found.center.tolist(), found.low[1, 0]) == ([[2**60, 5], [2, 5]], 1)
    assert found.outlines()[1].tolist() == [[1, 5], [3, 5]]
    assert_allclose(summarize(X, labels, metric="seuclidean").radius, 1 / X[:, 0].std(ddof=1))
    assert len(summarize(X, np.full(7, -1)).outlines()) == 0


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean"])
def test_large_integers_on_a_device(device, metric):
    near, labels = np.array([[1, 5], [2, 6], [4, 5]]), np.array([7, 7, 7, 2, 2, 2, -1])
    X = np.r_[near, near + np.array([2**60, 0]), near[:1]]
    found = summarize(to_device(X), to_device(labels), metric=metric)
    assert all(on_device(getattr(found, name)) for name in FIELDS)
    assert_equal_summaries(found, summarize(X, labels, metric=metric))
    assert found.outlines()[1].tolist() == [[1, 5], [4, 5], [2, 6]]


def test_a_batch_keeps_names_and_skips_rows_that_hdbscan_set_aside():
    X, labels = np.array([[np.nan, 1], [1, 1], [3, 3]]), [-3, 0, 0]
    assert summarize(X, labels, groups=[0, 0, 0]).center.tolist() == [[2, 2]]
    assert summarize([X, X], [labels] * 2)[1].representative.tolist() == [1]
    frames = [pd.DataFrame(X[1:], columns=["a", "b"])] * 2
    assert summarize(frames, [[0, 0]] * 2, metric="cosine")[0].to_dict()["center_b"] == 2
