"""The types of gpudbscan's arguments, for annotating code that passes them on."""

from ._api.types import (
    Algorithm,
    BackendName,
    Border,
    ColumnLike,
    DBSCANOptions,
    LabelsLike,
    MatrixLike,
    MetricLike,
    Numbering,
    Radius,
    SearchOptions,
    TimeSpan,
)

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
