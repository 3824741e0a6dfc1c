"""Running `opsolve inpaint` on files that a test makes in the current folder."""

import json
import os
import shlex

import numpy as np
import png
import pytest
from click.testing import CliRunner

from opsolve.cli import main

SHAPE = (24, 40)
HOLE = np.zeros(SHAPE, bool)
HOLE[5:11, 8:20] = True


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("hole.npy", HOLE)


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def fill(line):
    """The report of a command that must succeed."""
    result = run(f"inpaint {line} --json")
    assert (result.exit_code, result.stderr) == (0, "")
    return json.loads(result.stdout)


def refusal(line, code=1):
    """The one line of a command that must fail and leave the folder alone."""
    before = sorted(os.listdir())
    result = run(f"inpaint {line}")
    assert (result.exit_code, result.stdout, sorted(os.listdir())) == (code, "", before)
    lines = result.stderr.splitlines()
    assert lines[-1].startswith("Error: ") and (code == 2 or len(lines) == 1)
    return lines[-1]


def noise(bands=None, bits=8, shape=SHAPE):
    shape = shape if bands is None else (*shape, bands)
    return np.random.default_rng(0).integers(0, 2**bits, shape, "u1" if bits <= 8 else "u2")


def write_png(path, array, **options):
    height, width = array.shape[:2]
    bands = array.size // (height * width)
    options = {"greyscale": bands < 3, "alpha": bands % 2 == 0, **options}
    writer = png.Writer(width, height, **{"bitdepth": 8 * array.itemsize, **options})
    with open(path, "wb") as file:
        writer.write(file, array.reshape(height, -1).tolist())


def read_png(path):
    """The samples as stored, by a decoder that the product does not use."""
    with open(path, "rb") as file:
        width, height, rows, info = png.Reader(file=file).read()
        return np.array(list(rows)).reshape(height, width, -1), info
