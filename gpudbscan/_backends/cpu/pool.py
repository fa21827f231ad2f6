"""A pool of threads that survives Ctrl-C.

That of `concurrent.futures` takes its locks in Python code. An interrupt can leave one held, and
a thread of the pool then waits for it for ever. The caller here only uses built-in operations.
"""

import contextlib
import threading
from collections.abc import Callable
from queue import SimpleQueue


class Job:
    """A call that a thread of the pool makes, unless it is called off first."""

    def __init__(self, function: Callable[[], None]) -> None:
        self.is_done = False
        self._function: Callable[[], None] | None = function
        self._error: BaseException | None = None
        #: Whoever takes the first lock runs the job or calls it off, and then frees the second.
        self._claim, self._unfinished = threading.Lock(), threading.Lock()
        self._unfinished.acquire()

    def settle(self, run: bool) -> None:
        """Run the job or call it off, unless another thread has begun to."""
        if self._claim.acquire(blocking=False):
            if run and self._function is not None:
                try:
                    self._function()
                except BaseException as error:
                    self._error = error
            self._function, self.is_done = None, True
            self._unfinished.release()

    def finish(self) -> BaseException | None:
        """Call the job off if it has not started. Otherwise wait for it, and return its error."""
        self.settle(run=False)
        with self._unfinished:
            return self._error


class Pool:
    """Starts threads as they are needed, up to a limit. A job may find none, and never start."""

    def __init__(self, size: int) -> None:
        self.size, self._jobs = size, SimpleQueue[Job | None]()
        self._threads: list[threading.Thread] = []
        #: An entry for each thread that waits for a job.
        self._idle: list[None] = []

    def submit(self, function: Callable[[], None]) -> Job:
        job = Job(function)
        try:
            self._idle.pop()
        except IndexError:
            self._add_thread()
        if self._threads:
            self._jobs.put(job)
        else:
            job.settle(run=False)
        return job

    def close(self) -> None:
        """End the threads, once they have done the jobs so far."""
        threads, self._threads, self.size = self._threads, [], 0
        for _ in threads:
            self._jobs.put(None)
        for thread in threads:
            thread.join()

    def _add_thread(self) -> None:
        if len(self._threads) < self.size:
            with contextlib.suppress(RuntimeError):  # The system has no thread to spare.
                thread = threading.Thread(target=self._serve, name="gpudbscan", daemon=True)
                thread.start()
                self._threads.append(thread)

    def _serve(self) -> None:
        while (job := self._jobs.get()) is not None:
            job.settle(run=True)
            self._idle.append(None)
