"""The kernel language's primitives for several values at once.

*Lanes* are consecutive array elements handled by one operation: a SIMD vector on the CPU, and
on CUDA one element, or four with the width `FOUR`. They support `+`, `-` and `abs`, and on the
CPU also `*`, with a scalar on either side. A *mask* is an integer with one bit for each lane.
"""

from typing import TypeAlias

import numpy as np

from .language import Array, Constant

Lanes: TypeAlias = np.ndarray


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


def shift_in(
    keys: Array, items: Array, at: int, after: float, key: float, item: int, width: Constant
) -> None:
    """On the CPU only: insert a key and its item among `width` descending keys from `at` on.

    Each greater key gives way to the next, or else to the new one. The last key's next is `after`.
    """
    for place in range(at, at + width):
        following = keys[place + 1] if place + 1 < at + width else after
        if following > key:
            keys[place], items[place] = following, items[place + 1]
        elif keys[place] > key:
            keys[place], items[place] = key, item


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


def low_bits(count: int) -> int:
    """Return a mask of the lowest `count` bits, for `0 <= count <= 64`."""
    return ~(-1 << count) if count < 64 else -1


def differing_bits(a: Lanes, word: int) -> Lanes:
    """Return, as float32 lanes, in how many bits each int32 lane differs from an int32 word."""
    return np.bitwise_count(a.view("uint32") ^ (int(word) % 2**32)).astype("float32")


def has_bits(a: Lanes, word: int) -> Lanes:
    """Return float32 lanes: 1 where an int32 lane has all the set bits of an int32 word, else 0."""
    return (~a.view("uint32") & (int(word) % 2**32) == 0).astype("float32")
