"""The pool of threads that all calls share, and sharing array work among them.

The pool of `concurrent.futures` takes its locks in Python code. Ctrl-C can leave one held, and a
thread of the pool then waits for it for ever. The caller here only uses built-in operations.
"""

import atexit
import contextlib
import contextvars
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from queue import SimpleQueue

from ..contract import Result, Task
from ..forks import at_fork

#: Whether this is inside a task of `share_out`, whose own work then stays on its thread.
is_shared = contextvars.ContextVar("is_shared", default=False)


class Job:
    """A call that another thread makes, unless it is called off first."""

    def __init__(self, function: Callable[[], object]) -> None:
        #: It is None once the call has been made or called off.
        self.function: Callable[[], object] | None = function
        self._error: BaseException | None = None
        self._running = threading.Lock()

    def run(self) -> None:
        with self._running:
            try:
                if function := self.function:
                    function()
            except BaseException as error:
                self._error = error
            self.function = None

    def finish(self) -> BaseException | None:
        """Call the job off if it has not started. Otherwise wait for it, and return its error."""
        self.function = None
        with self._running:
            return self._error


def _start(function: Callable[[], None]) -> threading.Thread | None:
    """Run a function on a new thread, unless the system has none to spare."""
    with contextlib.suppress(RuntimeError):
        (thread := threading.Thread(target=function, name="gpudbscan", daemon=True)).start()
        return thread
    return None


def uninterrupted(function: Callable[[], Result]) -> Result:
    """Make a call that Ctrl-C must not cut short. It only ever strikes the main thread."""
    results = []
    job = Job(lambda: results.append(function()))
    try:
        if thread := _start(job.run):
            thread.join()
        job.run()
    finally:
        error = job.finish()
    if error is not None:
        raise error
    return results[0]


class _Pool:
    """Starts threads as they are needed, up to a limit."""

    def __init__(self) -> None:
        self.size, self._jobs = max(os.cpu_count() or 1, 2), SimpleQueue[Job | None]()
        self._threads: list[threading.Thread] = []
        #: An entry for each thread that waits for a job.
        self._idle: list[None] = []

    def submit(self, function: Callable[[], object]) -> Job:
        """Ask for a call. Nothing may depend on it, since it may never find a thread."""
        try:
            self._idle.pop()
        except IndexError:
            if len(self._threads) < self.size and (thread := _start(self._serve)):
                self._threads.append(thread)
        job = Job(function)
        if self._threads:
            self._jobs.put(job)
        return job

    def close(self) -> None:
        """End the threads, once they have done the jobs so far."""
        threads, self._threads, self.size = self._threads, [], 0
        for _ in threads:
            self._jobs.put(None)
        for thread in threads:
            thread.join()

    def _serve(self) -> None:
        while job := self._jobs.get():
            job.run()
            self._idle.append(None)


pool = _Pool()
# A thread must not be inside compiled code while the interpreter is taken down.
atexit.register(pool.close)
at_fork(after_in_child=functools.partial(_Pool.__init__, pool))  # No thread survives a fork.


def share_out(function: Callable[[Task], object], tasks: Sequence[Task], workers: int) -> None:
    """Call a function for each task, on up to `workers` threads. None works on after a return."""
    if workers == 1 or len(tasks) <= 1 or is_shared.get():
        for task in tasks:
            function(task)
        return
    waiting = deque(tasks)

    def work() -> None:
        is_shared.set(True)
        try:
            while True:
                try:
                    task = waiting.popleft()
                except IndexError:
                    return
                function(task)
        finally:
            waiting.clear()  # After an error or Ctrl-C the other threads stop too.

    # The caller's context holds its thresholds and NumPy's error state.
    own, *others = (contextvars.copy_context() for _ in tasks[:workers])
    helpers = [pool.submit(functools.partial(context.run, work)) for context in others]
    try:
        own.run(work)
    finally:
        errors = [helper.finish() for helper in helpers]
    for error in filter(None, errors):
        raise error
