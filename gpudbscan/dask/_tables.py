"""Tables, the form in which rows travel between tasks, and ways to chain those tasks."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from gpudbscan._api.reading.dask_inputs import task

#: Named columns of equal length, on the host. Tasks never change a table that they are given.
#: Rows of the input have the columns "points", "rows" (their row numbers), and perhaps "weights".
Table = dict[str, np.ndarray]


def pack_times(points: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return a record for each row, so that a table's "points" carry their times with them."""
    events = np.empty(
        len(points), [("place", points.dtype, points.shape[1:]), ("time", times.dtype)]
    )
    events["place"], events["time"] = points, times
    return events


def unpack_times(points: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a table's "points" as a matrix, and their times if they have any."""
    return (points, None) if points.dtype.names is None else (points["place"], points["time"])


def length(table: Table) -> int:
    return len(next(iter(table.values())))


def take(table: Table, indices: np.ndarray) -> Table:
    return {name: column.take(indices, axis=0) for name, column in table.items()}


def concatenate(*tables: Table) -> Table:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def fold(
    step: Callable[..., object], start: Any, others: Iterable[Delayed], *shared: object
) -> Delayed:
    """Chain `start = step(*shared, start, other)`, so that no task needs two of the others."""
    for other in others:
        start = task(step, *shared, start, other)
    return start


def persist_fields(tasks: list[Any], count: int) -> tuple[list[Delayed], ...]:
    """Run tasks that return tuples of `count` fields, and return a list for each field.

    A worker that needs a small field then does not have to fetch the large ones with it.
    """
    return dask.persist(*([result[field] for result in tasks] for field in range(count)))


def join_small(tables: Sequence[Delayed], lengths: Sequence[int], most: float) -> list[Delayed]:
    """Join consecutive tables while they stay within `most` rows, and drop the empty ones."""
    runs: list[list[Delayed]] = []
    filled = 0
    for table, rows in zip(tables, lengths, strict=True):
        if rows:
            if not runs or filled + rows > most:
                runs.append([])
                filled = 0
            runs[-1].append(table)
            filled += rows
    return [run[0] if len(run) == 1 else task(concatenate, *run) for run in runs]


def persist_and_join(tables: Sequence[Delayed], most: int) -> list[Any]:
    """Do `join_small` on tables whose lengths are not known until they are computed."""
    tables, lengths = dask.persist(tables, [task(length, table) for table in tables])
    return join_small(tables, dask.compute(*lengths), most)
