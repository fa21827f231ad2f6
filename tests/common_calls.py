"""Calls that people often make. As a script, it names those that had to compile, and then fails.

The inputs differ from the build's samples in size, shape and density.
"""

import sys
from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import radius_neighbors_graph

import gpudbscan as g
from gpudbscan._backends.cpu import compiler

rng = np.random.default_rng(7)


def clumps(rows, columns, spread=1.0):
    centres = rng.normal(0, 8, (12, columns))
    return centres[rng.integers(12, size=rows)] + rng.normal(0, spread, (rows, columns))


def all_calls(X, **options):
    rows = X.shape[0]
    eps = float(np.quantile(g.k_distances(X, 5, **options), 0.7)) or 1.0
    for radius in eps, 1.5 * eps:
        model = g.DBSCAN(radius, **options).fit(X)
    g.dbscan(X, eps, sample_weight=rng.integers(1, 4, rows), **options)
    g.dbscan(X, eps, min_cluster_size=9, **options)
    g.dbscan_sweep(X, [0.9 * eps, eps], **options)
    g.deduplicate(X, 3 * eps, **options)
    g.suggest_eps(X, **options)
    hierarchy = g.HDBSCAN(15, **options).fit(X)
    g.HDBSCAN("auto", **options).fit(X)
    if options.get("metric") != "precomputed":
        model.predict(X[::7])
        hierarchy.predict(X[::7])
        g.deduplicate(X[::7], eps, against=X[1::7], **options)
        g.summarize(X, model)
        g.dbscan_batch([X[: rows // 3], X[rows // 3 :]], eps, **options)


def topics():
    words = rng.integers(30, size=(900, 8)) + 30 * rng.integers(6, size=(900, 1))
    texts = [" ".join(f"w{word}" for word in text) for text in words]
    g.TextClusterer().fit(texts).predict(texts[:9])
    g.TextClusterer().fit(embeddings=clumps(900, 384, 9).astype(np.float32))


def events():
    places, times = clumps(5000, 2) / 1000 + 45, rng.integers(0, 9000, 5000).astype("M8[s]")
    g.DBSCAN("30m", metric="latlon", time_eps="20min").fit(places, times=times)


def cases():
    for dtype in "float64", "float32", "int64", "int32", "int16":
        for rows, columns in (900, 1), (300, 2), (90_000, 2), (70_000, 3), (3000, 4), (4000, 11):
            X = (clumps(rows, columns) * 30).astype(dtype)
            for metric in "euclidean", "manhattan":
                yield f"{metric} {dtype} {X.shape}", partial(all_calls, X, metric=metric)
    yield "pixels", partial(all_calls, (clumps(12_000, 3) * 4 + 128).astype(np.uint8))
    for dtype in "float64", "float32":
        for columns in 20, 40, 384:
            X = clumps(3000, columns, 6).astype(dtype)
            for metric in "euclidean", "cosine":
                yield f"{metric} {dtype} {X.shape}", partial(all_calls, X, metric=metric)
        for name, degrees in ("city", clumps(9000, 2) / 200 + 45), ("world", clumps(9000, 2) * 2):
            yield f"{name} {dtype}", partial(all_calls, degrees.astype(dtype), metric="latlon")
            radians = np.radians(degrees).astype(dtype)
            yield f"{name} in radians {dtype}", partial(all_calls, radians, metric="haversine")
        for rows in 700, 6000:
            X = sparse.csr_matrix((clumps(rows, 300) - 15).clip(0).astype(dtype))
            for metric in "euclidean", "cosine":
                yield f"sparse {metric} {dtype} {rows}", partial(all_calls, X, metric=metric)
        points = clumps(500, 3)
        matrices = cdist(points, points), radius_neighbors_graph(points, 4, mode="distance")
        for X in matrices:
            call = partial(all_calls, X.astype(dtype), metric="precomputed")
            yield f"precomputed {type(X).__name__} {dtype}", call
    yield "topics", topics
    yield "events", events


def main():
    compiled, compile_closure = [], compiler.compile_closure

    def note(name, description):
        records = {entry[0].__name__ for entry in description if isinstance(entry, tuple)}
        compiled.append(f"{name} of {' '.join(sorted(records))}")
        return compile_closure(name, description)

    compiler.compile_closure = note
    for name, call in cases():
        before = len(compiled)
        call()
        for kernel in compiled[before:]:
            print(f"{name}: {kernel}")
    return bool(compiled)


if __name__ == "__main__":
    sys.exit(main())
