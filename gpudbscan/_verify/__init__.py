"""Checking every backend and engine against the reference."""

from collections.abc import Iterable
from typing import Unpack

from gpudbscan import _backends
from gpudbscan._api.choosing_eps import suggest_eps
from gpudbscan._api.entry_point import entry_point
from gpudbscan._api.reading import inputs
from gpudbscan._api.reading.times import check_presence, time_values
from gpudbscan._api.reading.transfer import as_weights
from gpudbscan._api.settings import (
    ALL_OPTIONS,
    SEARCH_OPTIONS,
    Settings,
    check_count,
    read_options,
    refuse,
)
from gpudbscan.typing import ColumnLike, DBSCANOptions, MatrixLike, Radius

from .cases import HARD_CASES, Case, generated_cases
from .report import Report
from .runs import NO_SIZE_RULES, check_case, check_hierarchies, sample_size

#: The settings that are part of the question, and so can change the labels.
_DEFINING = ("metric", "metric_params", "p", "border", "boxsize", "time_eps", *NO_SIZE_RULES)


@entry_point
def verify(
    X: MatrixLike | None = None,
    eps: Radius | None = None,
    *,
    min_samples: int = 5,
    require: str | Iterable[str] = (),
    sample_weight: ColumnLike | None = None,
    times: ColumnLike | None = None,
    **options: Unpack[DBSCANOptions],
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
    backend : {"auto", "numpy", "cupy"}, default="auto"
        "auto" runs every available backend. Any other is required, and is the only one run.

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
    settings = read_options("verify", options, ALL_OPTIONS)
    min_samples = check_count(min_samples, "min_samples")
    required = (require,) if isinstance(require, str) else tuple(require)
    if not set(required) <= set(_backends.NAMES):
        raise refuse("require", f"made of the backend names {_backends.NAMES}", require)
    if settings.backend not in ("auto", *required):
        required += (settings.backend,)

    check_presence(times, settings)
    if X is None:
        values = settings.pick(_DEFINING).items()
        given = [name for name, value in values if str(value) != str(getattr(Settings, name))]
        if given or eps is not None or sample_weight is not None or min_samples != 5:
            names = ", ".join(given) or "eps, min_samples or sample_weight"
            raise ValueError(f"The built-in cases bring their own parameters; pass X with {names}")
        cases = [*HARD_CASES, *generated_cases()]
        subject = f"{len(cases)} built-in cases, and some of HDBSCAN, against the reference"
    else:
        rows, own = _backends.to_host(inputs.read_points(X, settings)[0]), settings.pick(_DEFINING)
        if eps is None:
            eps = suggest_eps(rows, min_samples, **settings.on("auto").pick(SEARCH_OPTIONS))
        if sample_weight is not None:
            own["sample_weight"] = _backends.to_host(as_weights(sample_weight, rows.shape[0]))
        if times is not None:
            own["times"] = _backends.to_host(time_values(times, settings, rows.shape[0]))
        cases = [case := Case("X", rows, settings.read_eps(eps), min_samples, own)]
        subject = f"X of shape {rows.shape} with eps={case.eps} and min_samples={min_samples}, "
        if size := sample_size(case):
            subject += f"against each other and the definition on {size:,} sampled rows"
        else:
            subject += "against the reference"

    report = Report(subject, required)
    for name in _backends.NAMES:
        if reason := _why_not(name, settings):
            report.unavailable[name] = reason
    for case in cases:
        try:
            check_case(case, settings, report)
        except Exception as error:
            error.add_note(f"while verifying: {case.name}")
            raise
    if X is None:
        check_hierarchies(settings, report)
    if _backends.interprets():
        report.uncompiled.update(report.ran.get("numpy", ()))
    return report


def _why_not(backend: str, settings: Settings) -> str | None:
    """Return the reason why a backend cannot run with these settings, or None if it can."""
    if settings.backend not in ("auto", backend):
        return f"backend={settings.backend!r} leaves it out"
    if backend != "numpy" and not (settings.tuned or settings.precomputed):
        return f"metric={settings.metric!r} runs on the host only"
    return _backends.why_unavailable(backend)
