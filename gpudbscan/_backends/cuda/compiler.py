"""Translate kernels to CUDA C++ with `cupyx.jit`. All of CuPy's private names are used here."""

import ast
import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from cupyx.jit import _compile
from cupyx.jit._compile import Environment
from cupyx.jit._cuda_types import Ptr, Scalar, TypeBase
from cupyx.jit._internal_types import BuiltinFunc, Constant, Data, Range

from ..simd import Four
from ..sources import source_of
from .arguments import INLINE_BYTES, Key
from .primitives import LANES, PRELUDE, PRIMITIVES, WARP_PRIMITIVES, Primitive

#: An expression, as C++ or as a value known at compile time.
Operand: TypeAlias = Data | Constant
Function: TypeAlias = Callable[..., object]
#: Fused multiply-adds would move ties, so only the `multiply_add` primitive gets one.
OPTIONS = ("--std=c++17", "--fmad=false")


class Variant(NamedTuple):
    """What a compiled kernel depends on, besides its arguments."""

    #: `numpy.int32` or `numpy.int64`.
    integer: type
    #: The threads that share an item.
    team: int


class _Code(_compile.Generated):
    """The C++ of one kernel, without CuPy's limit on the number of its functions."""

    def add_code(self, code: str) -> None:
        if code not in self.codes:
            self.codes.append(code)


class _Expression(BuiltinFunc):
    """A call of a primitive."""

    def __init__(self, primitive: Primitive, variant: Variant) -> None:
        self.primitive, self.variant = primitive, variant

    def call(self, env: Environment, *arguments: Operand) -> Data:
        template, result, support = self.primitive
        values = [Data.init(argument, env) for argument in arguments]
        codes = [value.code for value in values]
        env.generated.add_code(support)
        if isinstance(result, str):
            return Data(template.format(*codes), _Named(result.format(*codes)))
        kinds = [vars(value.ctype).get("child_type", value.ctype) for value in values]
        if result is LANES:
            four = any(value.ctype is _FOUR or isinstance(value.ctype, _Lanes) for value in values)
            kind = _Lanes(kinds[0]) if four else kinds[0]
        elif isinstance(result, slice):
            kind = Scalar(np.result_type(*(kind.dtype for kind in kinds[result])))
        else:
            kind = Scalar(self.variant.integer if result is int else result)
        return Data(f"(({kind})({template.format(*codes, T=kind)}))", kind)


class _Range(BuiltinFunc):
    """An ascending `range` of the kernel's integers."""

    def __init__(self, variant: Variant, unroll: int | None = None) -> None:
        self.integer, self.unroll = Scalar(variant.integer), unroll

    def call(self, env: Environment, *arguments: Operand) -> Range:
        given = [Constant(0), *arguments] if len(arguments) == 1 else arguments
        start, stop, step = (Data.init(value, env) for value in [*given, Constant(1)][:3])
        return Range(start, stop, step, self.integer, True, unroll=self.unroll)


def _meaning(value: object, variant: Variant) -> object:
    """Return what a global name or a literal stands for on CUDA."""
    if type(value) is int:
        return variant.integer(value)
    if value is range:
        return _Range(variant)
    if not callable(value):
        return value
    primitive = (variant.team > 1 and WARP_PRIMITIVES.get(value)) or PRIMITIVES.get(value)
    return _Expression(primitive, variant) if primitive else _Call(value, variant)


@functools.cache
def _parsed(function: Function, variant: Variant) -> tuple[str, ast.FunctionDef, dict[str, object]]:
    """Return a function's source, its syntax tree, and the meanings of its global names."""
    text = source_of(function)
    tree = cast(ast.FunctionDef, ast.parse(text).body[0])
    tree.decorator_list = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            vars(node)["value"] = _meaning(node.value, variant)
    found = inspect.getclosurevars(function)
    names = {**found.builtins, **found.globals}
    meanings = {name: _meaning(value, variant) for name, value in names.items()}
    return text, tree, meanings | {"rolled_range": _Range(variant, unroll=1)}


def _translate(
    function: Function, kinds: list[TypeBase], variant: Variant, generated: _Code
) -> tuple[str, TypeBase]:
    """Add a function to the generated code, and return its C++ name and its result type."""
    known, key = generated.device_function, (function, *map(str, kinds))
    if key not in known:
        text, tree, names = _parsed(function, variant)
        # Its entry is made first, so that the functions which it calls get other numbers.
        name, known[key] = f"{tree.name}_{len(known)}", None
        signature = name, "__device__ __forceinline__", "numpy", names, kinds, None
        code, env = _compile._transpile_function(tree, *signature, generated, source=text)
        generated.add_code(code)
        known[key] = name, env.ret_type
    return known[key]


class _Call(BuiltinFunc):
    """A call of a device function, or of a method of `owner`."""

    def __init__(self, function: Function, variant: Variant, *owner: Data) -> None:
        self.function, self.variant, self.owner = function, variant, owner

    def call(self, env: Environment, *arguments: Operand) -> Data:
        values = [Data.init(argument, env) for argument in (*self.owner, *arguments)]
        kinds = [value.ctype for value in values]
        name, result = _translate(self.function, kinds, self.variant, env.generated)
        return Data(f"{name}({', '.join(value.code for value in values)})", result)


class _Named(TypeBase):
    """A C++ class whose values kernels only pass on."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __str__(self) -> str:
        return self._name

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other)


class _Lanes(_Named):
    """Four values. `cupyx.jit` leaves `+` and `-` to a type's `_add` and `_sub`."""

    def __init__(self, child_type: TypeBase) -> None:
        self._name, self.child_type = f"Lanes<{child_type}>", child_type

    def _add(self, env: Environment, a: Data, b: Data) -> Data:
        return Data(f"({a.code} + {b.code})", self)

    def _sub(self, env: Environment, a: Data, b: Data) -> Data:
        return Data(f"({a.code} - {b.code})", self)


class _Record(_Named):
    """A record. `cupyx.jit` looks its members up as methods that take the instance."""

    def __init__(self, name: str, cls: type, fields: dict[str, Data], variant: Variant) -> None:
        self._name, self._cls, self._fields, self._variant = name, cls, fields, variant

    def __getattr__(self, name: str) -> MethodType:
        def member(_: _Record, instance: Data) -> Data | _Call:
            if (field := self._fields.get(name)) is None:
                return _Call(getattr(self._cls, name), self._variant, instance)
            is_constant = isinstance(field, _Literal)
            return field if is_constant else Data(f"{instance.code}.{name}", field.ctype)

        if name.startswith("_"):
            raise AttributeError(name)
        return MethodType(member, self)


class _Literal(Data):
    """The value of a `Constant` argument."""


_FOUR = _Named("Four")


class _Entry:
    """The `__global__` function, which takes the packed arguments and rebuilds the records."""

    def __init__(self, variant: Variant) -> None:
        self.variant, self.integer = variant, Scalar(variant.integer)
        #: The members of the one struct that the kernel is launched with.
        self.slots = ["long long start, stop;"]
        #: The name and the members of the struct for each record, by its key.
        self.structs: dict[Key, tuple[str, str]] = {}

    def value(self, key: Key) -> Data:
        """Return the C++ of an argument or a field, and give each array and scalar its slot."""
        match key:
            case Four():
                return Data("Four()", _FOUR)
            case int():
                return _Literal(f"Int({key})", self.integer)
            case np.dtype():
                return Data(self._slot(f"{Scalar(key)}*"), Ptr(Scalar(key)))
            case (_, np.dtype() as dtype):
                slot = self._slot(Scalar(dtype), f"[{INLINE_BYTES // dtype.itemsize}]")
                return Data(f"({Scalar(dtype)}*){slot}", Ptr(Scalar(dtype)))
            case (type() as cls, tuple(keys)):
                names = cast(type[NamedTuple], cls)._fields
                fields = dict(zip(names, map(self.value, keys), strict=True))
                members = " ".join(f"{value.ctype} {name};" for name, value in fields.items())
                struct = f"{cls.__name__}{len(self.structs)}", members
                kind = _Record(self.structs.setdefault(key, struct)[0], cls, fields, self.variant)
                return Data(f"{kind}{{{', '.join(each.code for each in fields.values())}}}", kind)
        if key is int:  # The kernel chooses its width.
            return Data(f"Int{self._slot('long long')}", self.integer)
        return Data(self._slot(Scalar(key)), Scalar(key))

    def _slot(self, kind: TypeBase | str, length: str = "") -> str:
        """Add a member to the struct of arguments, and return the expression that reads it."""
        name = f"slot{len(self.slots)}"
        self.slots.append(f"alignas(8) {kind} {name}{length};")
        return f"(packed.{name})"


def entry_name(kernel: Callable[..., None]) -> str:
    """Return the name under which profilers show a kernel."""
    return f"gpudbscan_{kernel.__name__.lstrip('_')}"


def source(kernel: Callable[..., None], keys: tuple[Key, ...], variant: Variant) -> str:
    """Return the CUDA C++ of a kernel for the arguments that `pack` described by `keys`."""
    entry, generated = _Entry(variant), _Code()
    values = [Data("item", entry.integer), *map(entry.value, keys)]
    name, _ = _translate(kernel, [value.ctype for value in values], variant, generated)
    structs = (f"struct {struct} {{ {members} }};" for struct, members in entry.structs.values())
    # The shuffle changes nothing, but tells the compiler that a team's threads have one item.
    within = "__shfl_sync(~0u, threadIdx.x / TEAM, 0)" if variant.team > 1 else "threadIdx.x"
    header = f"typedef {entry.integer} Int;\nconstexpr int TEAM = {variant.team};"
    launcher = f"""
struct Arguments {{ {" ".join(entry.slots)} }};
extern "C" __global__ void {entry_name(kernel)}(const __grid_constant__ Arguments packed) {{
  long long item = packed.start + (long long)blockIdx.x * (blockDim.x / TEAM) + {within};
  if (item < packed.stop) {name}({", ".join(value.code for value in values)});
}}
"""
    return "\n".join([header, PRELUDE, *structs, *generated.codes, launcher])
