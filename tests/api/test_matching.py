import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpudbscan import DBSCAN, match_labels
from gpudbscan._backends import on_device, to_host
from tests.support import blobs, to_device

labels = st.lists(st.integers(-2, 6) | st.just(10**15), max_size=40)


def plainly(previous, current):
    pairs = collections.Counter(
        pair for pair in zip(previous, current, strict=False) if min(pair) >= 0
    )
    numbers = {}
    for old, new in sorted(pairs, key=lambda pair: (-pairs[pair], pair)):
        if new not in numbers and old not in numbers.values():
            numbers[new] = old
    others = sorted({label for label in current if label >= 0} - set(numbers))
    numbers |= {new: max([-1, *previous]) + 1 + k for k, new in enumerate(others)}
    return [numbers.get(label, label) for label in current]


@given(first=labels, second=labels)
def test_it_follows_the_rule(backend, first, second):
    previous, current = sorted([first, second], key=len)
    given = to_device(np.array(current, int)) if backend == "cupy" else current
    found = match_labels(previous, given)
    assert on_device(found) == (backend == "cupy")
    assert to_host(found).tolist() == plainly(previous, current)


def test_the_larger_part_keeps_the_number():
    assert match_labels([5] * 5, [0, 0, 1, 1, 1]).tolist() == [6, 6, 5, 5, 5]
    assert match_labels([3, 3, 7, 7, 7], [0] * 5).tolist() == [7] * 5


def test_a_refit_keeps_its_numbers():
    X = blobs(440, 2, centres=8, spread=0.2)
    before = DBSCAN(0.3).fit(X[:400])
    after = DBSCAN(0.3, numbering="size").fit(X)
    clustered = np.flatnonzero(before.labels_ >= 0)
    assert (after.labels_[clustered] != before.labels_[clustered]).any()
    assert (match_labels(before, after)[clustered] == before.labels_[clustered]).all()


def test_numbers_of_vanished_clusters_can_be_kept_out():
    assert match_labels([0, 0], [1, 1, 0], first_new=9).tolist() == [0, 0, 9]


@pytest.mark.parametrize(
    ("previous", "current", "cause"),
    [
        ([0, 0], [0], "current has 1 rows, fewer than the 2 of previous"),
        ([0.5], [0], "previous must be one integer"),
        ([0], [[0]], "current must be one integer"),
        ([0], DBSCAN(), "not fitted"),
    ],
)
def test_bad_input_is_named(previous, current, cause):
    with pytest.raises(ValueError, match=cause):
        match_labels(previous, current)


@pytest.mark.parametrize(
    ("current", "message"),
    [(([0], [0, -1]), "pass the second"), (np.ma.masked_equal([0, 1], 1), "current has masked")],
)
def test_what_only_resembles_labels_is_named(current, message):
    with pytest.raises(ValueError, match=message):
        match_labels([0], current)
