"""Sending each row of many tables to a numbered destination, as a radix sort would."""

import itertools
from collections.abc import Callable

import dask
import numpy as np
from dask.delayed import Delayed

from gpudbscan._api.reading.dask_inputs import task

from ._tables import Table, join_small, length, take

#: One pass cuts a table into at most this many pieces.
FAN_OUT = 32

#: Returns the destination of each row of a table.
Router = Callable[[Table], np.ndarray]


def shuffle(tables: list[Delayed], route: Router, count: int, most: int) -> dict[int, Delayed]:
    """Return the table of each of `count` destinations that gets rows. Rows keep their order.

    Each pass settles one digit of the destination, in base `FAN_OUT`, so the tasks grow with
    `count * log(count)`. Between passes, tables have up to `most` rows.
    """
    groups, stride = {0: tables}, 1
    while stride * FAN_OUT < count:
        stride *= FAN_OUT
    while stride:
        groups = _one_pass(groups, route, count, stride, most if stride > 1 else np.inf)
        stride //= FAN_OUT
    return {target: tables[0] for target, tables in groups.items() if tables}


def _one_pass(
    groups: dict[int, list[Delayed]], route: Router, count: int, stride: int, most: float
) -> dict[int, list[Delayed]]:
    """Divide each group of tables into groups for `stride` destinations each.

    A group's key is the first of its destinations.
    """
    targets: list[int] = []
    pieces, lengths = [], []
    for first, tables in groups.items():
        keys = range(first, min(first + stride * FAN_OUT, count), stride)
        for table in tables:
            cut = task(_cut, table, route, stride, len(keys))
            targets += keys
            pieces += [cut[digit] for digit in range(len(keys))]
            lengths.append(task(_lengths, cut))
    # Pieces are stored one by one before any is used, so that a spilled table is read only once.
    pieces, lengths = dask.persist(pieces, lengths)
    sizes = itertools.chain.from_iterable(dask.compute(*lengths))
    arrivals: dict[int, tuple[list[Delayed], list[int]]] = {}
    for target, piece, size in zip(targets, pieces, sizes, strict=True):
        arrived = arrivals.setdefault(target, ([], []))
        arrived[0].append(piece)
        arrived[1].append(size)
    return {target: join_small(*arrived, most) for target, arrived in arrivals.items()}


def _cut(table: Table, route: Router, stride: int, pieces: int) -> list[Table]:
    """Return the rows with each value of one digit of their destination."""
    digits = (route(table) // stride % FAN_OUT).astype(np.uint8)
    order = np.argsort(digits, kind="stable")
    ends = np.searchsorted(digits.take(order), np.arange(1, pieces, dtype=np.uint8))
    return [take(table, indices) for indices in np.split(order, ends)]


def _lengths(tables: list[Table]) -> list[int]:
    return [length(table) for table in tables]
