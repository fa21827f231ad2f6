"""Writing labels, labelled rows and tables, in the format that a file's name promises."""

import codecs
import importlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from ..replacing import replacing
from ..targets import format_of
from . import clouds, gdal, geojson, las, parquet
from .labelled import Labelled
from .text_tables.table import TextTable
from .text_tables.writing import write_csv
from .values import distinctly_named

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
    kind = format_of(target)
    if target is None or kind == "CSV":
        _write_rows_as_csv(rows, target)
        return
    with replacing(target) as file:
        match kind:
            case "Parquet":
                parquet.write_parquet(file, rows)
            case "GeoJSON":
                geojson.write_geojson(file, rows)
            case "GPKG":
                gdal.write_geopackage(file, rows, target.stem)
            case "LAS" | "LAZ":
                las.write_las(file, rows, compress=kind == "LAZ")
            case "PLY":
                clouds.write_ply(file, rows)


def _write_rows_as_csv(rows: Labelled, target: Path | None) -> None:
    table, columns = rows.table, [*rows.table.as_written(), rows.label_column()]
    if isinstance(table, TextTable):
        # Spreadsheets that saved semicolons or a byte-order mark expect to find them again.
        separator = ";" if table.layout.dialect.separator == ";" else ","
        byte_order_mark = table.layout.source.start().startswith(codecs.BOM_UTF8)
        write_csv(columns, target, separator, byte_order_mark, table.used_as_numbers)
    else:
        write_csv(columns, target)


def write_columns(columns: list[pl.Series], target: Path | None) -> None:
    """Write a table as CSV or Parquet."""
    if target is None or format_of(target) == "CSV":
        write_csv(columns, target)
    else:
        with replacing(target) as file:
            pl.DataFrame(distinctly_named(columns)).write_parquet(file)
