"""Reading a length of time, as an exact number of seconds."""

import datetime
import re
from fractions import Fraction

import numpy as np

#: The seconds in each of NumPy's units of fixed length.
_TICKS = {
    **{"W": Fraction(604_800), "D": Fraction(86_400), "h": Fraction(3600), "m": Fraction(60)},
    **{f"{prefix}s": Fraction(1, 1000**k) for k, prefix in enumerate(["", *"munpfa"])},
}
#: How those units may be spelled. A capital M alone is left out: to pandas it is a month.
_SPELLINGS = {
    "W": r"w|weeks?",
    "D": r"d|days?",
    "h": r"h|hrs?|hours?",
    "m": r"(?-i:m)|mins?|minutes?",
    "s": r"s|secs?|seconds?",
    "ms": r"(?-i:ms)|milliseconds?",
    "us": r"[uµ]s|microseconds?",
    "ns": r"ns|nanoseconds?",
}
_TERM = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*([^\W\d]+)\s*")


def tick_of(dtype: np.dtype) -> Fraction | None:
    """Return the seconds in one step of a date or duration type, if that is a fixed length."""
    unit, count = np.datetime_data(dtype)
    return count * _TICKS[unit] if unit in _TICKS else None


def _spelled(text: str) -> Fraction | None:
    """Return the seconds in a text of terms such as "1h 30m", or None if it is anything else."""
    seconds = Fraction(0)
    for number, word in _TERM.findall(text):
        units = [unit for unit, names in _SPELLINGS.items() if re.fullmatch(names, word, re.I)]
        if not units:
            return None
        seconds += Fraction(number) * _TICKS[units[0]]
    return seconds if text and not _TERM.sub("", text) else None


def in_seconds(duration: object) -> Fraction | None:
    """Return the length of a duration, or of a text such as "30min" or "1h 30m". Else None."""
    if isinstance(duration, str):
        return _spelled(duration.strip())
    if hasattr(duration, "to_timedelta64"):  # That of pandas also has nanoseconds.
        duration = duration.to_timedelta64()
    if isinstance(duration, datetime.timedelta):
        return Fraction(duration // datetime.timedelta.resolution, 10**6)
    if not isinstance(duration, np.timedelta64) or np.isnat(duration):
        return None
    tick = tick_of(duration.dtype)
    return None if tick is None else int(duration.astype(np.int64)) * tick
