"""The rows of each suite."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks import inputs
from benchmarks.case import Case
from benchmarks.inputs import blobs, uniform, unit_vectors, walks

PLANAR = ("dbscan-torch", "dbscan")
DBSCAN = ("dbscan",)
INTELEX = ("intelex",)
SKLEARN = ("scikit-learn",)
OWN = ("own fits",)
EVERY = PLANAR + INTELEX + SKLEARN
COSINE, HAMMING, JACCARD = ({"metric": name} for name in ("cosine", "hamming", "jaccard"))
GROWTH_EPS = {1: 2.5, 2: 1.3, 3: 1.1}
M = 1_000_000


def targets() -> Iterator[Case]:
    """The headline CPU rows, each beside the peers that are fastest on its kind of input."""
    yield Case("uniform-2d", partial(uniform, 2 * M, 2, np.float32), 1.3, 5, PLANAR, 7)
    yield Case("walks-2d", partial(walks, 2 * M, 2, np.float32), 100, 10, PLANAR, 5)
    yield Case("blobs-2d", partial(blobs, 2 * M, 2, box=30), 0.3, 10, PLANAR, 3)
    yield Case("uniform-3d", partial(uniform, 2 * M, 3), 1.1, 6, DBSCAN, 5)
    yield Case("walks-3d", partial(walks, 2 * M, 3), 200, 10, DBSCAN, 5)
    yield Case("lidar", inputs.lidar, 0.5, 10, DBSCAN, 8)
    fifty_metres = 50 / inputs.EARTH_RADIUS_METRES
    yield Case("gps", inputs.gps, fifty_metres, 20, SKLEARN, 200, params={"metric": "haversine"})
    yield Case("uniform-5d", partial(uniform, 300_000, 5), 1.05, 6, DBSCAN, 3)
    yield Case("walks-7d", partial(walks, 500_000, 7), 600, 10, DBSCAN, 3)
    yield Case("blobs-16d", partial(blobs, 100_000, 16), 3.5, 5, INTELEX, 10)
    for eps, ratio in ((0.1, 25), (0.25, 20)):
        yield Case(f"embeddings-{eps}", inputs.embeddings, eps, 5, INTELEX, ratio, params=COSINE)
    yield Case("isotropic-384d", partial(unit_vectors, 50_000, 384), 0.75, 5, INTELEX, 12)
    yield Case("sparse", inputs.sports_tfidf, 0.5, 5, SKLEARN, 4, params=COSINE)
    titles = partial(inputs.spliced_titles, 500_000)
    for eps, seconds in ((0.2, 1.5), (0.5, 5)):
        yield Case(f"sparse-500k-{eps}", titles, eps, 3, target_seconds=seconds, params=COSINE)
    yield Case("batch", partial(inputs.point_sets, 2000, 500), 1, 5, DBSCAN, 4, job="batch")
    radii = tuple(np.linspace(0.05, 0.3, 20).tolist())
    yield Case("sweep", inputs.embeddings, radii, 5, OWN, 5, job="sweep", params=COSINE)
    yield Case("small", inputs.circles, 0.15, 5, DBSCAN, 2)
    yield Case("small-float32", partial(inputs.circles, np.float32), 0.15, 5, PLANAR, 0.5)
    yield Case("text", inputs.sports_counts, peers=SKLEARN, target=3, job="text")


def scaling() -> Iterator[Case]:
    """Ten times the points at equal density, and blobs in which every pair is a neighbour."""
    for d, eps in GROWTH_EPS.items():
        for size, n in (("small", 200_000), ("large", 2 * M)):
            yield Case(f"growth-{d}d-{size}", partial(uniform, n, d), eps)
    for d in (2, 9, 128):
        tight = partial(blobs, 180_000, d, np.float64, centres=12, box=1000)
        yield Case(f"memory-{d}d", tight, 12 + 2 * d**0.5, 10)


def metrics() -> Iterator[Case]:
    """Every tuned metric and kind of input, small and large, against scikit-learn."""
    case = partial(Case, peers=SKLEARN, target=1)
    precomputed = {"metric": "precomputed"}
    for d, large in ((2, 50_000), (10, 20_000), (200, 10_000)):
        for n in (200, large):
            for name, make, params in _metric_inputs(n, d):
                yield case(f"{name}-{d}d-{n}", make, params=params)
    for n in (200, 10_000):
        matrix, graph = partial(inputs.distance_matrix, n), partial(inputs.distance_graph, 10 * n)
        yield case(f"precomputed-dense-{n}", matrix, 1.3, params=precomputed)
        yield case(f"precomputed-sparse-{10 * n}", graph, 1.3, params=precomputed)
        for name in ("cosine", "euclidean", "manhattan"):
            yield case(f"sparse-{name}-{n}", partial(inputs.documents, n), params={"metric": name})
    for d, make, eps in (
        (2, partial(uniform, 400_000, 2), 2.0),
        (384, partial(unit_vectors, 20_000, 384), 0.75),
    ):
        yield case(f"k_distances-{d}d", make, job="k_distances", target=2)
        yield case(f"predict-{d}d", make, eps, job="predict", target=2)


def _metric_inputs(n: int, d: int) -> Iterator[tuple[str, Callable[[], Any], dict[str, Any]]]:
    real, scales = partial(blobs, n, d, np.float64), np.linspace(0.5, 2, d)
    for name in ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "correlation"):
        yield name, real, {"metric": name}
    for name, metric, extra in (
        ("minkowski", "minkowski", {"p": 3}),
        ("minkowski-weighted", "minkowski", {"p": 1.5, "metric_params": {"w": scales}}),
        ("seuclidean", "seuclidean", {"metric_params": {"V": scales}}),
        ("mahalanobis", "mahalanobis", {"metric_params": {"VI": np.diag(scales) + 0.1}}),
    ):
        yield name, real, {"metric": metric, **extra}
    for name in ("hamming", "jaccard"):
        yield name, partial(inputs.bits, n, d), {"metric": name}
    if d == 2:
        yield "haversine", partial(inputs.places, n), {"metric": "haversine"}


def grid() -> Iterator[Case]:
    """One factor at a time, away from bases of 2, 6 and 32 columns: a search for cliffs."""
    for d in (1, 3, 4, 8, 16, 128, 1536):
        n = 100_000 if d <= 8 else 20_000 if d <= 128 else 5000
        yield Case(f"columns-{d}", partial(blobs, n, d), peers=EVERY, target=1)
    for n in (100, 1000, 10_000, M, 20 * M):
        yield _sized(f"2d-rows-{n}", n, partial(uniform, n, 2, np.float32), 1.3)
    for n in (100, 1000, 100_000):
        yield _sized(f"32d-rows-{n}", n, partial(blobs, n, 32), 6.0)
    for n in (200, 3000, 20_000):
        yield _sized(f"768d-rows-{n}", n, partial(inputs.low_rank, n, 768), 11.7)
    for n in (1000, M):
        make = partial(uniform, n, 2)
        yield Case(f"command-{n}", make, 1.3, peers=SKLEARN, target=1, job="command")
    yield from _factors(200_000, 2)
    yield from _factors(50_000, 6)
    yield from _factors(20_000, 32)
    yield from _sparse_rows()
    yield from _discrete_rows()


def _sparse_rows() -> Iterator[Case]:
    case = partial(Case, min_samples=3, peers=SKLEARN, target=1, params=COSINE)
    titles = partial(inputs.spliced_titles, 100_000)
    yield case("sparse-titles", titles, 0.3)
    yield case("sparse-titles-weights", titles, 0.3, weighted=True)
    yield case("sparse-titles-euclidean", titles, 0.75, params={})
    yield case("sparse-titles-one-cluster", titles, 0.9)
    yield case("sparse-titles-predict", titles, 0.3, job="predict", peers=())
    yield case("sparse-near-copies", partial(inputs.near_copies, 200_000), 0.11)
    # scikit-learn has no Jaccard distance for sparse input.
    yield Case("sparse-titles-jaccard", titles, 0.4, 3, params=JACCARD)
    prints = partial(inputs.as_sparse, partial(inputs.fingerprints, 50_000))
    yield Case("sparse-fingerprints", prints, 0.35, params=JACCARD)


def _discrete_rows() -> Iterator[Case]:
    case = partial(Case, peers=SKLEARN, target=1, params=HAMMING)
    codes = partial(inputs.codes, 80_000)
    yield case("codes", codes, 0.25)
    yield case("codes-800k", partial(inputs.codes, 800_000), 0.25)
    yield case("codes-skewed", partial(codes, skewed=True), 0.125)
    yield case("codes-duplicates", partial(inputs.duplicated, codes), 0.25)
    yield case("codes-predict", partial(codes, values=6), 0.25, job="predict", peers=())
    yield case("codes-batch", lambda: codes(values=6).reshape(40, -1, 8), 0.25, job="batch")
    yield case("hashes-64", partial(inputs.hashes, M), 3 / 64)
    yield case("hashes-1024", partial(inputs.hashes, 100_000, 1024), 0.05)
    yield case("fingerprints", partial(inputs.fingerprints, 50_000), 0.35, params=JACCARD)


def _sized(name: str, n: int, make: Callable[[], Any], eps: float) -> Case:
    """Up to 10,000 rows the bar is scikit-learn; above, it is every peer."""
    return Case(name, make, eps, peers=EVERY if n > 10_000 else SKLEARN, target=1)


def _factors(n: int, d: int) -> Iterator[Case]:
    make = partial(blobs, n, d)
    near, in_box, radii = {
        2: (0.3, 0.15, (0.02, 0.05, 0.3)),
        6: (2.0, 2.5, (0.8, 1.2, 2.5)),
        32: (7.0, 13.0, (5.0, 6.0, 9.0)),
    }[d]
    base = Case("", make, peers=EVERY, target=1)
    changes: dict[str, dict[str, Any]] = {
        "base": {},
        "float64": {"make": partial(make, np.float64)},
        "integers": {"make": partial(inputs.integers, make, 10**6)},
        "sorted": {"make": partial(inputs.sorted_rows, make)},
        "eps-all-noise": {"eps": 1e-5},
        "eps-wide": {"neighbours": 500},
        "eps-one-cluster": {"eps": 30 * d**0.5},
        "min_samples-1": {"min_samples": 1},
        "min_samples-100": {"min_samples": 100, "neighbours": 100},
        "min_samples-1000": {"min_samples": 1000, "neighbours": 900},
        "weights": {"weighted": True},
        "duplicates": {"make": partial(inputs.duplicated, make), "eps": near},
        "uneven": {"make": partial(make, spread=np.geomspace(1e-3, 10, 20))},
        "lattice": {"make": partial(inputs.lattice, n, d), "eps": 1.0},
        "outliers": {"make": partial(inputs.with_outliers, make)},
        "two-slabs": {"make": partial(inputs.two_slabs, n, d), "eps": 1.0},
        "function": {"job": "function"},
        "predict": {"job": "predict", "peers": SKLEARN},
        "batch": {"job": "batch", "make": partial(inputs.point_sets, 40, n // 40, d)}
        | {"eps": in_box},
        "sweep": {"job": "sweep", "peers": OWN} | {"eps": radii},
    }
    for name, change in changes.items():
        yield replace(base, name=f"{d}d-{name}", **change)


def slow() -> Iterator[Case]:
    """Inputs in which nothing rules out most pairs, so that the time is quadratic."""
    yield Case("no-structure", partial(uniform, 30_000, 384), 7.0)
    titles = partial(inputs.spliced_titles, 20_000)
    yield Case("sparse-k_distances", titles, job="k_distances", params=COSINE)
    yield Case("random-bits", partial(inputs.codes, 30_000, 1024, values=2), 0.4, params=HAMMING)
    yield Case("braycurtis", partial(uniform, 5000, 20), 0.15, params={"metric": "braycurtis"})


SUITES = {suite.__name__: suite for suite in (targets, scaling, metrics, grid, slow)}
