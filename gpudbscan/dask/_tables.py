"""Tables, the form in which rows travel between tasks, and ways to chain tasks and move rows."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from gpudbscan._api.reading.dask_inputs import task

#: Named columns of equal length, on the host. Tasks never change a table that they are given.
#: Rows of the input have the columns "points", "rows" (their row numbers), and perhaps "weights".
Table = dict[str, np.ndarray]
#: One pass of a shuffle cuts a table into at most this many pieces.
FAN_OUT = 32
#: Returns the destination of each row of a table.
Router = Callable[[Table], np.ndarray]


def pack_times(points: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return a record for each row, so that a table's "points" carry their times with them."""
    fields = [("place", points.dtype, points.shape[1:]), ("time", times.dtype)]
    events = np.empty(len(points), fields)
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


def join_small(tables: Iterable[tuple[Delayed, int]], most: float) -> list[Any]:
    """Join consecutive tables of known lengths within `most` rows, and drop the empty ones."""
    runs: list[list[Delayed]] = []
    filled = 0
    for table, rows in tables:
        if rows:
            if not runs or filled + rows > most:
                runs.append([])
                filled = 0
            runs[-1].append(table)
            filled += rows
    return [run[0] if len(run) == 1 else task(concatenate, *run) for run in runs]


def with_lengths(tables: list[Delayed]) -> list[tuple[Delayed, int]]:
    """Run the tasks of some tables, and learn their lengths."""
    tables, lengths = dask.persist(tables, [task(length, table) for table in tables])
    return list(zip(tables, dask.compute(*lengths), strict=True))


def shuffle(tables: list[Delayed], route: Router, count: int, most: int) -> dict[int, Delayed]:
    """Return the table of each of `count` destinations that gets rows. Rows keep their order.

    Each pass settles one digit of the destination, as a radix sort would, so the tasks grow with
    `count * log(count)`. Between passes, tables have up to `most` rows.
    """
    groups, stride = {0: tables}, 1  # A group's key is the first of its destinations.
    while stride * FAN_OUT < count:
        stride *= FAN_OUT
    while stride:
        targets: list[int] = []
        pieces, lengths = [], []
        for first, own in groups.items():
            keys = range(first, min(first + stride * FAN_OUT, count), stride)
            for cut in (task(_cut, table, route, stride, len(keys)) for table in own):
                targets += keys
                pieces += [cut[digit] for digit in range(len(keys))]
                lengths.append(task(_lengths, cut))
        # Pieces are stored one by one before any is used, so a spilled table is read only once.
        pieces, lengths = dask.persist(pieces, lengths)
        arrived: dict[int, list[tuple[Delayed, int]]] = {}
        for target, piece, rows in zip(
            targets, pieces, np.hstack(dask.compute(*lengths)), strict=True
        ):
            arrived.setdefault(target, []).append((piece, rows))
        stride //= FAN_OUT
        groups = {k: join_small(own, most if stride else math.inf) for k, own in arrived.items()}
    return {target: own[0] for target, own in groups.items() if own}


def _cut(table: Table, route: Router, stride: int, pieces: int) -> list[Table]:
    """Return the rows with each value of one digit of their destination."""
    digits = (route(table) // stride % FAN_OUT).astype(np.uint8)
    order = np.argsort(digits, kind="stable")
    ends = np.searchsorted(digits.take(order), np.arange(1, pieces, dtype=np.uint8))
    return [take(table, indices) for indices in np.split(order, ends)]


def _lengths(tables: list[Table]) -> list[int]:
    return [length(table) for table in tables]
