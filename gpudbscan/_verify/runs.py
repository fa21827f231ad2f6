"""Clustering one case in every way, and comparing the results."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpudbscan import _backends
from gpudbscan._api.fit import fit_request
from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._backends import thresholds

from .cases import Case
from .definition import Definition, suits_reference
from .reference import by_size, reference_dbscan
from .report import Difference, Outcome, Report

#: The size limits and the numbering, with the values that change nothing.
NO_SIZE_RULES = {
    name: getattr(Settings, name) for name in ("min_cluster_size", "max_cluster_size", "numbering")
}


class Run(NamedTuple):
    """One way to cluster a case, and its outcome."""

    name: str
    engine: str
    outcome: Outcome


def check_case(case: Case, settings: Settings, report: Report) -> None:
    """Run a case on each available backend, and add what ran and what differed to the report."""
    options = dict(case.options)
    weights = options.pop("sample_weight", None)
    options.pop("times", None)
    settings = dataclasses.replace(settings, **options)
    outcomes: dict[str, Outcome] = {}
    for backend in _backends.NAMES:
        if backend not in report.unavailable:
            engines = report.ran.setdefault(backend, set())
            for run in _runs(case, dataclasses.replace(settings, backend=backend), weights):
                engines.add(run.engine)
                outcomes[run.name] = run.outcome
    if outcomes:
        for name, against, faults in _compare(case, settings, weights, outcomes):
            if faults:
                report.differences.append(Difference(case.name, name, against, faults))


def _runs(case: Case, settings: Settings, weights: np.ndarray | None) -> Iterator[Run]:
    """Yield a run for each way in which one backend can cluster a case."""

    def run(way: str, **changes: Any) -> Run:
        with thresholds.using(**changes):
            request = Request(case.X, settings, times=case.options.get("times"))
            found = fit_request(request, case.eps, case.min_samples, weights)
        name = f"{settings.backend} ({found.engine} engine{way})"
        outcome = _outcome(found.core_rows, found.labels)
        return Run(name, found.engine, outcome)

    yield (first := run("", engine="cell"))
    if first.engine == "cell":  # Only what the cell engine takes has a second engine.
        yield run("", engine="tile")
    if first.engine in ("sparse", "block"):  # These look rows up in another way on large input.
        yield run(", filtering", fewest_rows_to_filter=0)


def _outcome(cores: np.ndarray, labels: np.ndarray) -> Outcome:
    core = np.zeros(len(labels), bool)
    core[cores] = True
    return Outcome(labels, core)


def _compare(
    case: Case, settings: Settings, weights: np.ndarray | None, runs: dict[str, Outcome]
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
        whole = next(_runs(case, plain, weights)).outcome
        yield name, "the definition", Definition(case, plain, weights).faults([whole])[0]
        labels = by_size(whole.labels, weights, *(getattr(settings, key) for key in NO_SIZE_RULES))
        standard = Outcome(labels, whole.core & (labels >= 0))
    else:
        name, standard = next(iter(runs.items()))
        faults = Definition(case, settings, weights).faults(list(runs.values()))
        for run, wrong in zip(runs, faults, strict=True):
            yield run, "the definition", wrong
    for run, outcome in runs.items():
        yield run, name, outcome.faults_against(standard)
