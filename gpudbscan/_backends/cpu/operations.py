"""The values of a kernel while it is translated, and the instructions that work on them.

What is known at compile time stays a Python object: a number, a function, or a record whose
fields are values. Operations on such objects are done at once, and leave no code behind.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from .primitives import PRIMITIVES, ConstantType


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    """Something known only at run time: its Numba type, and the LLVM value that holds it."""

    kind: Any
    code: Any


def kind_of(value: Any) -> Any:
    """Return the Numba type of a value, or the one that a Python number would get."""
    if isinstance(value, Value):
        return value.kind
    if not isinstance(value, int | float):
        raise TypeError(f"only numbers, lanes and arrays can vary at run time, not {value!r}")
    if isinstance(value, bool):
        return types.boolean
    return types.int64 if isinstance(value, int) else types.float64


@functools.cache
def _signature(typing: Any, function: Any, kinds: tuple[Any, ...]) -> tuple[Any, Any]:
    """Return Numba's type of a built-in function, and its signature for some arguments."""
    callee = typing.resolve_value_type(function)
    signature = typing.resolve_function_type(callee, kinds, {})
    if signature is None:
        raise TypeError(f"{function.__name__} does not take {kinds}")
    return callee, signature


class Operations:
    """Emits instructions. Types and arithmetic are Numba's, but integers always have 64 bits."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def common_kind(self, kinds: Sequence[Any]) -> Any:
        """Return the type that can hold values of all these types."""
        if len(set(kinds)) == 1:
            return kinds[0]
        if (kind := self.context.typing_context.unify_types(*kinds)) is None:
            raise TypeError(f"no one type holds all of {kinds}")
        return kind

    def code(self, value: Any, kind: Any) -> Any:
        """Return the LLVM value of anything, converted to a type."""
        own = kind_of(value)
        code = value.code if isinstance(value, Value) else self.context.get_constant(own, value)
        return code if own == kind else self.context.cast(self.builder, code, own, kind)

    def widened(self, value: Value) -> Value:
        """Extend a narrow integer to 64 bits."""
        if isinstance(value.kind, types.Integer) and value.kind.bitwidth < 64:
            return Value(types.int64, self.code(value, types.int64))
        return value

    def truth(self, value: Any) -> bool | Value:
        """Return the truth of a value: a plain bool if it is known at compile time."""
        if isinstance(value, Value):
            return Value(types.boolean, self.code(value, types.boolean))
        return bool(value)

    def element(self, array: Value, at: Any) -> Value:
        return self.widened(Value(array.kind.dtype, self.builder.load(self._address(array, at))))

    def store(self, array: Value, at: Any, value: Any) -> None:
        self.builder.store(self.code(value, array.kind.dtype), self._address(array, at))

    def _address(self, array: Value, at: Any) -> Any:
        if not isinstance(kind_of(at), types.Integer):
            raise TypeError(f"an index must be an integer, not {kind_of(at)}")
        return self.builder.gep(array.code, [self.code(at, types.int64)])

    def apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        """Call a primitive, an operator or a built-in function."""
        if operands and not any(isinstance(operand, Value) for operand in operands):
            result = function(*operands)
            result = result.item() if isinstance(result, np.generic) else result
            return (result + 2**63) % 2**64 - 2**63 if type(result) is int else result
        if function is int:
            return Value(types.int64, self.code(operands[0], types.int64))
        if function in (min, max):
            return self._extreme(operator.lt if function is min else operator.gt, *operands)
        found = self._primitive(function, operands) or self._built_in(function, operands)
        signature, lower = found
        codes = [self.code(*pair) for pair in zip(operands, signature.args, strict=True)]
        return self.widened(Value(signature.return_type, lower(signature, codes)))

    def _extreme(self, beats: Any, first: Any, second: Any) -> Value:
        """Emit `min` or `max`, which as in Python give their first argument if either is NaN."""
        kind = self.common_kind([kind_of(first), kind_of(second)])
        a, b = (Value(kind, self.code(each, kind)) for each in (first, second))
        return Value(kind, self.builder.select(self.apply(beats, b, a).code, b.code, a.code))

    def _primitive(self, function: Any, operands: Sequence[Any]) -> Any:
        """Return the signature of a primitive and the function that emits it, or else None."""
        if function not in PRIMITIVES:
            return None
        typer, lower = PRIMITIVES[function]
        kinds = [ConstantType(each) if type(each) is int else kind_of(each) for each in operands]
        if (result := typer(*kinds)) is None:  # An operator, and no operand is lanes.
            return None
        return result(*kinds), functools.partial(lower, self.context, self.builder)

    def _built_in(self, function: Any, operands: Sequence[Any]) -> Any:
        """Return the same for an operator or a function that Numba implements."""
        function, kinds = getattr(function, "__wrapped__", function), tuple(map(kind_of, operands))
        callee, signature = _signature(self.context.typing_context, function, kinds)
        lower = self.context.get_function(callee, signature)
        return signature, lambda signature, codes: lower(self.builder, codes)


class Junction:
    """A place where paths of control meet, and each brings its own values of some names."""

    def __init__(self, operations: Operations) -> None:
        self.operations, self.builder = operations, operations.builder
        self.paths: list[tuple[Any, dict[str, Any]]] = []

    def arrive(self, values: dict[str, Any]) -> None:
        """End the current path here."""
        self.paths.append((self.builder.block, values))

    def leave(self) -> dict[str, Any] | None:
        """Go on from here with the names that all paths have, or return None if none has come."""
        if len(self.paths) <= 1:
            for block, values in self.paths:
                self.builder.position_at_end(block)
                return values
            return None
        meeting = self.builder.append_basic_block()
        for block, _ in self.paths:
            self.builder.position_at_end(block)
            self.builder.branch(meeting)
        self.builder.position_at_end(meeting)
        names = [name for name in self.paths[0][1] if all(name in some for _, some in self.paths)]
        return {name: self._merged(name) for name in names}

    def _merged(self, name: str) -> Any:
        given = [values[name] for _, values in self.paths]
        if all(value is given[0] for value in given):
            return given[0]
        merged = self.variable(self.operations.common_kind([*map(kind_of, given)]))
        for block, values in self.paths:
            self.feed(merged, block, values[name])
        return merged

    def variable(self, kind: Any) -> Value:
        """Return a value of the current block that depends on the path which led to it."""
        return Value(kind, self.builder.phi(self.operations.context.get_value_type(kind)))

    def feed(self, variable: Value, block: Any, value: Any) -> None:
        """Say what a `variable` is on the path from a block."""
        with self.builder.goto_block(block):
            variable.code.add_incoming(self.operations.code(value, variable.kind), block)
