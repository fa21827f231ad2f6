"""Parsing the rows of a text table.

`Layout.records` defines what the rows are, but in Python. Polars gives the same rows many times
faster, from the file as it was saved or else from its tidied lines.
"""

import io
import itertools
import re
from typing import IO, Any

import polars as pl

from . import spelling
from .layout import Layout
from .output import counted, say
from .source import POLARS_ERRORS
from .table import Table

_CHUNK_ROWS = 20_000
_FENCE = "```"
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


def read_delimited(layout: Layout, text: str | None) -> Table:
    if layout.titles:
        say(f"skipped {counted(layout.titles, 'title line')} above the header on line {layout.top}")
    frame = _parse_as_saved(layout, text)
    frame = _parse_tidied(layout) if frame is None else frame
    frame = _parse_by_line(layout) if frame is None else frame
    return Table(_without_footer(frame, layout).get_columns(), layout.names, layout)


def _read_csv(file: IO[bytes], layout: Layout, types: list[Any], **options: Any) -> Any:
    """Return the frame, or None if Polars cannot parse the file."""
    try:
        return pl.read_csv(
            file,
            separator=layout.separator,
            quote_char=None if layout.args.no_quotes else '"',
            schema={str(k): kind for k, kind in enumerate(types)},
            **options,
        )
    except (*POLARS_ERRORS, OSError):  # It takes text that starts with "x^" for zlib data.
        return None


def _parse_as_saved(layout: Layout, text: str | None) -> pl.DataFrame | None:
    """Parse in one call if every line from the first row on is a row; otherwise return None."""
    above = list(itertools.islice(layout.source.lines(), layout.head[0].line))
    if layout.source.encoding != "utf-8" or not all(line.endswith("\n") for line in above):
        return None
    if not layout.numeric or any(line.strip() for line in above[layout.top : -1]):
        return None
    mark, types = _plain_mark(layout), [pl.String] * layout.width
    for k in layout.numeric if mark else ():
        name = layout.names[k] if layout.names else ""
        if text is None or text.strip().casefold() not in (str(k + 1), name.casefold()):
            types[k] = _plain_type([cell for row in layout.head for cell in row.cells[k : k + 1]])
    with layout.source.open() as file:
        options = {"skip_lines": len(above) - 1, "decimal_comma": mark == ","}
        frame = _read_csv(file, layout, types, has_header=False, **options)
    if frame is None:
        return None
    # A blank line comes out as a row of nulls, and a comment as a row that starts with #.
    # One blank line at the end is common, and is skipped later as an empty row.
    body = frame.head(-1) if frame.tail(1).rows() == [(None,) * frame.width] else frame
    starts = body.to_series()
    if starts.has_nulls() or (layout.separator == " " and any(body.null_count().row(0))):
        return None
    return None if starts.dtype == pl.String and starts.str.contains(r"^\s*(#|$)").any() else frame


def _plain_mark(layout: Layout) -> str | None:
    """Return the decimal mark if Polars can be left to read the numbers."""
    try:
        if layout.decimal[0] == ".":
            return "."
    except ValueError:  # The doubt may concern only columns that are not used.
        return None
    # With decimal commas Polars still takes points, and would read 1.234 as a fraction.
    with layout.source.open() as file:
        for _ in range(layout.top):
            file.readline()
        return None if any(b"." in part for part in iter(lambda: file.read(1 << 18), b"")) else ","


def _plain_type(cells: list[str]) -> Any:
    cells = list(filter(None, cells))
    if all(re.fullmatch(r"-?\d{1,19}", cell) for cell in cells):
        return pl.Int64
    fractions = all(map(spelling.is_number, cells)) and re.search("[.,eE]", "".join(cells))
    return pl.Float64 if fractions else pl.String


def _parse_tidied(layout: Layout) -> pl.DataFrame | None:
    """Parse as text without comments, blank lines and padding; None for odd quotes or widths."""
    separator, spaced = layout.separator, layout.separator == " "
    lines = pl.Series(layout.source.lines(), dtype=pl.String).slice(layout.top)
    lines = lines.str.strip_chars() if spaced else lines.str.strip_chars_end("\r\n")
    marked = lines.str.contains(r"^\s*#") & (layout.args.comments is not False)
    rows = lines.filter(~marked & lines.str.contains(r"[\S\t]"))
    rows = rows.str.replace_all(r"\s{2,}|[^\S ]", " ") if spaced else rows
    gap = rf"\x{ord(separator):02x}"
    field = rf'("([^"{gap * spaced}]|"")*"|[^"{gap}]*)'
    quoted = rows.filter(rows.str.contains('"') & (not layout.args.no_quotes))
    if not quoted.str.contains(f"^{field}({gap}{field})*$").all():
        return None
    tidy = io.BytesIO()
    # Polars takes the width from the header, since the first row may be a short one.
    header = separator.join(map(str, range(layout.width)))
    rows.str.strip_chars_end(separator).to_frame(header).write_csv(tidy, quote_style="never")
    frame = _read_csv(io.BytesIO(tidy.getvalue()), layout, [pl.String] * layout.width)
    if frame is None or (spaced and any(frame.null_count().row(0))):
        return None
    comments = zip(marked.arg_true() + layout.top + 1, lines.filter(marked), strict=True)
    _say_skipped(sum(map(layout.is_comment, layout.records(comments, separator))))
    return frame


def _parse_by_line(layout: Layout) -> pl.DataFrame:
    from tqdm import tqdm

    chunks, comments, records = [], 0, layout.body()
    with tqdm(desc="reading", unit=" rows", delay=1, leave=False, disable=None) as bar:
        while chunk := list(itertools.islice(records, _CHUNK_ROWS)):
            rows = [row.cells for row in chunk if not layout.is_comment(row)]
            comments += len(chunk) - len(rows)
            columns = itertools.zip_longest(*rows)
            cells = {str(k): next(columns, [None] * len(rows)) for k in range(layout.width)}
            chunks.append(pl.DataFrame(cells, dict.fromkeys(cells, pl.String)))
            bar.update(len(rows))
    _say_skipped(comments)
    return pl.concat(chunks)


def _say_skipped(comments: int) -> None:
    if comments:
        say(f"skipped {counted(comments, 'comment line')}")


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
