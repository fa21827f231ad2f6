"""`gpudbscan verify`: check every backend and engine against the reference."""

from argparse import Namespace

from gpudbscan._verify import verify


def run(args: Namespace) -> int:
    options = {"min_samples": args.min_samples, "require": args.require or ()}
    if args.file is None:
        if args.eps or args.metric or args.p or args.latlon or args.columns:
            raise ValueError("the built-in cases bring their own parameters; name a FILE")
        report = verify(**options)
    else:  # Only this branch needs the `cli` extra.
        from ..points import choose_eps, metric_options, read_points

        metric, points = metric_options(args), read_points(args)
        report = verify(points.X, choose_eps(points, args, **metric), **options, **metric)
    print(report)
    return 0 if report.ok else 1
