"""Time gpudbscan, check its answers, and print a Markdown table.

Rows on public data need GPUDBSCAN_DATA. The exit status is 1 if gpudbscan failed or gave a wrong
answer; a missed target is only reported.
"""

import argparse
import sys
from importlib import import_module

#: The module and the purpose of each suite. Only the chosen one is imported, since some need
#: libraries that the others do not.
SUITES = {
    "targets": ("beside_peers", "the headline rows, beside the fastest peers"),
    "scaling": ("beside_peers", "growth and memory"),
    "start-up": ("start_up", "installing, and the first calls after it"),
    "metrics": ("beside_peers", "every tuned metric and kind of input, beside scikit-learn"),
    "grid": ("beside_peers", "one factor at a time, beside every peer"),
    "slow": ("beside_peers", "the inputs that take quadratic time"),
    "hierarchy": ("hierarchy", "HDBSCAN, spanning_tree and k_distances, beside their peers"),
    "cliffs": ("cliffs", "untidy inputs beside their clean twins"),
    "long-range": ("long_range", "the same for HDBSCAN and other searches without a radius"),
    "interfaces": ("interfaces", "each feature through each interface"),
    "answers": ("answers", "summaries, size limits, times and plots, beside code by hand"),
    "files": ("files", "the command line's reading and writing"),
    "quality": ("quality", "clusters without tuning, scored beside PLSCAN and Genie"),
    "topics": ("topics", "the quality and speed of TextClusterer, beside its peers"),
    "dask": ("distributed", "a fit on Dask workers with little memory"),
    "gpu": ("gpu", "tests, timings and constants on a GPU"),
    "census": ("census", "the launches, waits and compilations of GPU calls, without a card"),
    "chart": ("chart", "draw the README's chart from saved results"),
}


def parse(arguments: list[str]) -> argparse.Namespace:
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        arguments = ["targets", *arguments]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(metavar="SUITE", help="targets by default")
    for name, (module_name, purpose) in SUITES.items():
        command = commands.add_parser(name, help=purpose)
        if name == arguments[0]:
            module = import_module(f"benchmarks.{module_name}")
            command.description = module.__doc__
            command.set_defaults(suite=name, main=module.main)
            module.add_arguments(command)
    return parser.parse_args(arguments)


if __name__ == "__main__":
    options = parse(sys.argv[1:])
    sys.exit(options.main(options))
