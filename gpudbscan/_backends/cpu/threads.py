"""The threads of this process, and sharing array work among them."""

import atexit
import functools
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from ..forks import imported
from .pool import Job, Pool

POOL_SIZE = max(os.cpu_count() or 1, 2)
#: A thread's pieces grow while they take less than this long, up to this many grains.
_PIECE_SECONDS, _MOST_GRAINS = 1e-3, 64


@functools.cache
def usable_cores() -> int:
    """Return the cores that this process may use, given its affinity and container quota."""
    return int(imported("joblib").cpu_count())


class _PerThread(threading.local):
    """What each thread keeps for itself."""

    def __init__(self) -> None:
        #: Whether the thread is inside a piece of work that other threads share.
        self.is_one_of_several = False
        #: The `Crew`s that it is not using just now, by their number of seats.
        self.crews: dict[int, Any] = {}


class _Process:
    """What all calls in a process share. Threads do not survive a fork, so a child starts anew."""

    def __init__(self) -> None:
        self.pool = Pool(POOL_SIZE)
        self.per_thread = _PerThread()


_process = _Process()
# A thread must not be inside compiled code while the interpreter is taken down.
atexit.register(lambda: _process.pool.close())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=functools.partial(_Process.__init__, _process))


def own() -> _PerThread:
    """Return the calling thread's own state."""
    return _process.per_thread


def submit(function: Callable[[], None]) -> Job:
    """Ask the pool to make a call. Nothing may depend on its doing so."""
    return _process.pool.submit(function)


def share_out(piece: Callable[[int, int], None], count: int, workers: int, grain: int) -> None:
    """Call `piece(start, stop)`, on up to `workers` threads, until `count` items are done.

    This is for array work; kernels go to a `Crew`. A thread is worth starting for `grain` items,
    and takes at least so many at a time. Work shared out inside a piece stays on its thread.
    """
    lock, taken, state = threading.Lock(), 0, own()
    nested = state.is_one_of_several
    threads = 1 if nested else max(min(workers, -(-count // grain)), 1)
    grain = min(grain, -(-count // threads))

    def work() -> None:
        nonlocal taken
        state.is_one_of_several, size = nested or threads > 1, grain
        try:
            while True:
                with lock:
                    start = taken
                    # Pieces shrink towards the end, so that the threads finish together.
                    share = min(size, max((count - start) // (2 * threads), grain))
                    taken = stop = min(start + share, count)
                if start == stop:
                    return
                began = time.perf_counter()
                piece(start, stop)
                quick = time.perf_counter() - began < _PIECE_SECONDS
                size = max(min(4 * size, _MOST_GRAINS * grain) if quick else size // 2, grain)
        finally:
            with lock:
                taken = count  # After an error or Ctrl-C the other threads stop too.
            state.is_one_of_several = nested

    if threads > 1:
        for crew in state.crews.values():
            crew.dismiss()
    helpers = [submit(work) for _ in range(threads - 1)]
    work()
    for helper in helpers:
        helper.finish()
