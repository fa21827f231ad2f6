"""Compile our kernels so that they trap on integer arithmetic that C++ leaves undefined.

PTX does not tell signed sums from unsigned ones, and the optimiser lets both wrap on purpose. So
the checks go into the C++, and these kernels are not quite those that a card runs.
"""

import contextlib
import functools
from unittest import mock

_CHECKS = r"""
template <class T> __device__ inline T checked_result(__int128 exact) {
  if (exact != (T)exact) __trap();
  return exact;
}
template <class T> __device__ inline T required(T operand, bool is_valid) {
  if (!is_valid) __trap();
  return operand;
}
template <class T> __device__ inline T checked_divisor(T b) { return required(b, b != 0); }
template <class T> __device__ inline T checked_places(T b) {
  return required(b, b >= 0 && b < 8 * sizeof b);
}
template <class T> __device__ inline T checked_whole(double a) {
  double beyond = 1ull << (8 * sizeof(T) - 1);
  return required(a, a >= -beyond && a < beyond);
}
"""
_OPERATORS = {"cupy_add": "+", "cupy_subtract": "-", "cupy_multiply": "*"}
_SECOND_OPERANDS = {
    **dict.fromkeys(["cupy_left_shift", "cupy_right_shift"], "checked_places"),
    **dict.fromkeys(["cupy_floor_divide", "cupy_remainder"], "checked_divisor"),
}


def _is_signed(value):
    return value.ctype.dtype.kind == "i"


@functools.cache
def _replacements():
    from cupyx.jit import _compile
    from cupyx.jit._internal_types import Data

    from gpudbscan._backends.cuda import backend, compiler, primitives

    call_ufunc, call_primitive = _compile._call_ufunc, compiler._Expression.call

    def checked_ufunc(ufunc, operands, dtype, env):
        result = call_ufunc(ufunc, operands, dtype, env)
        if not _is_signed(result) or ufunc.name not in _OPERATORS | _SECOND_OPERANDS:
            return result
        env.generated.add_code(_CHECKS)
        (a, b), kind = (Data.init(operand, env) for operand in operands), result.ctype
        if sign := _OPERATORS.get(ufunc.name):
            return Data(f"checked_result<{kind}>((__int128){a.code} {sign} {b.code})", kind)
        b = Data(f"{_SECOND_OPERANDS[ufunc.name]}<{kind}>({b.code})", kind)
        return call_ufunc(ufunc, (a, b), dtype, env)

    def checked_primitive(expression, env, *operands):
        result = call_primitive(expression, env, *operands)
        if expression.primitive is primitives.PRIMITIVES[int]:
            value = Data.init(operands[0], env)
            if value.ctype.dtype.kind == "f":
                env.generated.add_code(_CHECKS)
                return Data(f"checked_whole<{result.ctype}>({value.code})", result.ctype)
        return result

    return [
        (_compile, "_call_ufunc", checked_ufunc),
        (compiler._Expression, "call", checked_primitive),
        (compiler, "OPTIONS", (*compiler.OPTIONS, "--device-int128")),
        (backend, "_compiled", functools.cache(backend._compiled.__wrapped__)),
    ]


@contextlib.contextmanager
def trapping_overflows():
    """Check sums, products, shifts, divisions and `int` of a float, in launches in this block."""
    with contextlib.ExitStack() as stack:
        for replacement in _replacements():
            stack.enter_context(mock.patch.object(*replacement))
        yield
