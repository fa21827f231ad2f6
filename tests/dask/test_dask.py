"""The Dask driver against the reference. Most tests run its tasks in this process, one by one."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import gpudbscan
from gpudbscan._metrics import make_metric
from tests.support import draw_sizes, draw_times

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

from dask.callbacks import Callback  # noqa: E402

from gpudbscan.dask import _tables, dbscan  # noqa: E402
from gpudbscan.dask._space import SplitSpace  # noqa: E402

BORDERS = ["first", "last", "nearest", "noise"]


@pytest.fixture(autouse=True)
def in_process():
    with dask.config.set(scheduler="sync"):
        yield


def check(X, eps, part_rows, chunks=7, backend="numpy", **options):
    """Compare with the reference, and return the labels."""
    X = np.asarray(X).reshape(len(X), -1)
    points = da.from_array(X, chunks=chunks)
    is_core, labels = dbscan(points, eps, part_rows=part_rows, backend=backend, **options)
    assert is_core.chunks == labels.chunks == points.chunks[:1]
    is_core, labels = dask.compute(is_core, labels)
    assert (is_core.dtype, labels.dtype) == (bool, np.intp)
    cores, expected = gpudbscan.reference_dbscan(X, eps, **options)
    np.testing.assert_array_equal(np.flatnonzero(is_core), cores)
    np.testing.assert_array_equal(labels, expected)
    return labels.tolist()


@st.composite
def problems(draw):
    """Points on a small lattice, so that duplicates and ties at walls and at eps are common."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = int(rng.integers(1, 90))
    X = rng.integers(draw(st.sampled_from([8, 12, 3, 1])), size=(count, 2)).astype(float)
    cuts = np.sort(rng.integers(count + 1, size=draw(st.integers(0, 6))))
    weights = draw(st.sampled_from([None, [1, 0, 2, -1], [0.1, 0.7, 0.3, 1e17, -1e17, 1, 1, 1]]))
    return {
        "X": X,
        "eps": draw(st.sampled_from([1.0, 2**0.5, 2.0, 0.5, 20.0])),
        "part_rows": -(-count // int(rng.integers(1, 8))),
        "chunks": (tuple(np.diff([0, *cuts, count]).tolist()), draw(st.integers(1, 2))),
        "min_samples": int(rng.integers(1, 7)),
        "border": draw(st.sampled_from(BORDERS)),
        "sample_weight": weights and np.append(1, rng.choice(weights, count - 1)),
    }


@given(problems())
def test_labels_equal_the_reference_over_random_chunkings(request):
    check(**request)


SHORTCUTS = {
    "rows left out": ({"fewest_rows_to_thin": 0, "bin_fill": 1 / 2000}, None),
    "stored neighbours": ({"engine": "tile", "pairs_worth_storing": 1e5}, None),
    "signed weights": ({}, [0.1, 0.7, 0, 2, -0.6]),
    "equal weights": ({}, [0.7]),
}


@pytest.mark.parametrize("name", SHORTCUTS)
def test_parts_take_the_shortcuts_of_one_machine(backend, tune, name):
    """Dense blobs in noise, so that the walls cut through cores and borders alike."""
    changes, weights = SHORTCUTS[name]
    tune(**changes)
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(0, 1, (900, 2)) + rng.choice([6, 18], (900, 2)), 24 * rng.random((600, 2))]
    weights = weights and rng.choice(weights, len(X))
    labels = check(X.round(1), 1, 300, 500, backend, min_samples=5, sample_weight=weights)
    assert min(labels) == -1 < 1 < max(labels)


def test_rows_near_nothing_get_no_weight():
    X = np.random.default_rng(0).uniform(1, 2, (600, 2))
    X[::50] = 0
    labels = check(X, 0.5, 200, 200, metric="cosine", sample_weight=0.01 + X[:, 0] / 100)
    assert labels == np.where(X[:, 0], 0, -1).tolist()


@pytest.mark.parametrize("border", BORDERS)
def test_border_rules_on_every_backend(backend, border):
    rng = np.random.default_rng(0)
    X = rng.integers(40, size=(300, 2)) / 2
    weights = rng.choice([0.7, 1.1, 1.3], 300) if border == "last" else None
    check(X, 1.5, 100, 64, backend, min_samples=7, border=border, sample_weight=weights)


def test_a_border_point_between_clusters_of_other_parts():
    X = [1.75, 1.5, 1, 0, -0.9, -1.5, -1.75]
    found = [check(X, 1, 1, min_samples=4, border=border)[3] for border in BORDERS]
    assert found == [0, 1, 1, -1]


METRICS = {
    "manhattan": (0.16, {}),
    "chebyshev": (0.1, {}),
    "sqeuclidean": (0.015, {}),
    "minkowski": (0.1, {"p": 3, "metric_params": {"w": [9, 0, 0.2]}}),
    "euclidean": (0.12, {"boxsize": [1, 0, 0]}),
    "seuclidean": (0.12, {"metric_params": {"V": [4, 0.25, 1]}}),
    "mahalanobis": (0.15, {"metric_params": {"VI": [[2, 1, 0], [1, 2, 0], [0, 0, 1]]}}),
    "cosine": (0.002, {}),
    "correlation": (0.001, {}),
    "haversine": (0.05, {}),
    "hamming": (0.1, {}),
    "jaccard": (0.2, {}),
}


@pytest.mark.parametrize("metric", METRICS)
def test_metrics(metric):
    eps, options = METRICS[metric]
    rng = np.random.default_rng(1)
    X = rng.random((160, 2 if metric == "haversine" else 3))
    if metric in ("hamming", "jaccard"):
        X = rng.choice([0, 0, 0, 1, 1, 2], (20, 20))[rng.integers(20, size=160)]
        X = np.where(rng.random(X.shape) < 0.07, 1.0, X)
    X[::40] = 0
    labels = check(X, eps, 40, 50, min_samples=3, metric=metric, **options)
    assert min(labels) == -1 < 1 < max(labels)


@pytest.mark.parametrize(
    ("X", "eps", "expected"),
    [
        (1700000000 * 10**9 + np.array([127, 129, 383, 385, 900]), 2, [0, 0, 1, 1, -1]),
        ([0.2, 0.3], 0.1, [0, 0]),
        ([0.3, 0.4], 0.1, [-1, -1]),
        ([0, 1e200, 3e200], 1.5e200, [0, 0, -1]),
        ([-1.7e308, 1.7e308, 1e308], 1e308, [-1, 0, 0]),
    ],
)
def test_rounding_at_walls_loses_no_pair(X, eps, expected):
    assert check(X, eps, 1, min_samples=2) == expected


@pytest.mark.parametrize(
    ("weights", "min_samples", "label"),
    [
        ([0.1] * 10, 1, 0),
        ([1e200, 1, -1e200, 1], 2, 0),
        ([1 - 2**-53, 2**-54, -(2**-200)], 1, -1),
        ([1 - 2**-53, 2**-54, 5e-324], 1, 0),
        ([50, 50, -99], 2, -1),
        (np.array([1, 0.5, 0.5], object), 2, 0),
        (0.5, 2, 0),
    ],
)
def test_weight_sums_over_parts_are_correctly_rounded(weights, min_samples, label):
    X = np.zeros(np.size(weights) if np.ndim(weights) else 4)
    assert set(check(X, 1, 2, min_samples=min_samples, sample_weight=weights)) == {label}


def test_shuffles_of_several_passes_and_queries_in_several_batches(monkeypatch, tune):
    monkeypatch.setattr(_tables, "FAN_OUT", 2)
    tune(most_queries=5)
    check(np.random.default_rng(2).uniform(0, 12, (200, 2)), 1, 19)


def rows_in(result):
    if isinstance(result, dict):
        return max(map(rows_in, result.values()), default=0)
    if isinstance(result, list | tuple):
        return max(map(rows_in, result), default=0)
    return max(result.shape, default=0) if isinstance(result, np.ndarray) else 0


def hard_inputs(count):
    rng = np.random.default_rng(3)
    twins = np.tile(rng.integers(2, size=(count // 2, 20)).astype(float), (2, 1))
    twins[count // 2 :] += rng.choice([-0.2, 0.2], (count // 2, 20))
    return {
        "duplicates": (np.zeros((count, 2)), 1.0),
        "skew": (rng.lognormal(0, 8, (count, 2)), 1e-3),
        "all neighbours": (rng.random((count, 2)), 2.0),
        "a cluster for each point": (rng.random((count, 2)), 1e-9),
        "wide pairs": (twins, 0.95),
        "a shuffled chain": (rng.permutation(count)[:, None] * np.ones(2), 1.5),
    }


@pytest.mark.parametrize("name", hard_inputs(2))
def test_no_task_makes_an_array_for_all_points(name):
    count, part_rows = 12_000, 1500
    X, eps = hard_inputs(count)[name]
    points = da.concatenate([da.from_array(part) for part in np.split(X, 12)])
    rows = []
    with Callback(posttask=lambda key, result, *_: rows.append(rows_in(result))):
        _, labels = dask.persist(*dbscan(points, eps, min_samples=1, part_rows=part_rows))
    assert part_rows <= max(rows) < 2 * part_rows
    np.testing.assert_array_equal(labels.compute(), gpudbscan.dbscan(X, eps, min_samples=1)[1])


def test_links_that_take_many_rounds():
    """A chain along the edges of a cube crosses a wall at most of its steps."""
    steps = np.arange(128)
    corners = ((steps ^ steps >> 1)[:, None] >> np.arange(7) & 1) * 1.0
    X = np.random.default_rng(4).permutation(np.pad(corners, ((0, 0), (0, 13)))[steps % 5 > 0])
    check(X, 1, 8, min_samples=3)


def test_unknown_chunk_sizes_and_lazy_weights():
    X = np.random.default_rng(5).uniform(0, 8, (100, 2))
    points = da.from_array(X, chunks=30)
    points = points[points[:, 0] > 2]
    _, labels = dbscan(points, 1, sample_weight=points[:, 1] / 4, part_rows=25)
    X = X[X[:, 0] > 2]
    expected = gpudbscan.reference_dbscan(X, 1, sample_weight=X[:, 1] / 4)[1]
    np.testing.assert_array_equal(labels.compute(), expected)
    assert np.isnan(points.shape[0])


FEWER = settings(max_examples=settings.default.max_examples // 2)


@FEWER
@given(problem=problems(), data=st.data())
def test_size_limits_and_numbering(problem, data):
    check(**problem, **draw_sizes(data))


@pytest.mark.parametrize("numbering", ["row", "size"])
def test_size_rules_on_more_clusters_than_a_part_has_rows(numbering):
    sizes = np.random.default_rng(0).integers(1, 5, 40)
    X = np.repeat(np.arange(40.0), sizes)[:, None] * [3, 0]
    limits = {"min_cluster_size": 2, "max_cluster_size": 3, "numbering": numbering}
    check(X, 1.0, min_samples=1, part_rows=15, **limits)


def test_size_rules_where_all_is_noise():
    assert check(np.arange(6.0), 0.5, 2, min_cluster_size=2) == [-1] * 6


@FEWER
@given(problem=problems(), data=st.data())
def test_times(backend, problem, data):
    plain = {"sample_weight": None, "border": "first"} if backend == "cupy" else {}
    check(**problem | plain, **draw_times(data, len(problem["X"])), backend=backend)


@FEWER
@given(problem=problems(), box=st.sampled_from([12, [12, 0], [13, 12.5]]))
def test_a_periodic_box(problem, box):
    check(**problem | {"sample_weight": None, "border": "first"}, boxsize=box)


def test_only_rows_near_a_wall_are_on_the_rim_of_a_periodic_box():
    X = np.column_stack([np.arange(100.0), np.arange(100) % 2])
    space = SplitSpace(make_metric("euclidean", X, 2, {}, [100, 2]), 1.5, X)
    space.allow_for(0)
    left_half = np.array([[-np.inf, -np.inf], [49.5, np.inf]])
    assert np.flatnonzero(space.rim(X[:50], left_half)).tolist() == [0, 1, 48, 49]


def test_a_frame_of_places_and_zoned_dates():
    dd, rng = pytest.importorskip("dask.dataframe"), np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "when": pd.to_datetime(rng.integers(7200, size=200), unit="s", utc=True),
            "lon": 179.995 + rng.random(200) / 100,
            "lat": rng.random(200, np.float32) / 100,
            "riders": pd.array(rng.integers(1, 4, 200), "Int64"),
        }
    )
    options = {"metric": "latlon", "time_eps": "10min", "min_cluster_size": 8, "numbering": "size"}
    parts = dd.from_pandas(frame, npartitions=3)
    found = dbscan(
        parts, "150m", times=parts.when, sample_weight=parts.riders, part_rows=60, **options
    )[1]
    expected = gpudbscan.reference_dbscan(
        frame, 150, times=frame.when, sample_weight=frame.riders, **options
    )[1]
    assert expected.max() > 2
    np.testing.assert_array_equal(found.compute(), expected)
    summaries = (
        gpudbscan.summarize(*given, metric="latlon")
        for given in ((parts, found), (frame, expected))
    )
    pd.testing.assert_frame_equal(*(pd.DataFrame(summary.to_dict()) for summary in summaries))
    with pytest.raises(ValueError, match="column 'when' of X must hold real numbers"):
        dbscan(parts)


def test_a_frame_keeps_whole_numbers_or_is_refused():
    dd = pytest.importorskip("dask.dataframe")
    frame = dd.from_pandas(pd.DataFrame({"t": 2**60 + np.array([0, 1, 100, 101]), "x": 0}), 2)
    assert dbscan(frame, 2, min_samples=2)[1].compute().tolist() == [0, 0, 1, 1]
    with pytest.raises(ValueError, match="column 't' has whole numbers that would be rounded"):
        dbscan(frame.assign(x=0.5), 2)


GOOD = np.arange(12.0).reshape(6, 2)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.where(GOOD == 11, np.nan, GOOD), {}, "starts at row 4: .*NaN, first in row 1"),
        (GOOD[:, 0], {}, "2-D"),
        (GOOD[:0], {}, "not empty"),
        (GOOD * 1j, {}, "real numbers"),
        (GOOD, {"eps": 0}, "'eps'"),
        (GOOD, {"part_rows": 0}, "'part_rows'"),
        (GOOD, {"border": "any"}, "'border'"),
        (GOOD, {"metric": "precomputed"}, "'metric'.*on Dask"),
        (GOOD, {"metric": "seuclidean"}, "needs V in"),
        (GOOD, {"metric": "mahalanobis"}, "needs VI in"),
        (GOOD, {"metric": "haversine"}, "degrees"),
        (GOOD, {"boxsize": 10.5}, "outside the periodic box"),
        (GOOD, {"sample_weight": [1, 2]}, "sample_weight.shape"),
        (GOOD, {"sample_weight": da.ones(2)}, "sample_weight.shape"),
        (GOOD * 10, {"metric": "latlon"}, "starts at row 4: row 1 of X has the latitude 100"),
        (GOOD, {"time_eps": 1}, "time_eps needs times="),
        (GOOD, {"time_eps": 1, "times": da.ones(2)}, "times must have shape"),
        (GOOD, {"time_eps": 1, "times": da.full(6, np.nan)}, "times has a missing"),
        (GOOD, {"sample_weight": 0}, "not all zero"),
        (GOOD, {"sample_weight": [1] * 5 + [np.inf]}, "sample_weight contains infinity"),
    ],
)
def test_bad_input_is_refused_with_its_cause(X, options, message):
    with pytest.raises(ValueError, match=message):
        dbscan(da.from_array(X, chunks=3), **{"part_rows": 2, **options})


def test_only_dense_dask_arrays_are_taken():
    with pytest.raises(TypeError, match="must be a Dask array"):
        dbscan(GOOD)
    with pytest.raises(ValueError, match="sparse chunks"):
        dbscan(da.from_array(GOOD).map_blocks(sparse.csr_matrix))


def series(values, dtype):
    pytest.importorskip("pyarrow")
    return pytest.importorskip("dask.dataframe").from_pandas(pd.Series(values).astype(dtype), 2)


@pytest.mark.parametrize(
    "dtype", ["datetime64[ms, Europe/Berlin]", "timestamp[us, tz=Europe/Berlin][pyarrow]"]
)
def test_zoned_series_when_the_clocks_go_back(dtype):
    times = pd.to_datetime(["2020-10-25 00:30", "2020-10-25 01:30", "2020-10-25 01:31"], utc=True)
    options = {"min_samples": 2, "time_eps": "1min", "times": series(times, dtype)}
    assert dbscan(da.zeros((3, 1)), **options)[1].compute().tolist() == [-1, 0, 0]


@pytest.mark.parametrize("dtype", ["Int64", "int64[pyarrow]"])
def test_a_missing_value_in_a_series_is_named(dtype):
    X, holed = da.zeros((3, 1)), series([1, 1, None], dtype)
    with pytest.raises(ValueError, match="row 2: times has a missing"):
        dbscan(X, time_eps=1, times=holed)[1].compute()
    with pytest.raises(ValueError, match="sample_weight"):
        dbscan(X, sample_weight=holed)[1].compute()
