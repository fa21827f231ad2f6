"""Inputs on which a DBSCAN goes wrong most easily.

Kernels compile for each dtype, metric and column count, so the cases use as few of those as they
can.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from gpudbscan._backends import Matrix


class Case(NamedTuple):
    """An input with its parameters, and its labels if they are known."""

    name: str
    X: Matrix
    eps: float
    min_samples: int
    #: Further keyword arguments of `dbscan`, `sample_weight` and `times` among them.
    options: dict[str, Any]
    #: The right labels, or None where only the reference knows them.
    expected: list[int] | None = None


def _column(values: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
    return np.array(values, dtype)[:, None]


_MAP = np.array([[5e5, 5e6], [5e5, 5e6 + 1], [5e5, 5e6 + 5]], np.float32)
_NANOSECONDS = 1700000000 * 10**9 + _column([0, 1, 100, 101], np.int64)
_DIAGONAL = np.array([[0.0, 0, 0], [1, 1, 1]])
_OUTLIER = _column([*np.arange(70) / 8, 1e30])
_BETWEEN = _column([1.75, 1.5, 1, 0, -0.9, -1.5, -1.75])
_LATE_CORE = _column([0, 10, 10.5, 11, 1, 2])
_DOCUMENTS = np.array([[0.0, 0], [0, 0], [1, 0], [2, 0]])
_STORED_ZEROS = sparse.csr_matrix(([0.0, 0.0], [1, 0], [0, 1, 2, 2]), shape=(3, 3))
_ARROW = np.array([[0.0, 1], [9, 0]])
_TWO_SOURCES = np.array([[0.0, 9, 1], [9, 0, 1], [9, 9, 0]])
_DATE_LINE = np.array([[0, 179.9999], [0, -179.9999]])
_THREE_SIZES = _column([0, 1, 10, 11, 12, 20, 30, 31, 32, 33])
_BY_SIZE = {"min_cluster_size": 2, "max_cluster_size": 3, "numbering": "size"}
_TIMED = {"time_eps": 2, "times": 2**60 + np.array([0, 2, 5, -1])}
_GRAPH, _RADIANS = {"metric": "precomputed"}, {"metric": "haversine"}

HARD_CASES = [
    Case("float32 map coordinates", _MAP, 2, 2, {}, [0, 0, -1]),
    Case("wide float32 map coordinates", np.pad(_MAP, ((0, 0), (0, 62))), 2, 2, {}, [0, 0, -1]),
    Case("large offset", 1.7e9 + _column([0, 0.1, 3, 3.1]), 0.5, 2, {}, [0, 0, 1, 1]),
    Case("integers past 2**53", _NANOSECONDS, 2, 2, {}, [0, 0, 1, 1]),
    Case("at eps", _column([0.2, 0.3]), 0.1, 2, {}, [0, 0]),
    Case("at eps on a diagonal", _DIAGONAL, math.sqrt(3), 2, {}, [0, 0]),
    Case("just past eps", _column([0.3, 0.4]), 0.1, 2, {}, [-1, -1]),
    Case("tiny eps", _column([0, 5, 10, 15]), 1e-9, 2, {}, [-1, -1, -1, -1]),
    Case("one row at 1e30", _OUTLIER, 0.125, 2, {}, [0] * 70 + [-1]),
    Case("squares that overflow", _column([0, 1e200, 3e200]), 1.5e200, 2, {}, [0, 0, -1]),
    Case("squares that vanish", _column([0, 1e-200, 3e-200]), 1.5e-200, 2, {}, [0, 0, -1]),
    Case("border between two clusters", _BETWEEN, 1, 4, {}, [0, 0, 0, 0, 1, 1, 1]),
    Case("numbering by core row", _LATE_CORE, 1, 3, {}, [1, 0, 0, 0, 1, 1]),
    Case("zero weight", _column([0, 1, 2]), 1, 3, {"sample_weight": [3, 0, 3]}, [0, 0, 0]),
    Case("negative weight", _column([0, 1]), 1.5, 6, {"sample_weight": [6, -1]}, [-1, -1]),
    Case("empty documents", _DOCUMENTS, 0.1, 2, {"metric": "cosine"}, [-1, -1, 0, 0]),
    Case("stored zeros", _STORED_ZEROS, 0.5, 2, _GRAPH, [0, 0, -1]),
    Case("directed graph", _ARROW, 1, 1, _GRAPH, [0, 0]),
    Case("directed graph, transposed", _ARROW.T, 1, 1, _GRAPH, [0, 1]),
    Case("two sources, one target", _TWO_SOURCES, 1, 1, _GRAPH, [0, 1, 0]),
    Case("the date line", np.radians(_DATE_LINE), 50 / 6371008.8, 2, _RADIANS, [0, 0]),
    Case("within both radii", _column([0, 1, 2, 2]), 1, 2, _TIMED, [0, 0, -1, -1]),
    Case("size limits", _THREE_SIZES, 1, 1, _BY_SIZE, [1, 1, 0, 0, 0, -1, -1, -1, -1, -1]),
]


def _lattice(rng: np.random.Generator, count: int, side: int, columns: int) -> np.ndarray:
    """Pick distinct sites of an integer lattice, in random order."""
    sites = rng.choice(side**columns, count, replace=False)
    return np.stack(np.unravel_index(sites, (side,) * columns), axis=1).astype(np.float64)


def _pairs_at_eps(rng: np.random.Generator, count: int, columns: int) -> np.ndarray:
    """Make lone float32 pairs, each at exactly 1 or too little past it for float32 to see."""
    centres = np.round(rng.normal(0, 4, (count, columns)) * 2**16) / 2**16
    # Sixteen steps of 1/4 have length 1; the seventeenth adds 2**-28 to the square, or nothing.
    steps = np.zeros((count, columns))
    steps[:, :16] = rng.choice([-0.25, 0.25], (count, 16))
    steps[:, 16] = rng.choice([0, 2.0**-14], count)
    return rng.permutation(np.vstack([centres, centres + rng.permuted(steps, axis=1)]).astype("f"))


def generated_cases() -> Iterator[Case]:
    """Yield larger seeded cases, full of ties and of borders that touch two clusters.

    Kernels take rows in runs of 32 or 64. No row count is a multiple of 16, so the last is partial.
    """
    rng = np.random.default_rng(0)
    plane = (_lattice(rng, 1003, 110, 2) / 2 + (5e5, 5e6)).astype(np.float32)
    for border in ("first", "last", "nearest", "noise"):
        yield Case(f"float32 lattice, border={border!r}", plane, 2.5, 8, {"border": border})
    tenths = {"sample_weight": rng.integers(-2, 12, len(plane)) / 10}
    yield Case("float32 lattice, weights in tenths", plane, 2.5, 4, tenths)
    space = _lattice(rng, 1001, 15, 3) / 10
    yield Case("lattice of tenths", space, 0.1, 3, {})
    yield Case("lattice of tenths at 1e6", space + 1e6, math.sqrt(0.02), 6, {})
    yield Case("line of tenths at 1.7e9", _lattice(rng, 777, 900, 1) / 10 + 1.7e9, 0.1, 2, {})
    # Near the density at which a lattice connects, most links are the only path between two parts.
    maze = _lattice(rng, 4999, 92, 2).astype(np.float32)
    yield Case("maze of several expansion steps", maze, 1, 2, {})
    yield Case("wide pairs at eps", _pairs_at_eps(rng, 1301, 32), 1, 2, {})
    # Rows of four words that share three are at a cosine distance of exactly 1/4.
    texts = rng.permuted(np.tile(np.arange(24) < 4, (403, 1)), axis=1)
    texts = np.repeat(texts, 3, axis=1) * rng.integers(1, 8, (403, 1)).astype(np.float32)
    yield Case("wide cosine ties", texts, 0.25, 5, {"metric": "cosine"})
    copied = sparse.csr_matrix(np.vstack([texts, texts[rng.integers(9, size=100)]]))
    yield Case("sparse cosine ties and copies", copied, 0.25, 5, {"metric": "cosine"})
    bits = np.hstack([texts[:, ::3], texts[::-1, ::3]]).clip(0, 1)
    yield Case("bits at eps", bits, 6 / 48, 3, {"metric": "hamming"})
    # Strips that are exactly eps apart, or one step more, and so dense that a fit leaves rows out.
    strips = rng.integers(0, 24, (8201, 2)) + rng.choice([0, 31, 63], (8201, 1)) * [1, 0]
    strips[:40] = rng.integers(-20, 100, (40, 2))
    yield Case("dense strips", strips.astype(np.float32), 8, 6, {})


def hierarchy_cases() -> Iterator[tuple[str, Matrix, int, np.ndarray | None, str]]:
    """Yield a name, rows or a sparse graph, `min_samples`, weights, and a method of selection."""
    rng = np.random.default_rng(0)
    sites = rng.integers(0, 5, (203, 2)) + 7.0 * rng.integers(0, 3, (203, 2))
    yield "hierarchy of a lattice with copies", sites, 6, None, "eom"
    yield "hierarchy with weights in tenths", sites, 2, rng.integers(0, 12, 203) / 10, "eom"
    clumps = rng.normal(size=(197, 2)) * rng.choice([0.1, 1], (197, 1)) + sites[:197] // 7 * 5
    yield "hierarchy of uneven clumps at 1e6", clumps + 1e6, 2, None, "eom"
    yield "leaves of uneven clumps", clumps, 14, None, "leaf"
    lengths = np.abs(sites[:, None] - sites).sum(axis=2)
    stored = (lengths <= 2) & (rng.random(lengths.shape) < 0.7)
    graph = sparse.csr_matrix((lengths[stored], np.nonzero(stored)), lengths.shape)
    yield "hierarchy of a directed graph in parts", graph, 3, None, "eom"
