"""Map layers of points: GeoJSON, GeoPackage and shapefiles through pyogrio, and GeoParquet."""

import io
import json
import os
import warnings
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from ..messages import say
from .labelled import WGS84, Labelled
from .source import Source, choose_part
from .table import Table
from .values import as_text, distinctly_named, free_name


class Layer(Table):
    """A layer's attributes, followed by the coordinates of its points."""

    def __init__(self, attributes: Any, geometry: np.ndarray, crs: Any, key: str | None) -> None:
        """Take an Arrow table and the points as WKB. `key` is the column of feature ids, if any."""
        self.attributes, self.geometry, self.key = attributes, geometry, key
        names = attributes.column_names
        axes = ("longitude", "latitude") if crs and crs.is_geographic else ("x", "y")
        position = _coordinates(geometry)
        columns = [*map(_from_arrow, attributes.columns), *map(pl.Series, position)]
        added = [free_name(axis, names) for axis in (*axes, "z")[: len(position)]]
        super().__init__(columns, names + added)
        self.axes, self.crs = list(range(len(names), len(columns))), crs

    @property
    def usual_columns(self) -> list[int]:
        """As in GIS programs, heights count only if they are asked for."""
        return self.axes[:2]


def _from_arrow(values: Any) -> pl.Series:
    return pl.Series(values.cast(getattr(values.type, "storage_type", values.type)))


def _coordinates(geometry: np.ndarray) -> np.ndarray:
    """Return a row of x, one of y and perhaps one of z, with NaN where a feature has no point."""
    import shapely

    shapes = shapely.from_wkb(geometry)
    has_z = shapely.has_z(shapes).any()
    coordinates, rows = shapely.get_coordinates(shapes, include_z=has_z, return_index=True)
    # Many programs store single points as multipoints, so only the number of vertices counts.
    if len(repeated := rows[1:][rows[1:] == rows[:-1]]):
        raise ValueError(
            f"feature {repeated[0] + 1} is a {shapes[repeated[0]].geom_type}, not a point"
        )
    position = np.full((coordinates.shape[1], len(shapes)), np.nan)
    position[:, rows] = coordinates.T
    return position


def read_layer(source: Source, name: str | None) -> Table:
    import pyarrow  # noqa: F401  (pyogrio's own error does not name the extra.)
    import pyogrio
    import pyproj

    with source.unpacking(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* non conformant file extension|Measured")
        file, options = _openable(source)
        if source.kind != "GeoJSON":
            layers = [str(layer) for layer, shape in pyogrio.list_layers(file) if shape]
            options["layer"] = choose_part(layers, name, "--layer")
        meta, table = pyogrio.read_arrow(file, return_fids=True, **options)
        if source.kind == "GeoJSON":
            _check_features(file, table.num_rows)
        else:
            _check_complete(source, pyogrio.read_info(file, **options), table.num_rows)
        shapes = meta["geometry_name"] or "wkb_geometry"
        geometry = table[shapes].to_numpy(zero_copy_only=False)
        attributes, key = _with_ids_that_matter(table.drop_columns(shapes), source.kind)
        return Layer(attributes, geometry, meta["crs"] and pyproj.CRS(meta["crs"]), key)


def _openable(source: Source) -> tuple[Any, dict[str, Any]]:
    """Return what GDAL is to open, and its options."""
    if source.kind == "GeoJSON":
        with source.open() as file:  # Dates would be rewritten in GDAL's own spelling.
            return file.read(), {"DATE_AS_STRING": "YES"}
    start = source.start()
    if source.kind == "shapefile" and not start.startswith(b"PK"):
        if source.held is not None:
            raise ValueError("it needs its other files, so name the .shp itself or a zip archive")
        # GDAL would take the points that are cut off for features without a position.
        if 2 * int.from_bytes(start[24:28]) > source.size:
            raise ValueError("it is shorter than its header claims")
    if source.held is None and "!" in str(source.path):
        raise ValueError('GDAL would take the "!" for the end of an archive\'s name; rename it')
    # The dot keeps a relative name, such as "s3:a.gpkg", from being taken for an address.
    return source.held or os.path.join(".", source.path), {}


def _check_features(geojson: bytes, rows: int) -> None:
    """GDAL silently skips an entry that is not marked as a feature, which would shift the rows."""
    if geojson.count(b'"geometry"') > rows:  # Or the word is just in a property.
        entries = len(json.loads(geojson).get("features", ()))
        if entries > rows:
            raise ValueError(f'only {rows:,} of its {entries:,} entries have "type": "Feature"')


def _check_complete(source: Source, info: dict[str, Any], rows: int) -> None:
    """GDAL stops silently at a damaged record, and passes over attributes that it cannot open."""
    if rows < info["features"]:
        raise ValueError(f"only {rows:,} of its {info['features']:,} features can be read")
    beside = source.path.suffix.lower() == ".shp" and source.path.with_suffix(".dbf").exists()
    if beside and not len(info["fields"]):
        raise ValueError("its .dbf file is damaged")


def _with_ids_that_matter(table: Any, kind: str) -> tuple[Any, str | None]:
    """Keep the first column, GDAL's feature ids, unless they only count the rows."""
    ids, attributes = table[0].to_numpy(), table.remove_column(0)
    key = "id" if kind == "GeoJSON" else table.column_names[0]
    counting = np.array_equal(ids, np.arange(len(ids)) + (kind == "GeoPackage"))
    if kind == "shapefile" or key in attributes.column_names or (counting and key in ("id", "fid")):
        return attributes, None
    return attributes.add_column(0, key, table[0]), key


def write_layer(file: BinaryIO, rows: Labelled, driver: str, name: str) -> None:
    import pyogrio
    import pyproj

    attributes, geometry = _features(rows), _geometry(rows)
    crs = rows.crs and pyproj.CRS(rows.crs)
    key = rows.table.key if isinstance(rows.table, Layer) else None
    shapes = free_name("geom", attributes.column_names)
    if driver == "GPKG":
        options = {"FID": key or free_name("fid", attributes.column_names), "GEOMETRY_NAME": shapes}
    else:
        options = {"SIGNIFICANT_FIGURES": "17", "AUTODETECT_JSON_STRINGS": "NO"}
        options |= {"ID_FIELD": key} if key == "id" else {}
        geometry, crs = _nameable_in_geojson(geometry, crs)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided|.* geometries with M")
        pyogrio.write_arrow(
            attributes.append_column(shapes, [_wkb(geometry)]),
            buffer := io.BytesIO(),
            layer=name,
            driver=driver,
            geometry_name=shapes,
            geometry_type=_geometry_type(geometry),
            crs=crs and crs.to_wkt(),
            layer_options=options,
        )
    file.write(buffer.getbuffer())


def write_geoparquet(file: BinaryIO, rows: Labelled) -> None:
    """Write a layer as Parquet in which GIS programs find its points and CRS."""
    from pyarrow import parquet

    attributes = _features(rows)
    shapes = free_name("geometry", attributes.column_names)
    column = {"encoding": "WKB", "geometry_types": [], "crs": rows.crs and rows.crs.to_json_dict()}
    geo = {"version": "1.0.0", "primary_column": shapes, "columns": {shapes: column}}
    table = attributes.append_column(shapes, [_wkb(_geometry(rows))])
    parquet.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), file)


def _features(rows: Labelled) -> Any:
    """Return the attributes and the labels as an Arrow table."""
    import pyarrow

    labels = rows.label_column()
    if isinstance(rows.table, Layer):
        attributes = rows.table.attributes
        columns, fields = [*attributes.columns, labels.to_arrow()], [*attributes.schema]
        schema = pyarrow.schema([*fields, (labels.name, pyarrow.int64())])
        return pyarrow.table(columns, schema=schema)
    columns = distinctly_named([*rows.table.with_types(), labels], any_case=True)
    frame = pl.DataFrame(list(map(_in_a_type_of_gdal, columns)))
    return frame.to_arrow(compat_level=pl.CompatLevel.oldest())


def _in_a_type_of_gdal(values: pl.Series) -> pl.Series:
    """Return a column in a type that GDAL stores without rounding it."""
    if values.dtype.is_float():
        return values.fill_nan(None)
    if values.dtype.is_integer():
        whole = values.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == values.null_count() else as_text(values)
    if values.dtype == pl.Datetime and (values.dt.nanosecond() % 10**6 == 0).all():
        return values
    return values if values.dtype in (pl.Boolean, pl.Date) else as_text(values)


def _geometry(rows: Labelled) -> np.ndarray:
    import shapely

    if isinstance(rows.table, Layer):
        return shapely.from_wkb(rows.table.geometry)
    position = rows.table.floats(rows.axes)
    points = shapely.points(position)
    points[np.isnan(position).any(axis=1)] = None
    return points


def _wkb(geometry: np.ndarray) -> Any:
    import pyarrow
    import shapely

    return pyarrow.array(shapely.to_wkb(geometry, flavor="iso"), pyarrow.binary())


def _geometry_type(geometry: np.ndarray) -> str:
    import shapely

    kinds = set(np.unique(shapely.get_type_id(geometry))) - {shapely.GeometryType.MISSING}
    if kinds <= {shapely.GeometryType.POINT} or kinds == {shapely.GeometryType.MULTIPOINT}:
        kind = "MultiPoint" if shapely.GeometryType.MULTIPOINT in kinds else "Point"
        return kind + " Z" * bool(shapely.has_z(geometry).any())
    return "Unknown"


def _nameable_in_geojson(geometry: np.ndarray, crs: Any) -> tuple[np.ndarray, Any]:
    """GeoJSON can name a CRS only by its EPSG code. Points in any other are converted."""
    import pyproj
    import shapely

    if crs is None:
        say("note: the points have no CRS, and GeoJSON's readers will take them for degrees")
        return geometry, None
    if code := crs.to_epsg():
        return geometry, pyproj.CRS.from_epsg(code)
    say("GeoJSON cannot name this CRS, so the points are written as longitude and latitude")
    has_z = shapely.has_z(geometry).any()
    moved = shapely.transform(geometry, lambda X: reprojected(X, crs), include_z=has_z)
    return moved, pyproj.CRS(WGS84)


def reprojected(position: np.ndarray, crs: Any, wanted: Any = WGS84) -> np.ndarray:
    """Convert the x and y of some rows, by default to longitude and latitude. Any z stays."""
    import pyproj

    convert = pyproj.Transformer.from_crs(crs, wanted, always_xy=True).transform
    return np.column_stack([*convert(position[:, 0], position[:, 1]), position[:, 2:]])
