"""Packing the arguments of a CUDA launch into the bytes of one struct.

Each argument also has a *key*, which says what the compiled kernel depends on:

- a `Slot` for an array, an inline array or a scalar, whose value is in the bytes;
- an int for a compile-time constant, or `FOUR` itself; these take no bytes;
- a `RecordKey` for a record.
"""

import functools
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from ..language import FOUR, Constant, Four

if TYPE_CHECKING:
    import cupy

#: The room for one inline array. Everything else takes 8 bytes.
INLINE_BYTES = 128
_integer, _address, _double = (struct.Struct(code).pack for code in ("q", "Q", "d"))


@dataclass(frozen=True, eq=False)
class Slot:
    """The kind of one value in the bytes of a launch."""

    #: "array", "inline", "scalar", or "int" for a Python int, whose width the kernel chooses.
    form: str
    dtype: np.dtype


class RecordKey(NamedTuple):
    cls: type
    fields: "tuple[Key, ...]"


Key: TypeAlias = Slot | int | Four | RecordKey

# With one object for each kind of slot, keys hash and compare by identity, which is quick.
_slot = functools.cache(Slot)
_INT = _slot("int", np.dtype(np.int64))
_FLOAT, _BOOL = (_slot("scalar", np.dtype(kind)) for kind in (float, bool))


class InlineArray:
    """A small read-only array that travels with the launch, and so needs no upload."""

    def __init__(self, values: np.ndarray) -> None:
        self.slot = _slot("inline", values.dtype)
        self.data = values.tobytes().ljust(INLINE_BYTES, b"\0")


def address_of(array: "cupy.ndarray") -> int:
    return array.data.ptr


def pack(arguments: Iterable[Any]) -> tuple[tuple[Key, ...], bytes, int]:
    """Return the arguments' keys, their bytes, and the largest of their ints and array sizes."""
    keys: list[Key] = []
    parts: list[bytes] = []
    sizes = [0]
    for value in arguments:
        kind = type(value)
        if kind is int:
            keys.append(_INT)
            parts.append(_integer(value))
            sizes.append(abs(value))
        elif kind is float:
            keys.append(_FLOAT)
            parts.append(_double(value))
        elif kind is Constant:
            keys.append(int(value))
        elif kind is InlineArray:
            keys.append(value.slot)
            parts.append(value.data)
        elif isinstance(value, tuple):
            fields, data, size = _pack_record(value)
            keys.append(RecordKey(kind, fields))
            parts.append(data)
            sizes.append(size)
        elif kind is bool:
            keys.append(_BOOL)
            parts.append(_integer(value))
        elif value is FOUR:
            keys.append(FOUR)
        elif isinstance(value, np.generic):
            keys.append(_slot("scalar", value.dtype))
            parts.append(bytes(value.data).ljust(8, b"\0"))
        elif value.flags.c_contiguous:
            keys.append(_slot("array", value.dtype))
            parts.append(_address(address_of(value)))
            sizes.append(value.size)
        else:
            raise TypeError("kernels take C-contiguous arrays")
    return tuple(keys), b"".join(parts), max(sizes)


def _pack_record(record: tuple[object, ...]) -> tuple[tuple[Key, ...], bytes, int]:
    """Pack a record at its first launch only: it is immutable, and keeps its arrays alive."""
    notes = vars(record)
    if "packed" not in notes:
        notes["packed"] = pack(record)
    return notes["packed"]
