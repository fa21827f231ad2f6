"""The summary of a Dask array. Each chunk is a part, and only tables of clusters leave a task."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gpudbscan._backends import Array
from gpudbscan._backends.forks import imported

from ..reading import dask_inputs
from ..reading.labels import as_labels
from ..request import Request
from ..settings import Settings
from ..types import ColumnLike
from .dense import describe
from .members import Distances, Weights, relative
from .origins import Origins, first_rows, offsets
from .parts import Boxes, Part
from .table import Summary
from .walls import walls_of

if TYPE_CHECKING:
    from dask.delayed import Delayed

Found = TypeVar("Found")
Table = TypeVar("Table", Weights, Boxes, Distances, Origins)

#: One task merges the results of this many others.
_FAN_IN = 8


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
    may_be_large = X.dtype in (np.int64, np.uint64) and settings.large_integers == "shift"
    return describe(chunks, names, chunks.move_to_origins() if may_be_large else None)


class Chunks:
    """Does what `Part` does, by having each chunk do it in a task, and merging the results."""

    def __init__(self, X: Any, labels: Any, weights: Any, settings: Settings) -> None:
        self.settings, self.walls = settings, walls_of(settings, X.shape[1])
        self.is_weighted, self.delayed = weights is not None, imported("dask").delayed
        rows = tuple(filter(None, X.chunks[0]))
        self.first_rows = np.cumsum([0, *rows[:-1]]).tolist()
        self.points, self.labels, self.weights = (
            dask_inputs.row_blocks(values, rows, len(rows)) for values in (X, labels, weights)
        )

    def move_to_origins(self) -> Array:
        """Measure each row from the first of its cluster from now on, and return those."""
        tasks = [self.delayed(first_rows)(*chunk) for chunk in self.kept()]
        origins = self._merged(tasks, _merge_origins)
        shared = self.delayed(functools.partial(offsets, origins))
        self.points = [shared(*chunk) for chunk in self.kept()]
        return origins.row.astype(np.float64)

    def weigh(self) -> Weights | None:
        return self._each(Part.weigh, _merge_weights) if self.is_weighted else None

    def boxes(self, weights: Weights | None) -> Boxes:
        return self._each(Part.boxes, _merge_boxes, weights)

    def boxes_cut_open(self, weights: Weights | None, labels: Array, cuts: np.ndarray) -> Boxes:
        return self._each(Part.boxes_cut_open, _merge_boxes, weights, labels, cuts)

    def occupied_bins(self, labels: Array) -> np.ndarray:
        return self._each(Part.occupied_bins, np.logical_or.reduce, labels)

    def measure(self, weights: Weights | None, labels: Array, centres: Array) -> Distances:
        return self._each(Part.measure, _merge_distances, weights, labels, centres)

    def kept(self) -> list[tuple["Delayed", "Delayed"]]:
        return list(zip(self.points, self.labels, strict=True))

    def _each(
        self, method: Callable[..., object], merge: Callable[[list[Found]], Found], *given: object
    ) -> Found:
        shared = [self.delayed(value, traverse=False) for value in given]
        chunks = zip(self.points, self.labels, self.weights, self.first_rows, strict=True)
        task = self.delayed(_on_chunk, pure=False)
        return self._merged([task(method, shared, self.settings, *own) for own in chunks], merge)

    def _merged(self, tasks: list["Delayed"], merge: Callable[[list[Found]], Found]) -> Found:
        while len(tasks) > 1:
            runs = (tasks[at : at + _FAN_IN] for at in range(0, len(tasks), _FAN_IN))
            tasks = [self.delayed(merge, pure=False)(run) for run in runs]
        return tasks[0].compute()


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


def _sorted_by_label(tables: list[Table], *then_by: str) -> tuple[Table, np.ndarray]:
    """Join tables and sort them, keeping the order of ties. Also return where each label starts."""
    joined = type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))
    order = np.lexsort([getattr(joined, key) for key in (*then_by, "label")])
    joined = type(joined)(*(column[order] for column in joined))
    return joined, np.flatnonzero(np.diff(joined.label, prepend=-1))


def _reduced(tables: list[Table], *ways: np.ufunc) -> Table:
    """Merge the entries of each label, with a way for each column after the label."""
    joined, starts = _sorted_by_label(tables)
    columns = zip((np.minimum, *ways), joined, strict=True)
    return type(joined)(*(way.reduceat(column, starts) for way, column in columns))


def _merge_origins(tables: list[Origins]) -> Origins:
    joined, _ = _sorted_by_label(tables)
    return first_rows(joined.row, joined.label)


def _merge_weights(tables: list[Weights]) -> Weights:
    return _reduced(tables, np.add, np.minimum)


def _merge_boxes(tables: list[Boxes]) -> Boxes:
    return _reduced(tables, np.add, np.add, np.minimum, np.maximum)


@np.errstate(all="ignore")
def _merge_distances(tables: list[Distances]) -> Distances:
    joined, starts = _sorted_by_label(tables, "nearest")
    farthest = np.maximum.reduceat(joined.farthest, starts)
    ratios = relative(joined.farthest, farthest.repeat(np.diff(starts, append=len(joined.label))))
    squares = np.add.reduceat(joined.squares * ratios**2, starts)
    return Distances(
        joined.label[starts], farthest, squares, joined.nearest[starts], joined.row[starts]
    )
