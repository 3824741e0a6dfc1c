"""End the whole job, with one message, when a rank fails.

A rank that raises cannot rejoin the others, which wait for it in some exchange. If they all
raise, as on bad arguments, the exception takes its usual course. Otherwise the lowest rank that
failed prints its message and aborts the job.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import TracebackType

from mpi4py import MPI

_PATIENCE = 2.0  # Seconds for the other ranks to fail too.
_notices = MPI.COMM_WORLD.Dup()
_cleanups: list[Callable[[], object]] = []


def _settle(error: BaseException) -> None:
    """Return if every rank has failed; otherwise end the job."""
    if getattr(error, "_unanimous", False):
        return
    others = [rank for rank in range(_notices.size) if rank != _notices.rank]
    sent = [_notices.Isend(b"", rank) for rank in others]
    awaited = {rank: _notices.Irecv(bytearray(), rank) for rank in others}
    end = time.monotonic() + _PATIENCE
    while time.monotonic() < end:
        if MPI.Request.Testall([*sent, *awaited.values()]):
            error._unanimous = True  # type: ignore[attr-defined]
            return
        time.sleep(0.002)
    for cleanup in reversed(_cleanups):
        cleanup()
    if any(request.Test() for rank, request in awaited.items() if rank < _notices.rank):
        time.sleep(5 * _PATIENCE)  # A lower rank speaks for all.
    what = str(error) if isinstance(error, ValueError | OSError) else repr(error)
    print(f"opsolve: rank {_notices.rank} failed: {what}", file=sys.stderr, flush=True)
    time.sleep(0.1)  # The launcher drops output that is still in its pipes.
    MPI.COMM_WORLD.Abort(1)


@contextmanager
def guarded(cleanup: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Let no exception leave the other ranks waiting. `cleanup` runs before an abort."""
    _cleanups.append(cleanup)
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        _settle(error)
        raise
    finally:
        _cleanups.pop()


def install_hook() -> None:
    """Treat an uncaught exception in the user's own code in the same way."""
    usual = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        _settle(error)
        if _notices.rank == 0:
            usual(kind, error, trace)

    if _notices.size > 1:
        sys.excepthook = hook
