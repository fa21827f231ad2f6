"""The stored format of the estimators, for `pickle`, `joblib` and `copy`.

A saved estimator is its public class name and a dictionary:

- "format": the number `FORMAT`;
- "attributes": its parameters and public fitted attributes;
- "fitted": what else `predict` needs, as plain data, or None before a fit.

Plain data is Python's own types, arrays and sparse matrices, so private classes are free to change.
Objects that the user passed in are stored as they are. Any change to what these three hold needs
a higher `FORMAT`, and a step in `_upgraded` from the one before. A new parameter needs neither:
a model that lacks it gets the default, which must therefore change nothing.
"""

import inspect
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from . import format_1, format_2

FORMAT = 3


class Saved(ABC):
    """Gives an estimator the stored format. Its class must set `__module__` to the package."""

    #: The private attributes of a fitted estimator, which `_export` stands in for.
    _PRIVATE: ClassVar[tuple[str, ...]]

    @abstractmethod
    def _export(self) -> dict[str, Any]:
        """Return the private attributes as plain data."""

    @abstractmethod
    def _restore(self, fitted: dict[str, Any]) -> None:
        """Set the private attributes from what `_export` returned."""

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: v for name, v in vars(self).items() if name not in self._PRIVATE}
        is_fitted = all(hasattr(self, name) for name in self._PRIVATE)
        fitted = self._export() if is_fitted else None
        return {"format": FORMAT, "attributes": attributes, "fitted": fitted}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = _upgraded(state)
        if state["format"] > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {state['format']} by a newer "
                f"gpudbscan, and this one reads formats up to {FORMAT}; upgrade gpudbscan"
            )
        vars(self).update(_defaults(type(self)) | state["attributes"])
        if state["fitted"] is not None:
            self._restore(state["fitted"])


def _defaults(estimator: type) -> dict[str, object]:
    parameters = inspect.signature(estimator).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    state = format_1.upgrade(state) if format_1.wrote(state) else state
    return format_2.upgrade(state) if state["format"] == 2 else state
