"""Point clouds that are an array of records: PLY, PCD and KITTI's scans."""

import io
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import polars as pl

from gpudbscan._api.reading.mixed_columns import integers_hold
from gpudbscan._metrics.contract import is_large

from .source import Source, check_claim
from .table import Table, Writer, check_width
from .values import distinctly_named, free_name, from_numpy

if TYPE_CHECKING:
    from plyfile import PlyData

COLOURS = ("red", "green", "blue")
#: LZF, which compresses PCD, packs at most this many points into a byte.
_MOST_PCD_POINTS_A_BYTE = 8
_PCD_DEFAULTS = (b"SIZE", b"4"), (b"TYPE", b"F"), (b"COUNT", b"1")
#: The numbers of floats that a point of a .bin file may have instead of the usual one.
_OTHER_WIDTHS = range(3, 17)


class _Cloud(Table):
    """Points with the fields x, y and z among others."""

    def __init__(self, fields: dict[str, np.ndarray], ply: "PlyData | None" = None) -> None:
        """From a PLY file, the faces and comments are kept for writing it back."""
        super().__init__(list(map(from_numpy, fields.values())), list(fields))
        self.axes, self.ply = [k for axis in "xyz" for k in self.named_as(axis)], ply


def read_ply(source: Source, file: BinaryIO) -> Table:
    from plyfile import PlyData

    header = b"".join(re.findall(rb"(?s)^.*?[\r\n]end_header[ \t]*", source.start()))
    counts = re.findall(rb"element[ \t]++\S++[ \t]++(\d++)\s*?[\r\n]", header or source.start())
    check_claim(sum(map(int, counts)), source.size)
    # plyfile takes only ASCII, and no space after the first line or the last.
    text = header.decode("ascii", "backslashreplace").rstrip(" \t")
    if (tidied := re.sub(r"^ply[ \t]+", "ply", text).encode()) != header:
        source.content = tidied + file.read()[len(header) :]
    ply = PlyData.read(source.path if source.content is None else source.open())
    if "vertex" not in ply:
        raise ValueError("it has no vertices")
    return _Cloud({name: ply["vertex"][name] for name in ply["vertex"].data.dtype.names}, ply)


def read_pcd(source: Source, file: BinaryIO) -> Table:
    from pypcd4 import PointCloud

    cloud = PointCloud.from_fileobj(io.BufferedReader(io.BytesIO(_standard_pcd(file, source))))
    check_claim(cloud.points, len(records := np.atleast_1d(cloud.pc_data)))
    fields: dict[str, np.ndarray] = {}
    for name in records.dtype.names or ():
        if name in ("rgb", "rgba") and records[name].itemsize == 4:  # Even a float is four bytes.
            blue, green, red, alpha = records[name].copy().view(np.uint8).reshape(-1, 4).T
            parts = {"red": red, "green": green, "blue": blue}
            parts |= {"alpha": alpha} if name == "rgba" else {}
            fields |= {free_name(part, cloud.fields): values for part, values in parts.items()}
        elif not name.startswith("#"):  # pypcd4 gives padding a random name that starts with #.
            fields[name] = records[name]
    return _Cloud(fields)


def _standard_pcd(file: BinaryIO, source: Source) -> bytes:
    """Respell a file in version 0.7, with single spaces, which is all that pypcd4 takes."""
    header: dict[bytes, list[bytes]] = {}
    while b"DATA" not in header:
        if not (line := file.readline()):
            raise ValueError("it is cut short")
        key, *words = line.split() or [b"#"]
        header[key.upper().replace(b"COLUMNS", b"FIELDS")] = words
    fields, storage = header[b"FIELDS"], header[b"DATA"][0].lower()
    sides = header.get(b"POINTS") or header[b"WIDTH"] + header.get(b"HEIGHT", [])
    points = math.prod(map(int, sides))
    check_claim(points, source.size * _MOST_PCD_POINTS_A_BYTE)
    check_width(sum(map(int, header.get(b"COUNT", []))))
    lines = [b" ".join([b"FIELDS", *fields]), b"WIDTH %d" % points, b"POINTS %d" % points]
    data = [b" ".join(row.split()) for row in file] if storage == b"ascii" else [file.read()]
    described = {key: header.get(key, [usual] * len(fields)) for key, usual in _PCD_DEFAULTS}
    for k, name in enumerate(fields):
        if storage == b"ascii" and name in (b"rgb", b"rgba"):
            # Some versions of PCL declare a float, but write its four bytes as a whole number.
            at = sum(map(int, described[b"COUNT"][:k]))
            if all(cell.isdigit() for row in data for cell in row.split()[at : at + 1]):
                described[b"TYPE"][k] = b"U"
    lines += [b" ".join([key, *words]).upper() for key, words in described.items()]
    return b"\n".join([*lines, b"DATA " + storage, *data])


def read_kitti(source: Source, file: BinaryIO) -> Table:
    # nuScenes uses the same ending for points of five floats, and names its files *.pcd.bin.
    usual = ["x", "y", "z", "intensity"] + ["ring"] * (".pcd.bin" in source.path.name.lower())
    width = source.args.bin_width or len(usual)
    check_width(width)
    advice = "give the number of float32 values in a point with --bin-width"
    if source.size % (4 * width):
        raise ValueError(f"its {source.size:,} bytes are not points of {width} floats; {advice}")
    floats = np.frombuffer(file.read(), "<f4")
    if not source.args.bin_width and _has_rival(floats, width):
        raise ValueError(f"its points may not have the usual {width} floats; {advice}")
    others = [*"xyz", *(f"column_{k + 1}" for k in range(3, width))]
    names = usual if width == len(usual) else others
    return _Cloud(dict(zip(names, floats.reshape(-1, width).T, strict=False)))


def _has_rival(floats: np.ndarray, usual: int) -> bool:
    """Tell whether the values suggest another number of floats in a point.

    A wrong width mixes the fields, so that its columns spread more widely than the true ones.
    """
    with np.errstate(invalid="ignore"):  # Other bytes than floats may be signalling NaNs.
        sample = np.nan_to_num(floats[:100_000].astype(np.float64), posinf=0, neginf=0)

    def spread(width: int) -> float:
        columns = sample[: len(sample) // width * width].reshape(-1, width)
        return np.log(columns.var(axis=0, ddof=1) + (sample.var() or 1) / 1000).mean()

    has_reflectance = ((sample[3::usual] >= 0) & (sample[3::usual] <= 1)).all()
    for width in _OTHER_WIDTHS:
        if len(floats) % width or len(floats) < 3 * max(width, usual):
            continue
        chance = 3 * width / len(sample)  # In a small sample, spreads differ without a cause.
        # Without KITTI's reflectance, the usual width must beat all but its own multiples.
        must_win = width % usual and not has_reflectance
        if spread(usual) - spread(width) > (-0.05 - chance if must_win else 0.3 + chance):
            return True
    return False


def cloud_fields(table: Table) -> dict[str, np.ndarray]:
    """Return x, y, z and the other columns, for a format that has only numbers and plain names."""
    position = [table.numbers(k) for k in table.axes]
    position += [pl.zeros(table.height, eager=True)] * (3 - len(position))
    columns = [values.alias(axis) for axis, values in zip("xyz", position, strict=True)]
    columns += [table.typed(k) for k in range(len(table.names)) if k not in table.axes]
    columns = [values.alias(re.sub(r"[^!-~]+", "_", values.name)) for values in columns]
    return {values.name: _numbers(values) for values in distinctly_named(columns)}


def _numbers(values: pl.Series) -> np.ndarray:
    values = values.cast(pl.UInt8) if values.dtype == pl.Boolean else values
    if values.dtype == pl.String and not len(values):  # A header without rows gives no types.
        return np.empty(0)
    if not (values.dtype.is_float() or values.dtype.is_integer()):
        raise ValueError(
            f"a point cloud holds only numbers, but column {values.name} holds {values.dtype}; "
            "write .parquet or .gpkg"
        )
    has_gaps = values.has_nulls() and values.dtype.is_integer()  # NumPy makes floats of these.
    if has_gaps and is_large(values.drop_nulls().to_numpy()):
        raise ValueError(
            f"column {values.name} has missing values among whole numbers too long for a float, "
            "which a point cloud cannot hold; write .parquet or .gpkg"
        )
    return values.to_numpy()


def with_usual_names(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Rename colours such as diffuse_red to red, and normals such as normal_x or NormalX to nx."""
    usual = [re.sub(r"^diffuse_|(?<=^n)ormal_?(?=[xyz]$)", "", name.lower()) for name in fields]
    known = {*COLOURS, "nx", "ny", "nz"}
    names = [
        new if new in known and usual.count(new) == 1 else old
        for old, new in zip(fields, usual, strict=True)
    ]
    return dict(zip(names, fields.values(), strict=True))


def colours_in_16_bits(fields: dict[str, np.ndarray]) -> np.ndarray | None:
    """Return a row each of red, green and blue, from bytes, 16 bits or fractions of 1, or None."""
    if not fields.keys() >= {*COLOURS}:
        return None
    colours = np.array([fields[name] for name in COLOURS])
    if not ((colours >= 0) & (colours < 2**16)).all():
        return None
    if colours.dtype.kind == "f" and (colours <= 1).all():
        return np.round(colours * 65535.0).astype(np.uint16)
    if (colours % 1).any():
        return None
    return colours.astype(np.uint16) * np.uint16(256 if (colours < 256).all() else 1)


def result_fields(results: list[pl.Series]) -> dict[str, np.ndarray]:
    """Return the results in four bytes each, as clouds hold them."""
    return {v.name: v.to_numpy().astype("<f4" if v.dtype.is_float() else "<i4") for v in results}


def ply_writer(table: Table, target: Path) -> Writer:
    from plyfile import PlyData, PlyElement

    ply, fields = table.ply if isinstance(table, _Cloud) else None, cloud_fields(table)
    if ply is not None and table.height < ply["vertex"].count:
        _fit_to_fewer_vertices(ply, table.height)
    if ply is None:
        fields = with_usual_names(fields)
        # Viewers expect a byte for each colour. LAS multiplies it by 256, or by 257.
        colours = colours_in_16_bits(fields)
        if colours is not None and not ((colours % 256).any() and (colours % 257).any()):
            fields |= dict(zip(COLOURS, (colours >> 8).astype(np.uint8), strict=True))
    fields = {name: _storable(name, values) for name, values in fields.items()}

    def write(file: BinaryIO, results: list[pl.Series]) -> None:
        columns = fields | {free_name(k, fields): v for k, v in result_fields(results).items()}
        records = np.rec.fromarrays(columns.values(), [(k, v.dtype) for k, v in columns.items()])
        vertices = PlyElement.describe(records, "vertex")
        if ply is None:
            PlyData([vertices]).write(file)
            return
        vertices.comments = ply["vertex"].comments
        elements = [vertices if element.name == "vertex" else element for element in ply]
        PlyData(elements, ply.text, ply.byte_order, ply.comments, ply.obj_info).write(file)

    return write


def _fit_to_fewer_vertices(ply: "PlyData", count: int) -> None:
    """Correct what the other elements say of the vertices, or refuse those that join them."""
    for element in ply:
        names = element.data.dtype.names or ()
        if element.name != "vertex" and element.count and any("vertex" in k for k in names):
            raise ValueError(
                f"each {element.name} of the mesh needs its vertices; leave out --drop, "
                "or write just the points as .las or .parquet"
            )
        if {"viewportx", "viewporty"} <= {*names}:  # PCL keeps a cloud's width and height here.
            is_size = element["viewportx"] * element["viewporty"] == ply["vertex"].count
            element["viewportx"][is_size], element["viewporty"][is_size] = count, 1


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
