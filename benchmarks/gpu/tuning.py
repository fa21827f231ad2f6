"""Timing other values of the GPU's constants, and finding where "auto" should move to a GPU."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import gpudbscan
from benchmarks import inputs
from benchmarks.gpu.timing import Prepared, best_time, same
from benchmarks.report import duration, table_head, table_line
from gpudbscan._backends import thresholds

CONSTANTS_HEAD = table_head("Constant", "Row", "Time by value; the present one is bold")
THRESHOLD_HEAD = table_head("Host input", "Values", "NumPy", "CuPy, with the copies")


class Constant(NamedTuple):
    """A field of `Thresholds`, the values to try, and the rows to try them on."""

    name: str
    values: tuple[Any, ...]
    rows: tuple[str, ...]


_CELLS = ("blobs-2d", "uniform-2d", "walks-3d", "lidar")
_WIDE = ("blobs-16d", "blobs-128d", "generated-embeddings")
CONSTANTS = [
    Constant("stripe_bytes", tuple(1 << k for k in range(17, 25)), _WIDE[1:]),
    Constant("team_block", (32, 64, 128, 256), (*_CELLS[1:3], *_WIDE)),
    Constant("cell_walk_registers", (40, 48, 56, 64, 80), _CELLS[1:3]),
    Constant("most_leaves_per_team", (1, 4, 8, 16), _CELLS[1:3]),
    Constant("fewest_joined", (1, 4, 8, 33), _CELLS[1:]),
    Constant("direct_leaves", (0, 12, 24, 96, 384), _CELLS),
    Constant("survivors_per_chunk", (6e-5, 1e-3), _WIDE[1:]),
    Constant("light_block", (128, 256, 512), _CELLS[:2]),
]


def sweep(constant: Constant, row: Prepared) -> tuple[dict[str, Any], str]:
    """Time a row with each value of a constant. None of them may change its results."""
    seconds, cells, failed = {}, [], False
    for value in constant.values:
        with thresholds.using(**{constant.name: value}):
            found = best_time(row.new_call(), fewest_calls=1)
        assert found.seconds is not None
        seconds[value], right = found.seconds, same(found.output, row.output)
        shown = f"**{value}**" if value == getattr(thresholds.ON_GPU, constant.name) else f"{value}"
        cells.append(f"{shown}: {duration(found.seconds)}{'' if right else ' WRONG'}")
        failed |= not right
    result = {"name": constant.name, "row": row.case.name, "seconds": seconds, "failed": failed}
    return result, table_line([constant.name, row.case.name, ", ".join(cells)])


def host_shapes(scale: float) -> Iterator[tuple[int, int]]:
    for columns in (2, 16, 128):
        for values in (10_000, 30_000, 100_000, 300_000, 1_000_000):
            yield max(int(values * scale) // columns, 64), columns


def compare_backends(shape: tuple[int, int]) -> tuple[dict[str, Any], str]:
    X = inputs.blobs(*shape)
    fit = partial(gpudbscan.dbscan, X, inputs.radius_holding(X, 10))
    seconds: dict[str, Any] = {}
    for backend in ("numpy", "cupy"):
        seconds[backend] = best_time(partial(fit, backend=backend)).seconds
    cells = f"{shape[0]:,} × {shape[1]}", f"{X.size:,}", *map(duration, seconds.values())
    return {"shape": shape, "seconds": seconds}, table_line(cells)
