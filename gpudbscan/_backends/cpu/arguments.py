"""Handing the arguments of a launch from Python to a compiled kernel.

Numba's dispatcher tells their types apart. An array then becomes a bare pointer, which needs no
reference count, and one compiled kernel serves arrays of any shape, writable or not.
"""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import from_dtype, typeof, types
from numba.core import cgutils
from numba.extending import NativeValue, models, register_model, typeof_impl, unbox

from .operations import Operations, Value

#: In NumPy's C interface, the address of an array's data follows the header of a Python object.
_DATA_OFFSET = object.__basicsize__


class Arguments(NamedTuple):
    """Marks a tuple as the arguments of a kernel."""

    values: tuple[Any, ...]


class Record(NamedTuple):
    """The kind of a record, or of the plain tuple of all arguments."""

    cls: Any
    #: For each field: a Numba type, an int for a compile-time constant, or a `Record`.
    fields: tuple[Any, ...]

    def leaves(self, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
        """Yield the type of each array and scalar in it, after the indices that lead there."""
        for k, field in enumerate(self.fields):
            if isinstance(field, Record):
                yield from field.leaves((*path, k))
            elif not isinstance(field, int):
                yield (*path, k), field

    def filled(self, values: Iterator[Value]) -> Any:
        """Return an instance with these values in the place of its `leaves`."""
        fields = []
        for field in self.fields:
            if isinstance(field, Record):
                fields.append(field.filled(values))
            else:
                fields.append(field if isinstance(field, int) else next(values))
        return tuple.__new__(self.cls, fields)


def _kind(value: Any) -> Any:
    """Return what compiled code depends on in an argument, as in `Record.fields`."""
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("kernels take C-contiguous arrays")
        return types.CPointer(types.uint8 if value.dtype == bool else from_dtype(value.dtype))
    if type(value) is tuple:
        return len(value)
    if isinstance(value, tuple):
        return Record(type(value), tuple(map(_kind, value)))
    return typeof(value)


class ArgumentsType(types.Type):
    """A pointer to a struct that holds the arrays and scalars among some arguments."""

    def __init__(self, record: Record) -> None:
        digest = hashlib.sha256(repr(record).encode()).hexdigest()[:20]
        super().__init__(f"Arguments{digest}")
        self.record = record

    def struct(self, context: Any) -> Any:
        """Return the LLVM type of the struct. Its first word is left free, as in a closure."""
        kinds = types.int64, *(kind for _, kind in self.record.leaves())
        return ir.LiteralStructType([*map(context.get_value_type, kinds)])

    def read(self, operations: Operations, pointer: Any) -> tuple[Any, ...]:
        """Return the arguments as the translator takes them."""
        builder = operations.builder
        struct = builder.bitcast(pointer, self.struct(operations.context).as_pointer())
        values = (
            operations.widened(Value(kind, builder.load(cgutils.gep(builder, struct, 0, k))))
            for k, (_, kind) in enumerate(self.record.leaves(), 1)
        )
        return self.record.filled(values)


register_model(ArgumentsType)(models.OpaqueModel)


@typeof_impl.register(Arguments)
def _type_of(arguments: Arguments, context: Any) -> ArgumentsType:
    return ArgumentsType(Record(tuple, tuple(map(_kind, arguments.values))))


@unbox(ArgumentsType)
def _unbox(kind: ArgumentsType, arguments: Any, unboxer: Any) -> NativeValue:
    """Emit the code that fills the struct from the Python objects."""
    builder, objects = unboxer.builder, {(): unboxer.pyapi.tuple_getitem(arguments, 0)}
    # This code runs once for each launch, and optimising it would take a good part of the time.
    for attribute in ("noinline", "optnone"):
        builder.function.attributes.add(attribute)
    struct = cgutils.alloca_once(builder, kind.struct(unboxer.context))

    def object_at(path: Any) -> Any:
        if path not in objects:
            objects[path] = unboxer.pyapi.tuple_getitem(object_at(path[:-1]), path[-1])
        return objects[path]

    for k, (path, leaf) in enumerate(kind.record.leaves(), 1):
        slot = cgutils.gep(builder, struct, 0, k)
        if isinstance(leaf, types.CPointer):
            data = builder.load(
                cgutils.pointer_add(builder, object_at(path), _DATA_OFFSET, slot.type)
            )
        else:
            data = unboxer.unbox(leaf, object_at(path)).value
        builder.store(data, slot)
    pointer = builder.bitcast(struct, cgutils.voidptr_t)
    return NativeValue(pointer, is_error=unboxer.pyapi.c_api_error())
