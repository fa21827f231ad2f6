"""The manual's examples run, its links lead somewhere, and its API reference is complete."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import gpudbscan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs" / "api.md").read_text("utf-8")
#: The functions and estimators. The other public names are errors and the types of results.
CALLED = [
    name for name in gpudbscan.__all__ if name.islower() or hasattr(getattr(gpudbscan, name), "fit")
]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.M)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    if page.name == "dask.md":
        pytest.importorskip("dask.array")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for block in examples(page):
        exec(compile(block, page.name, "exec"), names)


def anchors(page):
    """Return the addresses that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8").lower(), re.M)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    link = re.compile(r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)')
    for file, anchor in link.findall(page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text("utf-8"), re.M)
    assert sorted(listed) == [page.name for page in PAGES[1:]]


def test_architecture_names_files_that_exist():
    text = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    named = re.findall(r"`([\w/]+(?:\.py|/))`", text)
    files = [
        file.as_posix() for top in ("gpudbscan", "tests") for file in (ROOT / top).rglob("*.py")
    ]
    files += [file.as_posix() for file in ROOT.glob("*.py")]
    assert len(named) > 20
    assert [name for name in named if not any(f"/{name}" in file for file in files)] == []


@pytest.mark.parametrize("name", CALLED)
def test_docstring(name):
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(getattr(gpudbscan, name), name, globs={}):
        runner.run(example)
    assert runner.tries > 0
    assert runner.failures == 0


@pytest.mark.parametrize("module", [gpudbscan, gpudbscan.typing])
def test_reference_has_every_name(module):
    assert [name for name in module.__all__ if f"`{name}`" not in REFERENCE] == []


def section(title):
    """Return the one section of the reference that has a line starting with `title`."""
    (found,) = [text for text in REFERENCE.split("\n## ") if f"\n{title}" in f"\n{text}"]
    return " ".join(found.split())


def assert_documented(name, function, text):
    """Check that the text has the signature, and that each parameter is explained."""
    signature = inspect.signature(inspect.unwrap(function))  # With `**options` as one.
    parameters = [p for p in signature.parameters.values() if p.name != "self"]
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    assert f"{name}{bare}".replace("'", '"') in text
    explained = text + section("Shared parameters")
    assert [p.name for p in parameters if not re.search(rf"`\**{p.name}`", explained)] == []


@pytest.mark.parametrize("name", CALLED)
def test_reference_has_signatures(name):
    public, text = getattr(gpudbscan, name), section(f"{name}(")
    assert_documented(name, public, text)
    for method, function in vars(public).items():
        if inspect.isfunction(function) and not method.startswith("_"):
            assert_documented(f".{method}", function, text)


@pytest.mark.parametrize(("package", "needs"), [("plot", "matplotlib"), ("dask", "dask.array")])
def test_reference_has_signatures_of_subpackages(package, needs):
    pytest.importorskip(needs)
    module = importlib.import_module(f"gpudbscan.{package}")
    for name in module.__all__:
        full = f"{package}.{name}"
        assert_documented(full, getattr(module, name), section(f"{full}("))


@pytest.mark.parametrize("name", ["DBSCAN", "HDBSCAN", "CentroidDBSCAN", "TextClusterer"])
def test_reference_has_fitted_attributes(name):
    counts = np.random.default_rng(0).integers(4, size=(12, 6))
    model, text = getattr(gpudbscan, name)().fit(counts), section(f"{name}(")
    fitted = [attribute for attribute in dir(model) if re.fullmatch(r"[a-z].*_", attribute)]
    assert "labels_" in fitted
    assert [attribute for attribute in fitted if f"`{attribute}`" not in text] == []
