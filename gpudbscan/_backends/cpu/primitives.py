"""Python's operators and the kernel language's primitives, as LLVM instructions.

An *emitter* takes a builder and the operands, emits the instructions, and returns the result.
`language.py` says what each primitive does. One without an emitter is compiled from that body.
"""

import ast
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir

from .. import language, simd
from .builder import (
    BOOL,
    CLOSURE_FUNCTION,
    FLOAT,
    INT,
    INT32,
    INT64,
    UNSIGNED,
    Builder,
    Value,
    common_kind,
    kind_of,
    llvm_type,
)
from .closures import Kind

Emitter = Callable[..., Value | None]


def _arithmetic(on_integers: str, on_floats: str, builder: Builder, *operands: object) -> Value:
    kind, codes = builder.alike(*operands)
    # LLVM makes better loops if it knows that sums of integers do not overflow. Products may.
    flags = ["nsw"] if kind == INT and on_integers in ("add", "sub") else []
    emit = getattr(builder, on_floats if kind.is_float else on_integers)
    return Value(kind, emit(*codes, flags=flags))


def _bitwise(instruction: str, builder: Builder, *operands: object) -> Value:
    kind, codes = builder.alike(*operands)
    result = Value(kind, getattr(builder, instruction)(*codes))
    return builder.converted(result, BOOL) if {*map(kind_of, operands)} == {BOOL} else result


def _shift(signed: str, unsigned: str, builder: Builder, value: object, bits: object) -> Value:
    kind, codes = builder.alike(value, bits)
    if kind_of(value) == UNSIGNED:
        return Value(UNSIGNED, getattr(builder, unsigned)(*codes))
    return Value(kind, getattr(builder, signed)(*codes))


def _on_floats(name: str, builder: Builder, *operands: object) -> Value:
    """Emit a division or a function of `math`. They take integers as float64."""
    kind = common_kind(*operands)
    kind = kind if kind.is_float else FLOAT
    emit = builder.fdiv if name == "fdiv" else partial(builder.intrinsic, name)
    return Value(kind, emit(*(builder.code_of(operand, kind) for operand in operands)))


def _divmod(builder: Builder, a: object, b: object) -> tuple[Value, Value]:
    """Divide integers, rounding down as Python does. A divisor of 0, which traps, counts as 1."""
    _, (top, bottom) = builder.alike(a, b)
    bottom = builder.select(builder.icmp_signed("==", bottom, INT64(0)), INT64(1), bottom)
    quotient, rest = builder.sdiv(top, bottom), builder.srem(top, bottom)
    signs_differ = builder.icmp_signed("<", builder.xor(rest, bottom), INT64(0))
    rounded_up = builder.and_(signs_differ, builder.icmp_signed("!=", rest, INT64(0)))
    quotient = builder.sub(quotient, builder.zext(rounded_up, INT64))
    rest = builder.add(rest, builder.select(rounded_up, bottom, INT64(0)))
    return Value(INT, quotient), Value(INT, rest)


def _compare(relation: str, builder: Builder, a: object, b: object) -> Value:
    """Compare scalars or lanes. NaN is unequal to everything, and else fails."""
    kind, codes = builder.alike(a, b)
    if kind.is_float:
        emit = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
    else:
        emit = builder.icmp_signed if kind.is_signed else builder.icmp_unsigned
    if kind == INT and UNSIGNED in (kinds := (kind_of(a), kind_of(b))):
        extend = (builder.zext if each == UNSIGNED else builder.sext for each in kinds)
        codes = [widen(code, ir.IntType(65)) for widen, code in zip(extend, codes, strict=True)]
    return Value(Kind("bool", kind.lanes), emit(relation, *codes))


def _extreme(beats: str, builder: Builder, first: object, second: object) -> Value:
    """Emit `min` or `max`, which as in Python give their first argument if either is NaN."""
    kind = common_kind(first, second)
    a, b = builder.converted(first, kind), builder.converted(second, kind)
    return Value(kind, builder.select(_compare(beats, builder, b, a).code, b.code, a.code))


def _negate(builder: Builder, value: object) -> Value:
    kind, (code,) = builder.alike(value)
    return Value(kind, builder.fneg(code) if kind.is_float else builder.neg(code))


def _absolute(builder: Builder, value: Value) -> Value:
    if value.kind.is_float:
        return Value(value.kind, builder.intrinsic("fabs", value.code))
    return _extreme(">", builder, value, _negate(builder, value)) if value.kind == INT else value


def _load(builder: Builder, array: Value, at: object, width: int) -> Value:
    kind = Kind(array.kind.dtype, width)
    address = builder.bitcast(builder.address_of(array, at), llvm_type(kind).as_pointer())
    return Value(kind, builder.load(address, align=1))


def _prefetch(builder: Builder, array: Value, at: object) -> None:
    address = builder.bitcast(builder.address_of(array, at), ir.IntType(8).as_pointer())
    read, keep, data = INT32(0), INT32(3), INT32(1)
    signature = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
    builder.call(function, [address, read, keep, data])


def _flags(builder: Builder, mask: ir.Value, width: int) -> ir.Value:
    bits = builder.trunc(mask, ir.IntType(width))
    return builder.bitcast(bits, llvm_type(Kind("bool", width)))


def _mask(relation: str, builder: Builder, a: Value, b: object) -> Value:
    bits = builder.bitcast(_compare(relation, builder, a, b).code, ir.IntType(a.kind.lanes))
    return Value(INT, builder.zext(bits, INT64))


def _shift_in(
    builder: Builder, keys: Value, items: Value, at: object, after: object, *new: Any
) -> None:
    """Load and store whole vectors at one address, so that the next call's load need not stall.

    The old lanes are chosen first: last, they would make a masked store, which is slow with AVX2.
    """
    key, item, width = new
    next_lanes = llvm_type(Kind("int32", width))([*range(1, width + 1)])

    def with_next(array: Value, last: object) -> tuple[Value, Value]:
        lanes = _load(builder, array, at, width)
        tail = builder.code_of(last, lanes.kind)
        return lanes, Value(lanes.kind, builder.shuffle_vector(lanes.code, tail, next_lanes))

    end = builder.gep(builder.address_of(items, at), [INT64(width)])
    both = with_next(keys, after), with_next(items, builder.read(end, Kind(items.kind.dtype)))
    gives_way, moves = (_compare(">", builder, lanes, key).code for lanes in both[0])
    for array, (lanes, following), value in zip((keys, items), both, (key, item), strict=True):
        staying = builder.select(gives_way, builder.code_of(value, lanes.kind), lanes.code)
        changed = builder.select(moves, following.code, staying)
        address = builder.bitcast(builder.address_of(array, at), changed.type.as_pointer())
        builder.store(changed, address, align=1)


def _zero_lanes(builder: Builder, array: Value, width: int) -> Value:
    kind = Kind(array.kind.dtype, width)
    return Value(kind, llvm_type(kind)(None))


def _least(builder: Builder, a: Value) -> Value:
    numbers = _extreme("<", builder, builder.converted(math.inf, a.kind), a).code
    smallest = builder.intrinsic("vector.reduce.fmin", numbers, result=numbers.type.element)
    smallest.fastmath.add("nnan")
    return Value(Kind(a.kind.dtype), smallest)


def _masked_sum(builder: Builder, array: Value, at: object, mask: object, width: int) -> Value:
    lanes = _load(builder, array, at, width).code
    marked = _flags(builder, builder.code_of(mask, INT), width)
    terms, zero = builder.select(marked, lanes, lanes.type(None)), lanes.type.element(0)
    total = builder.intrinsic("vector.reduce.fadd", zero, terms, result=zero.type)
    total.fastmath.add("reassoc")
    return Value(Kind(array.kind.dtype), total)


def _multiply_add(builder: Builder, *operands: object) -> Value:
    kind, codes = builder.alike(*operands)
    return Value(kind, builder.intrinsic("fmuladd", *codes))


def _add_pair_products(builder: Builder, total: Value, words: Value, word: object) -> Value:
    """Spell out the pattern that LLVM turns into `pmaddwd`, or with VNNI into `vpdpwssd`."""
    kind, count = total.kind, total.kind.lanes
    halves, wide = llvm_type(Kind("int16", 2 * count)), llvm_type(Kind("int32", 2 * count))
    factors = (builder.bitcast(lanes, halves) for lanes in builder.alike(words, word)[1])
    products = builder.mul(*(builder.sext(factor, wide) for factor in factors))
    picks = (llvm_type(kind)([*range(start, 2 * count, 2)]) for start in (0, 1))
    even, odd = (builder.shuffle_vector(products, products, lanes) for lanes in picks)
    return Value(kind, builder.add(total.code, builder.add(even, odd)))


def _first_bit(builder: Builder, mask: object) -> Value:
    return Value(INT, builder.cttz(builder.code_of(mask, INT), ir.IntType(1)(0)))


def _differing_bits(builder: Builder, a: Value, word: object) -> Value:
    counts = builder.intrinsic("ctpop", _bitwise("xor", builder, a, word).code)
    kind = Kind("float32", a.kind.lanes)
    return Value(kind, builder.uitofp(counts, llvm_type(kind)))


def _has_bits(builder: Builder, a: Value, word: object) -> Value:
    flags = _compare("==", builder, _bitwise("and_", builder, a, word), word).code
    kind = Kind("float32", a.kind.lanes)
    return Value(kind, builder.uitofp(flags, llvm_type(kind)))


def _difference(builder: Builder, a: object, b: object) -> Value:
    if kind_of(a) != kind_of(b) or kind_of(a) not in (INT, UNSIGNED):
        return Value(FLOAT, builder.fsub(builder.code_of(a, FLOAT), builder.code_of(b, FLOAT)))
    below, (left, right) = _compare("<", builder, a, b).code, builder.alike(a, b)[1]
    # The gap may not fit a signed integer, but it fits an unsigned one.
    whole_gap = builder.select(below, builder.sub(right, left), builder.sub(left, right))
    gap = builder.uitofp(whole_gap, llvm_type(FLOAT))
    return Value(FLOAT, builder.select(below, builder.fneg(gap), gap))


def _atomic(operation: str, builder: Builder, array: Value, at: object, *values: object) -> Value:
    address = builder.address_of(array, at)
    operands = [builder.code_of(value, Kind("int32")) for value in values]
    if operation == "swap":
        found = builder.extract_value(builder.cmpxchg(address, *operands, "monotonic"), 0)
    else:
        found = builder.atomic_rmw(operation, address, *operands, "monotonic")
    return Value(INT, builder.sext(found, INT64))


def _call_closure(builder: Builder, closure: Value, *numbers: object) -> Value:
    function = builder.inttoptr(builder.load(closure.code), CLOSURE_FUNCTION.as_pointer())
    return Value(FLOAT, builder.call(function, [closure.code, *builder.alike(*numbers)[1]]))


def _call_address(builder: Builder, address: Value, *words: object) -> Value:
    function = builder.inttoptr(address.code, ir.FunctionType(INT64, [INT64, INT64]).as_pointer())
    return Value(INT, builder.call(function, builder.alike(*words)[1]))


def _words_at(builder: Builder, address: Value) -> Value:
    return Value(Kind("int64", is_array=True), builder.inttoptr(address.code, INT64.as_pointer()))


#: For each operator, the function that applies it at compile time, and its emitter.
OPERATORS: dict[type, tuple[Callable[..., object], Emitter | None]] = {
    ast.Add: (operator.add, partial(_arithmetic, "add", "fadd")),
    ast.Sub: (operator.sub, partial(_arithmetic, "sub", "fsub")),
    ast.Mult: (operator.mul, partial(_arithmetic, "mul", "fmul")),
    ast.Div: (operator.truediv, partial(_on_floats, "fdiv")),
    ast.FloorDiv: (operator.floordiv, lambda builder, a, b: _divmod(builder, a, b)[0]),
    ast.Mod: (operator.mod, lambda builder, a, b: _divmod(builder, a, b)[1]),
    ast.Pow: (operator.pow, None),
    ast.LShift: (operator.lshift, partial(_shift, "shl", "shl")),
    ast.RShift: (operator.rshift, partial(_shift, "ashr", "lshr")),
    ast.BitAnd: (operator.and_, partial(_bitwise, "and_")),
    ast.BitOr: (operator.or_, partial(_bitwise, "or_")),
    ast.BitXor: (operator.xor, partial(_bitwise, "xor")),
    ast.USub: (operator.neg, _negate),
    ast.Invert: (operator.invert, lambda builder, a: Value(a.kind, builder.not_(a.code))),
    ast.Not: (operator.not_, lambda builder, a: _compare("==", builder, a, 0)),
    ast.Eq: (operator.eq, partial(_compare, "==")),
    ast.NotEq: (operator.ne, partial(_compare, "!=")),
    ast.Lt: (operator.lt, partial(_compare, "<")),
    ast.LtE: (operator.le, partial(_compare, "<=")),
    ast.Gt: (operator.gt, partial(_compare, ">")),
    ast.GtE: (operator.ge, partial(_compare, ">=")),
}

PRIMITIVES: dict[object, Emitter] = {
    **{function: partial(_on_floats, function.__name__) for function in language.MATH},
    int: lambda builder, a: builder.converted(a, INT),
    min: partial(_extreme, "<"),
    max: partial(_extreme, ">"),
    abs: _absolute,
    simd.load: _load,
    simd.prefetch: _prefetch,
    simd.shift_in: _shift_in,
    simd.zero_lanes: _zero_lanes,
    simd.larger: partial(_extreme, ">"),
    simd.least: _least,
    simd.masked_sum: _masked_sum,
    simd.multiply_add: _multiply_add,
    simd.add_pair_products: _add_pair_products,
    simd.at_most: partial(_mask, "<="),
    simd.equal: partial(_mask, "=="),
    simd.first_bit: _first_bit,
    simd.count_bits: lambda builder, a: Value(INT, builder.ctpop(builder.code_of(a, INT))),
    simd.differing_bits: _differing_bits,
    simd.has_bits: _has_bits,
    language.double: lambda builder, a: builder.converted(a, FLOAT),
    language.cast_like: lambda builder, example, a: builder.converted(a, kind_of(example)),
    language.difference: _difference,
    language.compare_and_swap: partial(_atomic, "swap"),
    language.fetch_add: partial(_atomic, "add"),
    language.fetch_min: partial(_atomic, "min"),
    language.fence: lambda builder: builder.fence("seq_cst"),
    language.call_closure: _call_closure,
    language.call_address: _call_address,
    language.words_at: _words_at,
}
