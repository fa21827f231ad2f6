"""The language that kernels are written in, once, for both compilers and for Python itself.

A *kernel* is a plain function of an item number, launched over a range of items. It may call other
functions in this language, the methods of `record` classes, the primitives below, `min`, `max`,
`abs`, `int` and the functions of `MATH`. It sees each array as a flat pointer, so it does its own
offset arithmetic: wrap a value read from an array in `int` first. Integers have 64 bits, except in
a kernel marked `small_integers`.

Both compilers must accept it, which rules out tuples, local arrays, recursion, keyword
arguments, closures, descending ranges and chained comparisons. A variable keeps the type of its
first value, and must have a value on every path to its use.

*Lanes* are consecutive array elements handled by one operation: a SIMD vector on the CPU, and
on CUDA one element, or four with the width `FOUR`. They support `+`, `-` and `abs`, and on the
CPU also `*`, with a scalar on either side. A *mask* is an integer with one bit for each lane.

A *team* is the threads that share one item. It is a single thread, except on CUDA in a kernel
marked `teamwork`, where it is the 32 threads of a warp. So one loop,
`for lane in range(member(), width, stride(width))`, covers `width` elements by one SIMD operation
on the CPU, and by one element for each thread on CUDA. All members of a team must reach each call
of a *meeting*, such as `anyone` or `pooled`, together.

For a debugger the CPU can run kernels uncompiled, and the bodies of the primitives here are what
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
Lanes: TypeAlias = np.ndarray
Function = TypeVar("Function", bound=Callable[..., object])
Record = TypeVar("Record")
Scalar = TypeVar("Scalar", bound=float)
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
#: What the decorators below have marked.
TEAM_KERNELS: set[Callable[..., object]] = set()
SMALL_INTEGER_KERNELS: set[Callable[..., object]] = set()


def teamwork(kernel: Function) -> Function:
    """Give each item of a kernel a whole warp on CUDA."""
    TEAM_KERNELS.add(kernel)
    return kernel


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


class Four:
    """A width, on CUDA only, whose lanes come in one load. They must start at a multiple of 4."""


FOUR = Four()


def _mask(flags: np.ndarray) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def lane_count(width: Constant) -> Constant:
    """Return the number of lanes in one operation: `width` on the CPU, 1 or 4 on CUDA."""
    return width


def load(array: Array, at: int, width: Constant) -> Lanes:
    """Read `lane_count(width)` elements from `at` on."""
    return np.array(np.asarray(array)[at : at + width])


def prefetch(array: Array, at: int) -> None:
    """Start fetching an element that will soon be read. On CUDA this does nothing."""


def shift_in(array: Array, at: int, marks: int, value: float, width: Constant) -> None:
    """On the CPU only: change those of `width` elements from `at` on that a mask marks.

    Each takes the next one's value if that is marked too, and else `value`. The element after
    them is read, and has a mark too.
    """
    for lane in range(width):
        if marks >> lane & 1:
            array[at + lane] = array[at + lane + 1] if marks >> lane & 2 else value


def zero_lanes(array: Array, width: Constant) -> Lanes:
    """Return lanes of zeros of the array's type."""
    return np.zeros(width, array.dtype)


def larger(a: Lanes, b: Lanes) -> Lanes:
    """Return the greater value in each lane; `a` where either is NaN."""
    return np.where(b > a, b, a)


def least(a: Lanes) -> float:
    """Return the smallest value among the lanes that are not NaN; else NaN or infinity."""
    return np.fmin.reduce(a)


def masked_sum(array: Array, at: int, mask: int, width: Constant) -> float:
    """Return the sum, in any order, of those of `width` elements from `at` on that a mask marks."""
    marked = [lane for lane in range(width) if mask >> lane & 1]
    return load(array, at, width)[marked].sum()


def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Return `a * b + c`, perhaps fused. No other arithmetic in a kernel is ever fused."""
    return a * b + c


def add_pair_products(total: Lanes, words: Lanes, word: int) -> Lanes:
    """On the CPU only: take each int32 as two int16, and add their products with `word`'s."""
    pairs = words.view("int16").reshape(-1, 2).astype("int32")
    return total + pairs @ words.dtype.type(word).reshape(1).view("int16")


def at_most(a: Lanes, bound: float | Lanes) -> int:
    """Return the mask of the lanes that are `<= bound`."""
    return _mask(a <= a.dtype.type(bound))


def equal(a: Lanes, value: int) -> int:
    """Return the mask of the lanes that are `== value`."""
    return _mask(a == value)


def first_bit(mask: int) -> int:
    """Return the number of the lowest set bit."""
    return (mask & -mask).bit_length() - 1


def count_bits(mask: int) -> int:
    """Return the number of set bits."""
    return (mask % 2**64).bit_count()


def differing_bits(a: Lanes, word: int) -> Lanes:
    """Return, as float32 lanes, in how many bits each int32 lane differs from an int32 word."""
    return np.bitwise_count(a.view("uint32") ^ (int(word) % 2**32)).astype("float32")


def has_bits(a: Lanes, word: int) -> Lanes:
    """Return float32 lanes: 1 where an int32 lane has all the set bits of an int32 word, else 0."""
    return (~a.view("uint32") & (int(word) % 2**32) == 0).astype("float32")


def low_bits(count: int) -> int:
    """Return a mask of the lowest `count` bits, for `0 <= count <= 64`."""
    return ~(-1 << count) if count < 64 else -1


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


# What follows is written for a team of one. CUDA replaces it in kernels marked `teamwork`.


def member() -> int:
    """Return this thread's number in its team."""
    return 0


def members() -> int:
    """Return the number of threads in a team."""
    return 1


def stride(width: Constant) -> int:
    """Return the number of lanes that a whole team covers in one operation."""
    return lane_count(width) * members()


def anyone(flag: int) -> bool:
    """A meeting: tell whether the flag, or mask, of any member is set."""
    return flag != 0


def pooled(mask: int) -> int:
    """A meeting: return the union of the members' masks.

    In a team of several, each member may set only the bit with its own number.
    """
    return mask


def matching(array: Array, first: int, value: int, width: Constant) -> int:
    """A meeting: return the mask of the `width` elements from `first` on that equal a value."""
    mask = 0
    for lane in range(member(), width, stride(width)):
        mask |= equal(load(array, first + lane, width), value) << lane
    return pooled(mask)


def pooled_least(value: float) -> float:
    """A meeting: return the smallest of the members' values, none of which may be NaN."""
    return value


def from_member(value: Scalar, who: int) -> Scalar:
    """A meeting: return the value that one member has."""
    return value


def regroup() -> None:
    """A meeting, after which each member sees what the others have written."""


# The rest is for CUDA only. Its tensor cores work on *factors*: float16 rows, stored as int16 in
# groups of 32 rows, and in `chunks` of 16 columns each.


def factor_offset(row: int, column: int, chunks: int) -> int:
    """Return where an entry of a factor is stored: each thread reads its operands side by side."""
    thread = (row & 28) + ((column >> 2) & 3)
    within = (row & 2) * 128 + thread * 8 + (row & 1) * 4 + (column & 3)
    return ((row >> 5) * chunks + (column >> 4)) * 512 + within


def sum_of_eight(lanes: Lanes) -> Lanes:
    """A meeting: add up, in any order, the `FOUR` lanes of each of eight consecutive members."""
    raise NotImplementedError


def to_half(value: float) -> int:
    """Return the bits of the float16 that is nearest to a float32."""
    raise NotImplementedError


def from_half(bits: int) -> float:
    """Return the float16 with these bits as a float32."""
    raise NotImplementedError


def hold(factors: Array, group: int, chunks: int, held_chunks: Constant) -> object:
    """Load the leading chunks of a group of factors into the team's registers."""
    raise NotImplementedError


def not_negative(held: object, own_term: float, factors: Array, terms: Array, group: int) -> int:
    """A meeting: multiply each member's held factor with the 32 factors of a group.

    Returns the mask of those whose product, plus their entry in `terms`, plus `own_term`, is not
    negative. The sums are float32, and may be truncated where they should be rounded.
    """
    raise NotImplementedError
