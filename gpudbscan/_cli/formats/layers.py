"""A map layer of points, whatever its format, and conversions of its points."""

from typing import Any

import numpy as np
import polars as pl

from .labelled import Labelled
from .table import Table
from .values import free_name

#: The EPSG code of longitudes and latitudes as GPS gives them.
WGS84 = 4326


class Layer(Table):
    """A layer's attributes, followed by the coordinates of its points."""

    def __init__(self, attributes: list[pl.Series], shapes: np.ndarray, crs: Any) -> None:
        """Take the points as Shapely's, with None for a feature that has no geometry."""
        names = [values.name for values in attributes]
        axes = ("longitude", "latitude") if crs and crs.is_geographic else ("x", "y")
        position = _coordinates(shapes)
        columns = [*attributes, *map(pl.Series, position)]
        added = [free_name(axis, names) for axis in (*axes, "z")[: len(position)]]
        super().__init__(columns, names + added)
        self.axes, self.crs, self.shapes = list(range(len(names), len(columns))), crs, shapes

    @property
    def default_columns(self) -> list[int]:
        """As in GIS programs, heights count only if they are asked for."""
        return self.axes[:2]

    def with_types(self) -> list[pl.Series]:
        """Return the attributes. A format with types holds the points as geometries."""
        return [self.typed(k) for k in range(self.axes[0])]


def _coordinates(shapes: np.ndarray) -> np.ndarray:
    """Return a row of x, one of y and perhaps one of z, with NaN where a feature has no point."""
    import shapely

    has_z = shapely.has_z(shapes).any()
    coordinates, rows = shapely.get_coordinates(shapes, include_z=has_z, return_index=True)
    # Many programs store single points as multipoints, so only the number of vertices counts.
    if len(repeated := rows[1:][rows[1:] == rows[:-1]]):
        raise ValueError(
            f"feature {repeated[0] + 1} is a {shapes[repeated[0]].geom_type}, not a point"
        )
    position = np.full((coordinates.shape[1], len(shapes)), np.nan)
    position[:, rows] = coordinates.T
    return position


def shapes_of(rows: Labelled) -> np.ndarray:
    return rows.table.shapes if isinstance(rows.table, Layer) else to_points(rows.position())


def to_points(position: np.ndarray) -> np.ndarray:
    """Return Shapely's points, with None where a coordinate is missing."""
    import shapely

    points = shapely.points(position)
    points[np.isnan(position).any(axis=1)] = None
    return points


def to_wkb(shapes: np.ndarray) -> Any:
    import pyarrow
    import shapely

    return pyarrow.array(shapely.to_wkb(shapes, flavor="iso"), pyarrow.binary())


def reprojected(position: np.ndarray, crs: Any, wanted: Any = WGS84) -> np.ndarray:
    """Convert the x and y of some rows, by default to longitude and latitude. Any z stays."""
    import pyproj

    convert = pyproj.Transformer.from_crs(crs, wanted, always_xy=True).transform
    return np.column_stack([*convert(position[:, 0], position[:, 1]), position[:, 2:]])
