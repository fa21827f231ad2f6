"""Pictures of a clustering and of the choice of eps. They need the `plot` extra, Matplotlib."""

from typing import Any

import numpy as np
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._api import data_frames, inputs
from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings, check_count, check_eps
from gpudbscan._api.suggest import sampled_k_distances, suggest_eps
from gpudbscan._api.sweep import check_radii, dbscan_sweep

try:
    import matplotlib as mpl
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D
    from matplotlib.ticker import MaxNLocator, PercentFormatter, SymmetricalLogLocator
except ImportError as error:
    raise ImportError('gpudbscan.plot needs Matplotlib: `pip install ".[plot]"`') from error

__all__ = ["clusters", "k_distance", "sweep"]

_MOST_IN_LEGEND = 12
#: From this many points on, markers are stored as an image even in a PDF or SVG.
_RASTER_FROM = 20_000
#: Of markers of one kind in one cell of a grid this fine, only one is drawn.
_GRID = 1024
_PROJECTION_SAMPLE = 5000


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _colours(count: int) -> np.ndarray:
    """Return a different RGB colour for each cluster, none of them grey or near black."""
    familiar = np.delete(mpl.colormaps["tab10"](np.arange(10))[:, :3], 7, axis=0)
    if count <= len(familiar):
        return familiar[:count]
    # Irrational steps never repeat, and keep consecutive clusters far apart in hue.
    steps = np.arange(count)[:, None] * (0.6180339887, 0.7548776662, 0.5698402910) % 1
    return mpl.colors.hsv_to_rgb(steps * (1, -0.5, -0.35) + (0, 0.95, 0.95))


def _in_plane(X: Any, names: list[str] | None) -> tuple[np.ndarray, list[str]]:
    """Return two coordinates for each row, and the names of the two axes."""
    count, columns = X.shape
    if columns <= 2:
        points = (X.toarray() if sparse.issparse(X) else X).astype(float)
        names = names or [f"column {k}" for k in range(columns)]
        return np.c_[points, np.arange(count)][:, :2], [*names, "row"][:2]
    from sklearn.utils.extmath import randomized_svd

    rows = np.random.default_rng(0).permutation(count)[:_PROJECTION_SAMPLE]
    sample = X[rows].astype(float)
    centre = np.asarray(sample.mean(axis=0)).ravel()
    if sparse.issparse(X):
        # Centring would fill the matrix, so the axes are sought among its leading directions.
        basis = randomized_svd(sample, 20, random_state=0)[2]
        axes = np.linalg.svd(sample @ basis.T - basis @ centre, full_matrices=False)[2] @ basis
    else:
        axes = randomized_svd(sample - centre, 2, random_state=0)[2]
    axes = np.vstack([axes[:2], np.zeros(columns)])[:2].T
    step = count if sparse.issparse(X) else (1 << 22) // columns + 1
    points = np.vstack([X[at : at + step] @ axes for at in range(0, count, step)]) - centre @ axes
    return points, [f"principal component {k} of {columns:,} columns" for k in (1, 2)]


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
        eps = eps or _fitted(model, "eps")
        min_samples = min_samples or _fitted(model, "min_samples")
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
    points, names = _in_plane(X, names)
    noise, core = labels < 0, labels >= 0
    if core_indices is not None:
        core = np.zeros_like(noise)
        core[_backends.to_host(core_indices)] = True
    numbers, sizes = np.unique(labels[~noise], return_counts=True)
    colours, ax = _colours(len(numbers)), _axes(ax)
    _scatter(ax, points, np.where(noise, -1, np.searchsorted(numbers, labels)), core, colours)

    keys = []
    if len(numbers) <= _MOST_IN_LEGEND:
        for number, size, colour in zip(numbers, sizes, colours, strict=True):
            keys.append(_key(f"{number} ({size:,})", colour))
    if core_indices is not None:
        keys += [_key("core", "grey"), _key("border", "grey", markerfacecolor="none")]
    keys.append(_key(f"noise ({noise.sum():,})", "black", markersize=3))
    ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    title = ["1 cluster" if len(numbers) == 1 else f"{len(numbers):,} clusters"]
    title += [] if eps is None else [f"eps={eps:.4g}"]
    title += [] if min_samples is None else [f"min_samples={min_samples}"]
    ax.set_title(", ".join(title))
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)
    spans = np.ptp(points, axis=0)
    if X.shape[1] > 1 and spans.max() < 20 * spans.min():
        ax.set_aspect("equal", adjustable="datalim")
    return ax


def _names(X: Any) -> list[str] | None:
    names: list[Any] = data_frames.column_names(X) if data_frames.is_frame(X) else [None]
    return names if all(isinstance(name, str) for name in names) else None


def _key(label: str, colour: Any, **style: Any) -> Line2D:
    return Line2D([], [], linestyle="", marker="o", color=colour, label=label, **style)


def k_distance(
    X: Any, k: int = 5, *, ax: Axes | None = None, eps: float | None = None, **options: Any
) -> Axes:
    """Draw the sorted distances to the k-th nearest point, and mark the suggested eps.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Of many rows, a seeded sample is drawn, with its distances to all rows.
    k : int, default=5
        It counts the point itself, like `min_samples`.
    ax : matplotlib.axes.Axes, default=None
        By default, those of a new figure.
    eps : float, default=None
        A radius to mark in place of the suggested one.
    **options
        As for `k_distances`.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    settings = Settings(**options)
    request = Request(inputs.as_matrix(X, settings), settings)
    distances = np.sort(sampled_k_distances(request, check_count(k, "k")))
    name = "suggested eps" if eps is None else "eps"
    eps = suggest_eps(X, k, **options) if eps is None else check_eps(eps)
    ax = _axes(ax)
    ax.plot(np.arange(1, len(distances) + 1) / len(distances), distances)
    ax.axhline(eps, color="C3", linestyle="--", label=f"{name} = {eps:.4g}")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="share of points that are core", ylabel=f"k-distance, k={k}")
    if ax.get_ylim()[1] > 20 * eps:  # A few far outliers would flatten the rest of the curve.
        ax.set_yscale("symlog", linthresh=2 * eps, linscale=3)
        ax.yaxis.set_major_formatter("{x:g}")
    ax.set_ylim(bottom=0)
    ax.legend(loc="upper left")
    return ax


def sweep(
    X: Any, eps_values: Any, *, min_samples: int = 5, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw the number of clusters and, on a second axis, the share of noise against eps.

    Parameters
    ----------
    X, eps_values, min_samples, **options
        As for `dbscan_sweep`.
    ax : matplotlib.axes.Axes, default=None
        By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes of the cluster counts.
    """
    radii = np.unique(check_radii(eps_values, "eps_values"))
    if not len(radii):
        raise ValueError("eps_values is empty")
    labels = dbscan_sweep(X, radii, min_samples=min_samples, **options)
    with _backends.device_of(labels):
        counts = _backends.to_host(labels.max(axis=1)) + 1
        noise = _backends.to_host((labels < 0).sum(axis=1)) / labels.shape[1]
    ax = _axes(ax)
    twin = ax.twinx()
    lines = ax.plot(radii, counts, "o-", markersize=4, label="clusters", clip_on=False)
    lines += twin.plot(radii, noise, "--", color="black", label="noise", clip_on=False)
    ax.set(xlabel="eps", ylabel="clusters", title=f"min_samples={min_samples}")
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
