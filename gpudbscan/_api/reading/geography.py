"""Finding the latitudes and longitudes in a table."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import data_frames

if TYPE_CHECKING:
    from geopandas import GeoSeries

#: The words of a name such as "pickup_lat", "decimalLatitude", "GPSLon" or "lon1".
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
#: Each pair has a pattern for a whole word that means latitude, and one for longitude.
_PLAIN = (
    r"lats?|.*latitud.*|breite(ngrad)?|широта|纬度|緯度|위도",
    r"lons?|lngs?|long|.*longitud.*|l(ä|ae)nge(ngrad)?|долгота|经度|経度|경도",
)
_SHORT = r"north(ing)?|n|lt", r"east(ing)?|e|lg|ln"
#: Maps put the longitude in x, but some files do the opposite.
_AXES = r"y(coord.*)?", r"x(coord.*)?"
#: Ordinary words such as "plate" match these too, so they count only if both columns match.
_INSIDE_A_WORD = r".*lat.*", r".*(lon|lng).*"
_AXES_IN_A_WORD = r"y.*|.*y", r"x.*|.*x"


def _named(names: Sequence[str], patterns: tuple[str, str]) -> tuple[list[int], list[int]]:
    """Return the columns that are named as latitudes, and those named as longitudes."""
    words = [[word.casefold() for word in _WORDS.findall(name)] for name in names]
    north, east = (
        {k for k, own in enumerate(words) if any(re.fullmatch(pattern, word) for word in own)}
        for pattern in patterns
    )
    return sorted(north - east), sorted(east - north)


def named_pair(names: Sequence[str]) -> list[int] | None:
    """Return the latitude and the longitude, if one column is plainly named as each."""
    latitude, longitude = _named(names, _PLAIN)
    if not latitude and not longitude:
        # Look for two names like PICKUPLAT and PICKUPLNG: with "lat" put in, one is the other.
        folded = [name.casefold() for name in names]
        twins = [re.sub("long?|lng", "lat", name) for name in folded]
        longitude = [k for k, twin in enumerate(twins) if twin != folded[k] and twin in folded]
        latitude = [folded.index(twins[k]) for k in longitude]
    return latitude + longitude if len(latitude) == len(longitude) == 1 else None


def _in_order(names: Sequence[str], *tests: tuple[str, str]) -> bool | None:
    """Tell whether the latitude comes first, by the first pair of patterns that settles it."""
    for patterns in tests:
        north, east = _named(names, patterns)
        agree, disagree = 0 in north or 1 in east, 1 in north or 0 in east
        needs_both = patterns in (_INSIDE_A_WORD, _AXES_IN_A_WORD)
        if agree != disagree and (not needs_both or (north and east)):
            return agree
    return None


def latitude_is_first(names: Sequence[str], beyond_pole: Callable[[int], bool]) -> bool | None:
    """Tell the order of two columns, or return None if their names and values leave it in doubt.

    `beyond_pole(k)` says whether column `k` holds a value too large for a latitude.
    """
    if (in_order := _in_order(names, _PLAIN, _INSIDE_A_WORD, _SHORT)) is not None:
        return in_order
    if _in_order(names, _AXES, _AXES_IN_A_WORD) is not False:
        return True
    # The names are like x and y, which files use either way round. Only the values can tell.
    first, second = beyond_pole(0), beyond_pole(1)
    return second if first != second else None


def has_geometry(X: object) -> bool:
    """Tell whether X is a GeoPandas series, or a frame with an active geometry column."""
    geopandas = sys.modules.get("geopandas")
    if geopandas is None or not isinstance(X, geopandas.GeoSeries | geopandas.GeoDataFrame):
        return False
    return X.ndim == 1 or X.active_geometry_name is not None


def degrees_of_points(points: "GeoSeries", latlon: bool = True) -> np.ndarray:
    """Return points of any CRS as (latitude, longitude) on WGS 84, if the metric is "latlon"."""
    if not latlon:
        raise ValueError(
            'X holds geometries: pass metric="latlon" for metres on the Earth, or pass '
            "X.get_coordinates() for the units of its CRS"
        )
    if points.crs is None:
        raise ValueError(
            "X has no CRS, so the meaning of its coordinates is unknown; "
            'for longitudes and latitudes, pass X.set_crs("EPSG:4326")'
        )
    shapely, shapes = sys.modules["shapely"], points.to_numpy()
    # Many programs save a point as a MultiPoint, or a collection, of one.
    wrong = shapely.get_num_coordinates(shapes) != 1
    if wrong.any():
        row = int(wrong.argmax())
        shape = shapes[row]
        held = "no geometry" if shape is None or shape.is_empty else f"a {shape.geom_type}"
        raise ValueError(
            f"row {row} of X holds {held}, and only single points can be clustered; "
            "drop such rows, or pass X.representative_point()"
        )
    # Moving the coordinates is much quicker than `to_crs`, which makes a new object of each point.
    transformer = sys.modules["pyproj"].Transformer.from_crs(points.crs, 4326, always_xy=True)
    east, north = transformer.transform(*shapely.get_coordinates(shapes).T)
    return np.column_stack([north, east])


def coordinate_columns(columns: Iterable[object], beyond_pole: Callable[[int], bool]) -> list[int]:
    """Return the positions of the latitude and the longitude among a table's columns."""
    names = list(map(str, columns))
    if pair := named_pair(names):
        return pair
    if len(names) != 2:
        raise ValueError(
            'metric="latlon" needs one column named as the latitude and one as the longitude, '
            f"or else only those two columns; X has {names}"
        )
    if (first := latitude_is_first(names, beyond_pole)) is None:
        raise ValueError(
            f"the latitude comes first, but column {names[0]!r} usually holds longitudes; "
            'name the columns of X "lat" and "lon"'
        )
    return [0, 1] if first else [1, 0]


def coordinates(X: Any) -> Any:
    """Return the latitudes and longitudes of a table, in that order. Other input is left as is."""
    if has_geometry(X):
        return degrees_of_points(X.geometry)
    if not data_frames.is_frame(X):
        return X

    def beyond_pole(k: int) -> bool:
        return bool((np.abs(data_frames.known_values(X, k)) > 90).any())

    columns = coordinate_columns(data_frames.column_names(X), beyond_pole)
    return data_frames.select_columns(X, columns)
