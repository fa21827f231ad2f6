"""Holding BLAS to one thread while fits run, and giving back the threads that it had."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..forks import imported, no_fork

if TYPE_CHECKING:
    from threadpoolctl import LibController, ThreadpoolController

#: A number of threads for each of some BLAS libraries.
_Counts = dict["LibController", int]


@functools.cache
def _controller() -> "ThreadpoolController":
    """Return the handle on the BLAS libraries of this process. Finding them is slow."""
    with no_fork:
        return imported("threadpoolctl").ThreadpoolController().select(user_api="blas")


def _set_threads(counts: _Counts) -> None:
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
        self.lock = threading.RLock()
        #: The counts that each holder has lowered, and all that were since there was none.
        self.holders: dict[object, _Counts] = {}
        self.lowered: _Counts = {}

    def lower(self, holder: object) -> None:
        libraries = _controller().lib_controllers
        with self.lock:
            own = {library: n for library in libraries if (n := library.num_threads or 1) > 1}
            self.holders[holder] = own
            self.lowered |= own
            _set_threads(dict.fromkeys(own, 1))

    def restore(self, holder: object) -> None:
        """Undo `lower`, or whatever an interrupted call of either has left."""
        with self.lock:
            if holder in self.holders:
                if len(self.holders) == 1:
                    _set_threads(self.lowered | self.holders[holder])
                    self.lowered = {}
                else:
                    _set_threads(self.holders[holder])
                del self.holders[holder]

    def start_anew(self) -> None:
        """Restore the counts in a forked child, where the threads that held them do not exist."""
        if self.lowered:
            _set_threads(self.lowered)
        self.lock, self.holders, self.lowered = threading.RLock(), {}, {}


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.start_anew)


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on the calling thread, since its own threads would spin beside a fit's."""
    holder = object()
    try:
        try:
            _limit.lower(holder)
            # The products of Apple's Accelerate raise these flags without cause.
            with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
                yield
        finally:
            _limit.restore(holder)
    finally:
        _limit.restore(holder)  # Ctrl-C may have cut the first call short.
