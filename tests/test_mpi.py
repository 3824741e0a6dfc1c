"""Jobs of 1 to 4 ranks on this machine. The checks themselves are in `mpi_checks`."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
pytestmark = pytest.mark.skipif(MPIEXEC is None, reason="needs an MPI")


def launch(ranks, *arguments):
    command = [MPIEXEC, "-n", str(ranks), sys.executable, "-m", *map(str, arguments)]
    root = Path(__file__).parent.parent
    return subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=240)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_ranks_give_the_serial_answers(ranks):
    job = launch(ranks, "tests.mpi_checks")
    assert job.returncode == 0, job.stderr
    assert "check_refusals passed" in job.stdout


@pytest.mark.parametrize(
    ("program", "words"),
    [("fail_on_one_rank", "rank 1 failed: data contains NaN"), ("fail_outside", "rank 2 failed")],
)
def test_one_failing_rank_ends_the_job_with_one_message(program, words):
    job = launch(3, "tests.mpi_checks", program)
    assert job.returncode != 0
    assert words in job.stderr
    assert job.stderr.count("failed") == 1
    assert "Traceback" not in job.stderr
