"""Small fitted models, saved by a release, that every later release must load.

Each zip file here holds the models of one release, written by `pickle` and by `joblib`, and what
that release predicted. To add one, put the release first on the path and run

    python -c "import saved_models; saved_models.save('0.3.0')"

from the `tests` folder.
"""

import io
import json
import pickle
import zipfile
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas
from scipy import sparse
from scipy.spatial.distance import cdist, minkowski
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer

from gpudbscan import DBSCAN, HDBSCAN, CentroidDBSCAN, TextClusterer

FOLDER = Path(__file__).parent
#: Cases whose parameters are now refused. Their saved models must still predict.
NO_LONGER_FITTED = {"haversine_whole_globe"}


class Case(NamedTuple):
    """An unfitted model, and the keyword arguments of `fit` and `predict`, if they are called."""

    model: object
    fit: dict | None
    predict: dict | None


def split(model, X=None, **others):
    """Return the case that fits on the first 80 rows of the arguments, and predicts the rest."""
    given = others if X is None else {"X": X, **others}
    new = {name: rows[80:] for name, rows in given.items() if name != "sample_weight"}
    return Case(model, {name: rows[:80] for name, rows in given.items()}, new)


def cases():
    """Return the cases by name. A release has saved those that it could fit."""
    random = np.random.RandomState(0)  # Unlike the newer generators, its stream is frozen.
    middles = np.array([[1.0, 6, 2], [6, 1, 3], [4, 5, 9]])
    points = middles[np.arange(120) % 3] + random.normal(size=(120, 3)) * [0.4, 0.7, 1]
    bits = (random.rand(3, 12) < 0.5)[np.arange(120) % 3] ^ (random.rand(120, 12) < 0.1)
    thin = sparse.csr_matrix(np.where(points > 2.5, points, 0))
    words = 10 * (np.arange(120) % 3)[:, None] + random.randint(11, size=(120, 5))
    texts = [" ".join(f"w{word}" for word in row) for row in words[:-1]] + ["unheard"]
    counts = sparse.csr_matrix(np.array([np.bincount(row, minlength=31) for row in words]))
    stretch = np.array([[4.0, 1, 0], [1, 2, 0], [0, 0, 1]])

    def small(eps, metric="euclidean", params=None, **options):
        return DBSCAN(eps, min_samples=4, metric=metric, metric_params=params, **options)

    few = {"n_centroids": 12}
    models = {
        "euclidean": (small(0.9), points),
        "float32": (small(0.9, border="nearest", memory_limit="8MB"), points.astype(np.float32)),
        "int64": (small(90), (100 * points).astype(np.int64) + 2**60),
        "no_cores": (small(1e-6), points),
        "sqeuclidean": (small(0.8, "sqeuclidean"), points),
        "manhattan": (small(1.4, "manhattan", algorithm="kd_tree"), points),
        "chebyshev": (small(0.7, "chebyshev"), points),
        "minkowski": (small(0.8, "minkowski", p=3), points),
        "weighted": (small(1.2, "minkowski", {"p": 1.5, "w": [2, 0, 1]}), points),
        "seuclidean": (small(0.35, "seuclidean"), points),
        "seuclidean_constant": (small(0.2, "seuclidean"), points * [1, 0, 1]),
        "seuclidean_given": (small(0.7, "seuclidean", {"V": [1, 2, 3]}), points),
        "mahalanobis": (small(0.4, "mahalanobis"), points),
        "mahalanobis_given": (small(1.2, "mahalanobis", {"VI": stretch}), points),
        "cosine": (small(0.004, "cosine"), points),
        "correlation": (small(0.002, "correlation"), points),
        "haversine": (small(0.04, "haversine"), points[:, :2] / 10),
        "haversine_whole_globe": (small(50, "haversine"), points[:, :2] / 10),
        "hamming": (small(0.1, "hamming"), bits * 1.0),
        "jaccard": (small(0.2, "jaccard"), bits * 1.0),
        "canberra": (small(0.35, "canberra"), points),
        "callable": (small(0.8, minkowski, {"p": 3}), points),
        "periodic": (small(0.9, boxsize=[6, 0, 9]), np.abs(points) % [6, 100, 9]),
        "sparse": (small(0.7), thin),
        "sparse_cosine": (small(0.001, "cosine"), thin),
        "centroid": (CentroidDBSCAN(**few), points + [0, 1e6, 0]),  # noqa: RUF005
        "centroid_sparse": (CentroidDBSCAN(noise="keep", **few), counts),
        "centroid_own_stage": (CentroidDBSCAN(first_stage=KMeans(12, n_init=1)), points),
        "text": (TextClusterer(**few), texts),
        "text_tfidf": (TextClusterer(representation="tfidf", **few), texts),
        "text_own_vectorizer": (TextClusterer(vectorizer=CountVectorizer(), **few), texts),
        "text_counts": (TextClusterer(**few), counts),
    }
    degrees = points[:, :2] / 1000 + [48, 11]
    weights = random.randint(4, size=120) / 2
    ticks = random.randint(600, size=120)
    dates = np.datetime64("2024-03-04", "s") + ticks
    # Float64 would round the first column, so it is measured from an origin.
    table = pandas.DataFrame(
        {"id": (10 * points[:, 0]).astype(np.int64) + 2**60, "y": points[:, 1]}
    )
    holes = np.where(np.arange(120)[:, None] % 17, points, [[np.nan, 0, 0], [0, np.inf, 0]] * 60)
    vectors = random.normal(size=(3, 8))[np.arange(120) % 3] + random.normal(size=(120, 8)) / 4
    notes = [f"{text} id{row}" for row, text in enumerate(texts)]
    sized = {"min_cluster_size": 4, "max_cluster_size": 24, "numbering": "size"}
    leaves = {"cluster_selection_method": "leaf", "cluster_selection_epsilon": 0.6, "alpha": 1.2}
    models |= {
        "latlon": (small("80m", "latlon"), degrees),
        "sizes": (small(0.7, border="last", **sized), points),
        "table": (small(2), table),
        "hdbscan": (HDBSCAN(), points),
        "hdbscan_float32": (HDBSCAN(6, 3, store_centers="both"), points.astype(np.float32)),
        "hdbscan_leaves": (HDBSCAN(3, **leaves), points),
        "hdbscan_single": (HDBSCAN(30, 5, allow_single_cluster=True), points),
        "hdbscan_holes": (HDBSCAN(), holes),
        "hdbscan_table": (HDBSCAN(store_centers="centroid"), table),
        "hdbscan_minkowski": (HDBSCAN(metric="minkowski", metric_params={"p": 3}), points),
        "hdbscan_mahalanobis": (HDBSCAN(metric="mahalanobis"), points),
        "hdbscan_cosine": (HDBSCAN(metric="cosine"), points),
        "hdbscan_latlon": (HDBSCAN(metric="latlon", cluster_selection_epsilon="50m"), degrees),
        "hdbscan_jaccard": (HDBSCAN(metric="jaccard"), bits * 1.0),
        "hdbscan_canberra": (HDBSCAN(metric="canberra"), points),
        "hdbscan_periodic": (HDBSCAN(boxsize=[6, 0, 9]), np.abs(points) % [6, 100, 9]),
        "hdbscan_sparse": (HDBSCAN(), thin),
        "centroid_manhattan": (CentroidDBSCAN(metric="manhattan", n_clusters=2, **few), points),
        "text_with_ids": (TextClusterer(noise="keep", **few), notes),
        "text_tfidf_with_ids": (TextClusterer(representation="tfidf", **few), notes),
    }
    distances = {"X": cdist(points[:30], points[:30])}
    return {name: split(model, X) for name, (model, X) in models.items()} | {
        "sample_weight": split(small(0.9), points, sample_weight=weights),
        "times": split(small(1.2, time_eps=150), points, times=ticks),
        "dates": split(small(1.2, time_eps="3min"), points, times=dates),
        "hdbscan_weights": split(HDBSCAN(), points, sample_weight=weights),
        "embeddings": split(TextClusterer(**few), embeddings=vectors),
        "embeddings_with_ids": split(TextClusterer(**few), notes, embeddings=vectors),
        "precomputed": Case(small(0.9, "precomputed"), distances, None),
        "hdbscan_precomputed": Case(HDBSCAN(metric="precomputed"), distances, None),
        "text_without_terms": Case(TextClusterer(), {"X": ["", "the"]}, {"X": texts[:3]}),
        "unfitted": Case(small(0.9, "cosine"), None, None),
        "hdbscan_unfitted": Case(HDBSCAN(7), None, None),
    }


def answers_of(model, case):
    """Return what a model gives without another fit, as JSON holds it."""
    found = {
        "labels": None if case.fit is None else model.labels_,
        "predicted": None if case.predict is None else model.predict(**case.predict),
    }
    if case.fit and isinstance(model, HDBSCAN):
        found["reclustered"] = model.recluster(min_cluster_size=12).labels_
        found["cut"] = model.dbscan_clustering(np.median(model.linkage_[:, 2]) * 1.001)
    return {name: None if labels is None else labels.tolist() for name, labels in found.items()}


def save(version):
    """Write the models of the gpudbscan that is imported."""
    answers = {}
    with zipfile.ZipFile(FOLDER / f"{version}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, case in cases().items():
            if name in NO_LONGER_FITTED:
                continue
            model = case.model.fit(**case.fit) if case.fit else case.model
            answers[name] = {"attributes": sorted(vars(model)), **answers_of(model, case)}
            if case.fit and hasattr(model, "recut"):
                answers[name]["recut"] = model.recut(2).labels_.tolist()
            archive.writestr(f"{name}.pickle", pickle.dumps(model))
            joblib.dump(model, file := io.BytesIO())
            archive.writestr(f"{name}.joblib", file.getvalue())
        archive.writestr("answers.json", json.dumps(answers))
