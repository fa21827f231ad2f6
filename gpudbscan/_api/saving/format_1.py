"""Reading the pickles of version 0.1.0, which held the private objects themselves.

All that is known of those objects is here. Only their stored attributes are read, never their
class or its methods, so `StandIn` can take the place of any that is moved, renamed or removed.
"""

import importlib
import math
import sys
from types import ModuleType
from typing import Any, Self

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
#: The parameters that `DBSCAN` has gained since, with the values that change nothing.
_LATER_PARAMETERS = {"min_cluster_size": None, "max_cluster_size": None, "numbering": "row"}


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
    if "leaf_size" in state:  # Only DBSCAN has that.
        attributes |= _LATER_PARAMETERS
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
        }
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
    stage = groups["stage"].cluster_centers_ if default_stage else groups["stage"]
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
    arrays = ("columns", "idf", "directions", "mean", "landmarks", "smoothed")
    # Topics that no document gave any term have no directions. They embed nothing, like tf-idf.
    representation = "topics" if "directions" in space else "tfidf"
    return {"representation": representation} | {k: space[k] for k in arrays if k in space}
