"""Reading a table from a file of any kind."""

from argparse import Namespace
from collections.abc import Collection

from . import arff, arrays, clouds, gdal, geojson, json_records, las, parquet, sheets
from .source import Source
from .table import Table
from .text_tables.layout import Layout
from .text_tables.parsing import read_text_table

#: The endings of the files that are taken from a folder. Each may be followed by ".gz".
INPUT_ENDINGS = {
    *(".csv", ".tsv", ".tab", ".txt", ".dat", ".xyz", ".parquet", ".npy", ".npz", ".arff"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".jsonl", ".ndjson"),
    *(".las", ".laz", ".ply", ".pcd", ".bin", ".geojson", ".gpkg", ".shp"),
}


def read_table(
    source: Source, args: Namespace, text_columns: Collection[str] | None = (), prose: bool = False
) -> Table:
    """Read a table, which with `prose` holds documents rather than points.

    The `text_columns` of a text table keep their spelling. None means that the rows will be written
    back, so all columns keep theirs, and a Parquet file keeps its metadata.
    """
    match source.kind:
        case "text":
            return read_text_table(Layout(source, args, prose), text_columns)
        case "spreadsheet":
            return sheets.read_sheet(source, args, prose)
        case "npy" | "npz":
            return arrays.read_numpy(source, args.part)
        case "Parquet":
            return parquet.read_parquet(source, text_columns is None, as_layer=not prose)
        case "ARFF":
            return arff.read_arff(source)
        case "JSON":
            values = json_records.json_values(source)
            read = geojson.read_geojson if geojson.is_geojson(values[0]) else json_records.read_json
            return read(source, values)
        case "LAS":
            return las.read_las(source)
        case "PLY":
            return clouds.read_ply(source)
        case "PCD":
            return clouds.read_pcd(source)
        case "KITTI":
            return clouds.read_kitti(source)
        case "GeoPackage" | "shapefile":
            return gdal.read_layer(source, args.part)
        case "gzip" | "bzip2" | "xz" | "Zstandard":
            raise ValueError(f"{source.path} is compressed with {source.kind}; unpack it first")
    raise ValueError(f"cannot read the {source.kind} file {source.path}; save it as Parquet or CSV")
