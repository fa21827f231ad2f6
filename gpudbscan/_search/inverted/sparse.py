"""The sparse engine: a sample chooses between its two indexes."""

import numpy as np

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import INFINITY
from gpudbscan._backends.sampling import sample_rows
from gpudbscan._metrics.sparse import Csr, SparseForm

from ..contract import Index
from .prefixes import POSTING_BYTES, PrefixIndex, signature_words
from .ranked_rows import RankedRows, Ranking, may_be_neighbours
from .sparse_side import SparseSide, used_columns
from .sums import FREQUENT, SumIndex

_SAMPLE = 128
#: Nanoseconds on one core. With sums: for any pair, and for each column that it shares.
_PAIR_COST, _SUM_COST = 0.4, 1.2
#: With prefixes: for a list, for a candidate, and for each entry of a merge.
_PROBE_COST, _CANDIDATE_COST, _MERGE_COST = 500, 6, 2
#: Signatures stop most candidates among rows much shorter than this.
_SIGNATURE_LENGTH = 48


def _count_false_candidates(pair: int, rows: RankedRows, count: int, found: Array) -> None:
    """Count the lists in which two rows that are not neighbours would pass the screen.

    Neighbours cost little, since a large cluster is skipped.
    """
    i = pair // count
    j = pair - i * count
    sizes = rows.size(i) + rows.size(j)
    if j >= i or may_be_neighbours(rows, i, rows, j, sizes, 0):
        return
    a = int(rows.starts[i])
    b = int(rows.starts[j])
    left = rows.masses[i]
    right = rows.masses[j]
    while rows.bound.allows(rows.bound.reach(left), rows.bound.reach(right), sizes):
        lead = int(rows.ranks[a]) - int(rows.ranks[b])
        found[pair] += int(lead == 0)
        if min(rows.ranks[a], rows.ranks[b]) == rows.last:
            return
        left -= rows.mass(a) * int(lead <= 0)
        right -= rows.mass(b) * int(lead >= 0)
        a += int(lead <= 0)
        b += int(lead >= 0)


def _cost_with_prefixes(backend: Backend, sample: RankedRows, references: int) -> float:
    """Estimate the nanoseconds that one query takes."""
    count = len(sample.masses)
    found = backend.xp.zeros(count * count, np.int32)
    backend.launch(_count_false_candidates, len(found), sample, count, found)
    candidates = references * 2 * int(found.sum()) / len(found)
    length = len(sample.ranks) / count
    merge = _MERGE_COST * length * min(length / _SIGNATURE_LENGTH, 1)
    return _PROBE_COST * float(sample.prefixes.mean()) + candidates * (_CANDIDATE_COST + merge)


def _cost_with_sums(backend: Backend, frequencies: Array, rows: int, references: int) -> float:
    """Estimate the nanoseconds of one query, if the columns far above `FREQUENT` are left out."""
    shares = backend.xp.minimum(frequencies / rows, 4 * FREQUENT)
    return references * (_PAIR_COST + _SUM_COST * float((shares * shares).sum()))


def _has_room(backend: Backend, ranked: RankedRows) -> bool:
    """Tell whether the postings fit in what the bound on memory leaves beside the ranked rows."""
    entries, count = len(ranked.ranks), len(ranked.prefixes)
    room = 8 * entries + 16 * count + backend.budget // 2
    posting = POSTING_BYTES + 4 * signature_words(entries / count)
    return posting * int(ranked.prefixes.sum(dtype=np.int64)) <= room


def _prefix_index(side: SparseSide, eps: float) -> PrefixIndex | None:
    """Return the index of the prefixes, unless sums would be quicker or it has no room."""
    backend, rows, frequencies = side.backend, side.order.unpadded_rows, side.frequencies()
    cost_with_sums = _cost_with_sums(backend, frequencies, side.X.shape[0], len(rows))
    ranking = Ranking(side, frequencies, eps)
    del frequencies
    sample = ranking.rank(side, sample_rows(backend, rows, _SAMPLE))
    cost = _cost_with_prefixes(backend, sample, len(rows))
    if cost >= cost_with_sums and backend.thresholds.fewest_rows_to_filter > 0:
        return None
    ranked = ranking.rank(side, rows)
    return PrefixIndex(side, ranking, ranked, cost) if _has_room(backend, ranked) else None


def index_sparse(
    backend: Backend, X: Csr, eps: float, form: SparseForm, rows: Array | None
) -> Index:
    """Index all rows, or the listed ones."""
    side = SparseSide(backend, X, form, rows, used_columns(backend, X))
    large = side.order.count >= backend.thresholds.fewest_rows_to_filter
    ranks_fit = side.columns < 2**31 - 1
    index = _prefix_index(side, eps) if large and ranks_fit and eps < INFINITY else None
    return index or SumIndex(side, eps)
