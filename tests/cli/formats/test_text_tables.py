"""Tables as people save them give the clean file's points, or one line that says what to do."""

import bz2
import csv
import gzip
import io
import lzma
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pl = pytest.importorskip("polars")

from gpudbscan._cli.arguments import parser  # noqa: E402
from gpudbscan._cli.formats.text_tables import parsing  # noqa: E402
from gpudbscan._cli.formats.text_tables.rows import Dialect  # noqa: E402
from gpudbscan._cli.points import Points  # noqa: E402

POINTS = [[0.5, -1.25], [2.75, 3.5], [-4.5, 6.25], [8.5, 0.75]]
ROWS = "0.5,-1.25\n2.75,3.5\n-4.5,6.25\n8.5,0.75\n"
CLEAN = "x,y\n" + ROWS
NANOSECONDS = 1_700_000_000 * 10**9


def beside(header, *cells):
    """The clean table with another column in front."""
    rows = "".join(f"{cell},{row}\n" for cell, row in zip(cells, ROWS.split(), strict=True))
    return rows if header is None else f"{header},x,y\n{rows}"


def saved(save, *arrays, **named):
    save(buffer := io.BytesIO(), *arrays, **named)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(content, options=""):
        path = tmp_path_factory.mktemp("table") / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        args = parser().parse_args(["cluster", str(path), *options.split()])
        return Points(path, args)

    return read


SAME = {
    "clean": CLEAN,
    "no header": ROWS,
    "no last newline": CLEAN.strip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark, no header": "\ufeff" + ROWS,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "padded": CLEAN.replace(",", " , "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": ROWS.replace(",", ";").replace(".", ","),
    "decimal commas beside dates": beside("day", *["D"] * 4)
    .replace(",", ";")
    .replace(".", ",")
    .replace("D", "10.03.2024"),
    "quoted decimal commas": 'x,y\n"0,5","-1,25"\n"2,75","3,5"\n"-4,5","6,25"\n"8,5","0,75"\n',
    "minus signs": CLEAN.replace("-", "−"),
    "title": "Survey of March\n\n" + CLEAN,
    "title padded by a spreadsheet": "Survey,\n,\n" + CLEAN,
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "empty rows at the end": CLEAN + ",\n,\n",
    "empty rows": CLEAN.replace("\n-", '\n,\n"",""\n , \n-').replace("y\n", "y\n,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": "x,y\n" + ROWS.replace("\n", ",\n"),
    "comments": "# it's \"new\n" + CLEAN.replace("\n-", "\n# 7,7\n#later\n-"),
    "comments, aligned": CLEAN.replace(",", " \t ").replace("\n-", "\n  # later\n\n -"),
    "Markdown fence": f"```csv\n{CLEAN}```\n",
    "numpy.savetxt": saved(np.savetxt, POINTS, header="x y"),
    "pandas index": beside("", 7, 3, 9, 4),
    "pandas index and numbered columns": beside("", 0, 1, 2, 3).replace("x,y", "0,1"),
    "id": beside("Customer ID", 7, 3, 9, 4),
    "row numbers under #": beside("#", 1, 2, 3, 4),
    "known classes": beside("label", 0, 0, 1, 1),
    "names": beside("name", "a", '"b, c"', '"d\n\n# e"', "7"),
    "names that start like a total": beside("name", "a", "b", "Total Wine", "Summerville"),
    "a category like a total": beside("measure", *["Iron", "Total nitrogen"] * 2),
    "names with an inch mark": beside("name", '5" disk', "b", '6" disk', "c"),
    "a line break in a name": beside('"name\n(short)"', *"abcd"),
    "names, no header": beside(None, "Site 1", "Site 2", "Site 3", "Site 4"),
    "a year as a name": beside("town", *"abcd").replace("x,y", "2022,2021"),
    "years below a title": "Rainfall\n" + beside("town", *"abcd").replace("x,y", "2021,2022"),
    "a year beside a name": "x,2022\n" + ROWS,
    "ranges as names": "0-1,2-3\n" + ROWS,
    "limits as names": "<5,65+\n" + ROWS,
    "wavelengths as names": "400nm,410nm\n" + ROWS,
    "a column of ranges": beside("age", "0-1", "2-3", "4-5", "6-7"),
    "dates with slashes": beside("day", *["2024/03/04"] * 4),
    "dates with dots": beside("day", *["2024.03.04"] * 4),
    "ids with thousands": beside("id", '"25,100"', '"1,250"', "7", "9"),
    "a long run of digits": beside("note", *["7" * 60_000 + "letters"] * 4),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "npy": saved(np.save, np.array(POINTS, ">f4")),
    "npz": saved(np.savez, X=POINTS, y=[0, 0, 1, 1]),
    "records": saved(np.save, np.rec.fromrecords(POINTS, names="x,y")),
    "Parquet": saved(pl.read_csv(beside("id", 1, 2, 3, 4).encode()).write_parquet),
    "JSON lines": "".join(f'{{"id": 7, "x": {x}, "y": {y}, "a": []}}\n' for x, y in POINTS),
    "JSON like GeoJSON": "".join(
        f'{{"type": "Feature", "features": [], "x": {x}, "y": {y}}}\n' for x, y in POINTS
    ),
    "JSON in a comment": '# {"unit": "m"}\n' + CLEAN,
    "JSON array": pl.read_csv(CLEAN.encode()).write_json(),
    "Parquet lists": saved(pl.DataFrame({"vector": POINTS}).write_parquet),
}


@pytest.mark.parametrize("name", SAME)
def test_variants_give_the_clean_points(read, name):
    assert read(SAME[name]).X.tolist() == POINTS


SETTLED = {
    "row numbers": (beside(None, 1, 2, 3, 4), "--columns 2,3"),
    "row numbers as floats": (beside("n", 1.0, 2.0, 3.0, 4.0), "--columns x,y"),
    "ids under another name": (beside("customer", 70, 31, 95, 44), "--columns x,y"),
    "classes, no header": (beside(None, 0, 0, 1, 1), "--columns 2-3"),
    "numbers with a unit": (beside("depth", "3 m", "4 m", "3 m", "9 m"), "--columns x,y"),
    "numbered columns": ("0,1\n" + ROWS, "--header"),
    "years as names": ("2010,2020\n" + ROWS, "--header"),
    "an id beside numbered columns": (
        beside("id", 7, 3, 9, 4).replace("x,y", "10,20"),
        "--header --columns 2,3",
    ),
    "years below the header": (
        beside("town", *"abcd").replace("y\n", "y\n,2021,2022\n"),
        "--skip-lines 2 --no-header",
    ),
    "title, no header": ("Survey\n" + ROWS, "--skip-lines 1"),
    "two headers": ("Survey, March\n" + CLEAN, "--skip-lines 1"),
    "units": ("x,y\nm,m\n" + ROWS, "--skip-lines 1"),
    "totals": (beside("name", *"abcd") + "Total,7.25,9.25\n", "--skip-footer 1"),
    **{
        label: (beside("name", *"abcd") + f"{label},7.25,9.25\n", "--skip-footer 1")
        for label in ("Total sales", "TOTAL (4 shops)", "Sum of all", "Europe total:", "**Total**")
    },
    "footer": (CLEAN + "(4 rows)\n", "--skip-footer 1"),
    "a note below names": (beside("name", *"abcd") + "Source: survey\n", "--skip-footer 1"),
    "a wide footer": (CLEAN + "Made by A, B, and C\nin March\n,\n", "--skip-footer 2"),
    "a footer below an empty row": (CLEAN + ",\nTotal,9\n", "--skip-footer 2"),
    "a footer below spaces": (CLEAN.replace(",", " ") + "end\n", "--skip-footer 1"),
    "a row commented out": (CLEAN + "#7,7\n", "--comments"),
    "a name with #": (beside("name", "a", "#2", "c", "d"), "--no-comments"),
    "an open quote": (beside("name", "a", '"b', "c", "d"), "--no-quotes"),
    "Windows text": (beside("name", *"éèàç").encode("cp1252"), "--encoding cp1252"),
    "UTF-16": (CLEAN.encode("utf-16"), "--encoding utf-16"),
    "JSON in UTF-16": (SAME["JSON lines"].encode("utf-16"), "--encoding utf-16"),
    "spaces and decimal commas": (ROWS.replace(",", " ").replace(".", ","), "--sep space"),
    "two arrays": (saved(np.savez, a=[[1.0]], b=POINTS), "--array b"),
}


@pytest.mark.parametrize("name", SETTLED)
def test_a_doubt_names_the_option_that_settles_it(read, name):
    content, options = SETTLED[name]
    with pytest.raises(ValueError, match=options.split()[0]):
        read(content)
    assert read(content, options).X.tolist() == POINTS


@pytest.mark.parametrize(("mark", "other"), [",.", ".,"])
def test_three_digits_after_a_mark_are_not_guessed(read, mark, other):
    content = f"x;y\n1{mark}250;7\n"
    with pytest.raises(ValueError, match="--decimal"):
        read(content)
    assert read(content, f"--decimal {mark}").X.tolist() == [[1.25, 7]]
    assert read(content, f"--decimal {other}").X.tolist() == [[1250, 7]]
    assert read(f"x;y\n1{mark}250;1{other}000{mark}5\n").X.tolist() == [[1.25, 1000.5]]


@pytest.mark.parametrize("other", ['"25,100"', '"1,5"', '"1.250,5"'])
def test_a_column_that_is_not_used_raises_no_doubt(read, other):
    assert read(beside("people", *[other] * 4), "--columns x,y").X.tolist() == POINTS


@pytest.mark.parametrize("content", ['x,y\n0.5,"25,100"\n', "x\ty\n1,5\t1.250\n"])
def test_a_column_that_is_used_does(read, content):
    with pytest.raises(ValueError, match="could be a fraction or a number of thousands"):
        read(content)


def test_a_year_above_numbers_of_its_size_is_not_guessed(read):
    assert read("town,2022\nAsh,1.5\nElm,2.5\n").X.tolist() == [[1.5], [2.5]]
    assert read("town,2022\nAsh,52000.5\n").X.tolist() == [[52000.5]]
    for table in "dose,50\n" + "Ash,1.5\n" * 10, "town,202201\nAsh,1.5\n", "x,2022\n$5,1.5\n":
        with pytest.raises(ValueError, match="--header or --no-header"):
            read(table, "--columns 2")
    assert read("Ash,2022\nElm,1999\n").X.tolist() == [[2022], [1999]]
    for below in "Ash,1500\nElm,23\n", "Ash,1999.5\n", "Ash,15\n":
        with pytest.raises(ValueError, match="--header or --no-header"):
            read("town,2022\n" + below)


@pytest.mark.parametrize(
    "names", ["dose,0.5,1.0,1.5", "hour,30,20,10", "400.1,401.3,402.9,404,405.2,407,408.5,410"]
)
def test_a_scale_above_other_numbers_is_not_guessed(read, names):
    first, *others = names.split(",")
    row = ",".join([first, *map(str, [7, 9, 2, 5, 8, 1, 3][: len(others)])])
    with pytest.raises(ValueError, match="--header or --no-header"):
        read("\n".join([names, row, row]))
    assert len(read("\n".join([names, row, names]), "--columns 2,3").X) == 3


def test_an_empty_row_may_be_a_missing_point(read):
    assert read("x,y\n0.5,1\n,\n1.5,1\n,\n", "--missing noise").kept.tolist() == [0, 2]


@pytest.mark.parametrize("number", ["1\xa0250,5", "1\u202f250,5", "1'250.5"])
def test_digits_grouped_by_other_marks(read, number):
    assert read(f"x;y\n{number};7\n").X.tolist() == [[1250.5, 7]]


def test_a_footer_does_not_excuse_the_rows_above_it(read):
    with pytest.raises(ValueError, match="line 6 has 3 fields"):
        read(CLEAN + "1,2,3\n,\nend\n", "--skip-footer 2")
    with pytest.raises(ValueError, match="line 6 has unbalanced quotes"):
        read(CLEAN + '"1,2\n3,4\nend\n', "--skip-footer 1")


def test_one_column_of_decimal_commas_is_not_split(read):
    with pytest.raises(ValueError, match="--sep"):
        read("x\n1,5\n2,25\n")
    assert read("x\n1,5\n2,25\n", "--sep ;").X.tolist() == [[1.5], [2.25]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1.5,2\n\n3,\n", r"row 2 \(line 4\), column y: missing"),
        ("x,y\n1.5,2\n,\n,4\n", r"row 2 \(line 4\), column x: missing"),
        ("NA,NA\n1.5,2.5\n3.5,4.5\n", r"row 1 \(line 1\), column 1: missing"),
        (CLEAN + ROWS * 100 + "1,NaN\n", r"row 405 \(line 406\), column y: missing"),
        (CLEAN + ROWS * 100 + "1,abc\n", r"line 406\), column y: cannot read 'abc'"),
        ("x;y\n" + "1,5;2,5\n" * 300 + "1.250;2\n", r"line 302\), column x: cannot read '1.250'"),
        ("x;y\r" + "1,5;2,5\r" * 300 + "1.250;2\r", r"line 302\), column x: cannot read '1.250'"),
        (CLEAN + "inf,1\n", "row 5 .* infinite"),
        (CLEAN + "1,2,3\n", "line 6 has 3 fields"),
        (beside("name", "a", "b", '"c', '"d"').strip(), "line 4 has unbalanced quotes"),
        ("1.5 2.5 3.5\n4.5  6.5\n7.5 8.5 9.5\n", "line 2 has 2 fields"),
        ("x,y\n1,\n2,\n", "column y is empty"),
        (f"t\n{10**30}\n{10**30 + 1}\n", "64-bit"),
        (f"x,y\n0.5,0\n0.5,{NANOSECONDS + 1}\n", "would be rounded"),
        ("a,b\nc,d\n", "no coordinates"),
        ("\n", "no rows"),
        (saved(np.save, [[1, 2], [np.nan, 3]]), "row 2, column 1: missing"),
        (saved(np.save, np.array([{}])), "cannot read"),
        (saved(np.save, np.zeros((2, 2, 2))), "not a table"),
        (SAME["gzip"][:-9], "cannot read .* as gzip"),
        (SAME["JSON lines"][:-9], "cannot read .* as JSON"),
        ('{"x": 0.5, "y": 1}\n{"x": 1.5}', "row 2, column y: missing"),
        ('{"x": 0.5, "y": 1}\n{"x": "NA", "y": 1}', "row 2, column x: missing"),
        ('// survey\n{"x": 0.5}\n{"x": 1.5}', "as JSON: line 1 has a comment"),
        ('# survey\n[{"x": 0.5}]', "as JSON: line 1 has a comment"),
        ('[\n/* a\nsurvey */ {"x": 0.5}]', "as JSON: line 2 has a comment"),
        ('{\n// survey\n"type": "FeatureCollection"}', "as JSON: line 2 has a comment"),
        ('{"x": 0.5}\n{"x": 1.5} // last', "as JSON: line 2 has a comment"),
        ('```json\n[{"x": 0.5}]\n```', "as JSON: line 1 has a Markdown fence"),
        ('{"count": 2, "rows": [{"x": 0.5}, {"x": 1.5}]}', "one object with the data inside"),
        ('{"x": [0.5, 1.5], "y": [2.5, 3.5]}', "one object with the data inside"),
        ('{"x": {"0": 0.5, "1": 1.5}}', "one object with the data inside"),
        ('[{"x": 0.5}, 7]', "entry 2 is not an object"),
        ('{"type": "Point", "coordinates": [1, 2]}', "a bare GeoJSON Point"),
        ('{"type": "MultiPoint", "coordinates": [[1, 2]]}', "a bare GeoJSON MultiPoint"),
        ('{"type": "GeometryCollection", "geometries": []}', "a bare GeoJSON"),
        (b"SIMPLE  =                    T".ljust(2880) + b"\xff", "the FITS file"),
        (bz2.compress(CLEAN.encode()), "bzip2; unpack it"),
        (lzma.compress(CLEAN.encode()), "xz; unpack it"),
        (pickle.dumps(POINTS), "the pickle file .* save it as Parquet"),
        (saved(pl.DataFrame(POINTS).write_ipc), "the Feather file"),
        (SAME["npy"][:-9], "cannot read"),
        (SAME["npz"][:-9], "cannot read"),
        (SAME["Parquet"][:-9], "cannot read"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_faults_are_located(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("start", [NANOSECONDS, 2**63 + 5])
@pytest.mark.parametrize("ending", ["\n", "\n\n"])
def test_large_integers_stay_exact(read, start, ending):
    times = [start + step for step in (0, 1, 100, 101)]
    assert read(ending.join(map(str, ["t", *times]))).X.ravel().tolist() == times
    X = read(beside("t", *times).replace("\n", ending), "--columns t,x").X
    assert (X[:, 0] - X[0, 0]).tolist() == [0, 1, 100, 101]


def test_one_json_object_can_be_a_row(read):
    assert read('{"x": 0.5, "y": 1.5, "tags": ["a"]}').X.tolist() == [[0.5, 1.5]]


@pytest.mark.parametrize("name", ["UTF-8", "utf8", "utf-8-sig"])
def test_every_name_of_utf_8_takes_a_byte_order_mark(read, name):
    assert read(SAME["byte-order mark"], f"--columns x,y --encoding {name}").X.tolist() == POINTS


def test_a_late_fraction_is_not_truncated(read):
    assert read("x\n" + "7\n" * 500 + "7.5\n").X[-1, 0] == 7.5


def test_groups_are_compared_as_written(read):
    groups = read(beside("site", "01", "1", "01", "1.0"), "--group site").group
    assert groups[0] == groups[2]
    assert len(set(groups)) == 3


QUOTED = {
    "a": "a",
    '"a"': "a",
    ' "a" ': "a",
    '5"': '5"',
    '"a  ,;\t b"': "a  ,;\t b",
    '"a ""b"""': 'a "b"',
    '"a\r\n\n# b"': "a\r\n\n# b",
}
_CELLS = st.sampled_from(
    ["", " ", "\t", "a", "#a", '"', '"a"', 'a"', '"a  b"', '""', "NA", "2", " 2.5", "1e3", "1,5"]
)


@given(st.sampled_from(",;\t "), st.lists(st.lists(_CELLS, max_size=4), max_size=3), st.booleans())
def test_tidying_a_table_changes_nothing(read, separator, rows, at_the_end):
    regular = [["name", "x", "y"], *[["p", "0.5", "1.5"]] * 9]
    rows = [*regular, *rows] if at_the_end else [*regular, *rows, regular[1]]
    content = "\n".join(separator.join(row) for row in rows)

    def outcome():
        try:
            points = read(content, "--columns x,y --missing noise")
        except ValueError:
            return None
        return points.X.tolist(), np.arange(points.height)[points.kept].tolist()

    quickest = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parsing, "_parse_as_saved", lambda *_: None)
        patch.setattr(parsing, "_polars_reads_the_decimals", lambda _: False)
        assert outcome() == quickest


@given(st.sampled_from(",;\t"), st.lists(st.lists(st.text('a,;\t"\r\n# '), min_size=2), min_size=1))
def test_rows_are_split_as_the_csv_module_wrote_them(separator, rows):
    rows = [["first", *row] for row in rows]
    csv.writer(text := io.StringIO(newline=""), delimiter=separator).writerows(rows)
    text.seek(0)
    dialect = Dialect(separator, quotes=True, comments=True)
    found = dialect.split_rows(text, 1)
    assert [row.cells for row in dialect.as_rows(found)] == rows
    assert found["is_standard"].all()


@pytest.mark.parametrize("separator", ",;\t ")
@given(st.lists(st.sampled_from(list(QUOTED)), min_size=1, max_size=6))
def test_loose_and_standard_quotes_mix(read, separator, names):
    rows = [["x", "name", "y"], *(["0.5", name, "1.5"] for name in ["a"] * 9 + names)]
    content = "\n\n".join(map(separator.join, rows))
    _, found, _ = read(content, "--columns x,y").table.columns
    assert found.to_list()[9:] == [QUOTED[name] for name in names]
