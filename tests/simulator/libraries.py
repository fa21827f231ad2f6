"""NumPy in place of what CuPy has only as machine code: Thrust, CUB's device-wide steps, cuBLAS
and cuSPARSE. CuPy's own code still decides when to call them. Also the allocator."""

import importlib
import sys

import numpy as np

from . import settings
from .device import Fault, Stream, current, memory
from .events import note
from .runtime import FUNCTIONS, api, put

DTYPES = {0: np.float32, 1: np.float64, 2: np.float16}
_GUARD_BYTES = 256
cupy = None


def submit(name, work):
    def quietly():
        with np.errstate(all="ignore"):
            work()

    note("library", name)
    Stream.of(cupy.cuda.get_current_stream().ptr).submit(quietly)


def _view(array):
    flat = memory.view(array.data.ptr, array.size, array.dtype)
    return flat.reshape(array.shape, order="C" if array.flags.c_contiguous else "F")


class _Lease:
    """A piece of CuPy's pool, of which only the bytes asked for are live, until it dies."""

    chunk = None

    def __init__(self, size):
        self.chunk = cupy.get_default_memory_pool().malloc(size + _GUARD_BYTES)
        self.stream, self.size = Stream.of(cupy.cuda.get_current_stream().ptr), size
        address, whole, device = self.chunk.ptr, self.chunk.mem.size, current.device

        def begin():
            memory.mark(address, size, device)
            memory.mark(address + size, whole - size, None)

        self.stream.submit(begin) if self.stream.queue else begin()

    def __del__(self, finalizing=sys.is_finalizing):
        if self.chunk is not None and not finalizing():
            address, size = self.chunk.ptr, self.size
            self.stream.submit(lambda: memory.mark(address, size, None))


def _allocate(size):
    if size == 0:
        return cupy.get_default_memory_pool().malloc(0)
    if size > settings.largest_allocation:
        raise cupy.cuda.memory.OutOfMemoryError(size, 0)
    lease = _Lease(size)
    owned = cupy.cuda.UnownedMemory(lease.chunk.ptr, size, lease, current.device)
    return cupy.cuda.MemoryPointer(owned, 0)


def _sort(dtype, data, keys, shape, descending=False):
    assert not descending
    count = int(np.prod(shape))
    work = lambda: memory.view(data, count, dtype).reshape(shape).sort(kind="stable")  # noqa: E731
    submit(f"sort {len(shape)}-D {np.dtype(dtype)}", work)


def _argsort(dtype, out, data, keys, shape, descending=False):
    assert not descending
    count = int(np.prod(shape))

    def work():
        values = memory.view(data, count, dtype).reshape(shape)
        memory.view(out, count, np.intp)[:] = values.argsort(kind="stable").ravel()

    submit(f"argsort {len(shape)}-D {np.dtype(dtype)}", work)


def _lexsort(dtype, out, keys, k, n):
    def work():
        memory.view(out, n, np.intp)[:] = np.lexsort(memory.view(keys, k * n, dtype).reshape(k, n))

    submit("lexsort", work)


def _reduce(x, op, reduce_axis, out_axis, out=None, keepdims=False, contiguous_size=0):
    name = type(cupy.cuda.cub.CUPY_CUB_SUM)(op).name.removeprefix("CUPY_CUB_").lower()
    if name not in ("sum", "prod") and any(x.shape[axis] == 0 for axis in reduce_axis):
        raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
    shape = [
        1 if k in reduce_axis else n for k, n in enumerate(x.shape) if keepdims or k in out_axis
    ]
    finds = name.startswith("arg")
    y = cupy.empty(shape, np.int64 if finds else x.dtype, "C" if x.flags.c_contiguous else "F")

    def work():
        result = getattr(_view(x), name)(axis=None if finds else reduce_axis)
        _view(y)[...] = np.reshape(result, shape)

    submit(f"cub {name}{' by segment' * bool(out_axis)}", work)
    if out is not None:
        out[...] = y
    return y if out is None else out


def _scan(x, op):
    x = cupy.ascontiguousarray(x)
    scan = np.cumsum if op == cupy.cuda.cub.CUPY_CUB_CUMSUM else np.cumprod
    submit("cub scan", lambda: scan(_view(x).ravel(), dtype=x.dtype, out=_view(x).ravel()))
    return x


def _histogram(x, y, bins):
    if not isinstance(bins, cupy.ndarray):  # From `bincount` without weights.
        raise MemoryError("CUB would copy all the bins for each block; use `_backends.bincount`")
    x = cupy.ascontiguousarray(x)

    def work():
        edges = _view(bins)
        found = np.searchsorted(edges, _view(x).ravel(), "right")
        _view(y)[:] = np.bincount(found, minlength=len(edges) + 1)[1:-1]

    submit("cub histogram", work)
    return y


def _matrix(address, rows, columns, lead, dtype, transposed=0):
    """View one of cuBLAS's matrices, which lie column by column."""
    rows, columns = (columns, rows) if transposed else (rows, columns)
    flat = memory.view(address, (columns - 1) * lead + rows, dtype)
    matrix = np.lib.stride_tricks.as_strided(
        flat, (rows, columns), (flat.itemsize, lead * flat.itemsize)
    )
    return matrix.T if transposed else matrix


@api
def cublasGemmStridedBatchedEx(
    _, ta: int, tb: int, m: int, n: int, k: int, alpha, A, a_type: int, lda: int, a_step,
    B, b_type: int, ldb: int, b_step, beta, C, c_type: int, ldc: int, c_step, batches: int,
):  # fmt: skip
    if lda < max(1, k if ta else m) or ldb < max(1, n if tb else k) or ldc < max(1, m):
        raise Fault(7, "a leading dimension is too small")
    dtype = np.dtype(DTYPES[c_type])
    alpha, beta = (memory.view(x, 1, np.result_type(dtype, np.float32))[0] for x in (alpha, beta))

    def work():
        for at in range(0, batches * dtype.itemsize, dtype.itemsize):
            a = _matrix(A + at * a_step, m, k, lda, dtype, ta)
            b = _matrix(B + at * b_step, k, n, ldb, dtype, tb)
            c = _matrix(C + at * c_step, m, n, ldc, dtype)
            c[...] = alpha * (a @ b) + (beta * c if beta else 0)

    submit(f"gemm {dtype}", work)


@api
def cublasGemmEx(
    _, ta: int, tb: int, m: int, n: int, k: int, alpha, A, a_type: int, lda: int,
    B, b_type: int, ldb: int, beta, C, c_type: int, ldc: int,
):  # fmt: skip
    a, b, c = (A, a_type, lda, 0), (B, b_type, ldb, 0), (C, c_type, ldc, 0)
    cublasGemmStridedBatchedEx(_, ta, tb, m, n, k, alpha, *a, *b, beta, *c, 1)


@api
def cublasDgemm(
    _, ta: int, tb: int, m: int, n: int, k: int, alpha, A, lda: int, B, ldb: int, beta, C, ldc: int
):
    cublasGemmEx(_, ta, tb, m, n, k, alpha, A, 1, lda, B, 1, ldb, beta, C, 1, ldc)


def _geam(dtype):
    def geam(
        _, ta: int, tb: int, m: int, n: int, alpha, A, lda: int, beta, B, ldb: int, C, ldc: int
    ):
        alpha, beta = (memory.view(x, 1, dtype)[0] for x in (alpha, beta))

        def work():
            second = beta * _matrix(B, m, n, ldb, dtype, tb) if beta else 0
            _matrix(C, m, n, ldc, dtype)[...] = alpha * _matrix(A, m, n, lda, dtype, ta) + second

        submit("geam", work)

    return geam


FUNCTIONS.update(
    dict.fromkeys(["cublasDestroy", "cublasSetStream", "cublasSetMathMode"], lambda: 0),
    cublasCreate=lambda out: put(out, "Q", 1),
    cublasGetVersion=lambda _, out: put(out, "i", 130000),
    cublasGetMathMode=lambda _, out: put(out, "i", 0),
    cublasSgemmEx=cublasGemmEx,
    cublasSgeam=_geam(np.float32),
    cublasDgeam=_geam(np.float64),
)


def plug_in(module):
    global cupy
    cupy = module
    # Imported by its full name, it does not look for NVIDIA's library.
    for library in ("cublas", "cusparse"):
        importlib.import_module(f"cupy_backends.cuda.libs.{library}")
    vars(cupy.cuda.thrust).update(sort=_sort, argsort=_argsort, lexsort=_lexsort)
    vars(cupy.cuda.cub).update(
        device_reduce=_reduce,
        device_segmented_reduce=_reduce,
        device_scan=_scan,
        device_histogram=_histogram,
    )
    cupy.cuda.set_allocator(_allocate)
