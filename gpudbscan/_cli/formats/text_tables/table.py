"""The columns of a text table, which has no types and can name the line of a bad value."""

from collections.abc import Sequence

import polars as pl

from .. import spelling
from ..table import Table
from .layout import HEAD_ROWS, Layout


class TextTable(Table):
    """A parsed text table. Its columns are text, except those that Polars could read as numbers."""

    def __init__(self, columns: Sequence[pl.Series], layout: Layout) -> None:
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

    def _notation(self) -> spelling.Notation:
        return self.layout.notation

    def _complaint(self, row: int, problem: str, advice: str) -> str:
        option = self.layout.option_that_skips(row, self.height)
        if option:
            advice = f"if it is not a row of data, pass {option}; otherwise, {advice}"
        return f"row {row + 1} (line {self.layout.row(row).line}), {problem}; {advice}"
