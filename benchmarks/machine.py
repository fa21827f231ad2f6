"""The hardware and versions behind a set of results."""

import os
import platform
import re
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

from joblib import cpu_count
from threadpoolctl import threadpool_info

from benchmarks.measure import physical_memory
from gpudbscan._backends import gpu_names

MODULES = "gpudbscan numpy scipy sklearn llvmlite cupy dbscan dbscan_torch torch sklearnex"


def describe() -> dict[str, Any]:
    cpu = platform.processor()
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            cpu = found[1]
    providers = packages_distributions()
    packages = [name for module in MODULES.split() for name in providers.get(module, [])]
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "cpu": cpu,
        "cores": cpu_count(),
        "memory": physical_memory(),
        "gpu": next(iter(gpu_names()), None),
        "system": f"{platform.system()} {platform.machine()}",
        "blas": [
            {key: pool.get(key) for key in ("internal_api", "version", "architecture")}
            for pool in threadpool_info()
            if pool["user_api"] == "blas"
        ],
        "environment": {
            name: value
            for name, value in os.environ.items()
            if name.startswith(("OPENBLAS_", "OMP_", "CUDA_LAUNCH")) or name.endswith("_THREADS")
        },
        "versions": {"python": platform.python_version()} | {p: version(p) for p in packages},
    }
