"""Compiled kernels on disk, in Numba's file format.

Numba's own cache would miss edits to called functions, can give two processes that write at once
each other's code, and reads no folder that it cannot write to, such as that of a container image.
Here each variant of a kernel has its own files, named after all that it depends on.
"""

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import IndexDataCacheFile
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.misc.appdirs import user_cache_dir

from .. import sources
from ..forks import no_fork


def folders() -> list[Path]:
    """Return the places of the cache. All are read, and the first that allows it is written."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR") or numba.config.CACHE_DIR:
        return [Path(chosen, "gpudbscan")]
    return [Path(__file__).with_name("__pycache__"), Path(user_cache_dir("gpudbscan", False))]


def _digest(*words: str) -> str:
    """Hash some words with all else that decides whether compiled code can be used here."""
    processor = cpu_target.target_context.codegen().magic_tuple()
    facts = sources.FINGERPRINT, sys.implementation.cache_tag, numba.__version__, processor, words
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


def name_of(kernel: Callable[..., None], signature: Any) -> str:
    """Return a name that only this variant of this kernel has."""
    digest = _digest(kernel.__module__, sources.source_of(kernel), *map(str, signature))
    return f"{kernel.__name__}_{digest}"


def load(name: str) -> Any:
    """Return a compiled kernel, or None if it is missing or damaged."""
    for folder in folders():
        with contextlib.suppress(Exception):  # Unpickling a damaged file can raise anything.
            if (stored := IndexDataCacheFile(folder, name, None).load(name)) is not None:
                return CompileResult._rebuild(cpu_target.target_context, *stored)
    return None


def _write(write: Callable[[Path], None]) -> None:
    """Write to the first folder that allows it. Without one, each process compiles anew."""
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            write(folder)
            return


def save(name: str, compiled: Any) -> None:
    """Store a compiled kernel, if any folder can be written to."""

    def write(folder: Path) -> None:
        files = IndexDataCacheFile(folder, name, None)
        files.flush()  # The index may be damaged.
        files.save(name, compiled._reduce())

    # After an upgrade, modules that were imported late may be of the new version.
    with contextlib.suppress(OSError):
        if sources.are_unchanged():
            _write(write)


def _marker(kind: Hashable) -> str:
    """Return the name of the empty file that `note_search` leaves for a kind of search."""
    with no_fork:
        return f"search_{_digest(repr(kind))}.compiled"


def note_search(kind: Hashable) -> None:
    """Tell later processes that the kernels for a kind of search are cached, or ought to be."""
    if not holds_search(kind):
        _write(lambda folder: (folder / _marker(kind)).touch())


@functools.cache
def holds_search(kind: Hashable) -> bool:
    """Tell whether, when first asked, an earlier process had noted a kind of search."""
    return any(os.path.exists(folder / _marker(kind)) for folder in folders())
