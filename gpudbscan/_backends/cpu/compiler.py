"""Compile kernels for CPU threads with Numba."""

import functools
from collections.abc import Callable
from typing import Any

from numba import njit, typeof, types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from ..forks import no_fork
from ..language import KERNEL_CLOSURE_WORDS
from . import cache, closures
from .arguments import Arguments
from .operations import Operations, Value
from .translator import for_each_item


class _Library(JITCodeLibrary):
    """Optimises its code once, as a whole. Numba would first optimise each function alone."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = str(self.codegen.target_data)


class _Pipeline(Compiler):
    """Numba's compiler, with a `_Library` for its output."""

    def define_pipelines(self) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()
        return super().define_pipelines()


def _refuse_to_compile(*arguments: Any) -> None:
    raise LookupError("the kernel has not been compiled for these arguments")


def _emit_entry(kernel: Any, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit a loop over a kernel's items, and code that calls it or else puts it in a closure."""
    (start, stop, arguments, closure), kind = values, signature.args[2]
    loop, inside = closures.new_function(Operations(context, builder))
    loop.attributes.add("noinline")  # There would be a second copy.
    own, first, end = loop.args[0], *(Value(types.int64, limit) for limit in loop.args[1:])
    for_each_item(inside, kernel, first, end, kind.read(inside, own))
    inside.builder.ret(inside.code(0.0, types.float64))

    size = context.get_abi_sizeof(kind.struct(context))
    if size > 8 * KERNEL_CLOSURE_WORDS:
        raise ValueError("the kernel has too many arguments for a closure")
    with builder.if_else(cgutils.is_null(builder, closure)) as (now, later):
        with now:
            builder.call(loop, [builder.bitcast(arguments, own.type), start, stop])
        with later:
            target = builder.inttoptr(closure, loop.type.as_pointer())
            cgutils.raw_memcpy(builder, target, arguments, closure.type(size), 1)
            builder.store(loop, target)
            builder.fence("seq_cst")  # Other threads may be told of the closure next.
    return context.get_dummy_value()


@functools.cache
def _dispatcher(kernel: Callable[..., None]) -> Any:
    """Return a Numba function that is a loop over a kernel, and compiles only when told to."""

    @intrinsic
    def run_items(typing_context: Any, start: Any, stop: Any, arguments: Any, closure: Any) -> Any:
        return types.none(start, stop, arguments, closure), functools.partial(_emit_entry, kernel)

    def entry(start: int, stop: int, arguments: Any, closure: int) -> None:
        run_items(start, stop, arguments, closure)

    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": _Pipeline}
    dispatcher = njit(nogil=True, **options)(entry)
    dispatcher._compile_for_args = _refuse_to_compile
    return dispatcher


def compiled(
    kernel: Callable[..., None], arguments: tuple[Any, ...], compiling: Callable[[], Any]
) -> Callable[..., None]:
    """Load a kernel for arguments like these, or else compile it in the context `compiling()`.

    Returns a function that runs its items from `start` to `stop`, without the GIL. Given the
    address of a `closure`, it runs none, but stores there what `call_closure` needs to run any.
    It raises LookupError for arguments of types for which this has not been called.
    """
    with no_fork, global_compiler_lock:
        signature = types.int64, types.int64, typeof(Arguments(arguments)), types.int64
        dispatcher = _dispatcher(kernel)
        if signature not in dispatcher.overloads:
            name = cache.name_of(kernel, signature)
            if (loaded := cache.load(name)) is not None:
                dispatcher.add_overload(loaded)
            else:
                # Machine-code symbols are named after the function, and must differ among variants.
                dispatcher.py_func.__qualname__ = name
                with compiling():
                    dispatcher.compile(signature)
                cache.save(name, dispatcher.overloads[signature])

    def run(start: int, stop: int, arguments: tuple[Any, ...], closure: int = 0) -> None:
        dispatcher(start, stop, Arguments(arguments), closure)

    return run
