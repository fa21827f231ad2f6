"""Completing docstrings, so that `help()` explains every parameter and each is written up once.

The shared parameters are written up where most people meet them: in `DBSCAN` and its `fit`.
"""

import inspect
import re
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, get_args

Documented = TypeVar("Documented", bound=Callable[..., object])

#: The entries under the heading "Parameters", and one entry: its names, then its description.
_SECTION = re.compile(r'^ *Parameters\n *-+\n((?: *(?!""")\S.*\n)*)', re.MULTILINE)
_ENTRY = re.compile(r"^([\w*, ]+?)(?: : .*)?\n(?: .*\n)*", re.MULTILINE)


def _entries(text: str) -> dict[str, str]:
    """Return the first entry of each parameter in some numpydoc text."""
    entries: dict[str, str] = {}
    for section in _SECTION.findall(text):
        for entry in _ENTRY.finditer(textwrap.dedent(section).rstrip() + "\n"):
            for name in entry[1].split(", "):
                entries.setdefault(name, entry[0])
    return entries


# The file is read as text, because importing it would import scikit-learn, which is slow.
_SHARED = _entries(Path(__file__).with_name("estimator.py").read_text("utf-8"))


def parameter_names(function: Callable[..., object]) -> list[str]:
    """Return the names that a function or class takes, those in `**options: Unpack[...]` too."""
    names: list[str] = []
    for name, parameter in inspect.signature(function).parameters.items():
        unpacked = get_args(parameter.annotation) if parameter.kind is parameter.VAR_KEYWORD else ()
        names += unpacked[0].__annotations__ if unpacked else [name]
    return names


def with_shared_parameters(function: Documented) -> Documented:
    """Add `DBSCAN`'s entries to the "Parameters" of a docstring, where it has none of its own."""
    text = inspect.cleandoc(function.__doc__ or "") + "\n"
    entries = _SHARED | _entries(text)
    wanted = dict.fromkeys(entries.get(name, "") for name in parameter_names(function))
    if not _SECTION.search(text):  # It goes before the first section, or else last.
        text = re.sub(r"\n(?=\w.*\n---)|\Z", "\nParameters\n----------\n\n", text, count=1)
    if function.__doc__ and (section := _SECTION.search(text)):
        function.__doc__ = text[: section.start(1)] + "".join(wanted) + text[section.end(1) :]
    return function
