"""Spreadsheets, through python-calamine.

People lay out a sheet as they do a CSV, with titles, units and totals. So its cells are spelled
out as one, and the rules for text tables find the header and the rows.
"""

import csv
import functools
import io
from argparse import Namespace
from datetime import date, datetime, time
from typing import Any

import polars as pl

from gpudbscan._metrics.contract import EXACT_FLOATS

from .delimited import read_delimited
from .layout import Layout
from .source import Source, choose_part
from .table import Table
from .values import from_cells, spelled


class Sheet(Table):
    """The cells of a sheet as text, which can also be had in their own types."""

    def __init__(self, parsed: Table, layout: Layout, rows: list[list[Any]]) -> None:
        lines = layout.body.filter(marked=False)["line"].head(parsed.height).to_list()
        self.cells = [_with_midnights([rows[n - 1][k] for n in lines]) for k in range(layout.width)]
        super().__init__(list(map(spelled, self.cells)), layout.names, layout)

    def typed(self, column: int) -> pl.Series:
        return from_cells(self.cells[column]).alias(self.heading(column))


def read_sheet(source: Source, args: Namespace, prose: bool) -> Table:
    from python_calamine import CalamineWorkbook

    with source.unpacking() as file:
        book = CalamineWorkbook.from_filelike(file)
        load = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
        sheets = {name: sheet for name in book.sheet_names if (sheet := load(name)).height}
        sheet = sheets[choose_part(list(sheets), args.part, "--sheet")]
        top, cells = (sheet.start or [0])[0], sheet.to_python()
    # Each row takes one line, so that the lines in messages and options are the sheet's numbers.
    rows: list[list[Any]] = [[]] * top + [list(map(_plain, row)) for row in cells]
    lines = (
        [" ".join(str(cell).splitlines()) * (cell is not None) for cell in row] for row in rows
    )
    csv.writer(text := io.StringIO()).writerows(lines)
    dialect = {"sep": ",", "decimal": None, "no_quotes": False, "comments": bool(args.comments)}
    as_csv = Source(source.path, held=text.getvalue().encode())
    layout = Layout(as_csv, Namespace(**vars(args) | dialect), prose)
    return Sheet(read_delimited(layout, None), layout, rows)


def _plain(cell: Any) -> Any:
    """Return None for an empty cell, and an int for a whole number: sheets have only floats."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= EXACT_FLOATS:
        return int(cell)
    return None if cell == "" else cell


def _with_midnights(cells: list[Any]) -> list[Any]:
    """Among dates with times, restore those at midnight, which calamine gives as bare dates."""
    if datetime not in set(map(type, cells)):
        return cells
    return [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
