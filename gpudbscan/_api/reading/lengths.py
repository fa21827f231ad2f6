"""Reading a length such as "50m"."""

import re
from fractions import Fraction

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
_LENGTH = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*([a-z]+)\s*", re.IGNORECASE)


def in_metres(text: str) -> float | None:
    """Return the metres that a text such as "2 km" spells, if it does."""
    if match := _LENGTH.fullmatch(text):
        for unit, metres in _METRES.items():
            if re.fullmatch(unit, match[2].lower()):
                return float(Fraction(match[1]) * Fraction(metres))
    return None
