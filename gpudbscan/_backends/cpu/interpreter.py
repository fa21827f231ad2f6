"""Running a kernel as the plain Python that it is, so that a debugger can step into it."""

from collections.abc import Callable

import numpy as np


class _Integers(np.ndarray):
    """A flat array whose elements are read as Python's own integers, which never overflow."""

    __getitem__ = np.ndarray.item  # type: ignore[assignment]


def _as_kernels_see(value: object) -> object:
    """Convert an argument, so that Python computes with it what compiled code would.

    Arrays become flat. Floats become NumPy's, which divide by zero and overflow as the
    processor's do.
    """
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("kernels take C-contiguous arrays")
        flat = np.asarray(value).reshape(-1)
        return flat if flat.dtype.kind == "f" else flat.view(_Integers)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_as_kernels_see, value))
    if isinstance(value, np.integer):
        return int(value)
    return np.float64(value) if type(value) is float else value


def interpret(kernel: Callable[..., None], count: int, arguments: tuple[object, ...]) -> None:
    """Run a kernel's items in order."""
    plain = [_as_kernels_see(argument) for argument in arguments]
    with np.errstate(all="ignore"):
        for item in range(count):
            kernel(item, *plain)
