"""Finding the separator, the header and the rows of a text table from its first lines."""

import functools
import itertools
import re
import statistics
from argparse import Namespace
from typing import NamedTuple

import polars as pl

from . import spelling
from .rows import split_rows
from .source import Source

_HEAD_ROWS = 200


class Row(NamedTuple):
    """One row of the frame that `split_rows` returns."""

    line: int
    cells: list[str]
    marked: bool
    balanced: bool

    @property
    def filled(self) -> int:
        """The number of cells up to the last one that is not empty."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1].strip()), 0)


class Layout:
    """What the options say about a table, completed from its first rows."""

    def __init__(self, source: Source, args: Namespace, prose: bool = False) -> None:
        """With `prose`, the table holds sentences, so spaces do not separate its fields."""
        self.source, self.args = source, args
        self.separator, head = self._split_head(args.sep or ("\t;|," if prose else "\t;|, "))
        rows = [row for row in head if not row.marked and row.filled]
        if not rows:
            hint = "; if its rows start with #, pass --no-comments" if head else ""
            raise ValueError(f"{source.path} has no rows{hint}")
        later = rows[len(rows) // 2 :]
        self.width = statistics.mode(len(row.cells) for row in reversed(later))
        columns = itertools.zip_longest(*(row.cells[: self.width] for row in later), fillvalue="")
        #: The columns that mostly hold numbers.
        self.numeric = [k for k, cells in enumerate(columns) if spelling.mostly_numbers(cells)]

        header = self._find_header(rows)
        self.titles = rows.index(header) if header else 0
        header = header or self._commented_header(head, rows[0])
        #: The rows start after this line.
        self.top = header.line + "".join(header.cells).count("\n") if header else args.skip_lines
        #: The header's cells as they are written, and the names without padding or a comment's #.
        self.header = header.cells if header else None
        self.names = [cell.strip() for cell in header.cells] if header else None
        if self.names:
            self.names[0] = self.names[0].lstrip("# ")
        self.width = len(self.names) if self.names else self.width
        self.numeric = [k for k in self.numeric if k < self.width]
        self.head = [row for row in rows if row.line > self.top]
        if self.head and self.numeric and args.header is None and not prose:
            self._check_for_a_preamble()

    @functools.cached_property
    def decimal(self) -> tuple[str, bool]:
        """The decimal mark, and whether the other mark groups digits. A ValueError if in doubt."""
        if self.args.decimal:
            return self.args.decimal, True
        cells = [cell for row in self.head for cell in self._numeric_cells(row)]
        return spelling.decimal_mark(cells, self.separator)

    @functools.cached_property
    def certain_decimal(self) -> str | None:
        """The decimal mark, or None if in doubt, which may concern only columns that go unused."""
        try:
            return self.decimal[0]
        except ValueError:
            return None

    @functools.cached_property
    def body(self) -> pl.DataFrame:
        """The rows and comments below the header, as `split_rows` gives them."""
        lines = itertools.islice(self.source.lines(), self.top, None)
        return split_rows(lines, self.top, self.separator, self.args)

    def row(self, index: int) -> Row:
        return Row(*self.body.filter(marked=False).row(index))

    def way_to_skip(self, index: int, height: int) -> str:
        """Return advice on leaving out a faulty row at either end that hardly looks like data."""
        row = self.row(index)
        numbers = sum(map(spelling.is_number, self._numeric_cells(row)))
        plausible = len(row.cells) >= self.width and 2 * numbers >= len(self.numeric)
        if plausible or 0 < index < height - 1:
            return ""
        footer = (self.args.skip_footer or 0) + 1
        option = f"--skip-footer {footer}" if index else f"--skip-lines {row.line}"
        return f"if it is no row of data, pass {option}; "

    def check_comment(self, row: Row) -> None:
        """Stop at a line that starts with # and may yet be a row."""
        first = row.cells[0].lstrip()
        plain = (first == "#" or first.startswith(("# ", "##"))) and 0 in self.numeric
        doubt = self.args.comments is None and len(row.cells) == self.width and not plain
        if doubt and all(_is_value(row.cells[k]) for k in self.numeric if k):
            raise ValueError(
                f"line {row.line} starts with # but is shaped like a row; "
                "pass --comments to skip such lines, or --no-comments to read them"
            )

    def _head(self, separator: str) -> list[Row]:
        """Return the first rows and the comments among them. A row may span many lines."""
        top, count = self.args.skip_lines, _HEAD_ROWS
        while True:
            lines = list(itertools.islice(self.source.lines(), top, top + count))
            rows = split_rows(lines, top, separator, self.args)
            if len(lines) < count or (~rows["marked"]).sum() >= _HEAD_ROWS:
                head = rows.filter((~rows["marked"]).cum_sum() <= _HEAD_ROWS)
                return list(map(Row._make, head.iter_rows()))
            count *= 4

    def _split_head(self, candidates: str) -> tuple[str, list[Row]]:
        """Return the separator that splits the most rows alike, and the first rows.

        Spaces count only if no other separator splits the rows.
        """
        default = self.args.sep or ","
        heads = {default: self._head(default)}
        text = default.join(cell for row in heads[default] for cell in row.cells)
        best, most = default, 0
        for separator in candidates:
            if separator not in text or (separator == " " and most):
                continue
            head = heads[separator] = heads.get(separator) or self._head(separator)
            widths = [len(row.cells) for row in head if not row.marked]
            width = statistics.mode(reversed(widths or [1]))
            if width > 1 and widths.count(width) > most:
                best, most = separator, widths.count(width)
        return best, heads[best]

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
            width = statistics.mode(row.filled for row in reversed(rows))
            return next(row for row in rows if row.filled >= width)
        words = list(itertools.takewhile(lambda row: not self._holds_values(row), rows))
        if not words:
            self._check_first_row(rows)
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

    def _check_first_row(self, rows: list[Row]) -> None:
        """Stop at a first row that may be a header of numbers, such as 0,1,2 or 2019,2020."""
        first, *rest = map(self._numeric_cells, rows)
        if rest and all(map(str.isdecimal, first)):
            values = [int(cell) for cell in first]
            rising = len(values) > 1 and values == sorted(set(values))
            alone = not any(all(re.fullmatch(r"-?\d+", cell) for cell in row) for row in rest)
            counting = rising and values[-1] - values[0] < len(values)
            if counting or (alone and (rising or values == [0])):
                raise ValueError(
                    f"line {rows[0].line} could be numbered column names or a row of data; "
                    "pass --header or --no-header"
                )

    def _check_for_a_preamble(self) -> None:
        """Stop at a row count or a row of units, whose label would shift all the others."""
        first, cells = self.head[0], [cell.strip() for cell in self.head[0].cells]
        if self.names:
            numbers = self._numeric_cells(first)
            doubt = "a row of units" if numbers and set(numbers) == {"-"} else ""
        else:
            padded = first.filled == 1 and cells[0].isdecimal() and self.width > 1
            short = len(cells) < self.width and first.filled < statistics.mode(
                row.filled for row in self.head
            )
            alone = sum(row.filled == 1 for row in self.head) == 1
            doubt = "a title or a count of the rows" if short or (padded and alone) else ""
        if doubt:
            names = " and give any columns by number" if self.names else ""
            raise ValueError(
                f"line {first.line} looks like {doubt}; pass --skip-lines {first.line}{names}, or "
                f"if it is a row of data, --{'header' if self.names else 'no-header'}"
            )

    def _commented_header(self, head: list[Row], first: Row) -> Row | None:
        """Return a last comment that has a name for each column, as `numpy.savetxt` writes."""
        above = [row for row in head if row.line < first.line and row.marked]
        if not above or self.args.header is False:
            return None
        cells = above[-1].cells
        if self.separator == " " and cells[0] == "#":
            cells = cells[1:]
        named = len(cells) == self.width and not any(map(spelling.is_number, cells))
        return above[-1]._replace(cells=cells) if named else None


def _is_value(cell: str) -> bool:
    return spelling.is_missing(cell) or spelling.is_number_like(cell)
