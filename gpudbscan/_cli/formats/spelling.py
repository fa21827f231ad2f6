"""How numbers and missing values are written in text."""

import re
from collections.abc import Iterable

import polars as pl

from gpudbscan._metrics.contract import EXACT_FLOATS

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-", "?")
_NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE)
#: Also numbers with grouped digits, a unit or a currency, which must not pass for names.
_NUMBER_LIKE = re.compile(r"[^\w#=@]{0,3}\d[\d\s.,'’_]*([-+de]\d+|\s[-\d\s.,]+)?\D{0,5}", re.I)
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_BOTH_MARKS = re.compile(r"[-+−]?[1-9]\d{0,2}([.,'’\xa0\u202f])\d{3}(?:\1\d{3})*(?!\1)([.,])\d+")
_DATE = re.compile(r"\d\d?\.\d\d?\.\d{2,4}")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def is_number_like(cell: str) -> bool:
    cell = cell.strip()
    return is_number(cell) or bool(_NUMBER_LIKE.fullmatch(cell) and not _DATE.fullmatch(cell))


def mostly_numbers(cells: Iterable[str]) -> bool:
    """Tell whether half or more of the cells that are not missing look like numbers."""
    votes = [is_number_like(cell) for cell in cells if not is_missing(cell)]
    return 2 * sum(votes) >= len(votes) > 0


def decimal_mark(cells: list[str], separator: str) -> tuple[str, bool]:
    """Return the decimal mark of a table's first cells, and whether they group their digits."""
    for cell in cells:
        if match := _BOTH_MARKS.fullmatch(cell.strip()):
            return match[2], True
    numbers = [cell.strip() for cell in cells if is_number(cell)]
    commas, points = ([cell for cell in numbers if mark in cell] for mark in ",.")
    if commas and points:
        doubt = f"{commas[0]} has a comma and {points[0]} has a point"
    elif (marked := commas or (points if separator == ";" else [])) and all(
        map(_GROUPED.fullmatch, marked)
    ):
        doubt = f"{marked[0]} could be a fraction or a number of thousands"
    else:
        return "," if commas else ".", False
    raise ValueError(f"{doubt}; name the decimal mark with --decimal , or --decimal .")


def contains(cells: pl.Series, pattern: str) -> bool:
    """Tell whether any cell matches. The first few usually settle it."""
    return any(part.str.contains(pattern).any() for part in (cells.head(1000), cells))


def plain_numbers(cells: pl.Series, decimal: str | None) -> pl.Series:
    """Return cells as numbers if that loses nothing, such as a leading zero or a long id's end."""
    cells = cells.replace("", None)
    plain = rf"^-?(0|[1-9]\d*)([{decimal}]\d+)?([eE][-+]\d+)?$"
    if not decimal or cells.null_count() == len(cells) or not cells.str.contains(plain).all():
        return cells
    numbers, unreadable = to_numbers(cells, decimal, grouped=False)
    # A float64 is spelled in at most 17 digits, and holds any whole number of 15.
    long = cells.str.replace(decimal, "", literal=True).str.contains(r"[1-9]\d{17}")
    rounded = numbers.dtype.is_float() and (long | cells.str.contains(r"^-?\d{16}")).any()
    return cells if unreadable.any() or rounded else numbers


def to_numbers(cells: pl.Series, decimal: str, grouped: bool) -> tuple[pl.Series, pl.Series]:
    """Return the values, null where there is none, and which cells are not readable.

    A column of whole numbers becomes 64-bit integers, so that no digit is lost.
    """
    other = "," if decimal == "." else "."
    text = cells.str.strip_chars()
    if text.str.contains("[^-+.,0-9eE]|^-?$").any():
        text = text.str.replace("−", "-", literal=True)
        text = text.set(text.str.to_lowercase().is_in(MISSING).fill_null(True), None)
    if grouped:
        gap = rf"[{other}\s'’]"
        regular = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({gap}\d{{3}})+([{decimal}]\d*)?$")
        text = text.str.replace_all(gap, "").zip_with(regular.fill_null(False), text)
    if decimal == ",":
        text = text.str.replace_many([",", "."], [".", ","])
    floats = text.cast(pl.Float64, strict=False)
    if not contains(text, "[.eEiI]"):
        for dtype in (pl.Int64, pl.UInt64):
            if (whole := text.cast(dtype, strict=False)).null_count() == floats.null_count():
                return whole, whole.is_null() & text.is_not_null()
        # No 64-bit type holds these whole numbers, and a float would round them.
        floats = floats.set((floats.abs() >= EXACT_FLOATS).fill_null(False), None)
    return floats, floats.is_null() & text.is_not_null()
