"""The primitives of the kernel language as LLVM instructions. `language.py` says what each does."""

import math
from collections.abc import Callable
from typing import TypeVar

from llvmlite import ir
from llvmlite.ir import IRBuilder as Builder

from .. import language
from .arguments import Kind
from .operators import EMITTERS, absolute, alike, compare
from .values import (
    CLOSURE_FUNCTION,
    FLOAT,
    INT,
    INT32,
    INT64,
    UNSIGNED,
    Value,
    address_of,
    code_of,
    converted,
    intrinsic,
    kind_of,
    llvm_type,
)

_Emitter = TypeVar("_Emitter", bound=Callable[..., Value | None])


def _primitive(emit: _Emitter) -> _Emitter:
    """Register the instructions for the function of the same name in `language.py`."""
    EMITTERS[getattr(language, emit.__name__)] = emit
    return emit


@_primitive
def load(builder: Builder, array: Value, at: object, width: int) -> Value:
    kind = Kind(array.kind.dtype, width)
    address = builder.bitcast(address_of(builder, array, at), llvm_type(kind).as_pointer())
    return Value(kind, builder.load(address, align=1))


@_primitive
def prefetch(builder: Builder, array: Value, at: object) -> None:
    address = builder.bitcast(address_of(builder, array, at), ir.IntType(8).as_pointer())
    read, keep, data = INT32(0), INT32(3), INT32(1)
    signature = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
    builder.call(function, [address, read, keep, data])


def _flags(builder: Builder, mask: ir.Value, width: int) -> ir.Value:
    bits = builder.trunc(mask, ir.IntType(width))
    return builder.bitcast(bits, llvm_type(Kind("bool", width)))


@_primitive
def shift_in(
    builder: Builder, array: Value, at: object, marks: object, value: object, width: int
) -> None:
    """Load and store whole vectors at one address, so that the next call's load need not stall."""
    lanes, address = load(builder, array, at, width), address_of(builder, array, at)
    after = builder.load(builder.gep(address, [INT64(width)]))
    tail = builder.insert_element(lanes.code, after, INT32(0))
    next_lanes = llvm_type(Kind("int32", width))([*range(1, width + 1)])
    following = builder.shuffle_vector(lanes.code, tail, next_lanes)
    mask = code_of(builder, marks, INT)
    moves = _flags(builder, builder.lshr(mask, INT64(1)), width)
    moved = builder.select(moves, following, code_of(builder, value, lanes.kind))
    changed = builder.select(_flags(builder, mask, width), moved, lanes.code)
    builder.store(changed, builder.bitcast(address, changed.type.as_pointer()), align=1)


@_primitive
def zero_lanes(builder: Builder, array: Value, width: int) -> Value:
    kind = Kind(array.kind.dtype, width)
    return Value(kind, llvm_type(kind)(None))


@_primitive
def larger(builder: Builder, a: object, b: object) -> Value:
    kind, (first, second) = alike(builder, a, b)
    return Value(kind, builder.select(builder.fcmp_ordered(">", second, first), second, first))


@_primitive
def magnitude(builder: Builder, a: Value) -> Value:
    return absolute(builder, a)


@_primitive
def least(builder: Builder, a: Value) -> Value:
    infinite = code_of(builder, math.inf, a.kind)
    numbers = builder.select(builder.fcmp_ordered("<", a.code, infinite), a.code, infinite)
    smallest = intrinsic(builder, "vector.reduce.fmin", numbers, result=numbers.type.element)
    smallest.fastmath.add("nnan")
    return Value(Kind(a.kind.dtype), smallest)


@_primitive
def masked_sum(builder: Builder, array: Value, at: object, mask: object, width: int) -> Value:
    lanes = load(builder, array, at, width).code
    marked = _flags(builder, code_of(builder, mask, INT), width)
    terms, zero = builder.select(marked, lanes, lanes.type(None)), lanes.type.element(0)
    total = intrinsic(builder, "vector.reduce.fadd", zero, terms, result=zero.type)
    total.fastmath.add("reassoc")
    return Value(Kind(array.kind.dtype), total)


@_primitive
def multiply_add(builder: Builder, a: object, b: object, c: object) -> Value:
    kind, codes = alike(builder, a, b, c)
    return Value(kind, intrinsic(builder, "fmuladd", *codes))


@_primitive
def add_pair_products(builder: Builder, total: Value, words: Value, word: object) -> Value:
    """Spell out the pattern that LLVM turns into `pmaddwd`, or with VNNI into `vpdpwssd`."""
    kind, count = total.kind, total.kind.lanes
    halves, wide = llvm_type(Kind("int16", 2 * count)), llvm_type(Kind("int32", 2 * count))
    factors = (builder.bitcast(lanes, halves) for lanes in alike(builder, words, word)[1])
    products = builder.mul(*(builder.sext(factor, wide) for factor in factors))
    even, odd = (
        builder.shuffle_vector(products, products, llvm_type(kind)([*range(start, 2 * count, 2)]))
        for start in (0, 1)
    )
    return Value(kind, builder.add(total.code, builder.add(even, odd)))


def _mask(builder: Builder, flags: Value) -> Value:
    bits = builder.bitcast(flags.code, ir.IntType(flags.kind.lanes))
    return Value(INT, builder.zext(bits, INT64))


@_primitive
def at_most(builder: Builder, a: Value, bound: object) -> Value:
    return _mask(builder, compare("<=", builder, a, bound))


@_primitive
def equal(builder: Builder, a: Value, value: object) -> Value:
    return _mask(builder, compare("==", builder, a, value))


def _as_floats(builder: Builder, whole_numbers: ir.Value) -> Value:
    kind = Kind("float32", whole_numbers.type.count)
    return Value(kind, builder.uitofp(whole_numbers, llvm_type(kind)))


@_primitive
def differing_bits(builder: Builder, a: Value, word: object) -> Value:
    differing = builder.xor(a.code, code_of(builder, word, a.kind))
    return _as_floats(builder, intrinsic(builder, "ctpop", differing))


@_primitive
def has_bits(builder: Builder, a: Value, word: object) -> Value:
    words = code_of(builder, word, a.kind)
    return _as_floats(builder, builder.icmp_signed("==", builder.and_(a.code, words), words))


@_primitive
def first_bit(builder: Builder, mask: object) -> Value:
    return Value(INT, builder.cttz(code_of(builder, mask, INT), ir.IntType(1)(0)))


@_primitive
def count_bits(builder: Builder, mask: object) -> Value:
    return Value(INT, builder.ctpop(code_of(builder, mask, INT)))


@_primitive
def low_bits(builder: Builder, count: object) -> Value:
    bits = code_of(builder, count, INT)
    some = builder.not_(builder.shl(INT64(-1), bits))
    return Value(INT, builder.select(builder.icmp_signed(">=", bits, INT64(64)), INT64(-1), some))


@_primitive
def double(builder: Builder, value: object) -> Value:
    return converted(builder, value, FLOAT)


@_primitive
def cast_like(builder: Builder, example: object, value: object) -> Value:
    return converted(builder, value, kind_of(example))


@_primitive
def difference(builder: Builder, a: object, b: object) -> Value:
    if kind_of(a) != kind_of(b) or kind_of(a) not in (INT, UNSIGNED):
        return Value(FLOAT, builder.fsub(code_of(builder, a, FLOAT), code_of(builder, b, FLOAT)))
    below, (left, right) = compare("<", builder, a, b).code, alike(builder, a, b)[1]
    # The gap may not fit a signed integer, but it fits an unsigned one.
    whole_gap = builder.select(below, builder.sub(right, left), builder.sub(left, right))
    gap = builder.uitofp(whole_gap, llvm_type(FLOAT))
    return Value(FLOAT, builder.select(below, builder.fneg(gap), gap))


@_primitive
def compare_and_swap(builder: Builder, array: Value, at: object, old: object, new: object) -> Value:
    operands = (code_of(builder, value, Kind("int32")) for value in (old, new))
    outcome = builder.cmpxchg(address_of(builder, array, at), *operands, "monotonic")
    return Value(INT, builder.sext(builder.extract_value(outcome, 0), INT64))


def _update(
    builder: Builder, operation: str, array: Value, at: object, value: object, ordering: str
) -> Value:
    address, operand = address_of(builder, array, at), code_of(builder, value, Kind("int32"))
    return Value(
        INT, builder.sext(builder.atomic_rmw(operation, address, operand, ordering), INT64)
    )


@_primitive
def fetch_add(builder: Builder, array: Value, at: object, value: object) -> Value:
    return _update(builder, "add", array, at, value, "monotonic")


@_primitive
def fetch_min(builder: Builder, array: Value, at: object, value: object) -> Value:
    return _update(builder, "min", array, at, value, "monotonic")


@_primitive
def fence(builder: Builder) -> None:
    builder.fence("seq_cst")


@_primitive
def call_closure(builder: Builder, closure: Value, first: object, second: object) -> Value:
    function = builder.inttoptr(builder.load(closure.code), CLOSURE_FUNCTION.as_pointer())
    numbers = code_of(builder, first, INT), code_of(builder, second, INT)
    return Value(FLOAT, builder.call(function, [closure.code, *numbers]))


@_primitive
def call_address(builder: Builder, address: Value, first: object, second: object) -> Value:
    function = builder.inttoptr(address.code, ir.FunctionType(INT64, [INT64, INT64]).as_pointer())
    numbers = code_of(builder, first, INT), code_of(builder, second, INT)
    return Value(INT, builder.call(function, numbers))


@_primitive
def words_at(builder: Builder, address: Value) -> Value:
    return Value(Kind("int64", is_array=True), builder.inttoptr(address.code, INT64.as_pointer()))
