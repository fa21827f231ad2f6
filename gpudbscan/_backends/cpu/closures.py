"""Binding a compiled function to its arguments. Built-in, cached and new code all come this way.

A *closure* is an array of words: the address of machine code, and then the arguments. It is called
with two more integers, from Python or from other compiled code, and returns a float. So a kernel
can call code that was compiled apart from it, and one launch can be handed to several threads.
"""

import ctypes
import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from ..forks import imported
from ..language import CLOSURE_WORDS
from .arguments import breadth_first, c_interface, describe, unpack

#: It gives the context in which code is compiled, as `Backend.compiling` does.
Compiling = Callable[[], AbstractContextManager[None]]
Words = ctypes.c_int64 * CLOSURE_WORDS
_WITHOUT_GIL = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_WITH_GIL = ctypes.PYFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p, ctypes.py_object)


class _Code(NamedTuple):
    address: int
    call: Callable[..., float]
    #: It keeps alive the classes and functions whose addresses went into the signature.
    description: list[object]


_by_signature: dict[int, _Code] = {}
_unpack: Callable[[object, object], float] | None = None


class Closure:
    """`closure(first, second)` runs `function(first, second, *arguments)`, without the GIL."""

    __slots__ = ("_arguments", "_call", "words")

    def __init__(
        self, compiling: Compiling, function: Callable[..., object], *arguments: object
    ) -> None:
        self._arguments = (function, *arguments)  # The words point into these.
        self.words = words = Words()
        (_unpack or _load_unpack(compiling))(words, self._arguments)
        if (code := _by_signature.get(words[0])) is None:
            code = _by_signature[words[0]] = _find(self._arguments, compiling)
        words[0], self._call = code.address, code.call

    def __call__(self, first: int, second: int) -> float:
        return self._call(self.words, first, second)


def _load_unpack(compiling: Compiling) -> Callable[[object, object], float]:
    """Fill by hand the closure of the function that fills all others."""
    global _unpack
    arguments = unpack, c_interface()
    words = Words(*(value if isinstance(value, int) else 0 for value in breadth_first(arguments)))
    _unpack = functools.partial(_WITH_GIL(_find(arguments, compiling).address), words)
    return _unpack


def _find(arguments: tuple[object, ...], compiling: Compiling) -> _Code:
    description = describe(arguments)
    address = imported("._backends.cpu.loading").address_of(description, compiling)
    return _Code(address, _WITHOUT_GIL(address), description)
