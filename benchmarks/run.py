"""Run one row: gpudbscan, then its peers, then the check of the answer."""

from dataclasses import dataclass, field
from fnmatch import fnmatch
from typing import Any

import numpy as np

from benchmarks.case import Case, Problem
from benchmarks.check import WrongAnswer, check
from benchmarks.contenders import applies, installed
from benchmarks.measure import Measurement, measure

LIMIT_SECONDS = 120.0


@dataclass(frozen=True)
class Settings:
    backend: str
    check_seconds: float
    wait_for_peers: bool  # otherwise a peer is stopped once it is clearly the slower
    run_peers: bool
    profile: bool


@dataclass
class Row:
    """The outcome of one case. Memory is in bytes."""

    name: str
    target: float | None = None
    target_seconds: float | None = None
    shape: tuple[int, ...] = ()
    eps: Any = None
    seconds: float | None = None
    peers: dict[str, dict[str, Any]] = field(default_factory=dict)
    fastest_peer: str | None = None
    ratio: float | None = None  # a lower bound if the fastest peer was stopped
    clusters: int | None = None
    checked: str = ""
    memory: int | None = None
    memory_target: int | None = None
    failed: bool = False
    notes: list[str] = field(default_factory=list)
    profile: str | None = None
    launches: dict[str, tuple[int, float]] = field(default_factory=dict)  # count and seconds


def select(patterns: list[str], names: list[str]) -> set[str]:
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in names):
            raise SystemExit(f"no row matches {pattern!r}; the rows are {', '.join(names)}")
    return {name for name in names if any(fnmatch(name, pattern) for pattern in patterns)}


def run(case: Case, settings: Settings) -> Row:
    row = Row(case.name, case.target, case.target_seconds)
    try:
        problem = case.problem()
    except FileNotFoundError as missing:
        row.notes.append(f"not measured: {missing}")
        return row
    row.shape, row.eps, row.memory_target = problem.X.shape, problem.eps, problem.memory_target()
    ours = measure("gpudbscan", problem, settings.backend, LIMIT_SECONDS, settings.profile)
    if ours.seconds is None or ours.stopped:
        row.failed = True
        row.notes.append(ours.error or f"stopped for time or memory after {ours.seconds:.0f} s")
        return row
    row.seconds, row.memory, row.profile = ours.seconds, ours.memory, ours.profile
    row.clusters = count_clusters(problem, ours.output)

    limit = LIMIT_SECONDS
    if not settings.wait_for_peers:
        limit = 1 + 1.5 * (case.target or 1) * ours.seconds
    peers: dict[str, Measurement] = {}
    for name in case.peers:
        if not settings.run_peers or not applies(name, problem):
            continue
        if installed(name):
            peers[name] = measure(name, problem, settings.backend, limit)
        else:
            row.notes.append(f"{name} is not installed")
    compare(row, problem, ours.seconds, peers)

    separate_fits = peers.get("own fits", Measurement()).output
    try:
        row.checked = check(problem, ours.output, separate_fits, settings.check_seconds)
    except WrongAnswer as fault:
        row.checked, row.failed = f"WRONG: {fault}", True
    return row


def compare(row: Row, problem: Problem, seconds: float, peers: dict[str, Measurement]) -> None:
    for name, peer in peers.items():
        if peer.seconds is None:
            row.notes.append(f"{name} failed: {peer.error}")
            continue
        row.peers[name] = {
            "seconds": peer.seconds,
            "stopped": peer.stopped,
            "memory": peer.memory,
            "clusters": count_clusters(problem, peer.output),
        }
        if row.ratio is None or peer.seconds / seconds < row.ratio:
            row.fastest_peer, row.ratio = name, peer.seconds / seconds


def count_clusters(problem: Problem, output: Any) -> int | None:
    if output is None or problem.job not in ("fit", "function", "command", "text", "hdbscan"):
        return None
    labels = output[-1] if isinstance(output, tuple) else output
    return np.unique(labels[labels >= 0]).size
