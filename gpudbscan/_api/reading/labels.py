"""Reading the labels that users hand back, and what a fitted model says of them."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array

from . import inputs


def last_step(model: Any) -> Any:
    """Return the model that a pipeline ends in, or anything else as it is."""
    return last_step(model[-1]) if hasattr(type(model), "named_steps") else model


def seen_by_model(X: Any, model: Any) -> Any:
    """Return X after the steps of a pipeline that come before its last."""
    if not hasattr(type(model), "named_steps"):
        return X
    for _, step in model.steps[:-1]:
        X = X if step in (None, "passthrough") else step.transform(X)
    return seen_by_model(X, model[-1])


def fitted_labels(labels_or_model: object) -> Any:
    """Return the `labels_` of a model, or anything else as it is."""
    labels_or_model = last_step(labels_or_model)
    if not hasattr(labels_or_model, "fit"):
        return labels_or_model
    if not hasattr(labels_or_model, "labels_"):
        raise ValueError(f"This {type(labels_or_model).__name__} is not fitted yet; call fit first")
    return labels_or_model.labels_


def fitted_value(labels_or_model: object, name: str) -> Any:
    """Return the value that a model chose for a parameter, or else was given, or else None."""
    if not hasattr(labels_or_model, "fit"):
        return None
    model = last_step(labels_or_model)
    return getattr(model, f"{name}_", getattr(model, name, None))


def metric_options(labels_or_model: object, given: Mapping[str, object]) -> dict[str, Any]:
    """Add a model's metric and box to the options that a user gave, unless those have their own."""
    same_metric = given.get("metric") in (None, fitted_value(labels_or_model, "metric"))
    names = ("boxsize", "metric", "metric_params", "p") if same_metric else ("boxsize",)
    own = {name: fitted_value(labels_or_model, name) for name in names}
    return {name: value for name, value in own.items() if value is not None} | dict(given)


def as_labels(given: object, name: str = "labels", count: int | None = None) -> Array:
    """Return one `intp` for each row, where they live."""
    if isinstance(given, list | tuple) and given and np.ndim(given[0]):
        raise ValueError(
            f"{name} must be one integer for each row, but holds several arrays; "
            "of the pair that `dbscan` returns, pass the second"
        )
    labels = inputs.as_array(given, name)
    whole = labels.dtype.kind in "iu" or labels.size == 0
    if not whole or labels.ndim != 1 or count not in (None, len(labels)):
        rows = "row" if count is None else f"of the {count:,} rows of X"
        raise ValueError(
            f"{name} must be one integer for each {rows}; "
            f"got {labels.dtype} of shape {labels.shape}"
        )
    with _backends.device_of(labels):
        if labels.dtype == np.uint64 and len(labels) and int(labels.max()) >= 2**63:
            raise ValueError(f"{name} must be below 2**63, with negative numbers for noise")
        return labels.astype(np.intp, copy=False)


def compact(labels: Array) -> tuple[Array, Array]:
    """Return ascending numbers that include all labels of clusters, and each row's place in them.

    The place of all noise is -1. There are no more numbers than rows, and the last is in use.
    Ordinary labels are their own places, which saves a sort.
    """
    xp, highest = _backends.namespace(labels), int(labels.max()) if len(labels) else -1
    if highest < len(labels):
        has_other_noise = len(labels) and int(labels.min()) < -1
        return xp.arange(max(highest + 1, 0)), xp.maximum(labels, -1) if has_other_noise else labels
    numbers = xp.unique(labels[labels >= 0])
    return numbers, xp.where(labels < 0, -1, xp.searchsorted(numbers, labels))


def rows_by_cluster(labels: np.ndarray) -> list[np.ndarray]:
    """Return the ascending rows of each label from 0 to the highest."""
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(labels.max(initial=-1) + 2))
    return [order[start:stop] for start, stop in itertools.pairwise(starts)]
