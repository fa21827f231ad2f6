"""Translate a kernel's source to LLVM instructions, with every call inlined.

Numba would infer the types of each function, and optimise it, before inlining it in its callers.
In the kernel language a variable keeps its first type, so one pass over the syntax does. That
takes a tenth of the time, and never enters a branch that a `constant` rules out.
"""

import ast
import builtins
import functools
import inspect
import operator
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any

from numba.core import cgutils

from ..language import DEVICE_FUNCTIONS, call_closure, make_closure
from ..sources import source_of
from . import closures
from .operations import Junction, Operations, Value, kind_of

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
#: The name under which a junction merges the value of an expression or of a call.
_RESULT = "the result"


@functools.cache
def _definition(function: Any) -> Any:
    return ast.parse(source_of(function)).body[0]


@functools.cache
def _assigned_in(loop: ast.AST) -> list[str]:
    """Return the names that a loop may change."""
    names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
    return sorted({name.id for name in names if isinstance(name.ctx, ast.Store)})


def for_each_item(
    operations: Operations, kernel: Any, start: Value, stop: Value, arguments: Sequence[Any]
) -> None:
    """Emit a loop that calls a kernel for the items from `start` to `stop`."""
    with cgutils.for_range(operations.builder, stop.code, start.code) as loop:
        _inline(operations, kernel, [Value(start.kind, loop.index), *arguments])


def _inline(operations: Operations, function: Any, arguments: Sequence[Any]) -> Any:
    return _Call(operations, function, arguments).result()


class _Call:
    """One call of a function, while its body is emitted."""

    def __init__(self, operations: Operations, function: Any, arguments: Sequence[Any]) -> None:
        self.operations, self.builder, self.function = operations, operations.builder, function
        names = [parameter.arg for parameter in _definition(function).args.args]
        #: The value of each local name; None where no path leads to the current statement.
        self.variables: Any = dict(zip(names, arguments, strict=True))
        self.returns = Junction(operations)
        #: Where `continue` and `break` go, for each loop that is open.
        self.loops: list[tuple[Junction, Junction]] = []

    def result(self) -> Any:
        """Emit the body, and return the value of the call."""
        self.run(_definition(self.function).body)
        self.go_to(self.returns, {})
        return (self.returns.leave() or {}).get(_RESULT)

    def run(self, statements: Sequence[ast.stmt]) -> None:
        """Emit some statements, up to the first that no path reaches."""
        for statement in statements:
            if self.variables is None:
                return
            try:
                self.execute(statement)
            except Exception as error:
                line = ast.unparse(statement).partition("\n")[0]
                error.add_note(f"while compiling {self.function.__qualname__}: {line}")
                raise

    def go_to(self, junction: Junction, values: dict[str, Any] | None = None) -> None:
        """End the current path, if there is one, with these values or else the variables."""
        if self.variables is not None:
            junction.arrive(self.variables if values is None else values)
            self.variables = None

    def execute(self, statement: ast.stmt) -> None:
        """Emit one statement."""
        match statement:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.evaluate(value))
            case ast.AugAssign(target, operation, value):
                self.assign(target, self.evaluate(ast.BinOp(target, operation, value)))
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Return(value):
                self.go_to(self.returns, {_RESULT: self.evaluate(value)} if value else {})
            case ast.If(test, body, otherwise):
                after = Junction(self.operations)
                for holds in self.outcomes(self.evaluate(test)):
                    self.run(body if holds else otherwise)
                    self.go_to(after)
                self.variables = after.leave()
            case ast.While(test, _, []):
                self.loop(statement, lambda: self.evaluate(test), lambda: None)
            case ast.For(ast.Name(name), ast.Call(callee, limits), _, []) if (
                self.evaluate(callee) is range
            ):
                self.range_loop(statement, name, *map(self.evaluate, limits))
            case ast.Continue() | ast.Break():
                again, after = self.loops[-1]
                self.go_to(after if isinstance(statement, ast.Break) else again)
            case ast.Pass():
                pass
            case _:
                raise SyntaxError("the kernel language has no such statement")

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.variables[name] = value
            case ast.Subscript(array, at):
                self.operations.store(self.evaluate(array), self.evaluate(at), value)
            case _:
                raise SyntaxError("a kernel can assign only to names and to elements of arrays")

    def outcomes(self, condition: Any) -> Any:
        """Yield each truth value that a condition can have, on a path of its own."""
        truth, variables = self.operations.truth(condition), self.variables
        if not isinstance(truth, Value):
            yield truth
            return
        blocks = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.cbranch(truth.code, *blocks)
        for holds, block in zip((True, False), blocks, strict=True):
            self.builder.position_at_end(block)
            self.variables = dict(variables)
            yield holds

    def range_loop(self, statement: ast.For, name: str, *limits: Any) -> None:
        """Emit a loop over an ascending range. Its body may assign to the loop's variable."""
        start, stop, step = (0, *limits, 1) if len(limits) == 1 else (*limits, 1)[:3]
        if not isinstance(step, Value) and step <= 0:
            raise ValueError("a range in a kernel must ascend")
        apply, counter = self.operations.apply, f"the count of {name}"

        def goes_on() -> Any:
            self.variables[name] = self.variables[counter]
            return apply(operator.lt, self.variables[counter], stop)

        def advance() -> None:
            self.variables[counter] = apply(operator.add, self.variables[counter], step)

        self.variables.pop(name, None)
        self.variables[counter] = start
        self.loop(statement, goes_on, advance, counter)
        for local in (name, counter) if self.variables is not None else ():
            self.variables.pop(local, None)

    def loop(self, statement: Any, goes_on: Any, advance: Any, *counters: str) -> None:
        """Emit a loop. `goes_on()` emits its test, and `advance()` what follows each turn.

        The variables that it changes, and the hidden `counters`, are carried from turn to turn.
        """
        again, after = Junction(self.operations), Junction(self.operations)
        before, head = self.builder.block, self.builder.append_basic_block()
        self.builder.branch(head)
        self.builder.position_at_end(head)
        names = [name for name in (*_assigned_in(statement), *counters) if name in self.variables]
        carried = {name: again.variable(kind_of(self.variables[name])) for name in names}
        for name, variable in carried.items():
            again.feed(variable, before, self.variables[name])
        self.variables |= carried

        self.loops.append((again, after))
        for holds in self.outcomes(goes_on()):
            self.run(statement.body if holds else ())
            self.go_to(again if holds else after)
        self.loops.pop()

        self.variables = again.leave()
        if self.variables is not None:
            advance()
            for name, variable in carried.items():
                value = self.look_up(name)
                kinds = [variable.kind, kind_of(value)]
                if self.operations.common_kind(kinds) != variable.kind:
                    raise TypeError(f"{name} must keep its first type, {kinds[0]}, not {kinds[1]}")
                again.feed(variable, self.builder.block, value)
            self.builder.branch(head)
        self.variables = after.leave()

    def evaluate(self, expression: ast.expr) -> Any:
        """Emit an expression, and return its value."""
        apply, evaluate = self.operations.apply, self.evaluate
        match expression:
            case ast.Name(name):
                return self.look_up(name)
            case ast.Attribute(owner, name):
                return getattr(evaluate(owner), name)
            case ast.Constant(value):
                return value
            case ast.BinOp(left, operation, right) | ast.Compare(left, [operation], [right]):
                return apply(_OPERATORS[type(operation)], evaluate(left), evaluate(right))
            case ast.UnaryOp(operation, operand):
                return apply(_OPERATORS[type(operation)], evaluate(operand))
            case ast.Subscript(array, at):
                return self.operations.element(evaluate(array), evaluate(at))
            case ast.Call(callee, arguments, []):
                return self.call(evaluate(callee), [*map(evaluate, arguments)])
            case ast.IfExp(test, body, otherwise):
                return self.choose(evaluate(test), lambda yes: evaluate(body if yes else otherwise))
            case ast.BoolOp(operation, operands):
                return self.connect(isinstance(operation, ast.Or), *operands)
        raise SyntaxError("the kernel language has no such expression")

    def look_up(self, name: str) -> Any:
        if name in self.variables:
            return self.variables[name]
        if name in self.function.__code__.co_varnames:
            raise NameError(f"{name} must be given a value on every path to this line")
        return ChainMap(self.function.__globals__, vars(builtins))[name]

    def call(self, callee: Any, arguments: list[Any]) -> Any:
        """Inline a method or a device function, or else apply a primitive."""
        if inspect.ismethod(callee):
            return _inline(self.operations, callee.__func__, [callee.__self__, *arguments])
        if callee in DEVICE_FUNCTIONS:
            return _inline(self.operations, callee, arguments)
        if callee is make_closure:
            return closures.make(self.operations, arguments[0], arguments[1], _inline)
        if callee is call_closure:
            return closures.call(self.operations, *arguments)
        return self.operations.apply(callee, *arguments)

    def choose(self, condition: Any, value_if: Callable[[bool], Any]) -> Any:
        """Emit `value_if(True) if condition else value_if(False)`."""
        after = Junction(self.operations)
        for holds in self.outcomes(condition):
            after.arrive({_RESULT: value_if(holds)})
        return (after.leave() or {})[_RESULT]

    def connect(self, settles: bool, first: ast.expr, *others: ast.expr) -> Any:
        """Emit `or` or `and`: the result is the first operand whose truth is `settles`."""
        value = self.evaluate(first)
        if not others:
            return value
        return self.choose(
            value, lambda holds: value if holds == settles else self.connect(settles, *others)
        )
