"""Where results go: labels and pictures to files, and words to standard error."""

import contextlib
import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .arguments import STDIN

#: The endings that promise no other format than the labels' one column of text.
_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".out", ".labels", ".log", ".tmp")
#: The signals that end a process without running its `finally` blocks.
_ENDING = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


def say(line: str) -> None:
    """Print a line of the summary. Control characters from a file must not drive the terminal."""
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), file=sys.stderr)


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def check_targets(inputs: list[Path | None], labels: Path | None, plot: Path | None = None) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace an input."""
    suffix = labels.suffix.lower() if labels else ""
    # The rest of a number, as in "labels-0.5m", is no format.
    in_a_number = suffix[1:2].isdecimal() and suffix != ".7z"
    if suffix and not in_a_number and suffix not in _TEXT_SUFFIXES:
        raise ValueError(f"the labels are written as CSV, so -o cannot end in {suffix}; use .csv")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot must end in .png, .svg or .pdf, which {plot} does not")
    if labels and plot and os.path.realpath(labels) == os.path.realpath(plot):
        raise ValueError("-o and --plot name the same file")
    for target in filter(None, (labels, plot)):
        if target.is_dir():
            raise ValueError(f"{target} is a folder; name a file to write")
        if not target.parent.is_dir():
            raise ValueError(f"cannot write {target}: there is no folder {target.parent}")
        for source in filter(None, inputs) if target.is_file() else ():
            if os.path.samestat(target.stat(), os.stat(0 if source is STDIN else source)):
                raise ValueError(f"{target} is an input; name another file to write")


@contextlib.contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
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
            for number in _ENDING if threading.current_thread() is threading.main_thread() else ():
                if signal.getsignal(number) == signal.SIG_DFL:
                    undo.callback(signal.signal, number, signal.signal(number, remove_and_end))
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
            draft.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {target}: {error.strerror or error}") from error


def write_labels(labels: np.ndarray, target: Path | None) -> None:
    import polars as pl

    frame = pl.DataFrame({"label": labels})
    if target is None:
        sys.stdout.write(frame.write_csv())
        sys.stdout.flush()
    else:
        with _replacing(target) as file:
            frame.write_csv(file)


def new_axes() -> Any:
    """Return axes that need no display. Called before the work, it finds a missing extra early."""
    import matplotlib.figure

    return matplotlib.figure.Figure(figsize=(6.4, 4.8), layout="constrained").subplots()


def save_picture(axes: Any, target: Path) -> None:
    with _replacing(target) as file:
        axes.figure.savefig(file, format=target.suffix[1:].lower(), dpi=110)
