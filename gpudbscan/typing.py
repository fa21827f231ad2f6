"""The types of gpudbscan's arguments, for annotating code that passes them on.

The options that the public functions share are named here once, and `DBSCAN` describes them.
"""

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike

__all__ = [
    "Algorithm",
    "BackendName",
    "Border",
    "ColumnLike",
    "DBSCANOptions",
    "LabelsLike",
    "MatrixLike",
    "MetricLike",
    "Numbering",
    "Radius",
    "SearchOptions",
    "TimeSpan",
]


class Shaped(Protocol):
    """An array, sparse matrix, series or data frame of any library, on the host or a GPU."""

    @property
    def shape(self) -> object: ...


class LazyFrame(Protocol):
    """A data frame that is yet to be computed, such as one of Polars."""

    def collect(self) -> object: ...


class Fitted(Protocol):
    """A fitted estimator, or a pipeline that ends in one."""

    @property
    def fit(self) -> Callable[..., object]: ...


#: Points in rows, or a matrix of their distances.
MatrixLike: TypeAlias = ArrayLike | Shaped | LazyFrame
#: A value for each row: weights, labels, groups or times.
ColumnLike: TypeAlias = ArrayLike | Shaped | list[Any] | tuple[Any, ...]
#: Labels, or a model that has them.
LabelsLike: TypeAlias = ColumnLike | Fitted
#: A number, or under `metric="latlon"` also a length such as "50m".
Radius: TypeAlias = float | np.floating | np.integer | str
#: A number, a duration, or a text such as "30min".
TimeSpan: TypeAlias = float | np.number | str | timedelta | np.timedelta64
Seed: TypeAlias = int | np.random.RandomState | None

#: Those listed have kernels, and are there for an editor to offer. Any of scikit-learn's is taken.
MetricLike: TypeAlias = (
    Literal["euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "seuclidean"]
    | Literal["mahalanobis", "cosine", "correlation", "haversine", "latlon", "hamming", "jaccard"]
    | Literal["precomputed"]
    | str
    | Callable[..., float]
)
Algorithm: TypeAlias = Literal["auto", "ball_tree", "kd_tree", "brute"]
BackendName: TypeAlias = Literal["auto", "numpy", "cupy"]
Border: TypeAlias = Literal["first", "last", "nearest", "noise"]
Numbering: TypeAlias = Literal["row", "size"]


class MetricOptions(TypedDict, total=False):
    """The options that say how far apart two rows are."""

    metric: MetricLike
    metric_params: Mapping[str, object] | None
    p: float | None
    boxsize: ArrayLike | None
    algorithm: Algorithm
    leaf_size: int


class RunOptions(TypedDict, total=False):
    """The options that say where and how the work is done. They never change a result."""

    backend: BackendName
    n_jobs: int | None
    memory_limit: int | str | None
    progress: bool


class SearchOptions(MetricOptions, RunOptions, total=False):
    """The options of a function that measures distances, but runs no DBSCAN."""


class DBSCANOptions(SearchOptions, total=False):
    """The options of a function that runs DBSCAN."""

    border: Border
    min_cluster_size: float | None
    max_cluster_size: float | None
    numbering: Numbering
    time_eps: TimeSpan | None
