"""What the float16 screen assumes of tensor cores, and the test of that on each device."""

import warnings
from typing import Any

import numpy as np

from gpudbscan._backends import Array, Backend, serial_blas
from gpudbscan._backends.language import Constant, record
from gpudbscan._backends.teams import factor_offset, hold, member, not_negative, teamwork

#: Tensor cores take leaves of this many points, and columns in chunks of this many.
LEAF, CHUNK = 32, 16
#: Numbers of chunks that registers can hold. Longer factors read the others for each tile.
HELD_CHUNKS = (1, 2, 4, 6, 8)
#: All longer factors share one loop, which is tested at this length.
_TEST_LEAVES, _TEST_CHUNKS = 8, 24
#: The outcome for each number of chunks, on each device.
_outcomes: dict[int, dict[int, bool]] = {}
_FAILED = (
    "The tensor cores of GPU {} failed gpudbscan's test of their arithmetic, so they are not used "
    "where they fail. Results stay exact, but data with many columns takes longer."
)


def sum_error(chunks: int) -> float:
    """Bound the error of a tensor core's sum, as a share of the magnitudes of its terms.

    Each addition may truncate, and so lose 2**-23. The self-test demands half of this bound.
    """
    return (chunks * CHUNK + 16) * 2.0**-22


def chunks_for_kernels(chunks: int) -> tuple[int, Constant]:
    """Return the length of the factors, as a constant if all of it is held, and the part held."""
    held = min(chunks, HELD_CHUNKS[-1])
    return Constant(chunks) if chunks == held else chunks, Constant(held)


@record
class Operands:
    """Factors and terms, of which leaf `2k` is to be multiplied with leaf `2k + 1`."""

    halves: Array
    terms: Array
    chunks: int
    held_chunks: Constant


@teamwork
def _read_signs(k: int, given: Operands, masks: Array) -> None:
    held = hold(given.halves, 2 * k, given.chunks, given.held_chunks)
    term = given.terms[2 * k * LEAF + member()]
    masks[k * LEAF + member()] = not_negative(held, term, given.halves, given.terms, 2 * k + 1)


def _hard_factors(rng: np.random.Generator, chunks: int) -> np.ndarray:
    """Terms of unlike sizes lose the most where sums are truncated, above all if of one sign."""
    shape = _TEST_LEAVES, 2, LEAF, chunks * CHUNK
    factors = rng.uniform(1, 2, shape) * 2.0 ** rng.integers(-6, 7, shape)
    factors[::2] *= rng.choice([-1, 1], factors[::2].shape)
    return factors.astype(np.float16)


def _signs_are_right(backend: Backend, chunks: int) -> bool:
    """Multiply made-up factors on the device, and compare the signs with those of float64 sums."""
    rng, allowed = np.random.default_rng(0), 0.5 * sum_error(chunks)
    factors = _hard_factors(rng, chunks)
    left, right = factors.astype(np.float64).swapaxes(0, 1)
    with serial_blas():
        products, magnitudes = left @ right.mT, np.abs(left) @ np.abs(right).mT
    # Terms are chosen to put each sum on the diagonal just outside its allowed error.
    theirs = (-0.25 * magnitudes.mean() * rng.random(left.shape[:2])).astype(np.float32)
    rest = products.diagonal(0, 1, 2) + theirs
    sizes = magnitudes.diagonal(0, 1, 2) + np.abs(theirs) + np.abs(rest)
    ours = (1.1 * allowed * sizes * rng.choice([-1, 1], rest.shape) - rest).astype(np.float32)
    sums = products + ours[:, :, None] + theirs[:, None, :]
    errors = allowed * (magnitudes + np.abs(ours[:, :, None]) + np.abs(theirs[:, None, :]))

    rows = factors.view(np.int16).reshape(-1, chunks * CHUNK)
    halves = np.empty(rows.size, np.int16)
    places: Any = np.indices(rows.shape)
    halves[factor_offset(places[0], places[1], chunks)] = rows
    terms = backend.xp.asarray(np.stack([ours, theirs], axis=1))
    operands = Operands(backend.xp.asarray(halves), terms, *chunks_for_kernels(chunks))
    masks = backend.xp.empty(ours.shape, np.int64)
    backend.launch(_read_signs, _TEST_LEAVES, operands, masks)
    passed = backend.to_host(masks)[:, :, None] >> np.arange(LEAF) & 1
    return bool(((passed == (sums > 0)) | (np.abs(sums) <= errors)).all())


def passes_self_test(backend: Any, chunks: int) -> bool:
    """Tell whether a device lays out and sums factors of this length as the screen assumes."""
    chunks = chunks if chunks <= HELD_CHUNKS[-1] else _TEST_CHUNKS
    outcomes = _outcomes.setdefault(backend.device, {})
    if chunks not in outcomes:
        outcomes[chunks] = _signs_are_right(backend, chunks)
        if not outcomes[chunks] and list(outcomes.values()).count(False) == 1:
            warnings.warn(_FAILED.format(backend.device), RuntimeWarning, stacklevel=2)
    return outcomes[chunks]
