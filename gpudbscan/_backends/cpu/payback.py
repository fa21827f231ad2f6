"""Doing without compiled kernels until they would have paid for themselves.

The process keeps an account of the time that it has spent the slow way, for each kernel and for
each kind of search. Once that reaches the price of compiling, it compiles. So it never spends much
more than twice what it would have, had it known from the start how many calls were to come.
Threads may lose each other's entries, which only delays that moment.
"""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from ..forks import imported
from .interpreter import interpret, largest_array

#: About how many seconds it takes to start Numba, and then to compile one kernel, or all the
#: kernels of one kind of search.
_START_PRICE, _KERNEL_PRICE, _SEARCH_PRICE = 0.3, 0.05, 1.2
#: So many searches of one kind are a loop, which is likely to go on.
_MOST_SEARCHES = 200
#: An item cannot be stopped halfway, and may read all of an array. So kernels are interpreted only
#: on arrays of at most this size, in all and for each item.
_MOST_VALUES, _MOST_VALUES_PER_ITEM = 1 << 20, 1 << 15

_kernel_seconds: dict[Any, float] = defaultdict(float)
_search_seconds: dict[Hashable, float] = defaultdict(float)
_searches: Counter[Hashable] = Counter()
_compiled_searches: set[Hashable] = set()


def compiler() -> Any:
    """Return the module that compiles kernels. The first call starts Numba."""
    return imported("._backends.cpu.compiler")


def _start_price() -> float:
    """Return the seconds that starting Numba would still take."""
    return 0.0 if f"{__package__}.compiler" in sys.modules else _START_PRICE


def interpret_while_quicker(
    kernel: Callable[..., None], count: int, arguments: tuple[Any, ...]
) -> int:
    """Interpret a kernel until compiling it looks quicker. Return the number of items done."""
    if largest_array(arguments) > min(_MOST_VALUES, _MOST_VALUES_PER_ITEM * max(count, 1)):
        return 0
    # Any kernel would start Numba, so all of them pay towards that.
    unpaid = max(_start_price() - sum([*_kernel_seconds.values()]), 0)
    allowed = unpaid + _KERNEL_PRICE - _kernel_seconds[kernel]
    began, spent, done = time.perf_counter(), 0.0, 0
    for done in interpret(kernel, count, arguments):
        spent = time.perf_counter() - began
        # The first few items say little about the rest.
        if spent > allowed / 8 and spent * count / done > allowed:
            break
    # Having paid for one compiled variant, a kernel starts to save for its next.
    _kernel_seconds[kernel] = _kernel_seconds[kernel] + spent if done == count else 0.0
    return done


def postpones(kind: Hashable, seconds: float) -> bool:
    """Tell whether to spend some seconds on a search without the compiled kernels of its kind."""
    if kind in _compiled_searches:
        return False
    _searches[kind] += 1
    _search_seconds[kind] += seconds
    spent, start = _search_seconds[kind], _start_price()
    paid = spent > start + _SEARCH_PRICE or _searches[kind] > _MOST_SEARCHES
    # Kernels that an earlier process has left in the cache cost only the start of Numba.
    if not paid and not (spent > start and compiler().cache.holds_search(kind)):
        if seconds > _SEARCH_PRICE / 3:  # A script that is run again had better fill the cache.
            compiler().cache.note_search(kind)
        return True
    _compiled_searches.add(kind)
    compiler().cache.note_search(kind)
    return False
