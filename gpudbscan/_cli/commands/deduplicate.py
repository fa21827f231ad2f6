"""`gpudbscan deduplicate`: mark or drop the rows that are near an earlier one that is kept."""

from argparse import Namespace

import numpy as np

import gpudbscan

from .. import fitting, jobs, outputs
from ..formats import writers
from ..messages import blaming, counted, say
from ..points import Points, read_points


def run(args: Namespace) -> None:
    if args.eps in (None, "auto"):
        raise ValueError("give --eps, the largest distance between duplicates")
    fitting.check_options(args)
    outputs.check_format("-o", args.output, (*outputs.TABLES, *outputs.SPATIAL))
    outputs.check_targets([args.file, args.against], [args.output], [])
    if args.drop:  # The rows are converted later, once it is known which are left.
        points = jobs.read_for(args.file, args.output, args, keeps_rows=True)
    else:
        _, points, write = jobs.open_job(args.file, args.output, args)
    if not points.height:
        raise ValueError(f"{args.file} has no rows")
    points.announce()
    eps, options = fitting.eps_for(points, args), fitting.search_options(points, args)
    rows = np.arange(points.height)[points.kept]  # The results count the rows of the files.
    if args.against:
        with blaming(args.against):
            earlier = read_points(args.against, args)
            if earlier.height and not _are_alike(points, earlier):
                raise ValueError(f"its columns or their units differ from those of {args.file}")
        rows = np.append(np.arange(earlier.height)[earlier.kept], earlier.height + rows)
        options["against"] = earlier.X
    found = gpudbscan.deduplicate(points.X, eps or 0, **options)
    keep = points.for_each_row(found.keep, True)
    say(f"{counted(keep.sum(), 'row')} to keep, {counted((~keep).sum(), 'near-duplicate')}")
    if args.drop:
        points.table.keep_only(keep)
        writers.prepare(points.table, args.output)()
    else:
        write(keep=keep.astype(np.int8), original=points.for_each_row(rows[found.original]))


def _are_alike(one: Points, other: Points) -> bool:
    """Tell whether the numbers of two files mean the same, as far as the files say."""
    named = one.table.has_names and other.table.has_names and one.metric != "latlon"
    first, second = ((p.metric, p.origin, named and (p.names, p.table.crs)) for p in (one, other))
    return first == second
