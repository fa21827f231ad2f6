"""What one benchmark row is, and the problem that its contenders receive."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.inputs import radius_holding

Job = Literal[
    "fit", "function", "command", "batch", "sweep", "k_distances", "predict", "text", "hdbscan"
]
SCRATCH_BYTES = 512 * 10**6


class Problem(NamedTuple):
    """An input and what to do with it. ``params`` holds keywords of ``DBSCAN``, less ``eps``."""

    job: Job
    X: Any
    eps: Any
    params: dict[str, Any]
    weights: np.ndarray | None

    @property
    def metric(self) -> str:
        return self.params.get("metric", "euclidean")

    def memory_target(self) -> int:
        """Two float64 copies of the stored values and indices, 100 bytes a point, and scratch."""
        points = self.X.shape[0] if sparse.issparse(self.X) else self.X.size // self.X.shape[-1]
        values = 0 if self.metric == "precomputed" else self.X.size
        indices = self.X.indices.itemsize if sparse.issparse(self.X) else 0
        return 2 * (8 + indices) * values + 100 * points + SCRATCH_BYTES


@dataclass(frozen=True)
class Case:
    """One row of a suite."""

    name: str
    make: Callable[[], Any]
    eps: float | tuple[float, ...] | None = None  # None: a radius that holds `neighbours` rows
    min_samples: int = 5
    peers: tuple[str, ...] = ()
    target: float | None = None  # how many times faster than the fastest peer
    target_seconds: float | None = None
    job: Job = "fit"
    params: dict[str, Any] = field(default_factory=dict)
    neighbours: int = 10
    weighted: bool = False

    def problem(self) -> Problem:
        X, eps = self.make(), self.eps
        if eps is None and self.job not in ("text", "k_distances", "hdbscan"):
            metric = self.params.get("metric", "euclidean")
            extra = {"p": self.params["p"]} if "p" in self.params else {}
            extra |= self.params.get("metric_params", {})
            eps = radius_holding(X, self.neighbours, metric, **extra)
        # Whole weights have exact sums, so the check needs no rounding rule.
        weights = (
            np.random.default_rng(0).integers(3, size=X.shape[0]) * 1.0 if self.weighted else None
        )
        params = {"min_samples": self.min_samples, **self.params}
        return Problem(self.job, X, eps, params, weights)
