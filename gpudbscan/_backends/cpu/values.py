"""The values of a kernel while it is translated, and conversions between their kinds.

What is known at compile time stays a Python object: a number, a function, or a record whose
fields are values. Scalars are booleans, integers of 64 bits, float32 or float64.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from .arguments import Kind

BOOL, INT, UNSIGNED, FLOAT = map(Kind, ("bool", "int64", "uint64", "float64"))
INT32, INT64 = ir.IntType(32), ir.IntType(64)
#: The type of all compiled functions; see `closures.py`.
CLOSURE_FUNCTION = ir.FunctionType(ir.DoubleType(), [INT64.as_pointer(), INT64, INT64])
_TYPES = {"bool": ir.IntType(1), "float32": ir.FloatType(), "float64": ir.DoubleType()}


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    """Something known only at run time: its kind, and the LLVM value that holds it."""

    kind: Kind
    code: ir.Value


def is_float(kind: Kind) -> bool:
    return kind.dtype.startswith("float")


def is_signed(kind: Kind) -> bool:
    return kind.dtype.startswith("int")


@functools.cache
def llvm_type(kind: Kind) -> ir.Type:
    element = _TYPES.get(kind.dtype) or ir.IntType(8 * np.dtype(kind.dtype).itemsize)
    if kind.is_array:
        return element.as_pointer()
    return ir.VectorType(element, kind.lanes) if kind.lanes else element


def kind_of(value: object) -> Kind:
    """Return the kind of a value, or the one that a Python number would get."""
    if isinstance(value, Value):
        return value.kind
    if not isinstance(value, int | float):
        raise TypeError(f"only numbers, lanes and arrays can vary at run time, not {value!r}")
    return BOOL if isinstance(value, bool) else INT if isinstance(value, int) else FLOAT


def common_kind(kinds: Sequence[Kind]) -> Kind:
    """Return the kind that can hold values of all these kinds, by NumPy's rules."""
    if len(set(kinds)) == 1:
        return kinds[0]
    if any(kind.lanes or kind.is_array for kind in kinds):
        raise TypeError(f"no one type holds all of {', '.join(map(str, kinds))}")
    return Kind(np.result_type(*(kind.dtype for kind in kinds)).name)


def code_of(builder: ir.IRBuilder, value: object, kind: Kind) -> ir.Value:
    """Return the LLVM value of anything, converted to a kind. A scalar fills all lanes."""
    own, target = kind_of(value), llvm_type(kind)
    code = value.code if isinstance(value, Value) else llvm_type(own)(value)
    if own == kind:
        return code
    if own.lanes or own.is_array or kind.is_array:
        raise TypeError(f"{own} cannot become {kind}")
    if kind.lanes:
        scalar = code_of(builder, value, Kind(kind.dtype))
        first = builder.insert_element(target(ir.Undefined), scalar, INT64(0))
        return builder.shuffle_vector(first, first, ir.VectorType(INT32, kind.lanes)(None))
    if kind == BOOL:
        compare = builder.fcmp_unordered if is_float(own) else builder.icmp_unsigned
        return compare("!=", code, code.type(0))
    if is_float(own) and is_float(kind):
        convert = builder.fpext if kind == FLOAT else builder.fptrunc
    elif is_float(own):
        convert = builder.fptosi if is_signed(kind) else builder.fptoui
    elif is_float(kind):
        convert = builder.sitofp if is_signed(own) else builder.uitofp
    elif target.width < code.type.width:
        convert = builder.trunc
    else:
        convert = builder.sext if is_signed(own) else builder.zext
    return convert(code, target)


def converted(builder: ir.IRBuilder, value: object, kind: Kind) -> Value:
    return Value(kind, code_of(builder, value, kind))


def widened(builder: ir.IRBuilder, value: Value) -> Value:
    """Extend a narrow integer, as read from memory, to 64 bits."""
    is_narrow = isinstance(value.code.type, ir.IntType) and 1 < value.code.type.width < 64
    return converted(builder, value, INT) if is_narrow else value


def address_of(builder: ir.IRBuilder, array: object, at: object) -> ir.Value:
    """Return the address of an element of an array."""
    if not (isinstance(array, Value) and array.kind.is_array):
        raise TypeError("only arrays have elements")
    if kind_of(at) not in (INT, UNSIGNED):
        raise TypeError(f"an index must be an integer, not {kind_of(at)}")
    return builder.gep(array.code, [code_of(builder, at, INT)])


def intrinsic(
    builder: ir.IRBuilder, name: str, *operands: ir.Value, result: ir.Type | None = None
) -> ir.CallInstr:
    """Call the version of an LLVM intrinsic for the type of its last operand."""
    last = operands[-1].type
    is_vector = isinstance(last, ir.VectorType)
    suffix = f"v{last.count}{last.element.intrinsic_name}" if is_vector else last.intrinsic_name
    signature = ir.FunctionType(result or last, [operand.type for operand in operands])
    function = builder.module.declare_intrinsic(f"llvm.{name}.{suffix}", fnty=signature)
    return builder.call(function, operands)
