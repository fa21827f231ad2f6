"""The units and projections of LAS files, and what a labelled copy keeps."""

import struct
from pathlib import Path

import numpy as np
import pytest

from tests.cli.support import labels_in, require_lazrs

laspy = pytest.importorskip("laspy")
pyproj = pytest.importorskip("pyproj")
pl = pytest.importorskip("polars")

THREE = np.array([[0, 0, 0], [0, 0, 1], [9, 9, 9]])
PAIR = "--eps 2 --min-samples 2"
#: In feet, on the map of western Mississippi.
JACKSON = np.array([2_340_000, 1_020_000, 0])
IN_METRES = laspy.vlrs.known.WktCoordinateSystemVlr(pyproj.CRS(26995).to_wkt("WKT1_GDAL"))


def save(X=THREE, version="1.2", form=1, keys=None, wkt=None, extra=(), records=()):
    header = laspy.LasHeader(version=version, point_format=form)
    header.offsets = X[0].astype(float)
    for name in extra:
        header.add_extra_dim(laspy.ExtraBytesParams(name, "i4", no_data=[-9]))
    if keys:
        entries = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
        header.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", np.uint16(entries).tobytes()))
    if wkt:
        header.add_crs(pyproj.CRS(wkt))
    header.vlrs.extend(records)
    scan = laspy.LasData(header)
    scan.x, scan.y, scan.z = X.T
    for name in extra:
        scan[name] = [1, -9, len(name)]
    scan.write("a.las")


def patch(place, new):
    content = bytearray(Path("a.las").read_bytes())
    content[place : place + len(new)] = new
    Path("a.las").write_bytes(content)


def in_a_row(axis):
    return JACKSON + np.outer([0, 3, 7], np.eye(3)[axis])


@pytest.mark.parametrize(
    ("axis", "crs"),
    [
        (0, {"keys": {3072: 26995, 3076: 9003}}),
        (2, {"keys": {3072: 26995, 3076: 9003}}),
        (1, {"keys": {1024: 1, 2048: 4269, 3072: 32767, 3076: 9002}}),
        (0, {"keys": {3076: 9002}}),
        (0, {"keys": {3072: 26995, 3076: 9003}, "records": [IN_METRES]}),
        (2, {"keys": {3072: 32767, 3076: 9001, 4099: 9002}}),
        (2, {"keys": {3072: 26995, 4096: 6360}}),
        (2, {"keys": {3072: 26995, 4096: 5103, 4099: 9003}}),
        (2, {"keys": {3072: 26995, 4096: 5703, 4099: 9003}}),
        (2, {"wkt": "EPSG:2991+6360", "version": "1.4", "form": 6}),
    ],
)
def test_feet_are_not_taken_for_metres(run, axis, crs):
    save(in_a_row(axis), **crs)
    out = run("cluster a.las --eps 1m --min-samples 2 --summary s.csv").out
    assert labels_in(out) == [0, 0, -1]
    assert pl.read_csv("s.csv")["high_" + "xyz"[axis]][0] == pytest.approx(JACKSON[axis] + 3)


def test_heights_in_metres_on_a_map_in_feet(run):
    save(in_a_row(2), keys={3072: 2263, 4099: 9001})
    for eps in "3.5m", "11.5":
        assert labels_in(run(f"cluster a.las --eps {eps} --min-samples 2").out) == [0, 0, -1]


@pytest.mark.parametrize("out", ["b.gpkg", "b.geojson"])
def test_a_unit_key_keeps_the_points_in_their_place(run, out):
    geopandas = pytest.importorskip("geopandas")
    save(in_a_row(0), keys={3072: 26995, 3076: 9003})
    run(f"cluster a.las --eps 1m -o {out}")
    place = geopandas.read_file(out).to_crs(4326).geometry[0]
    assert (place.x, place.y) == pytest.approx((-90.2, 32.3), abs=0.05)


def test_a_spelled_out_projection_is_not_taken_for_degrees(run, refusal):
    pytest.importorskip("shapely")
    save(keys={1024: 1, 2048: 4269, 3072: 32767, 3076: 9001})
    assert labels_in(run("cluster a.las --eps 2m --min-samples 2").out) == [0, 0, -1]
    for option in "-o b.geojson", "--summary b.geojson", "--latlon":
        assert "cannot be converted to degrees" in refusal(f"cluster a.las --eps 2m {option}")


@pytest.fixture(params=["b.las", "b.laz"])
def copied(run, request):
    """Label a.las, check the labels, and return the new file as laspy reads it and as bytes."""
    if request.param == "b.laz":
        require_lazrs()

    def copied():
        run(f"cluster a.las {PAIR} -o {request.param}")
        before, after = laspy.read("a.las").points.array, laspy.read(request.param)
        assert after.label.tolist() == [0, 0, -1]
        records = after.points.array.view(np.uint8).reshape(3, -1)
        assert records[:, :-4].tobytes() == before.tobytes()
        return after, Path(request.param).read_bytes()

    return copied


@pytest.mark.parametrize(
    ("place", "new"),
    [(25, b"\0"), (26, b"Caf\xe9"), (90, bytes(4)), (227 + 22, b"\xb0" * 32), (179, bytes(48))],
    ids=["LAS 1.0", "accent", "no date", "record's description", "no bounds"],
)
def test_the_header_stays_as_it_is(copied, place, new):
    save(records=[laspy.VLR("LASF_Spec", 0, "", b"\x02low-lying".ljust(16, b"\0"))])
    patch(place, new)
    before, (_, after) = Path("a.las").read_bytes(), copied()
    assert after[:96] + after[107:297] == before[:96] + before[107:297]


def test_no_data_values_stay(copied):
    save(extra=["depth"])
    depth, label = copied()[0].vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    assert (depth.no_data.tolist(), label.no_data) == ([-9], None)


@pytest.mark.parametrize("second", [b"LASF_Spec", b"unrelated"])
def test_extra_bytes_in_two_records_or_undescribed(copied, second):
    save(extra=["a", "bb", "ccc"], records=[laspy.VLR("spare", 1, "", b"")])
    content = Path("a.las").read_bytes()
    head, first, rest = content[227:281], content[281:473], content[473:857]
    records = head[:20] + struct.pack("<H", 192) + head[22:] + first
    patch(227, records + struct.pack("<2x16sHH32x", second, 4, 384) + rest)
    after, _ = copied()
    assert after["a"].tolist() == [1, -9, 1]
    assert second == b"unrelated" or after["ccc"].tolist() == [1, -9, 3]


@pytest.mark.parametrize(("version", "form"), [("1.3", 4), ("1.4", 9)])
def test_waveforms_stay(copied, version, form):
    save(version=version, form=form)
    end = Path("a.las").stat().st_size
    waveforms = struct.pack("<2x16sHQ32x", b"LASF_Spec", 65535, 9) + b"123456789"
    patch(end, waveforms)
    patch(6, b"\x02")
    patch(227, struct.pack("<Q", end) + struct.pack("<QI", end, 1) * (version == "1.4"))
    after, content = copied()
    assert content[after.header.start_of_waveform_data_packet_record :] == waveforms


def test_waveforms_are_not_garbled_by_compression(refusal):
    require_lazrs()
    save(version="1.4", form=9)
    scan = laspy.read("a.las")
    scan.scanner_channel = [0, 1, 0]
    scan.write("a.las")
    assert "several channels" in refusal(f"cluster a.las {PAIR} -o b.laz")


def test_waveforms_in_another_file_are_not_left_behind(refusal):
    save(version="1.3", form=4)
    patch(6, b"\x04")
    Path("a.wdp").touch()
    assert "lose the waveforms in a.wdp" in refusal(f"cluster a.las {PAIR} -o b.las")


@pytest.mark.parametrize("options", ["--eps 1", "--latlon --eps 1m"])
def test_a_new_file_follows_the_standard(run, options):
    Path("t.csv").write_text("lon,lat\n10.5,60.5\n")
    run(f"cluster t.csv {options} -o b.las")
    scan = laspy.read("b.las")
    assert (scan.return_number[0], scan.number_of_returns[0]) == (1, 1)
    assert (scan.header.global_encoding.wkt, scan.header.number_of_points_by_return[0]) == (True, 1)
    texts = [record.string[:7] for record in scan.vlrs.get("WktCoordinateSystemVlr")]
    assert texts == ["GEOGCS["] * ("latlon" in options)


def test_an_early_laszip_is_named(refusal):
    require_lazrs()
    save()
    laspy.read("a.las").write("a.laz")
    Path("a.laz").replace("a.las")
    patch(227 + 54, b"\x01")
    assert "early LASzip" in refusal("cluster a.las")
