"""Finding the machine code for a closure: built in, in the cache, or else by compiling it."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FunctionType

from ..forks import imported, no_fork
from ..sources import KERNEL_LAYERS
from . import cache, processor

_KERNEL_MODULES = tuple(f"gpudbscan.{layer}." for layer in KERNEL_LAYERS)
#: The code that this process has loaded, by name.
_addresses: dict[str, int] = {}


def address_of(
    description: list[object], compiling: Callable[[], AbstractContextManager[None]]
) -> int:
    """Return the address of the code for a function and arguments that `describe` has described."""
    text = _lasting_text(description)
    title = [entry.__name__ for entry in description if isinstance(entry, FunctionType)][-1]
    with no_fork:
        digest = hashlib.sha256(text.encode()).hexdigest()[:20] if text else len(_addresses)
        if (name := f"{title.strip('_')}_{digest}") not in _addresses:
            object_file = cache.read(name) if text else None
            if object_file is None:
                with compiling():
                    compiler = imported("._backends.cpu.compiler")
                    object_file = compiler.compile_closure(name, description)
                if text:
                    cache.write(name, object_file)
            _addresses[name] = processor.load(object_file, name)
        return _addresses[name]


def _lasting_text(description: list[object]) -> str | None:
    """Return a description as text that means the same in any process, or None if there is none.

    The source's fingerprint vouches only for functions and records that the kernel layers name.
    """
    parts = []
    for entry in description:
        subject, length = entry if isinstance(entry, tuple) else (entry, None)
        if isinstance(subject, type | FunctionType) and subject is not tuple:
            module, name = subject.__module__, subject.__name__
            is_ours = module.startswith(_KERNEL_MODULES)
            if not is_ours or getattr(sys.modules[module], name, None) is not subject:
                return None
            subject = f"{module}.{name}"
        parts.append((subject, length))
    return repr(parts)
