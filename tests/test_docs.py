"""The examples in the manual and in the docstrings run."""

import doctest
import re
from pathlib import Path

import pytest

import gpudbscan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


def test_links():
    link = re.compile(r"\]\((?!https?:)([^)#]+)")
    files = [
        page.parent / target for page in PAGES for target in link.findall(page.read_text("utf-8"))
    ]
    assert len(files) > len(PAGES)
    assert [file for file in files if not file.exists()] == []


@pytest.mark.parametrize("name", gpudbscan.__all__)
def test_docstring(name):
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(getattr(gpudbscan, name), name, globs={}):
        runner.run(example)
    assert runner.tries > 0
    assert runner.failures == 0
