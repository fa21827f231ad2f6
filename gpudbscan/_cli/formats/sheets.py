"""Spreadsheets, through python-calamine.

People lay out a sheet as they do a CSV, with titles, units and totals. So its cells are spelled
out as one, and the rules for text tables find the header and the rows.
"""

import csv
import functools
import io
from argparse import Namespace
from typing import Any

import polars as pl

from gpudbscan._metrics.contract import EXACT_FLOATS

from .delimited import read_delimited
from .layout import Layout
from .source import Source, choose_part
from .table import Table


class Sheet(Table):
    """The cells of a sheet as text, which can also be had in their own types."""

    def __init__(self, spelled: Table, layout: Layout, rows: list[list[Any]]) -> None:
        lines = layout.body.filter(marked=False)["line"].head(spelled.height)
        self.rows = [rows[line - 1] for line in lines]
        columns = [_texts([row[k] for row in self.rows]) for k in range(layout.width)]
        super().__init__(columns, layout.names, layout)

    def typed(self, column: int) -> pl.Series:
        cells = [row[column] for row in self.rows]
        kinds = set(map(type, cells)) - {type(None)}
        if kinds == {int, float}:
            return pl.Series(self.heading(column), cells, pl.Float64)
        values = pl.Series(cells) if len(kinds) == 1 else self.columns[column]
        return values.alias(self.heading(column))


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
    spelled = Source(source.path, held=text.getvalue().encode())
    layout = Layout(spelled, Namespace(**vars(args) | dialect), prose)
    return Sheet(read_delimited(layout, None), layout, rows)


def _plain(cell: Any) -> Any:
    """Return None for an empty cell, and an int for a whole number: sheets have only floats."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= EXACT_FLOATS:
        return int(cell)
    return None if cell == "" else cell


def _texts(cells: list[Any]) -> pl.Series:
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
