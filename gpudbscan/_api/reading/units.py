"""Reading a length such as "50m", or a duration such as "30min", without rounding."""

import datetime
import re
from collections.abc import Mapping
from fractions import Fraction

import numpy as np

#: The metres in each unit, by a pattern of its spellings.
_METRES = {
    r"mm": "0.001",
    r"cm": "0.01",
    r"m|met(re|er)s?": "1",
    r"km|kilomet(re|er)s?": "1000",
    r"ft|f(oo|ee)t": "0.3048",
    r"mi|miles?": "1609.344",
    r"nmi": "1852",
}
#: The seconds in each of NumPy's units of fixed length.
_TICKS = {
    **{"W": Fraction(604_800), "D": Fraction(86_400), "h": Fraction(3600), "m": Fraction(60)},
    **{f"{prefix}s": Fraction(1, 1000**k) for k, prefix in enumerate(["", *"munpfa"])},
}
#: The same by their spellings. A capital M alone is left out: to pandas it is a month.
_SECONDS = {
    r"w|weeks?": _TICKS["W"],
    r"d|days?": _TICKS["D"],
    r"h|hrs?|hours?": _TICKS["h"],
    r"(?-i:m)|mins?|minutes?": _TICKS["m"],
    r"s|secs?|seconds?": _TICKS["s"],
    r"(?-i:ms)|milliseconds?": _TICKS["ms"],
    r"[uµ]s|microseconds?": _TICKS["us"],
    r"ns|nanoseconds?": _TICKS["ns"],
}
_TERM = re.compile(r"((?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,2})?)\s*([^\W\d]+)\s*")


def _spelled(text: str, units: Mapping[str, Fraction | str]) -> Fraction | None:
    """Add up a text of terms such as "1h 30m". Return None if it is anything else."""
    total = Fraction(0)
    for number, word in _TERM.findall(text):
        sizes = [size for names, size in units.items() if re.fullmatch(names, word, re.I)]
        if not sizes:
            return None
        total += Fraction(number) * Fraction(sizes[0])
    return total if text and not _TERM.sub("", text) else None


def in_metres(text: str) -> float | None:
    """Return the metres that a text such as "2 km" spells, if it does."""
    metres = _spelled(text.strip(), _METRES) if _TERM.fullmatch(text.strip()) else None
    return None if metres is None else float(metres)


def tick_of(dtype: np.dtype) -> Fraction | None:
    """Return the seconds in one step of a date or duration type, if that is a fixed length."""
    unit, count = np.datetime_data(dtype)
    return count * _TICKS[unit] if unit in _TICKS else None


def in_seconds(duration: object) -> Fraction | None:
    """Return the length of a duration, or of a text such as "30min" or "1h 30m". Else None."""
    if isinstance(duration, str):
        return _spelled(duration.strip(), _SECONDS)
    if hasattr(duration, "to_timedelta64"):  # That of pandas also has nanoseconds.
        duration = duration.to_timedelta64()
    if isinstance(duration, datetime.timedelta):
        return Fraction(duration // datetime.timedelta.resolution, 10**6)
    if not isinstance(duration, np.timedelta64) or np.isnat(duration):
        return None
    tick = tick_of(duration.dtype)
    return None if tick is None else int(duration.astype(np.int64)) * tick
