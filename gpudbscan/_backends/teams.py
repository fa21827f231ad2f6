"""The kernel language's primitives for teams, written for a team of one. CUDA replaces them.

A *team* is the threads that share one item. It is a single thread, except on CUDA in a kernel
marked `teamwork`, where it is the 32 threads of a warp. So one loop,
`for lane in range(member(), width, stride(width))`, covers `width` elements by one SIMD operation
on the CPU, and by one element for each thread on CUDA. All members of a team must reach each call
of a *meeting*, such as `anyone` or `pooled`, together.
"""

from collections.abc import Callable
from typing import TypeVar

from .language import Array, Constant, Function
from .simd import Lanes, equal, lane_count, load

Scalar = TypeVar("Scalar", bound=float)
TEAM_KERNELS: set[Callable[..., object]] = set()


def teamwork(kernel: Function) -> Function:
    """Give each item of a kernel a whole warp on CUDA."""
    TEAM_KERNELS.add(kernel)
    return kernel


def member() -> int:
    """Return this thread's number in its team."""
    return 0


def members() -> int:
    """Return the number of threads in a team."""
    return 1


def stride(width: Constant) -> int:
    """Return the number of lanes that a whole team covers in one operation."""
    return lane_count(width) * members()


def anyone(flag: int) -> bool:
    """A meeting: tell whether the flag, or mask, of any member is set."""
    return flag != 0


def pooled(mask: int) -> int:
    """A meeting: return the union of the members' masks.

    In a team of several, each member may set only the bit with its own number.
    """
    return mask


def matching(array: Array, first: int, value: int, width: Constant) -> int:
    """A meeting: return the mask of the `width` elements from `first` on that equal a value."""
    mask = 0
    for lane in range(member(), width, stride(width)):
        mask |= equal(load(array, first + lane, width), value) << lane
    return pooled(mask)


def pooled_least(value: float) -> float:
    """A meeting: return the smallest of the members' values, none of which may be NaN."""
    return value


def from_member(value: Scalar, who: int) -> Scalar:
    """A meeting: return the value that one member has."""
    return value


def regroup() -> None:
    """A meeting, after which each member sees what the others have written."""


# The rest is for CUDA only. Its tensor cores work on *factors*: float16 rows, stored as int16 in
# groups of 32 rows, and in `chunks` of 16 columns each.


def factor_offset(row: int, column: int, chunks: int) -> int:
    """Return where an entry of a factor is stored: each thread reads its operands side by side."""
    thread = (row & 28) + ((column >> 2) & 3)
    within = (row & 2) * 128 + thread * 8 + (row & 1) * 4 + (column & 3)
    return ((row >> 5) * chunks + (column >> 4)) * 512 + within


def sum_of_eight(lanes: Lanes) -> Lanes:
    """A meeting: add up, in any order, the `FOUR` lanes of each of eight consecutive members."""
    raise NotImplementedError


def to_half(value: float) -> int:
    """Return the bits of the float16 that is nearest to a float32."""
    raise NotImplementedError


def from_half(bits: int) -> float:
    """Return the float16 with these bits as a float32."""
    raise NotImplementedError


def hold(factors: Array, group: int, chunks: int, held_chunks: Constant) -> object:
    """Load the leading chunks of a group of factors into the team's registers."""
    raise NotImplementedError


def not_negative(held: object, own_term: float, factors: Array, terms: Array, group: int) -> int:
    """A meeting: multiply each member's held factor with the 32 factors of a group.

    Returns the mask of those whose product, plus their entry in `terms`, plus `own_term`, is not
    negative. The sums are float32, and may be truncated where they should be rounded.
    """
    raise NotImplementedError
