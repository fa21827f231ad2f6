"""Small files that stand for huge tables are refused at once, in little memory."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

pl = pytest.importorskip("polars")
openpyxl = pytest.importorskip("openpyxl")
pytest.importorskip("python_calamine")

#: Runs the command on each file, with a gigabyte more than its libraries take, and a time limit.
CAPPED = """if True:
    import resource, sys, polars, python_calamine
    from gpudbscan._cli import main
    polars.read_csv(b"x\\n1")
    used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + 2**30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    sys.exit(any(main(["cluster", name, "--eps=1"]) != 2 for name in sys.argv[1:]))
"""


def save_xlsx(path, stray):
    book = openpyxl.Workbook()
    for row in ["x", "y"], [0.5, 1.5]:
        book.active.append(row)
    book.active[stray] = "stray"
    book.save(path)


def save_ods(path, gap):
    """Save two rows, each followed by empty ones, as many as LibreOffice writes."""
    cell = '<table:table-cell office:value-type="float" office:value="0.5"/>'
    empty = '<table:table-cell table:number-columns-repeated="{}"/>'.format
    rows = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'.format
    table = rows(1, cell + empty(1023)) + rows(gap * 1000 + 1, empty(1024))
    table += rows(1, empty(gap) * bool(gap) + cell) + rows(900_000, empty(1024))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{table}</table:table>')


def save_keys(path, line):
    path.write_text("".join(line.replace("KEY", f"k{k}") + "\n" for k in range(20_000)))


FEATURE = '{"type": "Feature", "geometry": null, "properties": {"KEY": 1}}'
HUGE = {
    "far.xlsx": (lambda path: save_xlsx(path, "AZ1048576"), "row 1,048,576 and column 52"),
    "corner.xlsx": (lambda path: save_xlsx(path, "XFD1048576"), "column 16,384"),
    "far.ods": (lambda path: save_ods(path, 300), "row 300,003 and column 301"),
    "keys.jsonl": (lambda path: save_keys(path, '{"x": 0.5, "KEY": 1}'), "20,001 different keys"),
    "keys.geojson": (lambda path: save_keys(path, FEATURE), "20,000 different keys"),
    "wide.csv": (lambda path: path.write_text("1," * 100_000 + "1"), "100,001 columns"),
    "wide.npy": (lambda path: np.save(path, np.empty((0, 10**9))), "1,000,000,000 columns"),
    "long.csv": (lambda path: path.write_text("x\n" + "7" * 10**7 + "a"), "longer than the limit"),
    "digits.csv": (
        lambda path: path.write_text("x\n1\n2\n" + "7" * 60_000 + "abcdef"),
        "cannot read",
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")
def test_refusals_fit_a_cap_on_memory_and_time(tmp_path):
    pytest.importorskip("shapely")
    for name, (save, _) in HUGE.items():
        save(tmp_path / name)
    line = [sys.executable, "-c", CAPPED, *(tmp_path / name for name in HUGE)]
    done = subprocess.run(line, capture_output=True, text=True, cwd=Path(__file__).parents[3])
    assert done.returncode == 0, done.stderr
    for error, (_, cause) in zip(done.stderr.splitlines(), HUGE.values(), strict=True):
        assert cause in error


def test_empty_cells_with_a_format_do_not_count(run):
    save_ods("a.ods", 0)
    save_xlsx("a.xlsx", "C1")
    book = openpyxl.load_workbook("a.xlsx")
    book.active["XFD1048576"].number_format = "0.0"
    book.save("a.xlsx")
    assert "read 2 rows" in run("cluster a.ods --eps 1").err
    assert "read 1 row" in run("cluster a.xlsx --eps 1").err
