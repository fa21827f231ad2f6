"""Holding BLAS to one thread while fits run, and giving back the threads that it had."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

from ..forks import imported, no_fork


@functools.cache
def _controller() -> Any:
    """Return the handle on the BLAS libraries of this process. Finding them is slow."""
    with no_fork:
        return imported("threadpoolctl").ThreadpoolController().select(user_api="blas")


def _set_threads(counts: dict[Any, int]) -> None:
    # threadpoolctl lets only one thread control OpenBLAS, until that thread leaves a `with` block.
    # This block limits nothing, and is there to give the control up.
    with _controller().select(user_api=[]).limit():
        for library, count in counts.items():
            library.set_num_threads(count)


class _Limit:
    """Lowers the thread counts on behalf of any number of threads at once.

    A count belongs to the process in some builds of BLAS and to the thread in others. So each
    thread restores what it lowered, and the last one to leave restores everything once more:
    scikit-learn may meanwhile have saved the lowered count and put that back.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.lowered: dict[Any, int] = {}

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        libraries, process = _controller().lib_controllers, os.getpid()
        with self.lock:
            own = {library: n for library in libraries if (n := library.num_threads or 1) > 1}
            self.holders += 1
            self.lowered |= own
            _set_threads(dict.fromkeys(own, 1))
        try:
            yield
        finally:
            if os.getpid() == process:
                self._release(own)

    def _release(self, own: dict[Any, int]) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                own, self.lowered = self.lowered | own, {}
            _set_threads(own)

    def start_anew(self) -> None:
        """Restore the counts in a forked child, where the threads that held them do not exist."""
        if self.lowered:
            _set_threads(self.lowered)
        self.lock, self.holders, self.lowered = threading.Lock(), 0, {}


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.start_anew)

#: A context that keeps BLAS on the calling thread: its own threads would spin beside a fit's.
serial_blas = _limit.held
