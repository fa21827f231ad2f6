"""The command line. Each command is the `run` function of the module of its name."""

import atexit
import gc
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .arguments import parser
from .output import say

_EXTRAS = {"polars": "cli", "matplotlib": "plot"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 1 for a failed `verify`, 2 for an error."""
    if argv is None:
        _spare_the_collector()
    args = parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return importlib.import_module(f".{args.command}", __name__).run(args) or 0
    except ImportError as error:
        if error.name in _EXTRAS:
            install = f'pip install ".[{_EXTRAS[error.name]}]"'
            cause = f"this needs {error.name}; in the gpudbscan clone, run: {install}"
        else:
            cause = str(error)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except (ValueError, RuntimeError, MemoryError) as error:
        cause = str(error) or type(error).__name__
    say(f"gpudbscan {args.command}: error: {cause.splitlines()[0]}")
    return 2


def _spare_the_collector() -> None:
    """Keep it off the imported libraries: scanning them takes longer than a small job's work."""
    gc.freeze()
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    say(f"warning: {message}")
