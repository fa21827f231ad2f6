"""Checking single rows against the definition, where the whole reference would take too long."""

import math

import numpy as np

from gpudbscan._api.settings import Settings

from .cases import Case
from .reference_distances import distances_by_row, within_time
from .report import Outcome

#: The reference gets through about this many values in ten seconds.
_WORK = 5e8
_FEWEST_ROWS, _MOST_ROWS = 30, 1000


def sample_size(case: Case) -> int | None:
    """Return how many rows to check, or None if the reference can take them all."""
    count, columns = case.X.shape
    rows = _WORK / count / (2 if case.options.get("metric") == "precomputed" else columns + 2)
    return None if rows >= count else min(max(int(rows), _FEWEST_ROWS), _MOST_ROWS, count)


def faults_by_definition(
    case: Case, settings: Settings, outcome: Outcome, size: int
) -> dict[int, str]:
    """Return what is wrong with the numbering, and with so many sampled rows."""
    labels, core = outcome
    highest_before = np.maximum.accumulate(np.r_[-1, np.where(core, labels, -1)])[:-1]
    misnumbered = np.flatnonzero(core & ((labels < 0) | (labels > highest_before + 1)))
    faults = dict.fromkeys(misnumbered.tolist(), "clusters must count from 0 by their lowest core")

    metric = case.eps, settings.metric, settings.metric_params, settings.p, settings.boxsize
    count, from_row = distances_by_row(case.X, *metric)
    from_row = within_time(from_row, case.options.get("times"), settings.time_eps, count)
    to_row = distances_by_row(case.X.T, *metric)[1] if settings.precomputed else None
    weights = np.broadcast_to(case.options.get("sample_weight", 1.0), count)
    # Noise, borders and cores get about equal shares of the sample.
    kinds = np.where(core, 2, labels >= 0)
    turns = np.random.default_rng(0).random(count) * np.bincount(kinds)[kinds]
    for row in np.argpartition(turns, size - 1)[:size].tolist():
        outward = from_row(row)
        inward = outward if to_row is None else to_row(row)
        reaches, claims = outward <= case.eps, core & (inward <= case.eps)
        weight, own, fault = math.fsum(weights[reaches]), labels[row], ""
        if core[row] != (weight >= case.min_samples):
            fault = f"its neighbours count {weight:g}"
        elif core[row]:
            # A core passes its cluster on to the cores that it reaches, unless theirs is lower. So
            # where reaching is mutual, the two must be in one cluster.
            apart = np.flatnonzero((core & reaches & (labels > own)) | (claims & (labels < own)))
            if len(apart):
                fault = f"its neighbour {apart[0]} is {outcome.describe(apart[0])}"
        elif own != (right := _border_label(labels[claims], inward[claims], settings.border)):
            fault = f"its core neighbours give it the label {right}"
        if fault:
            faults[row] = f"{outcome.describe(row)}, but {fault}"
    return faults


def _border_label(labels: np.ndarray, distances: np.ndarray, border: str) -> int:
    """Return the label of a row that is no core, given those of the cores that reach it."""
    if border == "noise" or not len(labels):
        return -1
    if border == "nearest":
        return labels[distances == distances.min()].min()
    return labels.max() if border == "last" else labels.min()
