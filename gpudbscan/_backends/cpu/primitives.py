"""The kernel language's types and primitives as LLVM instructions."""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from .. import language

INT64 = ir.IntType(64)
#: For each primitive, a function from the types of its arguments to that of its result, and one
#: that emits its instructions. For an operator the first gives None unless an argument is lanes.
PRIMITIVES: dict[Any, tuple[Callable[..., Any], Callable[..., Any]]] = {}


class ConstantType(types.Integer):
    """An int64 argument of a primitive whose value is known at compile time."""

    def __init__(self, value: int) -> None:
        super().__init__("int64")
        self.value = value

    @property
    def key(self) -> int:
        return self.value


class LanesType(types.Type):
    """A SIMD vector of `count` elements."""

    def __init__(self, dtype: Any, count: int) -> None:
        super().__init__(f"Lanes({dtype} x {count})")
        self.dtype, self.count = dtype, count


register_model(ConstantType)(models.IntegerModel)


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    """Holds lanes as an LLVM vector."""

    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _define(function: Any, typer: Callable[..., Any]) -> Callable[..., None]:
    """Give a primitive its result type and, as a decorator, its instructions."""
    return lambda lower: PRIMITIVES.update({function: (typer, lower)})


def _lanes_among(*kinds: Any) -> LanesType | None:
    return next((kind for kind in kinds if isinstance(kind, LanesType)), None)


def _spread(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Return all arguments as lanes, repeating each scalar."""
    lanes: Any = _lanes_among(*signature.args)
    vector = context.get_value_type(lanes)
    everywhere = ir.Constant(ir.VectorType(ir.IntType(32), lanes.count), None)
    spread = []
    for kind, value in zip(signature.args, values, strict=True):
        if kind != lanes:
            scalar = context.cast(builder, value, kind, lanes.dtype)
            one = builder.insert_element(vector(ir.Undefined), scalar, INT64(0))
            value = builder.shuffle_vector(one, one, everywhere)
        spread.append(value)
    return spread


def _call(builder: Any, name: str, *operands: Any, result: Any = None) -> Any:
    """Call the version of an LLVM intrinsic for the vector type of its last operand."""
    vector = operands[-1].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(result or vector, [operand.type for operand in operands])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}"), operands
    )


def _lanewise(function: Any, typer: Any, emit: Callable[..., Any]) -> None:
    """Define a primitive on lanes, whose scalar arguments are repeated in every lane."""

    @_define(function, typer)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_spread(context, builder, signature, values))


def _mask(builder: Any, relation: str, a: Any, b: Any) -> Any:
    """Compare two vectors, and return an int64 with one bit for each lane."""
    integers = isinstance(a.type.element, ir.IntType)
    flags = (builder.icmp_signed if integers else builder.fcmp_ordered)(relation, a, b)
    return builder.zext(builder.bitcast(flags, ir.IntType(a.type.count)), INT64)


def _add(builder: Any, a: Any, b: Any) -> Any:
    return (builder.add if isinstance(a.type.element, ir.IntType) else builder.fadd)(a, b)


def _add_pair_products(builder: Any, total: Any, words: Any, word: Any) -> Any:
    """Spell out the pattern that LLVM turns into `pmaddwd`, or with VNNI into `vpdpwssd`."""
    count, int32 = total.type.count, total.type.element
    halves, widened = (ir.VectorType(kind, 2 * count) for kind in (ir.IntType(16), int32))
    factors = (builder.sext(builder.bitcast(lanes, halves), widened) for lanes in (words, word))
    products = builder.mul(*factors)
    even, odd = (
        builder.shuffle_vector(products, products, total.type([*range(start, 2 * count, 2)]))
        for start in (0, 1)
    )
    return builder.add(total, builder.add(even, odd))


_lanewise(language.add_pair_products, _lanes_among, _add_pair_products)
_lanewise(operator.add, _lanes_among, _add)
_lanewise(operator.sub, _lanes_among, ir.IRBuilder.fsub)
_lanewise(operator.mul, _lanes_among, ir.IRBuilder.fmul)
_lanewise(
    language.larger,
    _lanes_among,
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a),
)
_lanewise(language.magnitude, lambda a: a, lambda builder, a: _call(builder, "fabs", a))
_lanewise(
    language.multiply_add,
    _lanes_among,
    lambda builder, a, b, c: _call(builder, "fmuladd", a, b, c),
)
_lanewise(
    language.at_most, lambda a, b: types.int64, lambda builder, a, b: _mask(builder, "<=", a, b)
)
_lanewise(
    language.equal, lambda a, b: types.int64, lambda builder, a, b: _mask(builder, "==", a, b)
)


def _on_words(function: Any, emit: Callable[..., Any]) -> None:
    """Define a primitive that takes int32 lanes and a word, and gives whole numbers as float32."""

    def as_floats(builder: Any, a: Any, word: Any) -> Any:
        floats = ir.VectorType(ir.FloatType(), a.type.count)
        return builder.uitofp(emit(builder, a, word), floats)

    _lanewise(function, lambda a, word: LanesType(types.float32, a.count), as_floats)


_on_words(
    language.differing_bits, lambda builder, a, word: _call(builder, "ctpop", builder.xor(a, word))
)
_on_words(
    language.has_bits,
    lambda builder, a, word: builder.icmp_signed("==", builder.and_(a, word), word),
)


@_define(language.least, lambda a: a.dtype)
def _least(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    lanes = values[0]
    infinite = lanes.type([math.inf] * lanes.type.count)
    numbers = builder.select(builder.fcmp_ordered("<", lanes, infinite), lanes, infinite)
    call = _call(builder, "vector.reduce.fmin", numbers, result=lanes.type.element)
    call.fastmath.add("nnan")
    return call


def _load_lanes(builder: Any, array: Any, at: Any, count: int) -> Any:
    address = builder.gep(array, [at])
    vector = ir.VectorType(array.type.pointee, count)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


@_define(language.masked_sum, lambda array, at, mask, width: array.dtype)
def _masked_sum(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (array, at, mask, _), count = values, signature.args[3].value
    lanes = _load_lanes(builder, array, at, count)
    marked = builder.bitcast(
        builder.trunc(mask, ir.IntType(count)), ir.VectorType(ir.IntType(1), count)
    )
    terms, zero = builder.select(marked, lanes, lanes.type(None)), lanes.type.element(0)
    call = _call(builder, "vector.reduce.fadd", zero, terms, result=zero.type)
    call.fastmath.add("reassoc")
    return call


@_define(language.load, lambda array, at, width: LanesType(array.dtype, width.value))
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _load_lanes(builder, values[0], values[1], signature.return_type.count)


@_define(language.prefetch, lambda array, at: types.none)
def _prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = builder.bitcast(builder.gep(values[0], [values[1]]), cgutils.voidptr_t)
    read, keep, data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
    kind = ir.FunctionType(ir.VoidType(), [address.type, *[read.type] * 3])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, read, keep, data])
    return context.get_dummy_value()


@_define(language.zero_lanes, lambda array, width: LanesType(array.dtype, width.value))
def _zero_lanes(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.get_value_type(signature.return_type)(None)


def _on_bits(function: Any, emit: Callable[..., Any]) -> None:
    """Define a primitive from one int64 to another."""

    @_define(function, lambda mask: types.int64)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, context.cast(builder, values[0], signature.args[0], types.int64))


_on_bits(language.first_bit, lambda builder, mask: builder.cttz(mask, ir.IntType(1)(0)))
_on_bits(language.count_bits, lambda builder, mask: builder.ctpop(mask))
_on_bits(
    language.low_bits,
    lambda builder, count: builder.select(
        builder.icmp_signed(">=", count, INT64(64)),
        INT64(-1),
        builder.not_(builder.shl(INT64(-1), count)),
    ),
)


@_define(language.double, lambda value: types.float64)
def _double(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.cast(builder, values[0], signature.args[0], types.float64)


@_define(language.cast_like, lambda example, value: example)
def _cast_like(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.cast(builder, values[1], signature.args[1], signature.return_type)


@_define(language.difference, lambda a, b: types.float64)
def _difference(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (a, b), (kind, other) = values, signature.args
    if kind != other or not isinstance(kind, types.Integer):
        return builder.fsub(
            context.cast(builder, a, kind, types.float64),
            context.cast(builder, b, other, types.float64),
        )
    below = (builder.icmp_signed if kind.signed else builder.icmp_unsigned)("<", a, b)
    gap = builder.uitofp(
        builder.select(below, builder.sub(b, a), builder.sub(a, b)), ir.DoubleType()
    )
    return builder.select(below, builder.fneg(gap), gap)


def _atomic(function: Any, typer: Any, emit: Callable[..., Any]) -> None:
    """Define a primitive on one element of an int32 array. `emit` gets its address."""

    @_define(function, typer)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            context.cast(builder, value, kind, types.int32)
            for value, kind in zip(values[2:], signature.args[2:], strict=True)
        ]
        return builder.sext(emit(builder, builder.gep(values[0], [values[1]]), *operands), INT64)


_atomic(
    language.compare_and_swap,
    lambda array, at, old, new: types.int64,
    lambda builder, address, old, new: builder.extract_value(
        builder.cmpxchg(address, old, new, "monotonic"), 0
    ),
)
_atomic(
    language.fetch_add,
    lambda array, at, value: types.int64,
    lambda builder, address, value: builder.atomic_rmw("add", address, value, "monotonic"),
)
_atomic(
    language.fetch_min,
    lambda array, at, value: types.int64,
    lambda builder, address, value: builder.atomic_rmw("min", address, value, "monotonic"),
)
_atomic(
    language.arrive,
    lambda counters, at: types.int64,
    lambda builder, address: builder.atomic_rmw("add", address, ir.IntType(32)(1), "acq_rel"),
)


@_define(language.fence, lambda: types.none)
def _fence(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.fence("seq_cst")
    return context.get_dummy_value()
