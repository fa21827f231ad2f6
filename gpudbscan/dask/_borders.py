"""Border points: each part that is near one gets its turn to improve the point's claim."""

import numpy as np

from gpudbscan._algorithm.dbscan.borders import Claims, claim, select_cores
from gpudbscan._algorithm.dbscan.numbering import UNCLAIMED, to_labels, to_tags

from ._search import Searcher, by_position, by_row
from ._tables import Columns


def _tags(numbers: np.ndarray, border: str) -> np.ndarray:
    if numbers.max(initial=0) >= UNCLAIMED:
        raise ValueError(f"X has more than {UNCLAIMED:,} clusters, which is the most for one call")
    return to_tags(numbers.astype(np.int32), border)


def tag_cores(searcher: Searcher, cores: Columns, numbers: np.ndarray) -> Columns:
    tags = _tags(numbers, searcher.settings.border).take(cores["fragments"])
    return {"points": cores["points"], "tags": tags}


def no_claims(queries: Columns) -> Columns:
    count = len(queries["points"])
    return {"tags": np.full(count, UNCLAIMED, np.int32), "nearest": np.full(count, np.inf)}


def improve_claims(
    searcher: Searcher, queries: Columns, claims: Columns, cores: Columns
) -> Columns:
    border = searcher.settings.border
    if border == "noise":
        return claims
    claims = {name: column.copy() for name, column in claims.items()}
    for search, ours, theirs in searcher.across(queries["points"], cores["points"]):
        tags = by_position(search, search.references, cores["tags"].take(theirs))
        held = {name: by_position(search, search.queries, claims[name][ours]) for name in claims}
        near = select_cores(search, search.references.present, tags)
        claim(search, search.queries.present, near, Claims(held["tags"], held["nearest"]), border)
        for name, values in held.items():
            claims[name][ours] = by_row(search, values)
    return claims


def label_part(
    searcher: Searcher, part: Columns, fragments: np.ndarray, numbers: np.ndarray, outside: Columns
) -> Columns:
    """Label a part's rows, given the claims that other parts have on its rim."""
    border, core = searcher.settings.border, fragments != UNCLAIMED
    tags = np.append(_tags(numbers, border), np.int32(UNCLAIMED)).take(fragments, mode="clip")
    others = np.flatnonzero(~core)
    if len(others):
        queries = {"points": part["points"].take(others, axis=0)}
        claims = no_claims(queries)
        for name, column in claims.items():
            column[part["on_rim"][others]] = outside[name]
        cores = {"points": part["points"].compress(core, axis=0), "tags": tags[core]}
        tags[others] = improve_claims(searcher, queries, claims, cores)["tags"]
    return {"rows": part["rows"], "core": core, "labels": to_labels(tags, border)}
