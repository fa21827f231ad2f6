"""Calls through a function pointer, by which one compiled kernel serves many kinds of record.

The first word of a closure holds the address of a function. Each further word holds an array or a
scalar of the record, and the function reads them back.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from ..language import CLOSURE_WORDS
from .operations import Operations, Value
from .primitives import INT64

_FUNCTION = ir.FunctionType(ir.DoubleType(), [INT64.as_pointer(), INT64, INT64])


def _word(builder: Any, closure: Any, number: int, kind: Any) -> Any:
    """Return the address of one word of a closure, as a pointer to an LLVM type."""
    if number >= CLOSURE_WORDS:
        raise ValueError("the record has too many fields for a closure")
    return builder.bitcast(builder.gep(closure, [INT64(number)]), kind.as_pointer())


def new_function(operations: Operations) -> tuple[Any, Operations]:
    """Return an empty function that a closure can point to, and the means to emit its body."""
    module = operations.builder.module
    function = ir.Function(module, _FUNCTION, module.get_unique_name("closure"))
    function.linkage = "internal"
    return function, Operations(operations.context, ir.IRBuilder(function.append_basic_block()))


def make(operations: Operations, closure: Value, method: Any, inline: Callable[..., Any]) -> None:
    """Emit a function for a bound method, whose body `inline` emits, and fill a closure for it."""
    outside, words = operations.builder, iter(range(1, CLOSURE_WORDS + 1))
    function, inside = new_function(operations)
    own, *numbers = function.args

    def handed_over(value: Any) -> Any:
        """Store a value in the closure, and return it as the new function reads it back."""
        if isinstance(value, tuple):
            return type(value)(*map(handed_over, value))
        if not isinstance(value, Value):
            return value
        place = next(words), value.code.type
        outside.store(value.code, _word(outside, closure.code, *place))
        return Value(value.kind, inside.builder.load(_word(inside.builder, own, *place)))

    outside.store(function, _word(outside, closure.code, 0, function.type))
    arguments = [handed_over(method.__self__), *(Value(types.int64, each) for each in numbers)]
    result = inline(inside, method.__func__, arguments)
    inside.builder.ret(inside.code(result, types.float64))


def call(operations: Operations, closure: Value, *numbers: Any) -> Value:
    """Emit a call of the function in a closure."""
    builder, codes = operations.builder, [operations.code(each, types.int64) for each in numbers]
    function = builder.load(_word(builder, closure.code, 0, _FUNCTION.as_pointer()))
    return Value(types.float64, builder.call(function, [closure.code, *codes]))
