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


def _work_per_row(case: Case) -> int:
    count, columns = case.X.shape
    return count * (2 if case.options.get("metric") == "precomputed" else columns + 2)


def suits_reference(case: Case) -> bool:
    return case.X.shape[0] * _work_per_row(case) <= _WORK


def sample_size(case: Case) -> int:
    return min(max(int(_WORK / _work_per_row(case)), _FEWEST_ROWS), _MOST_ROWS, case.X.shape[0])


def _sample_rows(case: Case, outcomes: list[Outcome]) -> list[int]:
    """Pick rows that runs disagree on, then noise, borders and cores in equal shares."""
    rng, size, first = np.random.default_rng(0), sample_size(case), outcomes[0]
    disputed = [row for other in outcomes[1:] for row in list(other.faults_against(first))[:5]]
    kinds = first.labels < 0, ~first.core & (first.labels >= 0), first.core
    shares = [rng.permutation(np.flatnonzero(kind))[: size // 3] for kind in kinds]
    others = rng.choice(len(first.core), size, replace=False)
    return sorted(
        list(dict.fromkeys([*disputed, *np.concatenate([*shares, others]).tolist()]))[:size]
    )


def faults_by_definition(
    case: Case, settings: Settings, outcomes: list[Outcome]
) -> list[dict[int, str]]:
    """Return for each outcome what is wrong with its numbering and with the sampled rows."""
    metric = case.eps, settings.metric, settings.metric_params, settings.p, settings.boxsize
    count, from_row = distances_by_row(case.X, *metric)
    from_row = within_time(from_row, case.options.get("times"), settings.time_eps, count)
    to_row = distances_by_row(case.X.T, *metric)[1] if settings.precomputed else None
    weights = np.broadcast_to(case.options.get("sample_weight", 1.0), count)
    found = [_misnumbered(outcome) for outcome in outcomes]
    for row in _sample_rows(case, outcomes):
        outward = from_row(row)
        inward = outward if to_row is None else to_row(row)
        near = outward <= case.eps
        weight = math.fsum(weights[near])
        for outcome, faults in zip(outcomes, found, strict=True):
            if outcome.core[row] != (weight >= case.min_samples):
                fault = f"its neighbours count {weight:g}"
            elif outcome.core[row]:
                fault = _fault_of_core(outcome, row, near, inward <= case.eps)
            else:
                label = _border_label(outcome, inward, case.eps, settings.border)
                wrong = outcome.labels[row] != label
                fault = f"its core neighbours give it the label {label}" if wrong else ""
            if fault:
                faults[row] = f"{outcome.describe(row)}, but {fault}"
    return [dict(sorted(faults.items())) for faults in found]


def _fault_of_core(outcome: Outcome, row: int, reaches: np.ndarray, reached_by: np.ndarray) -> str:
    # A core passes its cluster on to the cores that it reaches, unless theirs is lower. So where
    # reaching is mutual, the two must be in one cluster.
    labels, core = outcome
    apart = core & np.where(labels > labels[row], reaches, reached_by & (labels < labels[row]))
    other = int(apart.argmax())
    return f"its neighbour {other} is {outcome.describe(other)}" if apart[other] else ""


def _border_label(outcome: Outcome, distances: np.ndarray, eps: float, border: str) -> int:
    """Return the label of a row that is no core, given the distances of all rows to it."""
    claims = outcome.core & (distances <= eps)
    if border == "noise" or not claims.any():
        return -1
    if border == "nearest":
        claims &= distances == distances[claims].min()
    return outcome.labels[claims].max() if border == "last" else outcome.labels[claims].min()


def _misnumbered(outcome: Outcome) -> dict[int, str]:
    """Return the cores that are noise, or whose cluster comes before its turn."""
    cores = np.flatnonzero(outcome.core)
    labels = outcome.labels[cores]
    highest_before = np.maximum.accumulate(np.r_[-1, labels])[:-1]
    wrong = cores[(labels < 0) | (labels > highest_before + 1)]
    return dict.fromkeys(wrong.tolist(), "clusters must count from 0 by their lowest core row")
