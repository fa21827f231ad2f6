"""Point clouds give the labels of their x, y and z, and come back whole."""

import gzip
import os
import struct
from pathlib import Path

import numpy as np
import pytest

from tests.cli.support import CLOUD, expected, labels_in, require_lazrs

pl = pytest.importorskip("polars")
laspy = pytest.importorskip("laspy")
plyfile = pytest.importorskip("plyfile")
pypcd4 = pytest.importorskip("pypcd4")
pyproj = pytest.importorskip("pyproj")

LABELS = expected(CLOUD, 1.6)
INTENSITY = np.arange(len(CLOUD), dtype=np.uint16) * 7
UTM = np.array([5e5, 5e6, 0])


def save_las(name, X=CLOUD + UTM, version="1.4", form=6, crs=32633, extra="height"):
    if name.endswith(".laz"):
        require_lazrs()
    header = laspy.LasHeader(version=version, point_format=form)
    header.scales, header.offsets = [1 / 1024] * 3, X[0]
    header.add_extra_dim(laspy.ExtraBytesParams(extra, "f4"))
    header.vlrs.append(laspy.VLR("survey", 7, "", b"notes"))
    if crs:
        header.add_crs(pyproj.CRS(crs))
    scan = laspy.LasData(header)
    scan.x, scan.y, scan.z = X.T
    scan.intensity, scan.classification, scan[extra] = INTENSITY, INTENSITY % 9, X[:, 2]
    if version == "1.4":
        scan.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("survey", 8, "", b"more notes")])
    scan.write(name)


def save_ply(name, **options):
    vertices = np.rec.fromarrays([INTENSITY, *CLOUD.T.astype("f4")], names="intensity,x,y,z")
    faces = np.array([([0, 1, 2],)], [("vertex_indices", "i4", 3)])
    describe = plyfile.PlyElement.describe
    elements = [describe(vertices, "vertex", comments=["in metres"]), describe(faces, "face")]
    plyfile.PlyData(elements, comments=["a mesh"], **options).write(name)


def save_pcd(name, encoding, X=CLOUD):
    cloud = pypcd4.PointCloud.from_xyzi_points(np.column_stack([X, INTENSITY]))
    cloud.save(name, pypcd4.Encoding(encoding))


def save_floats(name, others):
    np.column_stack([CLOUD, *[INTENSITY] * others]).astype("<f4").tofile(name)


SAVERS = {
    "1.4.las": save_las,
    "1.2.las": lambda name: save_las(name, version="1.2", form=3),
    "1.4.laz": save_las,
    "1.2.laz": lambda name: save_las(name, version="1.2", form=1, crs=None),
    "text.ply": lambda name: save_ply(name, text=True),
    "little.ply": lambda name: save_ply(name, byte_order="<"),
    "big.ply": lambda name: save_ply(name, byte_order=">"),
    "text.pcd": lambda name: save_pcd(name, "ascii"),
    "binary.pcd": lambda name: save_pcd(name, "binary"),
    "compressed.pcd": lambda name: save_pcd(name, "binary_compressed"),
    "kitti.bin": lambda name: save_floats(name, 1),
    "nuscenes.pcd.bin": lambda name: save_floats(name, 2),
}


@pytest.mark.parametrize("name", SAVERS)
def test_x_y_and_z_are_clustered(run, name):
    SAVERS[name](name)
    out, err = run(f"cluster {name} --eps 1.6")
    assert labels_in(out) == LABELS
    assert "columns: x, y, z; not used: intensity" in err
    Path(f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes()))
    run(f"cluster {name}.gz --eps 1.6 --columns x,y --keep-columns -o out.parquet")
    rows = pl.read_parquet("out.parquet")
    assert rows["label"].to_list() == expected(CLOUD[:, :2], 1.6)
    assert rows["intensity"].to_list() == INTENSITY.tolist()


@pytest.mark.parametrize("name", SAVERS)
def test_a_truncated_cloud_takes_one_line(refusal, name):
    SAVERS[name](name)
    whole = Path(name).read_bytes()
    for length in 121, len(whole) // 2 + 1, len(whole) - 121:
        Path(name).write_bytes(whole[:length])
        assert f"cannot read {name}" in refusal(f"cluster {name} --eps 1.6 -o out.csv")
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("count", [301, 4_000_000_000])
@pytest.mark.parametrize("name", [name for name in SAVERS if not name.endswith(".bin")])
def test_a_header_that_claims_too_much_is_refused(refusal, name, count):
    SAVERS[name](name)
    content = bytearray(Path(name).read_bytes())
    if name.startswith("1."):
        struct.pack_into(*(("<Q", content, 247) if "1.4" in name else ("<I", content, 107)), count)
    for word in b"vertex", b"POINTS":
        content = content.replace(word + b" 300", b"%s %d" % (word, count))
    Path(name).write_bytes(content)
    assert f"cannot read {name}" in refusal(f"cluster {name} --eps 1.6")


@pytest.mark.parametrize("place", [100, 243])
def test_impossible_counts_of_header_records_are_refused(refusal, place):
    save_las("a.las")
    struct.pack_into("<I", content := bytearray(Path("a.las").read_bytes()), place, 2**32 - 1)
    Path("a.las").write_bytes(content)
    assert "claims 4,294,967,295" in refusal("cluster a.las --eps 1.6")


@pytest.mark.parametrize(
    ("name", "out"), [("1.4.las", "a.laz"), ("1.4.laz", "a.las"), ("1.2.las", "a.las")]
)
def test_las_comes_back_whole(run, monkeypatch, name, out):
    if out.endswith(".laz"):
        require_lazrs()
    for module in "las", "las_writing":
        monkeypatch.setattr(f"gpudbscan._cli.formats.{module}._BLOCK_POINTS", 128)
    SAVERS[name](name)
    run(f"cluster {name} --eps 1.6 -o {out}")
    before, after = laspy.read(name), laspy.read(out)
    assert after.label.tolist() == LABELS
    assert after.header.are_points_compressed == out.endswith(".laz")
    for dimension in before.point_format.dimension_names:
        np.testing.assert_array_equal(after[dimension], before[dimension])
    np.testing.assert_array_equal(after.xyz, before.xyz)
    np.testing.assert_array_equal(after.header.maxs, before.header.maxs)
    assert (after.header.version, after.header.parse_crs().to_epsg()) == (name[:3], 32633)
    assert after.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[-1].max in (None, max(LABELS))
    records = [*after.vlrs, *(after.evlrs or [])]
    notes = [record.record_data for record in records if record.user_id == "survey"]
    assert notes == [b"notes", b"more notes"][: 1 + ("1.4" in name)]


@pytest.mark.parametrize("place", [4, 8])
def test_a_damaged_laz_index_does_not_end_the_process(refusal, place):
    save_las("a.laz", version="1.2", form=1)
    content = bytearray(Path("a.laz").read_bytes())
    (index,) = struct.unpack_from("<q", content, laspy.read("a.laz").header.offset_to_point_data)
    struct.pack_into("<I", content, index + place, 2**32 - 2**20)
    Path("a.laz").write_bytes(content)
    assert "cannot read a.laz" in refusal("cluster a.laz --eps 1.6")


def test_an_existing_label_dimension_stays(run):
    save_las("a.las", extra="label")
    assert "the new one is label_1" in run("cluster a.las --eps 1.6 -o b.las").err
    after = laspy.read("b.las")
    assert (after.label.tolist(), after.label_1.tolist()) == (CLOUD[:, 2].tolist(), LABELS)


def test_a_length_is_converted_to_the_unit_of_the_crs(run):
    save_las("feet.las", crs=2263)
    assert labels_in(run("cluster feet.las --eps 0.4877m").out) == LABELS
    save_las("unknown.las", crs=None)
    assert "plain number" in run("cluster unknown.las --eps 1.6m", status=2).err


def test_degrees_are_not_mixed_with_heights(run, refusal):
    save_las("a.las", CLOUD, crs=4326)
    assert "--latlon" in refusal("cluster a.las --eps 1.6")
    labels = expected(np.radians(CLOUD[:, 1::-1]), 170e3 / 6_371_008.8, metric="haversine")
    assert labels_in(run("cluster a.las --latlon --eps 170km").out) == labels


def test_a_mesh_keeps_its_faces(run):
    save_ply("a.ply", text=True)
    run("cluster a.ply --eps 1.6 -o b.ply")
    mesh = plyfile.PlyData.read("b.ply")
    assert (mesh.text, mesh.comments, mesh["face"][0][0].tolist()) == (True, ["a mesh"], [0, 1, 2])
    assert (mesh["vertex"]["label"].tolist(), mesh["vertex"].comments) == (LABELS, ["in metres"])
    assert mesh["vertex"]["intensity"].tolist() == INTENSITY.tolist()


def test_a_table_becomes_a_cloud(run):
    x, y, z = (CLOUD + UTM).T
    columns = {"Y": y, "X": x, "Z": z, "intensity": INTENSITY, "classification": INTENSITY + 0.5}
    pl.DataFrame(columns | {"point id": np.arange(300) + 2**60}).write_csv("t.csv")
    run("cluster t.csv --eps 1.6 --columns Y,X,Z -o t.las")
    scan = laspy.read("t.las")
    np.testing.assert_allclose(scan.xyz, CLOUD + UTM, rtol=0, atol=1e-7)
    assert (scan.label.tolist(), scan.intensity.tolist()) == (LABELS, INTENSITY.tolist())
    assert (scan.classification_1[1], int(scan.point_id[1])) == (7.5, 2**60 + 1)
    assert (
        "too long for PLY" in run("cluster t.csv --eps 1.6 --columns Y,X,Z -o t.ply", status=2).err
    )
    run("cluster moons.csv --eps 0.1 -o t.ply")
    assert plyfile.PlyData.read("t.ply")["vertex"].data.dtype.names == ("x", "y", "z", "label")


def test_text_is_not_dropped_from_a_cloud(refusal):
    Path("t.csv").write_text("name,x,y\na,0.5,1.5\nb,2.5,3.5\n")
    assert "column name holds String" in refusal("cluster t.csv --eps 1 -o t.las")
    assert sorted(os.listdir()) == ["moons.csv", "t.csv"]


def test_points_without_a_return_keep_their_place(run, refusal):
    save_pcd("a.pcd", "binary", np.vstack([[np.nan] * 3, CLOUD[1:]]))
    assert "--missing noise" in refusal("cluster a.pcd --eps 1.6")
    out = run("cluster a.pcd --eps 1.6 --missing noise").out
    assert labels_in(out) == [-1, *expected(CLOUD[1:], 1.6)]


def test_a_pcd_as_pcl_writes_it(run):
    header = "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS x y z _ rgb\n"
    header += "SIZE 4 4 4 1 4\nTYPE F F F U U\nCOUNT 1 1 1 4 1\nWIDTH 300\nHEIGHT 1\n"
    header += "VIEWPOINT 0 0 0 1 0 0 0\nPOINTS 300\nDATA binary\n"
    points = np.column_stack([CLOUD, np.zeros((300, 2))]).astype("<f4")
    Path("a.pcd").write_bytes(header.encode() + points.tobytes() + bytes(4096))
    header, *rows = run("cluster a.pcd --eps 1.6 --keep-columns").out.splitlines()
    assert (header, [int(row.split(",")[-1]) for row in rows]) == (
        "x,y,z,red,green,blue,label",
        LABELS,
    )


def test_text_named_bin_is_still_text(run):
    np.savetxt("t.bin", CLOUD)
    assert labels_in(run("cluster t.bin --eps 1.6").out) == LABELS


@pytest.mark.parametrize(
    ("library", "line"),
    [
        ("laspy", "1.4.las"),
        ("lazrs", "1.4.laz"),
        ("pypcd4", "text.pcd"),
        ("plyfile", "kitti.bin -o a.ply"),
    ],
)
def test_a_missing_library_is_named(refusal, without, library, line):
    SAVERS[line.split()[0]](line.split()[0])
    without(library)
    assert f'{library}; in the gpudbscan clone, run: pip install ".[clouds]"' in refusal(
        f"cluster {line}"
    )


def test_the_kitti_scan(run, data_dir):
    err = run("cluster --eps 0.5 --min-samples 10", data_dir / "kitti_scan.bin").err
    assert "130 clusters, 111,780 core points, 2,533 noise points" in err


THREE = np.array([[0, 0, 0], [0, 0, 1], [9, 9, 9]])
PAIR = "--eps 2 --min-samples 2"


@pytest.mark.parametrize("others", [[255, 0, 0], [0.5, 0.25, 0.125], [0, 0, 1], [7, 8, 9, 1, 2]])
@pytest.mark.parametrize("X", [np.vstack([THREE, [9, 9, 10]]), CLOUD], ids=["four", "many"])
def test_a_bin_of_another_width_is_asked_about(run, refusal, X, others):
    np.column_stack([X, np.tile(others, (len(X), 1))]).astype("<f4").tofile("a.bin")
    assert "--bin-width" in refusal(f"cluster a.bin {PAIR}")
    out = run(f"cluster a.bin {PAIR} --bin-width {3 + len(others)}").out
    assert labels_in(out) == expected(X, 2, min_samples=2)


def test_a_small_bin_without_intensities_is_asked_about(refusal):
    np.vstack([THREE, [9, 9, 20]]).astype("<f4").tofile("a.bin")
    assert "--bin-width" in refusal(f"cluster a.bin {PAIR}")


def test_a_bin_of_three_points_is_not(run):
    np.column_stack([THREE, [0.5, 0, 1]]).astype("<f4").tofile("a.bin")
    assert labels_in(run(f"cluster a.bin {PAIR}").out) == [0, 0, -1]


@pytest.mark.parametrize("name", ["a.xyz", "a.PTS", "a.xyzrgb", "a.xyzn"])
@pytest.mark.parametrize("top", ["", "3\n", "//X Y Z R G B\n"])
def test_colours_and_normals_in_text_are_not_clustered(run, name, top):
    Path(name).write_text(top + "0 0 0 255 0 0\n0 0 1 0 255 0.5\n9 9 9 0 0 255\n")
    assert labels_in(run(f"cluster {name} {PAIR}").out) == [0, 0, -1]


@pytest.mark.parametrize(
    "header",
    [
        "VERSION .5\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 3\nHEIGHT 1\nPOINTS 3",
        "# old\nCOLUMNS x y z\nPOINTS 3",
        "VERSION\t0.7\r\n\nFIELDS\tx\ty\tz\nSIZE 4 4 4\nTYPE f f f\nWIDTH 1\nHEIGHT 3",
    ],
)
@pytest.mark.parametrize("storage", ["ascii", "binary"])
def test_pcd_as_other_programs_write_it(run, header, storage):
    text, binary = b"0\t0\t0\r\n0  0 1 \n\n9 9 9\n", THREE.astype("<f4").tobytes()
    data = text if storage == "ascii" else binary
    Path("a.pcd").write_bytes(f"{header}\nDATA {storage}\n".encode() + data)
    assert labels_in(run(f"cluster a.pcd {PAIR}").out) == [0, 0, -1]


@pytest.mark.parametrize("newline", ["\n", " \n", " \r\n"])
def test_ply_with_spaces_and_accents_in_its_header(run, newline):
    lines = ["ply", "format binary_little_endian 1.0", "comment café", "element vertex 3"]
    lines += [*(f"property float {axis}" for axis in "xyz"), "end_header", ""]
    Path("a.ply").write_bytes(newline.join(lines).encode() + THREE.astype("<f4").tobytes())
    assert labels_in(run(f"cluster a.ply {PAIR}").out) == [0, 0, -1]


@pytest.mark.parametrize("kind", ["rgb F", "rgb U", "rgba U"])
def test_colours_and_normals_get_each_formats_names(run, kind):
    name, letter = kind.split()
    header = f"FIELDS x y z {name} normal_x normal_y normal_z\nSIZE {'4 ' * 7}\n"
    header += f"TYPE F F F {letter} F F F\nPOINTS 3\nDATA binary\n"
    points = np.column_stack([THREE, [0, 0, 0], np.eye(3)]).astype("<f4")
    points.view("<u4")[:, 3] = [0xFFFF0000, 0xFF80FF01, 0x00000102]  # As floats, NaN and tiny.
    colours = [(255, 0, 0), (128, 255, 1), (0, 1, 2)]
    Path("a.pcd").write_bytes(header.encode() + points.tobytes())
    table = pl.read_csv(run(f"cluster a.pcd {PAIR} --keep-columns").out.encode())
    assert table.select("red", "green", "blue").rows() == colours
    assert (table["normal_y"].to_list(), "alpha" in table) == ([0, 1, 0], name == "rgba")
    for line in "a.pcd -o b.ply", "b.ply -o c.las", "c.las -o d.ply":
        run(f"cluster {line} {PAIR}")
    scan = laspy.read("c.las")
    assert (scan.point_format.id, scan.green.tolist()) == (7, [0, 255 * 256, 256])
    for name in "b.ply", "d.ply":
        vertices = plyfile.PlyData.read(name)["vertex"].data
        assert vertices[["red", "green", "blue"]].tolist() == colours
        assert (vertices["red"].dtype, vertices["ny"].tolist()) == (np.uint8, [0, 1, 0])


@pytest.mark.parametrize("packed", ["4294934529", "16744449", "2.346397e-38"])
def test_pcd_text_has_its_colour_as_a_whole_number_or_as_a_float(run, packed):
    header = "FIELDS x y z n rgb\nTYPE F F F F F\nCOUNT 1 1 1 2 1\nPOINTS 1\nDATA ascii"
    Path("cloud.pcd").write_text(f"{header}\n1 2 3 0.5 0.5 {packed}\n")
    out = run("cluster cloud.pcd --eps 1 --keep-columns").out
    assert out.endswith(",255,128,1,-1\n")
