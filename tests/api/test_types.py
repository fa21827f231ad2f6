"""What editors, `help()` and type checkers learn of the public names."""

import ast
import importlib.util
import inspect
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import gpudbscan

ROOT = Path(gpudbscan.__file__).parents[1]
SUBMODULES = {"plot": "matplotlib", "dask": "dask", "hdbscan": "sklearn"}


def public_calls():
    """Yield each public function and estimator, and each public method that we wrote."""
    extras = [name for name, needs in SUBMODULES.items() if importlib.util.find_spec(needs)]
    for module in gpudbscan, *(getattr(gpudbscan, name) for name in extras):
        for name in module.__all__:
            public = getattr(module, name)
            if inspect.isfunction(public) or hasattr(public, "fit"):
                yield pytest.param(public, id=f"{module.__name__}.{name}")
            for method, function in inspect.getmembers(public, inspect.isfunction):
                is_ours = function.__module__.startswith("gpudbscan") and method != "get_params"
                if is_ours and not method.startswith("_"):
                    yield pytest.param(function, id=f"{name}.{method}")


@pytest.mark.parametrize("call", list(public_calls()))
def test_help_explains_every_parameter(call):
    parameters = inspect.signature(call).parameters.values()
    # Every option can be completed. The hdbscan package passes unknown keywords to the metric.
    is_ported = call.__module__.startswith("gpudbscan.hdbscan")
    assert is_ported or [p.name for p in parameters if p.kind is p.VAR_KEYWORD] == []
    assert "numpy._typing" not in str(inspect.signature(call))
    names = {p.name for p in parameters} - {"self"}
    text = inspect.getdoc(call)
    entries = re.findall(r"^(\w+(?:, \w+)*)(?: : .*)?\n    \S", text, re.MULTILINE)
    assert names - {name for entry in entries for name in entry.split(", ")} == set()
    assert not re.search(r"\b[Aa]s (for|in) `(?!scipy)", text)


@pytest.mark.parametrize("call", list(public_calls()))
def test_no_result_is_untyped(call):
    assert inspect.signature(call).return_annotation not in (typing.Any, inspect.Signature.empty)


def test_type_checkers_see_the_names_that_python_does():
    tree = ast.parse(Path(gpudbscan.__file__).read_text("utf-8"))
    (branch,) = [node for node in tree.body if isinstance(node, ast.If)]
    declared = {alias.asname for node in branch.body if node.module for alias in node.names}
    assert declared == set(gpudbscan.__all__)
    assert all(hasattr(gpudbscan, name) for name in declared)


@pytest.mark.parametrize(("name", "needs"), [*SUBMODULES.items(), ("typing", "numpy")])
def test_a_submodule_needs_no_import_of_its_own(name, needs):
    pytest.importorskip(needs)
    code = f"import gpudbscan; gpudbscan.{name}.__all__; assert not hasattr(gpudbscan, 'plots')"
    subprocess.run([sys.executable, "-c", code], check=True)


#: Each line that ends in a comment must get that error, and no other line any.
PROGRAM = """
from typing import assert_type

import numpy as np

import gpudbscan
from gpudbscan.typing import DBSCANOptions

X, options = np.zeros((9, 2)), DBSCANOptions(metric="cosine", border="noise")
model = gpudbscan.DBSCAN("50m", metric="latlon").set_params(min_samples=3).fit([[0.0, 1.0]])
assert_type(model.predict(X), np.ndarray)
assert_type(gpudbscan.dbscan_sweep(X, [0.1, 0.2], **options), np.ndarray)
assert_type(gpudbscan.dbscan_batch([X, X], sample_weight=2), list[np.ndarray])
assert_type(gpudbscan.dbscan_batch(X, {"a": 1.0}, groups=["a"] * 9), np.ndarray)
assert_type(gpudbscan.deduplicate(X, 0.1, against=X).keep, np.ndarray)
assert_type(gpudbscan.match_labels(model, model.labels_), np.ndarray)
assert_type(gpudbscan.summarize(X, model).size, np.ndarray)
model.label_  # attr-defined
gpudbscan.HDBSCAN().fit(X).probability_  # attr-defined
gpudbscan.TextClusterer().fit(["a"]).topic_  # attr-defined
gpudbscan.CentroidDBSCAN().fit(X).centroid_  # attr-defined
gpudbscan.summarize(X, model).radii  # attr-defined
gpudbscan.verify(X).okay  # attr-defined
gpudbscan.DBScan  # attr-defined
gpudbscan.HDBSCAN().fit(X).recluster(min_samples=3)  # call-arg
gpudbscan.k_distances(X, border="noise")  # call-arg
gpudbscan.dbscan_sweep(X, [0.1], backend="gpu")  # arg-type
"""


def test_mypy_finds_the_mistakes_in_a_program(tmp_path):
    api = pytest.importorskip("mypy.api")
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {ROOT}\nfollow_imports = silent\nignore_missing_imports = True\n"
        f"cache_dir = {tmp_path / 'cache'}\n"
    )
    report, *_ = api.run([f"--config-file={tmp_path / 'mypy.ini'}", str(tmp_path / "program.py")])
    lines = enumerate(PROGRAM.splitlines(), start=1)
    expected = [(str(number), line.split("# ")[1]) for number, line in lines if "# " in line]
    assert re.findall(r":(\d+): error: .*\[([\w-]+)\]", report) == expected, report
