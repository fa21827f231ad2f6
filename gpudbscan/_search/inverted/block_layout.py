"""How the block engine cuts the columns, and what it makes of each row."""

import numpy as np

from gpudbscan._backends import LIGHT, Array, Backend
from gpudbscan._backends.language import count_bits, device, double, low_bits, record
from gpudbscan._metrics.arithmetic import WORD, scramble, signed
from gpudbscan._metrics.contract import Tolerance

from ..contract import Sets

#: This factor on a tolerance covers the rounding of the formula's division, and of float32.
MARGIN = 1 + 2.0**-20


@record
class BlockLayout:
    """The blocks and the sketches of packed rows."""

    #: Block `b` is the bits from `edges[b]` to `edges[b + 1]` of a row's words.
    edges: Array
    blocks: int
    #: A row is listed under its content in each *key*: each block, or each pair of blocks.
    keys: int
    paired: bool
    #: The first and the second block of each key, side by side.
    blocks_of_keys: Array
    #: Each key's contents are hashed to this many lists. After all those, each set has one.
    buckets: int
    #: The words in a row, and whether a column takes one bit of them or a whole word.
    words: int
    binary: bool
    sketch_words: int
    tolerance: Tolerance

    def hash_block(self, words: Array, row: int, block: int, code: int) -> int:
        """Mix the content of one block of a row into a hash."""
        start = int(self.edges[block])
        stop = int(self.edges[block + 1])
        for k in range(start >> 5, (stop + 31) >> 5):
            inside = low_bits(min(stop - 32 * k, 32)) & ~low_bits(max(start - 32 * k, 0))
            code = scramble(code, int(words[row * self.words + k]) & inside)
        return scramble(code, 0)

    def lists_needed(self, size: float, radius: float) -> int:
        """Return how many of its keys' lists a query has to read, which may be more than it has."""
        # A neighbour's size is at most this row's plus the mismatch, which bounds that in turn.
        share = self.tolerance.share(radius) * MARGIN
        spare = self.tolerance.fixed(radius) * MARGIN + 2.0 * share * size
        most = spare / (1.0 - share) if share < 1.0 else double(WORD)
        differing = int(min(most, double(WORD >> 2)))
        if self.paired:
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


@device
def _sketch(layout: BlockLayout, words: Array, row: int, sketches: Array, first: int) -> int:
    """Fold a row into its sketch, and return the number of its set bits.

    Bits fold onto each other, and a hashed value flips one bit. So a column in which two rows
    differ changes at most one bit, or at most two, between their sketches.
    """
    size = 0
    place = 0
    for k in range(layout.words):
        word = int(words[row * layout.words + k])
        size += count_bits(word & WORD)
        if not layout.binary:
            word = signed(1 << (scramble(k, word) >> 27))
        sketches[first + place] = int(sketches[first + place]) ^ word
        place = place + 1 if place + 1 < layout.sketch_words else 0
    return size


def _hash_row(i: int, layout: BlockLayout, words: Array, out: HashedRows) -> None:
    row = int(out.rows[i])
    size = double(_sketch(layout, words, row, out.sketches, i * layout.sketch_words))
    out.sizes[i] = size
    out.needed[i] = layout.lists_needed(size, out.radii[i])
    first = i * out.lists_per_row
    for key in range(layout.keys):
        code = scramble(0, int(out.sets[i]))
        for which in range(2 * key, 2 * key + 1 + int(layout.paired)):
            code = layout.hash_block(words, row, int(layout.blocks_of_keys[which]), code)
        out.numbers[first + key] = key * layout.buckets + ((code * layout.buckets) >> 32)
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
