"""Compiling the function of a closure to an object file, with LLVM."""

import contextlib
import threading

from llvmlite import binding as llvm
from llvmlite import ir

from . import processor
from .arguments import Slot
from .pool import Job
from .translator import inline
from .values import CLOSURE_FUNCTION, FLOAT, INT, Value, code_of, llvm_type, widened


def compile_closure(name: str, description: list[object]) -> bytes:
    """Return an object file with one function of that name, for arguments so described.

    Ctrl-C inside llvmlite can leave its lock held, or make it free an object twice. Only the main
    thread is ever interrupted, so another does the work, and is waited for in any case.
    """
    object_files: list[bytes] = []
    job = Job(lambda: object_files.append(_compile(name, description)))
    try:
        thread = threading.Thread(target=job.settle, args=[True], daemon=True)
        with contextlib.suppress(RuntimeError):  # The system has no thread to spare.
            thread.start()
            thread.join()
        job.settle(run=True)
    finally:
        error = job.finish()
    if error is not None:
        raise error
    return object_files[0]


def _compile(name: str, description: list[object]) -> bytes:
    machine = processor.target_machine()
    module = ir.Module(name)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    entry = ir.Function(module, CLOSURE_FUNCTION, name)
    entry.attributes.add("nounwind")
    # This orders and chooses among the level's instructions, and adds none. It makes small kernels
    # up to twice as quick. llvmlite's own `add` knows only attributes without a value.
    set.add(entry.attributes, f'"tune-cpu"="{llvm.get_host_cpu_name()}"')
    builder = ir.IRBuilder(entry.append_basic_block())
    closure, *numbers = entry.args

    function, *arguments = _read_arguments(builder, closure, description)
    result = inline(builder, function, [*(Value(INT, each) for each in numbers), *arguments])
    builder.ret(code_of(builder, 0.0 if result is None else result, FLOAT))

    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    passes = llvm.create_pass_builder(machine, options)
    # A context of its own frees all that LLVM has made, and shares nothing with other libraries.
    with llvm.create_context() as context, llvm.parse_assembly(str(module), context) as parsed:
        parsed.verify()
        passes.getModulePassManager().run(parsed, passes)
        return machine.emit_object(parsed)


def _read_arguments(
    builder: ir.IRBuilder, closure: ir.Value, description: list[object]
) -> tuple[object, ...]:
    """Rebuild the tuple of arguments, with values from the closure for its arrays and scalars."""
    values = [
        _read_word(builder, closure, entry) if isinstance(entry, Slot) else entry
        for entry in description
    ]
    # In breadth-first order, the fields of the last tuple are the last values.
    for word, entry in reversed(list(enumerate(description))):
        if isinstance(entry, tuple):
            cls, length = entry
            start = len(values) - length
            values[word], values[start:] = tuple.__new__(cls, values[start:]), []
    assert isinstance(values[0], tuple)
    return values[0]


def _read_word(builder: ir.IRBuilder, closure: ir.Value, slot: Slot) -> Value:
    address = builder.gep(closure, [llvm_type(INT)(slot.word)])
    if slot.kind.dtype == "bool":  # LLVM's booleans have one bit, and NumPy's eight.
        return Value(slot.kind, builder.trunc(builder.load(address), ir.IntType(1)))
    address = builder.bitcast(address, llvm_type(slot.kind).as_pointer())
    return widened(builder, Value(slot.kind, builder.load(address)))
