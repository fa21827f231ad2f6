"""Python's operators and built-in functions as LLVM instructions, for scalars and lanes."""

import functools
import operator
from collections.abc import Callable

from llvmlite import ir
from llvmlite.ir import IRBuilder as Builder

from ..language import MATH
from .arguments import Kind
from .values import (
    BOOL,
    FLOAT,
    INT,
    INT64,
    UNSIGNED,
    Value,
    code_of,
    common_kind,
    converted,
    intrinsic,
    is_float,
    is_signed,
    kind_of,
)


def alike(builder: Builder, *operands: object) -> tuple[Kind, list[ir.Value]]:
    """Convert operands to the kind in which arithmetic on them is done."""
    kinds = [kind_of(operand) for operand in operands]
    if lanes := [kind for kind in kinds if kind.lanes]:
        kind = lanes[0]
    elif any(map(is_float, kinds)):
        kind = common_kind(kinds)
    else:
        kind = UNSIGNED if set(kinds) == {UNSIGNED} else INT
    return kind, [code_of(builder, operand, kind) for operand in operands]


def _arithmetic(on_integers: str, on_floats: str, builder: Builder, *operands: object) -> Value:
    kind, codes = alike(builder, *operands)
    # LLVM makes better loops if it knows that sums of integers do not overflow. Products may.
    flags = ["nsw"] if kind == INT and on_integers in ("add", "sub") else []
    emit = getattr(builder, on_floats if is_float(kind) else on_integers)
    return Value(kind, emit(*codes, flags=flags))


def _whole(builder: Builder, *operands: object) -> tuple[Kind, list[ir.Value]]:
    kind, codes = alike(builder, *operands)
    if is_float(kind):
        raise TypeError("this operator takes only integers in a kernel")
    return kind, codes


def _bitwise(instruction: str, builder: Builder, *operands: object) -> Value:
    kind, codes = _whole(builder, *operands)
    result = Value(kind, getattr(builder, instruction)(*codes))
    return converted(builder, result, BOOL) if {*map(kind_of, operands)} == {BOOL} else result


def _shift_left(builder: Builder, value: object, bits: object) -> Value:
    kind, codes = _whole(builder, value, bits)
    return Value(UNSIGNED if kind_of(value) == UNSIGNED else kind, builder.shl(*codes))


def _shift_right(builder: Builder, value: object, bits: object) -> Value:
    kind, codes = _whole(builder, value, bits)
    if kind_of(value) == UNSIGNED:
        return Value(UNSIGNED, builder.lshr(*codes))
    return Value(kind, builder.ashr(*codes))


def _divide(builder: Builder, a: object, b: object) -> Value:
    kind = common_kind([kind_of(a), kind_of(b)])
    kind = kind if is_float(kind) else FLOAT
    return Value(kind, builder.fdiv(code_of(builder, a, kind), code_of(builder, b, kind)))


def _divmod(builder: Builder, a: object, b: object) -> tuple[Value, Value]:
    """Divide integers, rounding down as Python does. A divisor of 0, which traps, counts as 1."""
    _, (top, bottom) = _whole(builder, a, b)
    bottom = builder.select(builder.icmp_signed("==", bottom, INT64(0)), INT64(1), bottom)
    quotient, rest = builder.sdiv(top, bottom), builder.srem(top, bottom)
    signs_differ = builder.icmp_signed("<", builder.xor(rest, bottom), INT64(0))
    rounded_up = builder.and_(signs_differ, builder.icmp_signed("!=", rest, INT64(0)))
    return (
        Value(INT, builder.sub(quotient, builder.zext(rounded_up, INT64))),
        Value(INT, builder.add(rest, builder.select(rounded_up, bottom, INT64(0)))),
    )


def compare(relation: str, builder: Builder, a: object, b: object) -> Value:
    """Compare scalars or lanes. NaN is unequal to everything, and else fails."""
    kind, codes = alike(builder, a, b)
    if is_float(kind):
        emit = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
    else:
        emit = builder.icmp_signed if is_signed(kind) else builder.icmp_unsigned
    if kind == INT and UNSIGNED in (kinds := (kind_of(a), kind_of(b))):
        extend = (builder.zext if each == UNSIGNED else builder.sext for each in kinds)
        codes = [widen(code, ir.IntType(65)) for widen, code in zip(extend, codes, strict=True)]
    return Value(Kind("bool", kind.lanes), emit(relation, *codes))


def _extreme(beats: str, builder: Builder, first: object, second: object) -> Value:
    """Emit `min` or `max`, which as in Python give their first argument if either is NaN."""
    kind = common_kind([kind_of(first), kind_of(second)])
    a, b = converted(builder, first, kind), converted(builder, second, kind)
    return Value(kind, builder.select(compare(beats, builder, b, a).code, b.code, a.code))


def _negate(builder: Builder, value: object) -> Value:
    kind, (code,) = alike(builder, value)
    return Value(kind, builder.fneg(code) if is_float(kind) else builder.neg(code))


def absolute(builder: Builder, value: Value) -> Value:
    if is_float(value.kind):
        return Value(value.kind, intrinsic(builder, "fabs", value.code))
    return _extreme(">", builder, value, _negate(builder, value)) if value.kind == INT else value


def _math(name: str, builder: Builder, *operands: object) -> Value:
    kind = common_kind([kind_of(operand) for operand in operands])
    kind = kind if is_float(kind) else FLOAT
    return Value(kind, intrinsic(builder, name, *(code_of(builder, x, kind) for x in operands)))


#: For each function that a kernel may call, one that takes a builder and the operands, emits the
#: instructions, and returns the result. `primitives.py` adds those of the kernel language.
EMITTERS: dict[object, Callable[..., Value | None]] = {
    operator.add: functools.partial(_arithmetic, "add", "fadd"),
    operator.sub: functools.partial(_arithmetic, "sub", "fsub"),
    operator.mul: functools.partial(_arithmetic, "mul", "fmul"),
    operator.truediv: _divide,
    operator.floordiv: lambda builder, a, b: _divmod(builder, a, b)[0],
    operator.mod: lambda builder, a, b: _divmod(builder, a, b)[1],
    operator.lshift: _shift_left,
    operator.rshift: _shift_right,
    operator.and_: functools.partial(_bitwise, "and_"),
    operator.or_: functools.partial(_bitwise, "or_"),
    operator.xor: functools.partial(_bitwise, "xor"),
    operator.neg: _negate,
    operator.invert: lambda builder, a: Value(a.kind, builder.not_(a.code)),
    operator.not_: lambda builder, a: Value(BOOL, builder.not_(code_of(builder, a, BOOL))),
    operator.eq: functools.partial(compare, "=="),
    operator.ne: functools.partial(compare, "!="),
    operator.lt: functools.partial(compare, "<"),
    operator.le: functools.partial(compare, "<="),
    operator.gt: functools.partial(compare, ">"),
    operator.ge: functools.partial(compare, ">="),
    min: functools.partial(_extreme, "<"),
    max: functools.partial(_extreme, ">"),
    abs: absolute,
    int: lambda builder, value: converted(builder, value, INT),
    **{function: functools.partial(_math, function.__name__) for function in MATH},
}
