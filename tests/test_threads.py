"""Kernels under threads, after a fork, and where nothing can be written."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opsolve as ops
from opsolve.kernels import threads
from opsolve.preconditioners.multigrid import matrix
from tests import cases

IMAGE = cases.photograph((700, 800))
MISSING = cases.missing_mask("random", IMAGE.shape)


def fill(_=None):
    return ops.inpaint(IMAGE, MISSING, tol=1e-3)


def python(code, cwd=None, **environment):
    command, environment = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def three_threads():
    before = ops.get_threads()
    ops.set_threads(3)
    yield
    ops.set_threads(before)


def test_the_bits_do_not_depend_on_the_thread_count():
    expected = fill()
    ops.set_threads(1)
    assert_array_equal(fill(), expected)


@pytest.mark.parametrize(
    "shape", [(300, 520), (40, 4000), (9, 130, 140), (150, 33, 35), (200_000,)]
)
def test_sweeps_meet_between_any_number_of_threads(shape):
    rng = np.random.default_rng(0)
    image, missing, fills = rng.random(shape), rng.random(shape) > 0.1, []
    for count in (1, 2, 7):
        ops.set_threads(count)
        fills.append(ops.inpaint(image, missing, tol=1e-2))
    assert_array_equal(fills[0], fills[1])
    assert_array_equal(fills[0], fills[2])


def test_a_late_first_thread_changes_nothing(monkeypatch):
    def backwards(kernel, count, cost, *arguments):
        for ends in reversed(list(pairwise(threads.split(count, cost)))):
            kernel(*ends, *arguments)

    expected = fill()
    monkeypatch.setattr(matrix, "parallel", backwards)
    monkeypatch.setattr(
        matrix.GridMatrix, "vector", lambda self: np.full(self.shape[0], np.nan, self.dtype)
    )
    assert_array_equal(fill(), expected)


def test_threads_share_an_inpainter():
    images, inpainter = [IMAGE, IMAGE[::-1], 1 - IMAGE] * 2, ops.Inpainter(MISSING, tol=1e-3)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(inpainter.solve, images))
    for image, result in zip(images[:3], results, strict=False):
        assert_array_equal(result.x, ops.inpaint(image, MISSING, tol=1e-3))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_solve():
    expected = fill()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fill).get(60), expected)


def test_the_thread_count_comes_from_the_environment():
    code = "import opsolve; print(opsolve.get_threads())"
    assert python(code, OPSOLVE_NUM_THREADS="5").stdout == "5\n"
    assert "OPSOLVE_NUM_THREADS must be" in python(code, OPSOLVE_NUM_THREADS="many").stderr
    with pytest.raises(ValueError, match="count"):
        ops.set_threads(0)


def test_an_install_where_no_cache_can_be_written(tmp_path):
    # Files in the folders' places stop even root from writing there.
    source, ignore = Path(ops.__file__).parent, shutil.ignore_patterns("__pycache__")
    package, blocked = (
        shutil.copytree(source, tmp_path / "opsolve", ignore=ignore),
        tmp_path / "home",
    )
    (package / "kernels" / "__pycache__").touch()
    blocked.touch()
    code = "import opsolve as ops; print(ops.__file__, ops.Gradient(3) @ [1, 4, 9])"
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert python(code, tmp_path, **places).stdout == f"{package / '__init__.py'} [[3. 5. 0.]]\n"


def test_a_first_run_says_that_it_compiles(tmp_path):
    code = "import sys, opsolve; sys.stderr.isatty = lambda: True; opsolve.Gradient(3) @ [1, 4, 9]"
    first, second = (python(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr for _ in range(2))
    assert first.count("compiling") == 1
    assert second == ""


def test_importing_loads_no_heavy_library():
    loaded = python("import sys, opsolve; print(*sys.modules)").stdout.split()
    assert "opsolve" in loaded
    heavy = {"matplotlib", "sklearn", "pylops", "PIL", "rasterio", "mpi4py", "scipy.signal", "pywt"}
    assert heavy.isdisjoint(loaded)


def test_the_global_random_state_is_untouched():
    before = np.random.get_state()[1:3]  # noqa: NPY002
    G = ops.Diagonal(1 + IMAGE[:50, :50]) @ ops.Laplacian((50, 50))
    first, second = (ops.inpaint(IMAGE[:50, :50], MISSING[:50, :50], regularizer=G) for _ in "ab")
    assert_array_equal(first, second)
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002
