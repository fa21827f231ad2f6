"""Each primitive of the kernel language gives the same values wherever a kernel runs."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpudbscan import _backends
from gpudbscan._backends.language import (
    Constant,
    asin,
    cast_like,
    compare_and_swap,
    cos,
    difference,
    double,
    fetch_add,
    fetch_min,
    pow,
    sin,
    sqrt,
)
from gpudbscan._backends.simd import (
    at_most,
    count_bits,
    equal,
    first_bit,
    larger,
    least,
    load,
    low_bits,
    masked_sum,
    multiply_add,
    prefetch,
    zero_lanes,
)
from gpudbscan._backends.teams import (
    anyone,
    from_member,
    member,
    pooled,
    pooled_least,
    regroup,
    stride,
    teamwork,
)
from tests.support import GPU

WIDTH = 32


@pytest.fixture(params=["uncompiled", "numpy", GPU])
def run(request, monkeypatch):
    """A function that launches a kernel on some host arrays, and returns the last of them."""
    monkeypatch.setenv("GPUDBSCAN_COMPILE", "never" if request.param == "uncompiled" else "auto")
    backend = request.getfixturevalue("device") if request.param == "gpu" else "numpy"
    opened = _backends.choose(backend, np.zeros(1), 1, None)

    def launch(kernel, count, *arguments):
        moved = [opened.xp.asarray(a) if isinstance(a, np.ndarray) else a for a in arguments]
        opened.launch(kernel, count, *moved)
        return opened.to_host(moved[-1])

    return launch


@teamwork
def _use_lanes(item, a, b, masks, width, out):
    first = item * width
    below = 0
    same = 0
    lowest = cast_like(a[0], 1e30)
    for lane in range(member(), width, stride(width)):
        x = load(a, first + lane, width)
        y = load(b, first + lane, width)
        below |= at_most(multiply_add(x, y, abs(x - y)), 3.0) << lane
        same |= equal(larger(x, y) + zero_lanes(a, width), 2) << lane
        lowest = min(lowest, least(y - a[first]))
    prefetch(a, first)
    regroup()
    out[6 * item] = pooled(below)
    out[6 * item + 1] = pooled(same)
    out[6 * item + 2] = pooled_least(lowest)
    out[6 * item + 3] = masked_sum(b, first, masks[item], width)
    out[6 * item + 4] = anyone(same)
    out[6 * item + 5] = from_member(b[first + member()], 0) + stride(width)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lanes_and_meetings(run, dtype):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-9, 9, (2, 40, WIDTH)).astype(dtype)
    a[:, 5], marks, bits = np.nan, rng.random(a.shape) < 0.5, 1 << np.arange(WIDTH)
    found = run(_use_lanes, 40, a, b, marks @ bits, Constant(WIDTH), np.zeros((40, 6)))
    twos = np.maximum(a, b) == 2
    expected = [
        (a * b + abs(a - b) <= 3) @ bits,
        twos @ bits,
        b.min(axis=1) - a[:, 0],
        (b * marks).sum(axis=1),
        twos.any(axis=1),
        b[:, 0] + WIDTH,
    ]
    assert_array_equal(found.T, expected)


def _use_bits(item, masks, out):
    out[3 * item] = first_bit(masks[item])
    out[3 * item + 1] = count_bits(masks[item])
    out[3 * item + 2] = low_bits(item)


def test_bits(run):
    masks = [(5 << k) % 2**64 for k in range(64)] + [2**64 - 1]
    signed = np.array(masks, np.uint64).view(np.int64)
    found = run(_use_bits, 65, signed, np.zeros((65, 3), np.int64))
    assert found[:, 0].tolist() == [*range(64), 0]
    assert found[:, 1].tolist() == [mask.bit_count() for mask in masks]
    assert found[:, 2].tolist() == [2**k - 1 for k in range(64)] + [-1]


def _convert(item, a, b, narrow, out):
    out[3 * item] = difference(a[item], b[item])
    out[3 * item + 1] = double(a[item])
    out[3 * item + 2] = double(cast_like(narrow[0], 0.1 * (item + 1)))


@pytest.mark.parametrize(
    ("dtype", "a", "b"),
    [
        (np.int64, [2**60 + 1, -(2**63), 2**63 - 1], [2**60, 2**63 - 1, -(2**63)]),
        (np.uint64, [2**64 - 1, 0, 2**63], [2**64 - 3, 2**64 - 1, 2**63 + 1]),
        (np.uint8, [0, 255, 7], [255, 0, 7]),
        (np.float32, [1e-45, 3e38, 0.1], [0, -3e38, 1e7]),
    ],
)
def test_conversions_lose_nothing(run, dtype, a, b):
    a, b = np.array(a, dtype), np.array(b, dtype)
    found = run(_convert, 3, a, b, np.zeros(1, np.float32), np.zeros((3, 3)))
    assert found[:, 0].tolist() == [float(x.item() - y.item()) for x, y in zip(a, b, strict=True)]
    assert found[:, 1].tolist() == [float(x) for x in a]
    assert found[:, 2].tolist() == [float(np.float32(0.1 * k)) for k in (1, 2, 3)]


def _use_math(item, values, out):
    x = values[item]
    out[6 * item] = sqrt(x)
    out[6 * item + 1] = max(min(x, 0.5), abs(x - 1.0))
    out[6 * item + 2] = sin(x)
    out[6 * item + 3] = cos(x)
    out[6 * item + 4] = asin(x)
    out[6 * item + 5] = pow(x, 2.5)


def test_math(run):
    x = np.random.default_rng(0).random(50)
    found = run(_use_math, 50, x, np.zeros((50, 6))).T
    assert_array_equal(found[:2], [np.sqrt(x), np.maximum(np.minimum(x, 0.5), 1 - x)])
    assert_allclose(found[2:], [np.sin(x), np.cos(x), np.arcsin(x), x**2.5], rtol=4 * math.ulp(1))


@teamwork
def _contend(item, cells):
    if member() == 0:
        fetch_add(cells, 4 + fetch_add(cells, 0, 1), 1)
        fetch_min(cells, 1, 7 - item)
        if compare_and_swap(cells, 2, 0, item + 1) == 0:
            fetch_add(cells, 4, 10)


def test_atomics(run):
    count, lowest, winner, _, *tickets = run(_contend, 20, np.zeros(24, np.int32)).tolist()
    assert (count, lowest) == (20, -12)
    assert 1 <= winner <= 20
    assert tickets == [11] + [1] * 19
