"""Many small clusters, each drawn as one mark whose area shows its size."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from gpudbscan._api.summary import Summary

from ._plane import Box
from ._style import legend_key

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
