"""The last word on whether two rows are neighbours, for the pairs that a screen leaves in doubt."""

from typing import Protocol

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import call_closure, record
from gpudbscan._metrics.contract import Formula

from .contract import Sets

NOT_NEAR = -1.0


class Rule(Protocol):
    """A record that decides on two input rows."""

    def distance_if_near(self, row: int, other: int) -> float:
        """Return their distance if they are neighbours, and else `NOT_NEAR`."""


@record
class OneRadius:
    """Rows are neighbours if the metric's formula puts them within eps."""

    formula: Formula
    eps: float

    def distance_if_near(self, row: int, other: int) -> float:
        distance = self.formula.distance(row, other)
        return distance if distance <= self.eps else NOT_NEAR


@record
class RadiusBySet:
    """Rows are neighbours if they are in one set, and within the eps of that set."""

    formula: Formula
    set_of_row: Array
    eps: Array

    def distance_if_near(self, row: int, other: int) -> float:
        if self.set_of_row[row] != self.set_of_row[other]:
            return NOT_NEAR
        distance = self.formula.distance(row, other)
        return distance if distance <= self.eps[self.set_of_row[row]] else NOT_NEAR


@record
class DetachedRule:
    """Calls a rule that is compiled on its own."""

    closure: Array

    def distance_if_near(self, row: int, other: int) -> float:
        return call_closure(self.closure, row, other)


def _ask(row: int, other: int, rule: Rule) -> float:
    return rule.distance_if_near(row, other)


def neighbour_rule(backend: Backend, formula: Formula, eps: float, sets: Sets | None) -> Rule:
    """Return the rule for a formula, behind a function pointer where the backend has closures.

    A kernel that is given that is compiled once for every dtype and formula. Even where every pair
    is measured, the call costs too little to show.
    """
    rule: Rule = OneRadius(formula, eps)
    if sets is not None:
        rule = RadiusBySet(formula, sets.of_row, backend.xp.asarray(sets.eps))
    if (closure := backend.closure(_ask, rule)) is None:
        return rule
    detached = DetachedRule(closure)
    vars(detached)["rule"] = rule  # The closure points into its arrays.
    return detached
