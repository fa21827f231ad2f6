"""Telling the column of latitudes from that of longitudes."""

import math
import re
from argparse import Namespace

import polars as pl

from .table import Table

#: The words of a name such as "pickup_lat", "decimalLatitude", "GPSLon" or "lon1".
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
#: PairTest of patterns for a whole word that means latitude, and longitude.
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
    if args.latitude is None and (pair := named_pair(table, columns)):
        return pair
    if len(columns) != 2 or (args.latlon and not (args.columns or args.latitude)):
        raise ValueError(
            "--latlon needs to know its two columns: pass --columns LATITUDE,LONGITUDE"
        )
    turned = columns[::-1]
    if args.latitude is not None:
        if (latitude := table.find(args.latitude)) not in columns:
            raise ValueError(f"--latitude must be one of the columns {table.titles(columns)}")
        return columns if latitude == columns[0] else turned
    for patterns in (_PLAIN, _INSIDE_A_WORD, _SHORT):
        if (in_order := _in_order(table, columns, patterns)) is not None:
            return columns if in_order else turned
    axes = (_in_order(table, columns, patterns) for patterns in (_AXES, _AXES_IN_A_WORD))
    if next((in_order for in_order in axes if in_order is not None), True):
        return columns
    pole = 90 if args.latlon else math.pi / 2 + 1e-6  # A stored pole may be rounded up.
    first, second = (table.numbers(k).cast(pl.Float64).fill_nan(None).abs() > pole for k in columns)
    if first.any() != second.any():  # Only a longitude can be that large.
        return turned if first.any() else columns
    x, y = map(table.title, columns)
    raise ValueError(
        f"the latitude comes first, but {x} usually holds longitudes; "
        f"say which is the latitude with --latitude {y} or --latitude {x}"
    )


def _in_order(table: Table, pair: list[int], patterns: tuple[str, str]) -> bool | None:
    """Tell whether the names put the latitude first, or return None if they leave it open."""
    latitudes, longitudes = _named(table, pair, patterns)
    if patterns in (_INSIDE_A_WORD, _AXES_IN_A_WORD) and not (latitudes and longitudes):
        return None
    agree = pair[0] in latitudes or pair[1] in longitudes
    disagree = pair[1] in latitudes or pair[0] in longitudes
    return None if agree == disagree else agree
