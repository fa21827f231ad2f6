"""Compile kernels for CPU threads with Numba."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from typing import Any

from numba import njit, types
from numba.core.caching import FunctionCache, NullCache
from numba.extending import intrinsic

from .. import sources
from ..forks import no_fork
from . import calls
from .primitives import INT64, ConstantType, RecordType


def _lean_type(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        if kind.layout != "C":
            raise TypeError("kernels take C-contiguous arrays")
        return types.CPointer(types.uint8 if kind.dtype == types.boolean else kind.dtype)
    if isinstance(kind, types.BaseNamedTuple):
        return RecordType([_lean_type(field) for field in kind], kind.instance_class)
    if isinstance(kind, types.BaseTuple):
        return ConstantType(len(kind))
    return kind


def _lean_value(context: Any, builder: Any, kind: Any, lean: Any, value: Any) -> Any:
    if isinstance(lean, types.CPointer):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(lean, ConstantType):
        return INT64(lean.value)
    if isinstance(lean, types.BaseTuple):
        fields = [
            _lean_value(context, builder, kind[k], lean[k], builder.extract_value(value, k))
            for k in range(len(lean))
        ]
        return context.make_tuple(builder, lean, fields)
    return value


@intrinsic
def _lean(typing_context: Any, arguments: Any) -> Any:
    """Replace arrays by pointers, which need no reference counts and no index wrapping."""
    lean = types.Tuple([_lean_type(kind) for kind in arguments])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lean_value(context, builder, arguments, lean, values[0])

    return lean(arguments), lower


class _Cache(NullCache):
    """Numba's disk cache, with its own files for each signature and version of the sources.

    Left alone, Numba misses edits to called functions, and two processes that add different
    signatures to one index at once can each end up with the other's code. Without a writable
    folder, kernels are compiled in each process.
    """

    def __init__(self, entry: Any, kernel: Callable[..., None]) -> None:
        self.entry, self.kernel = entry, kernel

    def _files(self, signature: Any) -> FunctionCache:
        key = f"{sources.FINGERPRINT}{self.kernel.__module__}{[str(kind) for kind in signature]}"
        # Files and machine-code symbols are both named after the function about to be compiled.
        digest = hashlib.sha256(key.encode()).hexdigest()[:20]
        self.entry.__qualname__ = f"{self.kernel.__name__}_{digest}"
        return FunctionCache(self.entry)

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

    def entry(start: int, stop: int, arguments: Any) -> None:
        lean = _lean(arguments)
        for item in range(start, stop):
            kernel(item, *lean)

    def compile_for(*arguments: Any) -> Any:
        with no_fork:
            return type(dispatcher)._compile_for_args(dispatcher, *arguments)

    with no_fork:
        calls.register(kernel)
        dispatcher = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(entry)
    dispatcher._cache, dispatcher._compile_for_args = _Cache(entry, kernel), compile_for
    return dispatcher
