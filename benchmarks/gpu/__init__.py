"""Test, verify, time and tune on a GPU, within ten minutes.

Tests and `verify` run in other processes while the inputs are made and the kernels compile.
Nothing is timed until they have ended. A step for which no time is left says so.
"""

import argparse
import json
import multiprocessing
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks import machine, report
from benchmarks.case import Case
from benchmarks.gpu import checks, timing, tuning
from benchmarks.gpu.rows import cases
from benchmarks.gpu.timing import Prepared, launch_table, measure_row
from benchmarks.run import select
from gpudbscan import _backends
from tests import simulator

STEPS = ("tests", "verify", "rows", "constants", "threshold")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--steps", nargs="+", choices=STEPS, default=STEPS, help="all by default")
    add("--only", nargs="+", default=["*"], metavar="NAME", help="rows, or patterns like '*-2d'")
    add("--json", type=Path, default=Path("gpu-results.json"), metavar="PATH", help="the results")
    add("--no-peers", action="store_true", help="time gpudbscan alone")
    add("--check-seconds", type=float, default=60, help="time for NumPy's labels; 0: none")
    add("--minutes", type=float, default=10, help="start nothing after nine tenths of this")
    add("--scale", type=float, default=1, help="the share of each input's rows to use")
    add("--commit", help="the commit to record, where git cannot tell")
    add("--simulated", action="store_true", help="rehearse on the tests' simulated device")


def main(options: argparse.Namespace) -> int:
    if options.simulated:
        simulator.plug_in()
    if reason := _backends.why_unavailable("cupy"):
        print(f"The GPU rows were not measured: {reason}")
        return 0
    return _Visit(options).run()


def _commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return subprocess.check_output(command, cwd=checks.CHECKOUT, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


class _Visit:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.deadline = time.monotonic() + 0.9 * 60 * options.minutes
        self.results: dict[str, Any] = {
            "suite": "gpu",
            "commit": options.commit or _commit(),
            "scale": options.scale,
            "machine": machine.describe(),
            **{key: [] for key in ("checks", "rows", "constants", "threshold", "not run")},
        }

    def record(self, key: str, result: Any, line: str) -> None:
        """Print and save each result at once, so that a visit that is cut short keeps it."""
        print(line, flush=True)
        self.results[key].append(result)
        self.options.json.write_text(json.dumps(self.results, indent=1) + "\n")

    def has_time_for(self, what: str) -> bool:
        if time.monotonic() > self.deadline:
            self.record("not run", what, f"No time was left for {what}.")
            return False
        return True

    def run(self) -> int:
        steps, hardware = self.options.steps, self.results["machine"]
        print(f"{hardware['gpu']}, commit {self.results['commit']}", flush=True)
        rows = self.check_and_prepare()
        if "rows" in steps:
            self.time_rows(rows)
        if "constants" in steps:
            print("", tuning.CONSTANTS_HEAD, sep="\n")
            for constant in tuning.CONSTANTS:
                for row in rows:
                    if row.case.name in constant.rows and self.has_time_for(constant.name):
                        self.record("constants", *tuning.sweep(constant, row))
        if "threshold" in steps:
            print("", tuning.THRESHOLD_HEAD, sep="\n")
            for shape in tuning.host_shapes(self.options.scale):
                if self.has_time_for(f"host input of shape {shape}"):
                    self.record("threshold", *tuning.compare_backends(shape))
        outcomes = [*self.results["checks"], *self.results["rows"], *self.results["constants"]]
        return int(any(outcome["failed"] for outcome in outcomes))

    def check_and_prepare(self) -> list[Prepared]:
        options, wanted = self.options, []
        if {"rows", "constants"} & set(options.steps):
            every = list(cases(options.scale))
            chosen = select(options.only, [case.name for case in every])
            wanted = [case for case in every if case.name in chosen]
        seconds = (self.deadline - time.monotonic()) / 2
        with (
            ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as processes,
            ThreadPoolExecutor(1 if options.simulated else 8) as pool,
            ThreadPoolExecutor() as other,
        ):

            def prepare(case: Case) -> Prepared:
                row = Prepared(case)
                if options.check_seconds and "rows" in options.steps:
                    small = timing.first_rows(row.on_host, timing.CHECKED_SHARES[1])
                    processes.submit(timing.compile_for_numpy, small)
                return row

            running = [
                other.submit(checks.run, name, options.simulated, seconds)
                for name in ("tests", "verify")
                if name in options.steps
            ]
            preparing = [pool.submit(prepare, case) for case in wanted]
            for future in running:
                self.record("checks", *future.result())
        rows = []
        for case, prepared in zip(wanted, preparing, strict=True):
            try:
                rows.append(prepared.result())
            except FileNotFoundError as missing:
                self.record("not run", case.name, f"{case.name} was not measured: {missing}")
        return rows

    def time_rows(self, rows: list[Prepared]) -> None:
        print("", report.ROWS_HEAD, sep="\n", flush=True)
        tables = []
        for prepared in rows:
            if self.has_time_for(prepared.case.name):
                row = measure_row(prepared, not self.options.no_peers, self.options.check_seconds)
                self.record("rows", asdict(row), report.row_line(row))
                tables.append(launch_table(row))
        print("", *tables, sep="\n", flush=True)
