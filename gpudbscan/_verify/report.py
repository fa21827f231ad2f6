"""What `verify` found, and how it reads."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

_SHOWN_ROWS = 5


class Outcome(NamedTuple):
    """The labels and the core flags of all rows."""

    labels: np.ndarray
    core: np.ndarray

    @classmethod
    def of(cls, core_rows: np.ndarray, labels: np.ndarray) -> "Outcome":
        return cls(labels, np.isin(np.arange(len(labels)), core_rows))

    def describe(self, row: int) -> str:
        label = self.labels[row]
        return "noise" if label < 0 else f"{'core' if self.core[row] else 'border'} of {label}"

    def faults_against(self, other: "Outcome") -> dict[int, str]:
        rows = np.flatnonzero((self.labels != other.labels) | (self.core != other.core))
        return {row: f"{self.describe(row)}, not {other.describe(row)}" for row in rows.tolist()}


class Difference(NamedTuple):
    """The rows of one case in which a run differs from what it was compared with."""

    case: str
    run: str
    against: str
    #: What is wrong with each differing row, in row order.
    rows: dict[int, str]

    def __str__(self) -> str:
        count = len(self.rows)
        title = f"{self.case}: {self.run} differs from {self.against} in {count:,} row(s)"
        first = zip(range(_SHOWN_ROWS), self.rows.items(), strict=False)
        return "\n".join([title, *(f"  row {row}: {fault}" for _, (row, fault) in first)])


@dataclass(repr=False)
class Report:
    """The result of `verify`. It is true if `ok`, and prints as a summary.

    Attributes
    ----------
    subject : str
        What was checked, and against what.
    required : tuple of str
        The backends that had to run.
    ran : dict
        For each backend that ran, the names of its engines.
    uncompiled : set of str
        Those of NumPy's engines that ran as plain Python, which `GPUDBSCAN_COMPILE=never` asks for.
    unavailable : dict
        For each other backend, the reason.
    differences : list
        Named tuples of `case`, `run`, `against` and `rows`, a dict from row number to fault.
    """

    __module__ = "gpudbscan"
    subject: str
    required: tuple[str, ...]
    ran: dict[str, set[str]] = field(default_factory=dict)
    uncompiled: set[str] = field(default_factory=set)
    unavailable: dict[str, str] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether nothing differed and every required backend ran."""
        return not self._failures()

    def _add(self, case: str, run: str, against: str, faults: dict[int, str]) -> None:
        if faults:
            self.differences.append(Difference(case, run, against, dict(sorted(faults.items()))))

    def _failures(self) -> list[str]:
        missing = [name for name in self.required if name not in self.ran]
        differing = [f"{len(self.differences)} difference(s)"] if self.differences else []
        return differing + [f"{name} is required but did not run" for name in missing]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = [self.subject]
        lines += [f"{name}: ran (engines: {', '.join(sorted(e))})" for name, e in self.ran.items()]
        if self.uncompiled:
            lines.append(f"numpy, uncompiled: ran (engines: {', '.join(sorted(self.uncompiled))})")
        lines += [f"{name}: unavailable: {reason}" for name, reason in self.unavailable.items()]
        lines += map(str, self.differences)
        lines.append("OK: no differences" if self.ok else f"FAILED: {'; '.join(self._failures())}")
        return "\n".join(lines)
