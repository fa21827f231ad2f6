"""Tidying lines of text into rows of cells."""

from argparse import Namespace
from collections.abc import Iterable

import polars as pl

#: A cell's opening quote and what follows it, up to the closing one. "" stands for a quote.
_OPENED = r' *"(?:[^"]|"")*'


def split_rows(lines: Iterable[str], top: int, separator: str, args: Namespace) -> pl.DataFrame:
    """Return the rows in `lines`, which start below line `top`, leaving out blank lines.

    The columns are a row's first `line`, its `cells`, whether it is `marked` with a leading #, and
    whether its quotes are `balanced`. A quote is special only at the start of a cell.
    """
    spaced = separator == " "
    gap = r" \t" if spaced else rf"\x{ord(separator):02x}"
    texts = pl.Series("text", lines, pl.String)
    quoted = not args.no_quotes and texts.str.contains('"', literal=True).any()
    cell = rf'(?:{_OPENED}"?)?[^{gap}\r\n]*'
    text, line = pl.col("text"), pl.int_range(pl.len())
    if quoted:  # A row goes on past a line break inside quotes, but a comment does not.
        comment = "" if args.comments is False else r"[ \t]*#[^\r\n]*|"
        row = rf"(?:{comment}{cell}(?:[{gap}]{cell})*)(?:\r\n?|\n|$)"
        texts = texts.str.join("").str.extract_all(row)[0].alias("text")
        line = text.str.count_matches(r"\r\n?|\n").cum_sum().shift(fill_value=0)
    rows = texts.to_frame().select(
        line=line + top + 1,
        text=text.str.strip_chars() if spaced else text.str.strip_chars_end("\r\n"),
        marked=text.str.contains(r"^\s*#") & (args.comments is not False),
    )
    if quoted:
        # With a separator put in front, each cell is a separator and what follows it.
        cells = (separator + text).str.extract_all(f"[{gap}]{'+' * spaced}{cell}")
        cells = cells.list.eval(_unquoted(pl.element().str.slice(1), spaced))
        sound = rf'(?:{_OPENED}" *| *(?:[^" {gap}][^{gap}]*)?)'
        balanced = text.str.contains(f"^{sound}(?:[{gap}]{sound})*$")
    else:
        single = text.str.replace_all(r"[ \t]{2,}|\t", " ") if spaced else text
        cells, balanced = single.str.split(separator), pl.lit(True)
    rows = rows.filter(text.str.contains(r"[\S\t]"))
    return rows.select("line", cells.alias("cells"), "marked", balanced=balanced)


def _unquoted(cell: pl.Expr, spaced: bool) -> pl.Expr:
    cell = cell.str.strip_chars_start(" \t") if spaced else cell
    bare = cell.str.strip_chars(" ")
    inside = bare.str.slice(1).str.strip_suffix('"').str.replace_all('""', '"', literal=True)
    return pl.when(bare.str.starts_with('"')).then(inside).otherwise(cell)
