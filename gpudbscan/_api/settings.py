"""The parameters that all entry points share, and their checks."""

import math
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Integral, Real
from types import NoneType
from typing import Any, Self, TypeGuard, get_args

import numpy as np
from numpy.typing import ArrayLike

from gpudbscan import _backends
from gpudbscan._algorithm.dbscan.numbering import SizeRules
from gpudbscan._backends.forks import imported
from gpudbscan._metrics import TUNED, ignored_columns, takes_differences
from gpudbscan.typing import (
    Algorithm,
    BackendName,
    Border,
    DBSCANOptions,
    MetricLike,
    MetricOptions,
    Numbering,
    RunOptions,
    SearchOptions,
    TimeSpan,
)

from .reading.mixed_columns import Rule
from .reading.units import in_metres, in_seconds

METRIC_OPTIONS, RUN_OPTIONS, SEARCH_OPTIONS, ALL_OPTIONS = (
    tuple(group.__annotations__)
    for group in (MetricOptions, RunOptions, SearchOptions, DBSCANOptions)
)
ALGORITHMS = get_args(Algorithm)
WITH_KERNELS = f"the metrics with kernels of their own are {', '.join(sorted(TUNED))}"
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_FOR_P = 'a power needs metric="minkowski"'
_P_TWICE = (
    "Parameter p is found in metric_params. The corresponding parameter from __init__ is ignored."
)


class InvalidParameterError(ValueError, TypeError):
    """A parameter has a wrong type or value. As in scikit-learn, it is caught as either."""

    __module__ = "gpudbscan"


def refuse(name: str, expected: str, value: object) -> InvalidParameterError:
    """Return the error to raise for a bad parameter, in the words of scikit-learn."""
    return InvalidParameterError(
        f"The {name!r} parameter must be {expected}. Got {value!r} instead."
    )


def warn_user(message: str, category: type[Warning]) -> None:
    """Warn at the line that called into this package, however many calls lie between."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == "gpudbscan":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def _valid_metrics(algorithm: str) -> list[str]:
    return imported("sklearn.neighbors").VALID_METRICS[algorithm]


def tree_takes(algorithm: str, metric: object) -> bool:
    """Tell whether scikit-learn allows a named metric with "kd_tree" or "ball_tree"."""
    return ("haversine" if metric == "latlon" else metric) in _valid_metrics(algorithm)


def _is_positive(value: Any, finite: bool = True) -> TypeGuard[float]:
    real = isinstance(value, (float, int, Real))  # The plain types are far quicker to test.
    return real and value > 0 and (value < math.inf or not finite)


def check_positive(value: object, name: str) -> float:
    if not _is_positive(value):
        raise refuse(name, "a finite number greater than 0", value)
    return float(value)


def check_count(count: object, name: str) -> int:
    count = _backends.number_on_host(count)
    if not isinstance(count, (int, Integral)) or int(count) < 1:
        raise refuse(name, "an integer of at least 1", count)
    return int(count)


def check_choice(value: object, name: str, choices: tuple[object, ...], other: str = "") -> None:
    if not isinstance(value, (str, bool, np.bool_, NoneType)) or value not in choices:
        raise refuse(name, f"one of {', '.join(map(repr, choices))}{other}", value)


def _in_bytes(limit: object) -> int | None:
    """Return the bytes that a number or a text such as "2GB" stands for, if it does."""
    if isinstance(limit, str) and (match := _SIZE.fullmatch(limit)):
        number, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        limit = float(number) * (1024 if binary else 1000) ** power
    return int(limit) if _is_positive(limit) else None


def _is_size(size: object) -> bool:
    return _is_positive(size) and not isinstance(size, bool)


def _is_span(span: object) -> bool:
    length = in_seconds(span) if isinstance(span, np.timedelta64 | str | timedelta) else span
    is_number = isinstance(length, Real) and not isinstance(span, bool)
    return is_number and (length == 0 or _is_positive(length))


_CHOICES = {
    "algorithm": Algorithm,
    "backend": BackendName,
    "border": Border,
    "numbering": Numbering,
}
#: For the other options that can be judged alone: a test, and what it asks for.
_TESTS: dict[str, tuple[Callable[[Any], object], str]] = {
    "metric_params": (lambda params: isinstance(params, dict), "a dict or None"),
    "leaf_size": (lambda n: isinstance(n, Integral) and int(n) > 0, "an integer of at least 1"),
    "p": (lambda p: _is_positive(p, finite=False), "None or a number greater than 0"),
    "n_jobs": (lambda n: isinstance(n, Integral) and n != 0, "None or an integer other than 0"),
    "memory_limit": (_in_bytes, 'None, a positive number of bytes or a size like "2GB"'),
    "progress": (lambda shown: shown in (True, False), "True or False"),
    "min_cluster_size": (_is_size, "None or a finite number greater than 0"),
    "max_cluster_size": (_is_size, "None or a finite number greater than 0"),
    "time_eps": (_is_span, 'None, a finite number of at least 0, or a duration such as "30min"'),
}


def _check_option(name: str, value: object) -> None:
    if name in _CHOICES:
        check_choice(value, name, get_args(_CHOICES[name]))
    elif name in _TESTS and not _TESTS[name][0](value):
        raise refuse(name, _TESTS[name][1], value)


@dataclass
class Settings:
    """The parameters of `DBSCAN` that every entry point takes, checked."""

    metric: MetricLike = "euclidean"
    metric_params: Mapping[str, object] | None = None
    algorithm: Algorithm = "auto"
    leaf_size: int = 30
    p: float | None = None
    n_jobs: int | None = None
    backend: BackendName = "auto"
    border: Border = "first"
    boxsize: ArrayLike | None = None
    memory_limit: int | str | None = None
    progress: bool = False
    min_cluster_size: float | None = None
    max_cluster_size: float | None = None
    numbering: Numbering = "row"
    time_eps: TimeSpan | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not getattr(Settings, name):  # A default needs no check.
                _check_option(name, value)
        if self.boxsize is not None or self.metric_params:
            on_host = _backends.parameter_on_host((self.boxsize, self.metric_params))
            self.boxsize, self.metric_params = on_host
        #: A copy of `metric_params` that is never None, and the `memory_limit` in bytes.
        self.params: dict[str, Any] = dict(self.metric_params or {})
        self.budget = None if self.memory_limit is None else _in_bytes(self.memory_limit)
        #: Whether the metric has kernels. The others are left to scikit-learn, on the host.
        self.tuned = isinstance(self.metric, str) and self.metric in TUNED
        self.precomputed = str(self.metric) == "precomputed"
        self._check_metric()
        if (self.min_cluster_size or 0) > (self.max_cluster_size or math.inf):
            expected = f"at least min_cluster_size, which is {self.min_cluster_size}"
            raise refuse("max_cluster_size", expected, self.max_cluster_size)

    def _check_metric(self) -> None:
        """Refuse an unknown metric, and any option that the metric does not take."""
        metric = self.metric
        if not (self.tuned or self.precomputed or callable(metric)):
            known = tuple(sorted({*TUNED, "precomputed", *_valid_metrics("brute")}))
            check_choice(metric, "metric", known, " or a callable")
        for name in () if self.tuned else ("boxsize", "time_eps"):
            if getattr(self, name) is not None:
                raise ValueError(f"metric={metric!r} does not take {name}; {WITH_KERNELS}")
        # scikit-learn's HDBSCAN needs `max_distance` to fill a sparse matrix, and ours does not.
        if self.precomputed and self.params.keys() - {"max_distance"}:
            raise ValueError('metric="precomputed" does not take metric_params')
        if "p" in self.params:
            if self.tuned and metric not in ("minkowski", "p"):
                raise ValueError(f"metric={metric!r} does not take metric_params ['p']; {_FOR_P}")
            if self.tuned and self.params["p"] is not None:
                _check_option("p", self.params["p"])
            if self.p is not None:
                warn_user(_P_TWICE, SyntaxWarning)
                self.p = None
        is_tree = self.algorithm in ("ball_tree", "kd_tree")
        own_ball_tree = callable(metric) and self.algorithm == "ball_tree"
        if is_tree and not own_ball_tree and not tree_takes(self.algorithm, metric):
            raise ValueError(f"Metric {metric!r} not valid for algorithm={self.algorithm!r}")

    def pick(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the options of these names, to pass on as keywords."""
        return {name: getattr(self, name) for name in names}

    def on(self, backend: BackendName, **changes: Any) -> Self:
        """Return a copy for another backend."""
        return replace(self, backend=backend, **changes)

    def size_rules(self, weighted: bool) -> SizeRules:
        """Return the size limits and the numbering, once it is known if rows have weights."""
        for name in ("min_cluster_size", "max_cluster_size"):
            if not weighted and (getattr(self, name) or 0) % 1:
                expected = "a whole number of rows, unless there is a sample_weight"
                raise refuse(name, expected, getattr(self, name))
        least, most = self.min_cluster_size or -math.inf, self.max_cluster_size or math.inf
        return SizeRules(float(least), float(most), self.numbering)

    def read_eps(self, eps: object, name: str = "eps") -> float:
        """Check a radius. Under "latlon" it may be a text with a unit, which is put in metres."""
        if not isinstance(eps, str):
            radius = check_positive(eps, name)
            if self.metric == "haversine" and radius > math.pi:
                shown = f"{name.removesuffix('_values')}={radius:g}"
                raise ValueError(
                    f"{shown} is more than pi, so it covers the whole sphere: the haversine metric "
                    f"takes radians. On the Earth, {radius:g} m is {shown} / 6_371_008.8, and a km "
                    '1,000 times that; metric="latlon" takes degrees and metres'
                )
            return radius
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
        """The columns that the metric gives a weight of zero."""
        return ignored_columns(self.params)


def read_options(function: str, options: Mapping[str, Any], allowed: tuple[str, ...]) -> Settings:
    """Check the `**options` of a public function, and refuse those that it would not use."""
    for name in options:
        if name not in allowed:
            raise InvalidParameterError(
                f"{function}() does not take {name!r}. Besides its named parameters, it takes "
                f"{', '.join(allowed)}."
            )
    if "metric" not in options and options.get("p") not in (None, 2):
        raise InvalidParameterError(f"{function}() is Euclidean by default, and {_FOR_P}")
    return Settings(**options)
