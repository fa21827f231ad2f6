"""LAS and LAZ, through laspy.

Points stay in laspy's packed records, in chunks that fit the processor's cache, so that picking
out the coordinates and adding the labels cost little beside reading and writing.
"""

import copy
import functools
import os
import struct
import warnings
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from ..messages import say
from .labelled import Labelled
from .source import Source, check_claim
from .table import Table, to_series
from .values import free_name

_CHUNK_POINTS = 1 << 15
#: LAZ is decompressed on all cores, which share the file's own chunks of 50,000 points.
_COMPRESSED_CHUNK_POINTS = 1_000_000
#: A LAZ file may declare chunks larger than itself, but none needs to exceed this.
_MOST_SPARE_POINTS = 1 << 24
_LONGEST_NAME = 32


class _Dimensions(Sequence[pl.Series]):
    """The columns of a scan. Each is unpacked only if it is asked for."""

    def __init__(self, chunks: list[Any], names: list[str]) -> None:
        self.chunks, self.names = chunks, names

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, column: Any) -> Any:
        name = self.names[column]
        return to_series(np.concatenate([np.asarray(chunk[name]) for chunk in self.chunks]))


class Scan(Table):
    """The points of a LAS file, and its header."""

    def __init__(self, header: Any, chunks: list[Any]) -> None:
        names = ["x", "y", "z", *list(header.point_format.dimension_names)[3:]]
        super().__init__(_Dimensions(chunks, names), names, height=sum(map(len, chunks)))
        self.header, self.chunks, self.axes = header, chunks, [0, 1, 2]

    @functools.cached_property
    def crs(self) -> Any:
        try:
            return self.header.parse_crs()
        except RuntimeError as error:  # pyproj's CRSError.
            warnings.warn(f"the file's CRS is not understood: {error}", stacklevel=1)
            return None

    def matrix(self, columns: list[int]) -> np.ndarray | None:
        if not set(columns) <= set(self.axes):
            return None
        X, start = np.empty((self.height, len(columns))), 0
        scales, offsets = self.header.scales, self.header.offsets
        for chunk in self.chunks:
            for place, k in enumerate(columns):
                scaled = chunk.array["XYZ"[k]] * scales[k]
                np.add(scaled, offsets[k], out=X[start : start + len(chunk), place])
            start += len(chunk)
        return X


def read_las(source: Source) -> Table:
    import laspy

    with source.parsing() as file:
        _check_records(source)
        reader = laspy.open(file)
        header, step = reader.header, _CHUNK_POINTS
        if header.are_points_compressed:
            _check_chunks(source, header)
            step = _COMPRESSED_CHUNK_POINTS
        else:
            end = header.start_of_first_evlr if header.number_of_evlrs else source.size
            room = min(end, source.size) - header.offset_to_point_data
            check_claim(header.point_count, room // header.point_format.size)
        if not np.isfinite([header.scales, header.offsets]).all():
            raise ValueError("the scales or offsets in its header are not numbers")
        return Scan(header, list(reader.chunk_iterator(step)) or [reader.read_points(0)])


def _check_records(source: Source) -> None:
    """Refuse impossible counts of variable-length records, which laspy would read without end."""
    start, least_bytes = source.start(), 54
    check_claim(struct.unpack_from("<I", start, 100)[0], source.size // least_bytes)
    if start[25] >= 4:  # LAS 1.4 has more of them after the points.
        offset, count = struct.unpack_from("<QI", start, 235)
        check_claim(count, max(source.size - offset, 0) // least_bytes)


def _check_chunks(source: Source, header: Any) -> None:
    """Check the index of a LAZ file. lazrs ends the process if it asks for too much memory."""
    import lazrs

    if not header.point_count:
        return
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
        layout = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
        chunks = lazrs.read_chunk_table(file, layout)
    check_claim(header.point_count, sum(points for points, _ in chunks))
    most_points = max(header.point_count, _MOST_SPARE_POINTS)
    if any(points > most_points or size > source.size for points, size in chunks):
        raise ValueError("its index is damaged")


def write_las(file: BinaryIO, rows: Labelled, compress: bool = False) -> None:
    if isinstance(rows.table, Scan):
        _append_labels(file, rows.table, rows.label_column(), compress)
    else:
        _new_scan(rows).write(file, do_compress=compress)


def _append_labels(file: BinaryIO, scan: Scan, labels: pl.Series, compress: bool) -> None:
    """Write each point's record as it was read, followed by its label."""
    import laspy

    header = copy.deepcopy(scan.header)
    # A cloud-optimised file's index holds byte offsets, which the longer records would falsify.
    for records in header.vlrs, header.evlrs or []:
        records[:] = [record for record in records if record.user_id != "copc"]
    _add_dimension(header, labels.name, np.int32)
    longer = np.dtype([("record", f"V{scan.header.point_format.size}"), ("label", "<i4")])
    values, start = labels.to_numpy(), 0
    with laspy.LasWriter(file, header, do_compress=compress, closefd=False) as writer:
        for chunk in scan.chunks:
            points = np.empty(len(chunk), longer)
            points["record"] = chunk.array.view(longer["record"])
            points["label"] = values[start : start + len(chunk)]
            fields = points.view(header.point_format.dtype())
            writer.write_points(laspy.PackedPointRecord(fields, header.point_format))
            start += len(chunk)
        if header.evlrs:
            writer.write_evlrs(header.evlrs)


def _new_scan(rows: Labelled) -> Any:
    """Return LAS data for rows from another format. Other columns become extra dimensions."""
    import laspy

    fields, header = rows.cloud_fields(), laspy.LasHeader(version="1.4", point_format=6)
    position = np.array([fields.pop(axis) for axis in "xyz"], np.float64)
    if not np.isfinite(position).all():
        raise ValueError("LAS cannot hold a point with a missing coordinate; write .parquet")
    if position.size:
        header.offsets = np.round(position.min(axis=1) / 2 + position.max(axis=1) / 2)
        reach = np.maximum(abs(position.T - header.offsets).max(axis=0), 1)
        # The least power of ten in which a 32-bit integer can count that far.
        header.scales = 10.0 ** np.ceil(np.log10(reach / (2**31 - 2)))
        say(f"LAS stores whole numbers, so coordinates are rounded to {header.scales.max():g}")
    if rows.crs is not None:
        import pyproj

        header.add_crs(pyproj.CRS(rows.crs))
    names = {name: _dimension_for(name, values, header) for name, values in fields.items()}
    scan = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(rows.labels), header=header))
    scan.x, scan.y, scan.z = position
    for name, values in fields.items():
        scan[names[name]] = values
    return scan


def _dimension_for(name: str, values: np.ndarray, header: Any) -> str:
    """Return the standard dimension of this name if it holds the values, or else add one."""
    standard = {dimension.name: dimension for dimension in header.point_format.standard_dimensions}
    if (known := standard.get(name)) is not None and name not in "XYZ":
        whole = values.dtype.kind != "f" and ((known.min <= values) & (values <= known.max)).all()
        if whole or name == "gps_time":
            return name
    taken = [*header.point_format.dimension_names, *header.point_format.dtype().names]
    name = free_name(name[:_LONGEST_NAME], taken)
    _add_dimension(header, name, values.dtype)
    return name


def _add_dimension(header: Any, name: str, dtype: Any) -> None:
    import laspy

    header.add_extra_dim(laspy.ExtraBytesParams(name, dtype))
    # The range of each extra dimension is optional, and laspy would record a wrong one.
    for described in header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs:
        if described.data_type:  # For bytes of no type, the options are their count.
            described.options &= ~(described.MIN_BIT_MASK | described.MAX_BIT_MASK)
