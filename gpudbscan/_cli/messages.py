"""The words that go to standard error."""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import SupportsInt


def say(line: str) -> None:
    """Print a line. Control characters from a file are escaped, so the terminal ignores them."""
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), file=sys.stderr)


@contextlib.contextmanager
def blaming(*files: Path) -> Iterator[None]:
    """Put the name of the faulty file into an error.

    Among several files, that is the one whose number `dbscan_batch` gives, as in "set 3: ...".
    """
    try:
        yield
    except ValueError as error:
        cause, file = str(error), files[0]
        if numbered := re.match(r"set (\d+): ", cause):
            cause = cause[numbered.end() :]
        if len(files) > 1:
            if not numbered:
                raise
            file = files[int(numbered[1])]
        if str(file) in cause:
            raise
        raise ValueError(f"{file}: {cause}") from error


def counted(count: SupportsInt, noun: str) -> str:
    """Return words such as "1 row" or "1,200 rows"."""
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 12) -> str:
    """Return words such as "a, b and 7 more"."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
