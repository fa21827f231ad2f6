"""What is known of the rows that are left out of the index."""

from typing import NamedTuple

from gpudbscan._backends import Array, Backend
from gpudbscan._backends.language import record
from gpudbscan._search.contract import Order


@record
class StandIns:
    """A row that is not indexed is a core, and has the label of its group's leader."""

    #: A boolean for each row.
    indexed: Array
    #: The group number of each row. It may be stored negated, but only for an indexed row.
    groups: Array
    #: For each group, the row number of its leader.
    leaders: Array


def _mark_core(
    at: int, rows: Array, present: Array, groups: Array, cores: Array, out: Array
) -> None:
    out[at] = present[at] and cores[abs(int(groups[rows[at]]))] != 0


def _follow_leader(row: int, stand_ins: StandIns, labels: Array, is_core: Array) -> None:
    if not stand_ins.indexed[row]:
        labels[row] = labels[stand_ins.leaders[stand_ins.groups[row]]]
        is_core[row] = True


class Reduction(NamedTuple):
    """The rows to index, and what stands in for the others."""

    #: Ascending row numbers.
    rows: Array
    stand_ins: StandIns
    #: Whether this holds for every radius, and not only the one that it was made for.
    any_radius: bool
    #: Nonzero for the groups that hold only cores, if a search of `rows` alone would miss some.
    core_groups: Array | None = None

    def known_cores(self, backend: Backend, order: Order) -> Array | None:
        """Mark the positions whose points are cores thanks to rows that were left out."""
        if self.core_groups is None:
            return None
        marks = backend.xp.empty(order.size, bool)
        arguments = order.rows, order.present, self.stand_ins.groups, self.core_groups, marks
        backend.launch(_mark_core, order.size, *arguments)
        return marks

    def label_omitted_rows(self, backend: Backend, labels: Array, is_core: Array) -> None:
        backend.launch(_follow_leader, len(labels), self.stand_ins, labels, is_core)
