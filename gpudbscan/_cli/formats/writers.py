"""Writing labels, labelled rows and tables, in the format that a file's name promises."""

import importlib
import io
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from ..messages import counted, say
from ..targets import format_of, replacing
from . import clouds, geojson, las, layers, parquet
from .labelled import Labelled
from .values import as_text, distinctly_named

#: What makes a spreadsheet run a cell, and the signed numbers that start the same way.
_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_HARMLESS = r"^ *[-+]([\d\s.,'’]*([eE][-+]?\d+)?%?|(?i:inf|infinity|nan)) *$"
_LIBRARIES = {
    "GeoJSON": ("pyproj",),
    "GPKG": ("pyogrio", "pyproj", "shapely", "pyarrow"),
    "LAS": ("laspy",),
    "LAZ": ("laspy", "lazrs"),
    "PLY": ("plyfile",),
}


def check_libraries(formats: Iterable[str | None]) -> None:
    """Import what these formats need, so that a missing extra is found before the work."""
    for name in formats:
        for library in _LIBRARIES.get(name or "", ()):
            importlib.import_module(library)


def write_labels(labels: np.ndarray, target: Path | None) -> None:
    write_columns([pl.Series("label", labels)], target)


def write_rows(rows: Labelled, target: Path | None) -> None:
    """Write the input's rows with their labels."""
    table, kind = rows.table, format_of(target)
    if kind == "CSV" or target is None:
        source = table.layout and table.layout.source
        # Spreadsheets that saved semicolons or a byte-order mark expect to find them again.
        separator = ";" if table.layout and table.layout.separator == ";" else ","
        marked = bool(source and source.start().startswith(b"\xef\xbb\xbf"))
        _write_csv([*table.as_written(), rows.label_column()], target, separator, marked)
    else:
        with replacing(target) as file:
            match kind:
                case "Parquet":
                    parquet.write_parquet(file, rows)
                case "GeoJSON":
                    geojson.write_geojson(file, rows)
                case "GPKG":
                    layers.write_geopackage(file, rows, target.stem)
                case "LAS" | "LAZ":
                    las.write_las(file, rows, compress=kind == "LAZ")
                case "PLY":
                    clouds.write_ply(file, rows)


def write_columns(columns: list[pl.Series], target: Path | None) -> None:
    """Write a table as CSV or Parquet."""
    if target is None or format_of(target) == "CSV":
        _write_csv(columns, target)
    else:
        with replacing(target) as file:
            pl.DataFrame(distinctly_named(columns)).write_parquet(file)


def _write_csv(
    columns: list[pl.Series], target: Path | None, separator: str = ",", marked: bool = False
) -> None:
    if target and target.suffix.lower() in (".tsv", ".tab"):
        separator = "\t"
    # The header is written as a row, since a frame could not hold names that are repeated.
    names = pl.Series([values.name for values in columns], dtype=pl.String)
    (names, *cells), counts = zip(*map(_inert, [names, *columns]), strict=True)
    if any(counts):
        say(
            f"put ' before {counted(sum(counts), 'text')} that a spreadsheet would run as a formula"
        )
    header = pl.DataFrame(
        [names.to_list()], [(str(k), pl.String) for k in range(len(names))], orient="row"
    )
    body = pl.DataFrame({str(k): values for k, values in enumerate(cells)})
    with _opened(target) as file:
        header.write_csv(file, separator=separator, include_header=False, include_bom=marked)
        body.write_csv(file, separator=separator, include_header=False)


def _inert(values: pl.Series) -> tuple[pl.Series, int]:
    """Return a column in which text stays text in a spreadsheet, and how many cells changed."""
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values, 0
    text = as_text(values).replace("", None)
    formula = text.str.contains(_FORMULA)
    if formula.any():
        formula &= ~text.str.contains(_HARMLESS)
    count = int(formula.sum())
    return ("'" + text).zip_with(formula.fill_null(False), text) if count else text, count


@contextmanager
def _opened(target: Path | None) -> Iterator[BinaryIO]:
    if target is None:
        # Polars would bypass Python's buffer, and report a closed pipe as an error of its own.
        yield (buffer := io.BytesIO())
        buffer.seek(0)
        if hasattr(sys.stdout, "buffer"):  # The bytes stay UTF-8, whatever the locale.
            shutil.copyfileobj(buffer, sys.stdout.buffer)
        else:  # As in a notebook.
            sys.stdout.write(buffer.read().decode())
        sys.stdout.flush()
    else:
        with replacing(target) as file:
            yield file
