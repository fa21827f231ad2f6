"""What every public function and method that takes data does around its own work."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from gpudbscan import _backends

from .docstrings import with_shared_parameters

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def entry_point(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Complete a function's docstring, and run it on the GPU that holds its input, if one does.

    CuPy works on the current device, whichever device an array is on. So the code below an entry
    point needs `device_of` only for arrays that may be on another, such as a fitted model's. It
    gets a single number on the host, also where CuPy computed it.
    """

    @with_shared_parameters
    @functools.wraps(function)
    def on_device_of_input(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        for given in (*args, *kwargs.values()):
            given = given[0] if isinstance(given, list | tuple) and given else given
            if _backends.on_device(given):
                with _backends.device_of(given):
                    plain = _backends.number_on_host
                    named = {name: plain(value) for name, value in kwargs.items()}
                    return function(*map(plain, args), **named)
        return function(*args, **kwargs)

    return on_device_of_input
