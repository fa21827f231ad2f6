"""Small fitted models, saved by a release, that every later release must load.

Each zip file here holds the models of one release, written by `pickle` and by `joblib`, and what
that release predicted. To add one, put the release first on the path and run

    python -c "import saved_models; saved_models.save('0.2.0')"

from the `tests` folder.
"""

import io
import json
import pickle
import zipfile
from pathlib import Path

import joblib
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist, minkowski
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer

from gpudbscan import DBSCAN, CentroidDBSCAN, TextClusterer

FOLDER = Path(__file__).parent


def cases():
    """Return, by name, an unfitted model, the rows to fit it on, and rows to predict."""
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
    found = {name: (model, X[:80], X[80:]) for name, (model, X) in models.items()}
    return found | {
        "precomputed": (small(0.9, "precomputed"), cdist(points[:30], points[:30]), None),
        "text_without_terms": (TextClusterer(), ["", "the"], texts[:3]),
        "unfitted": (small(0.9, "cosine"), None, None),
    }


def save(version):
    """Write the models of the gpudbscan that is imported."""
    answers = {}
    with zipfile.ZipFile(FOLDER / f"{version}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, (model, X, queries) in cases().items():
            answers[name] = {
                "attributes": sorted(vars(model if X is None else model.fit(X))),
                "labels": None if X is None else model.labels_.tolist(),
                "predicted": None if queries is None else model.predict(queries).tolist(),
            }
            archive.writestr(f"{name}.pickle", pickle.dumps(model))
            joblib.dump(model, file := io.BytesIO())
            archive.writestr(f"{name}.joblib", file.getvalue())
        archive.writestr("answers.json", json.dumps(answers))
