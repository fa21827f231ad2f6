import re
import sys

import numpy as np
import pytest

from gpudbscan._cli import main

from .support import MOONS


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in a folder with moons.csv, and return both streams."""
    monkeypatch.chdir(tmp_path)
    np.savetxt("moons.csv", MOONS, delimiter=",", header="x,y", comments="")

    def run(line, *paths, status=0):
        try:
            code = main([*line.split(), *map(str, paths)])
        except SystemExit as stop:
            code = stop.code
        streams = capsys.readouterr()
        assert code == status, streams.err
        return streams

    return run


@pytest.fixture
def refusal(run):
    """Run a command line that must fail before it says anything else, and return its one line."""

    def refusal(line):
        out, err = run(line, status=2)
        assert (out, err.count("\n")) == ("", 1), err
        return err

    return refusal


@pytest.fixture
def without(monkeypatch):
    """Make a library look uninstalled to the command line, whose modules are imported afresh."""

    def without(library):
        monkeypatch.setitem(sys.modules, library, None)
        for name in list(sys.modules):
            if re.fullmatch(r"gpudbscan\._cli\.formats\.(las.*|gdal|sheets)", name):
                monkeypatch.delitem(sys.modules, name)

    return without
