"""Reading a table from a file of any kind."""

from argparse import Namespace
from collections.abc import Collection

from . import arrays, clouds, geojson, las, layers, parquet, sheets
from .delimited import read_delimited
from .layout import Layout
from .source import Source
from .table import Table

#: The endings of the files that are taken from a folder. Each may be followed by ".gz".
ENDINGS = {
    *(".csv", ".tsv", ".tab", ".txt", ".dat", ".xyz", ".parquet", ".npy", ".npz", ".arff"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    *(".las", ".laz", ".ply", ".pcd", ".bin", ".geojson", ".gpkg", ".shp"),
}


def read_table(
    source: Source, args: Namespace, as_written: Collection[str] | None = (), prose: bool = False
) -> Table:
    """Read a table. Of a text table, the columns `as_written` stay text; None stands for all."""
    match source.kind:
        case "text":
            return read_delimited(Layout(source, args, prose), as_written)
        case "spreadsheet":
            return sheets.read_sheet(source, args, prose)
        case "npy" | "npz":
            return arrays.read_numpy(source, args.part)
        case "Parquet":
            return parquet.read_parquet(source, as_written is None, as_layer=not prose)
        case "ARFF":
            return arrays.read_arff(source)
        case "LAS":
            return las.read_las(source)
        case "PLY":
            return clouds.read_ply(source)
        case "PCD":
            return clouds.read_pcd(source)
        case "KITTI":
            return clouds.read_kitti(source)
        case "GeoJSON":
            return geojson.read_geojson(source)
        case "GeoPackage" | "shapefile":
            return layers.read_layer(source, args.part)
    raise ValueError(f"{source.path} is compressed twice; unpack it first")
