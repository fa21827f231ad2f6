"""An input file, as bytes or as lines of text."""

import contextlib
import gzip
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import polars as pl

from ..arguments import STDIN

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_SIGNATURES = {b"PAR1": "parquet", b"\x93NUMPY": "npy", b"PK\x03\x04": "npz", b"\x1f\x8b": "gzip"}


class Source:
    """A file that can be read more than once, even if it is a pipe or gzipped."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.encoding = path, encoding
        self._held: bytes | None = None
        if path is STDIN:
            self._held = sys.stdin.buffer.read()
        elif not path.is_file() or os.path.abspath(path).startswith(("/dev/stdin", "/dev/fd/")):
            self._held = path.read_bytes()  # On macOS, all who open a descriptor share its offset.
        if self.kind == "gzip":
            with self.unpacking() as file:
                self._held = gzip.decompress(file.read())

    @property
    def kind(self) -> str:
        with self.open() as file:
            start = file.read(8)
        return next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), "text")

    def open(self) -> BinaryIO:
        return self.path.open("rb") if self._held is None else io.BytesIO(self._held)

    @contextlib.contextmanager
    def unpacking(self) -> Iterator[BinaryIO]:
        """Open the file for the library of its format, and name it in that library's errors."""
        try:
            with self.open() as file:
                yield file
        except MemoryError:
            raise
        except (Exception, *POLARS_ERRORS) as error:  # Parsers of damaged bytes raise anything.
            raise ValueError(f"cannot read {self.path} as {self.kind}: {error}") from error

    def lines(self) -> Iterator[str]:
        """Yield the lines with their endings."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with io.TextIOWrapper(self.open(), encoding, newline="") as file:
                yield from file
        except (UnicodeError, LookupError) as error:
            raise ValueError(
                f"{self.path} is not {self.encoding} text; if it is text, name its encoding, "
                "as in --encoding cp1252 or --encoding utf-16"
            ) from error
