"""Packing the arguments of a CUDA launch into the bytes of one struct.

Each argument also has a *key*, which says what the compiled kernel depends on. That is

- for an array its dtype, and for a scalar its type;
- for an inline array, the pair of its class and its dtype;
- for a record, the pair of its class and the keys of its fields;
- for a `Constant` or `FOUR`, which take no bytes, the value itself.
"""

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..language import Constant
from ..simd import FOUR, Four

if TYPE_CHECKING:
    import cupy

Key: TypeAlias = "type | np.dtype | int | Four | tuple[type, np.dtype | tuple[Key, ...]]"
#: The room for one inline array. Everything else takes 8 bytes.
INLINE_BYTES = 128
_integer, _address = struct.Struct("q").pack, struct.Struct("Q").pack


class InlineArray:
    """A small read-only array that travels with the launch, and so needs no upload."""

    def __init__(self, values: np.ndarray) -> None:
        self.dtype, self.data = values.dtype, values.tobytes().ljust(INLINE_BYTES, b"\0")


def address_of(array: "cupy.ndarray") -> int:
    return array.data.ptr


def pack(arguments: Sequence[object]) -> tuple[tuple[Key, ...], bytes, int]:
    """Return the arguments' keys, their bytes, and the largest of their ints and array sizes."""
    keys, parts, sizes = zip(*map(_packed, arguments), strict=True) if arguments else ((), (), ())
    return keys, b"".join(parts), max(sizes, default=0)


def _packed(value: Any) -> tuple[Key, bytes, int]:
    if (kind := type(value)) is int:
        return int, _integer(value), abs(value)
    if kind is Constant or value is FOUR:
        return value, b"", 0
    if kind is InlineArray:
        return (kind, value.dtype), value.data, 0
    if isinstance(value, tuple):
        # A record is packed at its first launch only: it is immutable, and keeps its arrays alive.
        if "packed" not in (notes := vars(value)):
            keys, data, size = pack(value)
            notes["packed"] = (kind, keys), data, size
        return notes["packed"]
    if isinstance(value, float | bool | np.generic):
        scalar = np.array(value)
        return scalar.dtype.type, scalar.tobytes().ljust(8, b"\0"), 0
    if not value.flags.c_contiguous:
        raise TypeError("kernels take C-contiguous arrays")
    return value.dtype, _address(address_of(value)), value.size
