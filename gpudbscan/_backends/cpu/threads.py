"""Sharing a range of items between the calling thread and a pool that all calls use."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from ..forks import imported

#: A thread's pieces grow while they take less than this long, up to this many grains.
_PIECE_SECONDS, _MOST_GRAINS = 1e-3, 64


@functools.cache
def usable_cores() -> int:
    """Return the cores that this process may use, given its affinity and container quota."""
    return int(imported("joblib").cpu_count())


class _Process:
    """What all calls in a process share. Threads do not survive a fork, so a child starts anew."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(max(os.cpu_count() or 1, 2), "gpudbscan")
        self.per_thread = threading.local()


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=functools.partial(_Process.__init__, _process))


def is_one_of_several() -> bool:
    """Tell whether this thread is inside a piece of work that other threads share."""
    return getattr(_process.per_thread, "is_one_of_several", False)


def share_out(
    piece: Callable[[int, int], None], count: int, workers: int, grain: int, smallest: int = 0
) -> None:
    """Call `piece(start, stop)`, on up to `workers` threads, until `count` items are done.

    A thread is worth starting for `grain` items, and first takes that many, or else `smallest`.
    While pieces prove quick it takes more at a time, since each return to Python contends for the
    GIL. Work that is shared out inside a piece stays on its thread.
    """
    lock, taken, nested = threading.Lock(), 0, is_one_of_several()
    threads = 1 if nested else max(min(workers, -(-count // grain)), 1)
    grain = min(grain, -(-count // threads))
    smallest, per_thread = smallest or grain, _process.per_thread

    def work() -> None:
        nonlocal taken
        per_thread.is_one_of_several, size = nested or threads > 1, smallest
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
                size = max(min(4 * size, _MOST_GRAINS * grain) if quick else size // 2, smallest)
        finally:
            with lock:
                taken = count  # After an error or Ctrl-C the other threads stop too.
            per_thread.is_one_of_several = nested

    futures: list[Future[None]] = []
    with contextlib.suppress(RuntimeError):  # The pool closes when the main thread ends.
        futures.extend(_process.pool.submit(work) for _ in range(threads - 1))
    work()
    for future in futures:
        if not future.cancel():
            future.result()
