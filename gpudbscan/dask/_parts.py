"""What the tasks do with a part, or with the rims of two: find cores, connect them, claim borders.

A *tally* holds the weight of the neighbours that some rows have met so far, with a column for each
row. Without weights it has one line, of counts. With weights it has a line for each of the
`weight_slices`, so that tallies add up exactly. Infinity marks a core, whatever else it meets.

A *fragment* is a set of cores that are connected inside one part. Its *name* is its lowest row.

A row's *claim* is the best cluster among the cores that it has met so far: a table of claims has
that cluster's "tags" (see `UNCLAIMED`) and, for border="nearest", the distance in "nearest". Each
adjacent part gets a turn to improve the claims of a rim, and the row's own part has the last.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpudbscan._algorithm.dbscan.borders import claim, select_cores
from gpudbscan._algorithm.dbscan.cores import count_neighbours, find_cores
from gpudbscan._algorithm.dbscan.expansion import expand
from gpudbscan._algorithm.dbscan.indexer import Indexer
from gpudbscan._algorithm.dbscan.numbering import (
    UNCLAIMED,
    labels_by_row,
    number_clusters,
    to_labels,
    to_tags,
)
from gpudbscan._algorithm.dbscan.weighted_cores import WeightTest
from gpudbscan._algorithm.lowest_rows import first_rows
from gpudbscan._api.request import Request
from gpudbscan._api.settings import Settings
from gpudbscan._backends import Array
from gpudbscan._search import Search, build_index
from gpudbscan._search.contract import Order

from ._numbering import as_links
from ._space import SplitSpace, with_backend
from ._tables import Table, take, unpack_times


def request_for(points: np.ndarray, settings: Settings) -> Request:
    """Return the request for a table's "points"."""
    X, times = unpack_times(points)
    return Request(X, settings, times=times)


@dataclass
class PartTasks:
    """The tasks of one fit, with what they all need to know."""

    settings: Settings
    space: SplitSpace
    min_samples: int
    #: The exponent of each slice of all the weights. Without weights there are none.
    exponents: list[int]
    test: WeightTest

    def _across(
        self, queries: np.ndarray, references: np.ndarray, mingled: bool = False
    ) -> Iterator[tuple[Search, np.ndarray, np.ndarray]]:
        """Yield searches that between them find all neighbours of the queries among the references.

        With each come the indices of its queries and of its references. Unless the two sides are
        `mingled`, as in one part, only the rows that lie near the other side are searched.
        """
        if mingled:
            ours, theirs = np.arange(len(queries)), np.arange(len(references))
        else:
            ours, theirs = self.space.facing(queries, references)
            references = references.take(theirs, axis=0)
        if not len(ours) or not len(theirs):
            return
        dataset = request_for(references, self.settings).dataset()
        index, backend = build_index(dataset, self.space.eps), dataset.backend
        del dataset, references
        for start in range(0, len(ours), backend.thresholds.most_queries):
            some = ours[start : start + backend.thresholds.most_queries]
            rows = with_backend(backend, queries.take(some, axis=0))
            yield index.search(self.space.eps, rows), some, theirs

    def _empty_tally(self, rows: int) -> np.ndarray:
        return np.zeros((len(self.exponents) or 1, rows))

    def add_neighbours(self, rim: Table, tally: np.ndarray | None, other: Table) -> np.ndarray:
        """Return a rim's tally, with its neighbours in the rim of another part added."""
        tally = self._empty_tally(len(rim["points"])) if tally is None else tally.copy()
        waiting = np.flatnonzero(np.isfinite(tally[0]))
        for search, ours, theirs in self._across(rim["points"][waiting], other["points"]):
            weights = other["weights"].take(theirs) if self.exponents else None
            asking = search.queries.present
            tally[:, waiting[ours]] += self._tally(search, weights, asking, None, len(ours))
        return tally

    def _tally(
        self,
        search: Search,
        weights: np.ndarray | None,
        asking: Array,
        own: Array | None,
        count: int,
    ) -> np.ndarray:
        """Return the tally of a search's `count` query rows, of which only the `asking` count.

        `weights` are those of the reference rows. `own` marks the queries that count themselves,
        or is None if they are not the references.
        """
        tally = self._empty_tally(count)
        if weights is None:
            own = search.backend.xp.zeros_like(asking) if own is None else own
            counts = count_neighbours(search, own, asking, self.min_samples).counts
            tally[0] = _by_row(search, counts, count)
            return np.where(tally >= self.test.threshold, np.inf, tally)
        weights = _by_position(search, search.references, weights)
        # A plain sum may stop early, and spares the rows that it settles the exact ones.
        sure = self.test.plain_sums(search, weights, own, asking) >= self.test.plenty
        for exponent, sums in self.test.slice_sums(search, weights, own, asking & ~sure):
            tally[self.exponents.index(exponent)] = _by_row(search, sums, count)
        return np.where(_by_row(search, sure, count), np.inf, tally)

    def find_fragments(
        self, part: Table, outside: np.ndarray | None
    ) -> tuple[Table, np.ndarray, Table, Table]:
        """Cluster a part, given the tally of its rim's neighbours in any other parts.

        Returns a table of its rows, the names of its fragments, its rim's cores and its rim's other
        rows. The first has "fragments", which is -1 except at cores, and "at_border", which is
        false only if the row is no border point and near none.
        """
        points, weights, rim = part["points"], part.get("weights"), np.flatnonzero(part["on_rim"])
        dataset = request_for(points, self.settings).dataset()
        indexer = Indexer(dataset, self.min_samples if weights is None else None)
        search, xp = indexer.search(self.space.eps), dataset.backend.xp
        on_backend = None if weights is None else xp.asarray(weights)
        core, others = find_cores(search, self.min_samples, on_backend, indexer.known_cores(search))
        if outside is not None:
            core = self._with_outside(search, core, part, outside)
        # Rows that are left out of the index have only cores as neighbours in this part.
        at_border = _by_row(search, core | others, len(points)) | part["on_rim"]
        fragments, lowest = _connect(search, core, indexer)
        del dataset, search, indexer  # The copies below can be as large as the part.

        names, is_core = part["rows"].take(lowest), fragments[rim] >= 0
        cores = take({"points": points, "fragments": fragments}, _distinct(points, rim[is_core]))
        cores["names"] = names.take(cores["fragments"])
        found = {"fragments": fragments, "at_border": at_border}
        return found, names, cores, take({"points": points}, rim[~is_core])

    def _with_outside(self, search: Search, core: Array, part: Table, outside: np.ndarray) -> Array:
        """Correct a part's cores, by position, where weight from outside pulls the other way."""
        xp, order, rim = search.backend.xp, search.queries, part["on_rim"]

        def on_rim(marks: np.ndarray) -> Array:
            of_all = np.zeros_like(rim)
            of_all[rim] = marks
            return _by_position(search, order, of_all) & order.present

        doubtful = xp.where(core, on_rim(outside.min(axis=0) < 0), on_rim(outside.max(axis=0) > 0))
        inside = self._tally(search, part.get("weights"), doubtful, order.present, len(rim))[:, rim]
        return xp.where(doubtful, on_rim(self.test.reached(inside + outside)), core)

    def find_links(self, left: Table, right: Table) -> Table:
        """Link the fragments that meet among the cores of two rims."""
        ours, theirs = self.space.facing(left["points"], right["points"])
        names = np.concatenate([left["names"][ours], right["names"][theirs]])
        if not len(names):
            return as_links(names, names)
        points = np.concatenate([left["points"][ours], right["points"][theirs]])
        indexer = Indexer(request_for(points, self.settings).dataset(), min_samples=1)
        search = indexer.search(self.space.eps)
        components, lowest = _connect(search, search.queries.present, indexer)
        return as_links(names, names[lowest][components])

    def tag_cores(self, cores: Table, numbers: np.ndarray) -> Table:
        """Return a rim's cores with their tags, given the cluster number of each fragment."""
        tags = to_tags(numbers.take(cores["fragments"]), self.settings.border)
        return {"points": cores["points"], "tags": tags}

    def improve_claims(
        self, queries: Table, claims: Table | None, cores: Table, mingled: bool = False
    ) -> Table:
        """Return the claims of some rows after they have met these tagged cores."""
        border, claims = self.settings.border, claims or _no_claims(len(queries["points"]))
        if border == "noise":
            return claims
        claims = {name: column.copy() for name, column in claims.items()}
        for search, ours, theirs in self._across(queries["points"], cores["points"], mingled):
            tags = _by_position(search, search.references, cores["tags"].take(theirs))
            held = {
                name: _by_position(search, search.queries, claims[name][ours]) for name in claims
            }
            near = select_cores(search, search.references.present, tags)
            claim(search, search.queries.present, near, held["tags"], border, held["nearest"])
            for name, values in held.items():
                claims[name][ours] = _by_row(search, values, len(ours))
        return claims

    def label_part(
        self, part: Table, found: Table, numbers: np.ndarray, outside: Table | None
    ) -> Table:
        """Return the "rows", "core" marks and "labels" of a part.

        `found` is from `find_fragments`, and `numbers` has the cluster of each fragment. `outside`
        has the claims that the rim's rows other than cores got in any other parts.
        """
        border, core = self.settings.border, found["fragments"] >= 0
        tags = np.append(to_tags(numbers, border), np.int32(UNCLAIMED)).take(found["fragments"])
        others, near = (np.flatnonzero(found["at_border"] & marks) for marks in (~core, core))
        claims = _no_claims(len(others))
        for name, column in (outside or {}).items():
            claims[name][part["on_rim"][others]] = column
        queries = {"points": part["points"].take(others, axis=0)}
        cores = {"points": part["points"].take(near, axis=0), "tags": tags.take(near)}
        tags[others] = self.improve_claims(queries, claims, cores, mingled=True)["tags"]
        return {"rows": part["rows"], "core": core, "labels": to_labels(tags, border)}


def _no_claims(count: int) -> Table:
    return {"tags": np.full(count, UNCLAIMED, np.int32), "nearest": np.full(count, np.inf)}


def _connect(search: Search, core: Array, indexer: Indexer) -> tuple[np.ndarray, np.ndarray]:
    """Return the component of each row, or -1, and each component's first row."""
    backend, count = search.backend, indexer.dataset.X.shape[0]
    tags, numbering = number_clusters(search, core, expand(search, core), "first", count)
    components, is_core = labels_by_row(search, tags, core, "first", count)
    indexer.label_omitted_rows(components, is_core)
    return backend.to_host(components).astype(np.int32), first_rows(backend, numbering)


def _distinct(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Keep one of each set of equal rows. To other parts, one such core is as good as all."""
    whole_rows = points[rows].view(np.dtype((np.void, points[0].nbytes))).ravel()
    return rows[np.unique(whole_rows, return_index=True)[1]]


def _by_position(search: Search, order: Order, values: np.ndarray) -> Array:
    """Take values by row on the host to the positions of one side of a search."""
    return search.backend.xp.asarray(values).take(order.rows)


def _by_row(search: Search, values: Array, count: int) -> np.ndarray:
    """Bring values by query position to the host, for `count` rows. Rows left out get zeros."""
    return search.backend.to_host(search.by_row(values, count))
