"""The values of a kernel while it is translated, and the conversions between their kinds.

What is known at compile time stays a Python object: a number, a function, or a record whose
fields are values. Scalars are booleans, integers of 64 bits, float32 or float64.
"""

import functools
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from .closures import Kind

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


def common_kind(*values: object) -> Kind:
    """Return the kind that can hold all these values, by NumPy's rules."""
    if len(kinds := set(map(kind_of, values))) == 1:
        return kinds.pop()
    if any(kind.lanes or kind.is_array for kind in kinds):
        raise TypeError(f"no one type holds all of {kinds}")
    return Kind(np.result_type(*(kind.dtype for kind in kinds)).name)


class Builder(ir.IRBuilder):
    """Emits LLVM instructions. Its own methods take any value of a kernel, known or not."""

    def code_of(self, value: object, kind: Kind) -> ir.Value:
        """Return the LLVM value of anything, converted to a kind. A scalar fills all lanes."""
        own, target = kind_of(value), llvm_type(kind)
        code = value.code if isinstance(value, Value) else llvm_type(own)(value)
        if own == kind:
            return code
        if own.lanes or own.is_array or kind.is_array:
            raise TypeError(f"{own} cannot become {kind}")
        if kind.lanes:
            scalar = self.code_of(value, Kind(kind.dtype))
            first = self.insert_element(target(ir.Undefined), scalar, INT64(0))
            return self.shuffle_vector(first, first, ir.VectorType(INT32, kind.lanes)(None))
        if kind == BOOL:
            compare = self.fcmp_unordered if own.is_float else self.icmp_unsigned
            return compare("!=", code, code.type(0))
        if own.is_float and kind.is_float:
            convert = self.fpext if kind == FLOAT else self.fptrunc
        elif own.is_float:
            convert = self.fptosi if kind.is_signed else self.fptoui
        elif kind.is_float:
            convert = self.sitofp if own.is_signed else self.uitofp
        elif target.width < code.type.width:
            convert = self.trunc
        else:
            convert = self.sext if own.is_signed else self.zext
        return convert(code, target)

    def converted(self, value: object, kind: Kind) -> Value:
        return Value(kind, self.code_of(value, kind))

    def alike(self, *operands: object) -> tuple[Kind, list[ir.Value]]:
        """Convert operands to the kind in which arithmetic on them is done."""
        kinds = [kind_of(operand) for operand in operands]
        if lanes := [kind for kind in kinds if kind.lanes]:
            kind = lanes[0]
        elif any(kind.is_float for kind in kinds):
            kind = common_kind(*operands)
        else:
            kind = UNSIGNED if set(kinds) == {UNSIGNED} else INT
        return kind, [self.code_of(operand, kind) for operand in operands]

    def address_of(self, array: object, at: object) -> ir.Value:
        """Return the address of an element of an array."""
        if not (isinstance(array, Value) and array.kind.is_array):
            raise TypeError("only arrays have elements")
        if kind_of(at) not in (INT, UNSIGNED):
            raise TypeError(f"an index must be an integer, not {kind_of(at)}")
        return self.gep(array.code, [self.code_of(at, INT)])

    def read(self, address: ir.Value, kind: Kind) -> Value:
        """Load a scalar, or the address of an array. A narrow integer is extended to 64 bits."""
        value = Value(kind, self.load(self.bitcast(address, llvm_type(kind).as_pointer())))
        is_narrow = isinstance(value.code.type, ir.IntType) and 1 < value.code.type.width < 64
        return self.converted(value, INT) if is_narrow else value

    def intrinsic(
        self, name: str, *operands: ir.Value, result: ir.Type | None = None
    ) -> ir.CallInstr:
        """Call the version of an LLVM intrinsic for the type of its last operand."""
        last = operands[-1].type
        is_vector = isinstance(last, ir.VectorType)
        suffix = f"v{last.count}{last.element.intrinsic_name}" if is_vector else last.intrinsic_name
        signature = ir.FunctionType(result or last, [operand.type for operand in operands])
        function = self.module.declare_intrinsic(f"llvm.{name}.{suffix}", fnty=signature)
        return self.call(function, operands)
