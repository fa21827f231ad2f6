"""Map layers are clustered through their CRS, and keep it and their attributes."""

import datetime
import json
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cli.support import MOONS, expected, labels_in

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


def save_features(features):
    features = [{"type": "Feature", "properties": {}} | feature for feature in features]
    Path("a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))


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
    assert (after["label"].tolist(), after.crs.to_epsg()) == (ON_THE_MAP, 32633)
    assert after.geometry.geom_equals_exact(geopandas.read_file(name).geometry, 0).all()


def test_geojson_comes_back_as_it_was_written(run):
    properties = {"when": "2024-03-01T10:00:00+02:00", "tags": ["a", "b"], "more": {"k": 1}}
    properties |= {"label": "old", "json": "[1]", "open": True}
    features = [
        point(*X) | {"id": 7 * k + 3, "properties": properties} for k, X in enumerate(DEGREES)
    ]
    save_features(features)
    run("cluster a.geojson --eps 80m -o b.geojson")
    after = json.loads(Path("b.geojson").read_text())["features"]
    assert [feature["properties"].pop("label_1") for feature in after] == ON_THE_SPHERE
    assert after == [{"type": "Feature"} | feature for feature in features]


def test_a_crs_that_geojson_cannot_name_is_converted(run):
    save("a.gpkg", MOONS * 1000, "+proj=aeqd +lat_0=60 +lon_0=10 +datum=WGS84")
    assert "longitude and latitude" in run("cluster a.gpkg --eps 100 -o b.geojson").err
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
    assert "only 1 of its 2 entries" in refusal("cluster a.geojson")
    save_features([])
    assert "no rows" in refusal("cluster a.geojson")


@pytest.mark.parametrize("name", [*KINDS, "a.dbf", "a.shx"])
def test_a_truncated_layer_takes_one_line(refusal, name):
    save(layer := name if name in KINDS else "a.shp")
    whole = Path(name).read_bytes()
    for length in 110, len(whole) // 2, len(whole) - 110:
        Path(name).write_bytes(whole[:length])
        assert f"cannot read {layer}" in refusal(f"cluster {layer} --eps 80m --missing noise")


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


def test_a_missing_library_is_named(refusal, monkeypatch):
    save_features([point(1, 2)])
    monkeypatch.setitem(sys.modules, "pyogrio", None)
    for line in "a.geojson", "moons.csv -o b.gpkg":
        assert 'pip install ".[layers]"' in refusal(f"cluster {line}")
