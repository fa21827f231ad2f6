"""The picture of a clustering."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpudbscan import _backends
from gpudbscan._api import data_frames, inputs

from ._plane import in_plane
from ._style import axes_or_new, cluster_colours, legend_key

_IN_TITLE = "eps", "min_samples", "min_cluster_size"
_MOST_IN_LEGEND = 12
#: From this many points on, markers are stored as an image even in a PDF or SVG.
_RASTER_FROM = 20_000
#: Of markers of one kind in one cell of a grid this fine, only one is drawn.
_GRID = 1024


def _visible(points: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Drop the rows whose marker another of the same cluster would cover."""
    if len(rows) < _RASTER_FROM:
        return rows
    low, high = np.quantile(points[rows[:: len(rows) // 10_000]], (0.01, 0.99), axis=0)
    cells = np.floor((points[rows] - low) / np.where(high > low, high - low, 1) * _GRID)
    inside = ((cells >= 0) & (cells <= _GRID)).all(axis=1)
    keys = (labels[rows] * (_GRID + 1.0) + cells[:, 0]) * (_GRID + 1) + cells[:, 1]
    return np.r_[rows[inside][np.unique(keys[inside], return_index=True)[1]], rows[~inside]]


def _scatter(
    ax: Axes, points: np.ndarray, labels: np.ndarray, core: np.ndarray, colours: np.ndarray
) -> None:
    """Draw noise, cores, then borders. A label is a row of `colours`, or -1."""
    (x, y), noise = points.T, labels < 0
    area = float(np.clip(30_000 / len(labels), 1, 30))
    speck = float(np.clip(15_000 / len(labels), 0.1, 15))
    common: dict[str, Any] = {"rasterized": len(labels) >= _RASTER_FROM}
    rows = _visible(points, labels, np.flatnonzero(noise))
    ax.scatter(x[rows], y[rows], speck, "black", linewidths=0, label="noise", **common)
    for kind, members in ("core", core & ~noise), ("border", ~core & ~noise):
        rows = _visible(points, labels, np.flatnonzero(members))
        colour = colours[labels[rows]]
        style: dict[str, Any] = {"facecolors": colour, "linewidths": 0}
        if kind == "border":
            style = {"facecolors": "none", "edgecolors": colour, "linewidths": 0.18 * area**0.5}
        ax.scatter(x[rows], y[rows], area, label=kind, **style, **common)


def _fitted(model: Any, name: str) -> Any:
    """Return the value that an estimator chose for a parameter, or else was given."""
    return getattr(model, f"{name}_", getattr(model, name, None))


def _title(count: int, model: Any, given: dict[str, Any]) -> str:
    parts = ["1 cluster" if count == 1 else f"{count:,} clusters"]
    for name in _IN_TITLE:
        if (value := given.get(name) or _fitted(model, name)) is not None:
            parts.append(f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}")
    return ", ".join(parts)


def clusters(
    X: Any,
    model_or_labels: Any,
    *,
    ax: Axes | None = None,
    core_indices: Any = None,
    eps: float | None = None,
    min_samples: int | None = None,
) -> Axes:
    """Draw each cluster in its own colour, with cores as discs, borders as rings, noise in black.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        More than two columns are projected on their first two principal components.
    model_or_labels : fitted estimator or array-like of shape (n_samples,)
    ax : matplotlib.axes.Axes, default=None
        By default, those of a new figure.
    core_indices, eps, min_samples : default=None
        The core rows, and the parameters for the title. An estimator brings its own. Without
        core rows, all clustered points are drawn alike.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    model = labels = model_or_labels
    if hasattr(model, "fit"):
        if not hasattr(model, "labels_"):
            raise ValueError(f"This {type(model).__name__} is not fitted yet; call fit first")
        labels = model.labels_
        if core_indices is None:
            core_indices = getattr(model, "core_sample_indices_", None)
    names = _names(X)
    X, labels = inputs.read_matrix(X, "round")[0], np.asarray(_backends.to_host(labels))
    X = X.get() if _backends.on_device(X) else X
    if labels.shape != X.shape[:1] or labels.dtype.kind not in "iu":
        raise ValueError(
            f"labels must be one integer for each of the {X.shape[0]:,} rows of X; "
            f"got {labels.dtype} of shape {labels.shape}"
        )
    if not np.isfinite(inputs.stored_values(X)).all():
        raise ValueError("Input X contains NaN or infinity.")
    points, names = in_plane(X, names)
    noise, core = labels < 0, labels >= 0
    if core_indices is not None:
        core = np.zeros_like(noise)
        core[_backends.to_host(core_indices)] = True
    numbers, sizes = np.unique(labels[~noise], return_counts=True)
    colours, ax = cluster_colours(len(numbers)), axes_or_new(ax)
    _scatter(ax, points, np.where(noise, -1, np.searchsorted(numbers, labels)), core, colours)

    keys = []
    if len(numbers) <= _MOST_IN_LEGEND:
        for number, size, colour in zip(numbers, sizes, colours, strict=True):
            keys.append(legend_key(f"{number} ({size:,})", colour))
    if core_indices is not None:
        keys += [legend_key("core", "grey"), legend_key("border", "grey", markerfacecolor="none")]
    keys.append(legend_key(f"noise ({noise.sum():,})", "black", markersize=3))
    ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    ax.set_title(_title(len(numbers), model, {"eps": eps, "min_samples": min_samples}))
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)
    spans = np.ptp(points, axis=0)
    if X.shape[1] > 1 and spans.max() < 20 * spans.min():
        ax.set_aspect("equal", adjustable="datalim")
    return ax


def _names(X: Any) -> list[str] | None:
    names: list[Any] = data_frames.column_names(X) if data_frames.is_frame(X) else [None]
    return names if all(isinstance(name, str) for name in names) else None
