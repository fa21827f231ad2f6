"""Finding the separator, the header and the columns of numbers from a text table's first lines."""

import functools
import itertools
import re
import statistics
from collections.abc import Iterable

import polars as pl

from .. import spelling
from ..source import Source
from ..table import check_width
from .rows import Dialect, Row, check_length

HEAD_ROWS = 200
#: In these files x, y and z may be followed by colours or normals, and preceded by a row count.
XYZ_ENDINGS = (".xyz", ".xyzn", ".xyzrgb", ".pts")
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
            raise ValueError(f"{source.path} has no rows{hint}")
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

    @functools.cached_property
    def shared_notation(self) -> spelling.Notation | None:
        """How all the numbers are written, or None if the first rows leave a doubt."""
        if self.args.decimal:
            return spelling.Notation(self.args.decimal, grouped=True)
        try:
            return spelling.find_notation(self._head_numbers, self.dialect.separator == ";")
        except ValueError:
            return None

    @property
    def certain_decimal(self) -> str | None:
        return self.shared_notation.decimal if self.shared_notation else None

    def notation(self, column: int) -> spelling.Notation:
        """Return how a column's numbers are written. A doubt about other columns is no obstacle."""
        if self.shared_notation:
            return self.shared_notation
        commas = any(map(spelling.has_decimal_comma, self._head_numbers))
        cells = [row.cells[column].strip() for row in self.head if column < len(row.cells)]
        return spelling.find_notation(cells, commas or self.dialect.separator == ";")

    @functools.cached_property
    def _head_numbers(self) -> list[str]:
        return [cell for row in self.head for cell in self._numeric_cells(row)]

    @functools.cached_property
    def _body(self) -> pl.DataFrame:
        lines = itertools.islice(self.source.lines(), self.top, None)
        return self.dialect.split_rows(lines, self.top + 1)

    @functools.cached_property
    def rows(self) -> pl.DataFrame:
        """All rows of data, as `Dialect.split_rows` gives them."""
        return self._body.filter(is_comment=False)

    def row(self, index: int) -> Row:
        return self.dialect.as_rows(self.rows.slice(index, 1))[0]

    def comments(self) -> list[Row]:
        """Return the comments among the rows, but stop at one that may be a row of data."""
        comments = self.dialect.as_rows(self._body.filter(is_comment=True))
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
        return comments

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
        if any(map(_is_name, others)) and not any(map(spelling.is_number, others)):
            return all(map(spelling.is_number, values))  # Such as x,y,2022 or 400nm,410nm.
        if not all(re.fullmatch(r"\d{1,18}", cell) for cell in first):
            return False

        all_years = not others
        has_text = 0 not in self.numeric or rows[0].filled > len(self.numeric)
        odd_years = has_text and all_years and not all(map(_YEAR.fullmatch, values))
        has_fractions = not all(map(_WHOLE.fullmatch, values))
        if odd_years and has_fractions and not any(map(_THOUSANDS.match, values)):
            return True
        only_whole_row = not any(all(map(_WHOLE.fullmatch, cells)) for cells in below)
        numbers = list(map(int, first))
        rising = len(numbers) > 1 and numbers == sorted(set(numbers))
        consecutive = rising and numbers[-1] - numbers[0] < len(numbers)
        like_names = rising or numbers == [0] or all_years or (has_text and len(below) >= 10)
        if odd_years or consecutive or (only_whole_row and like_names):
            raise ValueError(
                f"line {rows[0].line} could be numbered column names or a row of data; "
                "pass --header or --no-header"
            )
        return False

    def _check_first_row_is_data(self) -> None:
        """Stop at a row of units or a row count, whose label would shift all the others."""
        first, filled = self.head[0], [row.filled for row in self.head]
        if self.names and set(self._numeric_cells(first)) == {"-"}:
            raise ValueError(
                f"line {first.line} looks like a row of units; pass --skip-lines {first.line} and "
                "give any columns by number, or if it is a row of data, --header"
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


def _is_value(cell: str) -> bool:
    return spelling.is_missing(cell) or spelling.is_number_like(cell)


def _is_name(cell: str) -> bool:
    """Tell a name such as "x", "18-24", "65+" or "400nm" from a value such as "NA" or "$1,250"."""
    is_amount = re.fullmatch(r"\W{0,3}[\d\s.,'’]++", cell) or spelling.is_number(cell)
    return not (is_amount or spelling.is_missing(cell))
