"""`gpudbscan verify`: check every backend and engine against the reference."""

from argparse import Namespace

from gpudbscan._verify import verify

_ONLY_FOR_A_FILE = "eps", "min_samples", "metric", "p", "boxsize", "columns", "latitude", "missing"


def run(args: Namespace) -> int:
    if args.file is not None:
        from ..fitting import check_options, eps_for  # Only a file needs the `cli` extra.
        from ..points import Points

        args.eps = args.eps or "auto"
        check_options(args)
        points = Points(args.file, args)
        points.announce()
        options = points.distance | {"min_samples": args.min_samples, "require": args.require}
        report = verify(points.X, eps_for(points), **options)
    elif args.latlon or any(getattr(args, name) is not None for name in _ONLY_FOR_A_FILE):
        raise ValueError("the built-in cases bring their own parameters; name a FILE")
    else:
        report = verify(require=args.require)
    print(report)
    return 0 if report.ok else 1
