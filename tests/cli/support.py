"""What the tests of the command line share."""

import importlib.util
import os

import numpy as np
import pytest
from sklearn.cluster import DBSCAN as SklearnDBSCAN
from sklearn.datasets import make_moons

MOONS = make_moons(300, noise=0.07, random_state=0)[0]
#: The moons in three columns, in numbers that float32, LAS and short decimals all hold exactly.
CLOUD = np.round(np.column_stack([MOONS, MOONS[:, 0] / 8]) * 64) / 4
PNG = b"\x89PNG"
posix = pytest.mark.skipif(os.name != "posix", reason="needs Linux or macOS")
TEXTS = ["cats purr", "bank shares fell", "#cats purr softly", 'shares "fell']


def needs(*names):
    missing = [name for name in names if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def require_lazrs():
    """Skip the test without the LAZ library, which has no wheel for some Pythons. CI fails it."""
    if not importlib.util.find_spec("lazrs"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs lazrs")


def labels_in(csv):
    header, *rows = csv.splitlines()
    assert header == "label"
    return [int(row) for row in rows]


def expected(X, eps, **options):
    """Return scikit-learn's labels, having checked that they are worth comparing with."""
    labels = SklearnDBSCAN(eps, **options).fit_predict(X)
    assert labels.max() > 0
    return labels.tolist()
