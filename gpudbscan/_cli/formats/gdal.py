"""GeoPackage and shapefiles, through pyogrio and GDAL."""

import io
import os
import warnings
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from .labelled import Labelled
from .layers import Layer, shapes_of, to_wkb
from .source import Source, choose_part
from .table import Table
from .values import as_text, free_name, from_arrow

#: Marks a column of text as dates with times. As Arrow's timestamps they would all become UTC.
_DATE_AND_TIME = {b"GDAL:OGR:type": b"DateTime"}


class _GdalLayer(Layer):
    """A layer that keeps its fields as GDAL gave them, for writing them back."""

    def __init__(self, fields: Any, shapes: np.ndarray, crs: Any, key: str | None) -> None:
        """Take an Arrow table. `key` is its column of feature ids, if any."""
        super().__init__(from_arrow(fields), shapes, crs)
        self.fields, self.key = fields, key

    def typed(self, column: int) -> pl.Series:
        """Return dates with times as such, if all are in UTC or all have no time zone."""
        values = super().typed(column)
        if column < self.axes[0] and self.fields.field(column).metadata == _DATE_AND_TIME:
            for ending, zone in ("", None), ("Z", "UTC"):
                times = values.str.to_datetime(f"%Y-%m-%dT%H:%M:%S%.f{ending}", strict=False)
                if times.null_count() == values.null_count():
                    return times.dt.replace_time_zone(zone)
        return values


def read_layer(source: Source, name: str | None) -> Table:
    import pyarrow  # noqa: F401  (pyogrio's own error does not name the extra.)
    import pyogrio
    import pyproj
    import shapely

    with source.parsing(), warnings.catch_warnings():
        harmless = ".* non conformant file extension|Measured|.* successfully parsed"
        warnings.filterwarnings("ignore", harmless)
        file = _openable(source)
        layers = [str(layer) for layer, shape in pyogrio.list_layers(file) if shape]
        layer = choose_part(layers, name, "--layer")
        options = {"return_fids": True, "datetime_as_string": True} | _options(source)
        meta, table = pyogrio.read_arrow(file, layer, **options)
        _check_encoding(table)
        _check_complete(source, pyogrio.read_info(file, layer), table.num_rows)
        geometry = meta["geometry_name"] or "wkb_geometry"
        shapes = shapely.from_wkb(table[geometry].to_numpy(zero_copy_only=False))
        fields, key = _without_row_numbers(table.drop_columns(geometry), source.kind)
        return _GdalLayer(fields, shapes, meta["crs"] and pyproj.CRS(meta["crs"]), key)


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


def _options(source: Source) -> dict[str, Any]:
    if source.kind != "shapefile":
        return {}
    # Without ADJUST_TYPE, whole numbers of 19 digits are read as floats. UTF-8 is only the default
    # of --encoding, so it must not overrule the encoding that the file declares.
    return {
        "ADJUST_TYPE": "YES",
        "encoding": None if source.encoding == "utf-8" else source.encoding,
    }


def _check_encoding(table: Any) -> None:
    """GDAL passes on text as it is where a file declares no encoding."""
    try:
        table.validate(full=True)
    except ValueError as error:
        advice = "name its encoding, as in --encoding cp1252"
        raise ValueError(f"its text is not UTF-8; {advice}") from error


def _claimed_bytes(kind: str, start: bytes) -> int:
    """Return the length that a file's header gives it. A zip archive has checks of its own."""
    if kind == "GeoPackage":  # SQLite's page size and count of pages.
        return int.from_bytes(start[16:18]) * int.from_bytes(start[28:32])
    return 0 if start.startswith(b"PK") else 2 * int.from_bytes(start[24:28])


def _check_complete(source: Source, info: dict[str, Any], rows: int) -> None:
    """GDAL stops silently at a damaged record, and passes over attributes that it cannot open."""
    if rows < info["features"]:
        raise ValueError(f"only {rows:,} of its {info['features']:,} features can be read")
    has_dbf = source.path.suffix.lower() == ".shp" and source.path.with_suffix(".dbf").exists()
    if has_dbf and not len(info["fields"]):
        raise ValueError("its .dbf file is damaged")


def _without_row_numbers(table: Any, kind: str) -> tuple[Any, str | None]:
    """Drop the first column, GDAL's feature ids, if it only counts the rows. Else give its name."""
    key = table.column_names[0]
    counting = np.array_equal(table[0].to_numpy(), np.arange(table.num_rows) + 1)
    if kind == "shapefile" or (counting and key == "fid"):
        return table.remove_column(0), None
    return table, key


def write_geopackage(file: BinaryIO, rows: Labelled, name: str) -> None:
    import pyogrio
    import pyproj

    fields, shapes = _fields(rows), shapes_of(rows)
    key = rows.table.key if isinstance(rows.table, _GdalLayer) else None
    geometry = free_name("geom", fields.column_names)
    options = {"FID": key or free_name("fid", fields.column_names), "GEOMETRY_NAME": geometry}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided|.* geometries with M")
        pyogrio.write_arrow(
            fields.append_column(geometry, [to_wkb(shapes)]),
            buffer := io.BytesIO(),
            layer=name,
            driver="GPKG",
            geometry_name=geometry,
            geometry_type=_geometry_type(shapes),
            crs=rows.crs and pyproj.CRS(rows.crs).to_wkt(),
            layer_options=options,
        )
    file.write(buffer.getbuffer())


def _fields(rows: Labelled) -> Any:
    """Return the attributes and the labels as an Arrow table."""
    import pyarrow

    if isinstance(rows.table, _GdalLayer):
        labels = rows.label_column()
        return rows.table.fields.append_column(labels.name, [labels.to_arrow()])
    columns, fields = [], []
    for values in rows.attributes(any_case=True):
        # GDAL keeps milliseconds, so finer times become plain text.
        as_times = values.dtype == pl.Datetime and (values.dt.nanosecond() % 10**6 == 0).all()
        stored = values.dt.to_string("iso:strict") if as_times else _storable(values)
        columns.append(stored.to_arrow(compat_level=pl.CompatLevel.oldest()))
        metadata = _DATE_AND_TIME if as_times else None
        fields.append(pyarrow.field(values.name, columns[-1].type, metadata=metadata))
    return pyarrow.table(columns, schema=pyarrow.schema(fields))


def _storable(values: pl.Series) -> pl.Series:
    """Return a column in a type that GDAL stores without rounding it."""
    if values.dtype.is_float():
        return values.fill_nan(None)
    if values.dtype.is_integer():
        whole = values.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == values.null_count() else as_text(values)
    return values if values.dtype in (pl.Boolean, pl.Date, pl.Binary) else as_text(values)


def _geometry_type(shapes: np.ndarray) -> str:
    import shapely

    kinds = set(np.unique(shapely.get_type_id(shapes))) - {shapely.GeometryType.MISSING}
    if kinds <= {shapely.GeometryType.POINT} or kinds == {shapely.GeometryType.MULTIPOINT}:
        kind = "MultiPoint" if shapely.GeometryType.MULTIPOINT in kinds else "Point"
        return kind + " Z" * bool(shapely.has_z(shapes).any())
    return "Unknown"
