"""Figures with an upper limit and no peer ratio: growth and start-up."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.run import Row


@dataclass
class Limit:
    name: str
    value: float
    limit: float
    unit: str


def growth(rows: list[Row]) -> Iterator[Limit]:
    seconds = {row.name: row.seconds for row in rows}
    for name, small in seconds.items():
        stem = name.removesuffix("-small")
        if small and (large := seconds.get(f"{stem}-large")):
            yield Limit(f"{stem}: time for ten times the points", large / small, 13, "×")
