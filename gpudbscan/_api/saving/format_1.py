"""Reading the pickles of version 0.1.0, which held the private objects themselves.

All that is known of those objects is here. Only their stored attributes are read, never their
class or its methods, so `StandIn` can take the place of any that is moved, renamed or removed.
"""

import importlib
import math
import sys
from types import ModuleType
from typing import Any, Self

import numpy as np

#: The private names that the pickles of `DBSCAN` look up, by module. They begin with
#: `gpudbscan._estimator.DBSCAN`, which must therefore stay importable.
CORE_NAMES = {
    "gpudbscan._engines.host": ["HostMetric"],
    "gpudbscan._metrics.angular": ["Cosine", "Haversine"],
    "gpudbscan._metrics.base": ["Reach"],
    "gpudbscan._metrics.discrete": ["Hamming", "Jaccard"],
    "gpudbscan._metrics.mahalanobis": ["Mahalanobis"],
    "gpudbscan._metrics.minkowski": ["Minkowski"],
    "gpudbscan._predict": ["Predictor"],
    "gpudbscan._settings": ["Settings"],
}
#: Likewise after `gpudbscan._text.centroid.CentroidDBSCAN` and
#: `gpudbscan._text.clusterer.TextClusterer`.
TEXT_NAMES = {
    "gpudbscan._text.counts": ["Vocabulary"],
    "gpudbscan._text.groups": ["Groups"],
    "gpudbscan._text.neighbours": ["Links"],
    "gpudbscan._text.tokens": ["tokenize"],
    "gpudbscan._text.vectors": ["TfIdf", "Topics"],
}
_OPTIONS = (
    *("metric", "metric_params", "algorithm", "leaf_size", "p", "n_jobs", "backend", "border"),
    *("boxsize", "memory_limit", "progress"),
)


class StandIn:
    """Receives the attributes of an object, or drops the fields of a named tuple."""

    def __new__(cls, *fields: Any) -> Self:
        return super().__new__(cls)


def provide(names: dict[str, list[str]]) -> None:
    """Put a `StandIn` under each of these names that the package no longer has."""
    for path, members in names.items():
        try:
            module = importlib.import_module(path)
        except ModuleNotFoundError:
            module = sys.modules[path] = ModuleType(path)
        for member in members:
            vars(module).setdefault(member, StandIn)


def wrote(state: dict[str, Any]) -> bool:
    """Recognise this format, which has no number: the state is the estimator's own attributes."""
    return "min_samples" in state


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    """Turn the attributes of a 0.1.0 estimator into a state of format 2."""
    attributes, fitted = dict(state), None
    if "_predictor" in state:
        fitted = _dbscan(vars(attributes.pop("_predictor")))
    elif "_clusters" in state:
        groups = _groups(vars(attributes.pop("_groups")), state["first_stage"] is None)
        fitted = {"groups": groups, "clusters": attributes.pop("_clusters")}
    elif "_leftover" in state:
        fitted = {
            "vocabulary": _vocabulary(attributes.pop("_vocabulary"), state["vectorizer"] is None),
            "space": _space(vars(attributes.pop("_space"))),
            "leftover": attributes.pop("_leftover"),
            "digest": None,
        }
        attributes["topics_"] = _topics(state["labels_"], state["top_terms_"])
    return {"format": 2, "attributes": attributes, "fitted": fitted}


def _dbscan(predictor: dict[str, Any]) -> dict[str, Any]:
    settings, eps = vars(predictor["settings"]), predictor["eps"]
    options = {name: settings[name] for name in _OPTIONS} | {"p": None}
    # The metric object holds the parameters as they were at the fit, estimated ones included.
    metric = getattr(predictor["metric"], "__dict__", {})
    if "inverse" in metric:
        options["metric_params"] = {"VI": metric["inverse"]}
    elif "box" in metric:
        options |= {
            "metric": "sqeuclidean" if metric["squared"] else "minkowski",
            "metric_params": {"w": metric["weights"]} if "scales" in metric else None,
            "p": metric["p"],
            "boxsize": metric["box"] if metric["periodic"] else None,
        }
    elif options["metric"] == "haversine":
        eps = min(eps, math.pi)  # No distance is larger, and a larger eps is now refused.
    return {"eps": eps, "options": options, "origin": None, "cores": None, "exact": False}


def _groups(groups: dict[str, Any], default_stage: bool) -> dict[str, Any]:
    kept = {name: groups[name] for name in ("width", "angular", "columns", "origin", "numbers")}
    stage = groups["stage"] if hasattr(groups["stage"], "predict") and not default_stage else None
    return kept | {"dtype": groups["dtype"], "centres": groups["centres"], "stage": stage}


def _vocabulary(vocabulary: Any, default_vectorizer: bool) -> dict[str, Any] | None:
    if vocabulary is None:
        return None
    vectorizer, empty = vars(vocabulary)["vectorizer"], vars(vocabulary)["empty"]
    if default_vectorizer:
        numbers = {} if empty else vectorizer.vocabulary_
        vectorizer = sorted(numbers, key=numbers.__getitem__)
    return {"vectorizer": vectorizer, "empty": empty}


def _space(space: dict[str, Any]) -> dict[str, Any]:
    arrays = {
        name: space[name] for name in ("columns", "idf", "directions", "mean") if name in space
    }
    # Topics that no document gave any term have no directions. They embed nothing, like tf-idf.
    if "directions" not in space:
        return {"kind": "tfidf", "arrays": arrays, "smoother": None}
    landmarks = space["landmarks"]
    smoother = {
        "landmarks": landmarks,
        "smoothed": space["smoothed"],
        "centres": landmarks[:1],  # One cell, since every landmark was searched.
        "neighbours": max(len(landmarks) // 100, min(10, math.ceil(len(landmarks) / 2))),
        "closeness": 0,
        "likeness": 0,
    }
    return {"kind": "topics", "arrays": arrays, "smoother": smoother}


def _topics(labels: np.ndarray, top_terms: list[list[Any]]) -> dict[str, Any]:
    """Return the table of topics, as far as it is known: no documents were kept."""
    return {
        "label": np.arange(len(top_terms)),
        "size": np.bincount(labels + 1)[1:],
        "name": [", ".join(map(str, terms[:3])) for terms in top_terms],
        "terms": top_terms,
        **{column: [[] for _ in top_terms] for column in ("rows", "documents")},
    }
