"""The parameters that all entry points share, and their checks."""

import math
import re
import sys
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from types import NoneType
from typing import Any, Self, TypeGuard, get_args

import numpy as np
from numpy.typing import ArrayLike

from gpudbscan import _backends
from gpudbscan._algorithm.dbscan.borders import BORDER_RULES
from gpudbscan._algorithm.dbscan.sizes import NUMBERINGS, SizeRules
from gpudbscan._backends.forks import imported
from gpudbscan._metrics import TUNED, ignored_columns, takes_differences

from .reading.mixed_columns import Rule
from .reading.units import in_metres, in_seconds
from .types import (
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

METRIC_OPTIONS, RUN_OPTIONS, SEARCH_OPTIONS, ALL_OPTIONS = (
    tuple(group.__annotations__)
    for group in (MetricOptions, RunOptions, SearchOptions, DBSCANOptions)
)
ALGORITHMS, _BACKENDS = get_args(Algorithm), get_args(BackendName)
_SIZE_LIMITS = ("min_cluster_size", "max_cluster_size")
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
    if limit is None:
        return None
    size: object = limit
    if isinstance(limit, str) and (match := _SIZE.fullmatch(limit)):
        number, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        size = float(number) * (1024 if binary else 1000) ** power
    if not _is_positive(size) or size < 1:
        raise refuse("memory_limit", 'None, a positive number of bytes or a size like "2GB"', limit)
    return int(size)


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
        #: Whether the metric has kernels. The others are left to scikit-learn, on the host.
        self.tuned = isinstance(self.metric, str) and self.metric in TUNED
        if self.boxsize is not None or self.metric_params:
            on_host = _backends.parameter_on_host((self.boxsize, self.metric_params))
            self.boxsize, self.metric_params = on_host
        self._check_metric()
        self._check_algorithm()
        check_choice(self.backend, "backend", _BACKENDS)
        check_choice(self.border, "border", BORDER_RULES)
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise refuse("n_jobs", "None or an integer other than 0", self.n_jobs)
        if self.progress not in (True, False):
            raise refuse("progress", "True or False", self.progress)
        #: The `memory_limit` in bytes.
        self.budget = _in_bytes(self.memory_limit)
        self._check_sizes()
        self._check_time_eps()

    def _check_metric(self) -> None:
        if not (self.tuned or callable(self.metric) or str(self.metric) == "precomputed"):
            known = tuple(sorted({*TUNED, "precomputed", *_valid_metrics("brute")}))
            check_choice(self.metric, "metric", known, " or a callable")
        if not isinstance(self.metric_params, (dict, NoneType)):
            raise refuse("metric_params", "a dict or None", self.metric_params)
        #: A copy of `metric_params` that is never None.
        self.params: dict[str, Any] = dict(self.metric_params or {})
        has_power = self.metric in ("minkowski", "p")
        if self.boxsize is not None and not self.tuned:
            raise ValueError(f"metric={self.metric!r} does not take boxsize")
        # scikit-learn's HDBSCAN needs `max_distance` to fill a sparse matrix, and ours does not.
        if self.params.keys() - {"max_distance"} and self.precomputed:
            raise ValueError('metric="precomputed" does not take metric_params')
        if "p" in self.params and self.tuned and not has_power:
            raise ValueError(f"metric={self.metric!r} does not take metric_params ['p']; {_FOR_P}")
        for p in (self.p, self.params.get("p") if has_power else None):
            if p is not None and not _is_positive(p, finite=False):
                raise refuse("p", "None or a number greater than 0", p)
        if self.p is not None and "p" in self.params:
            warn_user(_P_TWICE, SyntaxWarning)
            self.p = None

    def _check_algorithm(self) -> None:
        check_choice(self.algorithm, "algorithm", ALGORITHMS)
        check_count(self.leaf_size, "leaf_size")
        is_tree = self.algorithm in ("ball_tree", "kd_tree")
        own_ball_tree = callable(self.metric) and self.algorithm == "ball_tree"
        if is_tree and not own_ball_tree and not tree_takes(self.algorithm, self.metric):
            raise ValueError(f"Metric {self.metric!r} not valid for algorithm={self.algorithm!r}")

    def _check_sizes(self) -> None:
        check_choice(self.numbering, "numbering", NUMBERINGS)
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
        length: object = in_seconds(self.time_eps)
        if length is None and not isinstance(self.time_eps, bool | np.timedelta64):
            length = self.time_eps
        if not isinstance(length, Real) or not (length == 0 or _is_positive(length)):
            expected = 'None, a finite number of at least 0, or a duration such as "30min"'
            raise refuse("time_eps", expected, self.time_eps)
        if not self.tuned:
            raise ValueError(
                f"metric={self.metric!r} does not take time_eps; those that do are "
                f"{', '.join(sorted(TUNED))}"
            )

    @property
    def precomputed(self) -> bool:
        return self.metric == "precomputed"

    def pick(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the options of these names, to pass on as keywords."""
        return {name: getattr(self, name) for name in names}

    def on(self, backend: BackendName, **changes: Any) -> Self:
        """Return a copy for another backend."""
        return replace(self, backend=backend, **changes)

    def size_rules(self, weighted: bool) -> SizeRules:
        """Return the size limits and the numbering, once it is known if rows have weights."""
        for name in _SIZE_LIMITS:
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
