"""Parsing a text table with Polars: as it was saved if it is regular, and otherwise tidied."""

import itertools
import re
from collections.abc import Collection
from typing import Any

import polars as pl

from ..messages import counted, say
from . import spelling
from .layout import Layout, Row
from .source import POLARS_ERRORS
from .table import Table

_FENCE = "```"
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


def read_delimited(layout: Layout, as_written: Collection[str] | None) -> Table:
    """Read the rows. The columns `as_written`, by name or number, stay text; None means all."""
    if layout.titles:
        say(f"skipped {counted(layout.titles, 'title line')} above the header on line {layout.top}")
    frame = _parse_as_saved(layout, as_written) if layout.head else None
    frame = _parse_tidied(layout) if frame is None else frame
    return Table(_without_footer(frame, layout).get_columns(), layout.names, layout)


def _parse_as_saved(layout: Layout, as_written: Collection[str] | None) -> pl.DataFrame | None:
    """Parse the file itself if every line from the first row on is a row; otherwise return None."""
    above = list(itertools.islice(layout.source.lines(), layout.head[0].line))
    if layout.source.encoding != "utf-8" or not all(line.endswith("\n") for line in above):
        return None
    if not layout.numeric or any(line.strip() for line in above[layout.top : -1]):
        return None
    mark = None if as_written is None else _plain_mark(layout)
    texts = {name.strip().casefold() for name in as_written or ()}
    try:
        with layout.source.open() as file:
            frame = pl.read_csv(
                file,
                has_header=False,
                skip_lines=len(above) - 1,
                separator=layout.separator,
                quote_char=None if layout.args.no_quotes else '"',
                decimal_comma=mark == ",",
                schema={str(k): _type(layout, k, mark, texts) for k in range(layout.width)},
            )
    except (*POLARS_ERRORS, OSError):  # Polars takes text that starts with "x^" for zlib data.
        return None
    # A blank line comes out as a row of nulls, and a comment as a row that starts with #.
    # One blank line at the end is common, and is skipped later as an empty row.
    body = frame.head(-1) if frame.tail(1).rows() == [(None,) * frame.width] else frame
    starts, gaps = body.to_series(), body.null_count().row(0)
    # A quote that is never closed takes in the rest of the file, and leaves a gap in the last row.
    open_quote = any(body[-1, k] is None for k in layout.numeric)
    if gaps[0] or open_quote or (layout.separator == " " and any(gaps)):
        return None
    return None if starts.dtype == pl.String and starts.str.contains(r"^\s*(#|$)").any() else frame


def _plain_mark(layout: Layout) -> str | None:
    """Return the decimal mark if Polars can be left to read the numbers."""
    if layout.certain_decimal != ",":
        return layout.certain_decimal
    # With decimal commas Polars still takes points, and would read 1.234 as a fraction.
    with layout.source.open() as file:
        for _ in range(layout.top):
            file.readline()
        return None if any(b"." in part for part in iter(lambda: file.read(1 << 18), b"")) else ","


def _type(layout: Layout, column: int, mark: str | None, texts: set[str]) -> Any:
    """Return the type in which to parse a column. `spelling` reads the odder numbers from text."""
    names = str(column + 1), layout.names[column].casefold() if layout.names else ""
    if not mark or column not in layout.numeric or texts.intersection(names):
        return pl.String
    cells = [cell for row in layout.head for cell in row.cells[column : column + 1] if cell]
    if all(re.fullmatch(r"-?\d{1,19}", cell) for cell in cells):
        return pl.Int64
    fractions = all(map(spelling.is_number, cells)) and re.search("[.,eE]", "".join(cells))
    return pl.Float64 if fractions else pl.String


def _parse_tidied(layout: Layout) -> pl.DataFrame:
    """Return the cells as text, without comments, blank lines and padding."""
    rows, comments = layout.body.filter(marked=False), layout.body.filter(marked=True)
    if not rows["balanced"].all():
        raise ValueError(
            f"line {rows.filter(balanced=False)['line'][0]} has unbalanced quotes; "
            'if " is an ordinary character in this file, pass --no-quotes'
        )
    _check_widths(rows, layout)
    for comment in comments.iter_rows():
        layout.check_comment(Row(*comment))
    if comments.height:
        say(f"skipped {counted(comments.height, 'comment line')}")
    cells = pl.col("cells").list
    return rows.select(cells.get(k, null_on_oob=True).alias(str(k)) for k in range(layout.width))


def _check_widths(rows: pl.DataFrame, layout: Layout) -> None:
    """Stop at a row above the footer whose cells do not fit the columns."""
    cells = rows["cells"].list
    misfit = cells.len() != layout.width
    # A separator holds the place of a missing value, so there only extra values are a fault.
    if layout.separator != " " and misfit.any():
        misfit = cells.slice(layout.width).list.join("").str.contains(r"\S")
    if misfit.any():
        last = cells.join("").str.contains(r"\S").arg_true()[-1] - (layout.args.skip_footer or 0)
        if (index := misfit.arg_true()[0]) <= last:
            raise ValueError(
                f"line {rows['line'][index]} has {cells.len()[index]} fields where the table has "
                f"{layout.width}; correct it, or check --sep, --skip-lines and --skip-footer"
            )


def _without_footer(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Drop the empty rows that spreadsheets leave at the end, then --skip-footer rows above."""

    def cells(row: int) -> list[str]:
        return ["" if cell is None else str(cell).strip() for cell in frame.row(row)]

    rows, footer = frame.height, layout.args.skip_footer
    # Markdown's opening fence has been taken for a title, and the closing one goes with it.
    empty = ("", _FENCE) if layout.titles and footer is None else ("",)
    while rows and "".join(cells(rows - 1)) in empty:
        rows -= 1
    if rows < frame.height:
        say(f"skipped {counted(frame.height - rows, 'row')} without data at the end")
    if rows and footer is None:
        first, *others = cells(rows - 1)
        doubts = list(filter(_TOTAL.fullmatch, [first, *others]))
        note = not (any(others) or spelling.is_number(first) or spelling.is_missing(first))
        if others and note and (0 in layout.numeric or len(layout.row(rows - 1).cells) == 1):
            doubts.append(first)
        if doubts:
            raise ValueError(
                f"the last row says {doubts[0]!r:.60}; pass --skip-footer N to leave out the last "
                "N rows, or --skip-footer 0 to keep it"
            )
    return frame.head(max(rows - (footer or 0), 0))
