"""The words that go to standard error."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import SupportsInt


def say(line: str) -> None:
    """Print a line. Control characters from a file are escaped, so the terminal ignores them."""
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), file=sys.stderr)


@contextlib.contextmanager
def blaming(file: Path) -> Iterator[None]:
    """Put the name of the faulty file into an error."""
    try:
        yield
    except ValueError as error:
        if str(file) in str(error):
            raise
        raise ValueError(f"{file}: {error}") from error


def counted(count: SupportsInt, noun: str) -> str:
    """Return words such as "1 row" or "1,200 rows"."""
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 12) -> str:
    """Return words such as "a, b and 7 more"."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:60] for name in names[:most]) + more
