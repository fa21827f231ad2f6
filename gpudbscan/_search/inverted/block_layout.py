"""How the block engine cuts the columns, which a sample decides, and what it makes of each row."""

import itertools
import math

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import double, record, replaced
from gpudbscan._backends.simd import count_bits, low_bits
from gpudbscan._backends.survey import sample_rows
from gpudbscan._metrics.arithmetic import WORD, scramble, signed
from gpudbscan._metrics.contract import PackedForm, Tolerance
from gpudbscan._metrics.sparse import Csr

from ..contract import Dataset, Order, Sets

#: This factor on a tolerance covers the rounding of the formula's division, and of float32.
MARGIN = 1 + 2.0**-20
_SAMPLE = 1024
_MOST_KEYS, _MOST_SKETCH_WORDS = 128, 64
#: Nanoseconds on one core: to list a row once, to open a list, and to screen a word of a posting.
_LISTING_COST, _PROBE_COST, _WORD_COST = 80, 200, 0.05
#: The peak bytes for one posting, without its sketch.
_POSTING_BYTES = 26


@record
class BlockLayout:
    """The blocks and the sketches of packed rows."""

    blocks: int
    #: A row is listed under its content in each *key*: each block, or each pair of blocks.
    keys: int
    blocks_per_key: int
    #: For each block of each key, the bits of a row at which it starts and stops.
    spans: Array
    #: Each key's contents are hashed to this many lists. After all those, each set has one.
    buckets: int
    #: The words in a row, and whether a column takes one bit of them or a whole word.
    words: int
    binary: bool
    sketch_words: int
    tolerance: Tolerance

    def list_of(self, words: Array, row: int, key: int, set_number: int) -> int:
        """Return the number of the list for a row's content in one key."""
        code = scramble(0, set_number)
        for block in range(key * self.blocks_per_key, (key + 1) * self.blocks_per_key):
            start = int(self.spans[2 * block])
            stop = int(self.spans[2 * block + 1])
            for k in range(start >> 5, (stop + 31) >> 5):
                inside = low_bits(min(stop - 32 * k, 32)) & ~low_bits(max(start - 32 * k, 0))
                code = scramble(code, int(words[row * self.words + k]) & inside)
            code = scramble(code, 0)
        return key * self.buckets + ((code * self.buckets) >> 32)

    def lists_needed(self, size: float, radius: float) -> int:
        """Return how many of its keys' lists a query has to read, which may be more than it has."""
        # A neighbour's size is at most this row's plus the mismatch, which bounds that in turn.
        share = self.tolerance.share(radius) * MARGIN
        spare = self.tolerance.fixed(radius) * MARGIN + 2.0 * share * size
        most = spare / (1.0 - share) if share < 1.0 else double(WORD)
        differing = int(min(most, double(WORD >> 2)))
        if self.blocks_per_key == 2:
            return self.keys + int(differing + 2 > self.blocks)
        return differing + 1


@record
class HashedRows:
    """Packed rows, by position, as the block engine reads them."""

    #: The input row at each position.
    rows: Array
    #: The number of each row's set, and its eps.
    sets: Array
    radii: Array
    #: The number of a row's list for each key, and then of its set's list.
    numbers: Array
    lists_per_row: int
    #: How many of its keys' lists a query has to read.
    needed: Array
    #: The set bits in each row, and its `sketch_words` words.
    sizes: Array
    sketches: Array


def _hash_row(i: int, layout: BlockLayout, words: Array, out: HashedRows) -> None:
    """Find a row's lists, and fold it into its sketch.

    Bits fold onto each other, and a hashed value flips one bit. So a column in which two rows
    differ changes at most one bit, or at most two, between their sketches.
    """
    row = int(out.rows[i])
    sketch = i * layout.sketch_words
    size = 0
    place = 0
    for k in range(layout.words):
        word = int(words[row * layout.words + k])
        size += count_bits(word & WORD)
        if not layout.binary:
            word = signed(1 << (scramble(k, word) >> 27))
        out.sketches[sketch + place] = int(out.sketches[sketch + place]) ^ word
        place = place + 1 if place + 1 < layout.sketch_words else 0
    out.sizes[i] = size
    out.needed[i] = layout.lists_needed(double(size), out.radii[i])
    first = i * out.lists_per_row
    for key in range(layout.keys):
        out.numbers[first + key] = layout.list_of(words, row, key, int(out.sets[i]))
    out.numbers[first + layout.keys] = layout.keys * layout.buckets + out.sets[i]


def row_grain(layout: BlockLayout) -> int:
    """Return the `grain` of a kernel that goes through a row's words or lists."""
    return LIGHT // (layout.words + 8 * layout.keys + 8) + 1


def hash_rows(
    backend: Backend, layout: BlockLayout, words: Array, rows: Array, eps: float, sets: Sets | None
) -> HashedRows:
    """Find the list numbers and the sketches of some rows of a packed matrix."""
    xp, count = backend.xp, len(rows)
    numbers = xp.zeros(count, np.int32) if sets is None else sets.of_row.take(rows)
    found = HashedRows(
        rows=rows,
        sets=numbers,
        radii=xp.full(count, eps) if sets is None else xp.asarray(sets.eps).take(numbers),
        numbers=xp.empty(count * (layout.keys + 1), np.int32),
        lists_per_row=layout.keys + 1,
        needed=xp.empty(count, np.int32),
        sizes=xp.empty(count, np.float32),
        sketches=xp.zeros(count * layout.sketch_words, np.int32),
    )
    backend.launch(_hash_row, count, layout, words, found, grain=row_grain(layout))
    return found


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


def plan_layout(
    dataset: Dataset, tolerance: Tolerance, form: PackedForm, eps: float, order: Order
) -> tuple[BlockLayout, float]:
    """Return the layout that is quickest on a sample, and the nanoseconds that a query takes."""
    backend, _, X, sets = dataset
    xp, (rows, words), columns = backend.xp, form.words.shape, X.shape[1]
    picked = sample_rows(backend, order.unpadded_rows, _SAMPLE)
    plain = BlockLayout(0, 0, 1, xp.zeros(1, np.int64), 1, words, form.binary, 1, tolerance)
    needed = backend.to_host(hash_rows(backend, plain, form.words, picked, eps, None).needed)
    plain = replaced(plain, sketch_words=_sketch_words(form, int(np.median(needed)) - 1))
    # Without blocks, a query screens all its *rivals*: the rows of its set.
    sizes = np.array([rows] if sets is None else sets.sizes(backend), float)
    rivals = min(float((sizes * sizes).sum()) / rows, order.count)
    screening = rivals * _WORD_COST * (plain.sketch_words + 3)
    best, least = plain, screening + _PROBE_COST
    if rivals < (fewest := backend.thresholds.fewest_rows_to_filter):
        return best, least

    buckets = order.count // 4 + 1
    stored = form.stored.values if isinstance(form.stored, Csr) else form.stored
    # The bytes that the bound on memory leaves for the postings of one row.
    room = 8 * stored.size // rows + 32 + backend.budget // (2 * order.count)
    fitting = room // (_POSTING_BYTES + 4 * plain.sketch_words) - 1
    most_keys, widest = min(_MOST_KEYS, fitting, 2**30 // buckets), int(needed.max())
    sample = backend.to_host(form.words.take(picked, axis=0))
    information = _information(sample, form.binary, columns)
    # More blocks than the fewest that will do would only say less each.
    for blocks, per_key in (min(widest, most_keys, columns), 1), (widest + 1, 2):
        keys = math.comb(blocks, per_key)
        if not (needed.min() <= blocks <= columns and per_key <= keys <= most_keys):
            continue
        edges = _even_edges(information, blocks) * (1 if form.binary else 32)
        block_spans = itertools.pairwise(edges.tolist())
        spans = xp.asarray(list(itertools.combinations(block_spans, per_key)))
        layout = replaced(plain, blocks=blocks, keys=keys, blocks_per_key=per_key, spans=spans)
        trial = replaced(layout, buckets=2**30 // keys)  # So many that none collide in the sample.
        hashed = hash_rows(backend, trial, form.words, picked, eps, None)
        lists, share = _share_read(backend, hashed)
        cost = keys * _LISTING_COST + lists * _PROBE_COST + share * screening
        if cost < least or (fewest == 0 and best is plain):
            best, least = replaced(layout, buckets=buckets), cost
    return best, least
