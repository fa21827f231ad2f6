"""Compile kernels for CPU threads with Numba."""

import functools
from collections.abc import Callable
from typing import Any

from numba import njit, typeof, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from ..forks import no_fork
from . import cache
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


@functools.cache
def _dispatcher(kernel: Callable[..., None]) -> Any:
    """Return a Numba function that is a loop over a kernel, and compiles only when told to."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.function.attributes.add("noinline")  # Its wrapper would get a second copy.
        operations = Operations(context, builder)
        start, stop = (Value(types.int64, value) for value in values[:2])
        arguments = signature.args[2].read(operations, values[2])
        for_each_item(operations, kernel, start, stop, arguments)
        return context.get_dummy_value()

    @intrinsic
    def run_items(typing_context: Any, start: Any, stop: Any, arguments: Any) -> Any:
        return types.none(types.int64, types.int64, arguments), emit

    def entry(start: int, stop: int, arguments: Any) -> None:
        run_items(start, stop, arguments)

    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": _Pipeline}
    dispatcher = njit(nogil=True, **options)(entry)
    dispatcher._compile_for_args = _refuse_to_compile
    return dispatcher


def compiled(
    kernel: Callable[..., None], arguments: tuple[Any, ...], compiling: Callable[[], Any]
) -> Callable[[int, int, tuple[Any, ...]], None]:
    """Load a kernel for arguments like these, or else compile it in the context `compiling()`.

    Returns a function that runs its items from `start` to `stop`, without the GIL. That raises
    LookupError for arguments of types for which this has not been called.
    """
    with no_fork, global_compiler_lock:
        signature = types.int64, types.int64, typeof(Arguments(arguments))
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
    return lambda start, stop, arguments: dispatcher(start, stop, Arguments(arguments))
