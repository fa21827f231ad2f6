"""The package's layers import downward only, and each keeps to its job."""

import ast
import importlib.util
import re
from pathlib import Path

import pytest

import gpudbscan
from gpudbscan import _search
from gpudbscan._backends.sources import KERNEL_LAYERS

PACKAGE = Path(gpudbscan.__file__).parent
#: From the bottom up.
LAYERS = [*KERNEL_LAYERS, "_api", "_verify", "_text", "dask", "plot", "hdbscan", "_cli"]


def imports(layer):
    """Yield each file of a layer with each module or name that it imports, fully spelled out."""
    for file in (PACKAGE / layer).rglob("*.py"):
        package = ".".join(file.relative_to(PACKAGE.parent).parts[:-1])
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), package
                )
                yield from ((file, f"{module}.{alias.name}") for alias in node.names)


def test_every_folder_is_a_layer():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_point_down(layer):
    allowed = {*LAYERS[: LAYERS.index(layer) + 1], "__version__", "typing"}
    own = [
        (file, name.split(".")) for file, name in imports(layer) if name.startswith("gpudbscan.")
    ]
    assert own
    assert [(file.name, parts) for file, parts in own if parts[1] not in allowed] == []


@pytest.mark.parametrize(("library", "folder"), [("llvmlite", "cpu"), ("cupyx", "cuda")])
def test_each_compiler_stays_in_its_backend(library, folder):
    found = (pair for layer in LAYERS for pair in imports(layer))
    folders = {file.parent for file, name in found if name.split(".")[0] == library}
    assert folders == {PACKAGE / "_backends" / folder}


def test_kernels_lie_in_the_layers_that_name_the_compile_cache():
    found = ((layer, name) for layer in LAYERS for _, name in imports(layer))
    language = re.compile(r"_backends\.(language|simd|teams)")
    assert {layer for layer, name in found if language.search(name)} == set(KERNEL_LAYERS)


def test_the_algorithms_import_no_engine():
    """An engine is a module or folder of `_search` that defines a kind of index."""
    engines = {
        file.relative_to(PACKAGE / "_search").parts[0].removesuffix(".py")
        for file in (PACKAGE / "_search").rglob("*.py")
        if re.search(r'^    engine = "', file.read_text("utf-8"), re.MULTILINE)
    }
    assert engines == {"tree", "inverted", "graph", "host"}
    prefix = "gpudbscan._search."
    used = {name.split(".")[2] for _, name in imports("_algorithm") if name.startswith(prefix)}
    assert used
    assert not used & engines
    names = [getattr(_search, name) for name in used]
    homes = {name.__module__ for name in names if isinstance(name, type)}
    assert not any(home.startswith(prefix + engine) for home in homes for engine in engines)


def test_the_search_does_not_know_min_samples():
    sources = [file.read_text("utf-8") for file in (PACKAGE / "_search").rglob("*.py")]
    assert sources
    assert not any("min_samples" in source for source in sources)
