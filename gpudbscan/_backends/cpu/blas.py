"""Holding BLAS to one thread while fits run, and giving back the threads that it had.

A count of threads belongs to the process in some builds of BLAS and to the thread in others. So
each holder restores what it lowered, and the last one to leave restores everything once more:
scikit-learn may meanwhile have saved the lowered count and put that back.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..forks import at_fork, imported, no_fork

if TYPE_CHECKING:
    from threadpoolctl import LibController, ThreadpoolController

_Counts = dict["LibController", int]
#: The counts that each holder has lowered, and all that were lowered since there was no holder.
_holders: dict[object, _Counts] = {}
_lowered: _Counts = {}


@functools.cache
def _controller() -> "ThreadpoolController":
    """Return the handle on the BLAS libraries of this process. Finding them is slow."""
    return imported("threadpoolctl").ThreadpoolController().select(user_api="blas")


def _set_threads(counts: _Counts) -> None:
    # threadpoolctl lets only one thread control OpenBLAS, until that thread leaves a `with` block.
    # This block limits nothing, and is there to give the control up.
    with _controller().select(user_api=[]).limit():
        for library, count in counts.items():
            library.set_num_threads(count)


def _restore(*holders: object) -> None:
    """Undo what some holders did, or whatever an interrupt has left of that."""
    with no_fork:
        for holder in filter(_holders.__contains__, holders):
            if len(_holders) == 1:
                _set_threads(_lowered | _holders[holder])
                _lowered.clear()
            else:
                _set_threads(_holders[holder])
            del _holders[holder]


at_fork(after_in_child=lambda: _restore(*_holders))  # Their threads do not exist in the child.


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on the calling thread, since its own threads would spin beside a fit's."""
    holder = object()
    try:
        try:
            with no_fork:
                libraries = _controller().lib_controllers
                own = {library: n for library in libraries if (n := library.num_threads or 1) > 1}
                _holders[holder] = own
                _lowered.update(own)
                _set_threads(dict.fromkeys(own, 1))
            # The products of Apple's Accelerate raise these flags without cause.
            with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
                yield
        finally:
            _restore(holder)
    finally:
        _restore(holder)  # Ctrl-C may have cut the first call short.
