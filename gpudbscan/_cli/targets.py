"""The names of output files: which format each promises, and whether it can be written."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from .arguments import STDIN

#: The formats that can be written, each with the ending that it is usually given.
ENDINGS = {
    "CSV": ".csv",
    "Parquet": ".parquet",
    "GeoJSON": ".geojson",
    "GPKG": ".gpkg",
    "LAS": ".las",
    "LAZ": ".laz",
    "PLY": ".ply",
    "PNG": ".png",
    "SVG": ".svg",
    "PDF": ".pdf",
}
TABLES, PICTURES = ("CSV", "Parquet"), ("PNG", "SVG", "PDF")
#: These formats hold each point's position and attributes beside its label.
SPATIAL = ("GeoJSON", "GPKG", "LAS", "LAZ", "PLY")
#: The endings that promise nothing but text.
_TEXT_ENDINGS = ("", ".tsv", ".tab", ".txt", ".dat", ".out", ".labels", ".log", ".tmp")
_STDIN_DESCRIPTOR = 0


def format_of(target: Path | None) -> str | None:
    """Return the format that a name promises, if it can be written. None is standard output."""
    ending = target.suffix.lower() if target else ""
    # In a name such as "labels-0.5m", the dot belongs to a number.
    if ending in _TEXT_ENDINGS or (ending[1:2].isdecimal() and ending != ".7z"):
        return "CSV"
    return next((name for name, usual in ENDINGS.items() if usual == ending), None)


def check_format(option: str, target: Path | None, formats: Collection[str]) -> None:
    if target and format_of(target) not in formats:
        endings = ", ".join(ENDINGS[name] for name in formats)
        raise ValueError(f"{option} cannot write {target.name}; end the name in one of {endings}")


def check_targets(inputs: Iterable[Path | None], targets: Iterable[Path | None]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace an input."""
    read = {_identity(_STDIN_DESCRIPTOR if path is STDIN else path) for path in inputs if path}
    written = set()
    for target in filter(None, targets):
        if str(target) == "-":
            raise ValueError("only -o can write to standard output; name a file to write")
        if target.is_dir():
            raise ValueError(f"{target} is a folder; name a file to write")
        if not target.parent.is_dir():
            raise ValueError(f"cannot write {target}: there is no folder {target.parent}")
        if target.is_file() and _identity(target) in read:
            raise ValueError(f"{target} is an input; name another file to write")
        if (place := os.path.realpath(target)) in written:
            raise ValueError(f"two results would be written to the same file, {target}")
        written.add(place)


def _identity(file: Path | int) -> tuple[int, int]:
    """Return what all the names of one file have in common."""
    status = os.stat(file)
    return status.st_dev, status.st_ino
