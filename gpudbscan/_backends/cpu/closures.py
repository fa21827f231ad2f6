"""Binding a compiled function to its arguments. Built-in, cached and new code all come this way.

A *closure* is an array of words: the address of machine code, and then the arguments. It is called
with two more integers, from Python or from other compiled code, and returns a float. So a kernel
can call code that was compiled apart from it, and one launch can be handed to several threads.

Arguments are arrays, scalars, compile-time constants, and tuples and records of those. They are
numbered breadth first, and each has the word of that number in a closure: a scalar's bits, or the
address of an array's data. So one compiled kernel serves arrays of any shape, writable or not.

A launch may have a hundred arguments, and Python would take longer over them than a small kernel
runs. So `unpack` is compiled too. It reads the objects through the C interfaces of Python and
NumPy, and hashes their types into a *signature*. Only a new signature needs `describe`.
"""

import ctypes
import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType

import numpy as np

from ..contract import Backend
from ..forks import imported
from ..language import CLOSURE_WORDS, Constant, call_address, record, words_at
from .threads import uninterrupted

_DTYPES = {np.dtype(code): np.dtype(code).name for code in "?bhiqBHIQfd"}
#: A function and its arguments. They must outlive any closure that is made of them.
Bound = tuple[object, ...]
_Closure = ctypes.c_int64 * CLOSURE_WORDS
_WITHOUT_GIL = ctypes.CFUNCTYPE(ctypes.c_double, _Closure, ctypes.c_int64, ctypes.c_int64)
_WITH_GIL = ctypes.PYFUNCTYPE(ctypes.c_double, _Closure, _Closure, ctypes.py_object)
#: An address, the function that calls it, and the description of its arguments. That keeps alive
#: the classes and functions whose addresses went into the signature.
_Code = tuple[int, Callable[..., float], list[object]]
CACHE = "._backends.cpu.cache"
_by_signature: dict[int, _Code] = {}
_unpack: Callable[[object, object], float] | None = None


@dataclass(frozen=True)
class Kind:
    """The type of a value in a kernel: a scalar, so many lanes, or an array."""

    dtype: str
    lanes: int = 0
    is_array: bool = False

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    @property
    def is_signed(self) -> bool:
        return self.dtype.startswith("int")


def breadth_first(arguments: tuple[object, ...]) -> list[object]:
    """Return the tuple itself and all that it holds, in the order of their words."""
    values: list[object] = [arguments]
    for value in values:
        if isinstance(value, tuple):
            values.extend(value)
    if len(values) > CLOSURE_WORDS:
        raise ValueError("a kernel has too many arguments for a closure")
    return values


def describe(value: object) -> object:
    """Return what compiled code depends on in one word.

    That is a `Kind`, the value of a constant, or the class and the length of a tuple.
    """
    if isinstance(value, tuple):
        return type(value), len(value)
    if isinstance(value, Constant):
        return int(value)
    if value is None or isinstance(value, FunctionType):
        return value
    is_array, dtype = isinstance(value, np.ndarray), np.asarray(value).dtype
    if is_array and not np.asarray(value).flags.c_contiguous:
        raise TypeError("kernels take C-contiguous arrays")
    if dtype not in _DTYPES or not (is_array or isinstance(value, int | float | np.generic)):
        raise TypeError(f"kernels cannot take {type(value).__name__} of dtype {dtype}")
    if is_array:
        return Kind("uint8" if dtype.kind == "b" else _DTYPES[dtype], is_array=True)
    return Kind(_DTYPES[dtype])


@record
class CInterface:
    """The addresses of some functions and classes, which differ from process to process."""

    #: The size of the header of every object. Its last word is the object's class.
    header: int
    is_subclass: int
    tuple_item: int
    integer_value: int
    tuple_class: int
    array_class: int
    constant_class: int
    int_class: int
    float_class: int
    scalar_class: int

    def is_a(self, cls: int, base: int) -> bool:
        """The commonest classes have no other base, and need no call."""
        if (cls == self.int_class) | (cls == self.array_class) | (cls == self.float_class):
            return cls == base
        return call_address(self.is_subclass, cls, base) & 1 == 1


def c_interface() -> CInterface:
    names = "PyType_IsSubtype", "PyTuple_GetItem", "PyLong_AsLongLong"
    functions = (ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value for name in names)
    classes = tuple, np.ndarray, Constant, int, float, np.generic
    return CInterface(object.__basicsize__, *functions, *map(id, classes))  # type: ignore[arg-type]


#: The words after the header of an array, and after that of its dtype, as NumPy 2 lays them out.
_DATA, _DTYPE, _FLAGS = 0, 5, 6
_TYPE_CODES = 1
_C_CONTIGUOUS = 1


def _mixed(signature: int, word: int) -> int:
    """Hash one more word into 64 bits. Compiled products wrap around."""
    product = (signature ^ word) * 0x2545F4914F6CDD1D
    return (product ^ ((product >> 32) & 0xFFFFFFFF)) * 0x5851F42D4C957F2D


def unpack(closure_address: int, arguments_address: int, c: CInterface) -> None:
    """Fill a closure from a tuple of arguments, with the signature in word 0. It needs the GIL.

    The closure is also the queue of the search: a word holds its object until its turn comes.
    """
    closure = words_at(closure_address)
    closure[0] = arguments_address
    signature = 0
    word = 0
    end = 1
    while word < end:
        value = closure[word]
        fields = words_at(value + c.header)
        cls = fields[-1]
        if c.is_a(cls, c.tuple_class):
            length = fields[0]
            signature = _mixed(_mixed(signature, cls), length)
            for k in range(min(length, CLOSURE_WORDS - end)):
                closure[end] = call_address(c.tuple_item, value, k)
                end += 1
        elif c.is_a(cls, c.array_class):
            closure[word] = fields[_DATA]
            type_codes = words_at(fields[_DTYPE] + c.header)[_TYPE_CODES]
            signature = _mixed(_mixed(signature, type_codes), fields[_FLAGS] & _C_CONTIGUOUS)
        elif c.is_a(cls, c.int_class):
            closure[word] = call_address(c.integer_value, value, 0)
            known = closure[word] if cls == c.constant_class else 0
            signature = _mixed(_mixed(signature, cls), known)
        elif c.is_a(cls, c.float_class) or c.is_a(cls, c.scalar_class):
            closure[word] = fields[0]
            signature = _mixed(signature, cls)
        else:
            signature = _mixed(signature, value)
        word += 1
    closure[0] = signature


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
    address = uninterrupted(lambda: imported(CACHE).address_of(backend, description))
    return address, _WITHOUT_GIL(address), description
