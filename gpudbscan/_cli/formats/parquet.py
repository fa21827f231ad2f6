"""Parquet and GeoParquet, through PyArrow. Polars would lose pandas' index and the CRS."""

import json
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl
import pyarrow.parquet

from .source import Source
from .table import Layer, Table, Writer, check_width
from .values import distinctly_named, free_name, from_arrow, to_points

#: The CRS of a GeoParquet file that names none.
_DEFAULT_CRS = "OGC:CRS84"


def read_parquet(source: Source, file: BinaryIO) -> Table:
    """Read a table. GeoParquet that holds only points is a layer."""
    try:
        arrow = pyarrow.parquet.ParquetFile(file).read()
    except pyarrow.ArrowNotImplementedError:  # Only Polars reads its own 128-bit integers.
        file.seek(0)
        return _frame(pl.read_parquet(file).get_columns())
    geo = (arrow.schema.metadata or {}).get(b"geo")
    layer = _layer(arrow, json.loads(geo)) if geo and not source.prose else None
    table = layer or _frame(from_arrow(arrow))
    table.parquet = arrow if source.whole_rows else None
    return table


def _frame(stored: list[pl.Series]) -> Table:
    """Return a table where a column of equally long lists, such as embeddings, counts as many."""
    columns: list[pl.Series] = []
    for values in stored:
        if values.dtype == pl.List and (lengths := values.list.len().drop_nulls()).n_unique() == 1:
            values = values.list.to_array(lengths[0]) if lengths[0] else values
        size = values.dtype.size if isinstance(values.dtype, pl.Array) else 0
        check_width(len(columns) + size)
        columns += [values.arr.get(k).alias(f"{values.name}[{k}]") for k in range(size)] or [values]
    table = Table(columns, [values.name for values in columns])
    table.stored = stored
    return table


def _layer(arrow: pyarrow.Table, geo: dict) -> Table | None:
    import shapely

    name = geo["primary_column"]
    described, attributes = geo["columns"][name], from_arrow(arrow.drop_columns(name))
    (geometry,) = from_arrow(arrow.select([name]))
    encoding = described["encoding"]
    if encoding == "multipoint" and (geometry.list.len() <= 1).all():
        geometry, encoding = geometry.list.first(), "point"
    if encoding == "WKB":
        shapes = shapely.from_wkb(np.array(geometry.to_list(), object))
    elif encoding == "point":  # GeoArrow's, with a field for each axis and for m.
        fields = geometry.struct.unnest()
        shapes = to_points(fields.drop("m", strict=False).to_numpy())
        attributes = distinctly_named([*attributes, *fields.select(pl.col("^m$"))])
    else:
        return None
    is_points = (shapely.get_num_coordinates(shapes) <= 1).all()
    return Layer(attributes, shapes, described.get("crs", _DEFAULT_CRS)) if is_points else None


def parquet_writer(table: Table, target: Path) -> Writer:
    """Write the rows with their labels. A layer becomes GeoParquet."""
    if table.parquet is not None:
        return lambda file, results: _write_back(file, table.parquet, results)
    columns, geometry, metadata = table.with_types(), [], {}
    if table.shapes is not None:
        import shapely

        name, crs = free_name("geometry", table.names), table.crs and table.crs.to_json_dict()
        column: dict = {"encoding": "WKB", "geometry_types": [], "crs": crs}
        geo = {"version": "1.0.0", "primary_column": name, "columns": {name: column}}
        geometry = [pl.Series(name, shapely.to_wkb(table.shapes, flavor="iso").tolist(), pl.Binary)]
        metadata = {"geo": json.dumps(geo)}

    def write(file: BinaryIO, results: list[pl.Series]) -> None:
        frame = pl.DataFrame(distinctly_named([*columns, *results, *geometry]))
        frame.write_parquet(file, metadata=metadata)

    return write


def _write_back(file: BinaryIO, arrow: pyarrow.Table, results: list[pl.Series]) -> None:
    metadata = arrow.schema.metadata or {}
    for key in b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema":
        metadata.pop(key, None)  # These lists of the columns would hide the new ones.
    if b"pandas" in metadata:  # Where the names were numbers, pandas would try to make "label" one.
        metadata[b"pandas"] = json.dumps(json.loads(metadata[b"pandas"]) | {"column_indexes": []})
    if b"geo" in metadata and (geo := json.loads(metadata[b"geo"])).get("version", "") >= "2":
        # PyArrow writes the geometries as plain bytes, which only the first version allows.
        metadata[b"geo"] = json.dumps(geo | {"version": "1.1.0"})
    for values in results:
        arrow = arrow.append_column(values.name, [values.to_arrow()])
    pyarrow.parquet.write_table(arrow.replace_schema_metadata(metadata), file)
