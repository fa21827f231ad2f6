"""Reading the pickles of version 0.2.0, whose `predict` still read public attributes."""

from typing import Any

from gpudbscan._backends import device_of


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    """Turn a state of format 2 into one of format 3."""
    attributes, fitted = state["attributes"], state["fitted"] or {}
    if "cores" in fitted:
        _dbscan(attributes, fitted)
    elif "tree" in fitted:
        _hdbscan(attributes, fitted)
    elif "clusters" in fitted:  # These may be the very array of `centroid_labels_`.
        fitted["clusters"] = fitted["clusters"].copy()
    elif "digest" in fitted:
        _text_clusterer(fitted)
    return state | {"format": 3}


def _dbscan(attributes: dict[str, Any], predictor: dict[str, Any]) -> None:
    components, from_origin = attributes.pop("components_"), predictor.pop("cores")
    predictor["points"] = components if from_origin is None else from_origin
    with device_of(attributes["labels_"]):
        predictor["labels"] = attributes["labels_"].take(attributes["core_sample_indices_"])


def _text_clusterer(fitted: dict[str, Any]) -> None:
    if (vocabulary := fitted["vocabulary"]) is not None:
        fitted["vocabulary"] = [] if vocabulary["empty"] else vocabulary["vectorizer"]
    if fitted["digest"] is not None:
        examples = fitted["digest"]["examples"]
        rows, texts = examples["rows"].tolist(), examples["texts"]
        examples["texts"] = dict(zip(rows, texts, strict=True)) if texts else {}


def _hdbscan(attributes: dict[str, Any], fitted: dict[str, Any]) -> None:
    predictor, labels = fitted["predictor"], attributes["labels_"]
    finite_rows = fitted["tree"]["finite"][0]
    del predictor["cores"]
    predictor["points"] = fitted["tree"]["points"]
    with device_of(labels):
        predictor["labels"] = labels.copy() if finite_rows is None else labels.take(finite_rows)
