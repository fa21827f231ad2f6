"""Reading the time of each row, and putting `time_eps` in the unit of those times."""

import datetime
import math
import re
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from gpudbscan import _backends
from gpudbscan._backends import Array, Backend
from gpudbscan._backends.forks import imported
from gpudbscan._metrics.space_time import Events

from ..settings import Settings, refuse
from . import inputs, transfer
from .units import in_seconds, tick_of

_ISO_DATE = re.compile(
    r"\s*(\d{4}-\d\d-\d\d(?:[T ][\d:.]+)?) ?(?:(Z|UTC)|([+-])(\d\d):?(\d\d)?)?\s*", re.ASCII
)
_KINDS = {"M": "dates", "m": "durations", "i": "numbers", "f": "numbers"}
#: NumPy lets such dates wrap around without a word.
_OUT_OF_RANGE = "nanoseconds can hold only the years 1678 to 2261, or a duration of 292 years"


class Times(NamedTuple):
    """A time for each row: int64, float64, or NumPy's dates or durations of a fixed unit."""

    values: Array
    #: Whether these are dates that came with a time zone. They are then in UTC.
    zoned: bool = False

    @property
    def kind(self) -> str:
        return _KINDS[self.values.dtype.kind] + " with a time zone" * self.zoned


def _plain_cell(cell: object, row: int) -> tuple[object, bool]:
    """Return one time as a number or a NumPy scalar, and whether it had a time zone."""
    if isinstance(cell, str) and (match := _ISO_DATE.fullmatch(cell)):
        local, utc, sign, hours, minutes = match.groups()
        if not str(np.datetime64(local)).startswith(local[:4]):
            raise ValueError(f"times has {cell!r}; {_OUT_OF_RANGE}")
        ahead = int(f"{sign}1") * (60 * int(hours) + int(minutes or 0)) if sign else 0
        return np.datetime64(local) - np.timedelta64(ahead, "m"), bool(utc or sign)
    if isinstance(cell, datetime.date | datetime.timedelta) and hasattr(cell, "to_numpy"):
        return cell.to_numpy(), getattr(cell, "tzinfo", None) is not None  # pandas has nanoseconds.
    if isinstance(cell, datetime.datetime) and (offset := cell.utcoffset()) is not None:
        return np.datetime64(cell.replace(tzinfo=None)) - np.timedelta64(offset), True
    if isinstance(cell, datetime.date):
        return np.datetime64(cell), False
    if isinstance(cell, datetime.timedelta):
        return np.timedelta64(cell), False
    if isinstance(cell, Real | np.datetime64 | np.timedelta64):
        return cell, False
    raise ValueError(f"times must be numbers, dates or durations, but row {row} has {cell!r}")


def _from_objects(cells: np.ndarray) -> Times:
    """Read a column of Python objects or ISO strings, which must all be of one kind."""
    plain = [_plain_cell(cell, row) for row, cell in enumerate(cells.tolist())]
    dated = (np.datetime64, np.timedelta64)
    kinds = {(type(value) if isinstance(value, dated) else Real, zone) for value, zone in plain}
    if len(kinds) > 1:
        raise ValueError(
            "times must be all numbers, all durations, or all dates with or all without a time "
            "zone, and none may be missing"
        )
    values = [value for value, _ in plain]
    joined = np.array(values)
    if (kind := joined.dtype.kind) in "Mm":  # All now have the finest of their units.
        days = np.array(values, f"{kind}8[D]")
        moved = (joined.astype(days.dtype) != days) & ~np.isnat(joined)
        if moved.any():
            raise ValueError(f"times has {cells[moved][0]!r}; {_OUT_OF_RANGE}")
    return Times(joined, any(zoned for _, zoned in kinds))


def _as_array(times: Any) -> Times:
    """Take a column of pandas, Polars or Arrow to NumPy, without making an object of each row."""
    if hasattr(getattr(times, "dtype", None), "pyarrow_dtype"):
        times = imported("pyarrow").array(times)
    dtype: Any = getattr(times, "dtype", getattr(times, "type", None))
    if hasattr(dtype, "freq"):  # A period counts by its start.
        return Times(imported("pandas").PeriodIndex(times).to_timestamp().to_numpy())
    if getattr(dtype, "tz", None) is not None:
        return Times(np.asarray(times, f"M8[{dtype.unit}]"), True)
    values = inputs.as_array(times, "times")
    if values.dtype.kind in "OUT" and values.ndim == 1:
        return _from_objects(values)
    if values.dtype.kind in "Mm" and values.ndim == 1 and isinstance(times, list | tuple):
        return _from_objects(np.fromiter(times, object))  # They may have different units.
    return Times(values, getattr(dtype, "time_zone", None) is not None)


def _checked(values: Array) -> Array:
    """Refuse missing and unusable times, and put the others in one of the types of `Times`."""
    xp, kind = _backends.namespace(values), values.dtype.kind
    if kind not in "Mmiuf" or (kind == "u" and len(values) and int(values.max()) >= 2**63):
        raise ValueError(
            f"times must be dates, durations, floats or integers within int64, not {values.dtype}"
        )
    if kind in "Mmf" and not bool((known := xp.isfinite(values)).all()):
        raise ValueError(
            f"times has a missing or infinite value, first in row {int(xp.argmin(known))}"
        )
    if kind not in "Mm":
        return values.astype(np.float64 if kind == "f" else np.int64, copy=False)
    if kind == "m" and tick_of(values.dtype) is None:
        raise ValueError(f"times has the type {values.dtype}, whose unit has no fixed length")
    fixed = values.dtype.newbyteorder("=") if tick_of(values.dtype) else "M8[D]"
    return values.astype(fixed, copy=False)


def check_presence(times: object, settings: Settings) -> None:
    """Refuse `times` without `time_eps`, and the reverse."""
    if times is None and settings.time_eps is not None:
        raise ValueError("time_eps needs times=, with a time for each row")
    if times is not None and settings.time_eps is None:
        raise ValueError("times needs time_eps, the longest time between two neighbours")


def check_times_shape(shape: tuple[int, ...], count: int) -> None:
    if shape != (count,):
        raise ValueError(f"times must have shape {(count,)}, a time for each row; got {shape}")


def _checked_times(times: object, count: int) -> Times:
    values, zoned = _as_array(times)
    check_times_shape(values.shape, count)
    with _backends.device_of(values):
        return Times(_checked(values), zoned)


def as_times(times: object, count: int) -> Array:
    """Return a checked time for each of `count` rows, where they live."""
    return _checked_times(times, count).values


def read_times(times: object, settings: Settings, count: int) -> Times | None:
    """Return the times of a call, or None if it goes by space alone."""
    check_presence(times, settings)
    return None if times is None else _checked_times(times, count)


def time_values(times: object, settings: Settings, count: int) -> Array | None:
    """Return the values of `read_times`, or None."""
    found = read_times(times, settings, count)
    return None if found is None else found.values


def ticks(values: Array) -> Array:
    """Return times as the numbers that kernels read."""
    return values.view(np.int64) if values.dtype.kind in "Mm" else values


def with_times(backend: Backend, points: Any, values: Array | None) -> Any:
    """Join points on a backend with their times, if they have any, as a search takes them."""
    if values is None:
        return points
    return Events(points, transfer.moved(backend, ticks(values), ticks(values).dtype))


def window_in_ticks(time_eps: Any, dtype: np.dtype) -> int | float:
    """Return `time_eps` for times of this type: a float for floats, and else the whole steps."""
    seconds = in_seconds(time_eps)
    if dtype.kind in "Mm":
        if seconds is None:
            expected = f'a duration such as "30min", as the times are {_KINDS[dtype.kind]}'
            raise refuse("time_eps", expected, time_eps)
        steps = seconds // (tick_of(dtype) or 1)
    elif seconds is not None:
        raise refuse("time_eps", "a number in the unit of the times, which are numbers", time_eps)
    elif dtype.kind == "f":
        return float(time_eps)
    else:
        steps = int(time_eps) if isinstance(time_eps, Integral) else math.floor(time_eps)
    return min(steps, 2**64 - 1)  # No two int64 are further apart.


def comparable(new: Times, fitted: Times) -> Array:
    """Return the times of new rows in a type that holds those of a fit too."""
    if fitted.kind != new.kind:
        raise ValueError(f"times are {new.kind}, but those of the fit were {fitted.kind}")
    return converted(new.values, np.promote_types(fitted.values.dtype, new.values.dtype))


def converted(values: Array, dtype: np.dtype) -> Array:
    """Return times in a finer type, or raise if that would change any."""
    if values.dtype == dtype:
        return values
    with _backends.device_of(values):
        largest = max(-int(ticks(values).min()), int(ticks(values).max()))
        steps = (tick_of(values.dtype) or 1) / (tick_of(dtype) or 1) if dtype.kind in "Mm" else 1
        if largest * Fraction(steps) > (2**53 if dtype.kind == "f" else 2**63 - 1):
            raise ValueError(
                f"times of the types {values.dtype} and {dtype} cannot be compared exactly; "
                "give predict the type of times that the fit had"
            )
        return values.astype(dtype)
