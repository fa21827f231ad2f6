"""The words that go to standard error."""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import SupportsInt


def say(line: str) -> None:
    """Print a line of the summary. Control characters from a file must not drive the terminal."""
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), file=sys.stderr)


@contextlib.contextmanager
def about(*files: Path) -> Iterator[None]:
    """Name the file to blame in an error. Among several, `dbscan_batch` gives its number."""
    try:
        yield
    except ValueError as error:
        cause = str(error)
        if blamed := re.match(r"set (\d+): ", cause):
            files, cause = (
                (files[int(blamed[1])],) if len(files) > 1 else files,
                cause[blamed.end() :],
            )
        if len(files) > 1 or str(files[0]) in cause:
            raise
        raise ValueError(f"{files[0]}: {cause}") from error


def counted(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
