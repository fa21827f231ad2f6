"""Build C++ with g++, once for all processes, and load it."""

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import subprocess
from pathlib import Path

from . import settings

_HERE = Path(__file__).parent
_HEADER = (_HERE / "machine.hpp").read_text()
_COMMAND = (
    "g++ -std=c++17 -O3 -march=native -fwrapv -fno-math-errno -fno-strict-aliasing "
    "-ffp-contract=off -frounding-math -fno-trapping-math -shared -fPIC -w -x c++ -"
)


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _in_cache(folder, name):
    path = settings.cache.expanduser() / folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@contextlib.contextmanager
def alone_with(source):
    """Wait while another process compiles the same source, so as to find it in the cache."""
    with _in_cache("locks", _digest(source)[:3]).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@functools.cache
def library(source):
    path = _in_cache("interpreter", f"{_digest(_COMMAND + _HEADER + source)}.so")
    with alone_with(source):
        if not path.exists():
            unfinished = path.with_suffix(".part")
            command = [*_COMMAND.split(), f"-I{_HERE}", "-o", unfinished]
            built = subprocess.run(command, input=source, text=True, capture_output=True)
            if built.returncode:
                raise RuntimeError(f"g++ refused:\n{source}\n{built.stderr}")
            unfinished.replace(path)
    return ctypes.CDLL(str(path))


@functools.cache
def scheduler():
    return library((_HERE / "scheduler.cpp").read_text())
