"""Where results go: labels and pictures to files, and words to standard error."""

import contextlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

_NOT_CSV = (".parquet", ".npy", ".npz", ".gz", ".xlsx", ".json")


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
    if labels and labels.suffix.lower() in _NOT_CSV:
        raise ValueError(f"the labels are written as CSV, so -o cannot end in {labels.suffix}")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot must end in .png, .svg or .pdf, which {plot} does not")
    if labels and plot and os.path.realpath(labels) == os.path.realpath(plot):
        raise ValueError("-o and --plot name the same file")
    for target in filter(None, (labels, plot)):
        if target.is_dir():
            raise ValueError(f"{target} is a folder; name a file to write")
        if not target.parent.is_dir():
            raise ValueError(f"cannot write {target}: there is no folder {target.parent}")
        if target.is_file() and any(target.samefile(source) for source in inputs if source):
            raise ValueError(f"{target} is an input; name another file to write")


@contextlib.contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the target's place once it is complete."""
    if target.exists() and not target.is_file():  # A pipe or a device has to stay one.
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    draft = target.with_name(f".gpudbscan-{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)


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
