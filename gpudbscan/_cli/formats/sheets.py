"""Spreadsheets, through python-calamine.

People lay out a sheet as they do a CSV, with titles, units and totals. So the sheet is turned into
CSV text, in which the rules for text tables find the header and the rows.
"""

import copy
import csv
import functools
import io
import itertools
import re
import struct
import zipfile
from argparse import Namespace
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from typing import BinaryIO

import polars as pl
from python_calamine import CalamineWorkbook

from gpudbscan._metrics.contract import EXACT_FLOATS

from .source import Source, choose_part
from .table import FEW_CELLS, Table
from .text_tables.parsing import TextTable, read_text_table
from .values import cells_as_text, from_cells

_MOST_CELLS = 100_000_000
#: In a sheet of many cells, at least one in this many must be filled.
_SPARSEST = 20
#: In .xlsx, the column and the row of a cell that is not empty.
_XLSX_CELL = re.compile(rb"""<(?:\w++:)?c\s[^<>]*?\br=["']([A-Z]++)(\d++)[^<>/]*+>(?!</)""")
#: In .ods, the start of a row or a cell, and its attributes.
_ODS_TAG = re.compile(rb"<table:(?:covered-)?table-(row|cell)(?=[\s/>])([^<>]*)")


class _Sheet(TextTable):
    """The cells of a sheet as text. `typed` gives them in the types that the sheet stores."""

    def __init__(self, parsed: TextTable, rows: list[Sequence[object]]) -> None:
        layout = parsed.layout
        lines = layout.rows["line"].to_list()
        self.cells = [_with_midnights([rows[n - 1][k] for n in lines]) for k in range(layout.width)]
        if layout.certain_decimal == ",":
            columns = [cells_as_text(list(map(_with_a_comma, cells))) for cells in self.cells]
        else:
            # The parsed text will do for numbers. Other cells may have lost a line break or a time.
            columns = [
                text if set(map(type, cells)) <= {int, float} else cells_as_text(cells)
                for text, cells in zip(parsed.columns, self.cells, strict=True)
            ]
        super().__init__(columns, layout)

    def typed(self, column: int) -> pl.Series:
        return from_cells(self.cells[column])[self.kept].alias(self.heading(column))


def read_sheet(source: Source, file: BinaryIO) -> Table:
    _check_extents(file)
    book = CalamineWorkbook.from_filelike(file)
    load = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
    sheets = {name: sheet for name in book.sheet_names if (sheet := load(name)).height}
    sheet = sheets[choose_part(list(sheets), source.args.part, "--sheet")]
    unfilled, empty = [""] * sheet.width, [None] * sheet.width  # There may be a million of these.
    rows: list[Sequence[object]] = [[]] * (sheet.start or [0])[0]
    cells = itertools.islice(sheet.iter_rows(), len(rows), None)
    rows += (empty if row == unfilled else list(map(_plain, row)) for row in cells)
    # Each row takes one line, so that the lines in messages and options are the sheet's numbers.
    lines = (row if row is empty else map(_on_one_line, row) for row in rows)
    csv.writer(text := io.StringIO()).writerows(lines)
    dialect = {"sep": ",", "no_quotes": False, "comments": bool(source.args.comments)}
    as_csv = copy.copy(source)
    as_csv.args = Namespace(**vars(source.args) | dialect | {"encoding": None})
    as_csv.content, as_csv.whole_rows = text.getvalue().encode(), True
    return _Sheet(read_text_table(as_csv, as_csv.open()), rows)


def _check_extents(file: BinaryIO) -> None:
    """Refuse a huge sheet before calamine, which would allocate every cell up to a stray one."""
    extents = _extents(zipfile.ZipFile(file)) if zipfile.is_zipfile(file) else ()
    for rows, columns, filled in extents:
        if rows * columns > min(_MOST_CELLS, max(FEW_CELLS, _SPARSEST * filled)):
            raise ValueError(
                f"a sheet reaches row {rows:,} and column {columns:,}; the limit is "
                f"{_MOST_CELLS:,} cells, and past {FEW_CELLS:,} one in {_SPARSEST} must be filled; "
                "delete any stray cell far from the table, or save the table as CSV"
            )
    file.seek(0)


def _extents(archive: zipfile.ZipFile) -> Iterator[tuple[int, int, int]]:
    """Yield each sheet's last row and column, and how many of its cells are filled at most."""
    for name in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]*\.xml", name, re.IGNORECASE):
            yield _xlsx_extent(archive.read(name))
        elif re.fullmatch(r"xl/worksheets/[^/]*\.bin", name, re.IGNORECASE):
            # The record of its first and last row and column. A cell's record has 10 bytes or more.
            for box in re.findall(rb"(?s)\x94\x01\x10(.{16})", content := archive.read(name))[:1]:
                _, row, _, column = struct.unpack("<4I", box)
                yield row + 1, column + 1, len(content) // 10
        elif name == "content.xml":
            yield from map(_ods_extent, re.split(rb"<table:table\s", archive.read(name))[1:])


def _xlsx_extent(xml: bytes) -> tuple[int, int, int]:
    last_row, letters, filled = 0, {b""}, 0
    for cell in _XLSX_CELL.finditer(xml):
        letters.add(cell[1])
        last_row, filled = max(last_row, int(cell[2])), filled + 1
    last = max(letters, key=lambda column: (len(column), column))
    return last_row, functools.reduce(lambda n, c: 26 * n + c - ord("@"), last, 0), filled


def _ods_extent(xml: bytes) -> tuple[int, int, int]:
    row = column = last_row = last_column = filled = 0
    for kind, attributes in _ODS_TAG.findall(xml):
        repeated = re.search(rb'-repeated="(\d+)', attributes)
        count = int(repeated[1]) if repeated else 1
        row, column = (row + count, 0) if kind == b"row" else (row, column + count)
        if b"value-type" in attributes:
            last_row, last_column, filled = row, max(last_column, column), filled + 1
    return last_row, last_column, filled


def _plain(cell: object) -> object:
    """Return None for an empty cell, and an int for a whole number: sheets have only floats."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= EXACT_FLOATS:
        return int(cell)
    return None if cell == "" else cell


def _with_a_comma(cell: object) -> object:
    """Spell a stored number like those typed as text, or its point would mark thousands."""
    return str(cell).replace(".", ",") if isinstance(cell, float) else cell


def _on_one_line(cell: object) -> object:
    return " ".join(cell.splitlines()) if isinstance(cell, str) else cell


def _with_midnights(cells: list[object]) -> list[object]:
    """Among dates with times, restore those at midnight, which calamine gives as bare dates."""
    if datetime not in set(map(type, cells)):
        return cells
    return [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
