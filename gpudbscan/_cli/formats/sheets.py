"""Spreadsheets, through python-calamine.

People lay out a sheet as they do a CSV, with titles, units and totals. So the sheet is turned into
CSV text, in which the rules for text tables find the header and the rows.
"""

import csv
import functools
import io
from argparse import Namespace
from datetime import date, datetime, time
from typing import Any

import polars as pl

from gpudbscan._metrics.contract import EXACT_FLOATS

from .source import Source, choose_part
from .table import Table
from .text_tables.layout import Layout
from .text_tables.parsing import read_text_table
from .text_tables.table import TextTable
from .values import cells_as_text, from_cells


class _Sheet(TextTable):
    """The cells of a sheet as text. `typed` gives them in the types that the sheet stores."""

    def __init__(self, parsed: TextTable, rows: list[list[Any]]) -> None:
        layout = parsed.layout
        lines = layout.rows["line"].head(parsed.height).to_list()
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
        return from_cells(self.cells[column]).alias(self.heading(column))


def read_sheet(source: Source, args: Namespace, prose: bool) -> Table:
    from python_calamine import CalamineWorkbook

    with source.parsing() as file:
        book = CalamineWorkbook.from_filelike(file)
        load = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
        sheets = {name: sheet for name in book.sheet_names if (sheet := load(name)).height}
        sheet = sheets[choose_part(list(sheets), args.part, "--sheet")]
        top, cells = (sheet.start or [0])[0], sheet.to_python()
    # Each row takes one line, so that the lines in messages and options are the sheet's numbers.
    rows: list[list[Any]] = [[]] * top + [list(map(_plain, row)) for row in cells]
    csv.writer(text := io.StringIO()).writerows(map(_on_one_line, row) for row in rows)
    dialect = {"sep": ",", "no_quotes": False, "comments": bool(args.comments)}
    as_csv = Source(source.path, content=text.getvalue().encode())
    layout = Layout(as_csv, Namespace(**vars(args) | dialect), prose)
    return _Sheet(read_text_table(layout, None), rows)


def _plain(cell: Any) -> Any:
    """Return None for an empty cell, and an int for a whole number: sheets have only floats."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= EXACT_FLOATS:
        return int(cell)
    return None if cell == "" else cell


def _with_a_comma(cell: Any) -> Any:
    """Spell a stored number like those typed as text, or its point would mark thousands."""
    return str(cell).replace(".", ",") if isinstance(cell, float) else cell


def _on_one_line(cell: Any) -> Any:
    return " ".join(cell.splitlines()) if isinstance(cell, str) else cell


def _with_midnights(cells: list[Any]) -> list[Any]:
    """Among dates with times, restore those at midnight, which calamine gives as bare dates."""
    if datetime not in set(map(type, cells)):
        return cells
    return [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
