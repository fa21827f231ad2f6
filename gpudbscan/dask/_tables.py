"""Tables of rows that live on workers, and moving rows between them."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

#: Columns of equal length, on the host. Tasks never change one that they are given.
Columns = dict[str, np.ndarray]

#: One pass of a shuffle cuts a table into at most this many pieces.
FAN_OUT = 32


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(function, pure=False)(*arguments)


def fold(step: Callable[..., Any], start: Delayed, others: Iterable[Delayed], *shared: Any) -> Any:
    """Chain a task for each of `others`, so that no task needs more than one of them."""
    for other in others:
        start = task(step, *shared, start, other)
    return start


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


def length(table: Columns) -> int:
    return len(next(iter(table.values())))


def take(table: Columns, indices: np.ndarray) -> Columns:
    return {name: column.take(indices, axis=0) for name, column in table.items()}


def concatenate(*tables: Columns) -> Columns:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def pack(tables: Sequence[Delayed], lengths: Sequence[int], most: float) -> list[Delayed]:
    """Join runs of tables while they stay within `most` rows, and drop the empty ones."""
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


def repack(tables: Sequence[Delayed], most: int) -> list[Delayed]:
    """Compute tables, and pack them."""
    tables, lengths = dask.persist(tables, [task(length, table) for table in tables])
    return pack(tables, dask.compute(*lengths), most)


def _cut(
    table: Columns, destination: Callable[[Columns], np.ndarray], stride: int, ways: int
) -> list[Columns]:
    digits = (destination(table) // stride % FAN_OUT).astype(np.uint8)
    order = np.argsort(digits, kind="stable")
    ends = np.searchsorted(digits.take(order), np.arange(1, ways, dtype=np.uint8))
    return [take(table, indices) for indices in np.split(order, ends)]


def _lengths(tables: list[Columns]) -> list[int]:
    return [length(table) for table in tables]


def _deal(
    groups: dict[int, list[Delayed]], destination: Callable, count: int, stride: int, most: float
) -> dict[int, list[Delayed]]:
    """Divide groups of tables, each known by its first destination, by one more digit."""
    targets: list[int] = []
    pieces, lengths = [], []
    for first, tables in groups.items():
        ahead = range(first, min(first + stride * FAN_OUT, count), stride)
        for table in tables:
            cut = task(_cut, table, destination, stride, len(ahead))
            targets += ahead
            pieces += [cut[way] for way in range(len(ahead))]
            lengths.append(task(_lengths, cut))
    # Pieces are stored one by one before any is used, so that a spilled table is read only once.
    pieces, lengths = dask.persist(pieces, lengths)
    sizes = itertools.chain.from_iterable(dask.compute(*lengths))
    arrivals: dict[int, tuple[list[Delayed], list[int]]] = {}
    for target, piece, size in zip(targets, pieces, sizes, strict=True):
        arrived = arrivals.setdefault(target, ([], []))
        arrived[0].append(piece)
        arrived[1].append(size)
    return {target: pack(*arrived, most) for target, arrived in arrivals.items()}


def shuffle(
    tables: list[Delayed], destination: Callable[[Columns], np.ndarray], count: int, most: int
) -> dict[int, Delayed]:
    """Return the table of each of `count` destinations that gets rows. Rows keep their order.

    Each pass settles one digit of the destination, so the tasks grow with `count * log(count)`.
    Between passes, tables have up to `most` rows.
    """
    groups, stride = {0: tables}, 1
    while stride * FAN_OUT < count:
        stride *= FAN_OUT
    while stride:
        groups = _deal(groups, destination, count, stride, most if stride > 1 else np.inf)
        stride //= FAN_OUT
    return {target: tables[0] for target, tables in groups.items() if tables}
