"""The parameters that all entry points share, and their checks."""

import math
import re
import warnings
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.dbscan.borders import BORDER_RULES
from gpudbscan._algorithm.dbscan.sizes import NUMBERINGS, SizeRules
from gpudbscan._metrics import TUNED, ignored_columns, takes_differences

from .reading.durations import in_seconds
from .reading.lengths import in_metres
from .reading.mixed_columns import Rule

_ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")
_SIZE_LIMITS = ("min_cluster_size", "max_cluster_size")
_OWN_METRICS = {*TUNED, "precomputed"}
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_P_TWICE = (
    "Parameter p is found in metric_params. The corresponding parameter from __init__ is ignored."
)


class InvalidParameterError(ValueError, TypeError):
    """A parameter has a wrong type or value. As in scikit-learn, it is caught as either."""


def refuse(name: str, expected: str, value: Any) -> InvalidParameterError:
    return InvalidParameterError(
        f"The {name!r} parameter must be {expected}. Got {value!r} instead."
    )


def _valid_metrics(algorithm: str) -> list[str]:
    from sklearn.neighbors import VALID_METRICS

    return VALID_METRICS[algorithm]


def _is_positive(value: Any, finite: bool = True) -> bool:
    real = isinstance(value, float | Real)
    return real and value > 0 and (value < math.inf or not finite)


def check_positive(value: Any, name: str) -> float:
    if not _is_positive(value):
        raise refuse(name, "a finite number greater than 0", value)
    return float(value)


def check_count(count: Any, name: str) -> int:
    if not isinstance(count, int | Integral) or count < 1:
        raise refuse(name, "an integer of at least 1", count)
    return int(count)


def _check_choice(value: Any, name: str, choices: tuple[str, ...], other: str = "") -> None:
    if not isinstance(value, str) or value not in choices:
        raise refuse(name, f"one of {', '.join(map(repr, choices))}{other}", value)


def _in_bytes(limit: Any) -> int | None:
    if limit is None:
        return None
    size = limit
    if isinstance(limit, str) and (match := _SIZE.fullmatch(limit)):
        number, prefix, binary = match.groups()
        size = float(number) * (1024 if binary else 1000) ** " kmgt".index((prefix or " ").lower())
    if not _is_positive(size) or size < 1:
        raise refuse("memory_limit", 'None, a positive number of bytes or a size like "2GB"', limit)
    return int(size)


@dataclass
class Settings:
    """The parameters of `DBSCAN` that every entry point takes, checked."""

    metric: Any = "euclidean"
    metric_params: dict[str, Any] | None = None
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float | None = None
    n_jobs: int | None = None
    backend: str = "auto"
    border: str = "first"
    boxsize: Any = None
    memory_limit: Any = None
    progress: bool = False
    min_cluster_size: float | None = None
    max_cluster_size: float | None = None
    numbering: str = "row"
    time_eps: Any = None

    def __post_init__(self) -> None:
        if not callable(self.metric) and str(self.metric) not in _OWN_METRICS:
            known = tuple(sorted({*_OWN_METRICS, *_valid_metrics("brute")}))
            _check_choice(self.metric, "metric", known, " or a callable")
        if not isinstance(self.metric_params, dict | None):
            raise refuse("metric_params", "a dict or None", self.metric_params)
        _check_choice(self.algorithm, "algorithm", _ALGORITHMS)
        _check_choice(self.backend, "backend", ("auto", *_backends.NAMES))
        _check_choice(self.border, "border", BORDER_RULES)
        check_count(self.leaf_size, "leaf_size")
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise refuse("n_jobs", "None or an integer other than 0", self.n_jobs)
        if self.progress not in (True, False):
            raise refuse("progress", "True or False", self.progress)
        self.params = dict(self.metric_params or {})
        for p in (self.p, self.params.get("p") if self.metric in ("minkowski", "p") else None):
            if p is not None and not _is_positive(p, finite=False):
                raise refuse("p", "None or a number greater than 0", p)
        if self.p is not None and "p" in self.params:
            warnings.warn(_P_TWICE, SyntaxWarning, stacklevel=4)
            self.p = None
        if self.algorithm in ("ball_tree", "kd_tree"):
            allowed = callable(self.metric) and self.algorithm == "ball_tree"
            known_as = "haversine" if self.metric == "latlon" else self.metric
            if not allowed and known_as not in _valid_metrics(self.algorithm):
                raise ValueError(
                    f"Metric {self.metric!r} not valid for algorithm={self.algorithm!r}"
                )
        self.budget = _in_bytes(self.memory_limit)
        self._check_sizes()
        self._check_time_eps()

    def _check_sizes(self) -> None:
        _check_choice(self.numbering, "numbering", NUMBERINGS)
        for name in _SIZE_LIMITS:
            size = getattr(self, name)
            if size is not None and (isinstance(size, bool) or not _is_positive(size)):
                raise refuse(name, "None or a finite number greater than 0", size)
        if (self.min_cluster_size or 0) > (self.max_cluster_size or math.inf):
            expected = f"at least min_cluster_size, which is {self.min_cluster_size}"
            raise refuse("max_cluster_size", expected, self.max_cluster_size)

    def _check_time_eps(self) -> None:
        if self.time_eps is None:
            return
        length = in_seconds(self.time_eps)
        if length is None and not isinstance(self.time_eps, bool | np.timedelta64):
            length = self.time_eps
        if not isinstance(length, Real) or not (length == 0 or _is_positive(length)):
            expected = 'None, a finite number of at least 0, or a duration such as "30min"'
            raise refuse("time_eps", expected, self.time_eps)
        if not isinstance(self.metric, str) or self.metric not in TUNED:
            raise ValueError(
                f"metric={self.metric!r} does not take time_eps; those that do are "
                f"{', '.join(sorted(TUNED))}"
            )

    def on(self, backend: str, **changes: Any) -> Self:
        return replace(self, backend=backend, **changes)

    def size_rules(self, weighted: bool) -> SizeRules:
        for name in _SIZE_LIMITS:
            if not weighted and (getattr(self, name) or 0) % 1:
                expected = "a whole number of rows, unless there is a sample_weight"
                raise refuse(name, expected, getattr(self, name))
        least, most = self.min_cluster_size or -math.inf, self.max_cluster_size or math.inf
        return SizeRules(float(least), float(most), self.numbering)

    def read_eps(self, eps: Any, name: str = "eps") -> float:
        """Check a radius. Under "latlon" it may be a text with a unit, which is put in metres."""
        if not isinstance(eps, str):
            return check_positive(eps, name)
        metres = in_metres(eps)
        if self.metric != "latlon":
            hint = ', as only metric="latlon" takes a length with a unit' if metres else ""
            raise refuse(name, f"a finite number greater than 0{hint}", eps)
        if not metres:
            expected = 'metres, or a length above 0 in mm, cm, m, km, ft, mi or nmi, such as "50m"'
            raise refuse(name, expected, eps)
        return metres

    @property
    def large_integers(self) -> Rule:
        """What the metric allows to be done to integers that float64 would round."""
        if not takes_differences(self.metric):
            return "round"
        return "shift" if self.boxsize is None else "keep"

    @property
    def ignored_columns(self) -> list[int]:
        return ignored_columns(self.params)

    def check_radius(self, eps: float) -> None:
        """Refuse an eps that can only be in the wrong unit for the metric."""
        if self.metric == "haversine" and math.pi < eps < math.inf:
            raise ValueError(
                f"eps={eps:g} is more than pi, so it covers the whole sphere: the haversine metric "
                f"takes eps in radians. On the Earth, {eps:g} m is eps={eps:g} / 6_371_008.8, and "
                f'{eps:g} km is eps={eps:g} / 6_371.0088; metric="latlon" takes degrees and metres'
            )
