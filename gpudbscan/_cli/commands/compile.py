"""`gpudbscan compile`: fill the compile cache ahead of time, as for a container image."""

from argparse import Namespace

from gpudbscan import _backends
from gpudbscan._api.ahead_of_time import compile_ahead


def run(args: Namespace) -> None:
    for name, seconds in compile_ahead(args.backend, args.jobs):
        print(f"{seconds:6.1f} s  {name}", flush=True)
    if args.backend != "cupy":
        if not (folders := _backends.cache_folders()):
            raise OSError("no kernels could be saved; set GPUDBSCAN_CACHE_DIR to a writable folder")
        print("The CPU kernels are in", *folders, sep="\n  ")
