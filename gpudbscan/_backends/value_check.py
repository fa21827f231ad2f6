"""Checking the range of an array's values in one pass, with no temporary array."""

from .contract import LIGHT, Backend
from .language import Array, double, member, members, small_integers, teamwork

#: The values that one team checks.
_CHECKED = 1024


@small_integers
@teamwork
def _check_values(
    item: int, values: Array, count: int, least: float, most: float, bad: Array
) -> None:
    outside = 0
    for at in range(item * _CHECKED + member(), min((item + 1) * _CHECKED, count), members()):
        value = double(values[at])
        # Without a branch, the loop is vectorised.
        outside += 1 - (int(value >= least) & int(value <= most))
    if outside:
        bad[0] = True


def all_between(backend: Backend, values: Array, least: float, most: float) -> bool:
    """Tell whether all values are from `least` to `most`. NaN is not."""
    bad, items = backend.xp.zeros(1, bool), -(-values.size // _CHECKED)
    arguments = values, values.size, least, most, bad
    backend.launch(_check_values, items, *arguments, grain=4 * LIGHT // _CHECKED)
    return not bool(bad[0])
