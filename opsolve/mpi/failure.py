"""End the whole job, with one message, when a rank fails.

A rank that raises cannot rejoin the others, which wait for it in some exchange. If they all
raise, as on bad arguments, the exception takes its usual course. Otherwise the lowest rank that
failed prints its message and aborts the job.
"""

import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

from mpi4py import MPI

from opsolve.core import team
from opsolve.inpainting import UnfilledWarning
from opsolve.mpi.ranks import PATIENCE, Ranks, abort, everyone
from opsolve.selection.record import SelectionWarning
from opsolve.solvers.result import ConvergenceWarning

_NOTICE = 1  # The tag of the message that says so.


def _settle(error: BaseException, members: Ranks) -> None:
    """Return if every member has failed; otherwise end the job."""
    others = [rank for rank in range(members.size) if rank != members.rank]
    sent = [members.comm.Isend(b"", rank, _NOTICE) for rank in others]
    awaited = {rank: members.comm.Irecv(bytearray(), rank, _NOTICE) for rank in others}
    end = time.monotonic() + PATIENCE
    while time.monotonic() < end:
        if MPI.Request.Testall([*sent, *awaited.values()]):
            return
        time.sleep(0.002)
    if any(request.Test() for rank, request in awaited.items() if rank < members.rank):
        time.sleep(5 * PATIENCE)  # A lower rank speaks for all.
    what = str(error) if isinstance(error, ValueError | OSError) else repr(error)
    abort(f"rank {MPI.COMM_WORLD.rank} failed: {what}")


@contextmanager
def together(members: Ranks) -> Iterator[None]:
    """Act as a team: no exception leaves the other members waiting, and only the first warns."""
    with warnings.catch_warnings(), team.joined(members):
        for kind in (ConvergenceWarning, SelectionWarning, UnfilledWarning) * bool(members.rank):
            warnings.simplefilter("ignore", kind)
        try:
            yield
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            _settle(error, members)
            raise


def install_hook() -> None:
    """Treat an uncaught exception in the user's own code in the same way."""
    usual, members = sys.excepthook, everyone()

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        _settle(error, members)
        if members.rank == 0:
            usual(kind, error, trace)

    if members.size > 1:
        sys.excepthook = hook
