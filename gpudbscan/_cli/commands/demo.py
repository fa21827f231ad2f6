"""`gpudbscan demo`: cluster generated data, and say what was found and how long it took."""

import time
from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from gpudbscan._api.fit import fit

from ..outputs import picture

_FEW, _MANY = 1000, 1_000_000
_ROW = "{:<6} {:>10} {:>5} {:>12} {:>9} {:>7}  {:<8} {:>10} {:>11}"


def _cases() -> Iterator[tuple[str, np.ndarray, float, int]]:
    """Yield names, points, eps and min_samples.

    They are made without scikit-learn, whose import alone takes a second.
    """
    rng, turn = np.random.default_rng(0), np.linspace(0, 1, _FEW // 2)

    def scattered(*curves: np.ndarray) -> np.ndarray:
        points = np.concatenate(curves)
        return np.column_stack([points.real, points.imag]) + rng.normal(0, 0.055, (_FEW, 2))

    ring, arc = np.exp(2j * np.pi * turn), np.exp(1j * np.pi * turn)
    yield "rings", scattered(ring, ring / 2), 0.12, 8
    yield "moons", scattered(arc, 1 + 0.5j - arc), 0.09, 8
    centres = np.mgrid[10:80:20, 10:60:20].reshape(2, -1).T + rng.uniform(-3, 3, (12, 2))
    blobs = rng.normal(rng.choice(centres, _MANY), 1.6)
    blobs[::200] = rng.uniform(0, (80, 60), blobs[::200].shape)
    yield "blobs", blobs, 0.4, 20


def run(args: Namespace) -> None:
    if args.plot:
        import matplotlib.figure  # noqa: F401  (A missing extra is found before the work.)

        from gpudbscan.plot import clusters

        args.plot.mkdir(parents=True, exist_ok=True)
    heads = "data", "points", "eps", "min_samples", "clusters", "noise", "backend"
    print(_ROW.format(*heads, "first fit", "second fit"), flush=True)
    for name, X, eps, min_samples in _cases():
        seconds = []
        for _ in range(2):
            start = time.perf_counter()
            found = fit(X, eps, min_samples=min_samples, backend=args.backend)
            seconds.append(time.perf_counter() - start)
        counts = found.labels.max() + 1, f"{np.count_nonzero(found.labels < 0):,}", found.backend
        times = (f"{each * 1000:,.1f} ms" for each in seconds)
        print(_ROW.format(name, f"{len(X):,}", eps, min_samples, *counts, *times), flush=True)
        if args.plot:
            with picture(args.plot / f"gpudbscan-{name}.png") as axes:
                cores = found.core_rows
                clusters(
                    X, found.labels, ax=axes, core_indices=cores, eps=eps, min_samples=min_samples
                )
    if args.plot:
        print(f"Saved a picture of each in {args.plot.resolve()}")
