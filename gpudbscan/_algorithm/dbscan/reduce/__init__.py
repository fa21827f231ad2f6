"""Leaving rows out of the index: cores that an unweighted clustering can label without a search."""

from gpudbscan._metrics.contract import Embedding
from gpudbscan._search import Prepared

from .dense_bins import thin_dense_regions
from .duplicate_rows import distinct_rows, drop_duplicates
from .reduction import Reduction

__all__ = ["Reduction", "distinct_rows", "reduce_rows"]


def reduce_rows(prepared: Prepared, min_samples: int) -> Reduction | None:
    """Return the rows that a clustering needs, or None where leaving out others would not pay."""
    if isinstance(prepared.form, Embedding) and prepared.coordinates:
        X = prepared.dataset.X
        return thin_dense_regions(prepared.coordinates, X, prepared.form, min_samples)
    return drop_duplicates(prepared, min_samples)
