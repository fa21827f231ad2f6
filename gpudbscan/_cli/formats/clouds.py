"""Point clouds that are an array of records: PLY, PCD and KITTI's scans."""

import re
from typing import Any, BinaryIO, cast

import numpy as np

from gpudbscan._api.reading.mixed_columns import integers_hold
from gpudbscan._metrics.contract import is_large

from .labelled import Labelled
from .source import Source, check_claim
from .table import Table, to_series

#: LZF, which compresses PCD, packs at most this many points into a byte.
_MOST_PCD_POINTS_A_BYTE = 8


class Cloud(Table):
    """Points with the fields x, y and z among others."""

    def __init__(self, records: np.ndarray, names: list[str]) -> None:
        super().__init__([to_series(records[name]) for name in names], names)
        self.axes = [k for axis in "xyz" for k in self.named_as(axis)]


class _Mesh(Cloud):
    """The vertices of a PLY file, whose faces and comments are kept for writing it back."""

    def __init__(self, ply: Any) -> None:
        vertices = ply["vertex"].data
        super().__init__(vertices, list(vertices.dtype.names))
        self.ply = ply


def read_ply(source: Source) -> Table:
    from plyfile import PlyData

    with source.parsing() as file:
        header = source.start().partition(b"end_header")[0]
        counts = re.findall(rb"[\r\n]\s*element\s+\S+\s+(\d+)", header)
        check_claim(sum(map(int, counts)), source.size)
        ply = PlyData.read(source.path if source.content is None else file)
        if "vertex" not in ply:
            raise ValueError("it has no vertices")
        return _Mesh(ply)


def read_pcd(source: Source) -> Table:
    from pypcd4 import PointCloud

    with source.parsing() as file:
        if claim := re.search(rb"\nPOINTS\s+(\d+)", source.start()):
            check_claim(int(claim[1]), source.size * _MOST_PCD_POINTS_A_BYTE)
        cloud = PointCloud.from_fileobj(cast(Any, file))
        records = np.atleast_1d(cloud.pc_data)
        check_claim(cloud.points, len(records))
        # pypcd4 gives padding a random name that starts with #.
        return Cloud(records, [name for name in cloud.fields if not name.startswith("#")])


def read_kitti(source: Source) -> Table:
    # nuScenes uses the same ending for points of five floats, and names its files *.pcd.bin.
    names = ["x", "y", "z", "intensity"] + ["ring"] * (".pcd.bin" in source.path.name.lower())
    point = np.dtype([(name, "<f4") for name in names])
    with source.parsing() as file:
        if source.size % point.itemsize:
            raise ValueError(f"its {source.size:,} bytes are not points of {len(names)} float32")
        return Cloud(np.frombuffer(file.read(), point), names)


def write_ply(file: BinaryIO, rows: Labelled) -> None:
    from plyfile import PlyData, PlyElement

    fields = {name: _storable(name, values) for name, values in rows.cloud_fields().items()}
    records = np.rec.fromarrays(fields.values(), [(name, v.dtype) for name, v in fields.items()])
    vertices = PlyElement.describe(records, "vertex")
    if isinstance(rows.table, _Mesh):
        ply = rows.table.ply
        vertices.comments = ply["vertex"].comments
        elements = [vertices if element.name == "vertex" else element for element in ply]
        PlyData(elements, ply.text, ply.byte_order, ply.comments, ply.obj_info).write(file)
    else:
        PlyData([vertices]).write(file)


def _storable(name: str, values: np.ndarray) -> np.ndarray:
    """Return values in a type that PLY has. It has no 64-bit integers."""
    if values.dtype.kind == "f" or values.itemsize <= 4:
        return values
    for dtype in np.int32, np.uint32:
        if integers_hold(values, dtype):
            return values.astype(dtype)
    if is_large(values):
        raise ValueError(
            f"the whole numbers of {name} are too long for PLY; write .las or .parquet"
        )
    return values.astype(np.float64)
