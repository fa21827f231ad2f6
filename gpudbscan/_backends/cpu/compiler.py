"""Compiling a kernel's source to an object file with LLVM, with every call inlined.

In the kernel language a variable keeps its first type, so one pass over the syntax does, and it
never enters a branch that a `Constant` rules out. An operation on things that are all known at
compile time is done at once, and leaves no code behind.
"""

import ast
import builtins
import functools
import inspect
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir

from ..sources import source_of
from . import processor
from .builder import (
    BOOL,
    CLOSURE_FUNCTION,
    FLOAT,
    INT,
    INT64,
    Builder,
    Value,
    common_kind,
    kind_of,
    llvm_type,
)
from .closures import Kind
from .primitives import OPERATORS, PRIMITIVES, Emitter

#: The value of each name on some path of control.
Names = dict[str, object]
#: The paths that are to meet at one place: the last block of each, and its names.
Paths = list[tuple[ir.Block, Names]]
#: The name under which paths merge the value of an expression or of a call.
_RESULT = "the result"


def compile_closure(name: str, description: list[object]) -> bytes:
    """Return an object file with one function of that name, for arguments so described."""
    machine = processor.target_machine()
    module = ir.Module(name)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    entry = ir.Function(module, CLOSURE_FUNCTION, name)
    entry.attributes.add("nounwind")
    # This orders and chooses among the level's instructions, and adds none. It makes small kernels
    # up to twice as quick. llvmlite's own `add` knows only attributes without a value.
    set.add(entry.attributes, f'"tune-cpu"="{llvm.get_host_cpu_name()}"')
    builder = Builder(entry.append_basic_block())
    closure, *numbers = entry.args

    function, *arguments = _read_arguments(builder, closure, description)
    result = inline(builder, function, [*(Value(INT, each) for each in numbers), *arguments])
    builder.ret(builder.code_of(0.0 if result is None else result, FLOAT))

    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    passes = llvm.create_pass_builder(machine, options)
    # A context of its own frees all that LLVM has made, and shares nothing with other libraries.
    with llvm.create_context() as context, llvm.parse_assembly(str(module), context) as parsed:
        parsed.verify()
        passes.getModulePassManager().run(parsed, passes)
        return machine.emit_object(parsed)


def _read_arguments(
    builder: Builder, closure: ir.Value, description: list[object]
) -> tuple[object, ...]:
    """Rebuild the tuple of arguments, with values from the closure for its arrays and scalars."""
    values = list(description)
    for word, entry in reversed(list(enumerate(description))):
        if isinstance(entry, Kind):
            address = builder.gep(closure, [INT64(word)])
            if entry == BOOL:  # LLVM's booleans have one bit, and NumPy's eight.
                values[word] = builder.converted(builder.read(address, Kind("uint8")), BOOL)
            else:
                values[word] = builder.read(address, entry)
        elif isinstance(entry, tuple):
            # In breadth-first order, the fields of the last tuple are the last values.
            cls, length = entry
            start = len(values) - length
            values[word], values[start:] = tuple.__new__(cls, values[start:]), []
    assert isinstance(values[0], tuple)
    return values[0]


@functools.cache
def _definition(function: Callable[..., object]) -> ast.FunctionDef:
    definition = ast.parse(source_of(function)).body[0]
    assert isinstance(definition, ast.FunctionDef)
    return definition


@functools.cache
def _assigned_in(loop: ast.AST) -> list[str]:
    names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
    return sorted({name.id for name in names if isinstance(name.ctx, ast.Store)})


def _merge(builder: Builder, paths: Paths) -> Names:
    """Go on from where some paths meet, and return the names that all of them have."""
    meeting = paths[0][0]
    if len(paths) > 1:
        meeting = builder.append_basic_block()
        for block, _ in paths:
            builder.position_at_end(block)
            builder.branch(meeting)
    builder.position_at_end(meeting)
    merged = dict(paths[0][1])
    for name, first in paths[0][1].items():
        if any(name not in own for _, own in paths):
            del merged[name]
        elif any(own[name] is not first for _, own in paths):
            merged[name] = phi = _phi(builder, *(own[name] for _, own in paths))
            for block, own in paths:
                _feed(builder, phi, block, own[name])
    return merged


def _phi(builder: Builder, *values: object) -> Value:
    """Return a value of the current block that depends on the path which led to it."""
    kind = common_kind(*values)
    return Value(kind, builder.phi(llvm_type(kind)))


def _feed(builder: Builder, phi: Value, block: ir.Block, value: object) -> None:
    """Say what a `_phi` is on the path from a block."""
    with builder.goto_block(block):
        phi.code.add_incoming(builder.code_of(value, phi.kind), block)


def inline(builder: Builder, function: object, arguments: Sequence[object]) -> object:
    """Emit the body of a function or a method for these arguments, and return its value."""
    if inspect.ismethod(function):
        return inline(builder, function.__func__, [function.__self__, *arguments])
    if not inspect.isfunction(function):
        raise TypeError(f"a kernel cannot call {function!r}")
    call = _Call(builder, function, arguments)
    call.run(_definition(function).body)
    call.go_to(call.returns, {})
    return _merge(builder, call.returns).get(_RESULT)


class _Call:
    """One call of a function, while its body is emitted."""

    def __init__(
        self, builder: Builder, function: Callable[..., object], arguments: Sequence[object]
    ) -> None:
        self.builder, self.function = builder, function
        names = [parameter.arg for parameter in _definition(function).args.args]
        self.variables: Names = dict(zip(names, arguments, strict=True))
        #: Whether any path leads to the current statement.
        self.is_reached = True
        self.returns: Paths = []
        #: Where `continue` and `break` go, for each loop that is open.
        self.loops: list[tuple[Paths, Paths]] = []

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

    def go_to(self, paths: Paths, values: Names | None = None) -> None:
        """End the current path, if there is one, with these values or else the variables."""
        if self.is_reached:
            paths.append((self.builder.block, self.variables if values is None else values))
            self.is_reached = False

    def go_on_from(self, paths: Paths) -> None:
        self.variables, self.is_reached = _merge(self.builder, paths) if paths else {}, bool(paths)

    def execute(self, statement: ast.stmt) -> None:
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
                after: Paths = []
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
                address, kind = self.element(array, at)
                self.builder.store(self.builder.code_of(value, kind), address)
            case _:
                raise SyntaxError("a kernel can assign only to names and to elements of arrays")

    def element(self, array: ast.expr, at: ast.expr) -> tuple[ir.Value, Kind]:
        """Return the address and the kind of `array[at]`."""
        values = self.evaluate(array)
        return self.builder.address_of(values, self.evaluate(at)), Kind(kind_of(values).dtype)

    def outcomes(self, condition: object) -> Iterator[bool]:
        """Yield each truth value that a condition can have, on a path of its own."""
        if not isinstance(condition, Value):
            yield bool(condition)
            return
        truth, variables = self.builder.code_of(condition, BOOL), self.variables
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
        counter = f"the count of {name}"

        def goes_on() -> object:
            self.variables[name] = self.variables[counter]
            return self.apply(*OPERATORS[ast.Lt], self.variables[counter], stop)

        def advance() -> None:
            self.variables[counter] = self.apply(*OPERATORS[ast.Add], self.variables[counter], step)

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
        builder = self.builder
        before, head = builder.block, builder.append_basic_block()
        builder.branch(head)
        builder.position_at_end(head)
        names = [name for name in (*_assigned_in(statement), *counters) if name in self.variables]
        carried = {name: _phi(builder, self.variables[name]) for name in names}
        for name, phi in carried.items():
            _feed(builder, phi, before, self.variables[name])
        self.variables |= carried

        self.loops.append(([], []))
        again, after = self.loops[-1]
        for holds in self.outcomes(goes_on()):
            self.run(statement.body if holds else ())
            self.go_to(again if holds else after)
        self.loops.pop()

        self.go_on_from(again)
        if self.is_reached:
            advance()
            for name, phi in carried.items():
                if common_kind(phi, value := self.look_up(name)) != phi.kind:
                    raise TypeError(f"{name} must keep its first type, {phi.kind.dtype}")
                _feed(builder, phi, builder.block, value)
            builder.branch(head)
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
                return apply(*OPERATORS[type(operation)], evaluate(left), evaluate(right))
            case ast.UnaryOp(operation, operand):
                return apply(*OPERATORS[type(operation)], evaluate(operand))
            case ast.Subscript(array, at):
                return self.builder.read(*self.element(array, at))
            case ast.Call(callee, [*arguments, ast.Starred(more)], []):
                rest = evaluate(more)
                assert isinstance(rest, tuple)
                return inline(self.builder, evaluate(callee), [*map(evaluate, arguments), *rest])
            case ast.Call(callee, arguments, []):
                function, operands = evaluate(callee), [*map(evaluate, arguments)]
                if callable(function) and function in PRIMITIVES:
                    return apply(function, PRIMITIVES[function], *operands)
                return inline(self.builder, function, operands)
            case ast.IfExp(test, body, otherwise):
                return self.choose(evaluate(test), lambda yes: evaluate(body if yes else otherwise))
            case ast.BoolOp(operation, terms):
                return self.connect(isinstance(operation, ast.Or), *terms)
        raise SyntaxError("the kernel language has no such expression")

    def look_up(self, name: str) -> object:
        if name in self.variables:
            return self.variables[name]
        if name in self.function.__code__.co_varnames:
            raise NameError(f"{name} must be given a value on every path to this line")
        return ChainMap(self.function.__globals__, vars(builtins))[name]

    def apply(
        self, function: Callable[..., object], emit: Emitter | None, *operands: object
    ) -> object:
        """Apply a primitive or an operator: at once if its operands are known, else by `emit`."""
        if operands and not any(isinstance(operand, Value) for operand in operands):
            result = function(*operands)
            result = result.item() if isinstance(result, np.generic) else result
            return (result + 2**63) % 2**64 - 2**63 if type(result) is int else result
        if emit is None:
            raise TypeError(f"a kernel can apply {function.__name__} only to constants")
        return emit(self.builder, *operands)

    def choose(self, condition: object, value_if: Callable[[bool], object]) -> object:
        """Emit `value_if(True) if condition else value_if(False)`."""
        after: Paths = []
        for holds in self.outcomes(condition):
            value = value_if(holds)
            after.append((self.builder.block, {_RESULT: value}))
        return _merge(self.builder, after)[_RESULT]

    def connect(self, settles: bool, first: ast.expr, *others: ast.expr) -> object:
        """Emit `or` or `and`: the result is the first operand whose truth is `settles`."""
        value = self.evaluate(first)
        if not others:
            return value
        return self.choose(
            value, lambda holds: value if holds == settles else self.connect(settles, *others)
        )
