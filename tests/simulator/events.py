"""What calls ask of the device: launches, waits, copies and compilations."""

import contextlib
import dataclasses
import sys
from pathlib import Path
from unittest import mock

import gpudbscan

from . import settings

_PACKAGE = Path(gpudbscan.__file__).parent.as_posix() + "/"
_watchers = []


@dataclasses.dataclass
class Event:
    #: "launch", "library" (a call of Thrust, CUB, cuBLAS or cuSPARSE), "wait", "compile", "upload",
    #: "download", "copy" (on the device) or "memset".
    kind: str
    name: str = ""
    #: The line of gpudbscan, above its backends, that caused it.
    line: str = ""
    bytes: int = 0
    seconds: float = 0.0
    #: The instructions of all threads of a launch, and of its busiest warp.
    work: int = 0
    longest_warp: int = 0


class Events(list):
    def of(self, *kinds):
        return [event for event in self if event.kind in kinds]

    def total(self, field, *kinds):
        return sum(getattr(event, field) for event in self.of(*kinds))

    launches = property(lambda self: len(self.of("launch")))
    waits = property(lambda self: len(self.of("wait")))
    uploads = property(lambda self: len(self.of("upload")))
    downloaded_bytes = property(lambda self: self.total("bytes", "download"))
    work = property(lambda self: self.total("work", "launch"))
    longest_warp = property(lambda self: max(event.longest_warp for event in self))


def _calling_line():
    frame = sys._getframe()
    while frame := frame.f_back:
        file = frame.f_code.co_filename
        if file.startswith(_PACKAGE) and "/_backends/" not in file:
            return f"{file.removeprefix(_PACKAGE)}:{frame.f_lineno}"
    return ""


def note(kind, name="", **details):
    for events in _watchers:
        events.append(Event(kind, name, _calling_line(), **details))


@contextlib.contextmanager
def watched():
    """Yield the `Events` of a block. Lanes keep in step meanwhile, as they mostly do on a card."""
    _watchers.append(Events())
    try:
        with mock.patch.object(settings, "drifting_one_in", 0):
            yield _watchers[-1]
    finally:
        _watchers.pop()


def events_of(function, *arguments, **keywords):
    """Call a function, and return its `Events`."""
    with watched() as events:
        function(*arguments, **keywords)
    return events
