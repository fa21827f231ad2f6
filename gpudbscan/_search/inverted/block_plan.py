"""Choosing the block engine's layout by trying a few on a sample."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from gpudbscan._backends import Backend
from gpudbscan._backends.language import replaced
from gpudbscan._backends.sampling import sample_rows
from gpudbscan._metrics import Csr
from gpudbscan._metrics.contract import PackedForm
from gpudbscan._metrics.discrete import Discrete

from ..contract import Order, Sets
from .block_layout import BlockLayout, HashedRows, hash_rows

_SAMPLE = 1024
_MOST_KEYS, _MOST_SKETCH_WORDS = 128, 64
#: The numbers of single blocks that are tried, as multiples of the fewest that would do.
_TRIED = (1, 1.5, 2, 4)
#: Nanoseconds on one core: to list a row once, to open a list, and to screen a word of a posting.
_LISTING_COST, _PROBE_COST, _WORD_COST = 80, 200, 0.05
#: The peak bytes for one posting, without its sketch.
_POSTING_BYTES = 26


def _information(sample: np.ndarray, binary: bool, columns: int) -> np.ndarray:
    """Return for each column the negative logarithm of the chance that two rows agree in it."""
    if binary:
        as_bytes = sample.astype("<i4").view(np.uint8)
        ones = np.unpackbits(as_bytes, axis=1, bitorder="little")[:, :columns].mean(axis=0)
        agreeing = ones**2 + (1 - ones) ** 2
    else:
        agreeing = (sample == np.random.default_rng(0).permutation(sample)).mean(axis=0)
    return -np.log(np.clip(agreeing, 1 / _SAMPLE, 1 - 1 / _SAMPLE))


def _even_edges(information: np.ndarray, blocks: int) -> np.ndarray:
    """Cut the columns into blocks that tell rows apart about equally well; return their edges."""
    steps = np.arange(blocks + 1)
    # A column goes to the block whose share of all the information holds that column's middle.
    middles = np.cumsum(information) - information / 2
    edges = np.searchsorted(middles, steps * information.sum() / blocks)
    # No block is empty if edge `k` has `k` columns before it, plus a surplus that never falls.
    surplus = np.maximum.accumulate(edges - steps)
    return steps + np.minimum(surplus, len(information) - blocks)


def _share_read(backend: Backend, sample: HashedRows) -> tuple[float, float]:
    """Return how many lists a query reads on average, and what share of the rows they hold."""
    count, needed = len(sample.rows), backend.to_host(sample.needed)
    numbers = backend.to_host(sample.numbers).reshape(count, -1)[:, :-1]
    _, which, lengths = np.unique(numbers, return_inverse=True, return_counts=True)
    # For each row, the share of the other rows in each of its lists, from the shortest on.
    shares = np.sort(lengths[which].reshape(numbers.shape) - 1, axis=1) / count
    read = (shares * (np.arange(shares.shape[1]) < needed[:, None])).sum(axis=1)
    reads_all = (needed > shares.shape[1]) | (read > 1)  # Then it takes the one list of its set.
    return np.where(reads_all, 1, needed).mean(), np.where(reads_all, 1, read).mean()


def _sketch_words(form: PackedForm, differing: int) -> int:
    """Return a width at which unrelated sketches differ in far more bits than neighbours' do."""
    words = form.words.shape[1]
    bits, enough = (3 * differing + 16, words) if form.binary else (16 * differing + 48, words / 2)
    return math.ceil(min(bits / 32, enough, _MOST_SKETCH_WORDS))


def _typical_set(backend: Backend, sets: Sets) -> float:
    """Return the mean size of the set that a row is in."""
    sizes = sets.sizes(backend)
    return float(np.average(sizes, weights=sizes * 1.0))


def _layouts(
    backend: Backend,
    plain: BlockLayout,
    information: np.ndarray,
    needed: np.ndarray,
    most_keys: int,
) -> Iterator[BlockLayout]:
    """Yield the layouts worth trying, as variants of the `plain` one that has no blocks.

    `needed` holds, for each sampled row, the number of single blocks that it would have to read.
    """
    xp, columns, widest = backend.xp, len(information), int(needed.max())
    counts = sorted({min(math.ceil(widest * times), most_keys, columns) for times in _TRIED})
    choices = [[(b, b) for b in range(blocks)] for blocks in counts if blocks >= needed.min()]
    if widest < columns and 1 < math.comb(widest + 1, 2) <= most_keys:
        choices.append(list(itertools.combinations(range(widest + 1), 2)))
    for keys in choices:
        first, last = keys[-1]
        edges = _even_edges(information, last + 1) * (1 if plain.binary else 32)
        yield replaced(
            plain,
            edges=xp.asarray(edges),
            blocks=last + 1,
            keys=len(keys),
            paired=first != last,
            blocks_of_keys=xp.asarray(np.array(keys, np.int64)),
            buckets=2**30 // len(keys),  # So many that the sample shows no collisions.
        )


def plan_layout(
    backend: Backend,
    metric: Discrete,
    form: PackedForm,
    eps: float,
    sets: Sets | None,
    order: Order,
) -> tuple[BlockLayout, float]:
    """Return the layout that is quickest on a sample, and the nanoseconds that a query takes."""
    xp, (rows, words) = backend.xp, form.words.shape
    picked = sample_rows(backend, order.unpadded_rows, _SAMPLE)
    unused = xp.zeros(1, np.int64)
    plain = BlockLayout(
        edges=unused,
        blocks=0,
        keys=0,
        paired=False,
        blocks_of_keys=unused,
        buckets=1,
        words=words,
        binary=form.binary,
        sketch_words=1,
        tolerance=metric.tolerance,
    )
    needed = backend.to_host(hash_rows(backend, plain, form.words, picked, eps, None).needed)
    plain = replaced(plain, sketch_words=_sketch_words(form, int(np.median(needed)) - 1))
    # Without blocks, a query screens all its *rivals*: the rows of its set.
    rivals = order.count if sets is None else min(_typical_set(backend, sets), order.count)
    screening = rivals * _WORD_COST * (plain.sketch_words + 3)
    best, least = plain, screening + _PROBE_COST
    fewest = backend.thresholds.fewest_rows_to_filter
    if rivals < fewest:
        return best, least

    buckets = order.count // 4 + 1
    stored = form.stored.values if isinstance(form.stored, Csr) else form.stored
    # The bytes that the bound on memory leaves for the postings of one row.
    room = 8 * stored.size // rows + 32 + backend.budget // (2 * order.count)
    fitting = room // (_POSTING_BYTES + 4 * plain.sketch_words) - 1
    most_keys = min(_MOST_KEYS, fitting, 2**30 // buckets)
    sample = backend.to_host(form.words.take(picked, axis=0))
    information = _information(sample, form.binary, metric.columns)
    for layout in _layouts(backend, plain, information, needed, most_keys):
        lists, share = _share_read(
            backend, hash_rows(backend, layout, form.words, picked, eps, None)
        )
        cost = layout.keys * _LISTING_COST + lists * _PROBE_COST + share * screening
        if cost < least or (fewest == 0 and best is plain):
            best, least = replaced(layout, buckets=buckets), cost
    return best, least
