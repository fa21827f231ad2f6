"""Giving border points their clusters, and each row its label.

A row's *claim* is the best cluster among the cores that it has met so far: a table of claims has
that cluster's "tags" (see `UNCLAIMED`) and, for border="nearest", the distance in "nearest". Each
adjacent part gets a turn to improve the claims of a rim, and the row's own part has the last.
"""

import numpy as np

from gpudbscan._algorithm.dbscan.borders import claim, select_cores
from gpudbscan._algorithm.dbscan.numbering import UNCLAIMED, to_labels, to_tags

from ._search import Searcher, by_position, by_row
from ._tables import Table


def _tags(numbers: np.ndarray, border: str) -> np.ndarray:
    if numbers.max(initial=0) >= UNCLAIMED:
        raise ValueError(f"X has more than {UNCLAIMED:,} clusters, which is the most for one call")
    return to_tags(numbers.astype(np.int32), border)


def tag_cores(searcher: Searcher, cores: Table, numbers: np.ndarray) -> Table:
    """Return a rim's cores with their tags, given the cluster number of each fragment."""
    tags = _tags(numbers, searcher.settings.border).take(cores["fragments"])
    return {"points": cores["points"], "tags": tags}


def no_claims(queries: Table) -> Table:
    count = len(queries["points"])
    return {"tags": np.full(count, UNCLAIMED, np.int32), "nearest": np.full(count, np.inf)}


def improve_claims(
    searcher: Searcher, queries: Table, claims: Table, cores: Table, mingled: bool = False
) -> Table:
    """Return the claims of some rows after they have met these tagged cores."""
    border = searcher.settings.border
    if border == "noise":
        return claims
    claims = {name: column.copy() for name, column in claims.items()}
    for search, ours, theirs in searcher.across(queries["points"], cores["points"], mingled):
        tags = by_position(search, search.references, cores["tags"].take(theirs))
        held = {name: by_position(search, search.queries, claims[name][ours]) for name in claims}
        near = select_cores(search, search.references.present, tags)
        claim(search, search.queries.present, near, held["tags"], border, held["nearest"])
        for name, values in held.items():
            claims[name][ours] = by_row(search, values, len(ours))
    return claims


def label_part(
    searcher: Searcher, part: Table, found: Table, numbers: np.ndarray, outside: Table
) -> Table:
    """Return the "rows", "core" marks and "labels" of a part.

    `found` is `Fragments.of_rows`, and `numbers` has the cluster of each fragment. `outside` has
    the claims that the rim's rows other than cores got in other parts.
    """
    border, core = searcher.settings.border, found["fragments"] >= 0
    tags = np.append(_tags(numbers, border), np.int32(UNCLAIMED)).take(found["fragments"])
    others = np.flatnonzero(found["at_border"] & ~core)
    if len(others):
        queries = {"points": part["points"].take(others, axis=0)}
        claims = no_claims(queries)
        for name, column in claims.items():
            column[part["on_rim"][others]] = outside[name]
        near = np.flatnonzero(found["at_border"] & core)
        cores = {"points": part["points"].take(near, axis=0), "tags": tags.take(near)}
        tags[others] = improve_claims(searcher, queries, claims, cores, mingled=True)["tags"]
    return {"rows": part["rows"], "core": core, "labels": to_labels(tags, border)}
