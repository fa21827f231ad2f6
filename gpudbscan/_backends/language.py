"""The language that kernels are written in, once, for both compilers.

A *kernel* is a plain function of an item number, launched over a range of items. It may call
`device` functions, the methods of `record` classes, the primitives below, `min`, `max`, `abs`,
`int` and the functions imported here from `math`. It sees each array as a flat pointer, so it
does its own offset arithmetic, in 64 bits: wrap a value read from an int32 array in `int`.

Both compilers must accept it, which rules out tuples, local arrays, recursion, keyword
arguments and chained comparisons. A variable keeps the type of its first value.

*Lanes* are consecutive array elements handled by one operation: a SIMD vector on the CPU, and
one element on CUDA, where the warp is the vector. They support `+`, `-` and `*`, with a scalar
on either side. A *mask* is an integer with one bit for each lane.
"""

from collections import namedtuple
from collections.abc import Callable
from math import asin, cos, inf, pow, sin, sqrt
from typing import Any, TypeAlias, TypeVar, dataclass_transform

Array: TypeAlias = Any
Lanes: TypeAlias = Any
Constant: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

INFINITY = inf
MATH: tuple[Callable[..., Any], ...] = (asin, cos, pow, sin, sqrt)
DEVICE_FUNCTIONS: list[Callable[..., Any]] = []
RECORDS: list[type] = []


def device(function: Function) -> Function:
    """Make a function callable from kernels."""
    DEVICE_FUNCTIONS.append(function)
    return function


@dataclass_transform(frozen_default=True)
def record(cls: Class) -> Class:
    """Turn a class into a named tuple of kernel arguments.

    Kernels can call its methods, and are compiled anew for each class, so the call is free.
    """
    fields = namedtuple(cls.__name__, list(cls.__annotations__))  # type: ignore[misc]
    made = type(cls.__name__, (fields, cls), {"__module__": cls.__module__, "__doc__": cls.__doc__})
    RECORDS.append(made)
    return made  # type: ignore[return-value]


def constant(value: int) -> Constant:
    """Spell a small count as a type, so that kernels see it as a compile-time integer."""
    return ((),) * value


def step(width: Constant) -> Constant:
    """Return the number of lanes in one operation: `width` on the CPU, 1 on CUDA."""


def load(array: Array, at: int, width: Constant) -> Lanes:
    """Read `step(width)` elements from `at` on."""


def prefetch(array: Array, at: int) -> None:
    """Start fetching an element that will soon be read. CUDA has other threads to run instead."""


def zero_lanes(array: Array, width: Constant) -> Lanes:
    """Return lanes of zeros of the array's type."""


def larger(a: Lanes, b: Lanes) -> Lanes:
    """Return the greater value in each lane; `a` where either is NaN."""


def magnitude(a: Lanes) -> Lanes:
    """Return the absolute value in each lane."""


def least(a: Lanes) -> Any:
    """Return the smallest value among the lanes that are not NaN; else NaN or infinity."""


def masked_sum(a: Lanes, mask: int) -> Any:
    """Return the sum, in any order, of the lanes that a mask marks."""


def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Return `a * b + c`, perhaps fused. No other arithmetic in a kernel is ever fused."""


def at_most(a: Lanes, bound: float) -> Any:
    """Return the mask of the lanes that are `<= bound`."""


def equal(a: Lanes, value: int) -> Any:
    """Return the mask of the lanes that are `== value`."""


def first_bit(mask: int) -> Any:
    """Return the number of the lowest set bit."""


def count_bits(mask: int) -> Any:
    """Return the number of set bits."""


def low_bits(count: int) -> Any:
    """Return a mask of the lowest `count` bits, for `0 <= count <= 64`."""


def double(value: float) -> Any:
    """Convert to float64, keeping float32 subnormals."""


def difference(a: float, b: float) -> Any:
    """Return `a - b` as float64. Integers are subtracted exactly, then rounded."""


def compare_and_swap(array: Array, at: int, old: int, new: int) -> Any:
    """Atomically replace an int32 if it equals `old`, and return what it was."""


def fetch_add(array: Array, at: int, value: int) -> Any:
    """Atomically add to an int32, and return what it was."""


def fetch_min(array: Array, at: int, value: int) -> Any:
    """Atomically lower an int32 to `value`, and return what it was."""
