"""The documented functions of CUDA's runtime and driver, as far as CuPy needs them.

CuPy 14.3 calls them through the tables of function pointers that the packages cuda-bindings and
nvmath-python export to Cython. Ours are put into those tables, so CuPy is the released wheel.
An argument marked `int` has 32 bits, and any other has 64.
"""

import ctypes
import importlib
import inspect
import math
import os
import struct
import sys
import time
import traceback

from . import device, ptx, settings
from .device import CAPABILITY, CAPACITY, DEVICES, Fault, Stream, current, memory
from .events import note

FUNCTIONS = {}
_OUT_OF_MEMORY, _NO_DEVICE = 2, 100
_NAMES = {
    1: "InvalidValue", 2: "MemoryAllocation", 3: "InitializationError", 100: "NoDevice",
    101: "InvalidDevice", 400: "InvalidResourceHandle", 700: "IllegalAddress",
    702: "LaunchTimeout", 715: "IllegalInstruction", 716: "MisalignedAddress",
    719: "LaunchFailure", 801: "NotSupported",
}  # fmt: skip
#: By their numbers in `cudaDeviceAttr`: the limits of a launch, the processors, the capability.
_ATTRIBUTES = {
    1: 1024, 2: 1024, 3: 1024, 4: 64, 5: 2**31 - 1, 6: 65535, 7: 65535, 8: 49152, 10: 32, 16: 132,
    39: 2048, 41: 1, 75: CAPABILITY // 10, 76: CAPABILITY % 10, 97: 101376,
}  # fmt: skip
objects, _pinned, _texts, _started_in = {}, {}, {}, set()
last_message = [""]


def api(function):
    """Make this the CUDA function of its name. Arguments that it leaves off are not read."""
    FUNCTIONS[function.__name__] = function
    return function


def put(address, form, *values):
    """Write a result, packed by `struct`, to where the caller wants it."""
    data = struct.pack(form, *values)
    ctypes.memmove(address, data, len(data))


def keep(out, thing, table=objects):
    """Give the caller a handle, by which `table` finds the thing again."""
    table[handle := next(Stream.handles)] = thing
    put(out, "Q", handle)


def _text(text):
    return ctypes.addressof(_texts.setdefault(text, ctypes.create_string_buffer(text.encode())))


def _callback(name, function, finalizing=sys.is_finalizing):
    """Return a C pointer to a function. What it raises becomes an error code."""

    def call(*arguments):
        if finalizing():
            return 0
        if "Error" not in name and "Version" not in name:
            if _started_in - {os.getpid()}:  # CUDA does not survive a fork.
                return 3
            _started_in.add(os.getpid())
        try:
            with device.lock:
                return function(*arguments) or 0
        except Fault as fault:
            code, last_message[0] = fault.args
        except Exception:
            code, last_message[0] = 801, traceback.format_exc()
        if code not in (_OUT_OF_MEMORY, _NO_DEVICE):
            print(f"simulated device: {name}: {last_message[0]}", file=sys.stderr)
        return code

    parameters = inspect.signature(function).parameters.values()
    kinds = [ctypes.c_int if each.annotation is int else ctypes.c_size_t for each in parameters]
    pointer = ctypes.CFUNCTYPE(ctypes.c_size_t, *kinds)(call)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(pointer))  # CuPy calls it until the very end.
    return pointer


def _missing():
    raise Fault(801, "the simulated device lacks this function")


def replace_table(module):
    """Point every function of a Cython module at ours, or at one that says it is missing."""
    python, pointer, anything = ctypes.pythonapi, ctypes.c_void_p, ctypes.py_object
    name_of = ctypes.PYFUNCTYPE(pointer, anything)(("PyCapsule_GetName", python))
    new = ctypes.PYFUNCTYPE(anything, pointer, pointer, pointer)(("PyCapsule_New", python))
    table = importlib.import_module(module).__pyx_capi__
    for name, capsule in table.items():
        table[name] = new(_callback(name, FUNCTIONS.get(name, _missing)), name_of(capsule), None)


def plug_in():
    for module in ("cuda.bindings.cyruntime", "cuda.bindings.cydriver"):
        replace_table(module)
    for library in ("cublas", "cusparse"):
        replace_table(f"nvmath.bindings.cy{library}")


def _name(code):
    return _text("cudaError" + _NAMES.get(code & 0xFFFF, "Unknown"))


FUNCTIONS.update(
    cudaGetErrorName=_name,
    cudaGetErrorString=lambda code: _text(last_message[0]),
    cudaGetLastError=lambda: 0,
    cuGetErrorName=lambda code, out: put(out, "Q", _name(code)),
    cuGetErrorString=lambda code, out: put(out, "Q", _text(last_message[0])),
    cudaDriverGetVersion=lambda out: put(out, "i", 13000),
    cudaRuntimeGetVersion=lambda out: put(out, "i", 13000),
    cudaGetDeviceCount=lambda out: put(out, "i", DEVICES),
    cudaDeviceCanAccessPeer=lambda out, one, other: put(out, "i", 0),
    cudaStreamIsCapturing=lambda stream, out: put(out, "i", 0),
    cudaStreamCreate=lambda out: keep(out, Stream(0), Stream.created),
    cudaStreamCreateWithFlags=lambda out, flags: keep(out, Stream(flags & 1), Stream.created),
    cudaStreamCreateWithPriority=lambda out, flags, _: keep(out, Stream(flags & 1), Stream.created),
    cudaStreamGetFlags=lambda stream, out: put(out, "I", Stream.of(stream).flags or 0),
    cudaStreamDestroy=lambda stream: Stream.created.pop(stream).finish(),
    cudaStreamQuery=lambda stream: Stream.of(stream).finish(),
    cudaEventCreate=lambda out: keep(out, _Event()),
    cudaEventCreateWithFlags=lambda out, flags: keep(out, _Event()),
    cudaEventDestroy=lambda event: objects.__delitem__(event),
    cudaEventElapsedTime=lambda out, a, b: put(out, "f", 1e3 * (objects[b].at - objects[a].at)),
    cudaFreeHost=lambda address: _pinned.__delitem__(address),
    cuModuleUnload=lambda module: 0,
    cuModuleGetGlobal=lambda out, size, module, name: put(
        out, "Q", objects[module].symbols[ctypes.string_at(name).decode()][1]
    ),
)


@api
def cudaGetDevice(out):
    if not settings.connected:
        raise Fault(_NO_DEVICE, "no CUDA-capable device is detected")
    put(out, "i", current.device)


@api
def cudaSetDevice(number: int):
    if not 0 <= number < DEVICES:
        return 101
    current.device = number
    return 0


@api
def cudaDeviceGetAttribute(out, attribute: int, number: int):
    put(out, "i", _ATTRIBUTES.get(attribute, 0))


@api
def cudaGetDeviceProperties(out, number: int):
    put(out, "288sQQii696x", b"simulated device", CAPACITY, _ATTRIBUTES[8], 65536, _ATTRIBUTES[10])
    put(out + 320, "7i", *(_ATTRIBUTES[k] for k in range(1, 8)))
    put(out + 360, "ii16xi", *divmod(CAPABILITY, 10), _ATTRIBUTES[16])


@api
def cudaMemGetInfo(free, total):
    put(free, "Q", CAPACITY - memory.used[current.device])
    put(total, "Q", CAPACITY)


@api
def cudaMalloc(out, size):
    put(out, "Q", memory.allocate(size))


@api
def cudaFree(address):
    device.finish_device()
    if address:
        memory.free(address)


@api
def cudaHostAlloc(out, size, flags: int):
    buffer = ctypes.create_string_buffer(size + 1)
    _pinned[ctypes.addressof(buffer)] = buffer
    put(out, "Q", ctypes.addressof(buffer))


def _is_pinned(address):
    return any(0 <= address - start < len(buffer) for start, buffer in list(_pinned.items()))


@api
def cudaPointerGetAttributes(out, address):
    if memory.holds(address):
        put(out, "iiQQ", 2, memory.device_of(address), address, 0)
    else:
        put(
            out, "iiQQ", *((1, 0, address, address) if _is_pinned(address) else (0, -2, 0, address))
        )


@api
def cudaMemcpyAsync(to, source, size, kind: int, handle):
    found = 2 * memory.holds(source) + memory.holds(to)
    if size and kind not in (found, 4):
        raise Fault(1, "the addresses do not fit the direction of the copy")
    note(("copy", "upload", "download", "copy")[found], bytes=size)
    stream = Stream.of(handle)
    # Memory that is not pinned is read, or written, before the call returns.
    early = memory.view(source, size).copy() if found == 1 and not _is_pinned(source) else None

    def copy():
        memory.view(to, size)[:] = memory.view(source, size) if early is None else early

    stream.submit(copy)
    if found == 2 and not _is_pinned(to):
        stream.finish()


@api
def cudaMemcpy(to, source, size, kind: int):
    cudaMemcpyAsync(to, source, size, kind, 0)


@api
def cudaMemcpyPeerAsync(to, to_device, source, source_device, size, handle):
    cudaMemcpyAsync(to, source, size, 3, handle)


@api
def cudaMemsetAsync(address, value: int, size, handle):
    note("memset", bytes=size)
    Stream.of(handle).submit(lambda: memory.view(address, size).fill(value & 255))


@api
def cudaMemset(address, value: int, size):
    cudaMemsetAsync(address, value, size, 0)


@api
def cudaDeviceSynchronize():
    note("wait", "device")
    device.finish_device()


@api
def cudaStreamSynchronize(handle):
    note("wait", "stream")
    Stream.of(handle).finish()


class _Event:
    stream, mark, at, queries = Stream(), 0, 0.0, 0


@api
def cudaEventRecord(event, handle):
    event, stream = objects[event], Stream.of(handle)
    stream.submit(lambda: setattr(event, "at", time.perf_counter()))
    event.stream, event.mark, event.queries = stream, stream.submitted, 0


@api
def cudaEventSynchronize(event):
    note("wait", "event")
    objects[event].stream.finish(objects[event].mark)


@api
def cudaEventQuery(event):
    event = objects[event]
    event.queries += 1
    if event.queries > 1000:  # Somebody is polling.
        event.stream.finish(event.mark)
    return 0 if event.stream.has_reached(event.mark) else 600


@api
def cudaStreamWaitEvent(handle, event, flags: int):
    other, mark = objects[event].stream, objects[event].mark
    Stream.of(handle).submit(lambda: other.finish(mark))


@api
def cuModuleLoadData(out, image):
    module = ptx.Module(ctypes.string_at(image).decode(), memory.store)
    module.device, module.kernels = current.device, {}
    keep(out, module)


@api
def cuModuleGetFunction(out, module, name):
    module, name = objects[module], ctypes.string_at(name).decode()
    if name not in module.kernels:
        module.kernels[name] = ptx.Kernel(module, name)
    keep(out, (module.kernels[name], module.device))


@api
def cuLaunchKernel(
    function, gx: int, gy: int, gz: int, x: int, y: int, z: int, shared: int, handle, arguments, _
):
    (kernel, home), stream = objects[function], Stream.of(handle)
    grid, block = (gx, gy, gz), (x, y, z)
    if min(grid + block) < 1 or math.prod(block) > 1024 or max(gy, gz) > 65535 or shared > 49152:
        raise Fault(1, f"{kernel.name} cannot run as {grid} blocks of {block} threads")
    if kernel.sizes["param"] > 4096:
        raise Fault(1, f"{kernel.name} takes more than 4096 bytes of arguments")
    if not home == stream.device == current.device:
        raise Fault(400, f"{kernel.name} or its stream belongs to another device")
    parameters = ctypes.create_string_buffer(kernel.sizes["param"])
    addresses = (ctypes.c_size_t * len(kernel.parameters)).from_address(arguments)
    for address, (offset, size) in zip(addresses, kernel.parameters, strict=True):
        ctypes.memmove(ctypes.addressof(parameters) + offset, address, size)
    stream.submit(lambda: device.launch(kernel, grid, block, shared, parameters, home))
