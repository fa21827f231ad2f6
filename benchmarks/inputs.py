"""Seeded inputs. Public data is read from the folder that ``GPUDBSCAN_DATA`` names."""

import gzip
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

EARTH_RADIUS_METRES = 6371008.8


def uniform(n: int, d: int, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Uniform points, one per unit volume."""
    return np.random.default_rng(0).uniform(0, n ** (1 / d), (n, d)).astype(dtype)


def walks(n: int, d: int, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Balls of 100 points along ten random walks, of radius 100 to 1,000, in a domain of 1e5."""
    rng = np.random.default_rng(0)
    balls = -(-n // 100)
    walk = np.searchsorted(np.sort(rng.integers(balls, size=9)), np.arange(balls), side="right")
    radius = 100.0 * (walk[:, None] + 1)
    path = np.cumsum(normalize(rng.normal(size=(balls, d))) * radius * d / 2, axis=0)
    centres = (path + rng.uniform(0, 1e5, (10, d))[walk]) % 1e5
    ball = np.arange(n) // 100
    offsets = normalize(rng.normal(size=(n, d))) * rng.random((n, 1)) ** (1 / d)
    return (centres[ball] + radius[ball] * offsets).astype(dtype)


def blobs(
    n: int,
    d: int,
    dtype: DTypeLike = np.float32,
    *,
    centres: int = 20,
    box: float = 10.0,
    spread: Any = 1.0,
) -> np.ndarray:
    """Shuffled Gaussians with centres in ``±box``; ``spread`` is one deviation, or one for each."""
    X, _ = make_blobs(
        n, d, centers=centres, cluster_std=spread, center_box=(-box, box), random_state=0
    )
    return X.astype(dtype)


def unit_vectors(n: int, d: int, *, clusters: int = 300, decay: float = 0.0) -> np.ndarray:
    """Float32 unit vectors: Gaussian clusters of uneven size and width, and 20% background.

    The variance along the k-th axis of a random basis is ``k ** -decay``. At 0 no projection is
    better than another; a positive value imitates learned embeddings.
    """
    rng = np.random.default_rng(0)
    scale = np.arange(1, d + 1, dtype=np.float32) ** (-decay / 2)
    centres, X = (normalize(rng.standard_normal((m, d), np.float32) * scale) for m in (clusters, n))
    sizes = rng.lognormal(size=clusters)
    member = np.flatnonzero(rng.random(n) >= 0.2)
    cluster = rng.choice(clusters, member.size, p=sizes / sizes.sum())
    width = rng.uniform(0.4, 0.7, (clusters, 1)).astype(np.float32)
    X[member] = centres[cluster] + width[cluster] * X[member]
    basis, _ = np.linalg.qr(rng.standard_normal((d, d), np.float32))
    return normalize(X @ basis)


def roads(n: int) -> np.ndarray:
    """Points along thin straight lines of very uneven length, about 400 to a line."""
    rng, lines = np.random.default_rng(0), n // 400 + 5
    starts, angles = rng.uniform(0, 100, (lines, 2)), rng.uniform(0, 2 * np.pi, lines)
    spans = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.lognormal(1, 1, (lines, 1))
    line = rng.integers(lines, size=n)
    return starts[line] + spans[line] * rng.random((n, 1)) + rng.normal(0, 0.004, (n, 2))


def long_tails(n: int, d: int) -> np.ndarray:
    """Clusters whose sizes follow a power law, and whose points a Student's t distribution."""
    rng, clusters = np.random.default_rng(0), n // 2000 + 4
    sizes = rng.pareto(1.2, clusters) + 0.1
    centres = rng.choice(rng.uniform(0, 100, (clusters, d)), n, p=sizes / sizes.sum())
    return centres + 0.4 * rng.standard_t(3, (n, d))


def low_rank(n: int, d: int) -> np.ndarray:
    """Float32 rows: `long_tails` in 20 dimensions, mapped into more, with noise in all."""
    rng = np.random.default_rng(1)
    X = (long_tails(n, 20) / 30 - 1.6) @ rng.normal(size=(20, d)) + rng.normal(2, 0.3, (n, d))
    return X.astype(np.float32)


def mixed_table(n: int) -> np.ndarray:
    """Eleven independent columns: amounts, flags, counts and measurements."""
    rng = np.random.default_rng(0)
    amounts, flags = rng.lognormal(size=(n, 3)), rng.integers(2, size=(n, 4))
    return np.hstack([amounts, flags, rng.poisson(2, (n, 2)), rng.normal(size=(n, 2))])


def point_sets(sets: int, n: int, d: int = 3) -> np.ndarray:
    """Independent uniform sets in ``[0, 8)``, of shape ``(sets, n, d)``."""
    return np.random.default_rng(0).uniform(0, 8, (sets, n, d))


def bits(n: int, d: int) -> np.ndarray:
    """Boolean rows: 20 patterns with a tenth of the bits flipped."""
    rng = np.random.default_rng(0)
    return (rng.random((20, d)) < 0.5)[rng.integers(20, size=n)] ^ (rng.random((n, d)) < 0.1)


def variants(n: int, chances: np.ndarray, redrawn: float, family: int = 10) -> np.ndarray:
    """Boolean rows whose bits are set with these chances, in families of about ``family`` rows.

    In each row, the share ``redrawn`` of its family's bits is drawn anew.
    """
    rng, d = np.random.default_rng(0), len(chances)
    X = (rng.random((-(-n // family), d), np.float32) < chances)[
        rng.integers(-(-n // family), size=n)
    ]
    rows, columns = rng.integers((n, d), size=(int(n * d * redrawn), 2)).T
    X[rows, columns] = rng.random(len(rows)) < chances[columns]
    return X


def hashes(n: int, d: int = 64) -> np.ndarray:
    """Hashes of near duplicates, as bits: two of one family differ in about 3% of them."""
    return variants(n, np.full(d, 0.5), 0.03)


def fingerprints(n: int, d: int = 2048) -> np.ndarray:
    """Rows like circular fingerprints of molecules: about 60 set bits, some of them common."""
    chances = np.minimum(8 / np.arange(1, d + 1) ** 0.95, 0.6)
    return variants(n, np.random.default_rng(0).permutation(chances), 0.1)


def codes(n: int, d: int = 8, values: int = 20, skewed: bool = False) -> np.ndarray:
    """Independent category codes, which are uniform or follow a Zipf law."""
    rng = np.random.default_rng(0)
    return (
        np.minimum(rng.zipf(1.8, (n, d)), values) if skewed else rng.integers(values, size=(n, d))
    )


def as_sparse(make: Callable[[], np.ndarray]) -> sparse.csr_matrix:
    """Another input in compressed sparse rows."""
    return sparse.csr_matrix(make())


def near_copies(n: int, length: int = 20, terms: int = 20_000) -> sparse.csr_matrix:
    """Copies of one text, each with another word added, shuffled among as many other texts."""
    rng = np.random.default_rng(0)
    words = rng.integers(terms, size=(n, length))
    words[rng.random(n) < 0.5, 1:] = np.arange(1, length)
    where = np.repeat(np.arange(n), length), words.ravel()
    return sparse.csr_matrix((np.ones(words.size), where), shape=(n, terms))


def places(n: int) -> np.ndarray:
    """Latitude and longitude in radians, around 20 towns."""
    return np.radians(blobs(n, 2, np.float64, box=60))


def documents(n: int, terms: int = 20_000, length: int = 40) -> sparse.csr_matrix:
    """Sparse unit rows: 50 topics, each with a Zipf law over its own order of the terms."""
    rng = np.random.default_rng(0)
    row = np.repeat(np.arange(n), length)
    term = (rng.zipf(1.2, row.size) % terms + rng.integers(50, size=n)[row] * (terms // 50)) % terms
    return normalize(sparse.csr_matrix((np.ones(row.size), (row, term)), shape=(n, terms)))


def distance_matrix(n: int) -> np.ndarray:
    """All distances between uniform points in the plane."""
    return pairwise_distances(uniform(n, 2), metric="minkowski")


def distance_graph(n: int, radius: float = 2.0) -> sparse.csr_matrix:
    """The distances up to ``radius`` between uniform points in the plane, diagonal included."""
    X = uniform(n, 2)
    search = NearestNeighbors(radius=radius).fit(X)
    return search.radius_neighbors_graph(X, mode="distance", sort_results=True)


def lattice(n: int, d: int) -> np.ndarray:
    """The first ``n`` points of the smallest cubic integer lattice that holds them."""
    side = max(2, int(np.ceil(n ** (1 / d))))
    X, rest = np.empty((n, d), np.float32), np.arange(n)
    for column in range(d):
        rest, X[:, column] = np.divmod(rest, side)
    return X


def two_slabs(n: int, d: int, gap: float = 1.01) -> np.ndarray:
    """Two dense unit-diameter boxes whose facing sides are ``gap`` apart, along no axis."""
    rng = np.random.default_rng(0)
    X = rng.random((n, d)) / np.sqrt(d)
    X[:, 0] = np.where(rng.random(n) < 0.5, -X[:, 0], X[:, 0] + gap)
    return (X @ np.linalg.qr(rng.normal(size=(d, d)))[0]).astype(np.float32)


def sorted_rows(make: Callable[[], np.ndarray]) -> np.ndarray:
    """Another input, in order of its first column."""
    X = make()
    return X[np.argsort(X[:, 0])]


def duplicated(make: Callable[[], np.ndarray], copies: int = 200) -> np.ndarray:
    """Another input's first rows, each about ``copies`` times, shuffled."""
    X = make()
    return X[np.random.default_rng(0).integers(max(1, len(X) // copies), size=len(X))]


def with_outliers(make: Callable[[], np.ndarray], distance: float = 1e30) -> np.ndarray:
    """Another input with two rows moved far away."""
    X = make()
    X[0], X[-1] = distance, -distance
    return X


def integers(make: Callable[[], np.ndarray], scale: int = 1000) -> np.ndarray:
    """Another input, scaled and rounded to int64."""
    return np.rint(make() * scale).astype(np.int64)


def public_file(name: str) -> Path:
    """The path of a public data file; ``FileNotFoundError`` says how to provide it."""
    folder = os.environ.get("GPUDBSCAN_DATA")
    if not folder or not Path(folder, name).is_file():
        raise FileNotFoundError(f"set GPUDBSCAN_DATA to a folder that holds {name}")
    return Path(folder, name)


def lidar() -> np.ndarray:
    """One KITTI scan (Geiger et al.), as float32 x, y, z."""
    return np.fromfile(public_file("kitti_scan.bin"), np.float32).reshape(-1, 4)[:, :3].copy()


def gps() -> np.ndarray:
    """Uber pickups in New York (NYC TLC, via FiveThirtyEight), in radians."""
    return np.radians(np.load(public_file("uber_pickups.npz"))["X"].astype(np.float64))


def embeddings() -> np.ndarray:
    """all-MiniLM-L6-v2 embeddings of Banking77, CLINC150 and StackOverflow titles, as float32."""
    return np.load(public_file("minilm_sentences.npz"))["X"].astype(np.float32)


def circles(dtype: DTypeLike = np.float64) -> np.ndarray:
    """1,500 points on two rings (Amirarsalan-sn/dbscan_model)."""
    return np.loadtxt(public_file("circles.csv"), delimiter=",", skiprows=1).astype(dtype)


def sports_counts() -> sparse.csr_matrix:
    """Term counts of CLUTO's "sports" corpus (Karypis lab), shuffled out of class order."""
    with gzip.open(public_file("sports.dat.gz"), "rt") as lines:
        rows = [np.array(line.split(), np.int32).reshape(-1, 2) for line in lines]
    terms, counts = np.concatenate(rows).T
    starts = np.cumsum([0, *map(len, rows)])
    matrix = sparse.csr_matrix((counts.astype(np.float64), terms - 1, starts))
    return matrix[np.random.default_rng(0).permutation(len(rows))].sorted_indices()


def sports_tfidf() -> sparse.csr_matrix:
    """The tf-idf rows of `sports_counts`."""
    return TfidfTransformer().fit_transform(sports_counts())


def spliced_titles(n: int) -> sparse.csr_matrix:
    """Tf-idf rows, each of half of one StackOverflow title (Xu et al.) and half of another."""
    lines = public_file("stackoverflow_titles.txt").read_text("utf-8").splitlines()
    titles = [line.split() for line in lines]
    heads = [" ".join(words[: len(words) // 2]) for words in titles]
    tails = [" ".join(words[len(words) // 2 :]) for words in titles]
    pairs = np.random.default_rng(0).integers(len(titles), size=(n, 2)).tolist()
    return (
        TfidfVectorizer().fit_transform(f"{heads[a]} {tails[b]}" for a, b in pairs).sorted_indices()
    )


def radius_holding(X: Any, neighbours: int, metric: str = "euclidean", **params: Any) -> float:
    """A radius within which a typical row has ``neighbours`` rows, clear of sampled ties."""
    X = X if X.dtype == bool else X.astype(np.float64)
    rows = np.random.default_rng(0).integers(X.shape[0], size=9)
    distances = np.sort(pairwise_distances(X[rows], X, metric=metric, **params))
    inside = np.median(distances[:, neighbours - 1])
    outside = distances[distances > inside * (1 + 1e-6) + 1e-12].min()
    return float(inside + outside) / 2
