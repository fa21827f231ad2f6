"""Machine code on disk: the kernels that were built into the package, and the user's cache.

Both hold a folder for each version of the source and level of instructions, with a file for each
variant of a kernel. A file starts with a checksum, so one that is damaged, or that another process
is just writing, counts as missing.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import sys
from pathlib import Path

from .. import sources
from . import processor

BUILT_IN = Path(sources.PACKAGE, "_kernels")
#: Several environments may share the cache, so it keeps this many of the latest folders.
_MOST_FOLDERS = 12
_CHECKSUM_BYTES = 32


def _folder_name(level: str) -> str:
    return f"gpudbscan-{sources.FINGERPRINT[:16]}-{sys.platform}-{processor.ARCHITECTURE}-{level}"


@functools.cache
def built_in_folder() -> Path | None:
    """Return the folder of built-in kernels, if there is one that this processor can run."""
    folders = (BUILT_IN / _folder_name(level) for level in processor.levels())
    return next(filter(os.path.isdir, folders), None)


def own_folder() -> Path | None:
    """Return the folder for the kernels that this process compiles, or None without a home."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.cache"
    root = os.environ.get("GPUDBSCAN_CACHE_DIR") or os.path.join(caches, "gpudbscan")
    if (root := os.path.expanduser(root)).startswith("~"):
        return None
    return Path(root, _folder_name(processor.levels()[0]))


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def read(name: str) -> bytes | None:
    """Return a kernel's object file, or None if there is no sound one."""
    for folder in filter(None, (built_in_folder(), own_folder())):
        with contextlib.suppress(OSError):
            stored = (folder / name).read_bytes()
            if stored[:_CHECKSUM_BYTES] == _checksum(name, code := stored[_CHECKSUM_BYTES:]):
                return code
    return None


def write(name: str, code: bytes) -> None:
    """Keep an object file for later processes. Without a writable folder, each compiles anew."""
    folder = own_folder()
    with contextlib.suppress(OSError):
        # After an upgrade, modules that were imported late may be of the new version.
        if folder is not None and sources.are_unchanged():
            is_new = not folder.is_dir()
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(_checksum(name, code) + code)
            if is_new:
                _prune(folder.parent)


def _prune(root: Path) -> None:
    folders = sorted(root.glob(f"gpudbscan-{'[0-9a-f]' * 16}-*"), key=os.path.getmtime)
    for folder in folders[:-_MOST_FOLDERS]:
        shutil.rmtree(folder)
