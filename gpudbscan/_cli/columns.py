"""Choosing the columns that hold coordinates, so that no id is clustered by mistake."""

import re
from argparse import Namespace

import numpy as np

from .formats.table import Table
from .formats.text_tables.parsing import TextTable
from .geography import ON_A_SPHERE, latitude_first, named_axes, named_pair
from .messages import say

_AXES = ("x", "y", "z")
_SAMPLE_ROWS = 1000
#: Names such as id, user_id, customerID, row_number, label or pandas' "Unnamed: 0".
_NOT_A_COORDINATE = re.compile(
    r"(?i:(.*[\W_])?(id|idx|index|label|class|cluster)|row([\W_]?(id|num|number))?|no\.?|nr\.?"
    r"|fid|objectid|target|unnamed: \d+|__index_level_\d+__)|.*[a-z](Id|ID)"
)


def choose_columns(table: Table, metric: str, args: Namespace, taken: set[int]) -> list[int]:
    """Return the columns to cluster. Those that are `taken` hold weights, groups or times."""
    if table.axes and not (args.columns or args.latitude):
        # As in GIS programs, a layer's heights count only if they are asked for.
        axes = table.axes if table.shapes is None else table.axes[:2]
        return axes[1::-1] if metric in ON_A_SPHERE else axes
    chosen = table.select(args.columns) if args.columns else _numeric_columns(table, taken)
    pair = named_pair(table, chosen)
    if metric == "latlon":
        if not (pair or args.columns or args.latitude):  # Exports often store degrees as text.
            chosen = named_pair(table, list(range(len(table.columns)))) or chosen
        return latitude_first(table, chosen, metric, args)
    if metric == "haversine" and len(chosen) == 2:
        if not (pair or args.columns):
            _refuse_possible_ids(table, chosen)
        return latitude_first(table, chosen, metric, args)
    if pair:
        say("note: for distances on the Earth's surface, pass --latlon and an eps such as 50m")
    if not chosen:
        known = table.titles()
        raise ValueError(f"found no coordinates in the columns {known}; check --sep or --columns")
    if args.columns or metric == "precomputed":
        return chosen
    if isinstance(table, TextTable) and table.layout.is_xyz:
        return named_axes(table, chosen) or chosen[:3]
    _refuse_possible_ids(table, chosen)
    return chosen


def _numeric_columns(table: Table, taken: set[int]) -> list[int]:
    """Return the columns of numbers. An empty one is left out, unless it seems to be needed."""
    free = [k for k in range(len(table.columns)) if k not in taken and not _named_as_id(table, k)]
    empty = {k for k in free if table.is_empty(k)}
    numeric = [k for k in free if k not in empty and table.is_numeric(k)]
    for k in sorted(empty):
        if table.names[k].lower() in _AXES or (table.names[k] and len(numeric) == 1):
            raise ValueError(f"column {table.title(k)} is empty; choose others with --columns")
    return numeric


def _named_as_id(table: Table, column: int) -> bool:
    name = table.names[column]
    return table.has_names and bool(_NOT_A_COORDINATE.fullmatch(name) or (column == 0 and not name))


def _refuse_possible_ids(table: Table, chosen: list[int]) -> None:
    """Stop at a column whose values look like row numbers, ids or classes."""
    if len(chosen) < 2 or table.height <= 2:
        return
    beside_fractions = any(table.numbers(k).dtype.is_float() for k in chosen)

    def may_be_ids(column: int) -> bool:
        values = table.numbers(column)
        first = values.head(_SAMPLE_ROWS).to_numpy()
        if (np.diff(first[np.isfinite(first)]) == 1).all():
            return True
        if not values.dtype.is_integer():
            return False
        if beside_fractions and not table.has_names:  # Such as classes in a last column.
            return True
        # In a table of whole numbers, distinct values count only if they come first or in order.
        stands_out = beside_fractions or column == chosen[0] or values.is_sorted()
        return stands_out and values.n_unique() == len(values)

    for k in chosen:
        if table.names[k].lower() not in _AXES and may_be_ids(k):
            others = ",".join(table.title(other) for other in chosen if other != k)
            example = f"--columns {others!r}" if len(others) < 60 else "--columns 2-5"
            raise ValueError(
                f"column {table.title(k)} holds whole numbers that may be ids; "
                f"list the columns to cluster, with it or without, as in {example}"
            )
