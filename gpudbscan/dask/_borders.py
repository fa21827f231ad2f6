"""Border points: each part that is near one gets its turn to improve the point's claim."""

import numpy as np

from gpudbscan._algorithm.dbscan.labels import (
    UNCLAIMED,
    ClaimLowest,
    ClaimNearest,
    select_cores,
    to_tags,
)

from ._search import Search, by_position, by_row
from ._tables import Columns


def _tags(numbers: np.ndarray, border: str) -> np.ndarray:
    if numbers.max(initial=0) >= UNCLAIMED:
        raise ValueError(f"X has more than {UNCLAIMED:,} clusters, which is the most for one call")
    return to_tags(numbers.astype(np.int32), border)


def tag_cores(search: Search, cores: Columns, numbers: np.ndarray) -> Columns:
    tags = _tags(numbers, search.settings.border).take(cores["fragments"])
    return {"points": cores["points"], "tags": tags}


def no_claims(queries: Columns) -> Columns:
    count = len(queries["points"])
    return {"tags": np.full(count, UNCLAIMED, np.int32), "nearest": np.full(count, np.inf)}


def improve_claims(search: Search, queries: Columns, claims: Columns, cores: Columns) -> Columns:
    border = search.settings.border
    if border == "noise":
        return claims
    claims = {name: column.copy() for name, column in claims.items()}
    for engine, ours, theirs in search.across(queries["points"], cores["points"]):
        tags = by_position(engine, engine.references, cores["tags"].take(theirs))
        held = {name: by_position(engine, engine.queries, claims[name][ours]) for name in claims}
        task = (
            ClaimNearest(held["tags"], tags, held["nearest"])
            if border == "nearest"
            else ClaimLowest(held["tags"], tags)
        )
        present = engine.backend.xp.arange(len(tags)) < len(theirs)
        engine.scan(task, engine.everyone(), select_cores(engine, present, tags))
        for name, values in held.items():
            claims[name][ours] = by_row(engine, values)
    return claims


def label_part(
    search: Search, part: Columns, fragments: np.ndarray, numbers: np.ndarray, outside: Columns
) -> Columns:
    """Label a part's rows, given the claims that other parts have on its rim."""
    border, core = search.settings.border, fragments != UNCLAIMED
    tags = np.append(_tags(numbers, border), np.int32(UNCLAIMED)).take(fragments, mode="clip")
    others = np.flatnonzero(~core)
    if len(others):
        queries = {"points": part["points"].take(others, axis=0)}
        claims = no_claims(queries)
        for name, column in claims.items():
            column[part["on_rim"][others]] = outside[name]
        cores = {"points": part["points"].compress(core, axis=0), "tags": tags[core]}
        tags[others] = improve_claims(search, queries, claims, cores)["tags"]
    # Mirroring a tag again gives back its number.
    labels = np.where(tags == UNCLAIMED, -1, to_tags(tags, border))
    return {"rows": part["rows"], "core": core, "labels": labels}
