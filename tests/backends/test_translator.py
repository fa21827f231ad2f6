"""A kernel compiled for the CPU does what its source does in Python."""

import importlib
import pkgutil

import numpy as np
import pytest

import gpudbscan
from gpudbscan._backends.cpu.backend import NumpyBackend
from gpudbscan._backends.language import Constant, constant, device, record
from gpudbscan._backends.sources import KERNEL_LAYERS

LIMIT = 40


@record
class _Rule:
    divisor: int
    doubled: Constant

    def of(self, number):
        if self.doubled:
            return 2 * number // self.divisor
        return number % self.divisor


@device
def _steps_to_one(number):
    steps = 0
    while True:
        if number <= 1 or steps == LIMIT:
            return steps
        number = 3 * number + 1 if number & 1 else number >> 1
        steps += 1


def _branches(item, rule, out):
    number = item - 20
    if number < 0 and rule.of(number) != 1:
        value = 0.5
    elif not number & 3:
        value = (number & 4 or rule.of(number)) and -number
    else:
        value = min(_steps_to_one(number), max(number, 25))
    out[item] += value


def _loops(item, rule, out):
    total = 0
    for k in range(item):
        if k == 30:
            break
        for other in range(k, item, 3):
            if rule.of(other) == 2:
                continue
            other -= 7
            total += other ^ k
        k += 5
        total -= ~k
    rounds = 0
    while rounds < total and rounds < 9:
        rounds += 2
    out[item] = total / 4 + rounds


@pytest.mark.parametrize("doubled", [0, 1])
@pytest.mark.parametrize("kernel", [_branches, _loops])
def test_control_flow(kernel, doubled):
    found, expected = np.ones((2, 60))
    NumpyBackend().launch(kernel, 60, _Rule(7, constant(doubled)), found)
    for item in range(60):
        kernel(item, _Rule(7, doubled), expected)
    assert found.tolist() == expected.tolist()


def _changes_type(item, out):
    total = 0
    for k in range(item):
        total += out[k]
    out[item] = total


def _may_be_unset(item, out):
    for k in range(item):
        last = out[k]
    out[item] = last


def _makes_a_list(item, out):
    out[item] = [1, 2][item]


def _descends(item, out):
    for k in range(item, 0, -1):
        out[k] = 0


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (_changes_type, "total must keep its first type"),
        (_may_be_unset, "last must be given a value on every path"),
        (_makes_a_list, "no such expression"),
        (_descends, "must ascend"),
    ],
)
def test_what_the_language_lacks_is_refused_with_its_line(kernel, message):
    with pytest.raises(Exception, match=message) as caught:
        NumpyBackend().launch(kernel, 2, np.zeros(2))
    assert kernel.__name__ in caught.value.__notes__[0]


def _copy(item, source, out):
    out[item] = source[item]


def test_arrays_of_any_shape_are_read_flat_but_must_be_contiguous():
    source, out = np.arange(6.0).reshape(2, 3), np.zeros(6)
    source.flags.writeable = False
    NumpyBackend().launch(_copy, 6, source, out)
    assert out.tolist() == [0, 1, 2, 3, 4, 5]
    with pytest.raises(TypeError, match="C-contiguous"):
        NumpyBackend().launch(_copy, 2, source[:, 0], out)


def test_no_two_records_share_their_name_and_fields():
    """Numba's dispatcher knows a record by these alone, and would run one's code for the other."""
    names = (found.name for found in pkgutil.walk_packages(gpudbscan.__path__, "gpudbscan."))
    modules = [name for name in names if name.split(".")[1] in KERNEL_LAYERS and "cuda" not in name]
    records = {
        value
        for module in map(importlib.import_module, modules)
        for value in vars(module).values()
        if isinstance(value, type) and hasattr(value, "_fields") and issubclass(value, tuple)
    }
    assert len({(cls.__name__, cls._fields) for cls in records}) == len(records) > 30
