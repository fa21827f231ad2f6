"""The summary of a Dask array. Each chunk is a part, and only tables of clusters leave a task."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gpudbscan._algorithm.by_cluster import ByCluster, Distances, Totals
from gpudbscan._backends import Array, NumpyBackend, replaced
from gpudbscan._backends.forks import imported

from ..reading import dask_inputs
from ..reading.dask_inputs import merge_all, task
from ..reading.labels import as_labels, compact
from ..request import Request
from ..settings import Settings
from ..types import ColumnLike
from .dense import describe
from .parts import Found, Origins, Part
from .table import Summary
from .walls import walls_of

if TYPE_CHECKING:
    from dask.delayed import Delayed


def summarize_chunks(
    X: Any, labels: ColumnLike, sample_weight: ColumnLike | None, settings: Settings
) -> Summary:
    """Summarize a Dask array or frame. The labels and weights may be Dask's or in memory."""
    names = list(getattr(X, "columns", ())) or None
    dask_inputs.check_metric(settings)
    if settings.backend == "cupy":
        raise ValueError('Dask input is summarized on the host, not with backend="cupy"')
    settings = settings.on("numpy", n_jobs=settings.n_jobs or 1)
    X, all_labels = dask_inputs.as_points(X, settings), dask_inputs.as_array(labels, as_labels)
    if all_labels.shape != X.shape[:1]:
        raise ValueError(f"labels has shape {all_labels.shape}, but X has {len(X):,} rows")
    chunks = Chunks(X, all_labels, dask_inputs.as_weights(sample_weight, len(X)), settings)
    weights = None if sample_weight is None else chunks.each(Part.weigh)
    may_be_large = X.dtype in (np.int64, np.uint64) and settings.large_integers == "shift"
    return describe(chunks, weights, names, chunks.move_to_origins() if may_be_large else None)


class Chunks:
    """The parts of a Dask array."""

    def __init__(self, X: Any, labels: Any, weights: Any, settings: Settings) -> None:
        self.settings, self.walls = settings, walls_of(settings, X.shape[1])
        rows = tuple(filter(None, X.chunks[0]))
        self.first_rows = np.cumsum([0, *rows[:-1]]).tolist()
        self.points, self.labels, self.weights = (
            dask_inputs.row_blocks(values, rows, len(rows)) for values in (X, labels, weights)
        )

    def each(self, method: Callable[..., Found], *given: object) -> Found:
        """Call a method of `Part` on each chunk, in a task of its own, and merge the results."""
        shared = [imported("dask").delayed(value, traverse=False) for value in given]
        chunks = zip(self.points, self.labels, self.weights, self.first_rows, strict=True)
        tasks = [task(_on_chunk, method, shared, self.settings, *own) for own in chunks]
        return merge_all(_merged, tasks).compute()

    def move_to_origins(self) -> Array:
        """Measure each row from the first of its cluster from now on, and return those."""
        origins = merge_all(_merged, [task(Origins.of, *chunk) for chunk in self.kept()]).compute()
        shared = imported("dask").delayed(functools.partial(Origins.offsets, origins))
        self.points = [shared(*chunk) for chunk in self.kept()]
        return origins.row.astype(np.float64)

    def kept(self) -> list[tuple["Delayed", "Delayed"]]:
        return list(zip(self.points, self.labels, strict=True))


@np.errstate(all="ignore")  # As in `describe`, which runs on another thread.
def _on_chunk(
    method: Callable[..., Found],
    given: list[object],
    settings: Settings,
    points: Array,
    labels: Array,
    weights: Array | None,
    first_row: int,
) -> Found:
    request = Request(dask_inputs.dense_block(points), settings, dtype=np.float64)
    with dask_inputs.naming_block(first_row):
        return method(Part(request, as_labels(labels), weights, first_row), *given)


def _merged(tables: list[Any]) -> Totals | Distances | Origins | np.ndarray:
    """Merge what consecutive chunks have found: tables by label, or else their occupied bins."""
    if isinstance(tables[0], np.ndarray):
        return np.logical_or.reduce(tables)
    joined = type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))
    if isinstance(joined, Origins):
        return Origins.of(joined.row, joined.label)
    lines = ByCluster(NumpyBackend(1, None), *compact(joined.label))
    if isinstance(joined, Distances):
        found = lines.sum_up(joined.farthest, joined.squares, joined.nearest)
        return replaced(found, row=joined.row.take(found.row))
    size = np.bincount(lines.cluster, joined.size).astype(np.intp)
    sums, low, high = map(lines.totals, (joined.sums, joined.low, joined.high))
    return Totals(lines.label, size, sums.sums, low.low, high.high)
