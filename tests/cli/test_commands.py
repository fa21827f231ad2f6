"""The commands, from arguments to files and exit status."""

import contextlib
import io
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import DBSCAN as SklearnDBSCAN

from gpudbscan import HDBSCAN, _backends, suggest_eps
from gpudbscan._api import ahead_of_time
from gpudbscan._verify.cases import Case

from .support import MOONS, PNG, labels_in, needs, posix

tables, pictures = needs("polars"), needs("matplotlib")


def moon_labels(eps, **options):
    return SklearnDBSCAN(eps, **options).fit_predict(MOONS).tolist()


@tables
def test_cluster_writes_scikit_learns_labels(run):
    out, err = run("cluster moons.csv --eps 0.1 --min-samples 4")
    assert labels_in(out) == moon_labels(0.1, min_samples=4)
    assert "300 rows; columns: x, y" in err
    assert run("cluster moons.csv --eps 0.1 --metric minkowski --p 1 -o out.csv").out == ""
    assert labels_in(Path("out.csv").read_text()) == moon_labels(0.1, metric="manhattan")


@tables
@pytest.mark.parametrize(
    ("options", "count"), [("", None), ("--hdbscan", None), ("--n-clusters 3", 3)]
)
def test_without_eps_the_choice_is_automatic_and_can_be_repeated(run, options, count):
    out, err = run(f"cluster moons.csv {options}")
    assert labels_in(out) == HDBSCAN("auto", n_clusters=count).fit_predict(MOONS).tolist()
    repeat = re.search(r"to repeat: (--hdbscan --min-samples \d.*)", err)[1]
    assert run(f"cluster moons.csv {repeat}").out == out


@tables
@pytest.mark.parametrize("options", ["--eps auto", "--border first", "--min-cluster-size 2"])
def test_a_suggested_eps_is_used_and_named(run, options):
    out, err = run(f"cluster moons.csv {options}")
    eps = float(re.search(r"using --eps (\S+), as suggested", err)[1])
    assert eps == suggest_eps(MOONS, 5)
    assert labels_in(out) == moon_labels(eps)


@tables
def test_the_suggestion_is_for_the_largest_group(run):
    rows = [f"{x},{y},{int(k < 200)},1" for k, (x, y) in enumerate(MOONS)]
    Path("t.csv").write_text("\n".join(["x,y,g,w", *rows]))
    err = run("cluster t.csv --eps auto --group g --weight w").err
    assert f"{suggest_eps(MOONS[:200], 5)}, as suggested for the largest group, without the" in err


@tables
def test_weights_that_are_shares_are_not_silently_noise(run):
    Path("t.csv").write_text("\n".join(["x,y,w", *(f"{x},{y},{1 / len(MOONS)}" for x, y in MOONS)]))
    assert "adds up to 1," in run("cluster t.csv --weight w", status=2).err


@tables
def test_a_sparse_matrix_is_clustered_whole(run):
    sparse.save_npz("t.npz", sparse.csr_array(MOONS))
    assert labels_in(run("cluster t.npz --eps 0.1").out) == moon_labels(0.1)


@tables
def test_weights_groups_and_missing_values(run):
    Path("t.csv").write_text("g,x,y,w\na,0,0,2\nb,0,0,1\na,,0,9\na,0.5,0,1\nb,9,9,3\n,1,1,5\n")
    out, err = run("cluster t.csv --eps 1 --min-samples 3 --weight w --group g --missing noise")
    assert labels_in(out) == [0, -1, -1, 0, 0, -1]
    assert "2 rows with a missing value" in err
    assert "2 clusters in 2 groups" in err


@tables
@pytest.mark.parametrize(("eps", "labels"), [("23m", [0, 0, -1]), ("0.022km", [-1, -1, -1])])
def test_latlon_finds_its_columns_and_crosses_the_date_line(run, eps, labels):
    Path("t.csv").write_text("speed,lon,lat\n1.5,179.9999,0\n9.5,-179.9999,0\n1.5,10,50\n")
    assert labels_in(run(f"cluster t.csv --latlon --eps {eps} --min-samples 2").out) == labels


@tables
def test_nanoseconds_are_clustered_exactly(run):
    times = [str(1_700_000_000 * 10**9 + step) for step in (0, 1, 100, 101)]
    Path("t.csv").write_text("\n".join(["time", *times]))
    assert labels_in(run("cluster t.csv --eps 2 --min-samples 2").out) == [0, 0, 1, 1]


@tables
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cluster absent.csv", "absent.csv: No such file"),
        ("cluster .", "directory"),
        ("cluster moons.csv --eps 0", "positive number"),
        ("cluster moons.csv --min_samples 3", "(see gpudbscan cluster --help)"),
        ("cluster moons.csv --eps 50m", "--latlon"),
        ("cluster moons.csv --latlon --eps 50", "takes a unit"),
        ("cluster moons.csv --latlon --eps 50m", "LATITUDE,LONGITUDE"),
        ("cluster moons.csv --metric nearness", "--metric must be one of"),
        ("cluster moons.csv --columns x,z", "no column 'z'; the columns are x, y"),
        ("cluster moons.csv -o absent/out.csv", "no folder absent"),
        ("cluster moons.csv -o ./moons.csv", "is an input"),
        ("text moons.csv", "--column"),
        ("text moons.csv --column x --truth moons.csv -o moons.csv", "is an input"),
        ("cluster moons.csv --encoding ansi-ish", "is not an encoding"),
        ("verify --eps 1", "name a FILE"),
        ("verify --min-samples 3", "name a FILE"),
    ],
)
def test_errors_take_one_line(run, line, message):
    out, err = run(line, status=2)
    assert (out, err.count("error:")) == ("", 1)
    assert message in err.splitlines()[-1]


@tables
def test_a_header_alone_is_no_table(run, refusal):
    Path("t.csv").write_text("x,y\n")
    assert "t.csv has no rows" in refusal("cluster t.csv")


@pytest.mark.parametrize("command", ["cluster", "text", "verify"])
def test_help_fits_two_screens(run, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    assert len(run(f"{command} --help").out.splitlines()) <= 2 * 24


@tables
@pytest.mark.parametrize("link", [os.link, pytest.param(os.symlink, marks=posix)])
def test_a_link_to_the_input_is_not_overwritten(run, link):
    link("moons.csv", "alias.csv")
    assert "is an input" in run("cluster moons.csv -o alias.csv", status=2).err


@tables
def test_a_failed_write_keeps_the_old_output(run, monkeypatch):
    def fill_the_disk(frame, file, **_):
        file.write(b"label\n0\n")
        raise OSError("No space left on device")

    monkeypatch.setattr("polars.DataFrame.write_csv", fill_the_disk)
    Path("out.csv").write_text("old")
    assert "No space" in run("cluster moons.csv --eps 0.1 -o out.csv", status=2).err
    assert Path("out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["moons.csv", "out.csv"]


@tables
@pictures
def test_column_names_stay_text(run):
    Path("t.csv").write_text("$\\frac{$,\x1b[2Jy\n0.5,0.5\n1.5,2.5\n")
    assert "\x1b" not in run("cluster t.csv --eps 1").err
    run("cluster t.csv --eps 1 --columns 1 --plot t.png")
    assert Path("t.png").read_bytes().startswith(PNG)


@tables
def test_standard_output_may_take_only_text(run):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        run("cluster moons.csv --eps 0.1")
    assert labels_in(out.getvalue()) == moon_labels(0.1)


@tables
def test_python_m_reads_a_pipe():
    line = [sys.executable, "-m", "gpudbscan", "cluster", "-", "--eps=1", "--min-samples=2"]
    done = subprocess.run(
        line, input=b"x,y\n0,0\n0,.5\n9,9\n", capture_output=True, cwd=Path(__file__).parents[2]
    )
    assert labels_in(done.stdout.decode()) == [0, 0, -1]


@pytest.fixture
def without_extras(monkeypatch):
    def find_spec(name, *_):
        if name in ("polars", "matplotlib"):
            raise ModuleNotFoundError(name=name)

    monkeypatch.setattr(sys, "meta_path", [SimpleNamespace(find_spec=find_spec), *sys.meta_path])
    for name in list(sys.modules):
        if re.fullmatch(r"gpudbscan\._cli\..+|polars|matplotlib(\.figure)?", name):
            monkeypatch.delitem(sys.modules, name)


@pytest.mark.usefixtures("without_extras")
def test_demo_and_info_need_no_extra(run):
    heads, rings, moons, blobs = (line.split() for line in run("demo").out.splitlines())
    assert heads[-2:] == ["second", "fit"]
    assert (rings[4], moons[4], blobs[4]) == ("2", "2", "12")
    out = run("info").out
    assert np.__version__ in out
    assert (_backends.why_unavailable("cupy") or "backend cupy   available") in out


@pytest.mark.usefixtures("without_extras")
@pytest.mark.parametrize(
    ("line", "extra"), [("cluster moons.csv", "cli"), ("text t", "cli"), ("demo --plot", "plot")]
)
def test_a_missing_extra_is_named(run, line, extra):
    assert f'pip install ".[{extra}]"' in run(line, status=2).err


def test_compile_says_what_it_did_and_where(run, monkeypatch):
    kind = ahead_of_time.Kind("euclidean", "float64", 2)
    monkeypatch.setattr(ahead_of_time, "COMMON_KINDS", [kind])
    first, _, folder, *_ = run("compile --backend numpy --jobs 1").out.splitlines()
    assert first.endswith(f"numpy: {kind}")
    assert any(Path(folder.strip()).iterdir())
    monkeypatch.setattr(_backends, "cache_folders", list)
    assert "GPUDBSCAN_CACHE_DIR" in run("compile --backend numpy", status=2).err


@pictures
def test_demo_saves_its_pictures(run):
    run("demo --plot pictures")
    assert [path.read_bytes()[:4] for path in Path("pictures").iterdir()] == [PNG] * 3


@pytest.mark.usefixtures("without_extras")
def test_verify_fails_when_a_required_backend_did_not_run(run, monkeypatch):
    monkeypatch.setattr("gpudbscan._verify.HARD_CASES", [Case("moons", MOONS, 0.1, 5, {})])
    monkeypatch.setattr("gpudbscan._verify.generated_cases", list)
    monkeypatch.setattr(_backends.availability, "_probe", lambda: "no GPU in this test")
    assert "no GPU in this test" in run("verify --require numpy").out
    run("verify --require cupy", status=1)


@tables
def test_verify_reads_a_file(run):
    assert "(300, 2)" in run("verify moons.csv --eps 0.1").out


@tables
@pytest.mark.parametrize(
    ("name", "options", "found"),
    [
        ("circles.csv", "--eps 0.15", "2 clusters, 1,500 core points, 0 noise"),
        ("elki_3clusters.txt", "--eps 0.04 --min-samples 20", "3 clusters, 290 core points, 29 "),
        ("conifers_utm.npz", "--eps 1.505 --min-samples 10", "406 clusters, 22,971 core"),
        (
            "uber_pickups.npz",
            "--latlon --columns 1,2 --eps 50m --min-samples 20",
            "502 clusters, 505,682 core points, 46,538 noise",
        ),
    ],
)
def test_public_tables(run, data_dir, name, options, found):
    assert found in run(f"cluster {options}", data_dir / name).err
