"""The numbers that choose between equally exact ways of working. None can change a label.

Each backend carries one record of them. benchmarks/tuning.md says how the values were found.
"""

import contextlib
import dataclasses
import math
import platform
from collections.abc import Iterator
from contextvars import ContextVar

_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """The defaults are those of the CPU."""

    #: From this many stored values on, `backend="auto"` sends host input to a GPU.
    gpu_from_values: int = 1_000_000
    #: "tile" or "cell" picks that engine for all input that it can take.
    engine: str | None = None
    #: New points are looked up in batches of this many.
    most_queries: int = 1 << 20
    #: From this many rows on, a set of a batch gets a search of its own.
    fewest_rows_alone: float = 1 << 15
    #: The most points in a leaf of the tree.
    widest_leaf: int = 64
    #: Before any search, a core is joined to its neighbours in its own leaf if those are at least
    #: this many. At 0 each leaf is clustered completely.
    fewest_joined: int = 0
    #: The inside of dense regions is left out of the index from this many rows on, if the bins
    #: that find it hold `bin_fill * (20 + min_samples)` rows on average.
    fewest_rows_to_thin: int = 8192
    bin_fill: float = 1 / 8
    #: The empty stretches that fill values leave are cut out once some column's range is this many
    #: times what any column's values would take without them.
    void_emptiness: float = 32
    #: From this many columns on, the CPU screens Euclidean tiles by products of 16-bit integers.
    #: Only x86 has one instruction for those, and on ARM they are slower than float32.
    integer_screen_columns: float = 48 if _IS_X86 else math.inf
    #: The points in a leaf of so many columns. Only AVX-512 has the registers for 64.
    integer_screen_leaf: int = 32
    #: If set, this replaces an engine's estimate of how many neighbours it pays to store.
    pairs_worth_storing: float | None = None
    #: One kernel item finds the adjacent cells for this many leaves of queries.
    leaves_per_range_item: int = 256
    #: From this many rows on, a sample says whether it pays to look sparse rows up by prefixes, and
    #: packed rows by blocks. At 0 they always are.
    fewest_rows_to_filter: int = 4096
    #: Without prefixes, a sparse query adds up what it shares with this many references at a time.
    sparse_window: int = 1 << 15

    # The rest concerns only GPUs.

    #: Where a leaf's adjacent cells fill at most this many leaves, each query reads them directly.
    direct_leaves: int = 0
    #: A warp takes the queries of several leaves only while there are enough warps to fill a GPU.
    fewest_teams: int = 1 << 15
    most_leaves_per_team: int = 8
    #: The registers for a thread that may read cells directly: the fewest that do not spill.
    cell_walk_registers: int = 64
    #: Where all pairs are scanned on tensor cores, the references go by stripes that fit a cache.
    stripe_bytes: int = 4 << 20
    #: Screening 16 more columns on tensor cores costs as much as testing this share of all pairs.
    survivors_per_chunk: float = 6e-5
    #: If set, the number of such chunks of 16 columns, whatever they cost.
    factor_chunks: int | None = None
    #: The threads in a block, where an item has one thread and where it has a warp.
    light_block: int = 256
    team_block: int = 128
    #: The most threads in one launch.
    most_threads: int = 1 << 30
    #: Up to this size, an offset and the sum of two fit in 32 bits.
    most_for_32_bits: int = (1 << 30) - 1


ON_CPU = Thresholds()
ON_GPU = Thresholds(
    integer_screen_columns=math.inf,
    fewest_rows_alone=math.inf,
    widest_leaf=32,
    fewest_joined=4,
    leaves_per_range_item=1,
    direct_leaves=96,
    sparse_window=4096,
)
_changes: ContextVar[dict[str, object] | None] = ContextVar("thresholds", default=None)


def current(defaults: Thresholds = ON_CPU) -> Thresholds:
    """Return the thresholds for a call that starts now."""
    changes = _changes.get()
    return dataclasses.replace(defaults, **changes) if changes else defaults  # type: ignore[arg-type]


@contextlib.contextmanager
def using(**changes: object) -> Iterator[None]:
    """Give other values to the calls made inside this block. `verify`, tests and tuning do so."""
    token = _changes.set((_changes.get() or {}) | changes)
    try:
        yield
    finally:
        _changes.reset(token)
