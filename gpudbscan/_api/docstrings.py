"""What `help()` shows: every parameter with its meaning, though each is written up only once.

The shared parameters are written up where most people meet them: in `DBSCAN` and its `fit`.
"""

import inspect
import re
import textwrap
from collections.abc import Callable
from inspect import Parameter
from pathlib import Path
from typing import TypeVar, get_args

from .settings import Settings

Public = TypeVar("Public", bound=Callable[..., object])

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


def with_shared_parameters(public: Public) -> Public:
    """Give a function or class a plain signature, and an entry for each parameter in it.

    `DBSCAN`'s entries are added to the "Parameters" of its docstring, where it has none of its own.
    """
    function = vars(public)["__init__"] if isinstance(public, type) else public
    signature = vars(function)["__signature__"] = _plain_signature(function)
    if public.__doc__ is None:  # Python was started with -OO.
        return public
    text = inspect.cleandoc(public.__doc__) + "\n"
    entries = _SHARED | _entries(text)
    wanted = "".join(dict.fromkeys(entries.get(name, "") for name in signature.parameters))
    # The section is replaced. If there is none, it goes before the first other one, or last.
    if place := _SECTION.search(text) or re.search(r"^(?=\w.*\n---)|\Z", text, re.MULTILINE):
        before, after = text[: place.start()].rstrip(), text[place.end() :].lstrip()
        public.__doc__ = f"{before}\n\nParameters\n----------\n{wanted}\n{after}"
    return public


def _plain_signature(function: Callable[..., object]) -> inspect.Signature:
    """Return the signature to show at run time, in `help()` and in a notebook's completions.

    It has no types of parameters, which would fill a screen, and spells out `**options`.
    """
    signature, shown = inspect.signature(function), []
    for parameter in signature.parameters.values():
        if parameter.kind is Parameter.VAR_KEYWORD and get_args(parameter.annotation):
            for name in get_args(parameter.annotation)[0].__annotations__:
                default = getattr(Settings, name, ...)
                shown.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
        else:
            shown.append(parameter.replace(annotation=Parameter.empty))
    return signature.replace(parameters=shown)
