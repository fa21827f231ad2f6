"""Output files: the format that a name promises, and writing one without harm to what is there."""

import contextlib
import io
import os
import shutil
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, BinaryIO

from .arguments import STDIN

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The formats that can be written, each known by its usual ending.
TABLES, _PICTURES = (".csv", ".parquet"), (".png", ".svg", ".pdf")
#: These formats hold each point's position and attributes beside its label.
SPATIAL = (".geojson", ".gpkg", ".las", ".laz", ".ply")
#: The endings that promise nothing but text.
_TEXT_ENDINGS = ("", ".tsv", ".tab", ".txt", ".dat", ".out", ".labels", ".log", ".tmp")
_STDIN_DESCRIPTOR, _STDOUT_DESCRIPTOR = 0, 1
#: The signals that end a process without running its `finally` blocks. Windows has no SIGHUP.
_FATAL = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


def format_of(target: Path | None) -> str:
    """Return the usual ending of the format that a name promises. None is standard output."""
    ending = target.suffix.lower() if target else ""
    # In a name such as "labels-0.5m", the dot belongs to a number.
    is_text = ending in _TEXT_ENDINGS or (ending[1:2].isdecimal() and ending != ".7z")
    return ".csv" if is_text else ending


def check_targets(
    inputs: Iterable[Path | None], labels: Sequence[Path | None], args: Namespace
) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace an input.

    They are the targets of the `labels`, where None is standard output, --summary and --plot.
    """
    has_places = args.command != "text"
    for option, target, formats in [
        *(("-o", target, TABLES + SPATIAL * has_places) for target in labels),
        ("--summary", args.summary, TABLES + (".geojson",) * has_places),
        ("--plot", args.plot, _PICTURES),
    ]:
        if target and format_of(target) not in formats:
            endings = ", ".join(formats)
            raise ValueError(f"{option} cannot write {target.name}; end it in one of {endings}")
    if args.plot:
        import matplotlib.figure  # noqa: F401  (A missing extra is found before the work.)
    read = {_identity(_STDIN_DESCRIPTOR if path is STDIN else path) for path in inputs if path}
    replaced, targets = set(), [*filter(None, [*labels, args.summary, args.plot])]
    streams = [*filter(None, map(descriptor, targets))]
    if None in labels:
        streams.append(_STDOUT_DESCRIPTOR)
    for target in targets:
        if str(target) == "-":
            raise ValueError("only -o can write to standard output; name a file to write")
        if target.is_dir():
            raise ValueError(f"{target} is a folder; name a file to write")
        if not target.parent.is_dir():
            raise ValueError(f"cannot write {target}: there is no folder {target.parent}")
        if target.is_file() and _identity(target) in read:
            raise ValueError(f"{target} is an input; name another file to write")
        if not _is_stream(target):
            redirected = target.exists() and _identity(target) in map(_identity, streams)
            if redirected or target.resolve() in replaced:
                raise ValueError(f"two results would be written to the same file, {target}")
            replaced.add(target.resolve())


def _identity(file: Path | int) -> tuple[int, int]:
    """Return what all the names of one file have in common."""
    status = os.stat(file)
    return status.st_dev, status.st_ino


def descriptor(path: Path) -> int | None:
    """Return the open descriptor that a name such as /dev/stdout or /dev/fd/3 leads to, if any."""
    if not path.exists():
        return None
    if path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    return descriptor(path.parent / path.readlink()) if path.is_symlink() else None


def _is_stream(target: Path) -> bool:
    """Tell a descriptor, a pipe or a device, which must be written to and never replaced."""
    return descriptor(target) is not None or (target.exists() and not target.is_file())


@contextlib.contextmanager
def writing(target: Path | None) -> Iterator[BinaryIO]:
    """Open an output. A file takes the target's place only once it is complete."""
    if target and not _is_stream(target):
        try:
            with _draft_of(target.resolve()) as file:
                yield file
        except OSError as error:
            raise OSError(f"cannot write {target}: {error.strerror or error}") from error
        return
    # Some formats seek, and Polars would report a closed pipe as an error of its own.
    yield (buffer := io.BytesIO())
    if target:
        # A copy of a descriptor shares its position, so what the shell redirected it to is kept.
        number = descriptor(target)
        with open(target if number is None else os.dup(number), "wb") as file:
            file.write(buffer.getbuffer())
    elif hasattr(sys.stdout, "buffer"):  # The bytes stay UTF-8, whatever the locale.
        buffer.seek(0)
        shutil.copyfileobj(buffer, sys.stdout.buffer)
    else:  # A notebook takes only text.
        sys.stdout.write(buffer.getvalue().decode())
    sys.stdout.flush()


@contextlib.contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces the target, or is removed if an error or a signal comes first."""
    draft = target.with_name(f".gpudbscan-{os.urandom(4).hex()}")

    def remove_and_end(number: int, frame: FrameType | None) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with contextlib.ExitStack() as undo:
        undo.callback(draft.unlink, missing_ok=True)
        for number in _FATAL if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, remove_and_end)
                undo.callback(signal.signal, number, signal.SIG_DFL)
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)


@contextlib.contextmanager
def picture(target: Path, inches: tuple[float, float] = (6.4, 4.8)) -> Iterator["Axes"]:
    """Give axes that need no display, and save what is drawn on them."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=inches, layout="constrained")
    yield figure.subplots()
    with writing(target) as file:
        figure.savefig(file, format=format_of(target)[1:], dpi=110)
