"""Degrees in, metres out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gpudbscan import DBSCAN, dbscan, dbscan_batch, dbscan_sweep, k_distances, reference_dbscan
from gpudbscan._api.reading.units import in_metres
from gpudbscan._verify.reference_distances import distances_by_row
from tests.support import assert_same, draw_eps, generators, places

RADIUS = 6_371_008.8
#: At this latitude the first two are 83 m apart. With the columns swapped, they would be 167 m.
LAT, LON = [60, 60, 61], [10.75, 10.7515, 10.75]
OSLO, LABELS = np.column_stack([LAT, LON]), [0, 0, -1]
ON_EARTH = {"metric": "latlon", "min_samples": 2}


@given(data=st.data(), X=places())
def test_labels_equal_the_reference_and_haversine(backend, data, X):
    # Two libraries' sines may differ in the last bit, so only haversine's can be met at a tie.
    tie, rules = draw_eps(data, X, metric="latlon"), {"min_samples": data.draw(st.integers(1, 9))}
    found = dbscan(X, tie * (1 + 1e-12), metric="latlon", backend=backend, **rules)
    assert_same(found, reference_dbscan(X, tie * (1 + 1e-12), metric="latlon", **rules))
    in_radians = dbscan(np.radians(X), tie / RADIUS, metric="haversine", backend=backend, **rules)
    assert_same(dbscan(X, tie, metric="latlon", backend=backend, **rules), in_radians)


@given(rng=generators)
def test_a_distance_is_the_least_eps_that_reaches_its_angle(rng):
    X = rng.uniform(-1, 1, (300, 2)) * 10.0 ** rng.integers(-6, 2)
    angles = k_distances(np.radians(X), 2, metric="haversine")
    metres = k_distances(X, 2, metric="latlon")
    assert (metres / RADIUS >= angles).all()
    assert (np.nextafter(metres, 0) / RADIUS < angles).all()


def test_a_degree_of_latitude():
    distances = distances_by_row(OSLO, 1.0, "latlon", None, None, None)[1](0)
    assert_allclose(distances, [0, 83.396, 111_195.08], atol=0.001)


def test_every_entry_point_takes_lengths():
    assert dbscan(OSLO, "100m", **ON_EARTH)[1].tolist() == LABELS
    assert reference_dbscan(OSLO, "0.1 km", **ON_EARTH)[1].tolist() == LABELS
    swept = dbscan_sweep(OSLO, [83, "84m", "70 mi"], **ON_EARTH)
    assert swept.tolist() == [[-1] * 3, LABELS, [0] * 3]
    batch = dbscan_batch([OSLO, OSLO], ["50 m", 100], **ON_EARTH)
    assert [labels.tolist() for labels in batch] == [[-1] * 3, LABELS]
    model = DBSCAN("100 m", algorithm="ball_tree", **ON_EARTH).fit(OSLO)
    assert model.eps == "100 m"
    assert_array_equal(model.components_, OSLO[:2])
    assert model.predict([[60.0008, 10.75], [60.001, 10.75]]).tolist() == [0, -1]


def test_the_whole_globe_and_the_date_line():
    X = [[0, 179.9999], [0, -179.9999], [0, 180.0002], [0, 0]]
    assert dbscan(X, 50, **ON_EARTH)[1].tolist() == [0, 0, 0, -1]
    assert dbscan(X, "1e6 km", **ON_EARTH)[1].tolist() == [0] * 4


@pytest.mark.parametrize(
    ("text", "metres"),
    [("50m", 50), (" 2 KM ", 2000), ("1.1km", 1100), (".5 miles", 804.672), ("100 feet", 30.48)],
)
def test_lengths(text, metres):
    assert in_metres(text) == metres


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize(
    "columns",
    [
        {"lat": LAT, "lon": LON},
        {"decimalLongitude": LON, "decimalLatitude": LAT},
        {"name": list("abc"), "pickupLng": LON, "fare": [1, 2, 3], "pickupLat": LAT},
        {"E": LON, "N": LAT},
        {"y": LAT, "x": LON},
        {"a": LAT, "b": LON},
    ],
    ids=",".join,
)
def test_columns_are_found_by_name(library, columns):
    module = pytest.importorskip(library)
    frame = module.table(columns) if library == "pyarrow" else module.DataFrame(columns)
    model = DBSCAN(100, **ON_EARTH).fit(frame)
    assert model.labels_.tolist() == LABELS
    for rows in frame, OSLO, pd.DataFrame({"longitude": LON, "latitude": LAT}):
        assert model.predict(rows).tolist() == LABELS


def test_values_settle_the_order_of_x_and_y():
    frame = pd.DataFrame({"X": np.add(LON, 100), "Y": LAT})
    assert dbscan(frame, 100, **ON_EARTH)[1].tolist() == LABELS


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32632", "EPSG:3857"])
def test_geopandas_points_are_read_through_their_crs(crs):
    geopandas = pytest.importorskip("geopandas")
    series = geopandas.GeoSeries.from_xy(LON, LAT, crs="EPSG:4326").to_crs(crs)
    wrap = pytest.importorskip("shapely")
    wrapped = [wrap.MultiPoint([series[0]]), wrap.GeometryCollection([series[1]]), *series[2:]]
    frame = geopandas.GeoDataFrame({"lat": 0, "lon": 0, "geometry": series})
    for points in series, frame, geopandas.GeoSeries(wrapped, crs=crs):
        model = DBSCAN(100, **ON_EARTH).fit(points)
        assert model.labels_.tolist() == model.predict(points).tolist() == LABELS
        assert_allclose(model.components_, OSLO[:2], atol=1e-9)


def test_bad_geometry_is_named():
    read = pytest.importorskip("geopandas").GeoSeries.from_wkt
    for second, crs, cause in [
        ("POINT (1 1)", None, "no CRS"),
        ("LINESTRING (0 0, 1 1)", 4326, "row 1 of X holds a LineString"),
        ("MULTIPOINT (0 0, 1 1)", 4326, "row 1 of X holds a MultiPoint"),
        ("POINT EMPTY", 4326, "row 1 of X holds no geometry"),
        (None, 4326, "row 1 of X holds no geometry"),
    ]:
        with pytest.raises(ValueError, match=cause):
            dbscan(read(["POINT (0 0)", second], crs=crs), 100, **ON_EARTH)
    with pytest.raises(ValueError, match='geometries: pass metric="latlon"'):
        dbscan(read(["POINT (0 0)"], crs=4326))


@pytest.mark.parametrize(
    ("X", "eps", "cause"),
    [
        (OSLO, "50 furlongs", "'eps'.*km, ft.*'50 furlongs'"),
        (OSLO, "0m", "'eps'.*above 0"),
        (OSLO, "50", "'eps'"),
        ([[0, 0], [-122.4, 37.8]], 50, "row 1 of X has the latitude -122.4"),
        ([[0, -9999]], 50, "row 0 of X has the longitude -9999"),
        ([[0, 0, 0]], 50, "latlon needs 2 columns"),
        (pd.DataFrame({"x": LON, "y": LAT}), 50, "column 'x' usually holds longitudes"),
        (pd.DataFrame({"lat1": LAT, "lon1": LON, "lat2": LAT, "lon2": LON}), 50, "'lat2'"),
        (pd.DataFrame({"lat": [60, None], "lon": [1, 2]}), 50, "NaN.*row 1"),
    ],
)
def test_bad_input_is_named(X, eps, cause):
    with pytest.raises(ValueError, match=cause):
        dbscan(X, eps, **ON_EARTH)


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_other_metrics_take_no_unit(metric):
    with pytest.raises(ValueError, match='only metric="latlon"'):
        dbscan(OSLO, "50m", metric=metric)
