"""A kernel compiled for the CPU does what its source does in Python."""

import numpy as np
import pytest

from gpudbscan._backends.cpu.backend import NumpyBackend
from gpudbscan._backends.language import Constant, record

LIMIT = 40


@record
class _Rule:
    divisor: int
    doubled: Constant

    def of(self, number):
        if self.doubled:
            return 2 * number // self.divisor
        return number % self.divisor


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
    NumpyBackend().launch(kernel, 60, _Rule(7, Constant(doubled)), found)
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


@pytest.mark.parametrize("source", [np.zeros(2, ">f8"), np.zeros(2, "f2"), [0, 1], "01"])
def test_what_kernels_cannot_read_is_refused(source):
    with pytest.raises(TypeError, match="kernels cannot take"):
        NumpyBackend().launch(_copy, 2, source, np.zeros(2))


def _fill(item, value, out):
    out[item] = value


@pytest.mark.parametrize("kind", [int, float, bool, Constant, *"?bBhHiIqQfd"])
def test_scalars_of_every_type_arrive(kind):
    make, out = np.dtype(kind).type if isinstance(kind, str) else kind, np.zeros(1)
    for value in map(make, np.array([0, 100, 1, -3])):
        NumpyBackend().launch(_fill, 1, value, out)
        assert out[0] == float(value)


def _use_operators(item, a, b, out):
    x = a[item]
    y = b[item]
    out[6 * item] = x // y
    out[6 * item + 1] = x % y
    out[6 * item + 2] = x / y
    out[6 * item + 3] = abs(x) - (x >> 1)
    out[6 * item + 4] = (x < y) + (x != y) + (not x)
    out[6 * item + 5] = ~x ^ (y << 2)


def test_integer_operators_are_pythons():
    a, b = (grid.ravel() for grid in np.meshgrid(np.arange(-7, 8), [-3, -1, 1, 2, 7]))
    found, expected = np.zeros((2, 6 * len(a)))
    NumpyBackend().launch(_use_operators, len(a), a, b.astype(np.int8), found)
    for item in range(len(a)):
        _use_operators(item, a.tolist(), b.tolist(), expected)
    assert found.tolist() == expected.tolist()


def _compare(item, a, b, out):
    out[item] = a[item] < b[item]


def test_signed_and_unsigned_integers_compare_exactly():
    a, b = np.array([-1, 2**62, 5]), np.array([2**64 - 1, 2**62 + 1, 5], np.uint64)
    NumpyBackend().launch(_compare, 3, a, b, out := np.zeros(3, bool))
    assert out.tolist() == [True, True, False]


def _apply(item, rule, out):
    out[item] = rule.of(item)


def test_records_with_one_name_and_the_same_fields_have_their_own_code():
    @record
    class Rule:
        step: int

        def of(self, number):
            return number + self.step

    adding = Rule(10)

    @record
    class Rule:
        step: int

        def of(self, number):
            return number - self.step

    for rule, expected in (adding, [10, 11]), (Rule(10), [-10, -9]):
        NumpyBackend().launch(_apply, 2, rule, out := np.zeros(2))
        assert out.tolist() == expected
