"""Binding a compiled function to its arguments. Built-in, cached and new code all come this way.

A *closure* is an array of words: the address of machine code, and then the arguments. It is called
with two more integers, from Python or from other compiled code, and returns a float. So a kernel
can call code that was compiled apart from it, and one launch can be handed to several threads.
"""

import ctypes
import functools
from collections.abc import Callable

from ..contract import Backend
from ..forks import imported
from ..language import CLOSURE_WORDS
from .arguments import breadth_first, c_interface, describe, unpack
from .threads import uninterrupted

#: A function and its arguments. They must outlive any closure that is made of them.
Bound = tuple[object, ...]
_Closure = ctypes.c_int64 * CLOSURE_WORDS
_WITHOUT_GIL = ctypes.CFUNCTYPE(ctypes.c_double, _Closure, ctypes.c_int64, ctypes.c_int64)
_WITH_GIL = ctypes.PYFUNCTYPE(ctypes.c_double, _Closure, _Closure, ctypes.py_object)
#: An address, the function that calls it, and the description of its arguments. That keeps alive
#: the classes and functions whose addresses went into the signature.
_Code = tuple[int, Callable[..., float], list[object]]
_CACHE = "._backends.cpu.cache"
_by_signature: dict[int, _Code] = {}
_unpack: Callable[[object, object], float] | None = None


def bind(backend: Backend, bound: Bound) -> tuple[Callable[..., float], ctypes.Array]:
    """Return `call` and a closure, for `function, *arguments = bound`.

    `call(closure, first, second)` runs `function(first, second, *arguments)`, without the GIL.
    """
    closure = _Closure()
    (_unpack or _load_unpack(backend))(closure, bound)
    if (code := _by_signature.get(closure[0])) is None:
        code = _by_signature[closure[0]] = _find(backend, bound)
    closure[0], call, _ = code
    return call, closure


def _load_unpack(backend: Backend) -> Callable[[object, object], float]:
    """Fill by hand the closure of the function that fills all others."""
    global _unpack
    bound = unpack, c_interface()
    closure = _Closure(*(value if isinstance(value, int) else 0 for value in breadth_first(bound)))
    _unpack = functools.partial(_WITH_GIL(_find(backend, bound)[0]), closure)
    return _unpack


def _find(backend: Backend, bound: Bound) -> _Code:
    description = [describe(value) for value in breadth_first(bound)]
    # Ctrl-C inside llvmlite can leave its lock held, or make it free an object twice.
    address = uninterrupted(lambda: imported(_CACHE).address_of(backend, description))
    return address, _WITHOUT_GIL(address), description
