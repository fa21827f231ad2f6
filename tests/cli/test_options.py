"""The options that stand for the library's parameters, and --summary."""

import datetime
import json
from pathlib import Path

import numpy as np
import pytest

import gpudbscan

from .support import CLOUD, MOONS, expected, labels_in

pl = pytest.importorskip("polars")

LINE = "x\n" + "".join(
    f"{x}\n" for x in [0.5, 1.5, 10.5, 11.5, 12.5, 20.5, 21.5, 22.5, 23.5, 99.75]
)


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ("--min-cluster-size 3", [-1, -1, 0, 0, 0, 1, 1, 1, 1, -1]),
        ("--max-cluster-size 3", [0, 0, 1, 1, 1, -1, -1, -1, -1, -1]),
        ("--numbering size", [2, 2, 1, 1, 1, 0, 0, 0, 0, -1]),
        ("--boxsize 100", [0, 0, 1, 1, 1, 2, 2, 2, 2, 0]),
    ],
)
def test_sizes_and_boxes(run, options, labels):
    Path("t.csv").write_text(LINE)
    assert labels_in(run(f"cluster t.csv --eps 1 --min-samples 2 {options}").out) == labels


def test_a_box_has_a_length_for_each_column(run):
    Path("t.csv").write_text("x,y\n0.25,0.25\n9.75,0.25\n0.25,9.75\n")
    assert labels_in(run("cluster t.csv --eps 1 --min-samples 2 --boxsize 10,20").out) == [0, 0, -1]


TIMES = {
    "seconds": (["0", "1800", "3601"], "1800"),
    "nanoseconds": ([str(1_700_000_000 * 10**9 + step) for step in (0, 2, 5)], "2"),
    "ISO": (["2024-03-01", "2024-03-01 00:30", "2024-03-01T01:00:00.001"], "30min"),
    "zones": (
        ["2024-03-01T00:00:00Z", "2024-03-01 02:30+02:00", "2024-03-01 00:30:00 -0500"],
        "1h",
    ),
    "fine": ([f"2024-03-01 00:00:00.00000000{k}" for k in (1, 3, 6)], "2ns"),
    "slashes": (["2024/03/04", "2024/3/5", "2024/03/06 00:00:01"], "1d"),
    "dots": (["2024.03.04", "2024.03.05", "2024.03.07"], "1d"),
    "day first": (["01/03/2024", "02/03/2024", "02/04/2024"], "1d --time-format %d/%m/%Y"),
    "digits": (["20240229", "20240301", "20240303"], "1d --time-format %Y%m%d"),
}


def save_times(times, name="t.csv"):
    Path(name).write_text("x,y,t\n" + "".join(f"0.5,1.5,{time}\n" for time in times))


@pytest.mark.parametrize("kind", TIMES)
def test_neighbours_are_near_in_time_too(run, kind):
    times, within = TIMES[kind]
    save_times([*times, ""])
    out, err = run(
        f"cluster t.csv --eps 1 --min-samples 2 --missing noise --time t --time-eps {within}"
    )
    assert labels_in(out) == [0, 0, -1, -1]
    assert "columns: x, y; time: t" in err


def test_typed_times_in_a_batch(run):
    moments = [datetime.datetime(2024, 3, 1, hour, tzinfo=datetime.UTC) for hour in (1, 2, 4)]
    pl.DataFrame({"x": 0.5, "y": 1.5, "t": moments}).write_parquet("a.parquet")
    save_times(moments[::-1], "b.csv")
    run("cluster a.parquet b.csv --eps 1 --min-samples 2 --time t --time-eps 1h -o out")
    assert [labels_in(Path(f"out/{k}.csv").read_text()) for k in "ab"] == [[0, 0, -1], [-1, 0, 0]]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024", "02/02/2024"], "--time-format"),
        (["01-02-03", "01-02-04"], "--time-format"),
        (["2024-03-01", "2024-02-30"], "(line 3), column t: cannot read '2024-02-30'"),
        (["2024-03-01 10:00Z", "2024-03-01 10:00"], "no time zone"),
    ],
)
def test_dates_are_not_guessed(refusal, times, message):
    save_times(times)
    assert message in refusal("cluster t.csv --eps 1 --time t --time-eps 1d")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--time x", "go together"),
        ("--time-format %Y", "needs --time"),
        ("--latlon --metric cosine", "takes no --metric"),
        ("--latitude x", "needs --latlon"),
        ("--p 3", "needs --metric minkowski"),
        ("--time-eps 1", "go together"),
        ("--time x --time-eps soon", "--time-eps must be"),
        ("--min-cluster-size 0", "--min-cluster-size must be"),
        ("--min-cluster-size 9 --max-cluster-size 3", "--max-cluster-size must be at least"),
        ("--boxsize wide", "not a length"),
        ("--n-clusters 2 --eps auto", "--n-clusters takes no --eps"),
        ("--n-clusters 0", "--n-clusters must be"),
        ("--hdbscan --eps 1", "takes no --eps"),
        ("--summary s.las", "--summary cannot write"),
        ("--summary a.csv -o a.csv", "same file"),
        ("--summary moons.csv", "is an input"),
        ("--summary s.csv --metric precomputed", "needs points"),
    ],
)
def test_options_are_checked_before_the_file_is_read(refusal, options, message):
    assert message in refusal(f"cluster moons.csv {options}")


def test_hdbscan(run):
    labels = gpudbscan.HDBSCAN(20, 4).fit(MOONS).labels_.tolist()
    options = "--hdbscan --min-cluster-size 20 --min-samples 4"
    assert labels_in(run(f"cluster moons.csv {options} --summary s.csv").out) == labels
    assert pl.read_csv("s.csv")["size"].to_list() == [labels.count(0), labels.count(1)]
    rows = {"x": [*MOONS[:, 0], 0], "y": [*MOONS[:, 1], 0], "g": ["many"] * 300 + ["few"]}
    pl.DataFrame(rows, strict=False).write_csv("t.csv")
    assert labels_in(run(f"cluster t.csv {options} --group g").out) == [*labels, -1]


@pytest.mark.parametrize("name", ["s.csv", "s.parquet"])
def test_the_summary_is_the_librarys(run, name):
    run(f"cluster moons.csv --eps 0.1 --summary {name}")
    wanted = gpudbscan.summarize(pl.DataFrame(MOONS, ["x", "y"]), expected(MOONS, 0.1)).to_dict()
    found = pl.read_csv(name) if name == "s.csv" else pl.read_parquet(name)
    assert found.to_dict(as_series=False) == {k: values.tolist() for k, values in wanted.items()}


def test_the_summary_speaks_of_the_files_rows_and_groups(run):
    start = 1_700_000_000 * 10**9
    rows = [("b", "", 9), ("=a", 0.5, 1), ("b", 4.5, 1), ("b", 5.5, 3)]
    Path("t.csv").write_text("g,x,ns,w\n" + "".join(f"{g},{x},{start},{w}\n" for g, x, w in rows))
    run(
        "cluster t.csv --eps 1 --min-samples 1 --group g --weight w --missing noise --summary s.csv"
    )
    names = "group", "label", "size", "weight", "representative", "center_x", "low_ns"
    found = pl.read_csv("s.csv").select(names).rows()
    assert found == [("'=a", 0, 1, 1, 1, 0.5, start), ("b", 0, 2, 4, 3, 5.25, start)]


def test_a_batch_has_one_summary(run):
    Path("few.csv").write_text("x,y\n0.5,1.5\n")
    Path("copy.csv").write_text(Path("moons.csv").read_text())
    run("cluster moons.csv few.csv copy.csv --eps 0.1 -o out --summary s.csv")
    count = max(expected(MOONS, 0.1)) + 1
    wanted = [(file, label) for file in ("moons.csv", "copy.csv") for label in range(count)]
    assert pl.read_csv("s.csv").select("file", "label").rows() == wanted


def test_outlines_on_the_earth_have_the_longitude_first(run):
    Path("t.csv").write_text("lat,lon\n60,10.75\n60,10.751\n60.001,10.75\n0,0\n")
    run("cluster t.csv --latlon --eps 1km --min-samples 3 --summary s.geojson")
    (feature,) = json.loads(Path("s.geojson").read_text())["features"]
    assert (feature["properties"]["size"], feature["properties"]["low_lat"]) == (3, 60)
    corners = set(map(tuple, feature["geometry"]["coordinates"][0]))
    assert corners == {(10.75, 60), (10.751, 60), (10.75, 60.001)}


def test_outlines_of_a_cloud_are_seen_from_above_in_degrees(run):
    geopandas = pytest.importorskip("geopandas")
    shapely = pytest.importorskip("shapely")
    points = geopandas.points_from_xy(*(CLOUD + np.array([5e5, 5e6, 0])).T, crs=32633)
    geopandas.GeoDataFrame(geometry=points).to_file("a.gpkg")
    run("cluster a.gpkg --columns x,y,z --eps 1.6 --summary s.geojson")
    outlines, labels = geopandas.read_file("s.geojson"), np.array(expected(CLOUD, 1.6))
    assert (outlines.crs.to_epsg(), len(outlines)) == (4326, labels.max() + 1)
    assert "center_z" in outlines
    own = outlines.geometry.values[labels[labels >= 0]]
    assert (shapely.distance(own, points[labels >= 0].to_crs(4326)) < 1e-12).all()


def test_a_summary_of_embeddings_has_no_boxes(run):
    np.save("wide.npy", np.eye(64).repeat(5, axis=0))
    run("cluster wide.npy --metric cosine --eps 0.1 --summary clusters.csv")
    names = Path("clusters.csv").read_text().split()[0].split(",")
    assert [name for name in names if "_" in name] == [f"center_{k}" for k in range(64)]
