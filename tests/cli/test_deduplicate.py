"""`gpudbscan deduplicate`."""

import json
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpudbscan import deduplicate

from .support import CLOUD, MOONS, needs, require_lazrs

SHOPS = "name,lat,lon\n=a,50,8.000\nb,,\nc,50,8.0001\n007,51.0,8\n"


def test_each_row_gets_keep_and_original(run):
    out, err = run("deduplicate moons.csv --eps 0.2")
    keep, original = deduplicate(MOONS, 0.2)
    assert out.split() == ["keep,original", *map("{:d},{}".format, keep.tolist(), original)]
    assert f"{keep.sum()} rows to keep, {(~keep).sum()} near-duplicates" in err


def test_rows_are_counted_and_written_as_the_files_have_them(run):
    Path("shops.csv").write_text(SHOPS)
    line = "deduplicate shops.csv --latlon --eps 20m --missing noise"
    assert run(line).out.split()[1:] == ["1,0", "1,-1", "0,0", "1,3"]
    assert run(f"{line} --drop").out == "name,lat,lon\n'=a,50,8.000\nb,,\n007,51.0,8\n"
    Path("old.csv").write_text("lon,lat\nNA,NA\n8,51\n")
    assert run(f"{line} --against old.csv").out.split()[1:] == ["1,2", "1,-1", "0,2", "0,1"]


def test_a_daily_update_of_embeddings(run):
    vectors = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    frame = pd.DataFrame({"text": list(map(str, range(60))), "vector": list(vectors)})
    frame[:30].to_parquet("monday.parquet")
    frame[30:].to_parquet("tuesday.parquet", index=True)
    line = "deduplicate --metric cosine --eps 0.1 --drop"
    run(f"{line} monday.parquet -o first.parquet")
    run(f"{line} tuesday.parquet --against first.parquet -o second.parquet")
    kept = pd.concat(map(pd.read_parquet, ["first.parquet", "second.parquet"]))
    keep = deduplicate(vectors, 0.1, metric="cosine").keep
    assert kept["text"].tolist() == frame["text"][keep].tolist()
    assert_array_equal(np.stack(kept["vector"]), vectors[keep])


@needs("laspy")
def test_a_cloud_is_marked_or_thinned(run):
    import laspy

    np.save("cloud.npy", CLOUD)
    run("deduplicate cloud.npy --eps 2 -o marked.las")
    keep, original = deduplicate(CLOUD, 2)
    scan = laspy.read("marked.las")
    assert_array_equal([scan["keep"], scan["original"]], [keep, original])
    run("deduplicate marked.las --eps 2.01 --drop -o thin.parquet")
    thin = pd.read_parquet("thin.parquet")[["x", "y", "z"]]
    np.testing.assert_allclose(thin, CLOUD[deduplicate(CLOUD, 2.01).keep], atol=1e-6)


@needs("openpyxl", "python_calamine")
def test_a_sheet_loses_its_duplicates_in_a_format_with_types(run):
    frame = pd.DataFrame({"name": [*"abc"], "x": [0.5, 0.6, 9.5], "y": 1.5})
    frame.to_excel("shops.xlsx", index=False)
    run("deduplicate shops.xlsx --eps 1 --drop -o thin.parquet")
    assert pd.read_parquet("thin.parquet").values.tolist() == frame.values[::2].tolist()


KEEP = deduplicate(CLOUD, 2).keep


@needs("laspy")
@pytest.mark.parametrize(("form", "ending"), [(1, "las"), (3, "laz"), (7, "las"), (7, "laz")])
def test_a_thinned_scan_has_the_same_records_and_a_true_header(run, form, ending):
    import laspy

    if ending == "laz":
        require_lazrs()
    scan = laspy.create(point_format=form)
    if form == 7:
        scan.add_extra_dim(laspy.ExtraBytesParams("height", "f4"))
        scan.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("LAStools", 30), laspy.VLR("ours", 1)])
    scan.header.scales = [0.25] * 3
    scan.x, scan.y, scan.z = CLOUD.T
    scan.gps_time, scan.return_number = np.arange(300), np.arange(300) % 3 + 1
    scan.write(f"scan.{ending}")
    run(f"deduplicate scan.{ending} --eps 2 --drop -o thin.{ending}")
    thin = laspy.read(f"thin.{ending}")
    assert_array_equal(thin.points.array, scan.points.array[KEEP])
    assert [record.user_id for record in thin.evlrs or []] == ["ours"] * (form == 7)
    assert len(thin.vlrs) == len(scan.vlrs)
    assert_array_equal(thin.header.mins, CLOUD[KEEP].min(axis=0))
    assert_array_equal(thin.header.maxs, CLOUD[KEEP].max(axis=0))
    returns = np.bincount(np.flatnonzero(KEEP) % 3)
    assert_array_equal(thin.header.number_of_points_by_return[:3], returns)
    older_count = struct.unpack_from("<I", Path(f"thin.{ending}").read_bytes(), 107)[0]
    assert older_count == (0 if form == 7 else KEEP.sum())


@needs("plyfile")
def test_a_ply_cloud_is_thinned_but_a_mesh_is_not(run):
    from plyfile import PlyData, PlyElement

    vertices = np.rec.fromarrays([*CLOUD.T, np.arange(300, dtype="u2")], names="x,y,z,quality")
    camera = np.array([(20, 15)], [("viewportx", "i4"), ("viewporty", "i4")])
    faces = np.array([([0, 1, 2],)], [("vertex_indices", "i4", 3)])
    for name, count in ("cloud.ply", 0), ("mesh.ply", 1):
        parts = {"vertex": vertices, "face": faces[:count], "camera": camera}
        PlyData([*map(PlyElement.describe, parts.values(), parts)], comments=["ours"]).write(name)
    run("deduplicate cloud.ply --eps 2 --drop -o thin.ply")
    thin = PlyData.read("thin.ply")
    assert_array_equal(thin["vertex"].data, vertices[KEEP])
    assert (thin.comments, thin["camera"].data.tolist()) == (["ours"], [(KEEP.sum(), 1)])
    assert "each face" in run("deduplicate mesh.ply --eps 2 --drop -o thin.ply", status=2).err


@needs("pyogrio", "shapely")
def test_thinned_layers_keep_their_fields_and_ids(run):
    import pyogrio

    Path("shops.csv").write_text(SHOPS.replace("b,,\n", ""))
    for ending in "gpkg", "geojson":
        run(f"cluster shops.csv --latlon --eps 20m -o shops.{ending}")
        run(f"deduplicate shops.{ending} --eps 20m --drop -o thin.{ending}")
    meta, whole = pyogrio.read_arrow("shops.gpkg", return_fids=True)
    thin_meta, thin = pyogrio.read_arrow("thin.gpkg", return_fids=True)
    assert (thin, thin_meta["crs"]) == (whole.take([0, 2]), meta["crs"])
    whole, thin = (json.loads(Path(f"{name}.geojson").read_text()) for name in ("shops", "thin"))
    assert thin["features"] == whole["features"][::2]


@needs("laspy", "plyfile", "pyogrio", "shapely")
@pytest.mark.parametrize("ending", ["las", "laz", "ply", "gpkg", "geojson"])
def test_other_formats_are_thinned_even_to_nothing(run, ending):
    if ending == "laz":
        require_lazrs()
    np.save("cloud.npy", CLOUD)
    np.savetxt("cloud.csv", CLOUD, delimiter=",", header="x,y,z", comments="")
    for source in "cloud.npy", "cloud.csv":
        err = run(f"deduplicate {source} --eps 2 --drop -o thin.{ending}").err
        assert len({*err.splitlines()}) == err.count("\n")
        run(f"deduplicate thin.{ending} --eps 0.01 --metric euclidean --drop -o back.parquet")
        assert len(pd.read_parquet("back.parquet")) == KEEP.sum()
        run(f"deduplicate {source} --eps 2 --against {source} --drop -o none.{ending}")
    rest = f"--metric euclidean --drop -o none.{ending}"
    run(f"deduplicate thin.{ending} --eps 2 --against thin.{ending} {rest}")
    assert "has no rows" in run(f"deduplicate none.{ending} --eps 2", status=2).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "give --eps"),
        ("--eps auto", "give --eps"),
        ("--eps 1 --drop -o thin.pcd", "-o cannot write thin.pcd"),
        ("--eps 1 --against other.csv -o other.csv", "other.csv is an input"),
        ("--eps 1 --against other.csv", "other.csv: its columns or their units differ"),
    ],
)
def test_mistakes_are_refused(run, options, message):
    Path("other.csv").write_text("y,x\n0.5,1.5\n")
    assert message in run(f"deduplicate moons.csv {options}", status=2).err
