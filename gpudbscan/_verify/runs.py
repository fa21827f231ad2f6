"""Clustering one case in every way, and comparing the results with the reference.

Where that would take too long, single rows are checked against the definition.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from gpudbscan import _backends
from gpudbscan._api.fit import fit_request
from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._backends import thresholds
from gpudbscan._backends.forks import imported

from .cases import Case, hierarchy_cases
from .reference import by_size, reference_dbscan
from .reference_distances import distances_by_row, within_time
from .reference_hierarchy import Hierarchy, chosen_below, core_distances
from .report import Outcome, Report

#: The size limits and the numbering, with the values that change nothing.
NO_SIZE_RULES = {
    name: getattr(Settings, name) for name in ("min_cluster_size", "max_cluster_size", "numbering")
}
#: The reference gets through about this many values in ten seconds.
_WORK = 5e8
_FEWEST_ROWS, _MOST_ROWS = 30, 1000


def check_case(case: Case, settings: Settings, report: Report) -> None:
    """Run a case on each available backend, and add what ran and what differed to the report."""
    own = {name: v for name, v in case.options.items() if name not in ("sample_weight", "times")}
    settings, runs = dataclasses.replace(settings, **own), {}
    for backend in _backends.NAMES:
        if backend not in report.unavailable:
            for engine, way, outcome in _runs(case, settings.on(backend)):
                report.ran.setdefault(backend, set()).add(engine)
                runs[f"{backend} ({engine} engine{way})"] = outcome
    if not runs:
        return
    if (size := sample_size(case)) is None:
        found = reference_dbscan(case.X, case.eps, min_samples=case.min_samples, **case.options)
        name, standard = "the reference", Outcome.of(*found)
        if case.expected is not None:
            known = standard._replace(labels=np.array(case.expected))
            report._add(case.name, name, "the known labels", standard.faults_against(known))
    else:
        # One run is checked on a sample, and all others must equal it. The definition speaks of
        # rows before any cluster is dropped or renumbered.
        name, whole = next(iter(runs.items()))
        plain = dataclasses.replace(settings, **NO_SIZE_RULES)
        if settings.size_rules(weighted=True).apply:
            name, whole = "a fit without size rules", next(_runs(case, plain))[2]
        faults = faults_by_definition(case, plain, whole, size)
        report._add(case.name, name, "the definition", faults)
        weights = np.broadcast_to(case.options.get("sample_weight", 1.0), len(whole.labels))
        labels = by_size(whole.labels, weights, *settings.pick(NO_SIZE_RULES).values())
        standard = Outcome(labels, whole.core & (labels >= 0))
    for run, outcome in runs.items():
        report._add(case.name, run, name, outcome.faults_against(standard))


def _runs(case: Case, settings: Settings) -> Iterator[tuple[str, str, Outcome]]:
    """Yield an engine, any note on how it ran, and the outcome, for each way of one backend."""

    def run(way: str, **changes: Any) -> tuple[str, str, Outcome]:
        with thresholds.using(**changes):
            request = Request(case.X, settings, times=case.options.get("times"))
            weights = case.options.get("sample_weight")
            found = fit_request(request, case.eps, case.min_samples, weights)
        return found.engine, way, Outcome.of(found.core_rows, found.labels)

    engine, _, outcome = run("", engine="cell")
    yield engine, "", outcome
    if engine == "cell":  # Only what the cell engine takes has a second engine.
        yield run("", engine="tile")
    if engine in ("sparse", "block"):  # These look rows up in another way on large input.
        yield run(", filtering", fewest_rows_to_filter=0)


def check_hierarchies(settings: Settings, report: Report) -> None:
    """Add to the report where `HDBSCAN` differs from its reference, on the backends that it ran."""
    estimator = imported("._api.hierarchy.hdbscan").HDBSCAN
    for case, X, min_samples, weights, method in hierarchy_cases():
        metric = "precomputed" if sparse.issparse(X) else "euclidean"
        count, distances = distances_by_row(X, 1.0, metric, None, None, None)
        D = np.array([distances(row) for row in range(count)])
        masses = np.ones(count) if weights is None else weights
        model = estimator(min_samples=min_samples, metric=metric, cluster_selection_method=method)
        tree = Hierarchy(D, core_distances(D, min_samples, masses), masses, model.min_cluster_size)
        expected = tree.results(chosen_below(tree.root, leaves=method == "leaf"))
        for backend in report.ran:
            model.set_params(backend=backend, **settings.pick(("n_jobs", "memory_limit")))
            model.fit(X, sample_weight=weights)
            faults = {
                row: f"{found:g} in {name}, not {right:g}"
                for name, values in expected.items()
                for row, (found, right) in enumerate(zip(getattr(model, name), values, strict=True))
                if not abs(found - right) <= 1e-9
            }
            report._add(case, backend, "the reference", faults)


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
