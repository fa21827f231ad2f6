"""Replacing a file only by a complete one."""

import contextlib
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

#: The signals that end a process without running its `finally` blocks. Windows has no SIGHUP.
_FATAL = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the target's place once it is complete, and is otherwise removed."""
    if target.exists() and not target.is_file():  # A pipe or a device has to stay one.
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    draft = target.with_name(f".gpudbscan-{os.urandom(4).hex()}")
    try:
        with _removed_afterwards(draft):
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
            draft.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {target}: {error.strerror or error}") from error


@contextlib.contextmanager
def _removed_afterwards(draft: Path) -> Iterator[None]:
    """Remove a file, if it is still there, when the block ends or a signal ends the process."""

    def remove_and_end(number: int, frame: Any) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with contextlib.ExitStack() as undo:
        undo.callback(draft.unlink, missing_ok=True)
        for number in _FATAL if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, remove_and_end)
                undo.callback(signal.signal, number, signal.SIG_DFL)
        yield
