"""Map layers are clustered through their CRS, and keep it and their attributes."""

import contextlib
import datetime
import json
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from tests.cli.support import MOONS, expected, labels_in, posix

pl = pytest.importorskip("polars")
geopandas = pytest.importorskip("geopandas")
pyogrio = pytest.importorskip("pyogrio")
shapely = pytest.importorskip("shapely")

DEGREES, METRES = MOONS / 100 + (10.75, 60), MOONS * 1000 + (5e5, 5e6)
ON_THE_SPHERE = expected(np.radians(DEGREES[:, ::-1]), 80 / 6_371_008.8, metric="haversine")
ON_THE_MAP = expected(METRES, 100)
KINDS = ["a.geojson", "a.gpkg", "a.shp", "a.shp.zip"]
ATTRIBUTES = {
    "code": [f"{k:05}" for k in range(300)],
    "long_id": [None, *range(2**53 + 1, 2**53 + 300)],
    "name": ["Zürich", None, "=1+1"] * 100,
    "share": np.linspace(0, 1, 300).round(3).tolist(),
}


def save(name, X=DEGREES, crs=4326, **options):
    frame = pl.DataFrame(ATTRIBUTES).to_pandas(use_pyarrow_extension_array=True)
    frame["long_id"] = frame["long_id"].astype("Int64")
    geopandas.GeoDataFrame(frame, geometry=shapely.points(X), crs=crs).to_file(name, **options)


def save_features(features, **members):
    features = [{"type": "Feature", "properties": {}} | feature for feature in features]
    collection = {"type": "FeatureCollection", **members, "features": features}
    Path("a.geojson").write_text(json.dumps(collection))


def point(x, y):
    return {"geometry": {"type": "Point", "coordinates": [x, y]}}


@pytest.mark.parametrize("name", KINDS)
def test_a_layer_in_degrees_is_geographic(run, name):
    save(name)
    assert labels_in(run(f"cluster {name} --eps 80m").out) == ON_THE_SPHERE
    assert "takes a unit" in run(f"cluster {name} --eps 0.001", status=2).err
    assert labels_in(run(f"cluster {name} --eps 0.001 --metric euclidean").out) == ON_THE_MAP


@pytest.mark.parametrize("name", KINDS[:3])
def test_a_projected_layer_is_clustered_on_its_map(run, name):
    save(name, METRES, 32633)
    for eps in "100", "0.1km":
        assert labels_in(run(f"cluster {name} --eps {eps}").out) == ON_THE_MAP


def test_latlon_measures_a_projected_layer_on_the_sphere(run):
    save("a.gpkg")
    geopandas.read_file("a.gpkg").to_crs(3857).to_file("b.gpkg")
    assert labels_in(run("cluster b.gpkg --latlon --eps 80m").out) == ON_THE_SPHERE
    assert "Mercator" in run("cluster b.gpkg --eps 80m").err


@pytest.mark.parametrize("out", ["b.geojson", "b.gpkg", "b.parquet"])
@pytest.mark.parametrize("name", KINDS[:3])
def test_attributes_and_crs_are_kept(run, name, out):
    save(name, METRES, 32633)
    run(f"cluster {name} --eps 100 -o {out} {'--keep-columns' * ('parquet' in out)}")
    if "parquet" in out:
        after, table = geopandas.read_parquet(out), pl.read_parquet(out, columns=[*ATTRIBUTES])
        assert table.to_dict(as_series=False) == ATTRIBUTES
    else:
        after, table = geopandas.read_file(out), pyogrio.read_arrow(out, columns=[*ATTRIBUTES])[1]
        assert table.select([*ATTRIBUTES]).to_pydict() == ATTRIBUTES
    assert list(after.columns) == [*ATTRIBUTES, "label", "geometry"]
    code = 4326 if out == "b.geojson" else 32633
    assert (after["label"].tolist(), after.crs.to_epsg()) == (ON_THE_MAP, code)
    assert after.geometry.geom_equals_exact(
        geopandas.read_file(name).geometry.to_crs(code), 0
    ).all()
    assert out != "b.geojson" or "crs" not in json.loads(Path(out).read_bytes())


UNEVEN = [
    {"when": "2024-03-01T10:00+02:00", "tags": ["a", 1], "mixed": 1, "n": 1, "long": 2**53 + 1},
    {"mixed": "a", "Mixed": True, "n": 0.1 + 0.2, "long": 0.5, "huge": 2**70, "label": "\ud83d"},
]


def test_geojson_comes_back_as_it_was_written(run):
    features = [point(73.43200000000002, 1) | {"id": 3, "properties": own} for own in UNEVEN]
    save_features([features[0] | {"title": "a"}, features[1]], license="CC0")
    run("cluster a.geojson --eps 1m --min-samples 2 -o b.geojson")
    after = json.loads(Path("b.geojson").read_text())
    assert [feature["properties"].pop("label_1") for feature in after["features"]] == [0, 0]
    assert json.dumps(after) == Path("a.geojson").read_text()


def test_uneven_properties_become_columns_without_loss(run):
    save_features([point(1, 2) | {"id": 3, "properties": own} for own in UNEVEN])
    run("cluster a.geojson --eps 1m -o b.gpkg")
    after = pyogrio.read_arrow("b.gpkg")[1].to_pydict()
    assert (after["id"], after["mixed"], after["n"]) == ([3, 3], ["1", "a"], [1, 0.1 + 0.2])
    assert (after["long"], after["huge"]) == ([str(2**53 + 1), "0.5"], [None, str(2**70)])
    assert (after["tags"][0], after["Mixed_1"]) == ('["a", 1]', [None, True])


def test_geojson_keeps_every_digit_of_a_table(run):
    Path("t.csv").write_text("lat,lon\n10.100000000000001,73.43200000000002\n")
    run("cluster t.csv --latlon --eps 1m -o b.geojson")
    (feature,) = json.loads(Path("b.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"] == [73.43200000000002, 10.100000000000001]
    assert feature["properties"]["lat"] == 10.100000000000001


def test_geojson_has_degrees_and_heights_in_metres(run):
    points = shapely.points([[4e5, 3e5, 100]])
    geopandas.GeoDataFrame(geometry=points, crs="EPSG:2991+6360").to_file("a.gpkg")
    Path("t.csv").write_text("lat,lon\n10.5,350.5\n")
    for line, place in ("a.gpkg", [-120.5, 44.45, 30.48]), ("t.csv --latlon", [-9.5, 10.5]):
        run(f"cluster {line} --eps 1m -o b.geojson")
        (feature,) = json.loads(Path("b.geojson").read_text())["features"]
        assert feature["geometry"]["coordinates"] == pytest.approx(place, abs=0.01)


@pytest.mark.parametrize("crs", [4326, 32660])
@pytest.mark.parametrize("count", [2, 4])
def test_outlines_are_cut_at_the_date_line(run, crs, count):
    corners = shapely.points([[179.9, 10], [-179.9, 10.1], [-179.9, 10], [179.9, 10.1]][:count])
    geopandas.GeoDataFrame(geometry=corners, crs=4326).to_crs(crs).to_file("a.gpkg")
    run("cluster a.gpkg --eps 30km --min-samples 2 --summary s.geojson")
    (outline,) = geopandas.read_file("s.geojson").geometry
    sides = sorted(piece.bounds[::2] for piece in outline.geoms)
    np.testing.assert_allclose(sides, [[-180, -179.9], [179.9, 180]])
    assert count == 2 or all(piece.exterior.is_ccw for piece in outline.geoms)


def test_a_local_grid_in_geojson_stays_as_it_is(run):
    save_features([point(5e5, 5e6)])
    results = "-o b.geojson --summary s.geojson"
    run(f"cluster a.geojson --metric euclidean --eps 1 --min-samples 1 {results}")
    for name in "b.geojson", "s.geojson":
        (feature,) = json.loads(Path(name).read_text())["features"]
        assert feature["geometry"]["coordinates"] == [5e5, 5e6]


def test_features_may_follow_one_another(run):
    Path("a.geojson").write_text(f"{json.dumps({'type': 'Feature'} | point(1, 2))}\n" * 2)
    assert labels_in(run("cluster a.geojson --eps 1m --min-samples 2").out) == [0, 0]


@pytest.mark.parametrize(("zone", "ending"), [(None, ""), ("UTC", "Z"), ("Asia/Kolkata", "+05:30")])
def test_a_geopackage_keeps_local_times(run, zone, ending):
    moment = pl.Series([datetime.datetime(2024, 3, 1, 10)]).dt.replace_time_zone(zone)
    pl.DataFrame({"x": [0.5], "y": [1.5], "at": moment}).write_parquet("t.parquet")
    run("cluster t.parquet --eps 1 -o a.gpkg")
    run("cluster a.gpkg --eps 1 --time at --time-eps 1h -o b.gpkg")
    with contextlib.closing(sqlite3.connect("b.gpkg")) as database:
        assert database.execute("select at from b").fetchone() == (f"2024-03-01T10:00:00{ending}",)
        assert '"at" DATETIME' in str(database.execute("select sql from sqlite_master").fetchall())
    run("cluster b.gpkg --eps 1 --keep-columns -o b.parquet")
    as_text = f"2024-03-01T10:00:00{ending}" if "+" in ending else None
    assert pl.read_parquet("b.parquet")["at"][0] == (as_text or moment[0])


GEOPARQUETS = [{}, {"geometry_encoding": "geoarrow"}]
if "2.0.0" in pytest.importorskip("geopandas.io.arrow").SUPPORTED_VERSIONS:
    GEOPARQUETS.append({"schema_version": "2.0.0"})


@pytest.mark.parametrize("options", GEOPARQUETS, ids=str)
def test_a_second_geometry_is_an_attribute(run, options):
    points = geopandas.GeoSeries(shapely.points(METRES), crs=32633)
    frame = geopandas.GeoDataFrame({"home": points, "area": points.buffer(1, 1)}, geometry=points)
    frame.to_parquet("a.parquet", **options)
    for out, read in ("b.csv", pl.read_csv), ("b.gpkg", geopandas.read_file):
        run(f"cluster a.parquet --eps 100m --keep-columns -o {out}")
        assert read(out)["label"].to_list() == ON_THE_MAP
        assert len(set(read(out)["home"])) == len(set(read(out)["area"])) == 300


@pytest.mark.parametrize("encoding", ["point", "WKB"])
@pytest.mark.parametrize("axes", ["xym", "xyzm"])
def test_a_measure_is_no_height(run, axes, encoding):
    rows = [dict(zip(axes, values, strict=False)) for values in [(0, 0, 5, 7), (0, 1, 6, 90)]]
    points = pl.Series("geometry", rows, pl.Struct(dict.fromkeys(axes, pl.Float64)))
    if encoding == "WKB":
        texts = [f"POINT {axes[2:]} ({' '.join(map(str, row.values()))})" for row in rows]
        points = pl.Series("geometry", [shapely.from_wkt(text).wkb for text in texts])
    geo = {
        "primary_column": "geometry",
        "columns": {"geometry": {"encoding": encoding, "crs": None}},
    }
    points.to_frame().write_parquet("a.parquet", metadata={"geo": json.dumps(geo)})
    run("cluster a.parquet --eps 2 --min-samples 2 -o b.gpkg")
    for name in "a.parquet", "b.gpkg":
        out = run(f"cluster {name} --eps 2 --min-samples 2 --keep-columns").out
        found = pl.read_csv(out.encode())
        assert (found.select(*axes).to_dicts(), "z" in found) == (rows, "z" in axes)


@pytest.mark.parametrize("options", GEOPARQUETS, ids=str)
def test_geoparquet_of_points_is_a_layer(run, options):
    save("a.gpkg")
    before = geopandas.read_file("a.gpkg").set_index("code")
    before.to_parquet("a.parquet", **options)
    for out, read in ("b.parquet", geopandas.read_parquet), ("b.gpkg", geopandas.read_file):
        run(f"cluster a.parquet --eps 80m --keep-columns -o {out}")
        after = read(out)
        assert (after["label"].tolist(), after.crs.to_epsg()) == (ON_THE_SPHERE, 4326)
    assert geopandas.read_parquet("b.parquet").drop(columns="label").equals(before)


@pytest.mark.parametrize("options", GEOPARQUETS, ids=str)
def test_so_is_one_of_single_multipoints(run, options):
    points = shapely.multipoints(shapely.points(METRES)[:, None])
    geopandas.GeoDataFrame(geometry=points).assign(v=0.5).to_parquet("a.parquet", **options)
    assert labels_in(run("cluster a.parquet --eps 100").out) == ON_THE_MAP


def test_geoparquet_of_areas_is_a_table_that_keeps_them(run):
    areas = shapely.buffer(shapely.points(METRES), 1)
    before = geopandas.GeoDataFrame(MOONS, columns=["a", "b"], geometry=areas, crs=32633)
    before.to_parquet("a.parquet")
    run("cluster a.parquet --eps 0.1 --keep-columns -o b.parquet")
    after = geopandas.read_parquet("b.parquet")
    assert (after.pop("label").tolist(), after.crs) == (ON_THE_MAP, before.crs)
    assert after.equals(before)


def test_a_shapefile_keeps_its_text_and_long_ids(run, refusal):
    columns = {"name": ["Zürich"], "id": [2**62 + 1]}
    layer = geopandas.GeoDataFrame(columns, geometry=shapely.points([[1, 2]]), crs=4326)
    layer.to_file("a.shp", encoding="cp1252")
    line, row = "cluster a.shp --eps 1m --keep-columns", f"Zürich,{2**62 + 1},1.0,2.0,-1"
    assert row in run(line).out
    Path("a.cpg").unlink()
    assert "--encoding" in refusal(line)
    assert row in run(f"{line} --encoding cp1252").out


def test_a_crs_without_a_code_is_converted_for_geojson(run):
    save("a.gpkg", MOONS * 1000, "+proj=aeqd +lat_0=60 +lon_0=10 +datum=WGS84")
    run("cluster a.gpkg --eps 100 -o b.geojson")
    np.testing.assert_allclose(
        geopandas.read_file("b.geojson").total_bounds, [10, 60] * 2, atol=0.1
    )


@pytest.mark.parametrize("out", ["b.geojson", "b.gpkg"])
def test_a_table_becomes_a_layer(run, out):
    rows = pl.DataFrame(
        {"lat": DEGREES[:, 1], "lon": DEGREES[:, 0], "fid": 1, "Geom": "a"} | ATTRIBUTES
    )
    pl.concat([rows, rows.clear(1).with_columns(fid=pl.lit(1))]).write_csv("t.csv")
    run(f"cluster t.csv --latlon --eps 80m --missing noise -o {out}")
    after = geopandas.read_file(out)
    assert (after["label"].tolist(), after.crs.to_epsg()) == ([*ON_THE_SPHERE, -1], 4326)
    assert (after["code"][7], after["fid"][7], after.geometry[300]) == ("00007", 1, None)
    np.testing.assert_array_equal(shapely.get_coordinates(after.geometry), DEGREES)


def test_types_that_gdal_lacks_become_text(run):
    moment = datetime.datetime(2024, 3, 1, 12, 0, 0, 123456)
    columns = {"x": [0.5], "y": [1.5], "at": [moment], "day": [moment.date()], "list": [["a"]]}
    pl.DataFrame(columns).with_columns(big=pl.lit(2**64 - 1, pl.UInt64)).write_parquet("t.parquet")
    run("cluster t.parquet --columns x,y --eps 1 -o b.gpkg")
    (row,) = pyogrio.read_arrow("b.gpkg")[1].to_pylist()
    assert (row["day"], row["list"], row["big"]) == (moment.date(), '["a"]', str(2**64 - 1))
    assert datetime.datetime.fromisoformat(row["at"]) == moment


def test_a_layer_and_a_cloud_exchange_their_crs(run):
    laspy = pytest.importorskip("laspy")
    geopandas.GeoDataFrame({"n": range(300)}, geometry=shapely.points(METRES), crs=32633).to_file(
        "a.gpkg"
    )
    run("cluster a.gpkg --eps 100 -o b.las")
    assert laspy.read("b.las").header.parse_crs().to_epsg() == 32633
    run("cluster b.las --eps 100m -o c.gpkg")
    after = geopandas.read_file("c.gpkg")
    assert (after["label_1"].tolist(), after["n"][7], after.crs.to_epsg()) == (ON_THE_MAP, 7, 32633)


def test_a_crs_that_las_cannot_hold_is_refused(refusal):
    pytest.importorskip("laspy")
    geopandas.GeoDataFrame(geometry=shapely.points([[0, 0]]), crs=8857).to_file("a.gpkg")
    assert "cannot hold the CRS WGS 84 / Equal Earth" in refusal("cluster a.gpkg --eps 1 -o b.las")


def test_heights_are_kept_but_not_clustered(run):
    laspy = pytest.importorskip("laspy")
    points = shapely.points(*METRES.T, np.arange(300) * 500)
    geopandas.GeoDataFrame(geometry=points, crs=32633).to_file("a.gpkg")
    run("cluster a.gpkg --eps 100 -o b.las")
    scan = laspy.read("b.las")
    assert (scan.label.tolist(), scan.z[7]) == (ON_THE_MAP, pytest.approx(3500))


def test_one_of_several_layers_is_chosen(run, refusal):
    save("a.gpkg", layer="stops")
    save("a.gpkg", METRES, 32633, layer="trees")
    assert "it holds stops, trees; choose one with --layer" in refusal("cluster a.gpkg")
    assert labels_in(run("cluster a.gpkg --layer trees --eps 100").out) == ON_THE_MAP


def test_features_that_are_no_points(run, refusal):
    single = {"geometry": {"type": "MultiPoint", "coordinates": [[1, 2]]}}
    save_features([point(1, 2), {"geometry": None}, single])
    assert "row 2, column latitude: missing" in refusal("cluster a.geojson")
    out = run("cluster a.geojson --eps 1m --min-samples 2 --missing noise").out
    assert labels_in(out) == [0, -1, 0]
    save_features(
        [point(1, 2), {"geometry": {"type": "LineString", "coordinates": [[1, 2], [3, 4]]}}]
    )
    assert "feature 2 is a LineString" in refusal("cluster a.geojson")
    save_features([point(5e5, 5e6)])
    assert "--metric euclidean" in refusal("cluster a.geojson")
    save_features([point(1, 2), point(3, 4) | {"type": "feature"}])
    assert 'entry 2 does not have "type": "Feature"' in refusal("cluster a.geojson")
    save_features([point(1, 2)], crs={"type": "link", "properties": {"href": "a.prj"}})
    assert '"crs" has no "name"' in refusal("cluster a.geojson")
    save_features([])
    assert "no rows" in refusal("cluster a.geojson")


@pytest.mark.parametrize("name", [*KINDS, "a.dbf", "a.shx"])
def test_a_truncated_layer_takes_one_line(refusal, name):
    save(layer := name if name in KINDS else "a.shp")
    whole = Path(name).read_bytes()
    for length in 110, len(whole) // 2, len(whole) - 110, len(whole) - 4:
        Path(name).write_bytes(whole[:length])
        assert f"cannot read {layer}" in refusal(f"cluster {layer} --eps 80m --missing noise")


@posix  # Windows allows neither ? nor : in a name.
def test_a_name_is_not_taken_for_an_address(run, refusal):
    save("b.gpkg")
    for name in "a#b?c.gpkg", "zip:b.gpkg", "a!b.gpkg":
        Path(name).write_bytes(Path("b.gpkg").read_bytes())
        if "!" in name:
            assert "rename it" in refusal(f"cluster {name} --eps 80m")
        else:
            assert labels_in(run(f"cluster {name} --eps 80m").out) == ON_THE_SPHERE


def test_rows_without_a_position_make_no_map(refusal):
    np.save("t.npy", np.ones((5, 4)))
    assert "rows with a position" in refusal("cluster t.npy --eps 1 -o b.geojson")


def test_a_missing_library_is_named(refusal, without):
    save("a.gpkg")
    without("pyogrio")
    for line in "a.gpkg", "moons.csv -o b.gpkg":
        assert 'pip install ".[layers]"' in refusal(f"cluster {line}")
