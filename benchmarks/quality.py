"""Score the ways of clustering without tuning, beside PLSCAN, Genie and k-means.

Run as ``python -m benchmarks quality``, with GPUDBSCAN_DATA set. A score is the mean adjusted Rand
index over the labelled sets of shapes.npz: the best over each set's references, without the rows
that a reference calls noise. A method's own noise first goes to the nearest clustered row. The
constants of HDBSCAN("auto") were chosen on every other set by name, so the rest is shown apart.
Two more tables show how often data without structure gives one cluster, and what the choice costs.
Peers that are not installed (fast-plscan, genieclust) are left out.
"""

import argparse
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks import inputs
from benchmarks.measure import best_time
from benchmarks.topics import without_noise
from gpudbscan import DBSCAN, HDBSCAN, suggest_eps

#: Takes the points and the number of clusters in a reference, and returns labels.
Method = Callable[[np.ndarray, int], np.ndarray]

#: Each method, and the module that it needs.
METHODS: dict[str, tuple[Method, str]] = {
    'HDBSCAN("auto")': (lambda X, _: HDBSCAN("auto").fit_predict(X), "gpudbscan"),
    "suggest_eps, DBSCAN": (lambda X, _: DBSCAN(suggest_eps(X)).fit_predict(X), "gpudbscan"),
    "HDBSCAN()": (lambda X, _: HDBSCAN().fit_predict(X), "gpudbscan"),
    "HDBSCAN(15)": (lambda X, _: HDBSCAN(15).fit_predict(X), "gpudbscan"),
    "PLSCAN": (lambda X, _: import_module("fast_plscan").PLSCAN().fit_predict(X), "fast_plscan"),
    'HDBSCAN("auto"), told the number': (
        lambda X, count: HDBSCAN("auto", n_clusters=count).fit_predict(X),
        "gpudbscan",
    ),
    "Genie, told the number": (
        lambda X, count: import_module("genieclust").Genie(count).fit_predict(X),
        "genieclust",
    ),
    "k-means, told the number": (
        lambda X, count: KMeans(count, n_init=10, random_state=0).fit_predict(X),
        "sklearn",
    ),
}


#: The inputs on which the automatic choice is timed, and their metrics.
TIMED: dict[str, tuple[Callable[[], np.ndarray], str]] = {
    "1M x 2, in 3,025 blobs": (lambda: grid_of_blobs(1_000_000, 55), "euclidean"),
    "the KITTI scan": (inputs.lidar, "euclidean"),
    "the Uber pickups": (inputs.gps, "haversine"),
    "20,000 embeddings": (lambda: inputs.embeddings()[:20_000], "cosine"),
}


def grid_of_blobs(rows: int, side: int) -> np.ndarray:
    random = np.random.default_rng(0)
    return random.normal(8 * random.integers(side, size=(rows, 2)))


def scores(method: Method, X: np.ndarray, references: np.ndarray) -> list[float]:
    """Return the score with noise assigned, and with each noise row as a cluster of its own.

    A method that is told the number of clusters gets that of the first reference.
    """
    labels = method(X, int(references[0].max()))
    alone = np.where(labels < 0, -1 - np.arange(len(labels)), labels)
    return [
        max(adjusted_rand_score(truth[truth > 0], found[truth > 0]) for truth in references)
        for found in (without_noise(labels, X), alone)
    ]


def share_of_one_cluster(draw: str, rows: int, columns: int, tries: int) -> float:
    sample = getattr(np.random.default_rng([rows, columns]), draw)
    found = (HDBSCAN("auto").fit_predict(sample(size=(rows, columns))) for _ in range(tries))
    return float(np.mean([labels.max() == 0 for labels in found]))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", nargs="+", default=list(TABLES), choices=list(TABLES))
    add("--each", action="store_true", help="also print each set's score")
    add(
        "--rows",
        type=int,
        nargs="*",
        default=[300, 3000, 100_000],
        help="of data without structure",
    )
    add("--tries", type=int, default=20, help="for each kind of such data")


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_scores(options: argparse.Namespace) -> None:
    data = np.load(inputs.public_file("shapes.npz"))
    names = sorted(key.removesuffix(".X") for key in data if key.endswith(".X"))
    print_head("Method", "All sets", "Tuned on", "The rest", "All, noise unassigned")
    for title, (method, module) in METHODS.items():
        if find_spec(module):
            found = np.array([scores(method, data[f"{n}.X"], data[f"{n}.y"]) for n in names])
            parts = found[:, 0], found[::2, 0], found[1::2, 0], found[:, 1]
            print_row(title, *(f"{part.mean():.3f}" for part in parts))
            if options.each:
                print(dict(zip(names, parts[0].round(2).tolist(), strict=True)))


def print_no_structure(options: argparse.Namespace) -> None:
    print_head("Rows", "Columns", "One cluster, of a Gaussian", "Of a uniform box")
    for rows in options.rows:
        for columns in 2, 3, 5, 10:
            draws = "normal", "uniform"
            shares = (share_of_one_cluster(draw, rows, columns, options.tries) for draw in draws)
            print_row(f"{rows:,}", columns, *(f"{share:.0%}" for share in shares))


def print_times(options: argparse.Namespace) -> None:
    print_head("Input", "Clusters", 'HDBSCAN("auto")', "Against HDBSCAN()", "At equal min_samples")
    for title, (make, metric) in TIMED.items():
        X = make()
        seconds, model = best_time(partial(HDBSCAN("auto", metric=metric).fit, X))
        plain = (HDBSCAN(size, metric=metric) for size in (5, model.min_samples_))
        ratios = [f"{seconds / best_time(partial(each.fit, X))[0]:.1f}" for each in plain]
        print_row(title, model.labels_.max() + 1, f"{seconds:.2f} s", *ratios)


TABLES = {"scores": print_scores, "no-structure": print_no_structure, "times": print_times}


def main(options: argparse.Namespace) -> int:
    for name in options.only:
        TABLES[name](options)
    return 0
