"""What every public function and method gets: its input's GPU, and a complete docstring.

`help()` shows every parameter with its meaning, though each is written up only once. The shared
ones are written up where most people meet them: in `DBSCAN` and its `fit`.
"""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable
from importlib import resources
from inspect import Parameter
from typing import ParamSpec, TypeVar, get_args

from gpudbscan import _backends

from .settings import ALL_OPTIONS, Settings

Public = TypeVar("Public", bound=Callable[..., object])

#: The entries under the heading "Parameters", and one entry: its names, then its description.
_SECTION = re.compile(r'^ *Parameters\n *-+\n((?: *(?!""")\S.*\n)*)', re.MULTILINE)
_ENTRY = re.compile(r"^([\w*, ]+?)(?: : .*)?\n(?: .*\n)*", re.MULTILINE)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _entries(text: str) -> dict[str, str]:
    """Return the first entry of each parameter in some numpydoc text."""
    entries: dict[str, str] = {}
    for section in _SECTION.findall(text):
        for entry in _ENTRY.finditer(textwrap.dedent(section).rstrip() + "\n"):
            for name in entry[1].split(", "):
                entries.setdefault(name, entry[0])
    return entries


# The file is read as text, because importing it would import scikit-learn, which is slow.
_SHARED = _entries(resources.files(__package__).joinpath("estimator.py").read_text("utf-8"))


def with_shared_parameters(public: Public, source: object = None) -> Public:
    """Give a function or class a plain signature, and an entry for each parameter in it.

    Where its docstring has none, the entry comes from that of the `source`, or else from `DBSCAN`.
    """
    function = vars(public)["__init__"] if isinstance(public, type) else public
    vars(function)["__signature__"] = _plain_signature(function)
    shared = _SHARED | _entries(source.__doc__ or "")
    public.__doc__ = _completed(public.__doc__, function, shared)
    if isinstance(public, type):  # Its methods would rather borrow from it, and from its `fit`.
        shared |= _entries(f"{public.__doc__}\n{vars(public)['fit'].__doc__}")
        for method in filter(inspect.isfunction, vars(public).values()):
            if hasattr(method, "__wrapped__"):
                method.__doc__ = _completed(method.__wrapped__.__doc__, method, shared)
    return public


def with_parameters_of(source: object) -> Callable[[Public], Public]:
    """Return `with_shared_parameters` as a decorator that borrows from this source."""
    return lambda public: with_shared_parameters(public, source)


def _completed(
    docstring: str | None, function: Callable[..., object], shared: dict[str, str]
) -> str:
    text = inspect.cleandoc(docstring or "") + "\n"
    entries, names = shared | _entries(text), inspect.signature(function).parameters
    wanted = "".join(dict.fromkeys(entries.get(name, "") for name in names))
    # The section is replaced. If there is none, it goes before the first other one, or last.
    place = _SECTION.search(text) or re.search(r"^(?=\w.*\n---)", text, re.MULTILINE)
    before, after = (text[: place.start()], text[place.end() :]) if place else (text, "")
    return f"{before.rstrip()}\n\nParameters\n----------\n{wanted}\n{after.lstrip()}"


def _plain_signature(function: Callable[..., object]) -> inspect.Signature:
    """Return the signature to show at run time, in `help()` and in a notebook's completions.

    It has no types of parameters, which would fill a screen, and spells out `**options`.
    """
    signature, shown = inspect.signature(function), []
    for parameter in signature.parameters.values():
        if parameter.kind is Parameter.VAR_KEYWORD and get_args(parameter.annotation):
            names = get_args(parameter.annotation)[0].__annotations__
            for name in names:  # Other options than the shared ones have no fixed default.
                default = getattr(Settings, name) if set(names) <= set(ALL_OPTIONS) else ...
                shown.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
        else:
            shown.append(parameter.replace(annotation=Parameter.empty))
    return signature.replace(parameters=shown)


def entry_point(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Complete a function's docstring, and run it on the GPU that holds its input, if one does.

    CuPy works on the current device, whichever device an array is on. So the code below an entry
    point needs `device_of` only for arrays that may be on another, such as a fitted model's. It
    gets a single number on the host, also where CuPy computed it.
    """

    @with_shared_parameters
    @functools.wraps(function)
    def on_device_of_input(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        for given in (*args, *kwargs.values()):
            given = given[0] if isinstance(given, list | tuple) and given else given
            if _backends.on_device(given):
                with _backends.device_of(given):
                    plain = _backends.number_on_host
                    named = {name: plain(value) for name, value in kwargs.items()}
                    return function(*map(plain, args), **named)
        return function(*args, **kwargs)

    return on_device_of_input
