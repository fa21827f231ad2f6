"""The source files of the kernels, as they were at import.

By the first fit, an upgrade may have replaced the files that this process has loaded.
"""

import hashlib
import inspect
import os
import textwrap
from collections.abc import Callable

#: The layers that may hold kernels. They import nothing from the others.
KERNEL_LAYERS = ("_backends", "_metrics", "_search", "_algorithm")
PACKAGE = os.path.dirname(os.path.dirname(__file__))


def _read_modules() -> dict[str, bytes]:
    texts = {}
    for layer in KERNEL_LAYERS:
        for folder, folders, files in os.walk(os.path.join(PACKAGE, layer)):
            folders[:] = sorted(set(folders) - {"__pycache__"})
            for name in sorted(files):
                if name.endswith(".py") and not name.startswith("."):
                    with open(os.path.join(folder, name), "rb", buffering=0) as file:
                        # Git on Windows checks files out with other line ends.
                        texts[file.name] = file.read().replace(b"\r\n", b"\n")
    return texts


_AT_IMPORT = _read_modules()
#: Names the compiled kernels on disk.
FINGERPRINT = hashlib.sha256(b"".join(_AT_IMPORT.values())).hexdigest()


def are_unchanged() -> bool:
    """Tell whether all modules so far were imported from the files that `FINGERPRINT` names.

    A package inside a zip file has no such files, so all its versions have one fingerprint.
    """
    return bool(_AT_IMPORT) and _read_modules() == _AT_IMPORT


def source_of(function: Callable[..., object]) -> str:
    """Return the text that a function was made from, without its indentation."""
    code = function.__code__
    if code.co_filename not in _AT_IMPORT:
        return textwrap.dedent(inspect.getsource(function))
    lines = _AT_IMPORT[code.co_filename].decode().splitlines(keepends=True)
    return textwrap.dedent("".join(inspect.getblock(lines[code.co_firstlineno - 1 :])))
