"""The engines that look rows up in inverted lists: of sparse rows' columns, or of blocks."""

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY
from gpudbscan._backends.survey import sample_rows
from gpudbscan._metrics.sparse import Csr, SparseForm

from ..contract import Index
from .lists import padded_order
from .prefixes import PrefixIndex, cost_with_prefixes, cut_prefixes, posting_bytes
from .ranked_rows import Ranking
from .sums import SumIndex, cost_with_sums

_SAMPLE = 128


def index_sparse(
    backend: Backend, X: Csr, eps: float, form: SparseForm, rows: Array | None
) -> Index:
    """Index all rows, or the listed ones."""
    order, ranking = padded_order(backend, X.shape[0], rows), Ranking(backend, X, form, eps)
    ranked = ranking.rank(form, order.unpadded_rows)
    sample = ranking.rank(form, sample_rows(backend, order.unpadded_rows, _SAMPLE))
    fewest = backend.thresholds.fewest_rows_to_filter
    if order.count >= fewest and eps < INFINITY:
        cost = cost_with_prefixes(ranking, sample, eps, order.count)
        if cost < cost_with_sums(ranking, order.count) or fewest == 0:
            cut_prefixes(ranking, ranked, eps)
            # The postings must fit in what the bound on memory leaves beside the ranked rows.
            room = 8 * len(ranked.ranks) + 16 * order.count + backend.budget // 2
            if posting_bytes(ranked) * int(ranked.prefixes.sum(dtype=np.int64)) <= room:
                return PrefixIndex(ranking, order, ranked, cost)
    return SumIndex(ranking, order, ranked, sample, eps)
