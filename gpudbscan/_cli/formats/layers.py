"""A map layer of points, whatever its format, and conversions of its points."""

import numpy as np
import polars as pl
import pyproj
import shapely

from .table import Table
from .values import free_name


class Layer(Table):
    """A layer's attributes, followed by the coordinates of its points."""

    def __init__(
        self, attributes: list[pl.Series], shapes: np.ndarray, crs: str | dict | None
    ) -> None:
        """Take Shapely's points, with None for a feature without one, and any form of their CRS."""
        self.crs, self.shapes = pyproj.CRS(crs) if crs else None, shapes
        names = [values.name for values in attributes]
        x, y, z, m = _coordinates(shapes)
        added = {"m": m} if shapely.has_m(shapes).any() else {}  # A measure is no axis.
        first_axis = len(names) + len(added)
        is_geographic = self.crs and self.crs.is_geographic
        added |= {"longitude": x, "latitude": y} if is_geographic else {"x": x, "y": y}
        added |= {"z": z} if shapely.has_z(shapes).any() else {}
        names += [free_name(name, names) for name in added]
        super().__init__([*attributes, *map(pl.Series, added.values())], names)
        self.axes = list(range(first_axis, len(names)))

    def with_types(self) -> list[pl.Series]:
        """Return the attributes. A format with types holds the points as geometries."""
        return [self.typed(k) for k in range(self.axes[0])]


def _coordinates(shapes: np.ndarray) -> np.ndarray:
    """Return a row each of x, y, z and m, with NaN where a feature has none."""
    found, rows = shapely.get_coordinates(shapes, include_z=True, include_m=True, return_index=True)
    # Many programs store single points as multipoints, so only the number of vertices counts.
    if len(repeated := rows[1:][rows[1:] == rows[:-1]]):
        raise ValueError(
            f"feature {repeated[0] + 1} is a {shapes[repeated[0]].geom_type}, not a point"
        )
    position = np.full((4, len(shapes)), np.nan)
    position[:, rows] = found.T
    return position


def to_points(position: np.ndarray) -> np.ndarray:
    """Return Shapely's points, with None where x or y is missing."""
    points = shapely.points(position)
    points[np.isnan(position[:, :2]).any(axis=1)] = None
    return points


def to_wkb(shapes: np.ndarray) -> pl.Series:
    return pl.Series(shapely.to_wkb(shapes, flavor="iso").tolist(), dtype=pl.Binary)
