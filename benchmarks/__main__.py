"""Time gpudbscan beside the installed peers, check its answers, and print a Markdown table.

Rows on public data need GPUDBSCAN_DATA. The exit status is 1 if gpudbscan failed or gave a wrong
answer; a missed target is only reported.
"""

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks import chart, cliffs, files, gpu, hierarchy, limits, machine, report, start_up
from benchmarks.run import Row, Settings, run, select
from benchmarks.suites import SUITES

START_UP = "start-up"


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(dest="suite", metavar="SUITE", help="targets by default")
    for name, suite in SUITES.items():
        add = commands.add_parser(name, help=suite.__doc__).add_argument
        add(
            "--only", nargs="+", default=["*"], metavar="NAME", help="rows, or patterns like '*-2d'"
        )
        add("--json", type=Path, metavar="PATH", help="save the results, hardware and versions")
        add("--profile", action="store_true", help="print each row's time by stage")
        add("--no-peers", action="store_true", help="time gpudbscan alone")
        add("--backend", choices=["numpy", "cupy", "auto"], default="numpy")
        seconds = {"targets": 40, "scaling": 10}.get(name, 2)
        add("--check-seconds", type=float, default=seconds, help="time for checking each answer")
    gpu.add_arguments(commands.add_parser("gpu", help=gpu.__doc__.splitlines()[0]))
    cliffs.add_arguments(commands.add_parser("cliffs", help=cliffs.__doc__))
    hierarchy.add_arguments(commands.add_parser("hierarchy", help=hierarchy.__doc__.split("\n")[0]))
    files.add_arguments(commands.add_parser("files", help=files.__doc__.splitlines()[0]))
    draw = commands.add_parser("chart", help=chart.__doc__)
    draw.add_argument("results", type=Path)
    draw.add_argument("picture", type=Path)
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        arguments = ["targets", *arguments]
    return parser.parse_args(arguments)


def run_suite(options: argparse.Namespace) -> int:
    cases = list(SUITES[options.suite]())
    names = [case.name for case in cases] + ([START_UP] if options.suite == "scaling" else [])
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
    if START_UP in chosen:
        for name, seconds, most in start_up.figures():
            figures.append(limits.Limit(f"{START_UP}: {name}", seconds, most, " s"))
    save()
    if figures:
        print("", report.LIMITS_HEAD, *map(report.limit_line, figures), sep="\n")
    for row in rows:
        if row.profile:
            print(f"\n### {row.name}\n\n```\n{row.profile}\n```")
    return int(any(row.failed for row in rows))


def main() -> int:
    options = parse(sys.argv[1:])
    os.environ.setdefault("GPUDBSCAN_COMPILE", "always")  # A row is timed with its kernels at hand.
    if options.suite == "gpu":
        return gpu.main(options)
    if options.suite == "cliffs":
        return cliffs.main(options)
    if options.suite == "hierarchy":
        return hierarchy.main(options)
    if options.suite == "files":
        return files.main(options)
    if options.suite != "chart":
        return run_suite(options)
    chart.draw(options.results, options.picture)
    return 0


if __name__ == "__main__":
    sys.exit(main())
