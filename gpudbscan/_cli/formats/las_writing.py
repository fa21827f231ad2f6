"""Writing LAS and LAZ: a new file through laspy, or a copy of the input with its points changed.

The copy is made from the input's own bytes, because laspy would drop or change some of them,
such as no-data values, waveforms and the date.
"""

import os
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import laspy
import numpy as np
import polars as pl
import pyproj
from laspy.vlrs.known import ExtraBytesStruct, WktCoordinateSystemVlr

from ..messages import say
from .clouds import COLOURS, cloud_fields, colours_in_16_bits, result_fields, with_usual_names
from .las import Scan
from .table import Table, Writer
from .values import free_name

#: The heads of the variable-length records before the points, and of those after them.
_BEFORE, _AFTER = struct.Struct("<2s16sHH32s"), struct.Struct("<2s16sHQ32s")
_EXTRA_BYTES, _LASZIP = (b"LASF_Spec", 4), (b"laszip encoded", 22204)
#: The spatial index that LAStools appends. It lists the points by their numbers.
_INDEX = b"LAStools", 30
#: The description of an extra dimension: its type, its options and its name.
_DESCRIPTION = struct.Struct("<2xBB32s156x")
_UNTYPED, _INT32, _FLOAT32 = 0, 6, 9
_COMPRESSED = 0x80
#: The point formats that have both waveforms and scanner channels.
_WAVEFORMS_BY_CHANNEL = (9, 10)
_LONGEST_NAME = 32
#: Enough points at once for LAZ to be compressed on all cores.
_BLOCK_POINTS = 1 << 19


class _Record(NamedTuple):
    """A variable-length record."""

    user: bytes
    number: int
    data: bytes
    description: bytes = b""
    reserved: bytes = b""

    def is_a(self, kind: tuple[bytes, int]) -> bool:
        return (self.user.partition(b"\0")[0], self.number) == kind

    def packed(self, head: struct.Struct) -> bytes:
        fields = self.reserved, self.user, self.number, len(self.data), self.description
        return head.pack(*fields) + self.data


def _read_records(
    file: BinaryIO, start: int, count: int, head: struct.Struct
) -> dict[int, _Record]:
    """Return records by their place in the file, but not the offsets of a cloud-optimised file."""
    records = {}
    for _ in range(count):
        file.seek(start)
        reserved, user, number, length, description = head.unpack(file.read(head.size))
        if user.rstrip(b"\0") != b"copc":
            records[start] = _Record(user, number, file.read(length), description, reserved)
        start += head.size + length
    return records


def las_writer(table: Table, target: Path) -> Writer:
    if compress := target.suffix.lower() == ".laz":
        import lazrs  # noqa: F401  (A missing extra is found before the work.)
    if isinstance(table, Scan):
        return _Copy(table, compress).write
    return _new_file_writer(table, compress)


class _Copy:
    """All that a LAS file holds beside its points."""

    def __init__(self, scan: Scan, compress: bool) -> None:
        self.scan, self.compress, header = scan, compress, scan.header
        external = scan.source.path.with_suffix(".wdp")
        if header.global_encoding.waveform_data_packets_external and external.exists():
            raise ValueError(
                f"a new LAS file would lose the waveforms in {external}; write .parquet"
            )
        has_channels = header.point_format.id in _WAVEFORMS_BY_CHANNEL
        if compress and has_channels and scan.columns[scan.find("scanner_channel")].n_unique() > 1:
            raise ValueError("lazrs garbles the waveforms of several channels; write .las")
        # The size of the header, and the number of records before the points.
        size, _, count = struct.unpack_from("<HII", scan.source.start(), 94)
        with scan.source.parsing() as file:
            self.header = bytearray(file.read(size))
            before = _read_records(file, size, count, _BEFORE).values()
            after = _read_records(file, header.start_of_first_evlr, header.number_of_evlrs, _AFTER)
            if scan.height < header.point_count:
                after = {place: r for place, r in after.items() if not r.is_a(_INDEX)}
            self.before = [r for r in before if not (r.is_a(_LASZIP) or r.is_a(_EXTRA_BYTES))]
            #: What follows the points, by its place in the input.
            self.after = {k: r.packed(_AFTER) for k, r in after.items() if not r.is_a(_EXTRA_BYTES)}
            self.count_after = len(self.after)
            waveforms = header.start_of_waveform_data_packet_record
            if header.point_format.has_waveform_packet and waveforms not in (0, *after):
                file.seek(waveforms)  # In LAS 1.3 they are not counted among the records.
                self.after[waveforms] = file.read()
        extra = [record for record in (*before, *after.values()) if record.is_a(_EXTRA_BYTES)]
        self.extra = _merged(extra, header.point_format.num_extra_bytes)

    def write(self, file: BinaryIO, results: list[pl.Series]) -> None:
        header, form = self.scan.header, self.scan.header.point_format
        taken = [name.rstrip(b"\0") for *_, name in _DESCRIPTION.iter_unpack(self.extra.data)]
        described, added, width = self.extra.data, result_fields(results), 4 * len(results)
        for name, values in added.items():
            name = free_name(name, (each.decode(errors="replace") for each in taken))
            kind = _FLOAT32 if values.dtype.kind == "f" else _INT32
            described += _DESCRIPTION.pack(kind, 0, name.encode())
        if len(described) >= 2**16:
            raise ValueError("the file has no room for another extra dimension; write .parquet")
        before = self.before + [self.extra._replace(data=described)] * bool(described)
        if self.compress:
            import lazrs

            settings = lazrs.LazVlr.new_for_compression(form.id, form.num_extra_bytes + width)
            before.append(_Record(*_LASZIP, settings.record_data()))
        file.write(self.header)
        file.writelines([*(record.packed(_BEFORE) for record in before), header.extra_vlr_bytes])
        # The start of the points, the count of records, the points' format and their size.
        code = form.id | _COMPRESSED if self.compress else form.id
        layout = file.tell(), len(before), code, form.size + width
        struct.pack_into("<IIBH", self.header, 96, *layout)

        compressor = lazrs.ParLasZipCompressor(file, settings) if self.compress else None
        records = self.scan.points.array.view(f"V{form.size}")
        for start in range(0, len(records), _BLOCK_POINTS):
            block = slice(start, start + _BLOCK_POINTS)
            points = np.rec.fromarrays([part[block] for part in (records, *added.values())])
            (compressor.compress_many if compressor else file.write)(points.tobytes())
        if compressor:
            compressor.done()
        self._finish(file)

    def _finish(self, file: BinaryIO) -> None:
        """Write what follows the points, and then the header, which says where that is."""
        header, moved = self.scan.header, {}
        for place, content in self.after.items():
            moved[place] = file.seek(0, os.SEEK_END)
            file.write(content)
        if header.version.minor >= 3:
            waveforms = moved.get(header.start_of_waveform_data_packet_record, 0)
            struct.pack_into("<Q", self.header, 227, waveforms)
        if header.version.minor >= 4:
            first = min(moved.values()) if self.count_after else 0
            struct.pack_into("<QI", self.header, 235, first, self.count_after)
        if self.scan.height < header.point_count:
            self._recount()
        file.seek(0)
        file.write(self.header)

    def _recount(self) -> None:
        """Give the header the counts and the bounds of the points that are left."""
        scan, position = self.scan, self.scan.position()
        counts = scan.height, *np.bincount(scan.points.return_number, minlength=16)[1:]
        if any(self.header[107:111]):  # LAS 1.4 may leave these older counts at zero.
            struct.pack_into("<6I", self.header, 107, *counts[:6])
        if scan.header.version.minor >= 4:
            struct.pack_into("<16Q", self.header, 247, *counts)
        bounds = [(axis.max(), axis.min()) if scan.height else (0, 0) for axis in position.T]
        struct.pack_into("<6d", self.header, 179, *np.ravel(bounds))


def _merged(records: list[_Record], extra_bytes: int) -> _Record:
    """Return one record that describes all the extra bytes of a point, so a label can follow."""
    data = b"".join(dict.fromkeys(record.data for record in records)) if extra_bytes else b""
    starts = range(0, len(data), _DESCRIPTION.size)
    described = sum(ExtraBytesStruct.from_buffer_copy(data, k).dtype().itemsize for k in starts)
    if described > extra_bytes:
        raise ValueError("the file's records of extra bytes disagree, and one would be lost")
    # laspy mistakes the length of 8 or more untyped bytes for flags.
    for start in range(described, extra_bytes, 7):
        data += _DESCRIPTION.pack(_UNTYPED, min(extra_bytes - start, 7), b"ExtraBytes_%d" % start)
    return records[0]._replace(data=data) if records else _Record(*_EXTRA_BYTES, data)


def _new_file_writer(table: Table, compress: bool) -> Writer:
    """Write rows of another format as LAS 1.4. Other columns become extra dimensions."""
    fields = with_usual_names(cloud_fields(table))
    if (colours := colours_in_16_bits(fields)) is not None:
        fields |= dict(zip(COLOURS, colours, strict=True))
    header = laspy.LasHeader(version="1.4", point_format=6 if colours is None else 7)
    header.global_encoding.wkt = True  # These point formats require it, with or without a CRS.
    if table.crs is not None:
        header.vlrs.append(WktCoordinateSystemVlr(_wkt_1(table.crs)))
    position = np.array([fields.pop(axis) for axis in "xyz"], np.float64)
    if not np.isfinite(position).all():
        raise ValueError("LAS cannot hold a point with a missing coordinate; write .parquet")
    if position.size:
        header.offsets = np.round(position.min(axis=1) / 2 + position.max(axis=1) / 2)
        reach = np.maximum(abs(position.T - header.offsets).max(axis=0), 1)
        # The least power of ten in which a 32-bit integer can count that far.
        header.scales = 10.0 ** np.ceil(np.log10(reach / (2**31 - 2)))
        say(f"LAS stores whole numbers, so coordinates are rounded to {header.scales.max():g}")
    ones = np.ones(position.shape[1], np.uint8)
    dimensions = {"return_number": ones, "number_of_returns": ones}
    dimensions |= dict(zip("xyz", position, strict=True))
    dimensions |= {_dimension_for(name, values, header): values for name, values in fields.items()}

    def write(file: BinaryIO, results: list[pl.Series]) -> None:
        for name, values in result_fields(results).items():
            dimensions[_dimension_for(name, values, header)] = values
        scan = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(ones), header=header))
        for name, values in dimensions.items():
            scan[name] = values
        scan.write(file, do_compress=compress)

    return write


def _wkt_1(crs: pyproj.CRS) -> str:
    """Spell a CRS in the first version of WKT, as LAS requires. It has no datums with heights."""
    try:
        return (crs if crs.is_compound else crs.to_2d()).to_wkt("WKT1_GDAL")
    except pyproj.exceptions.CRSError as error:
        raise ValueError(f"LAS cannot hold the CRS {crs.name}; write .gpkg or .parquet") from error


def _dimension_for(name: str, values: np.ndarray, header: laspy.LasHeader) -> str:
    """Return the standard dimension of this name if it holds the values, or else add one."""
    standard = {dimension.name: dimension for dimension in header.point_format.standard_dimensions}
    if (known := standard.get(name)) is not None and name not in "XYZ":
        whole = values.dtype.kind != "f" and ((known.min <= values) & (values <= known.max)).all()
        if whole or name == "gps_time":
            return name
    taken = [*header.point_format.dimension_names, *header.point_format.dtype().names]
    name = free_name(name[:_LONGEST_NAME], taken)
    header.add_extra_dim(laspy.ExtraBytesParams(name, values.dtype))
    # The range of each extra dimension is optional, and laspy would record a wrong one.
    for described in header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs:
        described.options &= ~(described.MIN_BIT_MASK | described.MAX_BIT_MASK)
    return name
