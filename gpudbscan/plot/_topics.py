"""A picture of the topics of a corpus."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gpudbscan._api.reading.labels import last_step
from gpudbscan._api.settings import check_count

from ._style import axes_or_new, cluster_colours

if TYPE_CHECKING:
    from gpudbscan._text import TextClusterer

_LABEL_CHARACTERS = 48


def topics(
    model: "TextClusterer", *, most: int = 20, first_label: int = 0, ax: Axes | None = None
) -> Axes:
    """Draw a bar for each of the largest topics, named by its distinctive terms.

    Parameters
    ----------
    model : TextClusterer
        A fitted one.
    most : int, default=20
        The most topics to draw. The title counts the documents that are left out.
    first_label : int, default=0
        The number to show for label 0.
    ax : matplotlib.axes.Axes, default=None
        By default, those of a new figure that is tall enough.
    """
    model = last_step(model)
    if not hasattr(model, "topics_"):
        raise ValueError(f"model must be a fitted TextClusterer, not {model!r:.80}")
    table, sizes = model.topics_, model.topics_["size"]
    shown = np.argsort(-sizes, kind="stable")[: check_count(most, "most")]
    if ax is None:
        ax = axes_or_new(None)
        ax.figure.set(figwidth=8, figheight=1.2 + 0.25 * max(len(shown), 4))
    bars = ax.barh(range(len(shown)), sizes[shown], color=cluster_colours(len(sizes))[shown])
    ax.bar_label(bars, fmt="{:,.0f}", padding=3)
    names = [f"{topic + first_label}: {_shortened(table['name'][topic])}" for topic in shown]
    # Terms are the user's text, in which dollar signs start no formula.
    ax.set_yticks(range(len(shown)), names, parse_math=False, usetex=False)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.margins(x=0.12)
    ax.set(xlabel="documents", ylim=(max(len(shown), 1) - 0.4, -0.6))
    ax.set_title(_title(sizes, shown, len(model.labels_)))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _shortened(name: str) -> str:
    return name if len(name) <= _LABEL_CHARACTERS else name[: _LABEL_CHARACTERS - 1] + "…"


def _title(sizes: np.ndarray, shown: np.ndarray, documents: int) -> str:
    title = f"{len(sizes):,} topic{'s' * (len(sizes) != 1)}"
    if len(shown) < len(sizes):
        title = f"The largest {len(shown):,} of {title}"
    left_out = documents - sizes[shown].sum()
    return f"{title} ({left_out:,} of {documents:,} documents not shown)" if left_out else title
