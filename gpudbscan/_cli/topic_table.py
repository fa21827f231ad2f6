"""The topics that `gpudbscan text` found, for the terminal and for --summary."""

from pathlib import Path
from typing import Any

import polars as pl

from .formats.writers import write_columns
from .messages import say

_SHOWN_TERMS, _SHOWN_CHARACTERS = 6, 62


def topic_table(topics: dict[str, Any], vocabulary: list[str] | None) -> pl.DataFrame:
    """Return a model's `topics_`, numbered from 1 and with the terms of counts spelled out."""

    def spelled(term: Any) -> str:
        if isinstance(term, str):
            return term
        return vocabulary[term] if vocabulary else str(term + 1)

    columns = {
        "label": topics["label"] + 1,
        "size": topics["size"],
        "terms": [list(map(spelled, terms)) for terms in topics["terms"]],
        "representative": [next(map(int, rows), None) for rows in topics["rows"]],
        "document": [next(iter(documents), None) for documents in topics["documents"]],
    }
    types: Any = {"terms": pl.List(pl.String), "representative": pl.Int64, "document": pl.String}
    return pl.DataFrame(columns, schema_overrides=types)


def show(table: pl.DataFrame) -> None:
    say("cluster     size  top terms, and a typical document")
    for label, size, terms, _, document in table.iter_rows():
        say(f"{label:>7} {size:>8,}  {', '.join(terms[:_SHOWN_TERMS])}".rstrip())
        if text := " ".join((document or "").split()):
            cut = text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 3] + "..."
            say(f"{'':18}{cut}")


def write(table: pl.DataFrame, target: Path) -> None:
    write_columns(table.with_columns(pl.col("terms").list.join(", ")).get_columns(), target)
