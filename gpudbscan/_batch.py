"""Many independent point sets in one call."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _algorithm, _backends, _inputs
from ._backends import Array
from ._engines import Sets
from ._metrics import TUNED, depends_on_data
from ._problem import Problem
from ._settings import Settings, check_count, check_eps
from ._sweep import check_radii

#: Sets share a search while their radii are within this many binary orders of magnitude.
_EPS_ORDERS = 8
_MOST_SETS = 1 << 20


def dbscan_batch(
    sets: Any,
    eps: Any = 0.5,
    *,
    min_samples: int = 5,
    groups: Any = None,
    sample_weight: Any = None,
    **options: Any,
) -> Any:
    """Cluster many independent point sets at once. Each result equals a separate fit's.

    Parameters
    ----------
    sets : sequence of arrays, array of shape (n_sets, n_points, n_features), or 2-D array
        The sets, of any lengths. A 2-D array needs `groups`.
    eps : float, array-like of shape (n_sets,) or mapping, default=0.5
        One radius, or one for each set. With `groups`, the sets are in the sorted order of the
        group values, and a mapping from group value to radius works too.
    groups : array-like of shape (n_samples,), default=None
        The set that each row of a 2-D array belongs to.
    sample_weight : default=None
        Weights laid out like the points: one array for each set, or with `groups` one in all.
    min_samples, **options
        As for `DBSCAN`.

    Returns
    -------
    labels : list of ndarray, or with `groups` one ndarray in row order
        Each set's clusters are numbered from 0.

    Examples
    --------
    >>> from gpudbscan import dbscan_batch
    >>> dbscan_batch([[[0], [1], [5]], [[7], [7]]], eps=1, min_samples=2)
    [array([ 0,  0, -1]), array([0, 0])]
    """
    min_samples, settings = check_count(min_samples, "min_samples"), Settings(**options)
    if groups is not None:
        return _by_groups(
            _inputs.as_matrix(sets), groups, eps, min_samples, sample_weight, settings
        )
    if getattr(sets, "ndim", 3) != 3 and getattr(sets, "dtype", None) != np.dtype(object):
        raise ValueError(
            f"sets must be a list of 2-D arrays or a 3-D array; got shape {sets.shape}. "
            "For one 2-D array, pass groups="
        )
    sets = _backends.adopt(sets) if _backends.on_device(sets) else sets
    matrices = [_one_set(points, number) for number, points in enumerate(sets)]
    weights = None
    if sample_weight is not None:
        each = [sample_weight] * len(matrices) if np.isscalar(sample_weight) else sample_weight
        if len(each) != len(matrices):
            raise ValueError(f"sample_weight has {len(each)} entries for {len(matrices)} sets")
        weights = [
            _inputs.as_weights(1.0 if given is None else given, X.shape[0])
            for given, X in zip(each, matrices, strict=True)
        ]
    return _cluster_sets(matrices, _radii(eps, len(matrices)), min_samples, weights, settings)


def _one_set(points: Any, number: int) -> Any:
    try:
        if not _inputs.is_sparse(points) and len(points) == 0:
            return _backends.namespace(points).empty((0, 1))
        return _inputs.as_matrix(points, allow_empty=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"set {number}: {error}") from error


def _radii(eps: Any, count: int) -> np.ndarray:
    if np.isscalar(eps) or eps is None:
        return np.full(count, check_eps(eps))
    radii = check_radii(eps, "eps")
    if len(radii) != count:
        raise ValueError(f"eps has {len(radii)} radii for {count} sets")
    return radii


def _by_groups(
    X: Any, groups: Any, eps: Any, min_samples: int, sample_weight: Any, settings: Settings
) -> Array:
    groups = np.asarray(_backends.to_host(groups))
    if groups.shape != (X.shape[0],):
        raise ValueError(
            f"groups must have shape {(X.shape[0],)}, a value a row; got {groups.shape}"
        )
    if settings.metric == "precomputed":
        raise ValueError('groups cannot be used with metric="precomputed"; pass a list of matrices')
    try:
        order = np.argsort(groups, kind="stable")
    except TypeError as error:
        raise ValueError(f"groups has missing values, or values of mixed types: {error}") from error
    groups = groups[order]
    if (groups != groups).any():
        raise ValueError("groups has missing values")
    starts = np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1]]))
    if isinstance(eps, Mapping):
        names = groups[starts].tolist()
        if missing := [name for name in names if name not in eps]:
            raise ValueError(f"eps has no radius for group {missing[0]!r}")
        eps = [eps[name] for name in names]
    spans = [slice(*ends) for ends in itertools.pairwise([*starts.tolist(), len(groups)])]
    given = _inputs.stored_values(X)
    xp = _backends.namespace(given)
    with _backends.device_of(given):
        weights, rows = None, xp.asarray(order)
        if sample_weight is not None:
            every = _inputs.as_weights(sample_weight, len(groups))
            every = every[_backends.namespace(every).asarray(order)]
            weights = [every[span] for span in spans]
        X, labels = X[rows], xp.empty(len(groups), np.intp)
        sets, radii = [X[span] for span in spans], _radii(eps, len(spans))
        labels[rows] = xp.concatenate(_cluster_sets(sets, radii, min_samples, weights, settings))
    return labels


def _parts(sets: Sequence[Any], radii: np.ndarray, settings: Settings) -> Iterator[list[int]]:
    """Yield the numbers of sets that can share one search within the memory budget."""
    joinable = isinstance(settings.metric, str) and settings.metric in TUNED
    joinable = joinable and not depends_on_data(settings.metric, settings.params)
    orders = np.log2(radii.max(initial=0)) - np.log2(radii) if len(radii) else radii
    kinds: dict[Any, list[int]] = {}
    for number, (X, scale) in enumerate(zip(sets, (orders // _EPS_ORDERS).tolist(), strict=True)):
        if X.shape[0]:
            alone = not joinable or _inputs.is_sparse(X)
            kind = number if alone else (type(X), X.dtype, X.shape[1], scale)
            kinds.setdefault(kind, []).append(number)
    for numbers in kinds.values():
        first = sets[numbers[0]]
        budget = Problem(first, settings).backend.budget
        room = min(budget // (100 + 24 * first.shape[1]), _inputs.MOST_ROWS)
        part: list[int] = []
        rows = 0
        for number in numbers:
            if part and (rows + sets[number].shape[0] > room or len(part) == _MOST_SETS):
                yield part
                part, rows = [], 0
            part.append(number)
            rows += sets[number].shape[0]
        yield part


def _cluster_sets(
    sets: Sequence[Any], radii: np.ndarray, min_samples: int, weights: Any, settings: Settings
) -> list[Array]:
    results = [None if X.shape[0] else _backends.namespace(X).empty(0, np.intp) for X in sets]

    def cluster(part: list[int]) -> Array:
        shares = weights and [weights[number] for number in part]
        members = [sets[number] for number in part]
        try:
            return _cluster_part(members, radii[part], min_samples, shares, settings)
        except ValueError as error:
            if len(part) == 1:
                raise ValueError(f"set {part[0]}: {error}") from None
            # Halve the part until the set to blame is alone.
            cluster(part[: len(part) // 2])
            cluster(part[len(part) // 2 :])
            raise

    for part in _parts(sets, radii, settings):
        labels, start = cluster(part), 0
        for number in part:
            stop = start + sets[number].shape[0]
            results[number], start = labels[start:stop], stop
    return results


def _joined(arrays: list[Any]) -> Any:
    if len(arrays) == 1:
        return arrays[0]
    xp = _backends.namespace(next((a for a in arrays if _backends.on_device(a)), arrays[0]))
    return xp.concatenate([xp.asarray(array) for array in arrays])


def _cluster_part(
    sets: list[Any], radii: np.ndarray, min_samples: int, weights: Any, settings: Settings
) -> Array:
    with _backends.device_of(_inputs.stored_values(sets[0])):
        problem = Problem(_joined(sets), settings)
    backend, xp = problem.backend, problem.backend.xp

    def work() -> Array:
        checked = _inputs.weights(
            backend, weights and _joined(weights), problem.count, all_zero=True
        )
        starts = xp.asarray(np.cumsum([0] + [X.shape[0] for X in sets[:-1]]))
        of_row = xp.zeros(problem.count, np.int32)
        of_row[starts[1:]] = 1
        of_row = xp.cumsum(of_row, dtype=np.int32)
        engine = problem.engine(float(radii.max()), Sets(of_row, radii) if len(sets) > 1 else None)
        labels, _, first_rows = _algorithm.cluster(engine, min_samples, checked, settings.border)
        # Clusters are numbered by row, so a set's own follow those of all sets before it.
        earlier = xp.searchsorted(first_rows, starts)
        return problem.deliver(xp.maximum(labels - earlier.take(of_row), -1))

    return problem.run(work)
