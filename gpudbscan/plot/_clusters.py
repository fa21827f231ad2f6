"""The picture of a clustering: its points, or of many small clusters one mark for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from gpudbscan import _backends
from gpudbscan._api.entry_point import entry_point
from gpudbscan._api.reading.labels import (
    as_labels,
    fitted_labels,
    fitted_value,
    last_step,
    seen_by_model,
)
from gpudbscan._api.settings import Settings
from gpudbscan._api.summary import Summary, summarize
from gpudbscan._metrics.latlon import EARTH_RADIUS
from gpudbscan.typing import ColumnLike, LabelsLike, MatrixLike, MetricLike, Radius

from ._plane import Box, closer_view, dress_axes, place_rows
from ._style import axes_or_new, cluster_colours, cluster_keys, format_metres, legend_key

_IN_TITLE = "eps", "time_eps", "min_samples", "min_cluster_size"
#: The metres in one unit of each geographic metric.
_METRES = {"latlon": 1.0, "haversine": EARTH_RADIUS}
#: From this many points on, markers are stored as an image even in a PDF or SVG.
_RASTER_FROM = 20_000
#: Of a cluster's markers in one cell of a grid, only one is then drawn. A marker is this many
#: cells wide.
_CELLS_PER_MARKER = 2
#: From this many clusters on they may be marks, and then the largest few get their numbers.
FEWEST_MARKS, _NUMBERED = 30, 10
#: As shares of the view: the radius of a small cluster, and the largest that may be among those.
_SMALL, _LARGEST = 1 / 100, 1 / 16
#: In square points: the largest mark, and all marks together.
_MOST_AREA, _MOST_TOTAL_AREA = 300, 12_000
#: In square points: the least mark that still shows around its number.
_AREA_FOR_NUMBER = 150
#: As a share of the way from the middle of the view to its edge.
_NUMBER_HEIGHT = 0.065
_RED, _BLUE = "#e4572e", "#2c7fb8"


def _visible(points: np.ndarray, labels: np.ndarray, rows: np.ndarray, grid: int) -> np.ndarray:
    """Keep one row of a cluster in each cell of a grid that has so many cells a side."""
    if len(rows) < _RASTER_FROM:
        return rows
    low, high = np.quantile(points[rows[:: len(rows) // 10_000]], (0.01, 0.99), axis=0)
    cells = np.floor((points[rows] - low) / np.where(high > low, high - low, 1) * grid)
    inside = ((cells >= 0) & (cells <= grid)).all(axis=1)
    # One number for each label and cell. Rows beyond the grid are few, and are all drawn.
    keys = (labels[rows] * (grid + 1.0) + cells[:, 0]) * (grid + 1) + cells[:, 1]
    return np.r_[rows[inside][np.unique(keys[inside], return_index=True)[1]], rows[~inside]]


def _scatter(
    ax: Axes,
    points: np.ndarray,
    labels: np.ndarray,
    core: np.ndarray,
    colours: np.ndarray,
    shade: str,
) -> None:
    """Draw noise in a `shade`, then cores, then borders. A label is a row of `colours`, or -1."""
    (x, y), noise = points.T, labels < 0
    area = float(np.clip(30_000 / len(labels), 2, 30))
    speck = float(np.clip(15_000 / len(labels), 0.1, 15))
    # Such tiny octagons look like discs, and are quicker to draw.
    common: dict[str, Any] = {"rasterized": True, "marker": "8"} if len(x) >= _RASTER_FROM else {}
    side = max(ax.bbox.size) * 72 / ax.figure.dpi  # In points, as the markers are.
    grid = int(_CELLS_PER_MARKER * side / area**0.5)
    rows = _visible(points, labels, np.flatnonzero(noise), 2 * grid)  # Its specks are smaller.
    # A crowd of noise is only a background, and must not drown the clusters.
    alpha = 0.35 if len(rows) >= _RASTER_FROM else None
    ax.scatter(x[rows], y[rows], speck, shade, alpha=alpha, linewidths=0, label="noise", **common)
    for kind, members in ("core", core & ~noise), ("border", ~core & ~noise):
        rows = _visible(points, labels, np.flatnonzero(members), grid)
        colour = colours[labels[rows]]
        style: dict[str, Any] = {"facecolors": colour, "linewidths": 0}
        if kind == "border":
            style = {"facecolors": "none", "edgecolors": colour, "linewidths": 0.18 * area**0.5}
        ax.scatter(x[rows], y[rows], area, label=kind, **style, **common)


def _in_view(points: np.ndarray, view: Box) -> np.ndarray:
    return ((points >= view[0]) & (points <= view[1])).all(axis=1)


def _title(count: int, model: object, metric: str | None, given: dict[str, Radius | None]) -> str:
    parts = ["1 cluster" if count == 1 else f"{count:,} clusters"]
    for name in _IN_TITLE:
        value = given.get(name) or fitted_value(model, name)
        if value is None or value == "auto":
            continue
        if name == "eps" and metric in _METRES:
            value = format_metres(Settings("latlon").read_eps(value) * _METRES[metric])
        parts.append(f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}")
    return ", ".join(parts)


@entry_point
def clusters(
    X: MatrixLike,
    model_or_labels: LabelsLike,
    *,
    ax: Axes | None = None,
    core_indices: ColumnLike | None = None,
    eps: Radius | None = None,
    min_samples: int | None = None,
    metric: MetricLike | None = None,
    columns: Sequence[str | int] | None = None,
    outlines: bool = False,
) -> Axes:
    """Draw each cluster in its own colour, with cores as discs, borders as rings, noise in black.

    Noise far beyond the rest is left out of view, and counted in the legend. Many clusters that
    are too small to see are each drawn as one mark instead, whose area shows its size.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Three columns are seen from above, by the first two. More are projected on their first two
        principal components.
    model_or_labels : fitted estimator or array-like of shape (n_samples,)
        The labels to draw, or the model that has them.
    ax : matplotlib.axes.Axes, default=None
        By default, those of a new figure.
    core_indices, eps, min_samples : default=None
        The core rows, and the parameters for the title. An estimator brings its own. Without
        core rows, all clustered points are drawn alike.
    metric : str, default=None
        "latlon" and "haversine" give a map in degrees, with north up. An estimator brings its own.
    columns : pair of str or int, default=None
        The names or positions of two columns to draw instead.
    outlines : bool, default=False
        Draw each cluster's convex hull too, and its points however small it is.
    """
    X, model = seen_by_model(X, model_or_labels), last_step(model_or_labels)
    metric = Settings(metric).metric if metric else fitted_value(model, "metric")
    metric = metric if isinstance(metric, str) else None
    if core_indices is None:
        core_indices = getattr(model, "core_sample_indices_", None)
    labels = _backends.to_host(as_labels(fitted_labels(model)))
    drawn = labels >= -1  # HDBSCAN gives lower labels to rows that are not finite.
    plane = place_rows(X, labels, drawn, metric, columns)
    core = labels >= 0
    if core_indices is not None:
        core = np.zeros_like(core)
        core[_backends.to_host(core_indices)] = True
    labels, core = labels[drawn], core[drawn]
    noise = labels < 0
    numbers, sizes = np.unique(labels[~noise], return_counts=True)
    places = np.where(noise, -1, np.searchsorted(numbers, labels))  # Labels may have gaps.
    colours, view = cluster_colours(len(numbers)), None
    if outlines or len(numbers) >= FEWEST_MARKS:
        box, axes = fitted_value(model, "boxsize"), plane.columns
        box = np.take(box, axes, mode="clip") if box is not None and axes else None
        found = summarize(plane.points, places, boxsize=box)  # It keeps clusters whole at a wall.
        view = view_for_marks(found) if plane.has_one_unit and not outlines else None

    ax = axes_or_new(ax)
    if view is not None:  # All points are then only a background.
        shown, shade = _in_view(plane.points, view), "darkgrey"
        _scatter(ax, plane.points[shown], np.full(shown.sum(), -1), core[shown], colours, shade)
        keys = draw_marks(ax, found, numbers, view)
    else:
        view, shade = closer_view(plane.points, noise), "black"
        _scatter(ax, plane.points, places, core, colours, shade)
        if outlines:
            hulls = PolyCollection(found.outlines(), facecolors="none", edgecolors=0.7 * colours)
            ax.add_collection(hulls).set(linewidth=0.8, label="outline")
        keys = cluster_keys(numbers, sizes, colours)
        if core_indices is not None:
            keys.append(legend_key("core", "grey"))
            keys.append(legend_key("border", "grey", markerfacecolor="none"))
    label = f"noise ({noise.sum():,})"
    if view is not None:
        label += f",\n{(~_in_view(plane.points[noise], view)).sum():,} out of view"
    keys.append(legend_key(label, shade, markersize=3))
    ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    title = _title(len(numbers), model, metric, {"eps": eps, "min_samples": min_samples})
    ax.set_title(title, wrap=True)
    dress_axes(ax, plane, view)
    return ax


def view_for_marks(found: Summary) -> Box | None:
    """Return a square around the clusters, or None if they are large enough to show their points.

    Outlying clusters are left out, if they would shrink the others to less than half of it.
    """
    lower, upper = np.quantile(found.center, (0.25, 0.75), axis=0)
    is_usual = (abs(found.center - (lower + upper) / 2) <= 2 * (upper - lower)).all(axis=1)
    usual = found.center[is_usual] if is_usual.mean() > 0.75 else found.center
    if np.ptp(found.center, axis=0).max() < 2 * np.ptp(usual, axis=0).max():
        usual = found.center
    low, high = usual.min(axis=0), usual.max(axis=0)
    side = (high - low).max()
    are_small = np.median(found.radius) < _SMALL * side and found.radius.max() < _LARGEST * side
    return (low + high) / 2 + side * np.array([[-0.56], [0.56]]) if are_small else None


def draw_marks(ax: Axes, found: Summary, numbers: np.ndarray, view: Box) -> list[Line2D]:
    """Draw a disc for each cluster, or a ring at the edge for one out of view; return the keys."""
    order = np.argsort(-found.size, kind="stable")  # Small marks go on top of large ones.
    sizes, numbers = found.size[order], numbers[order]
    middle, reach = view.mean(axis=0), np.ptp(view, axis=0) / 2
    offsets = (found.center[order] - middle) / reach
    outside = abs(offsets).max(axis=1) > 1
    offsets[outside] *= 0.92 / abs(offsets[outside]).max(axis=1, keepdims=True)
    places = middle + offsets * reach
    areas = np.maximum(sizes * min(_MOST_AREA / sizes[0], _MOST_TOTAL_AREA / sizes.sum()), 2)
    colours = np.where(np.arange(len(sizes)) < _NUMBERED, _RED, _BLUE)
    faces, edges = np.where(outside, "white", colours), np.where(outside, colours, "white")
    for layer in slice(_NUMBERED, None), slice(_NUMBERED):
        (x, y), widths = places[layer].T, np.minimum(areas[layer] ** 0.5 / 10, 1.2)
        marks = ax.scatter(x, y, c=faces[layer], s=areas[layer], linewidths=widths)
        marks.set(edgecolor=edges[layer], alpha=0.85, label="marks")

    keys, halo = [], [withStroke(linewidth=2, foreground="white")]
    placed = _apart(offsets[:_NUMBERED], areas[:_NUMBERED] < _AREA_FOR_NUMBER)
    for rank, (x, y) in enumerate(middle + placed * reach):
        text = ax.text(x, y, str(numbers[rank]))
        text.set(ha="center", va="center_baseline", size=9, weight="bold", path_effects=halo)
        key = f"{numbers[rank]} ({sizes[rank]:,})"
        keys.append(legend_key(key, _RED, markerfacecolor=faces[rank]))
    keys.append(legend_key(f"{len(sizes) - _NUMBERED:,} more, up to {sizes[_NUMBERED]:,}", _BLUE))
    if outside.any():
        keys.append(legend_key(f"{outside.sum():,} beyond the edge", "grey", fillstyle="none"))
    return keys


def _apart(offsets: np.ndarray, is_small: np.ndarray) -> np.ndarray:
    """Return a place for each number: on or beside its mark, clear of numbers and small marks."""
    steps = np.array([(0, 0), (0, 1), (0, -1), (-1.5, 0), (1.5, 0)]) * _NUMBER_HEIGHT
    placed = offsets.copy()
    for rank in range(len(placed)):
        options, taken = offsets[rank] + steps, np.vstack([placed[:rank], offsets[is_small]])
        room = abs(options[:, None] - taken).max(axis=2).min(axis=1, initial=np.inf)
        placed[rank] = options[np.minimum(room, _NUMBER_HEIGHT).round(6).argmax()]
    return placed
