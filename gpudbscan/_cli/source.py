"""An input file, as bytes or as lines of text."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_SIGNATURES = {b"PAR1": "parquet", b"\x93NUMPY": "npy", b"PK\x03\x04": "npz"}


class Source:
    """A file that can be read more than once, even if it is a pipe or gzipped."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.encoding = path, encoding
        self._held = None if path.is_file() else path.read_bytes()
        if self._start().startswith(b"\x1f\x8b"):
            try:
                with self.open() as file:
                    self._held = gzip.decompress(file.read())
            except (EOFError, OSError, zlib.error) as error:
                raise ValueError(f"{path} is a damaged gzip file: {error}") from error
        start = self._start()
        self.kind = next((v for k, v in _SIGNATURES.items() if start.startswith(k)), "text")

    def _start(self) -> bytes:
        with self.open() as file:
            return file.read(8)

    def open(self) -> BinaryIO:
        return self.path.open("rb") if self._held is None else io.BytesIO(self._held)

    def contains(self, byte: bytes, skip_lines: int) -> bool:
        with self.open() as file:
            for _ in range(skip_lines):
                file.readline()
            return any(byte in block for block in iter(lambda: file.read(1 << 18), b""))

    def lines(self) -> Iterator[str]:
        """Yield the lines with their endings."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with io.TextIOWrapper(self.open(), encoding, newline="") as file:
                yield from file
        except UnicodeError as error:
            raise ValueError(
                f"{self.path} is not {self.encoding} text; if it is text, name its encoding, "
                "as in --encoding cp1252 or --encoding utf-16"
            ) from error
