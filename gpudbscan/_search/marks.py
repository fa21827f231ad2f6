"""Selecting the references of a scan, for engines that test them one at a time."""

from gpudbscan._backends import Array
from gpudbscan._backends.language import record

from .contract import References, Search


@record
class Marks:
    """The `References` of a scan, without their tags."""

    selected: Array
    earlier_only: bool
    #: Whether the queries are the references.
    same: bool

    def admits(self, i: int, j: int) -> bool:
        """Tell whether reference `j` is selected for query `i`. A point never is for itself."""
        if j < i or not self.same:
            return self.selected[j] != 0
        return j > i and self.selected[j] != 0 and not self.earlier_only

    def ends_at(self, i: int, j: int) -> bool:
        """Tell whether a query takes no reference from `j` on."""
        return self.earlier_only and self.same and j >= i


def marks_of(search: Search, references: References) -> Marks:
    marks = search.references.present if references.marks is None else references.marks
    return Marks(marks, references.earlier_only, search.queries is search.references)


class MarkingSearch(Search[Marks]):
    """A search that looks at the mark of each reference, and makes no use of tags."""

    def select(self, references: References) -> Marks:
        return marks_of(self, references)
