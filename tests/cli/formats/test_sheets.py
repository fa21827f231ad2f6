"""Spreadsheets and ARFF files give the labels of their numbers, to the last digit."""

import datetime
import sys
from pathlib import Path

import pytest

from tests.cli.support import CLOUD, MOONS, expected, labels_in

pl = pytest.importorskip("polars")
openpyxl = pytest.importorskip("openpyxl")
pytest.importorskip("python_calamine")

ROWS, LABELS = CLOUD[:, :2].tolist(), expected(CLOUD[:, :2], 1.6)


def save(**sheets):
    book = openpyxl.Workbook()  # Its first sheet stays empty.
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")


LAYOUTS = {
    "plain": [["x", "y"], *ROWS],
    "no header": ROWS,
    "title": [["Survey"], [], ["x", "y"], *ROWS],
    "away from the corner": [[], [], *([None, *row] for row in [["x", "y"], *ROWS])],
    "ids and notes": [
        ["ID", "x", "y", "a\nnote"],
        *([k, *row, "a\nb"] for k, row in enumerate(ROWS)),
    ],
    "numbers as text": [["x", "y"], *([str(x), y] for x, y in ROWS)],
    "a column named #": [["#", "x", "y"], *([f"#{k}a", *row] for k, row in enumerate(ROWS))],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_sheets_as_people_lay_them_out(run, name):
    save(data=LAYOUTS[name])
    assert labels_in(run("cluster a.xlsx --eps 1.6").out) == LABELS


def test_no_digit_is_lost(run):
    save(data=[["x"], [1.00000000001], [1.00000000002], [1.00000000009], ["NA"]])
    out = run("cluster a.xlsx --eps 2e-11 --min-samples 2 --missing noise").out
    assert labels_in(out) == [0, 0, -1, -1]


@pytest.mark.parametrize(
    ("typed", "option", "value"),
    [("1.250,5", "", 1250.5), ("1,250", "--decimal ,", 1.25), ("1,250", "--decimal .", 1250)],
)
def test_a_decimal_mark_applies_only_to_numbers_typed_as_text(run, typed, option, value):
    save(data=[["x", "y"], [typed, 1.125], [2.375, 3.125]])
    run(f"cluster a.xlsx --eps 1e6 --min-samples 1 --summary s.csv {option}")
    box = pl.read_csv("s.csv").select("low_x", "high_x", "low_y", "high_y").row(0)
    assert box == (*sorted([value, 2.375]), 1.125, 3.125)


def test_doubts_are_named_by_the_sheets_row(run, refusal):
    save(data=[[], ["name", "x", "y"], ["a\nb", 0.5, 1.5], ["c", None, 2.5], ["Total", 0.5, 4]])
    assert "--skip-footer" in refusal("cluster a.xlsx")
    assert "(line 4), column x: missing" in refusal("cluster a.xlsx --skip-footer 1")


def test_one_of_several_sheets_is_chosen(run, refusal):
    save(notes=[["Read me"]], data=LAYOUTS["plain"])
    assert "it holds notes, data; choose one with --sheet" in refusal("cluster a.xlsx")
    assert labels_in(run("cluster a.xlsx --sheet data --eps 1.6").out) == LABELS


def test_cells_keep_their_types(run):
    moment = datetime.datetime(2024, 3, 1, 12, 30)
    names = ["x", "y", "code", "id", "at", "note", "mixed"]
    rows = [[0.5, 1, "007", 10**14, moment, "a\nb", 1], [2, 3, "12", 5, None, "NA", "n/a"]]
    save(data=[names, *rows])
    line = "cluster a.xlsx --columns x,y --eps 1 --keep-columns"
    run(f"{line} -o b.parquet")
    rows[0][-1] = "1"
    assert pl.read_parquet("b.parquet").rows() == [(*row, -1) for row in rows]
    assert f'0.5,1,007,{10**14},2024-03-01 12:30:00,"a\nb",1,-1\n' in run(line).out


def test_midnight_is_a_time_like_the_others(run):
    moments = [datetime.datetime(2024, 3, 1, hour) for hour in (0, 12)]
    save(data=[["x", "y", "at"], *([0.5, 1.5, moment] for moment in moments)])
    run("cluster a.xlsx --eps 1 --keep-columns -o b.parquet")
    assert pl.read_parquet("b.parquet")["at"].to_list() == moments


def test_a_damaged_workbook_takes_one_line(refusal, monkeypatch):
    save(data=ROWS)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "python_calamine", None)
        assert 'pip install ".[excel]"' in refusal("cluster a.xlsx")
    Path("a.xlsx").write_bytes(Path("a.xlsx").read_bytes()[:-200])
    assert "cannot read a.xlsx" in refusal("cluster a.xlsx")


ARFF = """% Two moons

@RELATION moons
@ATTRIBUTE id INTEGER
@attribute 'x value' NUMERIC
@attribute y real
@attribute day date "yyyy-MM-dd"
@attribute class {1,2}
@DATA
""" + "".join(
    f"{k},{x!r},{y!r},2024-03-01,{'12?'[k % 3]}\n" for k, (x, y) in enumerate(MOONS.tolist())
)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_arff(run, ending):
    Path("a.arff").write_text(ARFF, newline=ending)
    run("cluster a.arff --eps 0.1 --keep-columns -o b.parquet")
    rows = pl.read_parquet("b.parquet")
    assert rows["label"].to_list() == expected(MOONS, 0.1)
    assert rows.row(2)[:5] == (2, *MOONS[2], datetime.date(2024, 3, 1), None)


def test_arff_does_not_round_ids_silently(run):
    Path("a.arff").write_text(f"{ARFF}{2**53 + 1},0.5,0.5,2024-03-01,1\n")
    assert "long ids in id" in run("cluster a.arff --eps 0.1").err


@pytest.mark.parametrize("length", [40, -20])
def test_a_truncated_arff_takes_one_line(refusal, length):
    Path("a.arff").write_text(ARFF[:length])
    assert "cannot read a.arff as ARFF" in refusal("cluster a.arff")
