"""Translate a kernel's source to LLVM instructions, with every call inlined.

In the kernel language a variable keeps its first type, so one pass over the syntax does, and it
never enters a branch that a `Constant` rules out. An operation on things that are all known at
compile time is done at once, and leaves no code behind.
"""

import ast
import builtins
import functools
import inspect
import operator
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from llvmlite import ir

from ..sources import source_of
from .arguments import Kind
from .junction import Junction, Names
from .primitives import EMITTERS
from .values import BOOL, Value, address_of, code_of, common_kind, kind_of, widened

_OPERATORS: dict[type, Callable[..., object]] = {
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
def _definition(function: Callable[..., object]) -> ast.FunctionDef:
    definition = ast.parse(source_of(function)).body[0]
    assert isinstance(definition, ast.FunctionDef)
    return definition


@functools.cache
def _assigned_in(loop: ast.AST) -> list[str]:
    """Return the names that a loop may change."""
    names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
    return sorted({name.id for name in names if isinstance(name.ctx, ast.Store)})


def inline(builder: ir.IRBuilder, function: object, arguments: Sequence[object]) -> object:
    """Emit the body of a function for these arguments, and return its value."""
    if not inspect.isfunction(function):
        raise TypeError(f"a kernel cannot call {function!r}")
    return _Call(builder, function, arguments).result()


class _Call:
    """One call of a function, while its body is emitted."""

    def __init__(
        self, builder: ir.IRBuilder, function: Callable[..., object], arguments: Sequence[object]
    ) -> None:
        self.builder, self.function = builder, function
        names = [parameter.arg for parameter in _definition(function).args.args]
        self.variables: Names = dict(zip(names, arguments, strict=True))
        #: Whether any path leads to the current statement.
        self.is_reached = True
        self.returns = Junction(builder)
        #: Where `continue` and `break` go, for each loop that is open.
        self.loops: list[tuple[Junction, Junction]] = []

    def result(self) -> object:
        """Emit the body, and return the value of the call."""
        self.run(_definition(self.function).body)
        self.go_to(self.returns, {})
        return (self.returns.leave() or {}).get(_RESULT)

    def run(self, statements: Sequence[ast.stmt]) -> None:
        """Emit some statements, up to the first that no path reaches."""
        for statement in statements:
            if not self.is_reached:
                return
            try:
                self.execute(statement)
            except Exception as error:
                line = ast.unparse(statement).partition("\n")[0]
                error.add_note(f"while compiling {self.function.__qualname__}: {line}")
                raise

    def go_to(self, junction: Junction, values: Names | None = None) -> None:
        """End the current path, if there is one, with these values or else the variables."""
        if self.is_reached:
            junction.arrive(self.variables if values is None else values)
            self.is_reached = False

    def go_on_from(self, junction: Junction) -> None:
        """Continue where some paths have met."""
        variables = junction.leave()
        self.variables, self.is_reached = variables or {}, variables is not None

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
                after = Junction(self.builder)
                for holds in self.outcomes(self.evaluate(test)):
                    self.run(body if holds else otherwise)
                    self.go_to(after)
                self.go_on_from(after)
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

    def assign(self, target: ast.expr, value: object) -> None:
        match target:
            case ast.Name(name):
                self.variables[name] = value
            case ast.Subscript(array, at):
                owner = self.evaluate(array)
                address = address_of(self.builder, owner, self.evaluate(at))
                self.builder.store(
                    code_of(self.builder, value, Kind(kind_of(owner).dtype)), address
                )
            case _:
                raise SyntaxError("a kernel can assign only to names and to elements of arrays")

    def outcomes(self, condition: object) -> Iterator[bool]:
        """Yield each truth value that a condition can have, on a path of its own."""
        if not isinstance(condition, Value):
            yield bool(condition)
            return
        truth, variables = code_of(self.builder, condition, BOOL), self.variables
        blocks = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.cbranch(truth, *blocks)
        for holds, block in zip((True, False), blocks, strict=True):
            self.builder.position_at_end(block)
            self.variables, self.is_reached = dict(variables), True
            yield holds

    def range_loop(self, statement: ast.For, name: str, *limits: object) -> None:
        """Emit a loop over an ascending range. Its body may assign to the loop's variable."""
        start, stop, step = (0, *limits, 1) if len(limits) == 1 else (*limits, 1)[:3]
        if isinstance(step, int) and step <= 0:
            raise ValueError("a range in a kernel must ascend")
        apply, counter = self.apply, f"the count of {name}"

        def goes_on() -> object:
            self.variables[name] = self.variables[counter]
            return apply(operator.lt, self.variables[counter], stop)

        def advance() -> None:
            self.variables[counter] = apply(operator.add, self.variables[counter], step)

        self.variables.pop(name, None)
        self.variables[counter] = start
        self.loop(statement, goes_on, advance, counter)
        for local in name, counter:
            self.variables.pop(local, None)

    def loop(
        self,
        statement: ast.For | ast.While,
        goes_on: Callable[[], object],
        advance: Callable[[], None],
        *counters: str,
    ) -> None:
        """Emit a loop. `goes_on()` emits its test, and `advance()` what follows each turn.

        The variables that it changes, and the hidden `counters`, are carried from turn to turn.
        """
        again, after = Junction(self.builder), Junction(self.builder)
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

        self.go_on_from(again)
        if self.is_reached:
            advance()
            for name, variable in carried.items():
                value = self.look_up(name)
                kinds = [variable.kind, kind_of(value)]
                if common_kind(kinds) != variable.kind:
                    raise TypeError(f"{name} must keep its first type, {kinds[0]}, not {kinds[1]}")
                again.feed(variable, self.builder.block, value)
            self.builder.branch(head)
        self.go_on_from(after)

    def evaluate(self, expression: ast.expr) -> object:
        """Emit an expression, and return its value."""
        apply, evaluate = self.apply, self.evaluate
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
                values = evaluate(array)
                element = self.builder.load(address_of(self.builder, values, evaluate(at)))
                return widened(self.builder, Value(Kind(kind_of(values).dtype), element))
            case ast.Call(callee, [*arguments, ast.Starred(more)], []):
                rest = evaluate(more)
                assert isinstance(rest, tuple)
                return self.call(evaluate(callee), [*map(evaluate, arguments), *rest])
            case ast.Call(callee, arguments, []):
                return self.call(evaluate(callee), [*map(evaluate, arguments)])
            case ast.IfExp(test, body, otherwise):
                return self.choose(evaluate(test), lambda yes: evaluate(body if yes else otherwise))
            case ast.BoolOp(operation, operands):
                return self.connect(isinstance(operation, ast.Or), *operands)
        raise SyntaxError("the kernel language has no such expression")

    def look_up(self, name: str) -> object:
        if name in self.variables:
            return self.variables[name]
        if name in self.function.__code__.co_varnames:
            raise NameError(f"{name} must be given a value on every path to this line")
        return ChainMap(self.function.__globals__, vars(builtins))[name]

    def call(self, callee: object, arguments: list[object]) -> object:
        """Apply a primitive, or inline a method or another function."""
        if inspect.ismethod(callee):
            return inline(self.builder, callee.__func__, [callee.__self__, *arguments])
        if callable(callee) and callee in EMITTERS:
            return self.apply(callee, *arguments)
        return inline(self.builder, callee, arguments)

    def apply(self, function: Callable[..., object], *operands: object) -> object:
        """Apply a primitive, an operator or a built-in function."""
        if operands and not any(isinstance(operand, Value) for operand in operands):
            result = function(*operands)
            result = result.item() if isinstance(result, np.generic) else result
            return (result + 2**63) % 2**64 - 2**63 if type(result) is int else result
        if function not in EMITTERS:
            raise TypeError(f"a kernel can apply {function.__name__} only to constants")
        return EMITTERS[function](self.builder, *operands)

    def choose(self, condition: object, value_if: Callable[[bool], object]) -> object:
        """Emit `value_if(True) if condition else value_if(False)`."""
        after = Junction(self.builder)
        for holds in self.outcomes(condition):
            after.arrive({_RESULT: value_if(holds)})
        return (after.leave() or {})[_RESULT]

    def connect(self, settles: bool, first: ast.expr, *others: ast.expr) -> object:
        """Emit `or` or `and`: the result is the first operand whose truth is `settles`."""
        value = self.evaluate(first)
        if not others:
            return value
        return self.choose(
            value, lambda holds: value if holds == settles else self.connect(settles, *others)
        )
