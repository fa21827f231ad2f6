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
from .source import Source, choose_part
from .table import Layer, Table, Writer
from .values import as_text, distinctly_named, free_name, from_arrow, number_or_text, to_points

#: Marks a column of text as dates with times. As Arrow's timestamps they would all become UTC.
_DATE_AND_TIME = {b"GDAL:OGR:type": b"DateTime"}


class _GdalLayer(Layer):
    """A layer that keeps its fields as GDAL gave them, for writing them back."""

    def __init__(
        self, fields: pyarrow.Table, shapes: np.ndarray, crs: str | None, key: str | None
    ) -> None:
        """Take fields that start with the `key`, the features' ids, unless that is None."""
        self.fields, self.key = fields, key
        only_counts = key == "fid" and np.array_equal(fields[0], np.arange(len(fields)) + 1)
        self.shown = fields.remove_column(0) if only_counts else fields
        super().__init__(from_arrow(self.shown), shapes, crs)

    def typed(self, column: int) -> pl.Series:
        """Return dates with times as such, if all are in UTC or all have no time zone."""
        values = super().typed(column)
        if column < self.shown.num_columns and self.shown.field(column).metadata == _DATE_AND_TIME:
            for ending, zone in ("", None), ("Z", "UTC"):
                times = values.str.to_datetime(f"%Y-%m-%dT%H:%M:%S%.f{ending}", strict=False)
                if times.null_count() == values.null_count():
                    return times.dt.replace_time_zone(zone)
        return values


def read_layer(source: Source, file: BinaryIO) -> Table:
    has_ids = source.kind == "GeoPackage"
    options: dict[str, object] = {"return_fids": has_ids, "datetime_as_string": True}
    if source.kind == "shapefile":
        options["ADJUST_TYPE"] = "YES"  # Or whole numbers of 19 digits are read as floats.
        options["encoding"] = source.args.encoding
    with warnings.catch_warnings():
        harmless = ".* non conformant file extension|Measured|.* successfully parsed"
        warnings.filterwarnings("ignore", harmless)
        opened = _openable(source)
        layers = [str(layer) for layer, shape in pyogrio.list_layers(opened) if shape]
        layer = choose_part(layers, source.args.part, "--layer")
        meta, table = pyogrio.read_arrow(opened, layer, **options)
        count = pyogrio.read_info(opened, layer)["features"]
    # GDAL stops silently at a damaged record, and passes over attributes that it cannot open.
    if len(table) < count:
        raise ValueError(f"only {len(table):,} of its {count:,} features can be read")
    has_dbf = source.path.suffix.lower() == ".shp" and source.path.with_suffix(".dbf").exists()
    if has_dbf and not len(meta["fields"]):
        raise ValueError("its .dbf file is damaged")
    try:
        table.validate(full=True)  # Where a file declares no encoding, its text is not decoded.
    except ValueError as error:
        advice = "name its encoding, as in --encoding cp1252"
        raise ValueError(f"its text is not UTF-8; {advice}") from error
    geometry = meta["geometry_name"] or "wkb_geometry"
    shapes = shapely.from_wkb(table[geometry].to_numpy(zero_copy_only=False))
    crs = None if "Undefined Cartesian" in str(meta["crs"]) else meta["crs"]
    key = table.column_names[0] if has_ids else None
    return _GdalLayer(table.drop_columns(geometry), shapes, crs, key)


def _openable(source: Source) -> bytes | str:
    start, claimed = source.start(), 0  # A zip archive has checks of its own.
    if source.kind == "GeoPackage":  # SQLite's page size and count of pages.
        claimed = int.from_bytes(start[16:18]) * int.from_bytes(start[28:32])
    elif not start.startswith(b"PK"):
        claimed = 2 * int.from_bytes(start[24:28])
        if source.content is not None:
            raise ValueError("it needs its other files, so name the .shp itself or a zip archive")
    # GDAL would take what is cut off for zeros, or for features without a position.
    if claimed > source.size:
        raise ValueError("it is shorter than its header claims")
    if source.content is None and "!" in str(source.path):
        raise ValueError('GDAL would take the "!" for the end of an archive\'s name; rename it')
    # The dot keeps a relative name, such as "s3:a.gpkg", from being taken for an address.
    return source.content or os.path.join(".", source.path)


def geopackage_writer(table: Table, target: Path) -> Writer:
    shapes = to_points(table.position()) if table.shapes is None else table.shapes
    if (crs := table.crs) and crs.is_engineering:
        say(f"note: the CRS ({crs.name}) gives only a unit, so no map can place these points")
    wkb = shapely.to_wkb(shapes, flavor="iso").tolist()
    geometry = pl.Series(free_name("geom", table.names), wkb, pl.Binary)
    if isinstance(table, _GdalLayer):
        fields = table.fields.take(np.arange(len(table.fields))[table.kept])
        key, fields = table.key, fields.append_column(geometry.name, [geometry.to_arrow()])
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
