"""Reading text tables, Parquet and NumPy files."""

import contextlib
import itertools
import re
import zipfile
import zlib
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from tqdm import tqdm

from .._inputs import working_dtype
from . import spelling
from .layout import Layout
from .output import counted, listed, say
from .source import Source
from .table import Table

_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_CHUNK_ROWS = 20_000
_TOTAL = re.compile(r"\s*((grand |sub)?totals?|sum|summe|gesamt|mean|average):?\s*", re.IGNORECASE)


def read_table(
    source: Source, args: Namespace, text: str | None = None, prose: bool = False
) -> Table:
    """Read a table. The column `text`, given by name or number, is kept as it is written."""
    if source.kind == "text":
        return _read_text(Layout(source, args, prose), text)
    if source.kind == "parquet":
        with _damaged(source), source.open() as file:
            return _from_frame(pl.read_parquet(file))
    array = _read_array(source, args.array)
    if array.dtype.names and array.ndim == 1:
        return Table([_series(array[name]) for name in array.dtype.names], list(array.dtype.names))
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        raise ValueError(f"{source.path} holds {array.dtype} of shape {array.shape}, not a table")
    return Table([_series(values) for values in np.atleast_2d(array.T)], None)


def _series(values: np.ndarray) -> pl.Series:
    numeric = values.dtype.kind in "biuf"
    return pl.Series(np.ascontiguousarray(values, working_dtype(values.dtype) if numeric else None))


@contextlib.contextmanager
def _damaged(source: Source) -> Iterator[None]:
    try:
        yield
    except (
        *_POLARS_ERRORS,
        EOFError,
        KeyError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ValueError(f"cannot read {source.path} as {source.kind}: {error}") from error


def _from_frame(frame: pl.DataFrame) -> Table:
    """Spread each column of equally long lists, such as embeddings, over columns of its own."""
    columns = []
    for values in frame:
        if values.dtype == pl.List and (lengths := values.list.len().drop_nulls()).n_unique() == 1:
            values = values.list.to_array(lengths[0]) if lengths[0] else values
        if isinstance(values.dtype, pl.Array):
            parts = range(values.dtype.size)
            columns += [values.arr.get(k).alias(f"{values.name}[{k}]") for k in parts]
        else:
            columns.append(values)
    return Table(columns, [values.name for values in columns])


def read_sparse(source: Source) -> Any:
    """Return the matrix in a file from `scipy.sparse.save_npz`, or None for another file."""
    if source.kind != "npz":
        return None
    with _damaged(source), source.open() as file:
        if not {"format.npy", "shape.npy", "data.npy"} <= set(zipfile.ZipFile(file).namelist()):
            return None
        file.seek(0)
        matrix = sparse.load_npz(file)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return matrix.tocsr()


def _read_array(source: Source, name: str | None) -> np.ndarray:
    with _damaged(source), source.open() as file:
        found = np.load(file)
        if source.kind == "npy":
            return found
        if not all(member.endswith(".npy") for member in found.zip.namelist()):
            raise ValueError("it is a spreadsheet or another zip archive; export the table as CSV")
        tables = [name] if name else [key for key in found if found[key].ndim == 2] or list(found)
        if len(tables) != 1 or tables[0] not in found:
            raise ValueError(f"it holds {listed(found)}; choose one with --array")
        if len(found) > 1:
            say(f"array: {tables[0]}")
        return found[tables[0]]


def _read_text(layout: Layout, text: str | None) -> Table:
    names = layout.names or []
    verbatim = {k for k in range(layout.width) if text in (str(k + 1), *names[k : k + 1])}
    if layout.titles:
        say(f"skipped {counted(layout.titles, 'title line')} above the header on line {layout.top}")
    frame = _parse_regular(layout, verbatim)
    frame = _parse_by_line(layout) if frame is None else frame
    return Table(
        _without_footer(frame, layout.args.skip_footer).get_columns(), layout.names, layout
    )


def _without_footer(frame: pl.DataFrame, footer: int | None) -> pl.DataFrame:
    """Drop the empty rows that spreadsheets leave at the end, then `footer` rows above them."""
    rows = frame.height
    while rows and not any(cell is not None and str(cell).strip() for cell in frame.row(rows - 1)):
        rows -= 1
    if rows < frame.height:
        say(f"skipped {counted(frame.height - rows, 'empty row')} at the end")
    if rows and footer is None:
        for cell in filter(_TOTAL.fullmatch, map(str, frame.row(rows - 1))):
            raise ValueError(
                f"the last row says {cell!r}; pass --skip-footer 1 to leave it out, "
                "or --skip-footer 0 to keep it"
            )
    return frame.head(max(rows - (footer or 0), 0))


def _plain_type(cells: list[str]) -> Any:
    if all(re.fullmatch(r"-?\d{1,19}", cell) for cell in cells):
        return pl.Int64
    fractions = all(map(spelling.is_number, cells)) and re.search("[.,eE]", "".join(cells))
    return pl.Float64 if fractions else pl.String


def _plain_mark(layout: Layout) -> str | None:
    """Return the decimal mark if Polars can be left to read the numbers."""
    try:
        mark = layout.decimal[0]
    except ValueError:  # The doubt may concern only columns that are not used.
        return None
    # With decimal commas Polars still takes points, and would read 1.234 as a fraction.
    return None if mark == "," and layout.source.contains(b".", layout.top) else mark


def _parse_regular(layout: Layout, verbatim: set[int]) -> pl.DataFrame | None:
    """Parse in one call if every line from the first row on is a row; otherwise return None."""
    first, spaced = layout.head[0], layout.separator == " "
    above = list(itertools.islice(layout.source.lines(), first.line))
    if layout.source.encoding != "utf-8" or not all(line.endswith("\n") for line in above):
        return None
    if not layout.numeric or any(line.strip() for line in above[layout.top : -1]):
        return None
    schema, mark, typed = {}, _plain_mark(layout), set(layout.numeric) - verbatim
    for k in range(layout.width):
        cells = [cell for row in layout.head for cell in row.cells[k : k + 1] if cell]
        schema[f"column_{k}"] = _plain_type(cells) if mark and k in typed else pl.String
    try:
        with layout.source.open() as file:
            frame = pl.read_csv(
                file,
                has_header=False,
                separator=layout.separator,
                quote_char=None if layout.args.no_quotes else '"',
                skip_lines=first.line - 1,
                schema=schema,
                decimal_comma=mark == ",",
            )
    except _POLARS_ERRORS:
        return None
    # A blank line comes out as a row of nulls, and a comment as a row that starts with #.
    # One blank line at the end is common, and is skipped later as an empty row.
    body = frame.head(-1) if frame.tail(1).rows() == [(None,) * frame.width] else frame
    starts = body.to_series()
    irregular = starts.has_nulls() or (spaced and any(body.null_count().row(0)))
    irregular = irregular or (starts.dtype == pl.String and starts.str.contains(r"^\s*(#|$)").any())
    return None if irregular else frame


def _parse_by_line(layout: Layout) -> pl.DataFrame:
    chunks, rows = [], layout.rows()
    with tqdm(desc="reading", unit=" rows", delay=1, leave=False, disable=None) as bar:
        while chunk := list(itertools.islice(rows, _CHUNK_ROWS)):
            columns = itertools.zip_longest(*(row.cells for row in chunk))
            cells = {str(k): next(columns, [None] * len(chunk)) for k in range(layout.width)}
            chunks.append(pl.DataFrame(cells, dict.fromkeys(cells, pl.String)))
            bar.update(len(chunk))
    if layout.comments:
        say(f"skipped {counted(layout.comments, 'comment line')}")
    return pl.concat(chunks)
