"""`gpudbscan demo`: cluster generated data, and say what was found and how long it took."""

import functools
import timeit
from argparse import Namespace

import numpy as np
from sklearn.datasets import make_blobs, make_circles, make_moons

from gpudbscan import DBSCAN

from ..output import new_axes, save_picture

_POINTS = 1_000_000
_ROW = "{:<6} {:>10} {:>5} {:>12} {:>9} {:>7}  {:<8} {:>10} {:>11}"


def _cases() -> list[tuple[str, np.ndarray, float, int]]:
    """Return names, points, eps and min_samples. All are 2-D float64, so they share kernels."""
    rng = np.random.default_rng(0)
    rings = make_circles(1500, factor=0.5, noise=0.05, random_state=0)[0]
    moons = make_moons(1500, noise=0.07, random_state=0)[0]
    centres = np.mgrid[10:80:20, 10:60:20].reshape(2, -1).T + rng.uniform(-3, 3, (12, 2))
    blobs = make_blobs(_POINTS, centers=centres, cluster_std=1.6, random_state=0)[0]
    blobs[::200] = rng.uniform(0, (80, 60), blobs[::200].shape)
    return [("rings", rings, 0.1, 8), ("moons", moons, 0.08, 8), ("blobs", blobs, 0.4, 20)]


def run(args: Namespace) -> None:
    cases = _cases()
    pictures = {name: new_axes() for name, *_ in cases} if args.plot else {}
    print("Each set is fitted twice. A first fit also compiles kernels, or loads them from disk.")
    heads = "data", "points", "eps", "min_samples", "clusters", "noise", "backend"
    print(_ROW.format(*heads, "compiling", "clustering"), flush=True)
    for name, X, eps, min_samples in cases:
        model = DBSCAN(eps, min_samples=min_samples, backend=args.backend)
        first, second = timeit.repeat(functools.partial(model.fit, X), number=1, repeat=2)
        found = model.labels_.max() + 1, f"{np.count_nonzero(model.labels_ < 0):,}", model.backend_
        times = f"{max(first - second, 0):.1f} s", f"{second * 1000:,.1f} ms"
        print(_ROW.format(name, f"{len(X):,}", eps, min_samples, *found, *times), flush=True)
        if args.plot:
            from gpudbscan.plot import clusters

            clusters(X, model, ax=pictures[name])
    for name, axes in pictures.items():
        args.plot.mkdir(parents=True, exist_ok=True)
        save_picture(axes, target := args.plot / f"gpudbscan-{name}.png")
        print(f"Saved {target}")
