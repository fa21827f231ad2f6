"""Writing labels, labelled rows and tables, in the format that a file's name promises."""

import codecs
import csv
import io
import pkgutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from ..messages import counted, say
from ..outputs import format_of, writing
from .table import Table, Writer
from .text_tables.parsing import TextTable
from .values import as_text, free_name

#: Each function converts rows for its format, or says what would be lost, and returns a `Writer`.
_WRITERS = {
    ".csv": "writers:csv_writer",
    ".parquet": "parquet:parquet_writer",
    ".geojson": "json_files:geojson_writer",
    ".gpkg": "gdal:geopackage_writer",
    ".las": "las_writing:las_writer",
    ".laz": "las_writing:las_writer",
    ".ply": "clouds:ply_writer",
}
#: The start that makes a spreadsheet run a cell, and the signed numbers that start the same way.
_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_SIGNED_NUMBER = r"^ *[-+]([\d\s.,'’]*([eE][-+]?\d+)?%?|(?i:inf|infinity|nan)) *$"


def prepare(rows: Table | None, target: Path | None) -> Callable[..., None]:
    """Return a function that writes named columns of results, after the `rows` if any.

    Call it before clustering: it refuses rows that the target's format cannot hold.
    """
    table = rows or Table([], None)
    write = pkgutil.resolve_name(f"{__package__}.{_WRITERS[format_of(target)]}")(table, target)

    def write_results(**named: np.ndarray | pl.Series) -> None:
        results, taken = [], table.names + [values.name for values in table.stored or ()]
        for usual, values in named.items():
            if (name := free_name(usual, taken)) != usual:
                say(f"the input has a column named {usual}, so the new one is {name}")
            results.append(pl.Series(name, values, nan_to_null=True))
        with writing(target) as file:
            write(file, results)

    return write_results


def csv_writer(table: Table, target: Path | None) -> Writer:
    separator = "\t" if target and target.suffix.lower() in (".tsv", ".tab") else ","
    encoding, decimal_comma = "utf-8", False
    numbers: Collection[int] = ()
    if isinstance(table, TextTable):
        # Spreadsheets that saved semicolons or a byte-order mark expect to find them again.
        if separator == "," and table.layout.dialect.separator == ";":
            separator = ";"
        if table.layout.source.start().startswith(codecs.BOM_UTF8):
            encoding = "utf-8-sig"
        numbers, decimal_comma = table.used_as_numbers, table.layout.certain_decimal == ","
    cells = _as_cells(table.as_written(), numbers)

    def write(file: BinaryIO, results: list[pl.Series]) -> None:
        columns = cells + _as_cells(results)
        # The header is written apart, since a frame cannot hold names that are empty or repeated.
        csv.writer(header := io.StringIO(), delimiter=separator).writerow(c.name for c in columns)
        file.write((header.getvalue().removesuffix("\r\n") + "\n").encode(encoding))
        file.flush()  # Polars writes to the file's descriptor.
        body = pl.DataFrame({str(k): values for k, values in enumerate(columns)})
        body.write_csv(file, separator=separator, include_header=False, decimal_comma=decimal_comma)

    return write


def _as_cells(columns: list[pl.Series], numbers: Collection[int] = ()) -> list[pl.Series]:
    """Spell out columns so that no name or text can run as a formula. The `numbers` hold none."""
    names, escaped = _escape(pl.Series([values.name for values in columns], dtype=pl.String))
    cells = []
    for k, (name, values) in enumerate(zip(names, columns, strict=True)):
        if not (k in numbers or values.dtype.is_numeric() or values.dtype == pl.Boolean):
            values, count = _escape(as_text(values))
            escaped += count
        cells.append(values.alias(name))
    if escaped:
        say(f"put ' before {counted(escaped, 'text')} that a spreadsheet would run as a formula")
    return cells


def _escape(texts: pl.Series) -> tuple[pl.Series, int]:
    """Put ' before each formula. Return the texts, and the number of formulas."""
    is_formula = texts.str.contains(_FORMULA)
    if is_formula.any():
        is_formula &= ~texts.str.contains(_SIGNED_NUMBER)
    if not is_formula.any():
        return texts, 0
    return ("'" + texts).zip_with(is_formula.fill_null(False), texts), int(is_formula.sum())
