"""The language that kernels are written in, once, for both compilers and for Python itself.

A *kernel* is a plain function of an item number, launched over a range of items. It may call other
functions in this language, the methods of `record` classes, the primitives below, `min`, `max`,
`abs`, `int` and the functions of `MATH`. It sees each array as a flat pointer, so it does its own
offset arithmetic: wrap a value read from an array in `int` first. Integers have 64 bits, except in
a kernel marked `small_integers`.

Both compilers must accept it, which rules out tuples, local arrays, recursion, keyword
arguments, closures, descending ranges and chained comparisons. A variable keeps the type of its
first value, and must have a value on every path to its use.

The primitives for *lanes* and *masks* are in `simd.py`, and those for *teams* in `teams.py`.

For a debugger the CPU can run kernels uncompiled, and the bodies of the primitives are what
they call. Lanes are then NumPy arrays, and integers are Python's, so no kernel may overflow them.
"""

import functools
import math
from collections import namedtuple
from collections.abc import Callable
from typing import TypeAlias, TypeVar, dataclass_transform

import numpy as np

#: A dense array of either backend. CuPy's has the interface of NumPy's, and no types of its own.
Array: TypeAlias = np.ndarray
Function = TypeVar("Function", bound=Callable[..., object])
Record = TypeVar("Record")
Class = TypeVar("Class", bound=type)


def _as_in_c(name: str) -> Callable[..., float]:
    """Return a function of `math` that gives NaN or infinity where C's does, and not an error."""

    @functools.wraps(function := getattr(math, name))
    def total(*arguments: float) -> float:
        try:
            return np.float64(function(*arguments))
        except (ValueError, OverflowError):
            with np.errstate(all="ignore"):
                return getattr(np, name)(*map(float, arguments))

    return total


INFINITY = math.inf
MATH = asin, cos, pow, sin, sqrt = tuple(map(_as_in_c, ("asin", "cos", "pow", "sin", "sqrt")))
#: `range`, for a loop that CUDA is not to unroll, which saves registers and compile time.
rolled_range = range
#: The length of the int64 array that holds a closure; see `call_closure`.
CLOSURE_WORDS = 256
#: What `small_integers` has marked.
SMALL_INTEGER_KERNELS: set[Callable[..., object]] = set()


def small_integers(kernel: Function) -> Function:
    """Let CUDA compile a kernel with 32-bit integers, for launches whose sizes allow it.

    The kernel's `int`s must be positions, offsets, counts or masks of at most 32 lanes. Such a mask
    can then be negative. Elements of int64 arrays, and `numpy.int64` arguments, keep 64 bits.
    """
    SMALL_INTEGER_KERNELS.add(kernel)
    return kernel


@dataclass_transform(frozen_default=True)
def record(cls: Class) -> Class:
    """Turn a class into a named tuple of kernel arguments.

    Kernels can call its methods, and are compiled anew for each class, so the call is free.
    A subclass of a record adds its own fields to those that it inherits.
    """
    names = dict.fromkeys([*getattr(cls, "_fields", ()), *cls.__annotations__])
    fields = namedtuple(cls.__name__, list(names))  # type: ignore[misc]
    notes = {"__module__": cls.__module__, "__doc__": cls.__doc__}
    return type(cls.__name__, (fields, cls), notes)  # type: ignore[return-value]


class Constant(int):
    """An argument that kernels see as a compile-time integer: each value gets its own code."""


def replaced(fields: Record, **changes: object) -> Record:
    """Return a copy of a record, with other values in some fields."""
    return fields._replace(**changes)  # type: ignore[attr-defined]


def double(value: float) -> float:
    """Convert to float64, keeping float32 subnormals."""
    return np.float64(value)


def cast_like(example: float, value: float) -> float:
    """Round a value to the floating-point type of another."""
    return type(example)(value)


def difference(a: float, b: float) -> float:
    """Return `a - b` as float64. Integers are subtracted exactly, then rounded."""
    return np.float64(a - b) if type(a) is type(b) is int else np.float64(a) - np.float64(b)


def compare_and_swap(array: Array, at: int, old: int, new: int) -> int:
    """Atomically replace an int32 if it equals `old`, and return what it was."""
    found = array[at]
    array[at] = new if found == old else found
    return found


def fetch_add(array: Array, at: int, value: int) -> int:
    """Atomically add to an int32, and return what it was."""
    found = array[at]
    array[at] = (found + value + 2**31) % 2**32 - 2**31
    return found


def fetch_min(array: Array, at: int, value: int) -> int:
    """Atomically lower an int32 to `value`, and return what it was."""
    found = array[at]
    array[at] = min(found, value)
    return found


def fence() -> None:
    """On the CPU only: let no thread see a later read or write happen before an earlier one."""


def call_closure(closure: Array, first: int, second: int) -> float:
    """Call what `Backend.closure` has bound. Unlike other calls, it is one code for all records."""
    raise NotImplementedError("only compiled code has an address")


def call_address(function: int, first: int, second: int) -> int:
    """On the CPU only: call a C function of up to two words, and return the word that it gives."""
    raise NotImplementedError("only compiled code has an address")


def words_at(address: int) -> Array:
    """On the CPU only: return the memory from an address on, as an int64 array."""
    raise NotImplementedError("only compiled code has an address")
