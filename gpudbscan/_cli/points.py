"""Reading a file into what the library takes: points, weights, groups and times."""

from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gpudbscan._api.reading.mixed_columns import Column, Origin, join
from gpudbscan._api.settings import Settings

from . import geography
from .columns import choose_columns
from .formats.arrays import read_sparse
from .formats.readers import read_table
from .formats.source import Source
from .formats.table import Table
from .messages import counted, say
from .times import read_times


@dataclass
class Points:
    """The rows of a file that are to be clustered, as the library takes them."""

    X: Any
    metric: str
    #: Which columns were used for what, in words.
    description: str
    #: The file's table, unless it holds a sparse matrix, and the columns that make up X.
    table: Table | None = None
    columns: list[int] = field(default_factory=list)
    #: What has been subtracted from columns of whole numbers too large for a float.
    origin: Origin = None
    #: Which rows of the file are in X, if not all.
    present: np.ndarray | None = None
    weight: np.ndarray | None = None
    #: A number from 1 for each value of the --group column.
    group: np.ndarray | None = None
    time: np.ndarray | None = None

    @property
    def height(self) -> int:
        """The number of rows in the file."""
        return self.X.shape[0] if self.present is None else len(self.present)

    @property
    def names(self) -> list[str]:
        """A distinct name for each column of X."""
        return [self.table.title(k) for k in self.columns] if self.table else []

    @property
    def position(self) -> tuple[list[int], Any]:
        """The columns that place the rows, as x, y and perhaps z, and their CRS."""
        if self.table is None:
            return [], None
        return geography.position_of(self.table, self.columns, self.metric)

    def floats(self, columns: list[int]) -> np.ndarray:
        """Return any columns of the table, for the rows of X."""
        assert self.table is not None
        matrix = self.table.floats(columns)
        return matrix if self.present is None else matrix[self.present]

    def announce(self, prefix: str = "") -> None:
        say(f"{prefix}read {counted(self.height, 'row')}; {self.description}")
        if absent := self.height - self.X.shape[0]:
            say(f"{prefix}{counted(absent, 'row')} with a missing value will be labelled -1")

    def for_each_row(self, labels: np.ndarray) -> np.ndarray:
        """Return labels for the file's rows, of which those with a missing value are noise."""
        if self.present is None:
            return labels
        every = np.full(self.height, -1)
        every[self.present] = labels
        return every


def read_points(path: Path, args: Namespace, whole_rows: bool = False) -> Points:
    """Read a file. With `whole_rows`, its table keeps every value as it is written."""
    source = Source(path, args.encoding)
    named = {"weight": args.weight, "group": args.group, "time": args.time}
    named = {role: name for role, name in named.items() if name is not None}
    if args.part is None and (matrix := read_sparse(source)) is not None:
        if args.columns or args.metric == "latlon" or named or whole_rows:
            raise ValueError("a sparse matrix has no columns to choose or keep, and no positions")
        description = f"columns: all {matrix.shape[1]:,}, sparse"
        return Points(matrix, args.metric or "euclidean", description)
    if source.kind == "text" and not source.size:  # This is how NumPy saves a frame of no points.
        table = Table([], None)
    else:
        # Groups are compared as they are spelled, and a time such as 20240229 is no number.
        text_columns = [name for name in (args.group, args.time_format and args.time) if name]
        table = read_table(source, args, None if whole_rows else text_columns)
    if not table.height:
        return Points(np.empty((0, 1)), args.metric or "euclidean", "", table)
    return _from_table(table, {role: table.find(name) for role, name in named.items()}, args)


def _from_table(table: Table, roles: dict[str, int], args: Namespace) -> Points:
    """Take the points from a table. `roles` gives the columns of the weight, group and time."""
    metric = geography.metric_for(table, args)
    chosen = choose_columns(table, metric, args, set(roles.values()))

    X, origin = table.matrix(chosen), None
    values = {role: _read_role(table, role, k, args) for role, k in roles.items()}
    coordinates = [(k, table.numbers(k)) for k in chosen] if X is None else []
    present = _complete_rows(table, coordinates + [(roles[r], values[r]) for r in roles], args)

    def kept(column: pl.Series) -> np.ndarray:
        return (column if present is None else column.filter(present)).to_numpy()

    if X is None:
        rule = Settings(metric=metric, p=args.p, boxsize=args.boxsize).large_integers
        X, origin = join([Column(table.title(k), kept(column)) for k, column in coordinates], rule)
    elif present is not None:
        X = X[present]
    if metric == "latlon":
        X = geography.in_degrees(table, chosen, X)
    description = _describe(table, chosen, roles, metric)
    others = {role: kept(column) for role, column in values.items()}
    return Points(X, metric, description, table, chosen, origin, present, **others)


def _describe(table: Table, chosen: list[int], roles: dict[str, int], metric: str) -> str:
    on_a_sphere = metric in geography.ON_A_SPHERE and len(chosen) == 2
    parts = [f"columns: {table.titles(chosen)}" + (" (latitude, longitude)" if on_a_sphere else "")]
    parts += [f"{role}: {table.title(k)}" for role, k in roles.items()]
    if unused := set(range(len(table.columns))) - {*chosen, *roles.values()}:
        parts.append(f"not used: {table.titles(sorted(unused))}")
    return "; ".join(parts)


def _read_role(table: Table, role: str, column: int, args: Namespace) -> pl.Series:
    if role == "weight":
        return table.numbers(column)
    if role == "time":
        return read_times(table, column, args.time_format)
    values = table.columns[column]
    if values.dtype.is_nested():
        raise ValueError(f"column {table.title(column)} holds {values.dtype}, not group names")
    if values.dtype == pl.String:
        values = values.str.strip_chars().replace("", None)
    return (values.fill_nan(None) if values.dtype.is_float() else values).rank("dense")


def _complete_rows(table: Table, columns: list[tuple[int, pl.Series]], args: Namespace) -> Any:
    """Return which rows have a value in each of these columns, or None if all do."""
    complete = None
    for k, values in columns:
        if values.dtype.is_float() and not np.isfinite(float(values.sum())):
            values = values.fill_nan(None)
            if args.metric != "precomputed":
                table.refuse(k, values.is_infinite(), "the value is infinite", "correct it")
        if not values.has_nulls():
            continue
        if args.missing != "noise":
            advice = "pass --missing noise to label such rows -1, or choose other --columns"
            table.refuse(k, values.is_null(), "missing value", advice)
        complete = values.is_not_null() if complete is None else complete & values.is_not_null()
    if complete is not None and not complete.any():
        raise ValueError("every row has a missing value; choose other --columns")
    return None if complete is None else complete.to_numpy()
