"""The rows of an input with their labels, in the forms that the writers need."""

import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gpudbscan._metrics.contract import is_large

from ..messages import say
from .table import Table
from .values import distinctly_named, free_name


class Labelled(NamedTuple):
    """An input's rows with a label for each."""

    table: Table
    labels: np.ndarray
    #: The columns that hold x, y and perhaps z, or none if the rows have no position.
    axes: list[int]
    #: Their coordinate reference system, as anything that pyproj takes, or None if it is unknown.
    crs: Any

    def label_column(self) -> pl.Series:
        """Return the labels under a name that the input does not use."""
        name = free_name("label", self.table.names)
        if name != "label":
            say(f"the input has a column named label, so the new one is {name}")
        return pl.Series(name, self.labels)

    def position(self) -> np.ndarray:
        """Return the coordinates as floats. Only a table without rows can lack them."""
        return self.table.floats(self.axes) if self.axes else np.empty((0, 2))

    def attributes(self, any_case: bool = False) -> list[pl.Series]:
        """Return the columns and the labels, for a format with types and distinct names."""
        return distinctly_named([*self.table.with_types(), self.label_column()], any_case)

    def cloud_fields(self) -> dict[str, np.ndarray]:
        """Return x, y, z, the other columns and the labels, for a format that has only numbers."""
        position = [self.table.numbers(k) for k in self.axes]
        position += [pl.zeros(self.table.height, eager=True)] * (3 - len(position))
        columns = [values.alias(axis) for axis, values in zip("xyz", position, strict=True)]
        columns += [self.table.typed(k) for k in range(len(self.table.names)) if k not in self.axes]
        columns.append(self.label_column().cast(pl.Int32))
        columns = [values.alias(re.sub(r"[^!-~]+", "_", values.name)) for values in columns]
        return {values.name: _numbers(values) for values in distinctly_named(columns)}


def _numbers(values: pl.Series) -> np.ndarray:
    values = values.cast(pl.UInt8) if values.dtype == pl.Boolean else values
    if values.dtype == pl.String and not len(values):  # A header without rows gives no types.
        return np.empty(0)
    if not (values.dtype.is_float() or values.dtype.is_integer()):
        raise ValueError(
            f"a point cloud holds only numbers, but column {values.name} holds {values.dtype}; "
            "write .parquet or .gpkg"
        )
    has_gaps = values.has_nulls() and values.dtype.is_integer()  # NumPy makes floats of these.
    if has_gaps and is_large(values.drop_nulls().to_numpy()):
        raise ValueError(
            f"column {values.name} has missing values among whole numbers too long for a float, "
            "which a point cloud cannot hold; write .parquet or .gpkg"
        )
    return values.to_numpy()
