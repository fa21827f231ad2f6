"""Finding the separator, the header and the columns of numbers from a text table's first lines."""

import contextlib
import functools
import itertools
import re
import statistics
from collections.abc import Iterable

import polars as pl

from ...messages import counted
from .. import spelling
from ..source import XYZ_ENDINGS, Source
from ..table import check_width
from .rows import Dialect, Row, check_length

HEAD_ROWS = 200
MARKDOWN_FENCE = "```"
_YEAR, _WHOLE = re.compile(r"(18|19|20)\d\d"), re.compile(r"-?\d+")
#: The start of a number that is about as large as a year.
_THOUSANDS = re.compile(r"\d{4}(?!\d)")


class Layout:
    """What the options say about a table, completed from its first rows."""

    def __init__(self, source: Source) -> None:
        self.source, self.args = source, source.args
        args, prose = source.args, source.prose  # In prose, spaces do not separate the fields.
        self.dialect, start = self._find_dialect(args.sep or ("\t;|," if prose else "\t;|, "))
        rows = [row for row in start if not row.is_comment and row.filled]
        if not rows:
            hint = "; if its rows start with #, pass --no-comments" if start else ""
            raise ValueError(f"it has no rows{hint}")
        check_width(max(len(row.cells) for row in rows))
        typical = rows[len(rows) // 2 :]  # These are below any titles and the header.
        self.width = _commonest(len(row.cells) for row in typical)
        self.is_xyz, above = source.ending in XYZ_ENDINGS, args.skip_lines
        if self.is_xyz and len(rows[0].cells) == 1 < self.width and rows[0].cells[0].isdecimal():
            above = rows.pop(0).line
        columns = itertools.zip_longest(*(row.cells[: self.width] for row in typical), fillvalue="")
        #: The columns that mostly hold numbers.
        self.numeric = [k for k, cells in enumerate(columns) if spelling.mostly_numbers(cells)]

        header = self._find_header(rows)
        #: The number of rows above the header.
        self.titles = rows.index(header) if header else 0
        #: What has been left out, in words. Reading the rest of the file adds to it.
        self.skipped = [counted(self.titles, "title line")] if self.titles else []
        header = header or self._commented_header(start, rows[0])
        #: The rows start after this line.
        self.top = header.line + "".join(header.cells).count("\n") if header else above
        #: The header's cells as they are written, and the names without padding or a comment's #.
        self.header = header.cells if header else None
        self.names = [cell.strip() for cell in header.cells] if header else None
        if self.names:
            self.names[0] = self.names[0].lstrip("# ")
            self.width = len(self.names)
            self.numeric = [k for k in self.numeric if k < self.width]
        #: The first rows of data.
        self.head = [row for row in rows if row.line > self.top]
        if self.head and self.numeric and args.header is None and not prose:
            self._check_first_row_is_data()
        self._head_numbers = [cell for row in self.head for cell in self._numeric_cells(row)]
        #: How all the numbers are written, or None if the first rows leave a doubt.
        self._shared = args.decimal and spelling.Notation(args.decimal, grouped=True)
        has_semicolons = self.dialect.separator == ";"
        with contextlib.suppress(ValueError):
            self._shared = self._shared or spelling.find_notation(
                self._head_numbers, has_semicolons
            )
        self.certain_decimal: str | None = self._shared and self._shared.decimal

    def notation(self, column: int) -> spelling.Notation:
        """Return how a column's numbers are written. A doubt about other columns is no obstacle."""
        if self._shared:
            return self._shared
        commas = any(map(spelling.has_decimal_comma, self._head_numbers))
        cells = [row.cells[column].strip() for row in self.head if column < len(row.cells)]
        return spelling.find_notation(cells, commas or self.dialect.separator == ";")

    @functools.cached_property
    def rows(self) -> pl.DataFrame:
        """The rows of data as `Dialect.split_rows` gives them, without comments and the footer."""
        lines = itertools.islice(self.source.lines(), self.top, None)
        body, footer = self.dialect.split_rows(lines, self.top + 1), self.args.skip_footer
        # An open quote makes one row of all the lines below it, so it is no footer to skip.
        if (unbalanced := self.dialect.unbalanced(body)).height:
            raise ValueError(
                f"line {unbalanced['line'][0]} has unbalanced quotes; "
                'if " is an ordinary character in this file, pass --no-quotes'
            )
        self._check_comments(self.dialect.as_rows(body.filter(is_comment=True)))
        rows = body.filter(is_comment=False)
        filled = ~self.dialect.are_empty(rows["text"])
        if self.titles and footer is None:  # Markdown's opening fence was taken for a title.
            filled &= rows["text"].str.strip_chars() != MARKDOWN_FENCE
        # The footer lies above the empty rows that spreadsheets leave at the end.
        end = filled.arg_true()[-1] + 1 if filled.any() else 0
        kept = rows.head(max(end - (footer or 0), 0))
        # Any other empty row is skipped too, unless it can be an empty document or a missing point.
        if not (self.source.prose or self.args.missing == "noise"):
            kept = kept.filter(filled.head(kept.height))
        if empty := rows.height - kept.height - min(footer or 0, end):
            self.skipped.append(counted(empty, "empty row"))
        return kept

    def row(self, index: int) -> Row:
        return self.dialect.as_rows(self.rows.slice(index, 1))[0]

    def _check_comments(self, comments: list[Row]) -> None:
        """Stop at a comment that may be a row of data."""
        for row in comments if self.args.comments is None else ():
            first = row.cells[0].lstrip()
            # Where a number belongs, "#7" may be a row that was commented out, but not "# 7".
            if 0 in self.numeric and (first == "#" or first.startswith(("# ", "##"))):
                continue
            others = (row.cells[k] for k in self.numeric if k)
            if len(row.cells) == self.width and all(map(_is_value, others)):
                raise ValueError(
                    f"line {row.line} starts with # but is shaped like a row; "
                    "pass --comments to skip such lines, or --no-comments to read them"
                )
        self.skipped += [counted(len(comments), "comment line")] if comments else []

    def option_that_skips(self, index: int, height: int) -> str | None:
        """Return the option that leaves out a first or last row, if it hardly looks like data."""
        row = self.row(index)
        numbers = sum(map(spelling.is_number, self._numeric_cells(row)))
        looks_like_data = len(row.cells) >= self.width and 2 * numbers >= len(self.numeric)
        if looks_like_data or 0 < index < height - 1:
            return None
        footer = (self.args.skip_footer or 0) + 1
        return f"--skip-footer {footer}" if index else f"--skip-lines {row.line}"

    def _find_dialect(self, separators: str) -> tuple[Dialect, list[Row]]:
        """Return the dialect whose separator splits the most rows alike, and the first rows.

        Spaces count only if no other separator splits the rows.
        """

        @functools.cache
        def split_at(separator: str) -> tuple[Dialect, list[Row]]:
            dialect = Dialect(separator, not self.args.no_quotes, self.args.comments is not False)
            return dialect, self._first_rows(dialect)

        best, most_alike = self.args.sep or ",", 0
        text = best.join(cell for row in split_at(best)[1] for cell in row.cells)
        for separator in separators:
            if separator not in text or (separator == " " and most_alike):
                continue
            widths = [len(row.cells) for row in split_at(separator)[1] if not row.is_comment]
            width = _commonest(widths or [1])
            if width > 1 and widths.count(width) > most_alike:
                best, most_alike = separator, widths.count(width)
        return split_at(best)

    def _first_rows(self, dialect: Dialect) -> list[Row]:
        """Return the first rows and the comments among them. A row may span many lines."""
        top, count = self.args.skip_lines, HEAD_ROWS + 1
        while True:
            lines = list(itertools.islice(self.source.lines(), top, top + count))
            check_length(pl.Series(lines, dtype=pl.String))
            rows = dialect.as_rows(dialect.split_rows(lines, top + 1))
            data = [k for k, row in enumerate(rows) if not row.is_comment]
            if len(data) > HEAD_ROWS:
                return rows[: data[HEAD_ROWS]]
            if len(lines) < count:
                return rows
            count *= 4

    def _numeric_cells(self, row: Row) -> list[str]:
        cells = (row.cells[k].strip() for k in self.numeric if k < len(row.cells))
        return [cell for cell in cells if cell]

    def _holds_values(self, row: Row) -> bool:
        cells = self._numeric_cells(row)
        return any(map(spelling.is_number, cells)) or (bool(cells) and all(map(_is_value, cells)))

    def _find_header(self, rows: list[Row]) -> Row | None:
        """Return the line of words above the first numbers. Narrower lines above it are titles."""
        if self.args.header is not None:
            return rows[0] if self.args.header else None
        if not self.numeric:
            width = _commonest(row.filled for row in rows)
            return next(row for row in rows if row.filled >= width)
        if self.width > 2 and rows[0].cells == ["", *map(str, range(self.width - 1))]:
            return rows[0]  # pandas writes this above an index and unnamed columns.
        words = list(itertools.takewhile(lambda row: not self._holds_values(row), rows))
        only_titles = not words or words[-1].filled <= self.numeric[-1]
        if only_titles and self._has_numbers_as_names(rows[len(words) :]):
            words = rows[: len(words) + 1]
        if not words:
            return None
        *titles, header = words
        if header.filled <= self.numeric[-1]:
            raise ValueError(
                f"line {header.line} has fewer names than the rows have fields; if it is a title, "
                f"pass --skip-lines {header.line}, and otherwise check --sep"
            )
        for title in titles:
            if title.filled == header.filled:
                raise ValueError(
                    f"both line {title.line} and line {header.line} could be the header; "
                    f"pass --skip-lines {header.line - 1} to start at line {header.line}"
                )
        return header

    def _has_numbers_as_names(self, rows: list[Row]) -> bool:
        """Tell a header such as "town,2022" from a row of data, and stop if it may be either."""
        below = [self._numeric_cells(row) for row in rows[1:]]
        values = [cell for cells in below for cell in cells if not spelling.is_missing(cell)]
        if self.is_xyz or not values:
            return False
        first = self._numeric_cells(rows[0])
        others = [cell for cell in first if not _YEAR.fullmatch(cell)]
        are_names = any(map(_is_name, others)) and not any(map(spelling.is_number, others))
        if are_names and all(map(spelling.is_number, values)):
            return True  # Such as x,y,2022 or 400nm,410nm.
        has_text = 0 not in self.numeric or rows[0].filled > len(self.numeric)
        odd_years = has_text and not others and not all(map(_YEAR.fullmatch, values))
        has_fractions = not all(map(_WHOLE.fullmatch, values))
        if odd_years and has_fractions and not any(map(_THOUSANDS.match, values)):
            return True
        odd_word = not all(map(_is_value, first)) and all(map(_is_value, values))  # id,10,20
        if odd_years or odd_word or _is_unlike(first, below, has_text):
            raise ValueError(
                f"line {rows[0].line} could be numbered column names or a row of data; "
                "pass --header or --no-header"
            )
        return False

    def _check_first_row_is_data(self) -> None:
        """Stop at units, a second header or a row count, whose label would shift all the others."""
        first, filled = self.head[0], [row.filled for row in self.head]
        cells = self._numeric_cells(first)
        unnamed = 0 not in self.numeric and not first.cells[0] and self.head[-1].cells[0]
        years = unnamed and cells and all(map(_YEAR.fullmatch, cells))  # Such as ,2021,2022.
        if self.names and (years or set(cells) == {"-"}):
            raise ValueError(
                f"line {first.line} looks like units or more names; pass --skip-lines {first.line} "
                "and give any columns by number, or if it is a row of data, --header"
            )
        short = len(first.cells) < self.width and first.filled < _commonest(filled)
        # A spreadsheet pads a count with empty cells, as in "212,,".
        lone_number = first.filled == 1 and first.cells[0].strip().isdecimal() and self.width > 1
        if not self.names and (short or (lone_number and filled.count(1) == 1)):
            raise ValueError(
                f"line {first.line} looks like a title or a count of the rows; "
                f"pass --skip-lines {first.line}, or if it is a row of data, --no-header"
            )

    def _commented_header(self, start: list[Row], first: Row) -> Row | None:
        """Return a last comment that has a name for each column, as `numpy.savetxt` writes."""
        above = [row for row in start if row.line < first.line and row.is_comment]
        if not above or self.args.header is False:
            return None
        cells = above[-1].cells
        if self.dialect.aligned and cells[0] == "#":
            cells = cells[1:]
        named = len(cells) == self.width and not any(map(spelling.is_number, cells))
        return above[-1]._replace(cells=cells) if named else None


def _commonest(counts: Iterable[int]) -> int:
    """Return the most frequent count. A tie goes to the later one, since titles come first."""
    return statistics.mode(reversed(list(counts)))


def _is_unlike(first: list[str], below: list[list[str]], has_text: bool) -> bool:
    """Tell whether a first row's numbers look like names, by a pattern that the others lack."""
    steps = _steps(first)
    if all(map(str.isdecimal, first)):
        if set(steps) == {1}:  # 0,1,2
            return True
        rising, years = min(steps, default=0) > 0, all(map(_YEAR.fullmatch, first))
        # Beside words, a few short whole numbers above a few rows of fractions may be chance.
        stand_out = has_text and (len(below) >= 10 or all(len(cell) >= 4 for cell in first))
        like_names = rising or years or stand_out or first == ["0"]
        if like_names and not any(all(map(_WHOLE.fullmatch, cells)) for cells in below):
            return True  # No other row has only whole numbers.
    # A scale, such as doses or wavelengths, goes one way. A few numbers may do so by chance.
    is_even = has_text and len(steps) > 1 and len(set(steps)) == 1
    is_scale = (is_even or len(steps) >= 7) and _go_one_way(steps)
    return is_scale and not any(_go_one_way(_steps(cells)) for cells in below)


def _steps(cells: list[str]) -> list[float]:
    """Return the differences between one number and the next."""
    plain = (cell.replace(",", ".").replace("−", "-") for cell in cells if spelling.is_number(cell))
    return [round(b - a, 9) for a, b in itertools.pairwise(map(float, plain))]


def _go_one_way(steps: list[float]) -> bool:
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)


def _is_value(cell: str) -> bool:
    return spelling.is_missing(cell) or spelling.is_number_like(cell)


def _is_name(cell: str) -> bool:
    """Tell a name such as "x", "18-24", "65+" or "400nm" from a value such as "NA" or "$1,250"."""
    is_amount = re.fullmatch(r"\W{0,3}[\d\s.,'’]++", cell) or spelling.is_number(cell)
    return not (is_amount or spelling.is_missing(cell))
