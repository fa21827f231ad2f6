"""Near-duplicates: which rows to keep, so that no two are neighbours."""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple, Unpack

import numpy as np

from gpudbscan import _backends
from gpudbscan._algorithm.deduplication import find_originals
from gpudbscan._backends import Array, Matrix
from gpudbscan._metrics import depends_on_data
from gpudbscan._metrics.latlon import check_degrees
from gpudbscan.typing import MatrixLike, Radius, SearchOptions

from .entry_point import entry_point
from .reading import inputs
from .reading.data_frames import column_names, is_frame
from .reading.new_points import NewPointReader, common_dtype, in_form_of
from .request import Request, open_request
from .settings import SEARCH_OPTIONS, Settings, read_options


class Deduplication(NamedTuple):
    """Whether to keep each row, and the kept row that stands for it."""

    keep: Array
    original: Array


@entry_point
def deduplicate(
    X: MatrixLike,
    eps: Radius,
    *,
    against: MatrixLike | None = None,
    **options: Unpack[SearchOptions],
) -> Deduplication:
    """Take the rows in order, and drop each that is within eps of an earlier one that was kept.

    So no two kept rows are neighbours, and each dropped row has a kept one within eps. Unlike
    clusters, duplicates do not chain. This also thins a point cloud to a minimum spacing.

    Parameters
    ----------
    against : array-like or sparse matrix of shape (n_earlier, n_features), default=None
        Rows that come before those of X, such as the kept rows of earlier days. They all count as
        kept, and are not compared with each other.

    Returns
    -------
    keep : ndarray of shape (n_samples,)
        True for the rows of X to keep.
    original : ndarray of shape (n_samples,)
        The lowest kept row within eps, or the row itself if it is kept. The numbers count through
        `against`, and then X.

    Examples
    --------
    >>> from gpudbscan import deduplicate
    >>> deduplicate([[0.0], [0.8], [1.6]], eps=1)
    Deduplication(keep=array([ True, False,  True]), original=array([0, 0, 2]))
    """
    settings = read_options("deduplicate", options, SEARCH_OPTIONS)
    eps, earlier = settings.read_eps(eps), None
    if against is not None:
        request, earlier = _read_both(X, against, settings)
    else:  # Distances need only the serial pass, which runs on the host.
        request = open_request(X, settings.on("numpy") if settings.precomputed else settings)

    def work() -> np.ndarray:
        radius, dataset = request.radius(eps), request.dataset()
        if earlier is None:
            return find_originals(dataset, radius)
        with _blaming_against():
            kept = dataset._replace(X=request.features(earlier))
        if settings.metric == "latlon":  # A search sees only a part, and would miscount the row.
            check_degrees(request.backend, dataset.X)
            with _blaming_against():
                check_degrees(request.backend, kept.X)
        return find_originals(dataset, radius, kept)

    original, first = request.run(work), 0 if earlier is None else earlier.shape[0]
    keep = original == first + np.arange(request.count)
    return Deduplication(request.deliver(keep), request.deliver(original))


@contextlib.contextmanager
def _blaming_against() -> Iterator[None]:
    """Correct the readers' complaints, which call any points X."""
    try:
        yield
    except ValueError as error:
        error.args = (re.sub(r"^(Input )?X\b|(?<= of )X\b", "against", str(error)),)
        raise


def _read_both(X: object, against: object, settings: Settings) -> tuple[Request, Matrix | None]:
    """Return the request for X, and the rows of `against` in its coordinates, if there are any."""
    if settings.precomputed:
        raise ValueError('against needs points, so it cannot go with metric="precomputed"')
    named = is_frame(X) and is_frame(against) and settings.metric != "latlon"
    if named and column_names(X) != column_names(against):
        raise ValueError("X and against must have the same column names, in the same order")
    with _blaming_against():
        earlier, earlier_origin = inputs.read_points(against, settings, allow_empty=True)
    if not earlier.shape[0]:
        return open_request(X, settings), None
    rows, origin = inputs.read_points(X, settings)
    if rows.shape[1] != earlier.shape[1]:
        raise ValueError(f"X has {rows.shape[1]} columns, but against has {earlier.shape[1]}")
    # Whichever has integers that floats would round decides how the other is read.
    if (reader := NewPointReader(rows, origin, settings, exact=True)).has_large_integers:
        earlier, rows = reader.read(against)
        dtype = common_dtype(rows.dtype, inputs.stored_values(earlier))
    else:
        rows, earlier = NewPointReader(earlier, earlier_origin, settings, exact=True).read(X)
        dtype = common_dtype(earlier.dtype, inputs.stored_values(rows))
    earlier, metric = in_form_of(rows, earlier), None
    if depends_on_data(settings.metric, settings.params) and not inputs.is_sparse(rows):
        both = np.vstack([_backends.to_host(earlier), _backends.to_host(rows)])
        metric = Request(both, settings.on("numpy")).dataset().metric
    return Request(rows, settings, metric, dtype), earlier
