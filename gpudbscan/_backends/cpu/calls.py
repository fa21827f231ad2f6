"""Calls of device functions and record methods under Numba.

Numba would optimise and assemble every called function on its own, and again inside each of its
callers. Device functions only ever run inlined, so here that is done once, with the kernel,
which takes about a third off the compile time.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

from .. import language
from .primitives import RecordType


class _InlineOnly(JITCodeLibrary):
    """Code that is neither optimised nor assembled until a kernel has inlined it."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _lowered(function: Any, kinds: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline = flags.no_rewrites = True
    flags.error_model = "numpy"
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _InlineOnly(target.codegen(), function.__name__)
    return compiler.compile_extra(typing, target, function, kinds, None, flags, {}, library)


def _plain(kind: Any) -> Any:
    """Widen scalar types, so that a function is not compiled anew for each literal."""
    kind = types.unliteral(kind)
    return types.int64 if type(kind) is types.Integer and kind.bitwidth < 64 else kind


@functools.cache
def _template(function: Any) -> type:
    """Teach Numba to call a function, and return the template that types such a call."""

    class Call(templates.AbstractTemplate):
        """Types a call by compiling the function for its arguments."""

        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            owner, kinds = getattr(self, "this", None), tuple(map(_plain, arguments))
            callee = _lowered(function, kinds if owner is None else (owner, *kinds))
            return templates.signature(callee.signature.return_type, *kinds, recvr=owner)

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = _lowered(function, tuple(signature.args))
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    return Call


@templates.infer_getattr
class _Methods(templates.AttributeTemplate):
    """Finds the methods of records."""

    key = RecordType

    def generic_resolve(self, record: Any, name: str) -> Any:
        method = getattr(record.instance_class, name, None)
        return (
            types.BoundFunction(_template(method), record) if inspect.isfunction(method) else None
        )


@functools.cache
def _register_function(function: Any) -> None:
    templates.infer_global(function, types.Function(_template(function)))


@global_compiler_lock
def register(kernel: Callable[..., None]) -> None:
    """Tell Numba of a kernel, and of the functions and methods defined so far."""
    for function in (kernel, *language.DEVICE_FUNCTIONS):
        _register_function(function)
    while language.RECORDS:
        for name, method in inspect.getmembers(language.RECORDS.pop(), inspect.isfunction):
            if not name.startswith("_"):
                _template(method)
