"""Telling the column of latitudes from that of longitudes."""

import math
import re
from argparse import Namespace

import polars as pl

from .formats.table import Table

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


def on_a_sphere(args: Namespace) -> bool:
    return args.latlon or args.metric == "haversine"


def _named(table: Table, columns: list[int], patterns: tuple[str, str]) -> list[list[int]]:
    """Return the columns that are named as latitudes, and those named as longitudes."""
    words = {k: [word.casefold() for word in _WORDS.findall(table.names[k])] for k in columns}
    north, east = (
        {k for k in columns if any(re.fullmatch(pattern, word) for word in words[k])}
        for pattern in patterns
    )
    return [sorted(north - east), sorted(east - north)]


def named_pair(table: Table, columns: list[int]) -> list[int] | None:
    """Return the latitude and the longitude, if one column is plainly named as each."""
    latitude, longitude = _named(table, columns, _PLAIN)
    if not latitude and not longitude:  # As in PICKUPLAT and PICKUPLNG: alike but for those.
        names = {k: table.names[k].casefold() for k in columns}
        twins = {k: re.sub("long?|lng", "lat", name) for k, name in names.items()}
        longitude = [k for k in columns if twins[k] != names[k] and twins[k] in names.values()]
        latitude = [k for k in columns if any(twins[east] == names[k] for east in longitude)]
    return latitude + longitude if len(latitude) == len(longitude) == 1 else None


def latitude_first(table: Table, columns: list[int], args: Namespace) -> list[int]:
    """Return the latitude and the longitude among the chosen columns."""
    pair = (args.latitude is None and named_pair(table, columns)) or _ordered(table, columns, args)
    if args.latlon:
        for k, kind, limit in zip(pair, ("latitude", "longitude"), (90, 360), strict=True):
            fault = f"{{}} is not a {kind} in degrees"
            table.refuse(k, _beyond(table, k, limit), fault, "check --columns LATITUDE,LONGITUDE")
    return pair


def _beyond(table: Table, column: int, limit: float) -> pl.Series:
    return table.numbers(column).cast(pl.Float64).fill_nan(None).abs() > limit


def _ordered(table: Table, columns: list[int], args: Namespace) -> list[int]:
    """Order two columns that are not both plainly named, by the option, names or values."""
    if len(columns) != 2 or (args.latlon and not (args.columns or args.latitude)):
        raise ValueError("--latlon needs its two columns: pass --columns LATITUDE,LONGITUDE")
    turned = columns[::-1]
    if args.latitude is not None:
        if (latitude := table.find(args.latitude)) not in columns:
            raise ValueError(f"--latitude must be one of the columns {table.titles(columns)}")
        return columns if latitude == columns[0] else turned
    if (in_order := _in_order(table, columns, _PLAIN, _INSIDE_A_WORD, _SHORT)) is not None:
        return columns if in_order else turned
    if _in_order(table, columns, _AXES, _AXES_IN_A_WORD) is not False:
        return columns
    pole = 90 if args.latlon else math.pi / 2 + 1e-6  # A stored pole may be rounded up.
    first, second = (_beyond(table, k, pole).any() for k in columns)
    if first != second:  # Only a longitude can be that large.
        return turned if first else columns
    x, y = map(table.title, columns)
    raise ValueError(
        f"the latitude comes first, but {x} usually holds longitudes; "
        f"say which is the latitude with --latitude {y} or --latitude {x}"
    )


def _in_order(table: Table, pair: list[int], *tests: tuple[str, str]) -> bool | None:
    """Tell whether the latitude comes first, by the first pair of patterns that settles it."""
    for patterns in tests:
        north, east = _named(table, pair, patterns)
        agree, disagree = pair[0] in north or pair[1] in east, pair[1] in north or pair[0] in east
        needs_both = patterns in (_INSIDE_A_WORD, _AXES_IN_A_WORD)
        if agree != disagree and (not needs_both or (north and east)):
            return agree
    return None
