"""Fit a compact set of cases, and compare the labels with those of another platform.

    python labels.py --save host.json       # on the reference machine
    python labels.py --compare host.json    # on the other; the status is 1 if any differ

The data is made with exact arithmetic, so it is the same everywhere.
"""

import argparse
import hashlib
import json
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse

from gpudbscan import DBSCAN, HDBSCAN, _backends

ROWS = 6000
#: The only case that the built-in kernels do not cover, so it tests the compiler.
RARE = "hamming"


def blobs(rows, columns, spread):
    rng = np.random.default_rng(columns)
    X = rng.random((20, columns))[rng.integers(20, size=rows)]
    X += spread * (rng.random(X.shape) + rng.random(X.shape) - 1) * (0.5 + rng.random((rows, 1)))
    X[::20] = rng.random(X[::20].shape)
    return X


def cases():
    """Yield a name, a model, the data and the weights."""
    rng = np.random.default_rng(0)
    yield "2d", DBSCAN(0.0048), rng.random((10 * ROWS, 2)), None
    yield "3d weighted", DBSCAN(0.015), blobs(5 * ROWS, 3, 0.2), rng.integers(1, 8, 5 * ROWS) / 4
    yield "8d", DBSCAN(0.08), blobs(2 * ROWS, 8, 0.1).astype(np.float32), None
    yield "64d", DBSCAN(0.33), blobs(ROWS, 64, 0.1).astype(np.float32), None
    yield "32d manhattan", DBSCAN(1.0, metric="manhattan"), blobs(ROWS, 32, 0.1), None
    yield "128d cosine", DBSCAN(0.25, metric="cosine"), blobs(ROWS, 128, 0.6) - 0.5, None
    X = blobs(ROWS, 200, 0.08)
    yield "sparse cosine", DBSCAN(0.1, metric="cosine"), sparse.csr_array(X * (X > 0.95)), None
    places = blobs(2 * ROWS, 2, 0.05) * (2, 3) + (48, 2)
    yield "latlon", DBSCAN("400m", metric="latlon"), places, None
    yield "hdbscan 2d", HDBSCAN(15), blobs(2 * ROWS, 2, 0.05), None
    yield "hdbscan 64d", HDBSCAN(15), blobs(ROWS // 2, 64, 0.1), None
    yield RARE, DBSCAN(0.06, metric="hamming"), blobs(ROWS, 128, 0.25) > 0.5, None


def digest_of(model, X, weights):
    """Fit on three threads, and return a digest of the labels and the seconds that it took."""
    began = time.perf_counter()
    labels = model.set_params(n_jobs=3, backend="numpy").fit(X, sample_weight=weights).labels_
    assert labels.max() > 0
    digest = hashlib.sha256(labels.astype("<i8").tobytes()).hexdigest()[:12]
    return digest, time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path)
    parser.add_argument("--compare", type=Path)
    parser.add_argument("--built-in", action="store_true", help="fail if a common case compiles")
    args = parser.parse_args()
    known = json.loads(args.compare.read_text()) if args.compare else {}
    print(sys.platform, sys.version, *_backends.kernel_facts().items(), sep="\n")
    found, failed = {}, False
    for name, model, X, weights in cases():
        (digest, first), (again, later) = (digest_of(model, X, weights) for _ in range(2))
        found[name], faults = digest, []
        if not digest == again == known.get(name, digest):
            faults.append("DIFFERENT")
        if args.built_in and name != RARE and "gpudbscan._backends.cpu.compiler" in sys.modules:
            faults.append("COMPILED")
        print(f"{name:14} {digest}  first {first:6.3f} s, then {later:6.3f} s", *faults, flush=True)
        failed |= bool(faults)
    if args.save:
        args.save.write_text(json.dumps(found))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
