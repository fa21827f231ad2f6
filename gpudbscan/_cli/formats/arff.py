"""Weka's ARFF. SciPy's reader refuses strings and rounds long ids, so Polars splits the rows."""

import re
from typing import BinaryIO

import polars as pl

from .source import Source
from .table import Table, check_width

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*["]"""
#: An attribute's name, its type or the brace of its categories, and the pattern of a date.
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(\w+|{{)\s*+({_QUOTED}|\S*)")
#: Weka separates values by commas or spaces. Other programs leave spaces in values unquoted.
_VALUES = (rf"{_QUOTED}|%.*|[^\s,]+", rf"{_QUOTED}|[^\s,]+(?: +[^\s,]+)*")
_DAY_FIELDS = {"yyyy": "%Y", "yy": "%y", "MM": "%m", "dd": "%d"}
_DATE_FIELDS = _DAY_FIELDS | {"HH": "%H", "mm": "%M", "ss": "%S"}


def read_arff(source: Source, file: BinaryIO) -> Table:
    lines = pl.Series(list(source.lines())).str.strip_chars()
    if not (is_mark := lines.str.contains(r"(?i)^@data\b")).any():
        raise ValueError("it is cut short, or has no line @data")
    top = is_mark.arg_true()[0]
    attributes = [found.groups() for found in map(_ATTRIBUTE.match, lines[:top]) if found]
    check_width(len(attributes))
    rows = lines[top + 1 :]
    cells = _split(rows.filter(rows.str.contains("^[^%]")), len(attributes))
    names = _unquoted(pl.Series([name for name, _, _ in attributes], dtype=pl.String)).to_list()
    texts = [_unquoted(cells.list.get(k).replace("?", None)) for k in range(len(names))]
    table = Table(texts, names)
    for k, (_, kind, pattern) in enumerate(attributes):
        if kind.lower() in ("numeric", "real", "integer"):
            texts[k] = table.numbers(k)
        elif kind.lower() == "date":
            texts[k] = _dates(texts[k], pattern or "yyyy-MM-ddTHH:mm:ss")
    return table


def _split(rows: pl.Series, width: int) -> pl.Series:
    """Return a list of values for each row."""
    if rows.str.starts_with("{").any():
        raise ValueError("its rows are sparse; save it with a value for each attribute")
    for pattern in _VALUES:
        cells = rows.str.extract_all(pattern).list.filter(~pl.element().str.starts_with("%"))
        if (fits := cells.list.len() == width).all():
            return cells
    raise ValueError(f"row {(~fits).arg_true()[0] + 1} does not have {width} values")


def _unquoted(texts: pl.Series) -> pl.Series:
    escapes = {r"\n": "\n", r"\t": "\t", r"\r": "\r"} | {f"\\{c}": c for c in "\\'\"%"}
    return texts.str.replace(r"""^'(.*)'$|^"(.*)"$""", "$1$2").str.replace_many(escapes)


def _dates(texts: pl.Series, java_pattern: str) -> pl.Series:
    """Return dates, or the texts themselves if the pattern has rarer fields."""
    pattern = re.sub("|".join(_DATE_FIELDS), lambda field: _DATE_FIELDS[field[0]], java_pattern)
    dtype = pl.Datetime if "%H" in pattern else pl.Date
    try:
        return texts.str.strptime(dtype, re.sub("['\"]", "", pattern))
    except pl.exceptions.PolarsError:
        return texts
