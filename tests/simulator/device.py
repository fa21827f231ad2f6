"""The device: its memory, its streams, and launches."""

import bisect
import collections
import ctypes
import itertools
import mmap
import random
import re
import threading
from typing import ClassVar

import numpy as np

from . import settings
from .events import note
from .native import scheduler

#: Two cards with the compute capability of an H100, and the bytes of each.
DEVICES, CAPABILITY, CAPACITY = 2, 90, 4 << 30
_SPAN, _NO_RESERVE = 1 << 38, 0x4000
#: The addresses of `Memory.bounded`, as `machine.hpp` reads them.
_BOUNDED, _MOST_BOUNDED = 1 << 55, 1 << 23
#: The CUDA error and the message of each `Fault` in `machine.hpp`.
_FAULTS = {
    1: (700, "access outside its array, or the live memory of this device"),
    2: (716, "misaligned access"),
    3: (715, "lanes that must meet do not"),
    4: (719, "trap"),
    5: (702, "a warp does not finish"),
}

lock = threading.RLock()
_dice = random.Random(0)


class Fault(Exception):
    """Its arguments are a CUDA error code and a message."""


class _Current(threading.local):
    device = 0


current = _Current()


class Memory:
    """Device addresses point into a range that the host cannot read, and are never used twice.

    Two more ranges mirror it: `bytes` has the contents, and `owners` says whose each byte is.
    """

    def __init__(self):
        libc = ctypes.CDLL(None)
        libc.mmap.restype, libc.mmap.argtypes = ctypes.c_size_t, [ctypes.c_size_t] * 6
        libc.madvise.argtypes = [ctypes.c_size_t] * 3
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
        self.base, self.bytes, self.owners = (
            libc.mmap(0, _SPAN, access, flags, 2**64 - 1, 0) for access in (0, 3, 3)
        )
        self._libc, self._next = libc, self.base + mmap.PAGESIZE
        self._starts, self._blocks, self.used = [], {}, [0] * DEVICES
        #: The start and the size of each array that has a bounded address.
        self.bounds, self._numbers = np.zeros((_MOST_BOUNDED, 2), np.uint64), {}

    def holds(self, address):
        return 0 <= address - self.base < _SPAN

    def allocate(self, size):
        if self.used[current.device] + size > CAPACITY:
            raise Fault(2, "out of memory")
        address = self._next
        self._next += (size // mmap.PAGESIZE + 2) * mmap.PAGESIZE
        self._starts.append(address)
        self._blocks[address] = size, current.device
        self.used[current.device] += size
        self.mark(address, size, current.device)
        return address

    def free(self, address):
        size, device = self._blocks.pop(address)
        self._starts.remove(address)
        self.used[device] -= size
        for region in (self.bytes, self.owners):
            self._libc.madvise(region + address - self.base, size, mmap.MADV_DONTNEED)

    def device_of(self, address):
        return self._blocks[self._starts[bisect.bisect(self._starts, address) - 1]][1]

    def mark(self, address, size, device):
        """Give bytes to a device, full of garbage, or take them away if `device` is None."""
        offset = address - self.base
        ctypes.memset(self.owners + offset, 0 if device is None else device + 1, size)
        if device is not None:
            ctypes.memset(self.bytes + offset, _dice.choice(b"\xcb\x7f\xff\x01\x41"), size)

    def view(self, address, count, dtype=np.uint8):
        """Return an array over live device memory, or over host memory."""
        size = count * np.dtype(dtype).itemsize
        if self.holds(address):
            if size and not self.view(self.owners + address - self.base, size).min():
                raise Fault(700, f"{size} bytes at {address:#x} are not all live device memory")
            address += self.bytes - self.base
        return np.frombuffer((ctypes.c_char * size).from_address(address), dtype)

    def bounded(self, start, size):
        """Return an address for kernels through which only these bytes can be reached.

        Without it, a kernel could stray from a view into the rest of its array, or into another.
        """
        if size >= 1 << 30:
            return start
        number = self._numbers.setdefault((start, size), len(self._numbers))
        self.bounds[number] = start, size
        return _BOUNDED | number << 32 | 1 << 31 | start % 256

    def store(self, data):
        address = self.allocate(len(data) + 1)
        self.view(address, len(data))[:] = np.frombuffer(data, np.uint8)
        return address


memory = Memory()


class Stream:
    """Work on a created stream runs only once something waits for it, so a missing wait shows."""

    handles = itertools.count(16)
    created: ClassVar[dict] = {}

    def __init__(self, flags=None):
        self.device, self.flags, self.queue = current.device, flags, collections.deque()
        self.submitted = 0

    @classmethod
    def of(cls, handle):
        return cls.created[handle] if handle > 2 else cls()

    def submit(self, work):
        with lock:
            self.queue.append(work)
            self.submitted += 1
            if self.flags is None:
                self.finish()

    def finish(self, mark=None):
        if self.flags is None:  # The default stream waits for the blocking ones.
            for other in list(self.created.values()):
                if other.flags == 0 and other.device == self.device:
                    other.finish()
        while self.queue and (mark is None or not self.has_reached(mark)):
            self.queue.popleft()()

    def has_reached(self, mark):
        return self.submitted - len(self.queue) >= mark


def finish_device():
    for stream in list(Stream.created.values()):
        if stream.device == current.device:
            stream.finish()


class _Launch(ctypes.Structure):
    """`Launch` of `machine.hpp`."""

    _fields_: ClassVar = [
        (name, ctypes.c_uint64 * 3 if name in ("grid", "block") else ctypes.c_uint64)
        for name in re.findall(
            r"\w+",
            """base size bytes owners bounds params owner param_bytes shared_bytes local_bytes
            registers grid block seed drifting_one_in whole_warps
            fault instruction address work longest""",
        )
    ]


def launch(kernel, grid, block, dynamic_shared, parameters, device):
    # CUDA lets lanes that have left miss a meeting, but our kernel language does not. And CuPy's
    # `partition` counts on lanes that keep in step.
    is_ours = kernel.name.startswith("gpudbscan")
    state = _Launch(
        base=memory.base,
        size=_SPAN,
        bytes=memory.bytes,
        owners=memory.owners,
        bounds=memory.bounds.ctypes.data,
        params=ctypes.addressof(parameters),
        owner=device + 1,
        param_bytes=kernel.sizes["param"],
        shared_bytes=kernel.sizes["shared"] + dynamic_shared,
        local_bytes=kernel.sizes["local"],
        registers=kernel.registers,
        grid=grid,
        block=block,
        seed=_dice.getrandbits(64),
        drifting_one_in=settings.drifting_one_in * is_ours,
        whole_warps=is_ours,
    )
    constants = kernel.constants, ctypes.c_uint64(len(kernel.constants) // 8)
    scheduler().run(ctypes.byref(state), kernel.code, kernel.table, *constants)
    if state.fault:
        code, what = _FAULTS[state.fault]
        where = f" at {state.address:#x}" if state.address else ""
        raise Fault(code, f"{what}{where}, in {kernel.name}: {kernel.lines[state.instruction]}")
    note("launch", kernel.name, work=state.work, longest_warp=state.longest)
