"""Compiling the function of a closure to an object file, with LLVM."""

from llvmlite import binding as llvm
from llvmlite import ir

from . import processor
from .arguments import Kind
from .builder import BOOL, CLOSURE_FUNCTION, FLOAT, INT, INT64, Builder, Value
from .translator import inline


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
