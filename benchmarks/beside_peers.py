"""Run the rows of one of `suites`: time them beside the installed peers, and check the answers."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from benchmarks import limits, machine, report
from benchmarks.run import Row, Settings, run, select
from benchmarks.suites import SUITES

_CHECK_SECONDS = {"targets": 40, "scaling": 10}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", nargs="+", default=["*"], metavar="NAME", help="rows, or patterns like '*-2d'")
    add("--json", type=Path, metavar="PATH", help="save the results, hardware and versions")
    add("--profile", action="store_true", help="print each row's time by stage")
    add("--no-peers", action="store_true", help="time gpudbscan alone")
    add("--backend", choices=["numpy", "cupy", "auto"], default="numpy")
    seconds = _CHECK_SECONDS.get(parser.get_default("suite"), 2)
    add("--check-seconds", type=float, default=seconds, help="time for checking each answer")


def main(options: argparse.Namespace) -> int:
    cases = list(SUITES[options.suite]())
    names = [case.name for case in cases]
    chosen = select(options.only, names)
    hardware = machine.describe()
    settings = Settings(
        backend=options.backend,
        check_seconds=options.check_seconds,
        wait_for_peers=options.suite == "targets",
        run_peers=not options.no_peers,
        profile=options.profile,
    )
    rows: list[Row] = []
    figures: list[limits.Limit] = []

    def save() -> None:
        if options.json:
            results = {"suite": options.suite, "backend": options.backend, "machine": hardware}
            results |= {"rows": [*map(asdict, rows)], "limits": [*map(asdict, figures)]}
            options.json.write_text(json.dumps(results, indent=1) + "\n")

    print(f"{hardware['cpu']}, {hardware['cores']} cores; GPU: {hardware['gpu'] or 'none'}\n")
    print(report.ROWS_HEAD, flush=True)
    for case in cases:
        if case.name in chosen:
            rows.append(run(case, settings))
            print(report.row_line(rows[-1]), flush=True)
            save()  # an interrupted suite keeps its finished rows
    figures += limits.growth(rows)
    save()
    if figures:
        print("", report.LIMITS_HEAD, *map(report.limit_line, figures), sep="\n")
    for row in rows:
        if row.profile:
            print(f"\n### {row.name}\n\n```\n{row.profile}\n```")
    return int(any(row.failed for row in rows))
