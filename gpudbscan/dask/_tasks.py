"""Building and running graphs of Dask tasks."""

from collections.abc import Callable, Iterable
from typing import Any

import dask
from dask.delayed import Delayed

#: One task of `add_up` takes this many arrays.
_FAN_IN = 4


def task(function: Callable[..., object], *arguments: object) -> Any:
    """Return a `Delayed`, whose own type does not tell that it can be indexed."""
    return dask.delayed(function, pure=False)(*arguments)


def fold(
    step: Callable[..., object], start: Delayed, others: Iterable[Delayed], *shared: object
) -> Delayed:
    """Chain `start = step(*shared, start, other)`, so that no task needs two of the others."""
    for other in others:
        start = task(step, *shared, start, other)
    return start


def add_up(arrays: list[Delayed]) -> Delayed:
    """Return the sum of some arrays, a few at a time."""
    while len(arrays) > 1:
        arrays = [task(sum, arrays[at : at + _FAN_IN]) for at in range(0, len(arrays), _FAN_IN)]
    return arrays[0]


def persist_fields(tasks: list[Any], count: int) -> tuple[list[Delayed], ...]:
    """Run tasks that return tuples of `count` fields, and return a list for each field.

    A worker that needs a small field then does not have to fetch the large ones with it.
    """
    return dask.persist(*([result[field] for result in tasks] for field in range(count)))
