"""The last word on whether two rows are neighbours, for the pairs that a screen leaves in doubt."""

from typing import Any

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import record

from .contract import Sets

#: What `distance_if_near` returns for rows that are not neighbours.
NOT_NEAR = -1.0


@record
class OneRadius:
    """Rows are neighbours if the metric's formula puts them within eps."""

    formula: Any
    eps: float

    def distance_if_near(self, row: int, other: int) -> float:
        distance = self.formula.distance(row, other)
        return distance if distance <= self.eps else NOT_NEAR


@record
class RadiusBySet:
    """Rows are neighbours if they are in one set, and within the eps of that set."""

    formula: Any
    set_of_row: Array
    eps: Array

    def distance_if_near(self, row: int, other: int) -> float:
        if self.set_of_row[row] != self.set_of_row[other]:
            return NOT_NEAR
        distance = self.formula.distance(row, other)
        return distance if distance <= self.eps[self.set_of_row[row]] else NOT_NEAR


def neighbour_rule(backend: Backend, formula: Any, eps: float, sets: Sets | None) -> Any:
    if sets is None:
        return OneRadius(formula, eps)
    return RadiusBySet(formula, sets.of_row, backend.xp.asarray(sets.eps))
