"""Time summaries, size limits, latlon, times and matching beside the code that a user would write.

Each row also times a plain fit, which a summary should take at most half of, a fit with times at
most twice, and deduplicating embeddings 1.5 times. Some rows have no code by hand.
"""

import argparse
import functools
import io
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, spatial
from sklearn import cluster

import gpudbscan
import gpudbscan.plot
from benchmarks import inputs
from benchmarks.inputs import EARTH_RADIUS_METRES
from benchmarks.measure import best_time
from benchmarks.report import table_head
from benchmarks.run import select

Call = Callable[[], Any]


class Row(NamedTuple):
    """Our call, the user's own code for it, a plain fit, and a test that the first two agree."""

    ours: Call
    by_hand: Call | None
    fit: Call
    agree: Callable[[Any, Any], bool] = np.array_equal


def labels_of(X: Any, eps: Any, **options: Any) -> np.ndarray:
    return gpudbscan.dbscan(X, eps, **options)[1]


def table_by_hand(X: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """The pandas code for a summary. It knows of neither spheres nor periodic walls."""
    rows = pd.DataFrame(X[labels >= 0], index=np.flatnonzero(labels >= 0), dtype=float)
    groups = rows.groupby(labels[labels >= 0])
    table = pd.concat([groups.mean(), groups.min(), groups.max()], axis=1, ignore_index=True)
    distances = ((rows - groups.transform("mean")) ** 2).sum(axis=1).groupby(labels[labels >= 0])
    return table.assign(size=groups.size(), radius=distances.max() ** 0.5, row=distances.idxmin())


def same_sizes(ours: Any, theirs: Any) -> bool:
    return np.array_equal(ours.size, theirs["size"])


def summary(X: np.ndarray, eps: float, min_samples: int, **metric: Any) -> Row:
    fit = functools.partial(labels_of, X, eps, min_samples=min_samples, **metric)
    labels = fit()
    ours = functools.partial(gpudbscan.summarize, X, labels, **metric)
    return Row(ours, lambda: table_by_hand(X, labels), fit, same_sizes)


def batch_summary(sets: int, rows: int) -> Row:
    frames = list(inputs.point_sets(sets, rows))
    labels = gpudbscan.dbscan_batch(frames, 0.7)
    return Row(
        lambda: gpudbscan.summarize(frames, labels),
        lambda: list(map(table_by_hand, frames, labels)),
        lambda: gpudbscan.dbscan_batch(frames, 0.7),
        lambda ours, theirs: all(map(same_sizes, ours, theirs)),
    )


def sparse_summary() -> Row:
    X = inputs.documents(30_000)
    fit = functools.partial(labels_of, X, 0.25, metric="cosine")
    labels = fit()

    def by_hand() -> dict[str, Any]:
        members = [X[labels == label] for label in range(labels.max() + 1)]
        centres = [np.asarray(rows.mean(axis=0)).ravel() for rows in members]
        return {
            "size": [rows.shape[0] for rows in members],
            "boxes": [(rows.min(axis=0), rows.max(axis=0)) for rows in members],
            "rows": [(rows @ c).argmax() for rows, c in zip(members, centres, strict=True)],
        }

    return Row(lambda: gpudbscan.summarize(X, labels, metric="cosine"), by_hand, fit, same_sizes)


def on_dask(X: np.ndarray, times: Any = None, **options: Any) -> np.ndarray:
    import dask.array as da

    from gpudbscan.dask import dbscan

    rows = len(X) // 4
    return dbscan(da.from_array(X, (rows, -1)), part_rows=rows, times=times, **options)[1].compute()


def dask_summary(count: int) -> Row:
    import dask.array as da

    X = inputs.uniform(count, 2)
    labels = labels_of(X, 1.3)
    chunked = da.from_array(X, (count // 4, -1)), da.from_array(labels, count // 4)
    ours, fit = lambda: gpudbscan.summarize(*chunked), lambda: on_dask(X, eps=1.3)
    return Row(ours, lambda: table_by_hand(X, labels), fit, same_sizes)


def outlines() -> Row:
    X = pickups()
    fit = functools.partial(labels_of, X, 50, min_samples=20, metric="latlon")
    labels = fit()

    def by_hand() -> list[Any]:
        groups = pd.DataFrame(X[labels >= 0]).groupby(labels[labels >= 0])
        hulls = [spatial.ConvexHull(rows, qhull_options="QJ") for _, rows in groups]
        return [table_by_hand(X, labels), hulls]

    return Row(
        lambda: gpudbscan.summarize(X, labels, metric="latlon").__geo_interface__,
        by_hand,
        fit,
        lambda ours, theirs: len(ours["features"]) == len(theirs[1]),
    )


def limits_by_hand(labels: np.ndarray) -> np.ndarray:
    sizes = pd.Series(labels[labels >= 0]).value_counts().sort_index()
    kept = sizes[sizes >= 10].sort_values(ascending=False, kind="stable")
    numbers = pd.Series(np.arange(len(kept)), kept.index)
    return pd.Series(labels).map(numbers).fillna(-1).to_numpy(int)


def limits(call: Callable[..., Any]) -> Row:
    """Friends-of-friends through some entry point, whose result is one or more rows of labels."""
    fit = functools.partial(call, min_samples=1)
    return Row(
        lambda: np.atleast_2d(fit(min_cluster_size=10, numbering="size")),
        lambda: [limits_by_hand(labels) for labels in np.atleast_2d(fit())],
        fit,
    )


def latlon(X: np.ndarray) -> Row:
    options: dict[str, Any] = {"min_samples": 20, "metric": "haversine"}
    radians, angle = np.radians(X), 50 / EARTH_RADIUS_METRES
    return Row(
        lambda: labels_of(X, "50m", min_samples=20, metric="latlon"),
        lambda: labels_of(np.radians(X), angle, **options),
        lambda: labels_of(radians, angle, **options),
    )


def two_radii_by_hand(X: np.ndarray, times: np.ndarray, eps: float, window: float) -> np.ndarray:
    """SciPy finds the pairs in a box around the cylinder; scikit-learn clusters the true ones."""
    tree = spatial.KDTree(np.column_stack([X, times * (eps / window)]))
    i, j = tree.query_pairs(eps * 1.000001, p=np.inf, output_type="ndarray").T
    near = (np.linalg.norm(X[i] - X[j], axis=1) <= eps) & (np.abs(times[i] - times[j]) <= window)
    graph = sparse.coo_array((np.ones(near.sum()), (i[near], j[near])), (len(X),) * 2)
    return cluster.dbscan((graph + graph.T).tocsr(), 2, metric="precomputed")[1]


def timed(
    X: np.ndarray, eps: float, call: Callable[..., Any] = labels_of, peer: bool = True
) -> Row:
    """The last column holds the times, whose radius is eps too."""
    places, times = X[:, :-1].copy(), np.rint(X[:, -1].astype(float) * 1000).astype(np.int64)
    return Row(
        lambda: call(places, eps=eps, times=times, time_eps=int(eps * 1000)),
        (lambda: two_radii_by_hand(places, times, eps, int(eps * 1000))) if peer else None,
        lambda: call(X, eps=eps),
    )


def timed_pickups() -> Row:
    """The public file has no times, so the pickups are spread evenly over a month."""
    X = pickups()
    seconds = np.random.default_rng(0).integers(30 * 86_400, size=len(X))
    dates = np.datetime64("2014-04-01", "ns") + seconds * 10**9
    metres = np.radians(X - X.mean(axis=0)) * EARTH_RADIUS_METRES * [1, np.cos(np.radians(40.75))]
    scaled = np.column_stack([metres, seconds * (100 / 1800)])
    return Row(
        lambda: labels_of(X, "100m", metric="latlon", times=dates, time_eps="30min"),
        None,
        lambda: labels_of(scaled, 100),
    )


def timed_predict(count: int) -> Row:
    X = inputs.uniform(count, 3)
    places, times = X[:, :2].copy(), X[:, 2].copy()
    model, plain = (
        gpudbscan.DBSCAN(1, time_eps=1).fit(places, times=times),
        gpudbscan.DBSCAN(1).fit(X),
    )
    return Row(lambda: model.predict(places, times), None, lambda: plain.predict(X))


def in_groups(X: np.ndarray, **options: Any) -> np.ndarray:
    return gpudbscan.dbscan_batch(X, groups=X[:, 0].astype(int) // 10, **options)


def swept(X: np.ndarray, eps: float, **options: Any) -> np.ndarray:
    return gpudbscan.dbscan_sweep(X, eps * np.array([0.8, 0.9, 1]), **options)


def matching_by_hand(previous: np.ndarray, current: np.ndarray) -> np.ndarray:
    pairs = pd.DataFrame({"old": previous, "new": current[: len(previous)]})
    overlaps = pairs[(pairs >= 0).all(axis=1)].groupby(["old", "new"]).size()
    numbers, used = {-1: -1}, set()
    for old, new in overlaps.sort_values(ascending=False, kind="stable").index:
        if new not in numbers and old not in used:
            numbers[new] = old
            used.add(old)
    others = [new for new in range(current.max() + 1) if new not in numbers]
    numbers |= {new: k for k, new in enumerate(others, previous.max() + 1)}
    return pd.Series(current).map(numbers).to_numpy()


def matching(count: int) -> Row:
    X = inputs.uniform(count, 2)
    both = labels_of(X[: count * 9 // 10], 1.1), labels_of(X, 1.1)
    return Row(
        lambda: gpudbscan.match_labels(*both),
        lambda: matching_by_hand(*both),
        lambda: labels_of(X, 1.1),
    )


def near_duplicates(X: np.ndarray, eps: float, **metric: Any) -> Row:
    ours = functools.partial(gpudbscan.deduplicate, X, eps, **metric)
    return Row(ours, None, functools.partial(labels_of, X, eps, **metric))


def group_keys(convert: Callable[[pd.Series], pd.Series]) -> Row:
    X, days = inputs.uniform(564_516, 2), np.random.default_rng(0).integers(30, size=564_516)
    keys = convert(pd.Series(pd.to_datetime(days, unit="D")))
    return Row(
        lambda: gpudbscan.dbscan_batch(X, 7, groups=keys),
        lambda: gpudbscan.dbscan_batch(X, 7, groups=keys.factorize()[0]),
        lambda: gpudbscan.dbscan_batch(X, 7, groups=days),
    )


def after_fit(X: np.ndarray, eps: float, call: Callable[[np.ndarray, np.ndarray], Any]) -> Row:
    labels = labels_of(X, eps)
    return Row(lambda: call(X, labels), None, lambda: labels_of(X, eps))


def save_picture(X: np.ndarray, labels: np.ndarray) -> None:
    from matplotlib.figure import Figure

    figure = Figure()
    gpudbscan.plot.clusters(X, labels, ax=figure.subplots())
    figure.savefig(io.BytesIO(), format="png")


def pickups() -> np.ndarray:
    return np.load(inputs.public_file("uber_pickups.npz"))["X"].astype(np.float64)


def _on(call: Callable[..., Any], *arguments: Any, **options: Any) -> Row:
    return limits(functools.partial(call, *arguments, **options))


MILLION = 10**6
ROWS: dict[str, Callable[[], Row]] = {
    "summary-small": lambda: summary(inputs.uniform(1000, 2), 1.1, 5),
    "summary-blobs-2d": lambda: summary(inputs.blobs(2 * MILLION, 2, box=50), 0.2, 10),
    "summary-uniform-2d": lambda: summary(inputs.uniform(MILLION, 2), 1.1, 5),
    "summary-lidar": lambda: summary(inputs.lidar(), 0.5, 10),
    "summary-gps": lambda: summary(pickups(), 50, 20, metric="latlon"),
    "summary-halos": lambda: summary(inputs.uniform(MILLION, 3), 0.6, 1, boxsize=100),
    "summary-embeddings": lambda: summary(
        inputs.unit_vectors(20_000, 128), 0.3, 5, metric="cosine"
    ),
    "summary-batch": lambda: batch_summary(200, 1000),
    "summary-sparse": sparse_summary,
    "summary-dask": lambda: dask_summary(MILLION),
    "outlines-gps": outlines,
    "limits-small": lambda: _on(labels_of, inputs.uniform(1000, 3), 0.7),
    "limits-fit": lambda: _on(labels_of, inputs.uniform(2 * MILLION, 3), 0.6),
    "limits-batch": lambda: _on(gpudbscan.dbscan_batch, inputs.point_sets(200, 1000), 0.6),
    "limits-sweep": lambda: _on(swept, inputs.uniform(200_000, 3), 0.7),
    "limits-dask": lambda: _on(on_dask, inputs.uniform(400_000, 3), eps=0.6),
    "latlon-small": lambda: latlon(pickups()[:1000]),
    "latlon-gps": lambda: latlon(pickups()),
    "time-small": lambda: timed(inputs.uniform(1000, 3), 1),
    "time-uniform-2d": lambda: timed(inputs.uniform(200_000, 3), 1),
    "time-uniform-3d": lambda: timed(inputs.uniform(100_000, 4), 0.9),
    "time-blobs-2d": lambda: timed(inputs.blobs(MILLION, 3), 0.3, peer=False),
    "time-blobs-16d": lambda: timed(inputs.blobs(50_000, 17), 3, peer=False),
    "time-blobs-128d": lambda: timed(inputs.blobs(20_000, 129), 13, peer=False),
    "time-gps": timed_pickups,
    "time-batch": lambda: timed(inputs.uniform(500_000, 3), 1, in_groups, peer=False),
    "time-sweep": lambda: timed(inputs.uniform(200_000, 3), 1, swept, peer=False),
    "time-predict": lambda: timed_predict(200_000),
    "time-dask": lambda: timed(inputs.uniform(400_000, 3), 1, on_dask, peer=False),
    "match-small": lambda: matching(1000),
    "match-large": lambda: matching(MILLION),
    "deduplicate-embeddings": lambda: near_duplicates(inputs.embeddings(), 0.05, metric="cosine"),
    "deduplicate-lidar": lambda: near_duplicates(inputs.lidar(), 0.2),
    "deduplicate-line": lambda: near_duplicates(np.arange(float(MILLION))[:, None], 10),
    "groups-zoned": lambda: group_keys(lambda days: days.dt.tz_localize("America/New_York")),
    "groups-periods": lambda: group_keys(lambda days: days.dt.to_period("D")),
    "suggest_eps": lambda: after_fit(
        inputs.long_tails(MILLION, 2), 0.1, lambda X, _: gpudbscan.suggest_eps(X, 5)
    ),
    "dbcv": lambda: after_fit(inputs.long_tails(30_000, 2), 0.3, gpudbscan.dbcv),
    "plot-clustered": lambda: after_fit(inputs.long_tails(MILLION, 2), 0.1, save_picture),
    "plot-uniform": lambda: after_fit(inputs.uniform(MILLION, 2), 1.3, save_picture),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", default=["*"], help="rows, or patterns like 'time-*'")
    parser.add_argument("--no-peers", action="store_true", help="leave out the code by hand")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not quiet")


def main(options: argparse.Namespace) -> int:
    chosen = select(options.only, list(ROWS))
    clock = time.process_time if options.cpu_time else time.perf_counter
    print(table_head("Row", "Ours, ms", "By hand, ms", "Speed-up", "Plain fit, ms", "Ours / fit"))
    for name, make in ROWS.items():
        if name not in chosen:
            continue
        try:
            row = make()
        except (FileNotFoundError, ImportError) as error:
            print(f"| {name} | skipped: {error} |")
            continue
        (ours, answer), fit, peer = best_time(row.ours, clock), best_time(row.fit, clock)[0], " | "
        if row.by_hand is not None and not options.no_peers:
            theirs, expected = best_time(row.by_hand, clock)
            if not row.agree(answer, expected):
                raise SystemExit(f"{name}: the answers differ")
            peer = f"{theirs * 1e3:,.1f} | {theirs / ours:.1f}×"
        print(
            f"| {name} | {ours * 1e3:,.1f} | {peer} | {fit * 1e3:,.1f} | {ours / fit:.2f} |",
            flush=True,
        )
    return 0
