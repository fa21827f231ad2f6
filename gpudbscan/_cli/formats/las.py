"""Reading LAS and LAZ, through laspy.

Points stay in laspy's packed records, so that picking out the coordinates and adding the labels
cost little beside reading and writing.
"""

import math
import os
import struct
import warnings
from collections.abc import Sequence
from typing import BinaryIO

import laspy
import numpy as np
import polars as pl
import pyproj

from .source import Source, check_claim
from .table import Table
from .values import from_numpy

#: So many records fit the processor's cache.
_BLOCK_POINTS = 1 << 15
#: A LAZ file may declare chunks larger than itself, but none needs to exceed this.
_MOST_SPARE_POINTS = 1 << 24
#: GeoTIFF's keys. The last four hold EPSG codes.
_MODEL, _PROJECTION, _MAP_UNIT, _HEIGHTS, _HEIGHT_UNIT = 1024, 3072, 3076, 4096, 4099
_PROJECTED_MODEL = 1
_LOCAL = 'LOCAL_CS["a projection without an EPSG code",UNIT["metre",1]]'


class _Dimensions(Sequence[pl.Series]):
    """The columns of a scan. Each is unpacked only if it is asked for."""

    def __init__(self, points: laspy.ScaleAwarePointRecord, names: list[str]) -> None:
        self.points, self.names = points, names

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, column: int) -> pl.Series:  # type: ignore[override]
        return from_numpy(np.asarray(self.points[self.names[column]]))


class Scan(Table):
    """The points of a LAS file, and its header."""

    def __init__(
        self, source: Source, header: laspy.LasHeader, points: laspy.ScaleAwarePointRecord
    ) -> None:
        names = ["x", "y", "z", *list(header.point_format.dimension_names)[3:]]
        super().__init__(_Dimensions(points, names), names, height=len(points))
        self.source, self.header, self.points, self.axes = source, header, points, [0, 1, 2]
        try:
            self.crs = _crs(header)
        except pyproj.exceptions.CRSError as error:
            warnings.warn(f"the file's CRS is not understood: {error}", stacklevel=1)

    def keep_only(self, keep: np.ndarray) -> None:
        self.points, self.height = self.points[keep], int(keep.sum())
        self.columns, self.used_as_numbers = _Dimensions(self.points, self.names), {}

    def matrix(self, columns: list[int]) -> np.ndarray | None:
        if not set(columns) <= set(self.axes):
            return None
        X = np.empty((self.height, len(columns)))
        for start in range(0, self.height, _BLOCK_POINTS):
            block = slice(start, start + _BLOCK_POINTS)
            for place, k in enumerate(columns):
                scaled = self.points.array[block]["XYZ"[k]] * self.header.scales[k]
                np.add(scaled, self.header.offsets[k], out=X[block, place])
        return X


def read_las(source: Source, file: BinaryIO) -> Table:
    _check_records(source)
    reader = laspy.open(file)
    header = reader.header
    if header.are_points_compressed:
        _check_chunks(source, header)
    else:
        end = header.start_of_first_evlr if header.number_of_evlrs else source.size
        room = min(end, source.size) - header.offset_to_point_data
        check_claim(header.point_count, room // header.point_format.size)
    if not np.isfinite([header.scales, header.offsets]).all():
        raise ValueError("the scales or offsets in its header are not numbers")
    return Scan(source, header, reader.read_points(-1))


def _crs(header: laspy.LasHeader) -> pyproj.CRS | None:
    """Return the CRS. Of GeoTIFF's keys laspy reads only the code, which a unit may overrule."""
    records = header.vlrs.get("GeoKeyDirectoryVlr")
    keys = {key.id: key.value_offset for record in records for key in record.geo_keys}
    crs = header.parse_crs()
    usual_model = _PROJECTED_MODEL if keys.get(_PROJECTION) or not crs else None
    if crs and (crs.is_projected or crs.is_engineering):
        crs = _in_unit(crs, keys.get(_MAP_UNIT))
    elif keys.get(_MODEL, usual_model) == _PROJECTED_MODEL:  # Then `crs` is only its datum.
        crs = _in_unit(pyproj.CRS(_LOCAL), keys[_MAP_UNIT]) if keys.get(_MAP_UNIT) else None
    if crs is None or len(crs.axis_info) > 2:
        return crs
    codes = pyproj.get_codes("EPSG", "VERTICAL_CRS") if keys.get(_HEIGHTS) else []
    if str(keys.get(_HEIGHTS)) in codes:
        heights = pyproj.CRS(keys[_HEIGHTS])
    elif keys.get(_HEIGHT_UNIT):
        heights = pyproj.CRS('VERT_CS["heights",VERT_DATUM["unknown",2005],UNIT["metre",1]]')
    else:
        return crs
    heights = _in_unit(heights, keys.get(_HEIGHT_UNIT))
    alike = heights.axis_info[0].unit_name == crs.axis_info[0].unit_name
    return crs if alike else pyproj.crs.CompoundCRS(f"{crs.name} + {heights.name}", [crs, heights])


def _in_unit(crs: pyproj.CRS, code: int | None) -> pyproj.CRS:
    """Return a CRS whose axes have the unit of this EPSG code, if there is a code."""
    if not code or crs.axis_info[0].unit_code == str(code):
        return crs
    units = {unit.code: unit for unit in pyproj.get_units_map("EPSG", "linear").values()}
    if (unit := units.get(str(code))) is None:
        raise pyproj.exceptions.CRSError(f"{code} is not the code of a unit of length")
    if math.isclose(unit.conv_factor, crs.axis_info[0].unit_conversion_factor):
        return crs
    if "coordinate_system" not in (described := crs.to_json_dict()):
        raise pyproj.exceptions.CRSError(f"its WKT and its GeoTIFF keys disagree on {unit.name}")
    described.pop("id", None)
    described["name"] += f" ({unit.name})"
    linear = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.conv_factor}
    for axis in described["coordinate_system"]["axis"]:
        axis["unit"] = linear
    return pyproj.CRS(described)


def _check_records(source: Source) -> None:
    """Refuse impossible counts of variable-length records, which laspy would read without end."""
    start, least_bytes = source.start(), 54
    check_claim(struct.unpack_from("<I", start, 100)[0], source.size // least_bytes)
    if start[25] >= 4:  # LAS 1.4 has more of them after the points.
        offset, count = struct.unpack_from("<QI", start, 235)
        check_claim(count, max(source.size - offset, 0) // least_bytes)


def _check_chunks(source: Source, header: laspy.LasHeader) -> None:
    """Check the index of a LAZ file. lazrs ends the process if it asks for too much memory."""
    import lazrs

    if not header.point_count:
        return
    settings = header.vlrs.get("LasZipVlr")[0].record_data
    if settings.startswith(b"\x01\x00"):  # The compressor without chunks, and so without an index.
        raise ValueError("it was compressed by an early LASzip; unpack it with the laszip program")
    with source.open() as file:
        file.seek(header.offset_to_point_data)
        (index,) = struct.unpack("<q", file.read(8))
        if index == -1:  # Its writer could not go back, and put the place of the index last.
            file.seek(-8, os.SEEK_END)
            (index,) = struct.unpack("<q", file.read(8))
        if not 0 < index <= source.size - 8:
            raise ValueError("it is cut short")
        file.seek(index + 4)
        check_claim(struct.unpack("<I", file.read(4))[0], source.size)
        file.seek(header.offset_to_point_data)
        chunks = lazrs.read_chunk_table(file, lazrs.LazVlr(settings))
    check_claim(header.point_count, sum(points for points, _ in chunks))
    most_points = max(header.point_count, _MOST_SPARE_POINTS)
    if any(points > most_points or size > source.size for points, size in chunks):
        raise ValueError("its index is damaged")
