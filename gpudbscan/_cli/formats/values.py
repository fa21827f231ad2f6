"""Carrying names and values from one format to another without changing them."""

import itertools
import json
from collections.abc import Iterable

import polars as pl

from gpudbscan._metrics.contract import EXACT_FLOATS


def free_name(name: str, taken: Iterable[str]) -> str:
    """Return the first of name, name_1, name_2 and so on that is not taken in any case."""
    used = {other.casefold() for other in taken}
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
    return next(candidate for candidate in names if candidate.casefold() not in used)


def distinctly_named(columns: list[pl.Series], any_case: bool = False) -> list[pl.Series]:
    """Rename the columns that have no name, or that of an earlier one."""
    names, seen, renamed = [values.name for values in columns], set(), []
    for number, values in enumerate(columns, 1):
        key = values.name.casefold() if any_case else values.name
        if not key or key in seen:
            values = values.alias(free_name(values.name or f"column_{number}", names))
            names.append(values.name)
        seen.add(key)
        renamed.append(values)
    return renamed


def whole_if_possible(values: pl.Series) -> pl.Series:
    """Return floats as integers if all are whole, for formats that have one type of number."""
    whole = (values == values.floor()) & (values.abs() <= EXACT_FLOATS)
    return values.cast(pl.Int64) if whole.all() else values


def as_text(values: pl.Series) -> pl.Series:
    """Spell out the values of a type that the output's format lacks."""
    if values.dtype.is_nested() or values.dtype == pl.Object:
        cells = [
            None if cell is None else json.dumps(cell, ensure_ascii=False, default=str)
            for cell in values.to_list()
        ]
        return pl.Series(values.name, cells, pl.String)
    if values.dtype == pl.Binary:
        return values.bin.encode("hex")
    return values.dt.to_string("iso") if values.dtype.is_temporal() else values.cast(pl.String)
