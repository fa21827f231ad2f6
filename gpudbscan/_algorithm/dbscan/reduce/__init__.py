"""Leaving rows out of the index: cores that an unweighted clustering can label without a search."""

from typing import NamedTuple

from gpudbscan._backends import Array


class Reduction(NamedTuple):
    """A row that is not indexed is a core, and has the label of its group's leader."""

    #: The rows to index, as ascending numbers and as a boolean for each row.
    rows: Array
    indexed: Array
    #: The group number of each row. It may be stored negated, but only for an indexed row.
    groups: Array
    #: For each group, the row number of its leader.
    leaders: Array
    #: Nonzero for the groups that hold only cores, if a search of `rows` alone would miss some.
    #: That is so at one radius only; a reduction without it holds at every radius.
    core_groups: Array | None = None
