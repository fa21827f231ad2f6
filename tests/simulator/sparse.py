"""NumPy in place of the part of cuSPARSE with which CuPy converts between sparse formats."""

import numpy as np

from .device import memory
from .libraries import DTYPES, submit
from .runtime import FUNCTIONS, api, keep, objects, put


def _ints(address, count):
    return memory.view(address, count, np.int32)


def _expanded(starts, lines):
    return np.repeat(np.arange(lines), np.diff(_ints(starts, lines + 1)))


def _reorder(order, *addresses):
    for address in addresses:
        _ints(address, len(order))[:] = _ints(address, len(order))[order]


@api
def cusparseCreateIdentityPermutation(_, count: int, out):
    submit("cusparse", lambda: np.copyto(_ints(out, count), np.arange(count)))


@api
def cusparseXcsr2coo(_, starts, count: int, lines: int, out):
    submit("cusparse", lambda: np.copyto(_ints(out, count), _expanded(starts, lines)))


@api
def cusparseXcoo2csr(_, rows, count: int, lines: int, out):
    def work():
        _ints(out, lines + 1)[:] = np.searchsorted(_ints(rows, count), np.arange(lines + 1))

    submit("cusparse", work)


@api
def cusparseXcoosortByRow(_, m, n, count: int, rows, columns, moved):
    def work():
        _reorder(np.lexsort([_ints(columns, count), _ints(rows, count)]), rows, columns, moved)

    submit("cusparse", work)


@api
def cusparseXcsrsort(_, lines: int, n, count: int, description, starts, columns, moved):
    def work():
        _reorder(np.lexsort([_ints(columns, count), _expanded(starts, lines)]), columns, moved)

    submit("cusparse", work)


@api
def cusparseCreateSpVec(out, size, count, indices, values, index_type, base, kind: int):
    keep(out, (_ints(indices, count), memory.view(values, count, DTYPES[kind])))


@api
def cusparseCreateDnVec(out, size, values, kind: int):
    keep(out, memory.view(values, size, DTYPES[kind]))


@api
def cusparseGather(_, dense, sparse):
    source, (indices, values) = objects[dense], objects[sparse]
    submit("cusparse", lambda: np.copyto(values, source[indices]))


@api
def cusparseCsr2cscEx2(
    _, m: int, n: int, count: int, values, starts, columns, to_values, to_starts, to_rows, kind: int
):
    def work():
        order = np.argsort(_ints(columns, count), kind="stable")
        source, target = (memory.view(each, count, DTYPES[kind]) for each in (values, to_values))
        target[:], _ints(to_rows, count)[:] = source[order], _expanded(starts, m)[order]
        _ints(to_starts, n + 1)[:] = np.searchsorted(_ints(columns, count)[order], np.arange(n + 1))

    submit("cusparse", work)


@api
def cusparseCsr2cscEx2_bufferSize(a, b, c, d, e, f, g, h, i, j, k, m, n, o, out):
    put(out, "Q", 8)


_NOTHING = "Destroy DestroyMatDescr DestroySpVec DestroyDnVec SetStream SetMatType SetMatIndexBase"
FUNCTIONS.update(
    {f"cusparse{name}": lambda: 0 for name in _NOTHING.split()},
    cusparseCreate=lambda out: put(out, "Q", 1),
    cusparseGetErrorName=FUNCTIONS["cudaGetErrorName"],
    cusparseGetErrorString=FUNCTIONS["cudaGetErrorString"],
    cusparseCreateMatDescr=lambda out: put(out, "Q", 1),
    cusparseGetVersion=lambda _, out: put(out, "i", 12603),
    cusparseXcoosort_bufferSizeExt=lambda _, m, n, count, rows, columns, out: put(out, "Q", 8),
    cusparseXcsrsort_bufferSizeExt=lambda _, m, n, count, rows, columns, out: put(out, "Q", 8),
)
