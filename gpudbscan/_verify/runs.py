"""Clustering one case in every way, and comparing the results."""

import dataclasses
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
from .definition import faults_by_definition, suits_reference
from .reference import by_size, reference_dbscan
from .reference_distances import distances_by_row
from .reference_hierarchy import reference_hdbscan
from .report import Difference, Outcome, Report

#: The size limits and the numbering, with the values that change nothing.
NO_SIZE_RULES = {
    name: getattr(Settings, name) for name in ("min_cluster_size", "max_cluster_size", "numbering")
}


def check_case(case: Case, settings: Settings, report: Report) -> None:
    """Run a case on each available backend, and add what ran and what differed to the report."""
    own = {name: v for name, v in case.options.items() if name not in ("sample_weight", "times")}
    settings, outcomes = dataclasses.replace(settings, **own), {}
    for backend in _backends.NAMES:
        if backend not in report.unavailable:
            for engine, way, outcome in _runs(case, dataclasses.replace(settings, backend=backend)):
                report.ran.setdefault(backend, set()).add(engine)
                outcomes[f"{backend} ({engine} engine{way})"] = outcome
    if outcomes:
        for name, against, faults in _compare(case, settings, outcomes):
            if faults:
                report.differences.append(Difference(case.name, name, against, faults))


def _runs(case: Case, settings: Settings) -> Iterator[tuple[str, str, Outcome]]:
    """Yield an engine, any note on how it ran, and the outcome, for each way of one backend."""

    def run(way: str, **changes: Any) -> tuple[str, str, Outcome]:
        with thresholds.using(**changes):
            request = Request(case.X, settings, times=case.options.get("times"))
            weights = case.options.get("sample_weight")
            found = fit_request(request, case.eps, case.min_samples, weights)
        return found.engine, way, _outcome(found.core_rows, found.labels)

    engine, _, outcome = run("", engine="cell")
    yield engine, "", outcome
    if engine == "cell":  # Only what the cell engine takes has a second engine.
        yield run("", engine="tile")
    if engine in ("sparse", "block"):  # These look rows up in another way on large input.
        yield run(", filtering", fewest_rows_to_filter=0)


def _outcome(cores: np.ndarray, labels: np.ndarray) -> Outcome:
    core = np.zeros(len(labels), bool)
    core[cores] = True
    return Outcome(labels, core)


def _compare(
    case: Case, settings: Settings, runs: dict[str, Outcome]
) -> Iterator[tuple[str, str, dict[int, str]]]:
    """Yield the names of two things compared, and the rows in which the first is wrong."""
    if suits_reference(case):
        found = reference_dbscan(case.X, case.eps, min_samples=case.min_samples, **case.options)
        name, standard = "the reference", _outcome(*found)
        if case.expected is not None:
            known = standard._replace(labels=np.array(case.expected))
            yield name, "the known labels", standard.faults_against(known)
    elif settings.size_rules(weighted=True).apply:
        # The definition speaks of rows before any cluster is dropped or renumbered.
        name, plain = "a fit without size rules", dataclasses.replace(settings, **NO_SIZE_RULES)
        whole = next(_runs(case, plain))[2]
        yield name, "the definition", faults_by_definition(case, plain, [whole])[0]
        weights = np.broadcast_to(case.options.get("sample_weight", 1.0), len(whole.labels))
        labels = by_size(whole.labels, weights, *settings.pick(NO_SIZE_RULES).values())
        standard = Outcome(labels, whole.core & (labels >= 0))
    else:
        name, standard = next(iter(runs.items()))
        faults = faults_by_definition(case, settings, list(runs.values()))
        for run, wrong in zip(runs, faults, strict=True):
            yield run, "the definition", wrong
    for run, outcome in runs.items():
        yield run, name, outcome.faults_against(standard)


def check_hierarchies(settings: Settings, report: Report) -> None:
    """Add to the report where `HDBSCAN` differs from its reference, on the backends that it ran."""
    estimator = imported("._api.hierarchy.hdbscan").HDBSCAN
    for case, X, options in hierarchy_cases():
        metric = "precomputed" if sparse.issparse(X) else "euclidean"
        count, distances = distances_by_row(X, 1.0, metric, None, None, None)
        expected = reference_hdbscan(np.array([distances(i) for i in range(count)]), **options)
        weights = options.pop("sample_weight", None)
        options |= settings.pick(("n_jobs", "memory_limit"))
        for backend in report.ran:
            model = estimator(metric=metric, backend=backend, **options)
            model.fit(X, sample_weight=weights)
            faults = {}
            for name in ("outlier_scores", "probabilities", "labels"):
                found, right = getattr(model, f"{name}_"), getattr(expected, name)
                for row in np.flatnonzero(~(np.abs(found - right) <= 1e-9)).tolist():
                    faults[row] = f"{found[row]:g} in {name}_, not {right[row]:g}"
            if faults:
                rows = dict(sorted(faults.items()))
                report.differences.append(Difference(case, backend, "the reference", rows))
