"""GeoPackage and shapefiles, through pyogrio and GDAL."""

import io
import os
import warnings
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl
import pyarrow
import pyogrio
import shapely

from ..messages import say
from .layers import Layer, to_points, to_wkb
from .source import Source, choose_part
from .table import Table, Writer
from .values import as_text, distinctly_named, free_name, from_arrow, number_or_text

#: Marks a column of text as dates with times. As Arrow's timestamps they would all become UTC.
_DATE_AND_TIME = {b"GDAL:OGR:type": b"DateTime"}


class _GdalLayer(Layer):
    """A layer that keeps its fields as GDAL gave them, for writing them back."""

    def __init__(
        self, fields: pyarrow.Table, shapes: np.ndarray, crs: str | None, kind: str
    ) -> None:
        """Take fields that start with the features' ids, which stay unless they only count rows."""
        key = fields.column_names[0]
        counting = np.array_equal(fields[0].to_numpy(), np.arange(fields.num_rows) + 1)
        self.key = None if kind == "shapefile" or (counting and key == "fid") else key
        self.fields = fields if self.key else fields.remove_column(0)
        self.has_ids = kind != "shapefile"
        super().__init__(from_arrow(self.fields), shapes, crs)

    def keep_only(self, keep: np.ndarray) -> None:
        if self.has_ids and not self.key:  # With gaps, the ids no longer only count rows.
            self.key = "fid"
            self.fields = self.fields.append_column(self.key, [np.arange(self.height) + 1])
        self.fields = self.fields.filter(keep)
        super().keep_only(keep)

    def typed(self, column: int) -> pl.Series:
        """Return dates with times as such, if all are in UTC or all have no time zone."""
        values = super().typed(column)
        if (
            column < self.fields.num_columns
            and self.fields.field(column).metadata == _DATE_AND_TIME
        ):
            for ending, zone in ("", None), ("Z", "UTC"):
                times = values.str.to_datetime(f"%Y-%m-%dT%H:%M:%S%.f{ending}", strict=False)
                if times.null_count() == values.null_count():
                    return times.dt.replace_time_zone(zone)
        return values


def read_layer(source: Source) -> Table:
    options: dict[str, object] = {"return_fids": True, "datetime_as_string": True}
    if source.kind == "shapefile":
        options["ADJUST_TYPE"] = "YES"  # Or whole numbers of 19 digits are read as floats.
        # UTF-8 is only the default of --encoding, so it must not overrule what the file declares.
        options["encoding"] = None if source.args.encoding == "utf-8" else source.args.encoding
    with source.parsing(), warnings.catch_warnings():
        harmless = ".* non conformant file extension|Measured|.* successfully parsed"
        warnings.filterwarnings("ignore", harmless)
        file = _openable(source)
        layers = [str(layer) for layer, shape in pyogrio.list_layers(file) if shape]
        layer = choose_part(layers, source.args.part, "--layer")
        meta, table = pyogrio.read_arrow(file, layer, **options)
        _check_complete(source, pyogrio.read_info(file, layer), table)
        geometry = meta["geometry_name"] or "wkb_geometry"
        shapes = shapely.from_wkb(table[geometry].to_numpy(zero_copy_only=False))
        crs = None if "Undefined Cartesian" in str(meta["crs"]) else meta["crs"]
        return _GdalLayer(table.drop_columns(geometry), shapes, crs, source.kind)


def _openable(source: Source) -> bytes | str:
    """Return what GDAL is to open."""
    start = source.start()
    if source.kind == "shapefile" and source.content is not None and not start.startswith(b"PK"):
        raise ValueError("it needs its other files, so name the .shp itself or a zip archive")
    # GDAL would take what is cut off for zeros, or for features without a position.
    if _claimed_bytes(source.kind, start) > source.size:
        raise ValueError("it is shorter than its header claims")
    if source.content is None and "!" in str(source.path):
        raise ValueError('GDAL would take the "!" for the end of an archive\'s name; rename it')
    # The dot keeps a relative name, such as "s3:a.gpkg", from being taken for an address.
    return source.content or os.path.join(".", source.path)


def _claimed_bytes(kind: str, start: bytes) -> int:
    """Return the length that a file's header gives it. A zip archive has checks of its own."""
    if kind == "GeoPackage":  # SQLite's page size and count of pages.
        return int.from_bytes(start[16:18]) * int.from_bytes(start[28:32])
    return 0 if start.startswith(b"PK") else 2 * int.from_bytes(start[24:28])


def _check_complete(source: Source, info: dict, table: pyarrow.Table) -> None:
    """GDAL stops silently at a damaged record, and passes over attributes that it cannot open."""
    if len(table) < info["features"]:
        raise ValueError(f"only {len(table):,} of its {info['features']:,} features can be read")
    has_dbf = source.path.suffix.lower() == ".shp" and source.path.with_suffix(".dbf").exists()
    if has_dbf and not len(info["fields"]):
        raise ValueError("its .dbf file is damaged")
    try:
        table.validate(full=True)  # Where a file declares no encoding, its text is not decoded.
    except ValueError as error:
        advice = "name its encoding, as in --encoding cp1252"
        raise ValueError(f"its text is not UTF-8; {advice}") from error


def geopackage_writer(table: Table, target: Path) -> Writer:
    shapes = to_points(table.position()) if table.shapes is None else table.shapes
    if (crs := table.crs) and crs.is_engineering:
        say(f"note: the CRS ({crs.name}) gives only a unit, so no map can place these points")
    geometry = to_wkb(shapes).alias(free_name("geom", table.names))
    if isinstance(table, _GdalLayer):
        key, fields = table.key, table.fields.append_column(geometry.name, [geometry.to_arrow()])
    else:
        key, fields = None, _as_fields([*table.with_types(), geometry])
    options = {"FID": key or free_name("fid", fields.column_names), "GEOMETRY_NAME": geometry.name}

    def write(file: BinaryIO, results: list[pl.Series]) -> None:
        whole = fields
        for values in results:
            name = free_name(values.name, fields.column_names)
            whole = whole.append_column(name, [values.to_arrow()])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided|.* geometries with M")
            pyogrio.write_arrow(
                whole,
                buffer := io.BytesIO(),
                layer=target.stem,
                driver="GPKG",
                geometry_name=geometry.name,
                geometry_type=_geometry_type(shapes),
                crs=crs and crs.to_wkt(),
                layer_options=options,
            )
        file.write(buffer.getbuffer())

    return write


def _as_fields(given: list[pl.Series]) -> pyarrow.Table:
    """Return columns in types that GDAL stores without rounding them."""
    columns, fields = [], []
    for values in distinctly_named(given, any_case=True):
        # GDAL keeps milliseconds, so finer times become plain text.
        as_times = values.dtype == pl.Datetime and (values.dt.nanosecond() % 10**6 == 0).all()
        if values.dtype.is_integer():
            whole = values.cast(pl.Int64, strict=False)
            values = whole if whole.null_count() == values.null_count() else as_text(values)
        columns.append(number_or_text(values, pl.Date, pl.Binary).to_arrow())
        metadata = _DATE_AND_TIME if as_times else None
        fields.append(pyarrow.field(values.name, columns[-1].type, metadata=metadata))
    return pyarrow.table(columns, schema=pyarrow.schema(fields))


def _geometry_type(shapes: np.ndarray) -> str:
    kinds = set(np.unique(shapely.get_type_id(shapes))) - {shapely.GeometryType.MISSING}
    if kinds <= {shapely.GeometryType.POINT} or kinds == {shapely.GeometryType.MULTIPOINT}:
        kind = "MultiPoint" if shapely.GeometryType.MULTIPOINT in kinds else "Point"
        return f"{kind} Z" if shapely.has_z(shapes).any() else kind
    return "Unknown"
