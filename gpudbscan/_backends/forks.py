"""Making `os.fork` wait for work whose locks a child could never get.

Importing and compiling hold locks for seconds. The thread that holds one does not exist in a
forked child, so the child would hang at its own first import or compilation.
"""

import functools
import importlib
import logging  # noqa: F401  Imported first, so that a fork takes its lock only after ours.
import os
import threading
from typing import Any

#: Windows has no fork.
at_fork = getattr(os, "register_at_fork", lambda **hooks: None)
#: While one thread holds this, a fork in another waits.
no_fork = threading.RLock()
at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release)


@functools.cache
def imported(module: str) -> Any:
    """Import a slow module at its first use. A leading dot stands for `gpudbscan`."""
    with no_fork:
        return importlib.import_module(module, "gpudbscan")
