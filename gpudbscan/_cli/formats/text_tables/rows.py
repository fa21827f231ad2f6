"""Splitting the lines of a text table into rows, and the rows into cells.

People's files are looser than standard CSV. They have comments, blank lines, columns aligned by
spaces, and inch marks: here a quote is special only at the start of a cell.
"""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

#: A quoted cell without its closing quote. Inside it, "" stands for one quote.
_OPEN_QUOTE = r' *"(?:[^"]|"")*'
#: The most bytes in a cell, and in one of the first lines, which are read in several ways.
_LONGEST_TEXT = 10_000_000


def check_length(texts: pl.Series) -> None:
    if (texts.str.len_bytes() > _LONGEST_TEXT).any():
        raise ValueError(f"a line or a cell is longer than the limit of {_LONGEST_TEXT:,} bytes")


class Row(NamedTuple):
    """A row or a comment, and the number of the line on which it starts."""

    line: int
    cells: list[str]
    is_comment: bool

    @property
    def filled(self) -> int:
        """The number of cells up to the last one that is not empty."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1].strip()), 0)


class Dialect:
    """The separator, and whether quotes and a leading # have their special meaning."""

    def __init__(self, separator: str, quotes: bool, comments: bool) -> None:
        self.separator, self.quotes, self.comments = separator, quotes, comments
        #: Whether any run of spaces and tabs counts as one separator.
        self.aligned = separator == " "
        #: The separating characters, for use inside the brackets of a pattern.
        self._gap = r" \t" if self.aligned else rf"\x{ord(separator):02x}"
        #: A pattern for any cell, even one whose quote is never closed.
        self._cell = rf'(?:{_OPEN_QUOTE}"?)?[^{self._gap}\r\n]*'

    def split_rows(self, lines: Iterable[str], first_line: int) -> pl.DataFrame:
        """Return the rows and comments among some lines. Blank lines are left out.

        The columns are `line`, `text`, `is_comment`, and `is_standard`, which tells whether a row
        uses quotes only as standard CSV does.
        """
        texts = pl.Series("text", lines, pl.String)
        rows = self._describe(texts, first_line + pl.int_range(pl.len()))
        if self.unbalanced(rows).is_empty():
            return rows
        # A row goes on past a line break inside quotes, but a comment does not.
        comment = r"[ \t]*#[^\r\n]*|" if self.comments else ""
        row = rf"(?:{comment}{self._cell}(?:[{self._gap}]{self._cell})*)(?:\r\n?|\n|$)"
        texts = texts.str.join("").str.extract_all(row)[0].alias("text")
        lines_above = pl.col("text").str.count_matches(r"\r\n?|\n").cum_sum().shift(fill_value=0)
        return self._describe(texts, first_line + lines_above)

    def _describe(self, texts: pl.Series, line: pl.Expr) -> pl.DataFrame:
        text, is_standard = pl.col("text"), pl.lit(True)
        if self._has_quotes(texts):
            # Runs of spaces will be squeezed, so an aligned table may have none inside quotes.
            inside = rf'[^"{self._gap}]' if self.aligned else '[^"]'
            is_standard = text.str.contains(self._row_of(rf'"(?:{inside}|"")*"|[^"{self._gap}]*'))
        stripped = text.str.strip_chars(None) if self.aligned else text.str.strip_chars_end("\r\n")
        return (
            texts.to_frame()
            .select(line=line, text=stripped)
            .with_columns(is_comment=text.str.contains(r"^\s*#") & self.comments)
            .with_columns(is_standard=is_standard)
            .filter(text.str.contains(r"[\S\t]"))
        )

    def _has_quotes(self, texts: pl.Series) -> bool:
        return self.quotes and texts.str.contains('"', literal=True).any()

    def _row_of(self, cell: str) -> str:
        """Return a pattern for a whole row of such cells."""
        return f"^(?:{cell})(?:[{self._gap}](?:{cell}))*$"

    def unbalanced(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the rows in which a quote is never closed, or a cell goes on after it."""
        sound = self._row_of(rf'{_OPEN_QUOTE}" *| *(?:[^" {self._gap}][^{self._gap}]*)?')
        loose = rows.filter(is_standard=False, is_comment=False)
        return loose.filter(~pl.col("text").str.contains(sound)) if loose.height else loose

    def are_empty(self, texts: pl.Series) -> pl.Series:
        """Tell which rows have nothing in any cell."""
        return texts.str.contains(self._row_of(r'\s*("\s*")?\s*'))

    def split_cells(self, texts: pl.Series) -> pl.Series:
        """Return a list of cells for the text of each row."""
        if not self._has_quotes(texts):
            return self._squeezed(texts).str.split(self.separator)
        # With a separator put in front of the row, each cell is a separator and what follows it.
        gap = f"[{self._gap}]+" if self.aligned else f"[{self._gap}]"
        cells = (self.separator + texts).str.extract_all(gap + self._cell)
        cell = pl.element().str.slice(1)
        cell = cell.str.strip_chars_start(" \t") if self.aligned else cell
        bare = cell.str.strip_chars(" ")
        inside = bare.str.slice(1).str.strip_suffix('"').str.replace_all('""', '"', literal=True)
        return cells.list.eval(pl.when(bare.str.starts_with('"')).then(inside).otherwise(cell))

    def as_rows(self, rows: pl.DataFrame) -> list[Row]:
        cells = self.split_cells(rows["text"]).to_list()
        return list(map(Row, rows["line"].to_list(), cells, rows["is_comment"].to_list()))

    def as_standard_csv(self, rows: pl.DataFrame) -> pl.Series:
        """Return the text of each row in a form that Polars can parse."""
        texts, loose = self._squeezed(rows["text"]), (~rows["is_standard"]).arg_true()
        if loose.is_empty():
            return texts
        cells = self.split_cells(rows["text"].gather(loose))
        escaped = cells.list.eval(pl.element().str.replace_all('"', '""', literal=True))
        return texts.scatter(loose, '"' + escaped.list.join(f'"{self.separator}"') + '"')

    def _squeezed(self, texts: pl.Series) -> pl.Series:
        return texts.str.replace_all(r"[ \t]{2,}|\t", " ") if self.aligned else texts
