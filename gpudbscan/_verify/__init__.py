"""Checking every backend and engine against the reference."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gpudbscan import _backends
from gpudbscan._api.choosing_eps.suggest import suggest_eps
from gpudbscan._api.fit import fit_request
from gpudbscan._api.reading import inputs
from gpudbscan._api.reading.times import check_presence, time_values
from gpudbscan._api.reading.weights import as_weights
from gpudbscan._api.request import Request
from gpudbscan._api.settings import SEARCH_OPTIONS, Settings, check_count, refuse
from gpudbscan._backends import thresholds

from .cases import HARD_CASES, Case, generated_cases
from .definition import Definition, sample_size, suits_reference
from .hierarchy import check_hierarchies
from .reference import by_size, reference_dbscan
from .report import Difference, Outcome, Report

#: The size rules, with the values that change nothing.
_SIZE_RULES = {
    name: getattr(Settings, name) for name in ("min_cluster_size", "max_cluster_size", "numbering")
}
#: The settings that are part of the question, and so can change the labels.
_DEFINING = ("metric", "metric_params", "p", "border", "boxsize", "time_eps", *_SIZE_RULES)
#: A case of at most so many rows and stored values also runs without compiled kernels.
_UNCOMPILED_ROWS, _UNCOMPILED_VALUES = 2000, 200_000
#: Marks the name of a run in plain Python.
_UNCOMPILED = ", uncompiled"


def verify(
    X: Any = None,
    eps: float | None = None,
    *,
    min_samples: int = 5,
    require: str | Iterable[str] = (),
    sample_weight: Any = None,
    times: Any = None,
    **options: Any,
) -> Report:
    """Run every available backend and engine, and compare them with the plain algorithm.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), default=None
        Without it, built-in hard cases are run. Where it is too large for `reference_dbscan`,
        the runs are compared with each other, and with the definition on a sample of rows.
    eps : float, default=None
        With X, the default is that of `suggest_eps`.
    require : str or iterable of str, default=()
        Backends, "numpy" or "cupy", without which the check fails.
    min_samples, sample_weight, times, **options
        As for `DBSCAN`. A `backend` other than "auto" is required, and is the only one run.

    Returns
    -------
    report : Report
        True, like its `ok`, if nothing differed and every required backend ran. It prints the
        backends that ran or were unavailable, and the first differing rows.

    Examples
    --------
    >>> from gpudbscan import verify
    >>> verify([[0.0], [1.0], [3.0]], 1.0, min_samples=2).ok
    True
    """
    settings, min_samples = Settings(**options), check_count(min_samples, "min_samples")
    required = (require,) if isinstance(require, str) else tuple(require)
    if not set(required) <= set(_backends.NAMES):
        raise refuse("require", f"made of the backend names {_backends.NAMES}", require)
    if settings.backend not in ("auto", *required):
        required += (settings.backend,)

    check_presence(times, settings)
    if X is None:
        given = [name for name in _DEFINING if getattr(settings, name) != getattr(Settings, name)]
        if given or eps is not None or sample_weight is not None or min_samples != 5:
            names = ", ".join(given) or "eps, min_samples or sample_weight"
            raise ValueError(f"The built-in cases bring their own parameters; pass X with {names}")
        cases = [*HARD_CASES, *generated_cases()]
        subject = f"{len(cases)} built-in cases, and some of HDBSCAN, against the reference"
    else:
        cases = [_own_case(X, eps, min_samples, sample_weight, times, options)]
        subject = _describe(cases[0])

    report = Report(subject, required)
    for name in _backends.NAMES:
        if reason := _why_not(name, settings, cases[0]):
            report.unavailable[name] = reason
    for case in cases:
        try:
            _check(case, settings, report)
        except Exception as error:
            error.add_note(f"while verifying: {case.name}")
            raise
    if X is None:
        check_hierarchies(settings, report)
    return report


def _own_case(
    X: Any,
    eps: float | None,
    min_samples: int,
    sample_weight: Any,
    times: Any,
    options: dict[str, Any],
) -> Case:
    settings = Settings(**options)
    X = inputs.as_matrix(X, settings)
    X = X.get() if _backends.on_device(X) else X
    if eps is None:
        eps = suggest_eps(X, min_samples, **settings.pick(SEARCH_OPTIONS) | {"backend": "auto"})
    own = {name: options[name] for name in _DEFINING if name in options}
    if sample_weight is not None:
        own["sample_weight"] = _backends.to_host(as_weights(sample_weight, X.shape[0]))
    if times is not None:
        own["times"] = _backends.to_host(time_values(times, settings, X.shape[0]))
    return Case("X", X, settings.read_eps(eps), min_samples, own)


def _describe(case: Case) -> str:
    sampled = f"each other and the definition on {sample_size(case):,} sampled rows"
    return (
        f"X of shape {case.X.shape} with eps={case.eps} and min_samples={case.min_samples}, "
        f"against {'the reference' if suits_reference(case) else sampled}"
    )


def _why_not(backend: str, settings: Settings, case: Case) -> str | None:
    if settings.backend not in ("auto", backend):
        return f"backend={settings.backend!r} leaves it out"
    request = Request(case.X, dataclasses.replace(settings, backend="numpy"))
    if backend != "numpy" and not (settings.tuned or request.precomputed):
        return f"metric={settings.metric!r} runs on the host only"
    return _backends.why_unavailable(backend)


def _outcome(cores: Any, labels: Any) -> Outcome:
    core = np.zeros(len(labels), bool)
    core[cores] = True
    return Outcome(labels, core)


def _runs(case: Case, settings: Settings, weights: Any) -> Iterator[tuple[str, str, Outcome]]:
    """Yield the engine of each way to cluster a case, a name for that way, and its outcome."""

    def run(way: str, **changes: Any) -> tuple[str, str, Outcome]:
        with thresholds.using(**changes):
            request = Request(case.X, settings, times=case.options.get("times"))
            found = fit_request(request, case.eps, case.min_samples, weights)
        name = f"{settings.backend} ({found.engine} engine{way})"
        return found.engine, name, _outcome(found.core_rows, found.labels)

    yield (first := run("", engine="cell", compile="always"))
    if first[0] == "cell":  # Only what the cell engine takes has a second compiled engine.
        yield run("", engine="tile", compile="always")
    if first[0] in ("sparse", "block"):  # These look rows up in another way on large input.
        yield run(", filtering", fewest_rows_to_filter=0, compile="always")
    is_small = case.X.shape[0] <= _UNCOMPILED_ROWS and case.X.size <= _UNCOMPILED_VALUES
    if settings.backend == "numpy" and is_small:
        yield run(_UNCOMPILED, engine="brute", compile="never")


def _check(case: Case, settings: Settings, report: Report) -> None:
    options = dict(case.options)
    weights = options.pop("sample_weight", None)
    options.pop("times", None)
    settings = dataclasses.replace(settings, **options)
    runs: dict[str, Outcome] = {}
    for backend in _backends.NAMES:
        if backend not in report.unavailable:
            on_backend = dataclasses.replace(settings, backend=backend)
            for engine, name, outcome in _runs(case, on_backend, weights):
                compiled = report.ran.setdefault(backend, set())
                (report.uncompiled if _UNCOMPILED in name else compiled).add(engine)
                runs[name] = outcome
    for run, against, faults in _compare(case, settings, weights, runs) if runs else ():
        if faults:
            report.differences.append(Difference(case.name, run, against, faults))


def _compare(
    case: Case, settings: Settings, weights: Any, runs: dict[str, Outcome]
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
        name, plain = "a fit without size rules", dataclasses.replace(settings, **_SIZE_RULES)
        whole = next(_runs(case, plain, weights))[-1]
        yield name, "the definition", Definition(case, plain, weights).faults([whole])[0]
        labels = by_size(whole.labels, weights, *(getattr(settings, key) for key in _SIZE_RULES))
        standard = Outcome(labels, whole.core & (labels >= 0))
    else:
        name, standard = next(iter(runs.items()))
        faults = Definition(case, settings, weights).faults(list(runs.values()))
        for run, wrong in zip(runs, faults, strict=True):
            yield run, "the definition", wrong
    for run, outcome in runs.items():
        yield run, name, outcome.faults_against(standard)
