"""Parsing a text table with Polars: as it was saved if it is regular, and otherwise tidied."""

import io
import itertools
import re
from typing import Any, BinaryIO

import polars as pl

from ...messages import say
from .. import spelling
from ..source import Source
from ..table import Table
from .layout import HEAD_ROWS, MARKDOWN_FENCE, Layout
from .rows import check_length

_Types = list[type[pl.DataType]]
#: Polars raises OSError for text that starts with "x^", which it takes for zlib data.
_PARSING_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_TOTAL = r"(?i:(grand |sub)?totals?|sum|summe|gesamt(summe)?|mean|average)"
#: Such as "Total sales", "Sum of all shops" or "Europe (total)". A longer text is no label.
_LABEL_OF_A_TOTAL = re.compile(rf"(?=.{{,40}}$)\W*({_TOTAL}\b.*|.*\b{_TOTAL}\W*)")


class TextTable(Table):
    """A parsed text table. Its columns are text, except those that Polars could read as numbers."""

    def __init__(self, columns: list[pl.Series], layout: Layout) -> None:
        super().__init__(columns, layout.names)
        self.layout = layout

    def as_written(self) -> list[pl.Series]:
        if self.layout.header is None:
            return super().as_written()
        return list(map(pl.Series.alias, self.columns, self.layout.header))

    def typed(self, column: int) -> pl.Series:
        """Return a column as numbers if it was used as numbers, or if that loses nothing."""
        if column in self.used_as_numbers:
            return self.numbers(column).alias(self.heading(column))
        values = spelling.numbers_if_lossless(self.columns[column], self.layout.certain_decimal)
        return values.alias(self.heading(column))

    def is_numeric(self, column: int) -> bool:
        if self.columns[column].dtype != pl.String:
            return True
        cells = self.columns[column].drop_nulls().head(HEAD_ROWS).to_list()
        return spelling.mostly_numbers(cells) or all(map(spelling.is_missing, cells))

    def _notation(self, column: int) -> spelling.Notation:
        return self.layout.notation(column)

    def _complaint(self, row: int, problem: str, advice: str) -> str:
        if option := self.layout.option_that_skips(row, self.height):
            advice = f"if it is not a row of data, pass {option}; otherwise, {advice}"
        return f"row {row + 1} (line {self.layout.row(row).line}), {problem}; {advice}"


def read_text_table(source: Source, file: BinaryIO) -> TextTable:
    layout = Layout(source)
    types = _column_types(layout)
    frame = _parse_as_saved(layout, types)
    frame = _parse_tidied(layout, types) if frame is None else frame
    for texts in frame.select(pl.col(pl.String)):
        check_length(texts)
    if layout.skipped:
        say(f"skipped {' and '.join(layout.skipped)}")
    if frame.height and source.args.skip_footer is None:
        _check_last_row(frame, layout)
    return TextTable(frame.get_columns(), layout)


def _read_csv(file: BinaryIO, layout: Layout, types: _Types, **options: Any) -> pl.DataFrame:
    """Parse in the given types, or all as text if a cell further down does not fit, such as NA."""
    file.seek(0)
    try:
        return pl.read_csv(
            file,
            separator=layout.dialect.separator,
            quote_char='"' if layout.dialect.quotes else None,
            schema={str(k): dtype for k, dtype in enumerate(types)},
            decimal_comma=pl.Float64 in types and layout.certain_decimal == ",",
            **options,
        )
    except _PARSING_ERRORS:
        if set(types) == {pl.String}:
            raise
    return _read_csv(file, layout, [pl.String] * layout.width, **options)


def _column_types(layout: Layout) -> _Types:
    """Return the type in which to parse each column. Unusual numbers stay text for `spelling`."""
    types: _Types = [pl.String] * layout.width
    if layout.source.whole_rows or not _polars_reads_the_decimals(layout):
        return types
    # Groups are compared as they are spelled, and a time such as 20240229 is no number.
    named = layout.args.group, layout.args.time_format and layout.args.time
    as_text = {name.strip().casefold() for name in named if name}
    for k in layout.numeric:
        if str(k + 1) in as_text or (layout.names and layout.names[k].casefold() in as_text):
            continue
        cells = [row.cells[k] for row in layout.head if k < len(row.cells) and row.cells[k]]
        if all(re.fullmatch(r"-?\d{1,19}", cell) for cell in cells):
            types[k] = pl.Int64
        elif all(map(spelling.is_number, cells)) and re.search("[.,eE]", "".join(cells)):
            types[k] = pl.Float64
    return types


def _polars_reads_the_decimals(layout: Layout) -> bool:
    if layout.certain_decimal != ",":
        return layout.certain_decimal == "."
    # With decimal commas Polars still takes points, and would read 1.234 as a fraction.
    above_the_rows = "".join(itertools.islice(layout.source.lines(), layout.top))
    with layout.source.open() as file:
        file.seek(len(above_the_rows))  # In bytes, this is never past the first row.
        return not any(b"." in part for part in iter(lambda: file.read(1 << 18), b""))


def _parse_as_saved(layout: Layout, types: _Types) -> pl.DataFrame | None:
    """Parse the file itself if every line from the first row on is a row; otherwise return None."""
    args = layout.args
    if not (layout.head and layout.numeric) or args.encoding or args.skip_footer:
        return None
    lines = list(itertools.islice(layout.source.lines(), layout.head[0].line))
    if not all(line.endswith("\n") for line in lines) or "".join(lines[layout.top : -1]).strip():
        return None
    try:
        with layout.source.open() as file:
            frame = _read_csv(file, layout, types, has_header=False, skip_lines=len(lines) - 1)
    except _PARSING_ERRORS:
        return None
    # One blank line at the end is common.
    ends_empty = frame.height > 0 and all(cell is None for cell in frame.row(-1))
    frame = frame.head(frame.height - ends_empty)
    if not (frame.height and _holds_only_rows(frame, layout)):
        return None
    layout.skipped += ["1 empty row"] if ends_empty else []
    return frame


def _holds_only_rows(frame: pl.DataFrame, layout: Layout) -> bool:
    """Look for the traces that Polars leaves of blank lines, comments, padding and open quotes."""
    first_cells, last_row = frame.to_series(), frame.row(-1)
    # A quote that is never closed takes in the rest of the file, so the last row lacks a number.
    if first_cells.has_nulls() or any(last_row[k] is None for k in layout.numeric):
        return False
    if layout.dialect.aligned and any(values.has_nulls() for values in frame):
        return False
    no_data = rf"^\s*(#|{MARKDOWN_FENCE}|$)"
    return first_cells.dtype != pl.String or not first_cells.str.contains(no_data).any()


def _parse_tidied(layout: Layout, types: _Types) -> pl.DataFrame:
    """Parse the rows once they are standard CSV, without comments, blank lines and padding."""
    dialect, rows = layout.dialect, layout.rows
    # The header tells Polars the width, since the first row may be a short one.
    header = dialect.separator.join(map(str, range(layout.width)))
    file = io.BytesIO()
    dialect.as_standard_csv(rows).to_frame(header).write_csv(file, quote_style="never")
    try:
        frame = _read_csv(file, layout, types)
    except _PARSING_ERRORS:  # Some row has too many cells, which may be empty.
        _check_widths(layout)
        frame = _read_csv(file, layout, types, truncate_ragged_lines=True)
    if dialect.aligned and frame.to_series(-1).has_nulls():
        _check_widths(layout)
    return frame


def _check_widths(layout: Layout) -> None:
    """Stop at a row whose cells do not fit the columns."""
    cells = layout.dialect.split_cells(layout.rows["text"]).list
    if layout.dialect.aligned:
        misfits = cells.len() != layout.width
    else:  # A row may leave out its last cells, or end in separators that nothing follows.
        misfits = cells.slice(layout.width).list.join("").str.contains(r"\S")
    if misfits.any():
        row = misfits.arg_true()[0]
        raise ValueError(
            f"line {layout.row(row).line} has {cells.len()[row]} fields where the table has "
            f"{layout.width}; correct it, or check --sep, --skip-lines and --skip-footer"
        )


def _check_last_row(frame: pl.DataFrame, layout: Layout) -> None:
    """Stop at a last row that looks like a total, or like a note below the table."""

    def is_a_total(cell: str, column: pl.Series) -> bool:
        if re.fullmatch(f"{_TOTAL}:?", cell):
            return True
        # A longer label may be a document, or a category that recurs, such as "Total nitrogen".
        is_label = not layout.source.prose and _LABEL_OF_A_TOTAL.fullmatch(cell)
        return bool(is_label) and (column == column[-1]).sum() == 1

    first, *others = cells = ["" if cell is None else str(cell).strip() for cell in frame.row(-1)]
    words = next(itertools.compress(cells, map(is_a_total, cells, frame)), None)
    is_alone = others and not any(others)
    if is_alone and not (spelling.is_number(first) or spelling.is_missing(first)):
        # Words with empty cells beside them are data if they stand in a column of words.
        words = first if 0 in layout.numeric or len(layout.row(-1).cells) == 1 else words
    if words:
        raise ValueError(
            f"the last row says {words!r:.60}; pass --skip-footer N to leave out the last "
            "N rows, or --skip-footer 0 to keep it"
        )
