"""Translate kernels to CUDA C++ with `cupyx.jit`. All of CuPy's private names are used here."""

import functools
import inspect
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from cupyx.jit import _compile, _cuda_types
from cupyx.jit._internal_types import BuiltinFunc, Data

from . import language

ENTRY = "launch"
#: Fused multiply-adds would move ties, so only the `multiply_add` primitive gets one.
OPTIONS = ("--std=c++17", "--fmad=false")

_PRELUDE = r"""
#ifndef HOST_EMULATION
template <class T> using Pointer = T*;
// CuPy compiles with -ftz=true, under which a cast turns float32 subnormals into zero.
__device__ inline double widen(float x) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(x));
  return wide;
}
#endif
#define CUDART_INF __longlong_as_double(0x7ff0000000000000ll)
typedef unsigned long long Unsigned;
template <class T> __device__ inline double widen(T x) { return (double)x; }
template <class A, class B> __device__ inline double subtract(A a, B b) {
  return widen(a) - widen(b);
}
__device__ inline double subtract(Unsigned a, Unsigned b) {
  return a < b ? -(double)(b - a) : (double)(a - b);
}
__device__ inline double subtract(long long a, long long b) {
  return subtract((Unsigned)a ^ (1ull << 63), (Unsigned)b ^ (1ull << 63));
}
template <class T> __device__ inline T greater(T a, T b) { return b > a ? b : a; }
template <class T> __device__ inline T lesser(T a, T b) { return b < a ? b : a; }
template <class T> __device__ inline T absolute(T a) { return a < 0 ? -a : a; }
__device__ inline long long _floor_divide(long long a, long long b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
"""

_INT, _DOUBLE = np.dtype(np.int64), np.dtype(np.float64)
_lock = threading.Lock()


class _Primitive(BuiltinFunc):
    """A C++ expression. Without a `result` its type, `{T}`, is that of the first arguments."""

    def __init__(self, template: str, result: Any = None, typed_by: int = 3) -> None:
        self.template, self.result, self.typed_by = template, result, typed_by

    def call(self, env: Any, *arguments: Any) -> Any:
        values = [Data.init(argument, env) for argument in arguments]
        kinds = [getattr(value.ctype, "child_type", value.ctype) for value in values]
        dtype = self.result or np.result_type(*(kind.dtype for kind in kinds[: self.typed_by]))
        result = _cuda_types.Scalar(dtype)
        code = self.template.format(*(value.code for value in values), T=result)
        return Data(f"(({result})({code}))", result)


_BUILTINS = {
    "min": _Primitive("lesser<{T}>({0}, {1})"),
    "max": _Primitive("greater<{T}>({0}, {1})"),
    "abs": _Primitive("absolute({0})"),
}
_PRIMITIVES: dict[Any, _Primitive] = {
    **{f: _Primitive(f.__name__ + "(widen({0}))", _DOUBLE) for f in language.MATH},
    language.pow: _Primitive("pow(widen({0}), widen({1}))", _DOUBLE),
    language.step: _Primitive("1", _INT),
    language.load: _Primitive("{0}[{1}]", typed_by=1),
    language.prefetch: _Primitive("0", _INT),
    language.zero_lanes: _Primitive("0", typed_by=1),
    language.larger: _Primitive("greater<{T}>({0}, {1})", typed_by=1),
    language.magnitude: _BUILTINS["abs"],
    language.least: _Primitive("{0}"),
    language.masked_sum: _Primitive("({1} & 1) ? {0} : 0", typed_by=1),
    language.multiply_add: _Primitive("fma(({T}){0}, ({T}){1}, ({T}){2})"),
    language.at_most: _Primitive("{0} <= (decltype(+{0})){1}", _INT),
    language.equal: _Primitive("{0} == {1}", _INT),
    language.first_bit: _Primitive("__ffsll({0}) - 1", _INT),
    language.count_bits: _Primitive("__popcll({0})", _INT),
    language.low_bits: _Primitive("{0} >= 64 ? ~0ull : (1ull << {0}) - 1", _INT),
    language.double: _Primitive("widen({0})", _DOUBLE),
    language.difference: _Primitive("subtract({0}, {1})", _DOUBLE),
    language.compare_and_swap: _Primitive("atomicCAS(&{0}[{1}], (int){2}, (int){3})", _INT),
    language.fetch_add: _Primitive("atomicAdd(&{0}[{1}], (int){2})", _INT),
    language.fetch_min: _Primitive("atomicMin(&{0}[{1}], (int){2})", _INT),
}


@functools.cache
def _rebound(function: Any) -> Any:
    """Copy a function, with its global names pointing at their CUDA meanings."""
    names: dict[str, Any] = {"__builtins__": __builtins__, **_BUILTINS}
    for name, value in inspect.getclosurevars(function).globals.items():
        if callable(value):
            value = _PRIMITIVES.get(value) or _Call(value)
        names[name] = value
    return FunctionType(function.__code__, names)


class _Call(BuiltinFunc):
    """A call of a device function, or of a method of `owner`."""

    def __init__(self, function: Any, *owner: Any) -> None:
        self.function, self.owner = function, owner

    def call(self, env: Any, *arguments: Any) -> Any:
        values = [Data.init(argument, env) for argument in (*self.owner, *arguments)]
        name, result = _translate(self.function, [value.ctype for value in values], env.generated)
        return Data(f"{name}({', '.join(value.code for value in values)})", result)


def _translate(function: Any, kinds: list[Any], generated: Any) -> Any:
    return _compile._transpile_func_obj(
        _rebound(function),
        ["__device__", "__forceinline__"],
        "numpy",
        tuple(kinds),
        None,
        generated,
    )


class _Pointer(_cuda_types.Ptr):
    def __str__(self) -> str:
        return f"Pointer<{self.child_type}>"


class _Struct(_cuda_types.TypeBase):
    """A record. `cupyx.jit` looks its members up as methods that take the instance."""

    def __init__(self, name: str, cls: type, members: dict[str, Any]) -> None:
        self._name, self._cls, self._members = name, cls, members

    def __str__(self) -> str:
        return self._name

    def __getattr__(self, name: str) -> Any:
        def member(_: Any, instance: Any) -> Any:
            if name not in self._members:
                return _Call(getattr(self._cls, name), instance)
            kind = self._members[name]
            if isinstance(kind, int):
                return Data(f"{kind}ll", _cuda_types.Scalar(_INT))
            return Data(f"{instance.code}.{name}", kind)

        if name.startswith("_"):
            raise AttributeError(name)
        return MethodType(member, self)


def flatten(argument: Any, values: list[Any]) -> Hashable:
    """Append an argument's arrays and scalars to `values`, and return what its type depends on."""
    if hasattr(argument, "_fields"):
        return (type(argument), *(flatten(field, values) for field in argument))
    if isinstance(argument, tuple):
        return len(argument)
    if np.isscalar(argument):
        values.append(np.asarray(argument)[()])
        return f"scalar {values[-1].dtype}"
    if not argument.flags.c_contiguous:
        raise TypeError("kernels take C-contiguous arrays")
    values.append(argument)
    return f"array {argument.dtype}"


def _stored(kind: Any) -> Any:
    """Return the C++ type of an argument or field, where `kind` may be a constant's value."""
    return _cuda_types.Scalar(_INT) if isinstance(kind, int) else kind


class _Entry:
    """The `__global__` function, which takes flat parameters and rebuilds the records."""

    def __init__(self) -> None:
        self.parameters = ["long long start", "long long stop"]
        self.structs: list[str] = []
        self.kinds: dict[Hashable, Any] = {}

    def kind(self, key: Any) -> Any:
        if isinstance(key, int):
            return key
        if key not in self.kinds:
            self.kinds[key] = self._declare(key)
        return self.kinds[key]

    def _declare(self, key: Any) -> Any:
        if isinstance(key, str):
            form, dtype = key.split()
            scalar = _cuda_types.Scalar(dtype)
            return _Pointer(scalar) if form == "array" else scalar
        cls, *fields = key
        members = dict(zip(cls._fields, map(self.kind, fields), strict=True))
        name = f"{cls.__name__}{len(self.structs)}"
        stored = [f"{_stored(kind)} {field};" for field, kind in members.items()]
        self.structs.append(f"struct {name} {{ {' '.join(stored)} }};")
        return _Struct(name, cls, members)

    def values(self, keys: Any) -> Iterator[str]:
        for key in keys:
            if isinstance(key, tuple):
                yield f"{self.kind(key)}{{{', '.join(self.values(key[1:]))}}}"
            elif isinstance(key, int):
                yield f"{key}ll"
            else:
                name = f"argument{len(self.parameters)}"
                self.parameters.append(f"{self.kind(key)} {name}")
                yield name


def source(kernel: Callable[..., None], keys: tuple[Hashable, ...]) -> str:
    """Return the CUDA C++ of a kernel for arguments that `flatten` described by `keys`."""
    entry, generated = _Entry(), _compile.Generated()
    values = ", ".join(entry.values(keys))
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Decorator .* may not supported")
        name, _ = _translate(kernel, [_stored(entry.kind(key)) for key in (0, *keys)], generated)
    launcher = f"""
extern "C" __global__ void {ENTRY}({", ".join(entry.parameters)}) {{
  long long item = start + (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (item < stop) {name}(item, {values});
}}
"""
    return "\n".join([_PRELUDE, *entry.structs, *generated.codes, launcher])
