"""Several files give the labels of separate runs, in a folder."""

import os
from pathlib import Path

import numpy as np
import pytest

from .support import CLOUD, MOONS, expected, labels_in, require_lazrs

pl = pytest.importorskip("polars")

FRAMES = {"000": CLOUD, "001": CLOUD[:0], "002": CLOUD[::-1][:250]}


@pytest.fixture
def frames(run):
    Path("frames").mkdir()
    for name, X in FRAMES.items():
        np.column_stack([X, X[:, 0]]).astype("<f4").tofile(f"frames/{name}.bin")


def labels_of(name):
    return labels_in(Path(name).read_text())


@pytest.mark.usefixtures("frames")
def test_a_folder_of_frames(run):
    for other in "README.md", ".hidden.bin":
        Path("frames", other).write_text("no points")
    err = run("cluster frames --eps 1.6 -o labels").err
    assert sorted(os.listdir("labels")) == ["000.csv", "001.csv", "002.csv"]
    for name, X in FRAMES.items():
        assert labels_of(f"labels/{name}.csv") == (expected(X, 1.6) if len(X) else [])
    left_out, read, wrote = err.splitlines()
    assert "README.md" in left_out
    assert "000.bin: read 300 rows; columns: x, y, z" in read
    assert wrote.startswith("wrote 3 files to labels: 550 rows")


@pytest.mark.usefixtures("frames")
def test_clouds_come_back_as_clouds(run):
    laspy = pytest.importorskip("laspy")
    require_lazrs()
    run("cluster frames --eps 1.6 -o scans --output-format laz")
    run("cluster scans --eps 1.6 -o again")
    for name, X in FRAMES.items():
        scan = laspy.read(f"again/{name}.laz")
        assert scan.label.tolist() == (expected(X, 1.6) if len(X) else [])
        assert len(scan.label_1) == len(X)


def test_files_of_several_kinds_share_one_suggested_eps(run):
    pl.DataFrame(MOONS[:200], "xy", orient="row").write_parquet("a.parquet")
    Path("empty.csv").write_text("x,y\n")
    err = run("cluster a.parquet moons.csv empty.csv --eps auto -o out/ --keep-columns").err
    eps = float(err.partition("using --eps ")[2].partition(", as suggested for moons.csv")[0])
    assert pl.read_parquet("out/a.parquet")["label"].to_list() == expected(MOONS[:200], eps)
    assert pl.read_csv("out/moons.csv")["label"].to_list() == expected(MOONS, eps)
    assert Path("out/empty.csv").read_text() == "x,y,label\n"


@pytest.mark.parametrize(("options", "labels"), [("", [0, 0, -1]), ("--group g", [0, -1, -1])])
def test_columns_with_a_role(run, options, labels):
    for name in "ab":
        Path(f"{name}.csv").write_text("g,x,y,w\np,0,0,3\nq,0.5,0,1\np,,0,9\n")
    run(f"cluster a.csv b.csv --eps 1 --min-samples 3 --weight w --missing noise -o out {options}")
    assert labels_of("out/a.csv") == labels_of("out/b.csv") == labels


@pytest.mark.usefixtures("frames")
def test_wildcards_need_no_shell(run, refusal):
    Path("frames").rename("day[1]")
    run("cluster --eps 1.6 -o out", Path("day[1]", "*0.bin"), Path("day[1]", "0?2.*"))
    assert sorted(os.listdir("out")) == ["000.csv", "002.csv"]
    assert "no file matches *.las" in refusal("cluster *.las")
    assert "matches 3 files" in refusal("text day[1]/*")
    assert "(300, 2)" in run("verify m*.csv --eps 0.1").out


def test_one_file_may_go_to_a_folder(run):
    run("cluster moons.csv --eps 0.1 -o out/")
    assert labels_of("out/moons.csv") == expected(MOONS, 0.1)


@pytest.mark.parametrize(
    ("content", "options"), [("x,y\n0.5,1\n1.5,\n", ""), ("x,y\n0.5,1\n9.5,0\n", "--boxsize 5")]
)
def test_an_error_names_its_file(run, content, options):
    Path("a.csv").write_text("x,y\n0.5,1\n")
    Path("b.csv").write_text(content)
    assert "error: b.csv: " in run(f"cluster a.csv b.csv --eps 1 -o out {options}", status=2).err
    assert os.listdir("out") == ["a.csv"]


@pytest.mark.usefixtures("frames")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("frames", "need -o with a folder"),
        ("frames -o moons.csv", "need -o with a folder"),
        ("frames -o all.csv", "names the file"),
        ("frames -o frames", "read as input"),
        ("frames -o out --plot a.png", "no --plot"),
        ("frames absent.bin -o out", "absent.bin: No such file"),
        ("frames frames/000.bin -o out", "same file"),
        ("moons.csv -o .", "is an input"),
        ("moons.csv --output-format las", "is for a folder"),
    ],
)
def test_nothing_is_overwritten_or_guessed(refusal, line, message):
    assert message in refusal(f"cluster {line} --eps 1")


@pytest.mark.parametrize("ending", ["csv", "geojson", "gpkg", "las", "ply"])
def test_a_text_table_may_be_an_empty_frame(run, ending):
    for library in "pyogrio", "laspy", "plyfile":
        pytest.importorskip(library)
    Path("nothing.csv").write_text("")
    Path("names.csv").write_text("x,y\n")
    run(f"cluster moons.csv nothing.csv names.csv --eps 0.1 -o out/ --output-format {ending}")
    for name in "nothing", "names":
        assert "has no rows" in run(f"cluster out/{name}.{ending}", status=2).err
