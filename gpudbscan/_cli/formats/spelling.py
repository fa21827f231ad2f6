"""How numbers and missing values are written in text."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from gpudbscan._metrics.contract import EXACT_FLOATS

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-", "?")
#: These patterns never give back digits (++ and *+), or a long run would take quadratic time.
_NUMBER = re.compile(r"[-+−]?((\d++[.,]?\d*+|[.,]\d++)(e[-+]?\d++)?|inf|infinity)", re.IGNORECASE)
#: Also numbers with grouped digits, a unit or a currency, which must not pass for names.
_NUMBER_LIKE = re.compile(
    r"[^\w#=@]{0,3}\d[\d\s.,'’_]*+([-+de]\d++|(?<=\s)[-\d\s.,]++)?\D{0,5}", re.I
)
#: Such as 1,250, which is a fraction in some countries and a whole number in others.
_AMBIGUOUS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
#: Such as 1.250,5. The second group is the decimal mark.
_BOTH_MARKS = re.compile(r"[-+−]?[1-9]\d{0,2}([.,'’\xa0\u202f])\d{3}(?:\1\d{3})*(?!\1)([.,])\d+")
#: Such as 31.3.2024, 2024.03.31 or 18-24, which only look like numbers.
_DATE_OR_RANGE = re.compile(r"(\d\d?\.\d\d?\.\d{2,4}|\d{4}\.\d\d?\.\d\d?|\d++-\d++)\D{0,5}")


class Notation(NamedTuple):
    """How a file writes its numbers."""

    decimal: str = "."
    #: Whether the other mark, a space or an apostrophe may stand between thousands.
    grouped: bool = False


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def is_number_like(cell: str) -> bool:
    cell = cell.strip()
    like_one = _NUMBER_LIKE.fullmatch(cell) and not _DATE_OR_RANGE.fullmatch(cell)
    return bool(like_one) or is_number(cell)


def mostly_numbers(cells: Iterable[str]) -> bool:
    """Tell whether half or more of the cells that are not missing look like numbers."""
    votes = [is_number_like(cell) for cell in cells if not is_missing(cell)]
    return 2 * sum(votes) >= len(votes) > 0


def find_notation(cells: list[str], commas_likely: bool) -> Notation:
    """Return the notation of some cells, or raise if they can be read in two ways.

    Where decimal commas are likely, a point may group thousands.
    """
    commas, points = ([cell for cell in cells if mark in cell and is_number(cell)] for mark in ",.")
    if both := next(filter(None, map(_BOTH_MARKS.fullmatch, cells)), None):
        grouping = points if both[2] == "," else commas
        if not (fractions := [cell for cell in grouping if not _AMBIGUOUS.fullmatch(cell)]):
            return Notation(both[2], grouped=True)
        commas, points = ([both[0]], fractions) if both[2] == "," else (fractions, [both[0]])
    suspects = commas or (points if commas_likely else [])
    if commas and points:
        doubt = f"{commas[0]} has a comma and {points[0]} has a point"
    elif suspects and all(map(_AMBIGUOUS.fullmatch, suspects)):
        doubt = f"{suspects[0]} could be a fraction or a number of thousands"
    else:
        return Notation("," if commas else ".")
    raise ValueError(f"{doubt}; name the decimal mark with --decimal , or --decimal .")


def has_decimal_comma(cell: str) -> bool:
    return "," in cell and is_number(cell) and not _AMBIGUOUS.fullmatch(cell)


def contains(cells: pl.Series, pattern: str) -> bool:
    """Tell whether any cell matches. The first few usually settle it."""
    return any(part.str.contains(pattern).any() for part in (cells.head(1000), cells))


def numbers_if_lossless(cells: pl.Series, decimal: str | None) -> pl.Series:
    """Return cells as numbers, unless that would lose a leading zero or the end of a long id."""
    cells = cells.replace("", None)
    plain = rf"^-?(0|[1-9]\d*)([{decimal}]\d+)?([eE][-+]\d+)?$"
    if not decimal or cells.null_count() == len(cells) or not cells.str.contains(plain).all():
        return cells
    numbers, unreadable = to_numbers(cells, Notation(decimal))
    if numbers.dtype.is_float():
        # A float64 is spelled in at most 17 digits, and holds any whole number of 15.
        digits = cells.str.replace(decimal, "", literal=True)
        unreadable |= digits.str.contains(r"[1-9]\d{17}") | cells.str.contains(r"^-?\d{16}")
    return cells if unreadable.any() else numbers


def to_numbers(cells: pl.Series, notation: Notation) -> tuple[pl.Series, pl.Series]:
    """Return the values, null where there is none, and which cells are not readable.

    A column of whole numbers becomes 64-bit integers, so that no digit is lost.
    """
    text = cells.str.replace_many([",", "."], [".", ","]) if notation.decimal == "," else cells
    floats = text.cast(pl.Float64, strict=False)
    if floats.null_count() > text.null_count() or floats.is_nan().any():
        text = _cleaned(text, notation.grouped)
        floats = text.cast(pl.Float64, strict=False)
    if not contains(text, "[.eEiI]"):
        for dtype in (pl.Int64, pl.UInt64):
            if (whole := text.cast(dtype, strict=False)).null_count() == floats.null_count():
                return whole, whole.is_null() & text.is_not_null()
        # No 64-bit type holds these whole numbers, and a float would round them.
        floats = floats.set((floats.abs() >= EXACT_FLOATS).fill_null(False), None)
    return floats, floats.is_null() & text.is_not_null()


def without_missing(cells: pl.Series) -> pl.Series:
    """Return cells without their padding, and with null for each way to write a missing value."""
    text = cells.str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(_MISSING).fill_null(True), None)


def _cleaned(cells: pl.Series, grouped: bool) -> pl.Series:
    """Respell cells with a decimal point in the way that Polars reads."""
    text = cells.str.strip_chars()
    if text.str.contains("[^-+.,0-9eE]|^-?$").any():
        text = without_missing(text.str.replace("−", "-", literal=True))
    if grouped:
        gap = r"[,\s'’]"
        in_thousands = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({gap}\d{{3}})+(\.\d*)?$")
        text = text.str.replace_all(gap, "").zip_with(in_thousands.fill_null(False), text)
    return text
