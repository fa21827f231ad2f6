"""One clustering of one matrix, which the estimator, the function and the command line share."""

from typing import Any, NamedTuple

from gpudbscan._algorithm.dbscan import cluster
from gpudbscan._backends import Array

from .request import Request, open_request
from .settings import Settings, check_count


class Fit(NamedTuple):
    """The arrays are where the input lives. The names say what ran."""

    core_rows: Array
    labels: Array
    backend: str
    engine: str


def fit_request(request: Request, eps: float, min_samples: int, sample_weight: Any) -> Fit:
    def work() -> Fit:
        rules, radius = request.rules(min_samples, sample_weight), request.radius(eps)
        found = cluster(request.dataset(), radius, rules)
        core_rows = request.deliver(request.backend.marked(found.is_core))
        return Fit(core_rows, request.deliver(found.labels), request.backend.name, found.engine)

    return request.run(work)


def fit(
    X: Any,
    eps: float | str,
    *,
    min_samples: int = 5,
    sample_weight: Any = None,
    times: Any = None,
    **options: Any,
) -> Fit:
    """Cluster anything that a user may pass. The options are those of `DBSCAN`."""
    settings = Settings(**options)
    eps, min_samples = settings.read_eps(eps), check_count(min_samples, "min_samples")
    return fit_request(open_request(X, settings, times), eps, min_samples, sample_weight)
