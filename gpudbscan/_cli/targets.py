"""Output files: which format a name promises, and replacing a file only by a complete one."""

import contextlib
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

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
#: The signals that end a process without running its `finally` blocks.
_FATAL = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


def format_of(target: Path | None) -> str | None:
    """Return the format that a name promises, if it can be written. None is standard output."""
    ending = target.suffix.lower() if target else ""
    # The rest of a number, as in "labels-0.5m", is no format.
    if ending in _TEXT_ENDINGS or (ending[1].isdecimal() and ending != ".7z"):
        return "CSV"
    return next((name for name, usual in ENDINGS.items() if usual == ending), None)


def check_format(option: str, target: Path | None, formats: Collection[str]) -> None:
    if target and format_of(target) not in formats:
        endings = ", ".join(ENDINGS[name] for name in formats)
        raise ValueError(f"{option} cannot write {target.name}; end the name in one of {endings}")


def check_targets(inputs: Iterable[Path | None], targets: Iterable[Path | None]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace an input."""
    read = {_identity(0 if path is STDIN else path) for path in inputs if path}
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


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the target's place once it is complete, and is otherwise removed."""
    if target.exists() and not target.is_file():  # A pipe or a device has to stay one.
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    draft = target.with_name(f".gpudbscan-{secrets.token_hex(4)}")

    def remove_and_end(number: int, frame: Any) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    try:
        with contextlib.ExitStack() as undo:
            undo.callback(draft.unlink, missing_ok=True)
            for number in _FATAL if threading.current_thread() is threading.main_thread() else ():
                if signal.getsignal(number) == signal.SIG_DFL:
                    undo.callback(signal.signal, number, signal.signal(number, remove_and_end))
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
            draft.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {target}: {error.strerror or error}") from error


def new_axes(inches: tuple[float, float] = (6.4, 4.8)) -> Any:
    """Return axes that need no display. Called before the work, it finds a missing extra early."""
    import matplotlib.figure

    return matplotlib.figure.Figure(figsize=inches, layout="constrained").subplots()


def save_picture(axes: Any, target: Path) -> None:
    with replacing(target) as file:
        axes.figure.savefig(file, format=target.suffix[1:].lower(), dpi=110)
