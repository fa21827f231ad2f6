"""Spreadsheets and ARFF files give the labels of their numbers, to the last digit."""

import datetime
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
    "empty rows": [["x", "y"], [], *ROWS[:9], [], [None, None], *ROWS[9:]],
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


def test_an_empty_row_may_be_a_missing_point(run):
    save(data=[["x", "y"], [0.5, 0.5], [], [0.5, 1.5]])
    assert labels_in(run("cluster a.xlsx --eps 1 --min-samples 2 --missing noise").out) == [
        0,
        -1,
        0,
    ]


def test_a_footer_counts_its_empty_rows(run):
    save(data=[*LAYOUTS["plain"], [], ["Total", 7]])
    assert labels_in(run("cluster a.xlsx --eps 1.6 --skip-footer 2").out) == LABELS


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


def test_a_damaged_workbook_takes_one_line(refusal, without):
    save(data=ROWS)
    Path("b.xlsx").write_bytes(Path("a.xlsx").read_bytes())
    Path("a.xlsx").write_bytes(Path("a.xlsx").read_bytes()[:-200])
    assert "cannot read a.xlsx" in refusal("cluster a.xlsx")
    without("python_calamine")
    assert 'pip install ".[excel]"' in refusal("cluster b.xlsx")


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


def test_arff_keeps_long_ids(run):
    Path("a.arff").write_text(f"{ARFF}{2**53 + 1},0.5,0.5,2024-03-01,1\n")
    assert f"{2**53 + 1},0.5,0.5," in run("cluster a.arff --eps 0.1 --keep-columns").out


@pytest.mark.parametrize("gap", [",", " ", " , ", "\t"])
def test_arff_as_weka_reads_it(run, gap):
    head = "@relation r\n@attribute note string\n@attribute x real % first\n"
    head += "@attribute kind { a , 'b c' }\n@attribute\tat date\n@data\n% rows\n"
    rows = [
        [r"'it\'s, 5%'", "0.5", "a", "2024-03-01T10:00:00"],
        ['"é"', "1.5", "'b c'", "? % late"],
        ["'?'", "9.5", "?", "?"],
    ]
    Path("a.arff").write_text(head + "\n".join(map(gap.join, rows)), "utf-8")
    run("cluster a.arff --eps 2 --min-samples 2 --keep-columns -o b.parquet")
    assert pl.read_parquet("b.parquet").rows() == [
        ("it's, 5%", 0.5, "a", datetime.datetime(2024, 3, 1, 10), 0),
        ("é", 1.5, "b c", None, 0),
        ("?", 9.5, None, None, -1),
    ]


def test_arff_with_unquoted_spaces_or_sparse_rows(run, refusal):
    head = "@relation r\n@attribute x real\n@attribute kind {Iris setosa}\n@data\n"
    Path("a.arff").write_text(head + "0.5,Iris setosa\n")
    assert "0.5,Iris setosa,-1" in run("cluster a.arff --eps 1 --keep-columns").out
    Path("a.arff").write_text(head + "{0 0.5}\n")
    assert "sparse" in refusal("cluster a.arff")


@pytest.mark.parametrize("length", [40, -20])
def test_a_truncated_arff_takes_one_line(refusal, length):
    Path("a.arff").write_text(ARFF[:length])
    assert "cannot read a.arff as ARFF" in refusal("cluster a.arff")
