"""What all pictures share: their axes, the colours of clusters, and the texts of a legend."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

#: A legend lists the clusters only if there are at most this many.
_MOST_KEYS = 12


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def cluster_colours(count: int) -> np.ndarray:
    """Return a different RGB colour for each cluster, none of them grey or near black."""
    familiar = np.delete(mpl.colormaps["tab10"](np.arange(10))[:, :3], 7, axis=0)  # 7 is grey.
    if count <= len(familiar):
        return familiar[:count]
    # Irrational steps never repeat, and keep consecutive clusters far apart in hue.
    steps = np.arange(count)[:, None] * (0.6180339887, 0.7548776662, 0.5698402910) % 1
    return mpl.colors.hsv_to_rgb(steps * (1, -0.5, -0.35) + (0, 0.95, 0.95))


def format_metres(metres: float) -> str:
    return f"{metres:.4g} m" if metres < 1000 else f"{metres / 1000:.5g} km"


def legend_key(label: str, colour: ColorType, **style: Any) -> Line2D:
    return Line2D([], [], linestyle="", marker="o", color=colour, label=label, **style)


def cluster_keys(labels: np.ndarray, sizes: np.ndarray, colours: np.ndarray) -> list[Line2D]:
    """Return a key with the size of each cluster, or none if they are too many."""
    if len(labels) > _MOST_KEYS:
        return []
    each = zip(labels, sizes, colours, strict=True)
    return [legend_key(f"{label} ({size:,})", colour) for label, size, colour in each]
