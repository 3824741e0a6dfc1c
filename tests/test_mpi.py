"""Jobs of 1 to 4 ranks on this machine. Most checks are in `mpi_checks` and `mpi_commands`."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsolve as ops
from tests.commands import HOLE, fill, folder, noise, refusal  # noqa: F401

ROOT = Path(__file__).parent.parent
MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
pytestmark = pytest.mark.skipif(MPIEXEC is None, reason="needs an MPI")
GAPPY = np.where(HOLE, np.nan, noise())


def launch(ranks, *arguments):
    """Run a module, in the test's own folder."""
    command = [MPIEXEC, "-n", str(ranks), sys.executable, "-m", *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_ranks_give_the_serial_answers(ranks):
    job = launch(ranks, "tests.mpi_checks")
    assert job.returncode == 0, job.stderr
    assert "check_refusals passed" in job.stdout


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_ranks_write_the_serial_files(ranks):
    some = ["check_geotiff", "check_bad_input"] * (ranks < 3)
    job = launch(ranks, "tests.mpi_commands", *some)
    assert job.returncode == 0, job.stderr
    assert "check_bad_input passed" in job.stdout


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_fuse_sweeps(ranks):
    job = launch(ranks, "tests.mpi_sweeps")
    assert job.returncode == 0, job.stderr
    assert "check_fusing_keeps_the_bits passed" in job.stdout


def test_one_rank_reports_and_shows_progress():
    np.save("a.npy", GAPPY)
    job = launch(2, "opsolve", "inpaint", "a.npy", "-o", "b.npy", "--mpi")
    assert job.returncode == 0 and job.stdout.count("filled 72 pixels") == 1
    assert job.stderr.count("solving   0%") == 1
    assert_allclose(np.load("b.npy"), ops.inpaint(GAPPY), atol=5e-3)


def test_several_ranks_without_the_option_write_nothing():
    np.save("a.npy", GAPPY)
    job = launch(2, "opsolve", "inpaint", "a.npy", "-o", "b.npy")
    assert job.returncode == 2 and job.stderr.count("give --mpi") == 1
    assert not Path("b.npy").exists()


def test_a_misplaced_option_is_reported_once():
    job = launch(3, "opsolve", "--mpi", "inpaint", "hole.npy", "-o", "b.npy")
    assert job.returncode == 2 and job.stderr.count("Error") == 1


def test_launchers_are_told_from_a_batch_script(monkeypatch):
    np.save("a.npy", GAPPY)
    monkeypatch.setenv("SLURM_NTASKS", "8")
    fill("a.npy -o b.npy")
    for name in "SLURM_STEP_NUM_TASKS", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE":
        with monkeypatch.context() as patch:
            patch.setenv(name, "8")
            assert "8 ranks were started" in refusal("a.npy -o c.npy", 2)
            fill("a.npy -o b.npy --overwrite --no-mpi")


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("sys.modules['mpi4py'] = None", "pip install 'opsolve[mpi]'"),
        ("os.environ['SLURM_STEP_NUM_TASKS'] = '8'", "MPI sees each alone"),
    ],
)
def test_a_missing_or_mismatched_mpi_is_explained(setting, words):
    program = f"import os, sys; {setting}; from opsolve.cli import main; main()"
    command = [sys.executable, "-c", program, "inpaint", "hole.npy", "-o", "b.npy", "--mpi"]
    job = subprocess.run(command, capture_output=True, text=True)
    assert job.returncode == 1 and words in job.stderr and len(job.stderr.splitlines()) == 1


@pytest.mark.parametrize("moment", ["solving", "writing"])
def test_a_killed_rank_ends_the_job_and_leaves_the_old_output(moment):
    np.save("a.npy", GAPPY)
    Path("b.npy").write_text("earlier")
    job = launch(3, "tests.mpi_killed", moment, "inpaint a.npy -o b.npy --overwrite --mpi")
    assert job.returncode != 0 and Path("b.npy").read_text() == "earlier"
    assert time.time() - Path("killed").stat().st_mtime < 20
    assert sorted(path.name for path in Path().glob("[!.]*")) == [
        *("a.npy", "b.npy", "hole.npy", "killed")
    ]
    fill("a.npy -o b.npy --overwrite")
    assert not list(Path().glob(".*"))


def test_the_manuals_program_runs():
    page = (ROOT / "docs" / "mpi.md").read_text("utf-8")
    snippets = re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    Path("program.py").write_text("\n".join(snippets))
    np.save("heights.npy", GAPPY)
    job = launch(2, "program")
    assert job.returncode == 0 and job.stdout.count("True") == len(snippets) > 0, job.stderr


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("fail_on_one_rank", "rank 1 failed: data contains NaN"),
        ("fail_outside", "rank 2 failed"),
        ("leave_early", "rank 1 exited"),
        ("leave_in_a_callback", "rank 1 failed: SystemExit"),
    ],
)
def test_one_failing_rank_ends_the_job_with_one_message(program, words):
    job = launch(3, "tests.mpi_checks", program)
    assert job.returncode != 0
    assert words in job.stderr
    assert job.stderr.count("opsolve: ") == 1
    assert "Traceback" not in job.stderr


def test_a_rank_stops_even_if_the_abort_returns():
    job = launch(1, "tests.mpi_checks", "outlive_an_abort")
    assert job.returncode != 0 and "opsolve: the end" in job.stderr
    assert "ran on" not in job.stdout
