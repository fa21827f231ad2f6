"""Running a kernel as the plain Python that it is, which takes no compiler."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


class _Integers(np.ndarray):
    """A flat array whose elements are read as Python's own integers, which never overflow."""

    __getitem__ = np.ndarray.item  # type: ignore[assignment]


def _as_kernels_see(value: Any) -> Any:
    """Convert an argument, so that Python computes with it what compiled code would.

    Arrays become flat, and constants integers. Floats become NumPy's, which divide by zero and
    overflow as the processor's do.
    """
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("kernels take C-contiguous arrays")
        flat = np.asarray(value).reshape(-1)
        return flat if flat.dtype.kind == "f" else flat.view(_Integers)
    if type(value) is tuple:
        return len(value)
    if isinstance(value, tuple):
        return type(value)(*map(_as_kernels_see, value))
    if isinstance(value, np.integer):
        return int(value)
    return np.float64(value) if type(value) is float else value


def largest_array(arguments: tuple[Any, ...]) -> int:
    """Return the size of the largest array among some arguments, or in their records."""
    sizes = (
        largest_array(each) if isinstance(each, tuple) else getattr(each, "size", 0)
        for each in arguments
    )
    return max(sizes, default=0)


def interpret(kernel: Callable[..., None], count: int, arguments: tuple[Any, ...]) -> Iterator[int]:
    """Run a kernel's items in order, and now and then yield how many are done."""
    plain, done = [_as_kernels_see(argument) for argument in arguments], 0
    while done < count:
        stop = min(done + done // 4 + 1, count)
        with np.errstate(all="ignore"):
            for item in range(done, stop):
                kernel(item, *plain)
        yield (done := stop)
