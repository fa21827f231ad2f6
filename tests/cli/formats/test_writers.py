"""--keep-columns gives the user's rows back with their values unchanged."""

import csv
import datetime
import decimal
import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from tests.cli.support import MOONS, expected

pl = pytest.importorskip("polars")

KEEP = "--columns x,y --eps 1 --min-samples 2 --keep-columns"
TABLE = """zip,id,longer id,day,x,y,count,price,note
01234,9007199254740993,123456789012345678901,01/02/2024,0.50,1e0,3,1.25,"a, ""b""
c"
00501,9007199254740995,123456789012345678902,2024-03-01,+0.5,1.5,,2,NA
"""


def rows_in(text, **dialect):
    return list(csv.reader(io.StringIO(text, newline=""), **dialect))


@pytest.mark.parametrize("below", ["", "# a comment\n"])
def test_csv_keeps_the_spelling_of_each_value(run, below):
    Path("t.csv").write_text(TABLE + below, newline="")
    wanted = [[*row, label] for row, label in zip(rows_in(TABLE), ["label", "0", "0"], strict=True)]
    assert rows_in(run(f"cluster t.csv {KEEP}").out) == wanted
    run(f"cluster t.csv {KEEP} -o t.tsv")
    assert rows_in(Path("t.tsv").read_text(), delimiter="\t") == wanted


def test_parquet_gets_numbers_only_where_nothing_is_lost(run):
    Path("t.csv").write_text(TABLE, newline="")
    run(f"cluster t.csv {KEEP} -o t.parquet")
    row = pl.read_parquet("t.parquet").row(1)
    assert row == (
        "00501",
        2**53 + 3,
        "123456789012345678902",
        "2024-03-01",
        0.5,
        1.5,
        None,
        2,
        "NA",
        0,
    )


def test_parquet_of_labels_alone(run):
    run("cluster moons.csv --eps 0.1 -o t.parquet")
    assert pl.read_parquet("t.parquet").to_dict(as_series=False) == {"label": expected(MOONS, 0.1)}


def test_a_spreadsheets_dialect_comes_back(run):
    Path("t.csv").write_text("\ufeffx;y;Größe\n-0,5;1,5;-2,25\n", "utf-8")
    run(f"cluster t.csv {KEEP} -o out.csv")
    assert Path("out.csv").read_text("utf-8") == "\ufeffx;y;Größe;label\n-0,5;1,5;-2,25;-1\n"
    run(f"cluster t.csv {KEEP} -o out.parquet")
    assert pl.read_parquet("out.parquet").row(0) == (-0.5, 1.5, -2.25, -1)


def test_names_are_kept_and_never_reused(run):
    Path("t.csv").write_text(",x,y,a,a,Label,label_1\n7,0.5,1.5,p,q,r,s\n")
    assert run(f"cluster t.csv {KEEP}").out.splitlines()[0] == ",x,y,a,a,Label,label_1,label_2"
    run(f"cluster t.csv {KEEP} -o t.parquet")
    names = pl.read_parquet("t.parquet").columns
    assert names == ["column_1", "x", "y", "a", "a_1", "Label", "label_1", "label_2"]


def test_typed_columns_come_back_as_they_were(run):
    moment = datetime.datetime(2024, 3, 1, 12, 30, tzinfo=datetime.UTC)
    columns = {"x": [0.5], "y": [1.5], "vector": [[1, 2]], "at": [moment], "bytes": [b"\xff"]}
    columns |= {"price": [decimal.Decimal("1.10")], "for": [datetime.timedelta(hours=1)]}
    frame = pl.DataFrame(columns).with_columns(kind=pl.lit("=a", pl.Categorical))
    frame.write_parquet("t.parquet")
    run(f"cluster t.parquet {KEEP} -o out.parquet")
    assert pl.read_parquet("out.parquet").drop("label").equals(frame)
    _, row = rows_in(run(f"cluster t.parquet {KEEP}").out)
    assert datetime.datetime.fromisoformat(row.pop(3)) == moment
    assert row == ["0.5", "1.5", "[1, 2]", "ff", "1.10", "PT1H", "'=a", "-1"]


def test_a_frame_of_pandas_keeps_its_index_and_types(run):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": [0.5, 0.6], "y": [1.5, 1.6]}, pd.Index(["a", "b"], name="key"))
    frame["long_id"] = pd.array([2**60 + 1, None], "Int64")
    frame["grade"] = pd.Categorical(["b", "a"], ["b", "c", "a"], ordered=True)
    frame["at"] = pd.to_datetime(["2024-03-01 10:00:00.000000001+05:30"] * 2)
    frame.to_parquet("t.parquet")
    assert run("cluster t.parquet --columns x,y --eps 1 --time at --time-eps 1s").out
    assert "2024-03-01 10:00:00.000000001+0530" in run(f"cluster t.parquet {KEEP}").out
    frame["month"] = pd.period_range("2024-03", periods=2, freq="M")
    frame.to_parquet("t.parquet")
    run(f"cluster t.parquet {KEEP} -o out.parquet")
    given, written = pd.read_parquet("t.parquet"), pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(written, given.assign(label=0))

    pd.DataFrame(MOONS).to_parquet("t.parquet")
    run("cluster t.parquet --eps 0.1 --keep-columns -o out.parquet")
    assert pd.read_parquet("out.parquet")["label"].tolist() == expected(MOONS, 0.1)


def test_arrows_own_types_come_back(run):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {"x": [0.5], "y": [1.5], "label": [[1, 2]], "key": pa.array([bytes(16)], pa.uuid())}
    columns["at"] = pa.array([0], pa.timestamp("ms", "+05:30"))
    columns["long"] = pa.array([decimal.Decimal("1" * 50)], pa.decimal256(60, 0))
    parquet.write_table(pa.table(columns, metadata={"parquet.avro.schema": "{}"}), "t.parquet")
    assert run("cluster t.parquet --columns x,y --eps 1").out == "label\n-1\n"
    run(f"cluster t.parquet {KEEP} -o out.parquet")
    written = parquet.read_table("out.parquet").drop_columns("label_1")
    assert written.equals(parquet.read_table("t.parquet"))
    assert not written.schema.metadata


def test_a_header_keeps_its_spelling(run):
    Path("t.csv").write_text("x, y,# of trips\n0.5, 1.5,2\n")
    out = run("cluster t.csv --eps 1 --keep-columns --weight", "# of trips").out
    assert out == "x, y,# of trips,label\n0.5, 1.5,2,-1\n"


def test_long_ids_are_not_rounded_into_a_cloud(run):
    pytest.importorskip("laspy")
    Path("t.csv").write_text(f"x,y,id\n0.5,1.5,{2**53 + 1}\n0.5,1.5,\n")
    assert "column id has missing" in run("cluster t.csv --eps 1 -o b.las", status=2).err


def test_arrays_keep_their_type(run, refusal):
    np.save("t.npy", np.array([[1, 2], [1, 2]], np.uint8))
    out = run("cluster t.npy --eps 1 --min-samples 2 --keep-columns").out
    assert out == "column_1,column_2,label\n1,2,0\n1,2,0\n"
    sparse.save_npz("t.npz", sparse.eye_array(3).tocsr())
    assert "sparse matrix" in refusal("cluster t.npz --eps 1 --keep-columns")


FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "-1+cmd|' /C calc'!A0"]
HARMLESS = ["-1.5", "+47 22 33", "-1,250.5", "-1e-05", "-5%", "-", "a=b", "'=1"]


def test_text_does_not_become_a_formula(run):
    rows = [["x", "y", "=head"], *([0.5, -1.5, text] for text in FORMULAS + HARMLESS)]
    with open("t.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    out, err = run(f"cluster t.csv {KEEP}")
    marked = [f"'{text}" for text in ["=head", *FORMULAS]]
    assert [row[2] for row in rows_in(out)] == marked + HARMLESS
    assert "put ' before 9 texts" in err
    run(f"cluster t.csv {KEEP} -o t.parquet")
    assert pl.read_parquet("t.parquet")["=head"].to_list() == FORMULAS + HARMLESS


def test_a_column_of_formulas_is_no_coordinate(run):
    Path("t.csv").write_text("x,y,note\n0.5,1.5,=1+1\n")
    assert run("cluster t.csv --eps 1 --keep-columns").out.endswith("0.5,1.5,'=1+1,-1\n")


@given(st.lists(st.text('ab0 ,;"\n#é'), min_size=1, max_size=5))
def test_any_text_survives(run, notes):
    rows = [["x", "y", "note"], *[["0.5", "1.5", note] for note in ["a"] * 9 + notes]]
    with open("t.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    # Without the options, notes such as "0,0" or ";" could rightly raise a doubt.
    out = run(f"cluster t.csv {KEEP} --decimal . --sep ,").out
    assert [row[:3] for row in rows_in(out)] == rows
