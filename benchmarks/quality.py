"""Score the ways of clustering without tuning, beside PLSCAN, Genie and k-means.

Run as ``python -m benchmarks quality``, with GPUDBSCAN_DATA set. A score is the mean adjusted Rand
index over the labelled sets of shapes.npz: the best over each set's references, without the rows
that a reference calls noise. A method's own noise first goes to the nearest clustered row. The
constants of HDBSCAN("auto") were chosen on every other set by name, so the rest is shown apart.
Peers that are not installed (fast-plscan, genieclust) are left out.
"""

import argparse
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks.inputs import public_file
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
    add("--each", action="store_true", help="also print each set's score")
    add(
        "--rows",
        type=int,
        nargs="*",
        default=[300, 3000, 100_000],
        help="of data without structure",
    )
    add("--tries", type=int, default=20, help="for each kind of such data")


def main(options: argparse.Namespace) -> int:
    data = np.load(public_file("shapes.npz"))
    names = sorted(key.removesuffix(".X") for key in data if key.endswith(".X"))
    print(
        "| Method | All sets | Tuned on | The rest | All, noise unassigned |\n" + "|---" * 5 + "|"
    )
    for title, (method, module) in METHODS.items():
        if find_spec(module):
            found = np.array([scores(method, data[f"{n}.X"], data[f"{n}.y"]) for n in names])
            parts = found[:, 0], found[::2, 0], found[1::2, 0], found[:, 1]
            print(f"| {title} | {' | '.join(f'{part.mean():.3f}' for part in parts)} |", flush=True)
            if options.each:
                print(
                    *(f"{n} {score:.2f}" for n, score in zip(names, parts[0], strict=True)),
                    sep=", ",
                )
    print(
        "\n| Rows | Columns | One Gaussian: one cluster in | A uniform box |\n" + "|---" * 4 + "|"
    )
    for rows in options.rows:
        for columns in 2, 3, 5, 10:
            draws = "normal", "uniform"
            shares = (share_of_one_cluster(draw, rows, columns, options.tries) for draw in draws)
            print(
                f"| {rows:,} | {columns} | {' | '.join(f'{s:.0%}' for s in shares)} |", flush=True
            )
    return 0
