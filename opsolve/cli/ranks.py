"""The command as one process, or as the ranks of an MPI job."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click
import psutil

# The count and the rank, from Open MPI, from MPICH and its kin, and from srun. A batch script's
# own process has SLURM_NTASKS too, but no step.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)


def launched() -> tuple[int, int]:
    """How many ranks a launcher started, and which this is, without starting MPI."""
    for names in _LAUNCHERS:
        count, rank = (os.environ.get(name, "") for name in names)
        if count.isdecimal():
            return int(count), int(rank) if rank.isdecimal() else 0
    return 1, 0


@contextmanager
def _left_to_rank_0(arguments: list[str]) -> Iterator[None]:
    follows = launched()[1] and "--no-mpi" not in arguments
    try:
        yield
    except click.ClickException as error:
        if not follows:
            raise
        time.sleep(1)  # Some launchers end the job, and its message, when one rank exits.
        sys.exit(error.exit_code)


class OneVoice(click.Group):
    """Leaves it to rank 0 to report a mistake that every rank finds."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _left_to_rank_0(args):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _left_to_rank_0(ctx.args):
            return super().invoke(ctx)


class Process:
    """Does all the work itself."""

    memory: float | None = None  # The default limit in GB, if not the machine's.
    progress: bool | None = None

    @contextmanager
    def started(self) -> Iterator[None]:
        """The block in which the command runs."""
        yield

    def on_rows(self, grid: tuple[int, ...], work: Callable[[], None]) -> None:
        """Do some work on this process's rows of a grid."""
        work()


class Rank(Process):
    """Does its share of the work."""

    progress = True  # A launcher hides the terminal.

    def __init__(self) -> None:
        try:
            from opsolve import mpi
        except ImportError as error:
            raise click.ClickException(f"--mpi: {error}") from error
        self._mpi, self._everyone = mpi, mpi.ranks.everyone()
        if self._everyone.size == 1 < (count := launched()[0]):
            raise click.ClickException(
                f"{count} ranks were started, but MPI sees each alone: use the launcher of the MPI "
                "that mpi4py loads (with srun, try --mpi=pmix or --mpi=pmi2)"
            )
        self.memory = psutil.virtual_memory().total / 1e9 / mpi.ranks.on_this_machine()

    @contextmanager
    def started(self) -> Iterator[None]:
        with self._mpi.failure.together(self._everyone):
            yield

    def on_rows(self, grid: tuple[int, ...], work: Callable[[], None]) -> None:
        self._mpi.Slab(grid).run(work)


def process(mpi: bool | None) -> Process:
    """What --mpi, --no-mpi or neither asks for."""
    if mpi is None and (count := launched()[0]) > 1:
        raise click.UsageError(
            f"{count} ranks were started, and each would write the output: give --mpi to share "
            "the work, or --no-mpi if each rank has files of its own"
        )
    return Rank() if mpi else Process()
