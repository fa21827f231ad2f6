"""The examples in the manual and in the docstrings run."""

import doctest
import re
from pathlib import Path

import pytest

import gpudbscan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pages
def test_examples(page, tmp_path, monkeypatch):
    if page.name == "dask.md":
        pytest.importorskip("dask.array")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.M):
        exec(compile(block, page.name, "exec"), names)


@pages
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", gpudbscan.__all__)
def test_docstring(name):
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(getattr(gpudbscan, name), name, globs={}):
        runner.run(example)
    assert runner.failures == 0
