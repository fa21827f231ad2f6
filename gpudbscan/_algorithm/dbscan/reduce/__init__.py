"""Leaving rows out of the index: cores that an unweighted clustering can label without a search."""

from gpudbscan._search import Prepared

from .dense_bins import thin_dense_regions
from .duplicate_rows import distinct_rows, drop_duplicates
from .reduction import Reduction

__all__ = ["Reduction", "distinct_rows", "reduce_rows"]


def reduce_rows(prepared: Prepared, min_samples: int) -> Reduction | None:
    """Return the rows that a clustering needs, or None where leaving out others would not pay."""
    if prepared.embedding is None:
        return None
    if prepared.coordinates is None:
        return drop_duplicates(prepared, min_samples)
    if prepared.dataset.sets is not None:
        return None
    return thin_dense_regions(prepared, min_samples)
