"""`gpudbscan deduplicate`: mark or drop the rows that are near an earlier one that is kept."""

from argparse import Namespace

import numpy as np

import gpudbscan

from .. import fitting, outputs
from ..formats import writers
from ..messages import blaming, counted, say
from ..points import Points

#: The rows of --against are never written.
_ONLY_POINTS = {"drop": False, "keep_columns": False}


def run(args: Namespace) -> None:
    if args.eps in (None, "auto"):
        raise ValueError("give --eps, the largest distance between duplicates")
    fitting.check_options(args)
    outputs.check_targets([args.file, args.against], [args.output], args)
    points = Points(args.file, args, args.output)
    # With --drop the rows are converted later, once it is known which are left.
    write = None if args.drop else writers.prepare(points.rows, args.output)
    points.announce()
    eps, options = fitting.eps_for(points), fitting.search_options(points)
    rows = np.arange(points.height)[points.kept]  # The results count the rows of the files.
    if args.against:
        with blaming(args.against):
            earlier = Points(args.against, Namespace(**vars(args) | _ONLY_POINTS))
            if earlier.height and not _are_alike(points, earlier):
                raise ValueError(f"its columns or their units differ from those of {args.file}")
        rows = np.append(np.arange(earlier.height)[earlier.kept], earlier.height + rows)
        options["against"] = earlier.X
    found = gpudbscan.deduplicate(points.X, eps or 0, **options)
    keep = points.for_each_row(found.keep, True)
    say(f"{counted(keep.sum(), 'row')} to keep, {counted((~keep).sum(), 'near-duplicate')}")
    if write is None:
        points.table.keep_only(keep)
        writers.prepare(points.table, args.output)()
    else:
        write(keep=keep.astype(np.int8), original=points.for_each_row(rows[found.original]))


def _are_alike(one: Points, other: Points) -> bool:
    """Tell whether the numbers of two files mean the same, as far as the files say."""
    named = one.table.has_names and other.table.has_names and one.metric != "latlon"
    first, second = ((p.metric, p.origin, named and (p.names, p.table.crs)) for p in (one, other))
    return first == second
