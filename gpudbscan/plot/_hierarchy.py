"""The condensed tree of a fitted `HDBSCAN`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ticker import LogLocator
from sklearn.utils.validation import check_is_fitted

from gpudbscan import _backends
from gpudbscan._algorithm.hierarchy.condensed import Clusters, Stages, condense
from gpudbscan._algorithm.hierarchy.selection import sole_labels
from gpudbscan._api.hierarchy.hdbscan import HDBSCAN
from gpudbscan._api.reading.labels import last_step, rows_by_cluster

from ._style import axes_or_new, cluster_colours, cluster_keys

_GREY = (0.75, 0.75, 0.75)
#: A branch narrows in at most so many steps.
_MOST_STAGES = 200
#: The gap between two branches takes this share of the narrower one.
_GAP_SHARE = 0.25


def hierarchy(model: HDBSCAN, *, ax: Axes | None = None) -> Axes:
    """Draw the clusters from the first split down, with the chosen ones in their colours.

    Each branch is as wide as the number of its rows. Going down, it narrows as it sheds rows, and
    ends where it splits or gets too small. The colours are those of `clusters`.

    Parameters
    ----------
    model : HDBSCAN
        A fitted one.
    ax : matplotlib.axes.Axes, default=None
        By default, those of a new figure.
    """
    model = last_step(model)
    if not isinstance(model, HDBSCAN):
        raise TypeError(f"model must be a fitted gpudbscan.HDBSCAN, not {type(model).__name__}")
    check_is_fitted(model, "labels_")
    fitted, row_labels = model._tree, _backends.to_host(model._predictor.labels)
    with _backends.device_of(model._predictor.labels):
        dendrogram = fitted.dendrogram(model.n_jobs)
        tree = condense(dendrogram, model._choice.min_cluster_size)
        clusters, stages = tree.clusters, Stages(*map(_backends.to_host, tree.stages(dendrogram)))

    members = row_labels >= 0
    row_branches = _backends.to_host(tree.row_cluster)[members]
    branch_labels = sole_labels(clusters, row_branches, row_labels[members])
    sizes = np.bincount(row_labels[members])
    colours = np.vstack([cluster_colours(len(sizes)), _GREY])
    branch_colours = colours[branch_labels]

    # Radii of 0 and infinity are drawn at the ends of the logarithmic axis.
    usable = stages.radius[(stages.radius > 0) & (stages.radius < np.inf)]
    if len(clusters.parent) > 1:  # Above the first split there is only the root, shedding outliers.
        usable = usable[usable <= clusters.death[-1]]
    low, high = (usable.min(), usable.max()) if len(usable) else (1.0, 1.0)
    margin = max((high / low) ** 0.05, 1.02)
    low, high = low / margin, high * margin
    middles, births = _middles(clusters), np.clip(clusters.birth, low, high)
    outlines = [
        _outline(middle, birth, np.clip(stages.radius[own], low, high), stages.mass[own])
        for middle, birth, own in zip(middles, births, rows_by_cluster(stages.cluster), strict=True)
    ]
    links = np.stack([middles, births, middles[clusters.parent], births], axis=1).reshape(-1, 2, 2)

    ax = axes_or_new(ax)
    ax.add_collection(LineCollection(list(links[:-1]), colors="0.4", linewidths=0.6, zorder=0))
    ax.add_collection(PolyCollection(outlines, color=branch_colours, linewidths=0.6))
    ax.set(yscale="log", ylim=(low, high), xticks=[], ylabel="eps", xlabel="width: rows")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    ax.autoscale_view(scaley=False)
    ax.set_title(f"{len(sizes):,} chosen of {len(branch_labels):,} clusters in the hierarchy")
    if keys := cluster_keys(np.arange(len(sizes)), sizes, colours[:-1]):
        ax.legend(handles=keys, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def _middles(clusters: Clusters) -> np.ndarray:
    """Return the middle of each branch, with the children of a cluster side by side beneath it."""
    parents = clusters.parent[:-1].tolist()
    siblings = clusters.last_mass[clusters.parent] - clusters.mass
    margins = _GAP_SHARE * np.minimum(clusters.mass, siblings)
    # A branch needs room for itself, and for all the branches below it.
    below, beside, middles = np.zeros((3, len(siblings)))
    for cluster, parent in enumerate(parents):
        room = max(clusters.mass[cluster], below[cluster]) + margins[cluster]
        beside[cluster] = below[parent] + room / 2
        below[parent] += room
    for cluster, parent in reversed(list(enumerate(parents))):
        middles[cluster] = middles[parent] + below[parent] / 2 - beside[cluster]
    return middles


def _outline(middle: float, birth: float, radii: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Return the corners of a branch that has these masses at these rising radii."""
    by_mass = np.searchsorted(masses, np.linspace(masses[0], masses[-1], _MOST_STAGES))
    kept = np.unique(np.r_[np.minimum(by_mass, len(masses) - 1), len(masses) - 1])
    heights = np.repeat(np.r_[radii[kept], birth], 2)[1:-1]
    halves = np.repeat(masses[kept], 2) / 2
    return np.c_[np.r_[middle + halves, middle - halves[::-1]], np.r_[heights, heights[::-1]]]
