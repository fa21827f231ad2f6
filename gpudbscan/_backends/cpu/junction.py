"""Merging the paths of control of a kernel, and the values that each path gives its names."""

from llvmlite import ir

from .arguments import Kind
from .values import Value, code_of, common_kind, kind_of, llvm_type

#: The value of each name on some path.
Names = dict[str, object]


class Junction:
    """A place where paths of control meet."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder
        self.paths: list[tuple[ir.Block, Names]] = []

    def arrive(self, values: Names) -> None:
        """End the current path here."""
        self.paths.append((self.builder.block, values))

    def leave(self) -> Names | None:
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

    def _merged(self, name: str) -> object:
        given = [values[name] for _, values in self.paths]
        if all(value is given[0] for value in given):
            return given[0]
        merged = self.variable(common_kind([*map(kind_of, given)]))
        for block, values in self.paths:
            self.feed(merged, block, values[name])
        return merged

    def variable(self, kind: Kind) -> Value:
        """Return a value of the current block that depends on the path which led to it."""
        return Value(kind, self.builder.phi(llvm_type(kind)))

    def feed(self, variable: Value, block: ir.Block, value: object) -> None:
        """Say what a `variable` is on the path from a block."""
        with self.builder.goto_block(block):
            variable.code.add_incoming(code_of(self.builder, value, variable.kind), block)
