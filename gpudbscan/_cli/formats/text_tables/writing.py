"""Writing CSV in which no text can run as a spreadsheet's formula."""

import csv
import io
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from ...messages import counted, say
from ...replacing import replacing
from ..values import as_text

#: The start that makes a spreadsheet run a cell, and the signed numbers that start the same way.
_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_SIGNED_NUMBER = r"^ *[-+]([\d\s.,'’]*([eE][-+]?\d+)?%?|(?i:inf|infinity|nan)) *$"


def write_csv(
    columns: list[pl.Series],
    target: Path | None,
    separator: str = ",",
    byte_order_mark: bool = False,
    numbers: Collection[int] = (),
) -> None:
    """Write some columns. Those listed in `numbers` are known to hold no formula."""
    if target and target.suffix.lower() in (".tsv", ".tab"):
        separator = "\t"
    names, escaped = _escape(pl.Series([values.name for values in columns], dtype=pl.String))
    body = {}
    for k, values in enumerate(columns):
        if not (k in numbers or values.dtype.is_numeric() or values.dtype == pl.Boolean):
            values, count = _escape(as_text(values))
            escaped += count
        body[str(k)] = values
    if escaped:
        say(f"put ' before {counted(escaped, 'text')} that a spreadsheet would run as a formula")
    # The header is written apart, since a frame cannot hold names that are empty or repeated.
    csv.writer(header := io.StringIO(), delimiter=separator).writerow(names)
    first_line = header.getvalue().removesuffix("\r\n") + "\n"
    with _standard_output() if target is None else replacing(target) as file:
        file.write(first_line.encode("utf-8-sig" if byte_order_mark else "utf-8"))
        file.flush()  # Polars writes to the file's descriptor.
        pl.DataFrame(body).write_csv(file, separator=separator, include_header=False)


def _escape(texts: pl.Series) -> tuple[pl.Series, int]:
    """Put ' before each formula. Return the texts, and the number of formulas."""
    is_formula = texts.str.contains(_FORMULA)
    if is_formula.any():
        is_formula &= ~texts.str.contains(_SIGNED_NUMBER)
    if not is_formula.any():
        return texts, 0
    return ("'" + texts).zip_with(is_formula.fill_null(False), texts), int(is_formula.sum())


@contextmanager
def _standard_output() -> Iterator[BinaryIO]:
    # Given the stream itself, Polars would report a closed pipe as an error of its own.
    yield (buffer := io.BytesIO())
    if hasattr(sys.stdout, "buffer"):  # The bytes stay UTF-8, whatever the locale.
        buffer.seek(0)
        shutil.copyfileobj(buffer, sys.stdout.buffer)
    else:  # A notebook takes only text.
        sys.stdout.write(buffer.getvalue().decode())
    sys.stdout.flush()
