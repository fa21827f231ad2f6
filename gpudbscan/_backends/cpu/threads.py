"""The threads of this process, and sharing array work among them."""

import atexit
import contextvars
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from ..forks import imported
from .pool import Job, Pool

if TYPE_CHECKING:
    from .crew import Crew

Task = TypeVar("Task")

POOL_SIZE = max(os.cpu_count() or 1, 2)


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
        self.crews: dict[int, Crew] = {}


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


def share_out(function: Callable[[Task], object], tasks: Sequence[Task], workers: int) -> None:
    """Call a function for each task, on up to `workers` threads. None works on after a return.

    This is for array work; kernels go to a `Crew`. Work shared out inside a task stays on its
    thread.
    """
    state, waiting = own(), deque(tasks)
    if workers == 1 or len(tasks) <= 1 or state.is_one_of_several:
        for task in tasks:
            function(task)
        return

    def work() -> None:
        try:
            state.is_one_of_several = True
            while True:
                try:
                    task = waiting.popleft()
                except IndexError:
                    return
                function(task)
        finally:
            state.is_one_of_several = False
            waiting.clear()  # After an error or Ctrl-C the other threads stop too.

    for crew in state.crews.values():
        crew.dismiss()
    # The caller's context holds its thresholds and NumPy's error state.
    contexts = (contextvars.copy_context() for _ in range(min(workers, len(tasks)) - 1))
    helpers = [submit(functools.partial(context.run, work)) for context in contexts]
    try:
        work()
    finally:
        errors = [helper.finish() for helper in helpers]
    for error in filter(None, errors):
        raise error
