"""Score and time TextClusterer beside UMAP with HDBSCAN, EVoC and k-means.

Run as ``python -m benchmarks topics``, with GPUDBSCAN_DATA set. Each corpus is encoded once by
all-MiniLM-L6-v2, which needs the `embeddings` extra, and its array is kept in ``--cache``. Peers
that are not installed are left out. Scores are normalised mutual information with the published
classes, as the mean over seeds, each with its own shuffle of the rows. Times are warm.
"""

import argparse
import csv
import gzip
import time
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score, pairwise_distances_argmin
from sklearn.preprocessing import normalize

from benchmarks.inputs import public_file
from gpudbscan import TextClusterer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PUBLIC = ("stackoverflow", "banking77", "clinc150")
#: Above 4,096 rows, UMAP takes the approximate search that the timed runs need compiled.
WARM_UP_ROWS = 4200

#: Takes embeddings or strings, a seed and the number of classes, and returns labels.
Method = Callable[[np.ndarray, int, int], np.ndarray]


def ours(E: np.ndarray, seed: int, classes: int) -> np.ndarray:
    return TextClusterer(backend="numpy", random_state=seed).fit_predict(embeddings=E)


def words(texts: np.ndarray, seed: int, classes: int) -> np.ndarray:
    return TextClusterer(backend="numpy", random_state=seed).fit_predict(texts)


def umap_hdbscan(E: np.ndarray, seed: int, classes: int) -> np.ndarray:
    """BERTopic's defaults. It gets no seed, which would hold it to one thread."""
    from hdbscan import HDBSCAN
    from umap import UMAP

    layout = UMAP(n_neighbors=15, n_components=5, min_dist=0, metric="cosine").fit_transform(E)
    return HDBSCAN(min_cluster_size=10).fit_predict(layout)


def evoc(E: np.ndarray, seed: int, classes: int) -> np.ndarray:
    from evoc import EVoC

    return EVoC().fit_predict(E)


def k_means(E: np.ndarray, seed: int, classes: int) -> np.ndarray:
    return KMeans(classes, random_state=seed).fit_predict(E)


#: Each method, and the modules that it needs.
METHODS: dict[str, tuple[Method, list[str]]] = {
    "gpudbscan": (ours, []),
    "gpudbscan-words": (words, []),
    "umap-hdbscan": (umap_hdbscan, ["umap", "hdbscan"]),
    "evoc": (evoc, ["evoc"]),
    "k-means": (k_means, []),
}


def read_corpus(name: str) -> tuple[list[str], np.ndarray]:
    """Return the texts and classes of a public corpus, or of a CSV file of `text,label`."""
    if name == "stackoverflow":
        classes = np.loadtxt(public_file("stackoverflow_labels.txt"))
        titles = public_file("stackoverflow_titles.txt").read_text("utf-8").split("\n")
        return titles[: len(classes)], classes
    path = public_file(f"{name}.csv.gz") if name in PUBLIC else Path(name)
    opener: Any = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], np.array([row["label"] for row in rows])


def encoded(name: str, texts: list[str], cache: Path) -> np.ndarray:
    path = cache / f"{Path(name).name.split('.')[0]}.npy"
    if not path.exists():
        from sentence_transformers import SentenceTransformer

        cache.mkdir(parents=True, exist_ok=True)
        np.save(path, SentenceTransformer(MODEL).encode(texts, show_progress_bar=True))
    return normalize(np.load(path))


def without_noise(labels: np.ndarray, E: np.ndarray) -> np.ndarray:
    """Give each noise row the label of the nearest clustered one."""
    noise, filled = labels < 0, labels.copy()
    if noise.any() and not noise.all():
        filled[noise] = labels[~noise][pairwise_distances_argmin(E[noise], E[~noise])]
    return filled


def measure(method: Method, X: np.ndarray, classes: np.ndarray, seeds: range) -> str:
    """Return the table cells of a method: clusters, two scores, and its best time."""
    runs, times = [], []
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(X))
        rows, truth = X[order], classes[order]
        start = time.perf_counter()
        labels = method(rows, seed, len(set(truth)))
        times.append(time.perf_counter() - start)
        both = labels, without_noise(labels, rows)
        runs.append([labels.max() + 1, *(normalized_mutual_info_score(truth, x) for x in both)])
    clusters, score, filled = np.mean(runs, axis=0)
    return f"{clusters:.0f} | {score:.3f} | {filled:.3f} | {min(times):.2f}"


def many_embeddings(E: np.ndarray, classes: np.ndarray, count: int) -> str:
    """Cluster many distinct rows, each an embedding with noise of a third of its length."""
    random = np.random.default_rng(0)
    chosen = random.integers(len(E), size=count)
    rows = random.standard_normal((count, E.shape[1]), np.float32)
    rows /= 3 * E.shape[1] ** 0.5
    rows += E[chosen]
    return measure(ours, rows, classes[chosen], range(1))


def many_strings(texts: list[str], classes: np.ndarray, count: int) -> str:
    """Cluster many distinct strings by their words, each a text with three words of another."""
    chosen, others = np.random.default_rng(0).integers(len(texts), size=(2, count))
    pairs = zip(chosen, others, strict=True)
    rows = [" ".join([texts[own], *texts[other].split()[:3]]) for own, other in pairs]
    return measure(words, np.array(rows, object), classes[chosen], range(1))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--corpora", nargs="+", default=PUBLIC, help="public names, or CSV files of text,label")
    add("--methods", nargs="+", default=list(METHODS), choices=list(METHODS))
    add("--seeds", type=int, default=3, help="runs of gpudbscan and k-means; other peers run once")
    add("--scale", type=int, default=500_000, help="rows made from the first corpus; 0 for none")
    add("--cache", type=Path, default=Path.home() / ".cache" / "gpudbscan-embeddings")


def main(options: argparse.Namespace) -> int:
    warnings.simplefilter("ignore", FutureWarning)

    cache = options.cache
    installed = [name for name in options.methods if all(map(find_spec, METHODS[name][1]))]
    print("| Corpus | Method | Clusters | NMI | NMI, noise assigned | Seconds |")
    print("|---" * 6 + "|")
    for number, corpus in enumerate(options.corpora):
        texts, classes = read_corpus(corpus)
        for name in installed:
            method, modules = METHODS[name]
            X = np.array(texts, object) if method is words else encoded(corpus, texts, cache)
            if number == 0:
                method(X[:: max(len(X) // WARM_UP_ROWS, 1)].copy(), 0, 2)
            cells = measure(method, X, classes, range(1 if modules else options.seeds))
            print(f"| {Path(corpus).name} | {name} | {cells} |", flush=True)
        if number == 0 and options.scale:
            cells = many_embeddings(encoded(corpus, texts, cache), classes, options.scale)
            print(f"| {options.scale:,} noisy copies | gpudbscan | {cells} |", flush=True)
            cells = many_strings(texts, classes, options.scale)
            print(f"| {options.scale:,} longer strings | gpudbscan-words | {cells} |", flush=True)
    return 0
