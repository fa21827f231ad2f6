"""An input file: what kind it is, its bytes or lines of text, and the function that reads it."""

import contextlib
import gzip
import io
import pkgutil
import re
import sys
import zipfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ..arguments import STDIN
from ..messages import listed
from ..outputs import descriptor
from .table import Table

#: Each reader takes the `Source` and its open file. Its library is imported only when needed.
_READERS = {
    "text": "text_tables.parsing:read_text_table",
    "spreadsheet": "sheets:read_sheet",
    "ARFF": "arff:read_arff",
    "JSON": "json_files:read_json",
    "npy": "arrays:read_numpy",
    "npz": "arrays:read_numpy",
    "sparse matrix": "arrays:read_sparse",
    "Parquet": "parquet:read_parquet",
    "LAS": "las:read_las",
    "PLY": "clouds:read_ply",
    "PCD": "clouds:read_pcd",
    "KITTI": "clouds:read_kitti",
    "GeoPackage": "gdal:read_layer",
    "shapefile": "gdal:read_layer",
}
#: How each kind of binary file starts, as a pattern.
_SIGNATURES = {
    "gzip": rb"\x1f\x8b\x08",
    "zip": rb"PK\x03\x04",
    "npy": rb"\x93NUMPY",
    "Parquet": rb"PAR1",
    "LAS": rb"LASF.{20}\x01",
    "PLY": rb"ply\s+(format|comment|obj_info)\s",
    "PCD": rb"(?i)(\s|#[^\n]*|VERSION[^\n]*)*+(FIELDS|COLUMNS)\s[^\n]*\s++(SIZE|TYPE|POINTS)\s",
    "GeoPackage": rb"SQLite format 3\x00",
    "shapefile": rb"\x00\x00\x27\x0a\x00{20}",
    "spreadsheet": rb"\xd0\xcf\x11\xe0",
    # These are known only to be refused by name, and not as text in a wrong encoding.
    "bzip2": rb"BZh[1-9]1AY",
    "xz": rb"\xfd7zXZ",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "7z": rb"7z\xbc\xaf",
    "E57": rb"ASTM-E57",
    "Feather": rb"ARROW1\x00",
    "FITS": rb"SIMPLE  =",
    "FlatGeobuf": rb"fgb\x03",
    "HDF5": rb"\x89HDF",
    "MATLAB": rb"MATLAB \d\.\d MAT",
    "NetCDF": rb"CDF[\x01\x02\x05]",
    "pickle": rb"\x80[\x04\x05]\x95.{4}\x00{4}",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "XML": rb"(\xef\xbb\xbf)?<\?xml ",
}
#: JSON with comments or a Markdown fence must be refused as JSON, and not as a text table.
_JSON_GAP = r"(?:\s|(?:#|//|```)[^\r\n]*|/\*.*?\*/)*+"
#: How each kind of text starts, once it is decoded. Any other is a text table, or documents.
_TEXT_SIGNATURES = {
    "JSON": rf'{_JSON_GAP}(\[{_JSON_GAP})?\{{{_JSON_GAP}"[^"\n]*"\s*:',
    "ARFF": r"(\s|%[^\r\n]*)*+(?i:@relation)\s",
}
#: A member by which each kind of zip archive is known.
_MEMBERS = {
    "npz": r".*\.npy",
    "spreadsheet": r"xl/workbook\..*|content\.xml",
    "shapefile": r".*\.shp",
}
#: In these files x, y and z may be followed by colours or normals, and preceded by a row count.
XYZ_ENDINGS = (".xyz", ".xyzn", ".xyzrgb", ".pts")
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\ufffd]")
_START_BYTES = 1 << 16


class Source:
    """A file that can be read more than once, even if it is a pipe or gzipped."""

    def __init__(self, path: Path, args: Namespace, whole_rows: bool = False) -> None:
        """With `whole_rows` the rows will be written back, so every value must stay as it is."""
        self.path, self.args, self.whole_rows = path, args, whole_rows
        #: Whether a table in it holds documents, rather than points.
        self.prose: bool = args.command == "text"
        self.ending = ending_of(path)
        #: The bytes, unless they are read from `path` each time.
        self.content: bytes | None = None
        if path is STDIN:
            self.content = sys.stdin.buffer.read()
        elif not path.is_file() or descriptor(path) is not None:
            self.content = path.read_bytes()  # On macOS a descriptor's readers share one offset.
        self.kind = self._find_kind()
        if self.kind == "gzip":
            with self.parsing() as file:
                self.content = gzip.decompress(file.read())
            self.kind = self._find_kind()
        if self.kind == "zip":
            self.kind = self._kind_of_archive()

    def read_table(self) -> Table:
        if self.kind in _READERS:
            read = pkgutil.resolve_name(f"{__package__}.{_READERS[self.kind]}")
            with self.parsing() as file:
                return read(self, file)
        if self.kind in ("gzip", "bzip2", "xz", "Zstandard", "7z"):
            raise ValueError(f"{self.path} is compressed with {self.kind}; unpack it first")
        raise ValueError(f"cannot read the {self.kind} file {self.path}; save it as Parquet or CSV")

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.content is None else len(self.content)

    def start(self) -> bytes:
        """Return the first bytes, which are enough for any header."""
        with self.open() as file:
            return file.read(_START_BYTES)

    def open(self) -> BinaryIO:
        return self.path.open("rb") if self.content is None else io.BytesIO(self.content)

    @contextlib.contextmanager
    def parsing(self) -> Iterator[BinaryIO]:
        """Open the file for its format's library, and name the file in that library's errors."""
        try:
            with self.open() as file:
                yield file
        except (ImportError, KeyboardInterrupt):
            raise
        except BaseException as error:  # Parsers of damaged bytes raise anything, even panics.
            cause = str(error) or type(error).__name__
            raise ValueError(f"cannot read {self.path} as {self.kind}: {cause}") from error

    @property
    def _codec(self) -> str:
        return self.args.encoding or "utf-8-sig"

    def lines(self) -> Iterator[str]:
        """Yield the lines with their endings."""
        try:
            with self.open() as raw, io.TextIOWrapper(raw, self._codec, newline="") as file:
                yield from file
        except UnicodeError as error:
            advice = "name its encoding, as in --encoding cp1252 or --encoding utf-16"
            raise ValueError(f"it is not {self.args.encoding or 'UTF-8'}; {advice}") from error

    def _find_kind(self) -> str:
        start = self.start()
        for kind, signature in _SIGNATURES.items():
            if re.match(signature, start, re.DOTALL):
                return kind
        for kind, pattern in _TEXT_SIGNATURES.items():
            if re.match(pattern, start.decode(self._codec, "replace"), re.DOTALL):
                return kind
        # A KITTI scan is bare floats, so only its name tells it from other binary data.
        # The last character of a text may have been cut in two.
        is_text = start and not _NOT_TEXT.search(start.decode(errors="replace")[:-1])
        return "KITTI" if self.ending == ".bin" and not is_text else "text"

    def _kind_of_archive(self) -> str:
        with self.parsing() as file:
            members = zipfile.ZipFile(file).namelist()
            if {"format.npy", "shape.npy", "data.npy"} <= set(members) and not self.args.part:
                return "sparse matrix"  # As `scipy.sparse.save_npz` writes it.
            for kind, pattern in _MEMBERS.items():
                if any(re.fullmatch(pattern, member, re.IGNORECASE) for member in members):
                    return kind
            raise ValueError("it holds no arrays, spreadsheet or shapefile; unpack it first")


def ending_of(path: Path) -> str:
    """Return the ending of a name in lower case, without any ".gz" after it."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_claim(claimed: int, room: int) -> None:
    """Refuse a header's count before a library allocates memory for it."""
    if claimed > room:
        raise ValueError(f"its header claims {claimed:,} records, more than the file holds")


def choose_part(names: list[str], wanted: str | None, option: str) -> str:
    """Return the array, sheet or layer to read: the one that was asked for, or the only one."""
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    if not names:
        raise ValueError("it is empty")
    raise ValueError(f"it holds {listed(names)}; choose one with {option}")
