"""Parquet and GeoParquet.

Polars reads and writes most files, but drops the metadata in which pandas keeps its index and
GeoParquet its CRS. Where that metadata is needed, the file goes through PyArrow.
"""

import json
import re
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from .labelled import Labelled
from .layers import Layer, shapes_of, to_points, to_wkb
from .source import Source
from .table import Table
from .values import free_name, from_arrow

#: In pandas' metadata, a time zone such as +05:30, which Polars cannot read.
_FIXED_OFFSET = re.compile(r'"timezone": "[-+]')
#: The CRS of a GeoParquet file that names none.
_DEFAULT_CRS = "OGC:CRS84"


class _Frame(Table):
    """A frame in which a column of equally long lists, such as embeddings, counts as many."""

    def __init__(self, whole_columns: list[pl.Series]) -> None:
        columns = [column for values in whole_columns for column in _spread(values)]
        super().__init__(columns, [values.name for values in columns])
        self.whole_columns = whole_columns

    def as_written(self) -> list[pl.Series]:
        return self.whole_columns

    with_types = as_written


def _spread(values: pl.Series) -> list[pl.Series]:
    if values.dtype == pl.List and (lengths := values.list.len().drop_nulls()).n_unique() == 1:
        values = values.list.to_array(lengths[0]) if lengths[0] else values
    if isinstance(values.dtype, pl.Array):
        return [values.arr.get(k).alias(f"{values.name}[{k}]") for k in range(values.dtype.size)]
    return [values]


def read_parquet(source: Source, whole_rows: bool = False, as_layer: bool = False) -> Table:
    """Read a table. With `as_layer`, GeoParquet that holds only points is read as a layer."""
    with source.parsing() as file:
        metadata = pl.read_parquet_metadata(file)
        file.seek(0)
        pandas = metadata.get("pandas", "")
        if not ("geo" in metadata or (pandas and whole_rows) or _FIXED_OFFSET.search(pandas)):
            return _Frame(pl.read_parquet(file).get_columns())

        import pyarrow.parquet

        arrow = pyarrow.parquet.ParquetFile(file).read()
        geo = metadata.get("geo") if as_layer else None
        layer = _layer(arrow, json.loads(geo)) if geo else None
        table = layer or _Frame(from_arrow(arrow))
        table.parquet = arrow
        return table


def _layer(arrow: Any, geo: dict[str, Any]) -> Layer | None:
    import pyproj
    import shapely

    name = geo["primary_column"]
    described = geo["columns"][name]
    if described["encoding"] == "WKB":
        shapes = shapely.from_wkb(arrow[name].to_numpy(zero_copy_only=False))
    elif described["encoding"] == "point":  # GeoArrow's, with a field for each axis.
        axes = arrow.select([name]).flatten().columns
        shapes = to_points(np.column_stack([axis.to_numpy() for axis in axes]))
    else:
        return None
    if (shapely.get_num_coordinates(shapes) > 1).any():
        return None
    crs = described.get("crs", _DEFAULT_CRS)
    return Layer(from_arrow(arrow.drop_columns(name)), shapes, crs and pyproj.CRS(crs))


def write_parquet(file: BinaryIO, rows: Labelled) -> None:
    """Write the rows with their labels. A layer becomes GeoParquet."""
    table = rows.table
    if table.parquet is None and not isinstance(table, Layer):
        pl.DataFrame(rows.attributes()).write_parquet(file)
        return

    import pyarrow.parquet

    arrow = _as_geoparquet(rows) if table.parquet is None else _appended(table.parquet, rows)
    pyarrow.parquet.write_table(arrow, file)


def _appended(arrow: Any, rows: Labelled) -> Any:
    metadata, labels = arrow.schema.metadata or {}, rows.label_column()
    if b"pandas" in metadata:  # Where the names were numbers, pandas would try to make "label" one.
        metadata[b"pandas"] = json.dumps(json.loads(metadata[b"pandas"]) | {"column_indexes": []})
    return arrow.append_column(labels.name, [labels.to_arrow()]).replace_schema_metadata(metadata)


def _as_geoparquet(rows: Labelled) -> Any:
    attributes = pl.DataFrame(rows.attributes()).to_arrow(compat_level=pl.CompatLevel.oldest())
    name, crs = free_name("geometry", attributes.column_names), rows.table.crs
    column = {"encoding": "WKB", "geometry_types": [], "crs": crs and crs.to_json_dict()}
    geo = {"version": "1.0.0", "primary_column": name, "columns": {name: column}}
    arrow = attributes.append_column(name, [to_wkb(shapes_of(rows))])
    return arrow.replace_schema_metadata({"geo": json.dumps(geo)})
