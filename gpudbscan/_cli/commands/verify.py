"""`gpudbscan verify`: check every backend and engine against the reference."""

from argparse import Namespace

from gpudbscan._verify import Report, verify

_ONLY_FOR_A_FILE = "eps", "min_samples", "metric", "p", "boxsize", "columns", "latitude", "missing"


def run(args: Namespace) -> int:
    if args.file is not None:
        report = _verify_file(args)
    elif args.latlon or any(getattr(args, name) is not None for name in _ONLY_FOR_A_FILE):
        raise ValueError("the built-in cases bring their own parameters; name a FILE")
    else:
        report = verify(require=args.require)
    print(report)
    return 0 if report.ok else 1


def _verify_file(args: Namespace) -> Report:
    from .. import fitting  # Only a file needs the `cli` extra.
    from ..points import read_points

    args.eps = args.eps or "auto"
    fitting.check_options(args)
    points = read_points(args.file, args)
    if not points.height:
        raise ValueError(f"{args.file} has no rows")
    points.announce()
    eps = fitting.eps_for(points, args)
    options = {"metric": points.metric, "p": args.p, "boxsize": args.boxsize}
    min_samples = fitting.min_samples(args)
    return verify(points.X, eps, min_samples=min_samples, require=args.require, **options)
