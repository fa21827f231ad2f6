"""The command line never shifts, swaps or loses rows in silence, and fails in one line."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from .support import TEXTS, labels_in, posix

pl = pytest.importorskip("polars")
ROOT = Path(__file__).parents[2]
NEAR = "--latlon --eps 100m --min-samples 2"
ROWS = "".join(f"{k}.5,{k * k % 7}.25,0.5\n" for k in range(212))


@pytest.mark.parametrize(
    "header",
    [
        "decimalLongitude,decimalLatitude",
        "pickupLng,pickupLat",
        "lon1,lat1",
        "GPSLon,GPSLat",
        "xlong,xlat",
        "longitud,latitud",
        "Längengrad,Breitengrad",
        "east,north",
        "lon,other",
    ],
)
def test_longitude_first_is_known_by_its_name(run, header):
    Path("t.csv").write_text(f"{header}\n10.75,60\n10.7515,60\n", "utf-8")
    first, second = header.split(",")
    for columns in header, f"{second},{first}", "1,2":
        out, err = run(f"cluster t.csv {NEAR} --columns {columns}")
        assert labels_in(out) == [0, 0]
        assert f"{second}, {first} (latitude, longitude)" in err


@pytest.mark.parametrize("header", ["decimalLongitude,decimalLatitude", "PICKUPLNG,PICKUPLAT"])
def test_such_columns_are_found_among_others(run, header):
    Path("t.csv").write_text(f"latency,{header}\n0.5,10.75,60\n9.5,10.7515,60\n")
    assert labels_in(run(f"cluster t.csv {NEAR}").out) == [0, 0]


@pytest.mark.parametrize("header", ["X,Y", "POINT_X,POINT_Y", "xcoord,ycoord", "gpsx,gpsy"])
def test_x_before_y_is_settled_by_values_or_by_the_user(run, header):
    x, y = header.split(",")
    Path("t.csv").write_text(f"{header}\n10.75,60\n10.7515,60\n")
    line = f"cluster t.csv {NEAR} --columns {header}"
    assert f"--latitude {y}" in run(line, status=2).err
    assert labels_in(run(f"{line} --latitude {y}").out) == [0, 0]
    assert labels_in(run(f"{line} --latitude {x}").out) == [-1, -1]
    assert labels_in(run(f"cluster t.csv {NEAR} --columns {y},{x}").out) == [0, 0]
    Path("t.csv").write_text(f"{header}\n110.75,60\n110.7515,60\n")
    assert labels_in(run(line).out) == [0, 0]


@pytest.mark.parametrize("header", ["lt,lg", "station,plate", "mylat,yourlon"])
def test_only_a_telling_name_swaps_the_columns(run, header):
    Path("t.csv").write_text(f"{header}\n60,10.75\n60,10.7515\n")
    assert labels_in(run(f"cluster t.csv {NEAR} --columns 1,2").out) == [0, 0]
    turned = labels_in(run(f"cluster t.csv {NEAR} --columns 2,1").out)
    assert turned == ([-1, -1] if "plate" in header else [0, 0])


def test_degrees_stored_as_text_are_found(run):
    frame = pl.DataFrame({"lon": ["10.75", "10.7515"], "lat": "60", "speed": [0.5, 9.5]})
    frame.write_parquet("t.parquet")
    assert labels_in(run(f"cluster t.parquet {NEAR}").out) == [0, 0]


def test_a_plate_is_no_latitude(run):
    Path("t.csv").write_text("station_x,plate_y\n60,110.75\n60,110.7515\n")
    assert labels_in(run(f"cluster t.csv {NEAR} --columns station_x,plate_y").out) == [0, 0]


@pytest.mark.parametrize("columns", ["", "--columns X,Y"])
def test_radians_are_ordered_like_degrees(run, columns):
    line = f"cluster t.csv --metric haversine --eps 0.06 --min-samples 2 {columns}"
    Path("t.csv").write_text("X,Y\n0.5,1.0\n0.6,1.0\n")
    assert "--latitude Y" in run(line, status=2).err
    assert labels_in(run(f"{line} --latitude Y").out) == [0, 0]
    Path("t.csv").write_text("X,Y\n2.5,1.0\n2.6,1.0\n")
    out, err = run(line)
    assert labels_in(out) == [0, 0]
    assert "Y, X (latitude, longitude)" in err


def test_a_radius_on_the_earth(run):
    Path("t.csv").write_text("lon,lat\n0.5,1.0\n0.6,1.0\n")
    assert "6_371_008.8" in run("cluster t.csv --metric haversine --eps 50", status=2).err
    for options in "--metric haversine --eps 0.06", "--latlon --eps 30000km":
        assert labels_in(run(f"cluster t.csv {options} --min-samples 2").out) == [0, 0]


@pytest.mark.parametrize(
    "content",
    [
        "212\n" + ROWS,
        "212,,\n" + ROWS,
        "212,3\n" + ROWS,
        "212\nx,y,z\n" + ROWS,
        "212\n" + ROWS.replace(",", "\t"),
        "x,y,z\n,-,-\n" + ROWS,
        "x,y,z\n1,-,-\n" + ROWS,
        "x,y,z\n" + ROWS + "212\n",
    ],
    ids=lambda content: repr(content.replace(ROWS, "...")[:16]),
)
def test_the_first_advice_gives_a_label_for_each_row(run, content):
    Path("t.csv").write_text(content)
    advice = re.search(r"--[\w-]+ \w+", run("cluster t.csv --eps 1", status=2).err)[0]
    assert len(labels_in(run(f"cluster t.csv --eps 1 --columns 1-3 {advice}").out)) == 212


@pytest.mark.parametrize(("top", "option"), [("212", "--no-header"), ("x,y,z\n,-,-", "--header")])
def test_such_a_line_is_data_only_if_the_user_says_so(run, top, option):
    Path("t.csv").write_text(f"{top}\n{ROWS}")
    line = "cluster t.csv --eps 1 --columns 1-3 --missing noise"
    assert option in run(line, status=2).err
    assert len(labels_in(run(f"{line} {option}").out)) == 213


@pytest.mark.parametrize("body", [",,\n" + ROWS, ROWS + ",,\n"], ids=["first", "last"])
def test_an_empty_row_is_not_skipped_in_silence(run, body):
    Path("t.csv").write_text("x,y,z\n" + body)
    out, err = run("cluster t.csv --eps 1")
    assert (len(labels_in(out)), err.splitlines()[0]) == (212, "skipped 1 empty row")


def test_a_row_with_a_gap_is_not_advised_away(run):
    Path("t.csv").write_text("x,y,z\n0.5,,1.5\n" + ROWS)
    assert "--skip" not in run("cluster t.csv --eps 1", status=2).err


def test_standard_input_is_read_once_from_where_it_stands(run, monkeypatch):
    Path("t.csv").write_text("read by another program\nx,y,z\n" + ROWS * 100)
    with open("t.csv") as stream:
        stream.buffer.readline()
        monkeypatch.setattr(sys, "stdin", stream)
        out, err = run("cluster - --eps 1")
    assert len(labels_in(out)) == 21_200
    assert "title" not in err


def test_the_file_behind_standard_input_is_not_overwritten(tmp_path):
    (path := tmp_path / "t.csv").write_text(ROWS)
    with path.open() as stream:
        line = [sys.executable, "-m", "gpudbscan", "cluster", "-", "-o", path]
        done = subprocess.run(line, stdin=stream, capture_output=True, cwd=ROOT)
    assert (done.returncode, path.read_text()) == (2, ROWS)


@pytest.mark.parametrize("name", ["a.shp", "a.XLSX", "a.csv.zst", "a.7z", "a.png"])
def test_an_output_named_for_another_format_is_refused(run, name):
    for command in "cluster", "text":
        assert "one of .csv, .parquet" in run(f"{command} moons.csv -o {name}", status=2).err
    assert os.listdir() == ["moons.csv"]


@pytest.mark.parametrize("name", ["labels", "a.TXT", "a.tsv", "eps-0.1", "labels_eps0.5m"])
def test_an_output_named_as_text_is_written(run, name):
    run(f"cluster moons.csv --eps 0.1 -o {name}")
    assert len(labels_in(Path(name).read_text())) == 300


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_during_the_write_leaves_nothing(tmp_path, name):
    code = f"""if True:
        import pathlib, signal, numpy, polars
        from gpudbscan._cli.formats import writers
        signal.signal(signal.{name}, signal.SIG_DFL)
        polars.DataFrame.write_csv = lambda *_, **__: signal.raise_signal(signal.{name})
        writers.prepare(None, pathlib.Path({str(tmp_path / "out.csv")!r}))(label=numpy.zeros(3))
    """
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT)
    assert (done.returncode, os.listdir(tmp_path)) == (-getattr(signal, name), [])


@posix
def test_a_descriptor_is_written_to_and_never_replaced(run):
    with open("all.csv", "w") as file:
        print("old", file=file, flush=True)
        os.symlink(name := f"/dev/fd/{file.fileno()}", "link")
        run(f"cluster moons.csv --eps 9 -o {name} --summary link")
        assert "same file" in run(f"cluster moons.csv -o {name} --summary all.csv", status=2).err
        print("end", file=file)
    lines = Path("all.csv").read_text().splitlines()
    assert (lines[:302], lines[304:]) == (["old", "label", *"0" * 300], ["end"])
    assert lines[302].startswith("label,size")


@posix
def test_redirected_standard_streams_keep_what_they_hold(tmp_path):
    (tmp_path / "t.csv").write_text("x\n0.5\n")
    for name in "out", "err":
        (tmp_path / name).write_text("old\n")
    line = [sys.executable, "-m", "gpudbscan", "cluster", tmp_path / "t.csv", "--eps=1"]
    line += ["-o", "/dev/stdout", "--summary", "/dev/stderr"]
    with open(tmp_path / "out", "a") as out, open(tmp_path / "err", "a") as err:
        subprocess.run(line, stdout=out, stderr=err, cwd=ROOT, check=True)
    assert (tmp_path / "out").read_text() == "old\nlabel\n-1\n"
    assert re.match(r"old\nread 1 row.*\nlabel,size", (tmp_path / "err").read_text(), re.DOTALL)


def test_writing_restores_the_signal_handlers(run):
    before = signal.getsignal(signal.SIGTERM)
    run("cluster moons.csv --eps 0.1 -o out.csv")
    assert signal.getsignal(signal.SIGTERM) == before


def test_a_column_is_found_in_any_case(run):
    pl.DataFrame({"n": [1, 2, 3, 4], "BODY": TEXTS}).write_csv("t.csv")
    assert len(labels_in(run("text t.csv --column body --no-comments").out)) == 4
    Path("t.csv").write_text("x,X,G\n0.5,0.5,01\n0.5,9.5,1\n")
    assert labels_in(run("cluster t.csv --eps 1 --min-samples 2 --columns x").out) == [0, 0]
    line = "cluster t.csv --eps 1 --min-samples 2 --columns x --group g"
    assert labels_in(run(line).out) == [-1, -1]


@pytest.mark.parametrize("top", ["x^2,y,z\n", "xڤ,y,z\n"])
def test_a_header_that_starts_like_compressed_data(run, top):
    Path("t.csv").write_text(top + ROWS, "utf-8")
    assert len(labels_in(run("cluster t.csv --eps 1 --columns 1-3").out)) == 212


@pytest.mark.parametrize("name", ["Int128", "UInt128"])
def test_128_bit_columns(run, name):
    times = pl.Series("t", [1_700_000_000 * 10**9 + step for step in (0, 1, 100, 101)])
    times.cast(getattr(pl, name)).to_frame().write_parquet("t.parquet")
    assert labels_in(run("cluster t.parquet --eps 2 --min-samples 2").out) == [0, 0, 1, 1]
    pl.Series("t", [10**30, 1], getattr(pl, name)).to_frame().write_parquet("t.parquet")
    assert "64-bit" in run("cluster t.parquet --eps 2", status=2).err


def test_a_matrix_of_distances_may_hold_infinity(run):
    np.save("t.npy", np.array([[0, 0.2, np.inf], [0.2, 0, 1], [np.inf, 1, 0]], np.float32))
    line = "cluster t.npy --metric precomputed --eps 0.2 --min-samples 2"
    assert labels_in(run(line).out) == [0, 0, -1]


@pytest.mark.parametrize(("old", "new"), [(b"}", b" "), (b"(3, 2)", b"(3, 2 "), (b"<f8", b",f8")])
def test_a_damaged_npy_header_takes_one_line(run, old, new):
    np.save("t.npy", np.zeros((3, 2)))
    Path("t.npy").write_bytes(Path("t.npy").read_bytes().replace(old, new))
    (line,) = run("cluster t.npy", status=2).err.splitlines()
    assert "cannot read t.npy" in line


@pytest.mark.parametrize("error", [KeyError("k"), pl.exceptions.PanicException("one\ntwo")])
def test_an_unforeseen_error_takes_one_line(run, monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(pl.DataFrame, "write_csv", fail)
    _, _, line = run("cluster moons.csv --eps 0.1", status=2).err.splitlines()
    assert type(error).__name__ in line


def test_a_dash_is_no_name_for_a_summary(refusal):
    assert "standard output" in refusal("cluster moons.csv --eps 0.1 --summary -")
