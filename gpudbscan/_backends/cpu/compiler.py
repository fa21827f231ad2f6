"""Compile kernels for CPU threads with Numba."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from typing import Any

from numba import njit, types
from numba.core.caching import FunctionCache, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic

from .. import sources
from ..forks import no_fork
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


def _namesake() -> None:
    """Numba names cache files after a function, and would add its closure to their key."""


class _Cache(NullCache):
    """Numba's disk cache, with its own files for each signature and version of the sources.

    Left alone, Numba misses edits to called functions, and two processes that add different
    signatures to one index at once can each end up with the other's code. Without a writable
    folder, kernels are compiled in each process.
    """

    def __init__(self, entry: Any, kernel: Callable[..., None]) -> None:
        self.entry, self.kernel = entry, kernel

    def _files(self, signature: Any) -> FunctionCache:
        kernel = self.kernel
        key = f"{sources.FINGERPRINT}{kernel.__module__}{sources.source_of(kernel)}{[*signature]}"
        # Files and machine-code symbols are both named after the function about to be compiled.
        name = f"{kernel.__name__}_{hashlib.sha256(key.encode()).hexdigest()[:20]}"
        self.entry.__qualname__ = _namesake.__qualname__ = name
        return FunctionCache(_namesake)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(RuntimeError, OSError):
            files = self._files(signature)
            try:
                return files.load_overload(signature, context)
            except Exception:  # Unpickling a damaged file can raise anything.
                files.flush()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(RuntimeError, OSError):
            # After an upgrade, modules that were imported late may be of the new version.
            if sources.are_unchanged():
                self._files(signature).save_overload(signature, result)


@functools.cache
def compiled(kernel: Callable[..., None]) -> Callable[[int, int, tuple[Any, ...]], None]:
    """Return a function that runs items `start` to `stop` of a kernel, without the GIL."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.function.attributes.add("noinline")  # Its wrapper would get a second copy.
        operations = Operations(context, builder)
        start, stop = (Value(types.int64, value) for value in values[:2])
        for_each_item(
            operations, kernel, start, stop, signature.args[2].read(operations, values[2])
        )
        return context.get_dummy_value()

    @intrinsic
    def run_items(typing_context: Any, start: Any, stop: Any, arguments: Any) -> Any:
        return types.none(types.int64, types.int64, arguments), emit

    def entry(start: int, stop: int, arguments: Any) -> None:
        run_items(start, stop, arguments)

    def compile_for(*arguments: Any) -> Any:
        with no_fork:
            return type(dispatcher)._compile_for_args(dispatcher, *arguments)

    with no_fork:
        options = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": _Pipeline}
        dispatcher = njit(nogil=True, **options)(entry)
    dispatcher._cache, dispatcher._compile_for_args = _Cache(entry, kernel), compile_for
    return lambda start, stop, arguments: dispatcher(start, stop, Arguments(arguments))
