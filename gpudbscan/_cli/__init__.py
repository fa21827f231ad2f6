"""The command line. It runs a module of `commands`, and turns any error into one line."""

import importlib
import os
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from .arguments import parser
from .messages import say

#: The extra that brings each optional library.
_EXTRAS = {
    **dict.fromkeys(("polars", "pyarrow"), "cli"),
    "matplotlib": "plot",
    **dict.fromkeys(("laspy", "lazrs", "plyfile", "pypcd4"), "clouds"),
    **dict.fromkeys(("pyogrio", "pyproj", "shapely"), "layers"),
    "python_calamine": "excel",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 1 for a failed `verify`, 2 for an error."""
    args = parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            return importlib.import_module(f".commands.{args.command}", __name__).run(args) or 0
    except ImportError as error:
        cause = str(error)
        if extra := _EXTRAS.get(error.name or ""):
            install = f'pip install ".[{extra}]"'
            cause = f"this needs {error.name}; in the gpudbscan clone, run: {install}"
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        # Windows words the same errors in its own way.
        named = error.filename and error.errno
        cause = f"{error.filename}: {os.strerror(error.errno or 0)}" if named else str(error)
    except (ValueError, RuntimeError, MemoryError) as error:
        cause = str(error).strip() or type(error).__name__
    except BaseException as error:  # A panic in Polars is no `Exception`.
        cause = f"{type(error).__name__}: {error}"
    first_line = _with_option_names(cause.partition("\n")[0], args)
    say(f"gpudbscan {args.command}: error: {first_line}")
    return 2


def _with_option_names(message: str, args: Namespace) -> str:
    """Turn the library's "The 'time_eps' parameter" into "--time-eps"."""
    match = re.search(r"The '(\w+)' parameter", message)
    if match is None or match[1] not in args:
        return message
    return message.replace(match[0], "--" + match[1].replace("_", "-"))
