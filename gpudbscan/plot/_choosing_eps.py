"""Pictures that help to choose eps."""

from typing import Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter, SymmetricalLogLocator

from gpudbscan import _backends
from gpudbscan._api.choosing_eps import sampled_k_distances, suggest_eps
from gpudbscan._api.entry_point import entry_point
from gpudbscan._api.fit import check_radii, dbscan_sweep
from gpudbscan._api.request import open_request
from gpudbscan._api.settings import ALL_OPTIONS, SEARCH_OPTIONS, Settings, check_count, read_options
from gpudbscan.typing import ColumnLike, DBSCANOptions, MatrixLike, Radius, SearchOptions

from ._style import axes_or_new, format_metres


def _unit(settings: Settings) -> str:
    return " in metres" if settings.metric == "latlon" else ""


@entry_point
def k_distance(
    X: MatrixLike,
    k: int = 5,
    *,
    ax: Axes | None = None,
    eps: Radius | None = None,
    **options: Unpack[SearchOptions],
) -> Axes:
    """Draw the sorted distances to the k-th nearest point, and mark the suggested eps.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Of many rows, a seeded sample is drawn, with its distances to all rows.
    k : int, default=5
        Which nearest point to measure to, counting the point itself as the first.
    ax : matplotlib.axes.Axes, default=None
        By default, those of a new figure.
    eps : float, default=None
        A radius to mark in place of the suggested one.
    """
    settings = read_options("k_distance", options, SEARCH_OPTIONS)
    distances = np.sort(sampled_k_distances(open_request(X, settings), check_count(k, "k")))
    name = "suggested eps" if eps is None else "eps"
    eps = suggest_eps(X, k, **options) if eps is None else settings.read_eps(eps)
    ax = axes_or_new(ax)
    ax.plot(np.arange(1, len(distances) + 1) / len(distances), distances)
    value = format_metres(eps) if settings.metric == "latlon" else f"{eps:.4g}"
    ax.axhline(eps, color="C3", linestyle="--", label=f"{name} = {value}")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="share of points that are core", ylabel=f"k-distance{_unit(settings)}, k={k}")
    if ax.get_ylim()[1] > 20 * eps:  # A few far outliers would flatten the rest of the curve.
        ax.set_yscale("symlog", linthresh=2 * eps, linscale=3)
        ax.yaxis.set_major_formatter("{x:g}")
    ax.set_ylim(bottom=0)
    ax.legend(loc="upper left")
    return ax


@entry_point
def sweep(
    X: MatrixLike,
    eps_values: ColumnLike,
    *,
    min_samples: int = 5,
    sample_weight: ColumnLike | None = None,
    times: ColumnLike | None = None,
    ax: Axes | None = None,
    **options: Unpack[DBSCANOptions],
) -> Axes:
    """Draw the number of clusters and, on a second axis, the share of noise against eps.

    Parameters
    ----------
    eps_values : array-like of shape (n_radii,)
        Radii, in any order. With `metric="latlon"` each is in metres, or a length such as "50m".
    ax : matplotlib.axes.Axes, default=None
        By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes of the cluster counts.
    """
    settings = read_options("sweep", options, ALL_OPTIONS)
    radii = np.unique(check_radii(eps_values, "eps_values", settings))
    if not len(radii):
        raise ValueError("eps_values is empty")
    labels = dbscan_sweep(
        X, radii, min_samples=min_samples, sample_weight=sample_weight, times=times, **options
    )
    counts = _backends.to_host(labels.max(axis=1)) + 1
    noise = _backends.to_host((labels < 0).sum(axis=1)) / labels.shape[1]
    ax = axes_or_new(ax)
    twin = ax.twinx()
    lines = ax.plot(radii, counts, "o-", markersize=4, label="clusters", clip_on=False)
    lines += twin.plot(radii, noise, "--", color="black", label="noise", clip_on=False)
    ax.set(xlabel=f"eps{_unit(settings)}", ylabel="clusters", title=f"min_samples={min_samples}")
    if radii[-1] > 50 * radii[0]:
        ax.set_xscale("log")
    if counts.max() > 30:
        ax.set_yscale("symlog", linthresh=1, linscale=0.3)
        ax.yaxis.set_major_locator(SymmetricalLogLocator(None, (1, 2, 5), 1, 10))
        ax.yaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_ylim(0, 1.2 * max(counts.max(), 1))
    twin.set(ylabel="share of noise", ylim=(0, 1))
    twin.yaxis.set_major_formatter(PercentFormatter(1))
    twin.legend(handles=lines, loc="upper right")
    return ax
