"""The built-in cases of `HDBSCAN`, checked against its plain reference."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpudbscan._api.settings import Settings
from gpudbscan._backends import Matrix
from gpudbscan._backends.forks import imported

from .reference_distances import distances_by_row
from .reference_hierarchy import Reference, reference_hdbscan
from .report import Difference, Report


class HierarchyCase(NamedTuple):
    """Sparse rows are a precomputed graph. The options are parameters of `reference_hdbscan`."""

    name: str
    X: Matrix
    options: dict[str, Any]


def hierarchy_cases() -> Iterator[HierarchyCase]:
    """Yield seeded cases of about 200 rows, in most of which many distances tie."""
    rng = np.random.default_rng(0)
    sites = rng.integers(0, 5, (203, 2)) + 7.0 * rng.integers(0, 3, (203, 2))
    yield HierarchyCase("hierarchy of a lattice with copies", sites, {"min_cluster_size": 6})
    tenths = {"sample_weight": rng.integers(0, 12, len(sites)) / 10, "min_samples": 2}
    yield HierarchyCase("hierarchy with weights in tenths", sites, tenths)
    clumps = rng.normal(size=(197, 2)) * rng.choice([0.1, 1], (197, 1)) + sites[:197] // 7 * 5
    leaves = {"cluster_selection_method": "leaf", "min_samples": 14}
    yield HierarchyCase("hierarchy of uneven clumps at 1e6", clumps + 1e6, {"min_samples": 2})
    yield HierarchyCase("leaves of uneven clumps", clumps, leaves)
    lengths = np.abs(sites[:, None] - sites).sum(axis=2)
    stored = (lengths <= 2) & (rng.random(lengths.shape) < 0.7)
    graph = sparse.csr_matrix((lengths[stored], np.nonzero(stored)), lengths.shape)
    yield HierarchyCase("hierarchy of a directed graph in parts", graph, {"min_samples": 3})


def check_hierarchies(settings: Settings, report: Report) -> None:
    """Add to the report where any backend that it has run differs from the reference."""
    for case in hierarchy_cases():
        _check(case, settings, report)


def _check(case: HierarchyCase, settings: Settings, report: Report) -> None:
    metric = "precomputed" if sparse.issparse(case.X) else "euclidean"
    count, row = distances_by_row(case.X, 1.0, metric, None, None, None)
    expected = reference_hdbscan(np.array([row(i) for i in range(count)]), **case.options)
    options = case.options | {"n_jobs": settings.n_jobs, "memory_limit": settings.memory_limit}
    weights = options.pop("sample_weight", None)
    for backend in report.ran:
        model = imported("._api.hierarchy.hdbscan").HDBSCAN(
            metric=metric, backend=backend, **options
        )
        model.fit(case.X, sample_weight=weights)
        if faults := _faults(model, expected):
            report.differences.append(Difference(case.name, backend, "the reference", faults))


def _faults(model: object, expected: Reference) -> dict[int, str]:
    faults = {}
    for name in ("outlier_scores", "probabilities", "labels"):
        found, right = getattr(model, f"{name}_"), getattr(expected, name)
        for row in np.flatnonzero(~(np.abs(found - right) <= 1e-9)).tolist():
            faults[row] = f"{found[row]:g} in {name}_, not {right[row]:g}"
    return dict(sorted(faults.items()))
