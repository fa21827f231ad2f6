"""Finding machine code: built into the package, in the user's cache, or else by compiling it.

The first two hold a folder for each version of the source and level of instructions, with a file
for each variant of a kernel. A file starts with a checksum, so one that is damaged, or that another
process is just writing, counts as missing.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import sys
from pathlib import Path
from types import FunctionType

from .. import sources
from ..contract import Backend
from ..forks import imported, no_fork
from . import processor

BUILT_IN = Path(sources.PACKAGE, "_kernels")
#: Several environments may share the cache, so it keeps this many of the latest folders.
_MOST_FOLDERS = 12
_CHECKSUM_BYTES = 32
_KERNEL_MODULES = tuple(f"gpudbscan.{layer}." for layer in sources.KERNEL_LAYERS)
#: The code that this process has loaded, by name.
_addresses: dict[str, int] = {}


def address_of(backend: Backend, description: list[object]) -> int:
    """Return the address of the code for a function and arguments that `describe` has described."""
    text = _lasting_text(description)
    title = [entry.__name__ for entry in description if isinstance(entry, FunctionType)][-1]
    with no_fork:
        digest = hashlib.sha256(text.encode()).hexdigest()[:20] if text else len(_addresses)
        if (name := f"{title.strip('_')}_{digest}") not in _addresses:
            object_file = read(name) if text else None
            if object_file is None:
                with backend.compiling():
                    compiler = imported("._backends.cpu.compiler")
                    object_file = compiler.compile_closure(name, description)
                if text:
                    write(name, object_file)
            _addresses[name] = processor.load(object_file, name)
        return _addresses[name]


def _lasting_text(description: list[object]) -> str | None:
    """Return a description as text that means the same in any process, or None if there is none.

    The source's fingerprint vouches only for functions and records that the kernel layers name.
    """
    parts = []
    for entry in description:
        subject, length = entry if isinstance(entry, tuple) else (entry, None)
        if isinstance(subject, type | FunctionType) and subject is not tuple:
            module, name = subject.__module__, subject.__name__
            is_ours = module.startswith(_KERNEL_MODULES)
            if not is_ours or getattr(sys.modules[module], name, None) is not subject:
                return None
            subject = f"{module}.{name}"
        parts.append((subject, length))
    return repr(parts)


def _folder_name(level: str) -> str:
    return f"gpudbscan-{sources.FINGERPRINT[:16]}-{sys.platform}-{processor.ARCHITECTURE}-{level}"


@functools.cache
def usual_level() -> str:
    """Return the level of the built-in kernels if this processor can run any, or else its best."""
    with no_fork:  # Any call into LLVM holds its lock.
        levels = processor.levels()
    built = (level for level in levels if os.path.isdir(BUILT_IN / _folder_name(level)))
    return next(built, levels[0])


def built_in_folder() -> Path | None:
    """Return the folder of built-in kernels, if there is one that this processor can run."""
    return folder if os.path.isdir(folder := BUILT_IN / _folder_name(usual_level())) else None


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
                versions = folder.parent.glob(f"gpudbscan-{'[0-9a-f]' * 16}-*")
                for old in sorted(versions, key=os.path.getmtime)[:-_MOST_FOLDERS]:
                    shutil.rmtree(old)
